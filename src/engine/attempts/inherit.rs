//! A new object takes over the orphan that an earlier one of its name has left.

use std::sync::Once;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    absent_records::AbsentRecords,
    link::{EngineLink, Request},
};
use crate::{
    annotations::{IDENTITY, INHERITED, ORPHAN},
    author::{Attempt, Host, Options},
    engine::{
        cluster::{Cluster, handover},
        model::{change::Resource, inheritance, parsed::MAX_ANNOTATION},
    },
    failure::{Class, Failure},
    history::Orphan,
    plan::MAX_ID,
    text::cut,
};

/// The step that a failure to remove a record is under, so that the cause is cured once the record has gone.
const REMOVAL_STEP: &str = "kube-rearm.io/orphan-record";

/// Whether an attempt on `resource` is to look for an orphan first. That is so until the reconciler has run
/// with the finalizer in place, or an orphan has been taken. An object that etcd has brought back looks again,
/// for what a successor with its seed has left.
pub(super) fn may_inherit(resource: &Resource, options: &Options) -> bool {
    let life = &resource.life;
    let is_new = !life.finalizer && life.last_applied().is_none();
    let came_back = life.outside.as_ref().is_some_and(|outside| outside.came_back());
    let has_taken_one = life.remembered(ORPHAN).is_some();
    options.has_identity() && (is_new || came_back) && !life.deleting && !has_taken_one
}

/// Gives the attempt the orphan's seed, so that its reconciler finds what the earlier object made.
pub(super) async fn take_orphan(
    link: &EngineLink,
    resource: &Resource,
    attempt: &mut Attempt,
) -> Result<(), Failure> {
    // The earlier object may have gone only a moment ago, and its record must not be missed.
    link.ask(Request::OrphanWritten).await?;
    let found = find_orphan(&*link.cluster, &link.absent_records, resource, attempt.now()).await?;
    let Some(orphan) = found else { return Ok(()) };
    // The seed goes into an annotation, so it is made the same as it will be read back from there.
    let seed = cut(orphan.seed.unwrap_or_default().trim(), MAX_ANNOTATION).to_lowercase();
    // The loop decides, since the object may have been given a seed after this attempt began.
    if seed.is_empty() || !link.ask(|reply| Request::Seed(seed.clone(), reply)).await? {
        return Ok(());
    }
    if inheritance::is_presumed(link.options()) {
        attempt.remember_from_start(INHERITED, resource.id.uid.clone());
    }
    attempt.remember_from_start(IDENTITY, seed);
    // This stays until `remove_record` has succeeded.
    attempt.remember_from_start(ORPHAN, cut(&orphan.id.unwrap_or_default(), MAX_ID));
    let message = format!("it takes the seed of the earlier object {}", orphan.object.uid);
    attempt.note("OrphanTakenBack", &message);
    Ok(())
}

async fn find_orphan(
    cluster: &dyn Cluster,
    absent: &Mutex<AbsentRecords>,
    resource: &Resource,
    now: Timestamp,
) -> Result<Option<Orphan>, Failure> {
    let config_map = handover::config_map_of(cluster, &resource.id);
    if absent.lock().is_absent(&config_map, resource.life.first_seen(), now) {
        return Ok(None);
    }
    match cluster.get(&config_map).await {
        Ok(Some(records)) => Ok(handover::find_record(&records, &resource.id)),
        Ok(None) => {
            absent.lock().note_absent(config_map, now);
            Ok(None)
        }
        // With no right to read a record, the operator has none to write one either.
        Err(failure) if failure.http_status() == Some(403) => {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| tracing::warn!("no new object can inherit an orphan: {}", failure.message()));
            Ok(None)
        }
        // A failed read leaves nothing in doubt in the cloud.
        Err(failure) => Err(failure.without_effect()),
    }
}

/// Deletes the orphan's record, once the object has the seed and has looked for the resource.
///
/// A failure must fail the attempt, so that it is seen and retried. A record that stays lists a resource in
/// use as an orphan, and someone may delete it for that.
pub(super) async fn remove_record(cluster: &dyn Cluster, attempt: &Attempt) -> Result<(), Failure> {
    if attempt.remembered(ORPHAN).is_none() {
        return Ok(());
    }
    let removal = handover::remove_record(cluster, attempt.resource());
    attempt.step(REMOVAL_STEP, removal).await.map_err(|answer| {
        let records = handover::config_map_of(cluster, attempt.resource());
        let message = format!("its orphan's record cannot be removed from {records}: {}", answer.message());
        // Transient, whatever the answer: no edit of the object would cure it, and nothing else would wake it.
        let mut failure = Failure::new(Class::Transient, message).with_code("OrphanRecordStays");
        failure.0.step = answer.0.step;
        failure.0.from_api_server = true;
        // The write is no call to the cloud, so it leaves nothing in doubt there.
        failure.without_effect()
    })?;
    attempt.forget_with_outcome(ORPHAN);
    Ok(())
}
