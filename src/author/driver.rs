//! Runs a reconciler for one attempt, from decoding the object to settling the plan.

use async_trait::async_trait;
use kube::{api::DynamicObject, core::object::HasStatus};

use super::{Attempt, Progress, Reconciler, decode};
use crate::{
    failure::Failure,
    plan::{Action, Outcome, Proposal, Purpose, Trigger, Verb},
    status::patch::fields,
};

/// A reconciler with its resource type erased, so that one engine can run many kinds.
#[async_trait]
pub(crate) trait Driver: Send + Sync {
    /// The object's scope. An object that does not decode is in the default scope.
    fn scope(&self, object: &DynamicObject) -> String;

    /// Whether the reconciler has a `cleanup` of its own, without running that. An object that does not
    /// decode gives no answer.
    fn has_cleanup(&self, object: &DynamicObject, attempt: &Attempt) -> Option<bool>;

    /// Runs `reconcile`, or `cleanup` if the object is being deleted, and gives the attempt's outcome.
    async fn drive(&self, object: &DynamicObject, attempt: &Attempt) -> Result<Progress, Failure>;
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
        // Taken from the author's type, so that `set_status` can remove only the fields that this type knows.
        attempt.gathered.lock().status_before = resource.status().map(fields).unwrap_or_default();
        if attempt.lifecycle.deleting {
            let result = match clean_up(self, &resource, attempt).await {
                Ok(progress) if progress.is_ready() => attempt.release_inventory().await,
                unfinished => unfinished,
            };
            return attempt.settle_plan(result);
        }
        // The finalizer comes first, or a deletion during this attempt would leave behind what it makes.
        if gets_finalizer_first(self, &resource, attempt) {
            attempt.add_finalizer().await?;
        }
        attempt.settle_plan(reconcile(self, &resource, attempt).await)
    }
}

/// Runs `reconcile`, and then prunes if the kind asks for that.
async fn reconcile<R: Reconciler>(
    reconciler: &R,
    resource: &R::Resource,
    attempt: &Attempt,
) -> Result<Progress, Failure> {
    if !attempt.host.options().prunes_children {
        return reconciler.reconcile(resource, attempt).await;
    }
    attempt.list_earlier_children()?;
    let progress = reconciler.reconcile(resource, attempt).await?;
    // Any other attempt may have ended before it had applied all that it wants.
    if progress.is_ready() {
        attempt.prune().await?;
    }
    Ok(progress)
}

/// Whether the reconciler overrides `cleanup`.
fn has_cleanup<R: Reconciler>(reconciler: &R, resource: &R::Resource, attempt: &Attempt) -> bool {
    // The default marks the attempt when it is called. An author's `async fn` runs nothing until it is polled.
    drop(reconciler.cleanup(resource, attempt));
    !attempt.gathered.lock().called_default_cleanup
}

/// Whether the library adds the finalizer before it calls `reconcile`.
fn gets_finalizer_first<R: Reconciler>(reconciler: &R, resource: &R::Resource, attempt: &Attempt) -> bool {
    let options = attempt.host.options();
    if options.manual_finalizer {
        return false;
    }
    options.needs_finalizer() || has_cleanup(reconciler, resource, attempt)
}

/// Runs `cleanup`. A plain reconciler's counts as one delete, over however many attempts it is in progress.
async fn clean_up<R: Reconciler>(
    reconciler: &R,
    resource: &R::Resource,
    attempt: &Attempt,
) -> Result<Progress, Failure> {
    // The managed layer records its own actions, and the default cleanup deletes nothing.
    if attempt.has_outside_resource() || !has_cleanup(reconciler, resource, attempt) {
        return reconciler.cleanup(resource, attempt).await;
    }
    let life = &attempt.lifecycle;
    let is_delete_open = life.gated.cleanup_begun && life.open_actions.iter().any(|open| open.is_operation);
    if is_delete_open {
        continue_cleanup(reconciler, resource, attempt).await
    } else {
        begin_cleanup(reconciler, resource, attempt).await
    }
}

/// Takes a plain reconciler's cleanup through the gate as a delete, and runs it.
async fn begin_cleanup<R: Reconciler>(
    reconciler: &R,
    resource: &R::Resource,
    attempt: &Attempt,
) -> Result<Progress, Failure> {
    let action = Action::new(Verb::Delete, "what it made", None, Trigger::Deletion);
    let is_inherited = attempt.has_unconfirmed_inheritance();
    let proposal = Proposal { is_inherited, ..Proposal::new(action, Purpose::Resource, "") };
    let started = attempt.start_action(proposal, None).await?;
    let result = reconciler.cleanup(resource, attempt).await;
    match &result {
        Ok(progress) if !progress.is_ready() => attempt.leave_action_running(started),
        _ => attempt.end_action(started, Outcome::of(&result)),
    }
    result
}

/// Runs a cleanup whose delete an earlier attempt has taken through the gate, and left open.
async fn continue_cleanup<R: Reconciler>(
    reconciler: &R,
    resource: &R::Resource,
    attempt: &Attempt,
) -> Result<Progress, Failure> {
    let result = reconciler.cleanup(resource, attempt).await;
    // A failure may be that of one poll, so the delete stays open until cleanup is done.
    if result.as_ref().is_ok_and(Progress::is_ready) {
        attempt.end_operation_actions(Outcome::Done);
    }
    result
}
