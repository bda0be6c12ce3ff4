//! The steps that decide which object an outside resource belongs to. Each changes the objects, and tells the
//! model cloud's rules.

use std::collections::BTreeSet;

use kube::{ResourceExt, api::DynamicObject};

use super::{
    Object, World,
    cloud::CloudState,
    hazard::Hazard,
    objects::{Backup, Objects},
};
use crate::{annotations::IDENTITY, engine::Part, lifecycle::Target};

/// Whether the seed of the object's identity is in its annotations or its checkpoint.
fn has_seed(object: &DynamicObject) -> bool {
    object.annotations().contains_key(IDENTITY)
        || object.data["status"]["lifecycle"]["remembered"][IDENTITY].is_string()
}

pub(super) fn delete(world: &World, objects: &mut Objects, target: &Target) {
    let Ok(deleted) = objects.delete(target) else { return };
    // An object with a finalizer stays, and is judged when the operator removes that.
    if !deleted.finalizers().is_empty() {
        return;
    }
    let Some(uid) = deleted.uid() else { return };
    let had_finalizer = world.ledger.lock().finalizers.get(&uid).is_some_and(|added| !added.is_empty());
    CloudState::with(world, |state| {
        state.ownership.went_without_finalizer(&uid, target.to_string(), had_finalizer)
    });
}

pub(super) fn restore(world: &World, objects: &mut Objects) {
    let uids = |objects: &Objects| BTreeSet::from_iter(objects.stored.values().filter_map(ResourceExt::uid));
    let before = uids(objects);
    objects.restore_snapshot();
    let after = uids(objects);
    CloudState::with(world, |state| {
        after.iter().for_each(|uid| state.ownership.undeleted(uid));
        before.difference(&after).for_each(|uid| state.ownership.lost_in_restore(uid));
    });
}

pub(super) fn replace(world: &World, objects: &mut Objects, Object { target, json }: Object) {
    // Like `kubectl replace`, this creates nothing.
    let Some(old) = objects.get(&target) else { return };
    let had_seed = has_seed(old);
    let Ok(new) = objects.put(&target, Part::Metadata, json) else { return };
    if had_seed && !has_seed(&new) {
        CloudState::with(world, |state| state.ownership.lost_its_seed(&new.uid().unwrap_or_default()));
    }
}

/// Replaces an object by its backup. `has_identity` says that its kind finds resources by their identity.
pub(super) fn recreate(
    world: &World,
    objects: &mut Objects,
    target: &Target,
    backup: Backup,
    has_identity: bool,
) {
    let Some(old_uid) = objects.get(target).and_then(ResourceExt::uid) else { return };
    let Ok(new) = objects.recreate(target, backup) else { return };
    let uid = new.uid().unwrap_or_default();
    let now = world.now();
    let has_resource = CloudState::with(world, |state| {
        state.ownership.restored(&old_uid, &uid, now);
        // With no seed the identity is a new one, so to the cloud this is another object.
        if has_identity && !has_seed(&new) {
            state.ownership.lost_its_seed(&uid);
        }
        state.owned_by(&uid, now).next().is_some()
    });
    // A restore with no resource to find again tests nothing.
    if has_resource {
        world.ledger.lock().count(Hazard::Restore);
    }
}
