//! What is trusted. The object says what is wanted. The log and the checkpoint are memories of it,
//! and either can be wrong.

use std::time::Duration;

use super::draft::Draft;
use crate::{
    annotations::INHERITED,
    author::{Options, as_read_from_status},
    engine::model::{
        change::{Activity, Resource},
        parsed::ParsedObject,
    },
    failure::Redactor,
    lifecycle::{Closure, Contradiction, Input, Lifecycle, Origin, Reason, outside, time::elapsed},
    status::published::{Published, name_digest},
    store::{ResourceId, Store},
};

/// How far two replicas' clocks may differ.
const SKEW: Duration = Duration::from_secs(60);

/// How the object disagrees with a memory of it.
pub(super) fn contradiction(life: &Lifecycle, resource: &Resource) -> Option<Contradiction> {
    let object = &resource.parsed;
    let is_closed = life.closed.is_some_and(|closure| closure != Closure::Left);
    let known_spec = life.inputs.spec_version;
    if (life.deleting || is_closed) && !object.deleting {
        Some(Contradiction::Undeleted)
    } else if is_closed {
        let skipped_cleanup = matches!(life.closed, Some(Closure::Deleted | Closure::Orphaned));
        (skipped_cleanup && object.has_finalizer).then_some(Contradiction::Unreleased)
    } else if object.generation < life.generation {
        Some(Contradiction::LowerGeneration)
    } else {
        let differs =
            object.generation == life.generation && known_spec != 0 && known_spec != object.spec_version;
        // With the checkpoint of that very spec on it, nobody has edited it. Its CRD has changed.
        let reads_differently = || {
            let stamp = resource.stamp();
            (stamp.generation, stamp.spec_version) == (Some(object.generation), known_spec)
        };
        (differs && !reads_differently()).then_some(Contradiction::OtherSpec)
    }
}

/// What follows once the object is known to be older than it was, or could not be watched. Someone may
/// have made again what cleanup had removed.
pub(super) fn unreleased(life: &Lifecycle, object: &ParsedObject) -> Option<Contradiction> {
    (life.closed == Some(Closure::Cleaned) && object.has_finalizer).then_some(Contradiction::Unreleased)
}

/// Whether this store wrote it, from the log that it has now.
pub(super) fn is_own(origin: &Origin, life: &Lifecycle, store: &str) -> bool {
    origin.store == store && origin.sequence <= life.sequence
}

/// Whether this store wrote it, or has taken it over.
pub(super) fn is_known(origin: &Origin, life: &Lifecycle, store: &str) -> bool {
    is_own(origin, life, store) || life.restored_from.as_deref() == Some(origin)
}

/// Chooses between the log and the checkpoint of this object, and tells how either is contradicted.
pub(super) fn choose(
    draft: &mut Draft,
    checkpoint: Option<Published>,
    store: &str,
    redactor: &Redactor,
) -> Option<Contradiction> {
    let (life, object) = (draft.resource.life.clone(), draft.resource.parsed.clone());
    let mut known = contradiction(&life, &draft.resource).or(unreleased(&life, &object));
    let is_older = match checkpoint {
        Some(found) if is_known(&found.origin(), &life, store) => {
            let is_taken_over = life.restored_from.as_deref() == Some(&found.origin());
            !is_taken_over && found.lifecycle.restored_from != life.restored_from
        }
        Some(found) => {
            let (theirs, ours) = (found.lifecycle.updated_at, life.updated_at);
            let has_passed =
                |from: &Origin| from.store == found.store && from.sequence > found.lifecycle.sequence;
            let is_older = match known {
                Some(_) => theirs <= ours,
                None => {
                    life.closed.is_none()
                        && (elapsed(theirs, ours) > SKEW
                            || life.restored_from.as_deref().is_some_and(has_passed))
                }
            };
            if !is_older {
                restore(draft, found, redactor);
                // The other store has seen the spec since, and is judged in the log's place.
                known.take_if(|how| {
                    *how == Contradiction::OtherSpec && draft.life().generation == object.generation
                });
            }
            is_older
        }
        None => false,
    };
    if draft.life().closed == Some(Closure::Left) {
        draft.record(|life, now| life.restore(None, life.clone(), now));
    }
    let is_older = is_older && draft.life().closed.is_none();
    known.or(contradiction(draft.life(), &draft.resource)).or(is_older.then_some(Contradiction::OlderVersion))
}

pub(super) fn restore(draft: &mut Draft, found: Published, redactor: &Redactor) {
    tracing::debug!(resource = %draft.resource.id, store = found.store, "the checkpoint in status wins");
    let (origin, mut theirs) = (found.origin(), found.lifecycle);
    // Or one object's status could hold any tenant's scope.
    theirs.throttled &= theirs.inputs.scope == *draft.resource.parsed.scope;
    let episode = &mut theirs.episode;
    let causes = [&mut episode.root_cause, &mut episode.latest_failure, &mut episode.unresolved];
    let past = theirs.recent.past.iter_mut().map(|episode| &mut episode.root_cause.message);
    let messages = causes.into_iter().flatten().map(|cause| &mut cause.message).chain(past);
    for message in messages.chain(theirs.note.as_mut().map(|note| &mut note.message)) {
        *message = redactor.redact(message);
    }
    for (key, value) in &mut theirs.remembered {
        *value = as_read_from_status(key, value, &draft.life().remembered);
    }
    draft.record(|life, now| life.restore(Some(origin.clone()), theirs.clone(), now));
}

/// Takes from another object's checkpoint what is still of use. A copy under another name gets
/// nothing, or it would take its original's outside resource for its own.
pub(super) fn inherit(draft: &mut Draft, found: &Published, store: &Store, options: &Options) {
    if draft.life().sequence == 0 {
        draft.give(Input::Generation(draft.resource.parsed.generation));
    }
    draft.contradict(Contradiction::Backup);
    if is_copy(found, &draft.resource.id, store) {
        draft.give(Input::Remember(INHERITED.into(), None));
        return;
    }
    draft.resource.needs_finalizer |= found.lifecycle.finalizer;
    add_remembered(draft, found);
    mark_inherited(draft, options);
    let own = draft.life().outside.as_deref().cloned().unwrap_or_default();
    if let Some(event) = found.lifecycle.outside.as_ref().and_then(|earlier| own.inherit_from(earlier)) {
        replace_outside(draft, event);
    }
}

/// Whether its seed looks like the UID of another object, as one that comes with a backup does.
pub(super) fn has_earlier_objects_seed(resource: &Resource) -> bool {
    let is_uid = |seed: &str| {
        seed.len() == resource.uid.len() && seed.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
    };
    resource.seed().is_some_and(|seed| seed != &*resource.uid && is_uid(seed))
}

/// A plain reconciler cannot say whether it has found an earlier object's resource, so it is taken to
/// have. The managed layer finds that out by itself.
pub(super) fn mark_inherited(draft: &mut Draft, options: &Options) {
    if !options.holds_data() || options.has_outside_resource {
        return;
    }
    if draft.life().sequence == 0 {
        draft.give(Input::Generation(draft.resource.parsed.generation));
    }
    draft.give(Input::Remember(INHERITED.into(), Some(draft.resource.id.uid.clone())));
}

/// Takes from another store's checkpoint of this object what that store knows of the outside resource.
pub(super) fn learn_outside(draft: &mut Draft, found: &Published, store: &str) {
    let Some(theirs) = found.lifecycle.outside.as_ref().filter(|_| draft.life().closed.is_none()) else {
        return;
    };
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
    let both = life.outside.as_ref().zip(found.lifecycle.outside.as_ref());
    both.is_some_and(|(own, theirs)| {
        theirs.is_creating_by(store) && theirs.learn_from(own, store, &found.store).is_some()
    })
}

fn replace_outside(draft: &mut Draft, event: outside::Event) {
    // The attempt works from its own copy of the record, and may be about to send a create.
    if draft.resource.activity == Activity::Attempting {
        draft.interrupt();
    }
    draft.record_outside(event);
}

/// Format 1 names no object, so only the store that wrote it can tell.
fn is_copy(found: &Published, id: &ResourceId, store: &Store) -> bool {
    if let Some(digest) = &found.name_digest {
        return *digest != name_digest(id);
    }
    let values = &found.lifecycle.remembered;
    let logs =
        (found.store == store.id() && !values.is_empty()).then(|| store.resources()).into_iter().flatten();
    let mut originals = logs.filter(|(_, life)| life.remembered == *values).peekable();
    originals.peek().is_some() && originals.all(|(original, _)| name_digest(&original) != name_digest(id))
}

/// What the log remembers by itself is newer, and stays.
pub(super) fn add_remembered(draft: &mut Draft, found: &Published) {
    for (key, value) in &found.lifecycle.remembered {
        if draft.life().remembered(key).is_none() {
            let value = as_read_from_status(key, value, &draft.life().remembered);
            draft.give(Input::Remember(key.clone(), Some(value)));
        }
    }
}
