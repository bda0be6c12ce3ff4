//! What an author writes.

use std::{future::Future, pin::Pin, sync::Arc};

use async_trait::async_trait;
use kube::{Resource, api::DynamicObject, core::object::HasStatus};
use serde::{Serialize, de::DeserializeOwned};

use super::{Attempt, KindOptions, Progress, decode};
use crate::{
    failure::Failure,
    plan::{Action, Outcome, Proposal, Purpose, Trigger, Verb},
    status::patch::fields,
};

/// Makes one kind of resource real. The library decides when it runs. An `Arc` or a `Box` of one is one too.
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// use k8s_openapi::api::core::v1::Secret;
/// use kube_rearm::{Attempt, Failure, Progress, Reconciler, async_trait};
///
/// #[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
/// #[kube(group = "example.io", version = "v1", kind = "Bucket", namespaced, status = "kube_rearm::Status")]
/// struct BucketSpec {
///     credentials: String,
/// }
///
/// struct Buckets;
///
/// #[async_trait]
/// impl Reconciler for Buckets {
///     type Resource = Bucket;
///
///     async fn reconcile(&self, bucket: &Bucket, attempt: &Attempt) -> Result<Progress, Failure> {
///         let credentials = attempt.require::<Secret>(&bucket.spec.credentials).await?;
///         // Make it so. For a resource in a cloud, `kube_rearm::managed` has the rules.
///         Ok(Progress::Ready)
///     }
/// }
/// ```
#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    /// The custom resource. The first status written starts from its status's `Default`.
    type Resource: Resource<DynamicType = (), Scope: 'static>
        + HasStatus<Status: Default + Serialize>
        + DeserializeOwned
        + Send
        + Sync
        + 'static;

    /// One attempt. It must be safe to run again, and to drop at any `await`.
    async fn reconcile(&self, resource: &Self::Resource, attempt: &Attempt) -> Result<Progress, Failure>;

    /// Undoes what `reconcile` made, once the resource is being deleted. Write it as an
    /// `async fn` with the same signature as `reconcile`.
    ///
    /// A reconciler that has one gets a finalizer before its first attempt. The finalizer goes
    /// when this returns [`Progress::Ready`].
    // Written out so that the default can be told from an override without running either: an
    // `async fn` does nothing until it is polled, while this marks the attempt when it is called.
    fn cleanup<'life0, 'life1, 'life2, 'async_trait>(
        &'life0 self,
        _resource: &'life1 Self::Resource,
        attempt: &'life2 Attempt,
    ) -> Pin<Box<dyn Future<Output = Result<Progress, Failure>> + Send + 'async_trait>>
    where
        'life0: 'async_trait,
        'life1: 'async_trait,
        'life2: 'async_trait,
        Self: 'async_trait,
    {
        attempt.gathered.lock().lacks_cleanup = true;
        Box::pin(async { Ok(Progress::Ready) })
    }

    /// Whatever shares a rate limit with this resource: an account, a subscription, a project.
    ///
    /// A throttle holds the whole scope. By default all resources share one.
    fn scope(&self, _resource: &Self::Resource) -> String {
        String::new()
    }

    /// Adds the options that this reconciler depends on, to those that it was given.
    fn configure(&self, options: KindOptions<Self::Resource>) -> KindOptions<Self::Resource> {
        options
    }
}

macro_rules! behind {
    ($pointer:ident) => {
        // Written out, so that a `cleanup` that is left out is still seen to be.
        impl<R: Reconciler + ?Sized> Reconciler for $pointer<R> {
            type Resource = R::Resource;

            fn reconcile<'life0, 'life1, 'life2, 'async_trait>(
                &'life0 self,
                resource: &'life1 Self::Resource,
                attempt: &'life2 Attempt,
            ) -> Pin<Box<dyn Future<Output = Result<Progress, Failure>> + Send + 'async_trait>>
            where
                'life0: 'async_trait,
                'life1: 'async_trait,
                'life2: 'async_trait,
            {
                R::reconcile(self, resource, attempt)
            }

            fn cleanup<'life0, 'life1, 'life2, 'async_trait>(
                &'life0 self,
                resource: &'life1 Self::Resource,
                attempt: &'life2 Attempt,
            ) -> Pin<Box<dyn Future<Output = Result<Progress, Failure>> + Send + 'async_trait>>
            where
                'life0: 'async_trait,
                'life1: 'async_trait,
                'life2: 'async_trait,
            {
                R::cleanup(self, resource, attempt)
            }

            fn scope(&self, resource: &Self::Resource) -> String {
                R::scope(self, resource)
            }

            fn configure(&self, options: KindOptions<Self::Resource>) -> KindOptions<Self::Resource> {
                R::configure(self, options)
            }
        }
    };
}

behind!(Arc);
behind!(Box);

/// A reconciler with its resource type erased.
#[async_trait]
pub(crate) trait Driver: Send + Sync {
    fn scope(&self, object: &DynamicObject) -> String;
    /// Whether it has a `cleanup` of its own. None of that runs. None for an object that does not decode.
    fn has_cleanup(&self, object: &DynamicObject, attempt: &Attempt) -> Option<bool>;
    async fn drive(&self, object: &DynamicObject, attempt: &Attempt) -> Result<Progress, Failure>;
}

fn has_cleanup<R: Reconciler>(reconciler: &R, resource: &R::Resource, attempt: &Attempt) -> bool {
    drop(reconciler.cleanup(resource, attempt));
    !attempt.gathered.lock().lacks_cleanup
}

/// A plain reconciler's cleanup counts as one delete, over however many attempts it is in progress.
async fn clean_up<R: Reconciler>(
    reconciler: &R,
    resource: &R::Resource,
    attempt: &Attempt,
) -> Result<Progress, Failure> {
    if attempt.has_outside_resource() || !has_cleanup(reconciler, resource, attempt) {
        return reconciler.cleanup(resource, attempt).await;
    }
    let is_done = |result: &Result<Progress, Failure>| result.as_ref().is_ok_and(Progress::is_ready);
    let life = &attempt.lifecycle;
    if life.gated.cleanup_begun && life.open_actions.iter().any(|open| open.is_operation) {
        // A failure may be that of one poll, so the delete stays open until cleanup is done.
        let result = reconciler.cleanup(resource, attempt).await;
        if is_done(&result) {
            attempt.end_operation_actions(Outcome::Done);
        }
        return result;
    }
    let action = Action::new(Verb::Delete, "what it made", None, Trigger::Deletion);
    let is_inherited = attempt.has_unconfirmed_inheritance();
    let proposal = Proposal { is_inherited, ..Proposal::new(action, Purpose::Resource, "") };
    let started = attempt.start_action(proposal, None).await?;
    let result = reconciler.cleanup(resource, attempt).await;
    if result.is_ok() && !is_done(&result) {
        attempt.leave_action_running(started);
    } else {
        attempt.end_action(started, Outcome::of(&result));
    }
    result
}

#[async_trait]
impl<R: Reconciler> Driver for R {
    fn scope(&self, object: &DynamicObject) -> String {
        decode(object).map(|resource| Reconciler::scope(self, &resource)).unwrap_or_default()
    }

    fn has_cleanup(&self, object: &DynamicObject, attempt: &Attempt) -> Option<bool> {
        decode(object).ok().map(|resource| has_cleanup(self, &resource, attempt))
    }

    async fn drive(&self, object: &DynamicObject, attempt: &Attempt) -> Result<Progress, Failure> {
        let resource: R::Resource = decode(object).map_err(|error| {
            Failure::invalid(format!("the object does not decode: {error}")).with_code("Undecodable")
        })?;
        attempt.gathered.lock().status_before = resource.status().map(fields).unwrap_or_default();
        if attempt.lifecycle.deleting {
            return attempt.settle_plan(clean_up(self, &resource, attempt).await);
        }
        let options = attempt.host.options();
        if !options.manual_finalizer && (options.needs_finalizer() || has_cleanup(self, &resource, attempt)) {
            attempt.add_finalizer().await?;
        }
        attempt.settle_plan(self.reconcile(&resource, attempt).await)
    }
}
