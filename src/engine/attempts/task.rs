//! The task that runs an author's code.

use std::{sync::Arc, task::Poll};

use futures::future::BoxFuture;
use kube::api::DynamicObject;

use super::{
    inherit,
    link::{EngineLink, Request},
};
use crate::{
    annotations::IDENTITY,
    author::{Attempt, Deletion, Host, Progress, Work},
    engine::{
        cluster::refusal,
        model::{change::Resource, clearance::Clearance},
        runtime::panics::contain,
    },
    failure::{Class, Failure, Redactor},
};

/// The whole task of one attempt. `object` is the resource's, with any status that is not published yet.
pub(super) async fn run(
    link: Arc<EngineLink>,
    mut attempt: Attempt,
    resource: Resource,
    object: DynamicObject,
) {
    // An event is on disk before anyone acts on it, and that includes the start of an attempt.
    if resource.commit.clone().durable().await.is_err() {
        return;
    }
    link.send(Request::Begun);
    let mut result = match prepare(&link, &mut attempt, &resource).await {
        Ok(None) => {
            if resource.life.deleting {
                keep_up_before_cleanup(&link, &attempt, &object).await;
            }
            drive(&link, &attempt, &object).await
        }
        Ok(Some(wait)) => keep_up(&link, &attempt, &object, Deletion::Waits).await.map(|_| wait),
        Err(failure) => Err(failure),
    };
    if !resource.life.deleting {
        if has_looked_for_resource(&result)
            && let Err(failure) = inherit::remove_record(&*link.cluster, &attempt).await
        {
            result = Err(failure);
        }
        // A resource is not Ready while its status is refused, or each success would reset the backoff.
        if refusal::is_shown_by(&resource.life) {
            let published = attempt.step(refusal::STEP, attempt.publish_status()).await;
            if let Err(refusal) = published
                && result.as_ref().is_ok_and(Progress::is_ready)
            {
                result = Err(refusal);
            }
        }
    }
    link.send(Request::Ended(result));
}

/// Whether the reconciler has got far enough to have looked for the outside resource: it is Ready, or has
/// stopped at the gate.
fn has_looked_for_resource(result: &Result<Progress, Failure>) -> bool {
    match result {
        Ok(progress) => progress.is_ready(),
        Err(failure) => failure.0.is_stopped_by_gate,
    }
}

/// Does all that comes before the author's code. If that code must wait, this gives the attempt's result.
async fn prepare(
    link: &EngineLink,
    attempt: &mut Attempt,
    resource: &Resource,
) -> Result<Option<Progress>, Failure> {
    check_annotations(resource)?;
    if resource.life.deleting {
        match link.ask(Request::Cleanup).await? {
            Clearance::Wait(wait) => return Ok(Some(wait)),
            Clearance::Go { is_mass_deletion } => attempt.situation.is_mass_deletion = is_mass_deletion,
        }
    } else if inherit::may_inherit(resource, link.options()) {
        inherit::take_orphan(link, resource, attempt).await?;
    }
    Ok(None)
}

/// Fails if an annotation is so wrong that the author's code must not run.
fn check_annotations(resource: &Resource) -> Result<(), Failure> {
    if let Some(message) = &resource.parsed.management_error {
        return Err(Failure::invalid(message).with_code("BadManagement"));
    }
    if resource.life.deleting {
        if let Some(message) = &resource.parsed.deletion_policy_error {
            return Err(Failure::invalid(message).with_code("BadDeletionPolicy"));
        }
        // A wrong seed does not block a cleanup, which goes by the seed in the log.
        return Ok(());
    }
    if let Some(wrong) = resource.wrong_seed()
        && let Some(right) = resource.seed()
    {
        let message =
            format!("{IDENTITY} is {wrong:?}, and cannot change: set it to {right:?}, or remove it");
        return Err(Failure::invalid(message).with_code("IdentityChanged"));
    }
    Ok(())
}

/// Runs the kind's upkeep on a deleted object. Of its result, only a failure means anything.
async fn keep_up(
    link: &EngineLink,
    attempt: &Attempt,
    object: &DynamicObject,
    deletion: Deletion,
) -> Result<Progress, Failure> {
    let Some(upkeep) = &link.config.kind(link.kind).upkeep else { return Ok(Progress::Ready) };
    let work = async { attempt.keep_up(&**upkeep, object, deletion).await.map(|()| Progress::Ready) };
    catch_panics(Box::pin(work), &redactors(link, attempt)).await
}

/// Runs the upkeep where only the gate can still stop the cleanup. A failure must not stop it too.
async fn keep_up_before_cleanup(link: &EngineLink, attempt: &Attempt, object: &DynamicObject) {
    let awaits_person = attempt.lifecycle().open_plan().is_some();
    let deletion = if awaits_person { Deletion::Waits } else { Deletion::MayGoAhead };
    if let Err(failure) = keep_up(link, attempt, object, deletion).await
        && awaits_person
    {
        attempt.warn("RotationFailed", failure.message());
    }
}

fn redactors(link: &EngineLink, attempt: &Attempt) -> [Redactor; 2] {
    [link.config.redactor.clone(), attempt.gathered().lock().secrets.clone()]
}

/// Runs the reconciler inside the operator's hooks.
async fn drive(link: &EngineLink, attempt: &Attempt, object: &DynamicObject) -> Result<Progress, Failure> {
    let redactors = redactors(link, attempt);
    let mut future = link.config.kind(link.kind).driver.drive(object, attempt);
    // The hooks are listed outermost first, so they are wrapped in reverse. Panics are caught at each layer,
    // so that a hook sees one inside it as a failure.
    for hook in link.config.hooks.iter().rev() {
        future = hook.around(attempt, Work { object, future: Box::pin(catch_panics(future, &redactors)) });
    }
    catch_panics(future, &redactors).await
}

/// Runs `work`, and turns a panic in it into a failure.
async fn catch_panics(
    mut work: BoxFuture<'_, Result<Progress, Failure>>,
    redactors: &[Redactor; 2],
) -> Result<Progress, Failure> {
    std::future::poll_fn(|context| match contain(redactors.clone(), || work.as_mut().poll(context)) {
        Ok(poll) => poll,
        Err(panic) => {
            let failure = Failure::new(Class::Unknown, format!("the reconciler panicked: {panic}"));
            Poll::Ready(Err(failure.with_code("Panicked")))
        }
    })
    .await
}
