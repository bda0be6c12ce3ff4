//! What is trusted. The object says what is wanted. The log and the checkpoint are memories of it,
//! and either can be wrong. `docs/trust.md` has the rules as a table.

use std::time::Duration;

use super::draft::Draft;
use crate::{
    author::as_read_from_status,
    engine::model::{
        change::{Activity, Resource},
        parsed::ParsedObject,
    },
    failure::Redactor,
    lifecycle::{Closure, Contradiction, Input, Lifecycle, Origin, Reason, outside, time::elapsed},
    status::published::Published,
};

/// How far two replicas' clocks may differ.
const SKEW: Duration = Duration::from_secs(60);

/// How the object disagrees with `life`, which is a memory of it. None if the object can have followed from that.
pub(super) fn contradiction(life: &Lifecycle, resource: &Resource) -> Option<Contradiction> {
    let object = &resource.parsed;
    // An object that has only left the selector was never deleted, and may come back.
    let has_ended = life.closed.is_some_and(|closure| closure != Closure::Left);
    let was_deleted = life.deleting || has_ended;
    if was_deleted && !object.is_deleting() {
        return Some(Contradiction::Undeleted);
    }
    if has_ended {
        // These two closures say that the object had no finalizer. After any other, its removal may still be due.
        let had_no_finalizer = matches!(life.closed, Some(Closure::Deleted | Closure::Orphaned));
        return (had_no_finalizer && object.has_finalizer).then_some(Contradiction::Unreleased);
    }
    if object.generation < life.generation {
        return Some(Contradiction::LowerGeneration);
    }
    has_other_spec(life, resource).then_some(Contradiction::OtherSpec)
}

/// Whether the object has the generation that `life` knows, with another spec. That takes a restore and an edit.
fn has_other_spec(life: &Lifecycle, resource: &Resource) -> bool {
    let object = &resource.parsed;
    let known_spec = life.inputs.spec_version;
    // 0 says that no version of the spec has been recorded.
    let differs = known_spec != 0 && known_spec != object.spec_version;
    if object.generation != life.generation || !differs {
        return false;
    }
    // With the checkpoint of that very spec on it, nobody has edited the object. Its CRD has changed.
    let stamp = resource.stamp();
    let only_reads_differently =
        stamp.generation == Some(object.generation) && stamp.spec_version == known_spec;
    !only_reads_differently
}

/// The contradiction of a finalizer that is still there after cleanup. Someone may have made again what the
/// cleanup had removed.
///
/// That state is normal until the finalizer's removal has been written. So this is asked only where the object is
/// known to be older than it was, or could not be watched.
pub(super) fn unreleased(life: &Lifecycle, object: &ParsedObject) -> Option<Contradiction> {
    (life.closed == Some(Closure::Cleaned) && object.has_finalizer).then_some(Contradiction::Unreleased)
}

/// Whether this store wrote the checkpoint of this origin, from the log that it has now. A checkpoint that is
/// ahead of the log is from events that the store has lost.
pub(super) fn is_own(origin: &Origin, life: &Lifecycle, store: &str) -> bool {
    origin.store == store && origin.sequence <= life.sequence
}

/// Whether the checkpoint of this origin is the one that the log last took over.
fn is_taken_over(origin: &Origin, life: &Lifecycle) -> bool {
    life.restored_from.as_deref() == Some(origin)
}

/// Whether this store wrote the checkpoint of this origin, or has taken it over.
pub(super) fn is_known(origin: &Origin, life: &Lifecycle, store: &str) -> bool {
    is_own(origin, life, store) || is_taken_over(origin, life)
}

/// Chooses between the log and the checkpoint of an object that is being taken up, and leaves the winner in the
/// draft. Gives how the object contradicts either.
pub(super) fn choose(
    draft: &mut Draft,
    checkpoint: Option<Published>,
    store: &str,
    redactor: &Redactor,
) -> Option<Contradiction> {
    let log = draft.resource.life.clone();
    let object = draft.resource.parsed.clone();
    let mut against_log = contradiction(&log, &draft.resource).or(unreleased(&log, &object));

    let is_checkpoint_older = match checkpoint {
        None => false,
        Some(found) if is_known(&found.origin(), &log, store) => predates_takeover(&found, &log),
        Some(found) if is_behind_log(&found, &log, store, against_log) => true,
        Some(found) => {
            restore(draft, found, redactor);
            // The other store has seen the spec since, and is judged in the log's place.
            if against_log == Some(Contradiction::OtherSpec) && draft.life().generation == object.generation {
                against_log = None;
            }
            false
        }
    };
    // The object had left the selector and is back, so its log is opened again as it stood.
    if draft.life().closed == Some(Closure::Left) {
        draft.record(|life, now| life.restore(None, life.clone(), now));
    }

    let against_winner = contradiction(draft.life(), &draft.resource);
    let went_back = is_checkpoint_older && draft.life().closed.is_none();
    against_log.or(against_winner).or(went_back.then_some(Contradiction::OlderVersion))
}

/// Whether a checkpoint that the log knows is its own from before it last took over another store's.
fn predates_takeover(found: &Published, log: &Lifecycle) -> bool {
    !is_taken_over(&found.origin(), log) && found.lifecycle.restored_from != log.restored_from
}

/// Whether a checkpoint that the log does not know is older than the log, and so loses to it.
/// `against_log` is how the object contradicts the log.
fn is_behind_log(
    found: &Published,
    log: &Lifecycle,
    store: &str,
    against_log: Option<Contradiction>,
) -> bool {
    let written_at = found.lifecycle.updated_at;
    // The cluster has gone back, and its checkpoint with it, unless that is really the newer.
    if against_log.is_some() {
        return written_at <= log.updated_at;
    }
    if log.closed.is_some() {
        return false;
    }
    // Nothing else shows a restore, so the checkpoint wins unless it is clearly the older.
    // A checkpoint that was made from this store's keeps its time, which checks that found nothing have not moved.
    let is_made_from_own = found.lifecycle.restored_from.as_deref().is_some_and(|from| from.store == store);
    let log_time = if is_made_from_own && log.is_at_rest() { log.since } else { log.updated_at };
    let is_older_by_clock = elapsed(written_at, log_time) > SKEW;
    let has_taken_over_later_one = log
        .restored_from
        .as_deref()
        .is_some_and(|from| from.store == found.store && from.sequence > found.lifecycle.sequence);
    is_older_by_clock || has_taken_over_later_one
}

/// Takes over the checkpoint `found` as the resource's lifecycle. Status is outside input, so it is made safe first.
pub(super) fn restore(draft: &mut Draft, found: Published, redactor: &Redactor) {
    tracing::debug!(resource = %draft.resource.id, store = found.store, "the checkpoint in status wins");
    let origin = found.origin();
    let mut theirs = found.lifecycle;
    // A throttle counts only for the object's own scope, or one object's status could throttle any tenant's.
    if theirs.inputs.scope != *draft.resource.parsed.scope {
        theirs.throttled = false;
    }
    redact_messages(&mut theirs, redactor);
    for (key, value) in &mut theirs.remembered {
        *value = as_read_from_status(key, value, &draft.life().remembered);
    }
    draft.record(|life, now| life.restore(Some(origin.clone()), theirs.clone(), now));
}

fn redact_messages(life: &mut Lifecycle, redactor: &Redactor) {
    let episode = &mut *life.episode;
    let causes = [&mut episode.root_cause, &mut episode.latest_failure, &mut episode.unresolved];
    for cause in causes.into_iter().flatten() {
        cause.message = redactor.redact(&cause.message);
    }
    for past in life.recent.past.iter_mut() {
        past.root_cause.message = redactor.redact(&past.root_cause.message);
    }
    if let Some(note) = &mut life.note {
        note.message = redactor.redact(&note.message);
    }
}

/// Takes from another store's checkpoint of this object what that store knows of the outside resource.
pub(super) fn learn_outside(draft: &mut Draft, found: &Published, store: &str) {
    if draft.life().closed.is_some() {
        return;
    }
    let Some(theirs) = &found.lifecycle.outside else { return };
    let own = draft.life().outside.as_deref().cloned().unwrap_or_default();
    if let Some(event) = own.learn_from(theirs, &found.store, store) {
        replace_outside(draft, event);
        // With the record comes the handle of any operation that its call has begun.
        add_remembered(draft, found);
        draft.give(Input::Wake(Reason::OtherOperator));
    }
}

/// Whether another store's checkpoint repeats a create of this store's, and lacks how that ended.
pub(super) fn lacks_own_answer(life: &Lifecycle, found: &Published, store: &str) -> bool {
    let Some(own) = &life.outside else { return false };
    let Some(theirs) = &found.lifecycle.outside else { return false };
    theirs.is_creating_by(store) && theirs.learn_from(own, store, &found.store).is_some()
}

/// Records an event that replaces what is known of the outside resource.
pub(super) fn replace_outside(draft: &mut Draft, event: outside::Event) {
    // The attempt works from its own copy of the record, and may be about to send a create.
    if draft.resource.activity == Activity::Attempting {
        draft.interrupt();
    }
    draft.record_outside(event);
}

/// Adds the checkpoint's remembered values to the log. What the log remembers by itself is newer, and stays.
pub(super) fn add_remembered(draft: &mut Draft, found: &Published) {
    for (key, value) in &found.lifecycle.remembered {
        if draft.life().remembered(key).is_none() {
            let value = as_read_from_status(key, value, &draft.life().remembered);
            draft.give(Input::Remember(key.clone(), Some(value)));
        }
    }
}
