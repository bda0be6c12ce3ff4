//! A new object takes over the orphan that an earlier one of its name has left.

use std::sync::Once;

use crate::{
    annotations::{IDENTITY, INHERITED, ORPHAN},
    author::{Attempt, Options},
    engine::{
        cluster::{Cluster, handover},
        model::{change::Resource, parsed::MAX_ANNOTATION},
    },
    failure::Failure,
    plan::MAX_ID,
    text::cut,
};

/// Whether its reconciler has yet to run with its finalizer in place.
pub(super) fn may_inherit(resource: &Resource, options: &Options) -> bool {
    let life = &resource.life;
    let is_new = !life.finalizer && life.last_applied().is_none() && !life.deleting;
    options.has_identity() && is_new && life.remembered(ORPHAN).is_none()
}

/// Gives the attempt the orphan's seed, so that its reconciler finds what the earlier object made.
pub(super) async fn take_orphan(
    cluster: &dyn Cluster,
    resource: &Resource,
    options: &Options,
    attempt: &mut Attempt,
) -> Result<(), Failure> {
    let orphan = match handover::find_record(cluster, &resource.id).await {
        // With no right to read a record, the operator has none to write one either.
        Err(failure) if failure.http_status() == Some(403) => {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| tracing::warn!("no new object can inherit an orphan: {}", failure.message()));
            None
        }
        result => result.map_err(Failure::without_effect)?,
    };
    let Some(orphan) = orphan else { return Ok(()) };
    // As its annotation will be read back.
    let seed = cut(orphan.seed.unwrap_or_default().trim(), MAX_ANNOTATION).to_lowercase();

    // An object that has brought a seed keeps it. So does one that may have used its own.
    let has_no_seed = resource.unwritten_seed() == Some(&resource.uid) && !resource.needs_finalizer;
    if seed.is_empty() || !(has_no_seed || resource.seed() == Some(&seed)) {
        return Ok(());
    }
    // The managed layer finds out by itself whose the resource is.
    if options.holds_data() && !options.has_outside_resource {
        attempt.keep_from_start(INHERITED, resource.id.uid.clone());
    }
    attempt.keep_from_start(IDENTITY, seed);
    attempt.keep_from_start(ORPHAN, cut(&orphan.id.unwrap_or_default(), MAX_ID));
    attempt
        .note("OrphanTakenBack", &format!("it takes the seed of the earlier object {}", orphan.object.uid));
    Ok(())
}

/// Deletes the record, now that the object has the seed and has looked for the resource. If that fails,
/// the next attempt does it.
pub(super) async fn remove_record(cluster: &dyn Cluster, attempt: &Attempt) {
    if attempt.remembered(ORPHAN).is_some()
        && handover::remove_record(cluster, attempt.resource()).await.is_ok()
    {
        attempt.forget_with_outcome(ORPHAN);
    }
}
