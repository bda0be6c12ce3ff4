//! The trait that an author implements. `driver` calls it.

use std::{future::Future, pin::Pin, sync::Arc};

use async_trait::async_trait;
use kube::{Resource, core::object::HasStatus};
use serde::{Serialize, de::DeserializeOwned};

use super::{Attempt, KindOptions, Progress};
use crate::failure::Failure;

/// Implement this to make one kind of object real. You write what one attempt does, and the library decides
/// when it runs. An `Arc` or a `Box` of a reconciler is a reconciler too.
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
    /// Name the custom resource that you reconcile. An object's first status starts from the `Default` of its
    /// status type.
    type Resource: Resource<DynamicType = (), Scope: 'static>
        + HasStatus<Status: Default + Serialize>
        + DeserializeOwned
        + Send
        + Sync
        + 'static;

    /// Bring the world in line with `resource`, and say how far you got. Your code must be safe to run again,
    /// and to be dropped at any `await`.
    async fn reconcile(&self, resource: &Self::Resource, attempt: &Attempt) -> Result<Progress, Failure>;

    /// Undo what `reconcile` made, once the object is being deleted. Write it as an `async fn` with the same
    /// signature as `reconcile`.
    ///
    /// If you write one, each object gets a finalizer before its first attempt. The finalizer is removed when
    /// this returns [`Progress::Ready`].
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
        attempt.gathered.lock().called_default_cleanup = true;
        Box::pin(async { Ok(Progress::Ready) })
    }

    /// Name whatever shares a rate limit with this object, such as an account, a subscription or a project.
    ///
    /// One throttled call delays the attempts of the whole scope. By default all objects share one scope.
    fn scope(&self, _resource: &Self::Resource) -> String {
        String::new()
    }

    /// Add the options that your reconciler depends on to those that it was given, so that nobody who runs it
    /// can forget them.
    fn configure(&self, options: KindOptions<Self::Resource>) -> KindOptions<Self::Resource> {
        options
    }
}

/// Makes a smart pointer to a reconciler a reconciler too.
macro_rules! forward_reconciler {
    ($pointer:ident) => {
        // With `async_trait`, `R::cleanup` would be called only once its future is polled. The default
        // `cleanup` would then not mark the attempt, and would pass for one of the author's.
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

forward_reconciler!(Arc);
forward_reconciler!(Box);
