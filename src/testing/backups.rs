//! The steps that decide which object an outside resource belongs to.

use kube::{ResourceExt, api::DynamicObject};

use super::{Object, World, cloud::State, hazard::Hazard, objects::Objects};
use crate::{annotations::IDENTITY, engine::Part, lifecycle::Target};

fn has_seed(object: &DynamicObject) -> bool {
    object.annotations().contains_key(IDENTITY)
        || object.data["status"]["lifecycle"]["remembered"][IDENTITY].is_string()
}

pub(super) fn delete(world: &World, objects: &mut Objects, target: &Target) {
    let Some(uid) =
        objects.delete(target).ok().filter(|old| old.finalizers().is_empty()).and_then(|old| old.uid())
    else {
        return;
    };
    let had_finalizer = world.ledger.lock().finalizers.get(&uid).is_some_and(|added| !added.is_empty());
    State::of(world, |state| state.ownership.vanished(&uid, target.to_string(), had_finalizer));
}

pub(super) fn restore(world: &World, objects: &mut Objects) {
    objects.restore();
    let uids = objects.stored.values().filter_map(ResourceExt::uid);
    State::of(world, |state| uids.for_each(|uid| state.ownership.is_back(&uid)));
}

pub(super) fn replace(world: &World, objects: &mut Objects, Object { target, json }: Object) {
    let had_seed = objects.get(&target).map(has_seed);
    let Some(Ok(new)) = had_seed.map(|_| objects.put(&target, Part::Metadata, json)) else { return };
    if had_seed == Some(true) && !has_seed(&new) {
        State::of(world, |state| state.ownership.lost_its_seed(&new.uid().unwrap_or_default()));
    }
}

/// Where the kind goes by its identity, it is the same object to the cloud only if the backup has the seed.
pub(super) fn recreate(
    world: &World,
    objects: &mut Objects,
    target: &Target,
    with_status: bool,
    has_identity: bool,
) {
    let Some(old) = objects.get(target).and_then(ResourceExt::uid) else { return };
    let Ok(new) = objects.recreate(target, with_status) else { return };
    let (uid, now) = (new.uid().unwrap_or_default(), world.now());
    let has_resource = State::of(world, |state| {
        state.ownership.restored(&old, &uid, now);
        if has_identity && !has_seed(&new) {
            state.ownership.lost_its_seed(&uid);
        }
        state.own(&uid, now).next().is_some()
    });
    if has_resource {
        world.ledger.lock().count(Hazard::Restore);
    }
}
