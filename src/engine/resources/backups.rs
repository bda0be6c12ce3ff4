//! What an object takes over from an earlier one, whose checkpoint or seed has come with a backup or a copy.

use super::{draft::Draft, trust};
use crate::{
    annotations::INHERITED,
    author::Options,
    engine::model::{change::Resource, inheritance},
    lifecycle::{Contradiction, Input},
    status::published::{Published, name_digest},
    store::{ResourceId, Store},
};

/// Takes from `found`, which is another object's checkpoint, what is still of use.
pub(super) fn inherit(draft: &mut Draft, found: &Published, store: &Store, options: &Options) {
    draft.begin_log();
    draft.contradict(Contradiction::Backup);
    // A copy under another name gets nothing, or it would take its original's outside resource for its own.
    if is_copy(found, &draft.resource.id, store) {
        // The seed that was copied with it may have had it marked as inherited.
        draft.give(Input::Remember(INHERITED.into(), None));
        return;
    }
    draft.resource.needs_finalizer |= found.lifecycle.finalizer;
    trust::add_remembered(draft, found);
    mark_inherited(draft, options);
    let Some(earlier) = &found.lifecycle.outside else { return };
    let own = draft.life().outside.as_deref().cloned().unwrap_or_default();
    if let Some(event) = own.inherit_from(earlier) {
        trust::replace_outside(draft, event);
    }
}

/// Whether the resource's seed looks like the UID of another object, as one that comes with a backup does.
pub(super) fn has_earlier_objects_seed(resource: &Resource) -> bool {
    let Some(seed) = resource.seed() else { return false };
    let looks_like_uid =
        seed.len() == resource.uid.len() && seed.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    looks_like_uid && seed != &*resource.uid
}

/// Marks the resource as inherited, if its kind is presumed to be. The gate then asks for `adopt`.
pub(super) fn mark_inherited(draft: &mut Draft, options: &Options) {
    if inheritance::is_presumed(options) {
        draft.begin_log();
        draft.give(Input::Remember(INHERITED.into(), Some(draft.resource.id.uid.clone())));
    }
}

/// Whether `found` was written for an object of another kind, namespace or name than `id`.
fn is_copy(found: &Published, id: &ResourceId, store: &Store) -> bool {
    if let Some(digest) = &found.name_digest {
        return *digest != name_digest(id);
    }
    // Format 1 names no object. Only the store that wrote the checkpoint can tell, by which of its logs have
    // the same remembered values.
    let values = &found.lifecycle.remembered;
    if found.store != store.id() || values.is_empty() {
        return false;
    }
    let mut originals = store.resources().filter(|(_, life)| life.remembered == *values).peekable();
    originals.peek().is_some() && originals.all(|(original, _)| name_digest(&original) != name_digest(id))
}
