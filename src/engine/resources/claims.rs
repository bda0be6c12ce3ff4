//! Which object owns which outside id, so that two cannot adopt the same resource.

use std::collections::BTreeMap;

use crate::{
    engine::{
        config::KindId,
        model::change::{Resource, Uid},
    },
    lifecycle::{Lifecycle, outside::Place},
    text::digest,
};

/// A digest of an outside id, since an id can pass a kilobyte. A collision only refuses an adoption.
type IdDigest = u64;
/// A digest of where an outside resource is, such as its account.
type PlaceDigest = u64;

/// Each claim, by kind, id and owner, so that the owners of one id are a range. With each is the place, if that is known.
#[derive(Default)]
pub(super) struct Claims(BTreeMap<(KindId, IdDigest, Uid), Option<PlaceDigest>>);

/// The id that a resource owns. One whose log is closed owns none, so that its orphan can be adopted.
fn owned_id(life: &Lifecycle) -> Option<IdDigest> {
    if life.closed.is_some() {
        return None;
    }
    life.outside_id().map(|id| digest([id]))
}

fn place_digest(place: Option<&Place>) -> Option<PlaceDigest> {
    place.map(|place| digest([&place.digest]))
}

/// Two accounts can each have a resource of one name, so an id is the same resource only in the same place.
/// A place that is not known could be any.
fn may_be_same_place(one: Option<PlaceDigest>, other: Option<PlaceDigest>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one == other,
        _ => true,
    }
}

impl Claims {
    pub fn add(&mut self, resource: &Resource) {
        if let Some(id) = owned_id(&resource.life) {
            let place = resource.life.outside.as_ref().and_then(|outside| outside.place());
            self.0.insert((resource.kind, id, resource.uid.clone()), place_digest(place));
        }
    }

    pub fn remove(&mut self, resource: &Resource) {
        if let Some(id) = owned_id(&resource.life) {
            self.0.remove(&(resource.kind, id, resource.uid.clone()));
        }
    }

    /// Whether an object other than `claimant`, and of its kind, owns this id in this place.
    pub fn is_taken(&self, claimant: &Resource, id: &str, place: Option<&Place>) -> bool {
        let id = digest([id]);
        let place = place_digest(place);
        // The empty UID sorts before every other.
        self.0
            .range((claimant.kind, id, Uid::default())..)
            .take_while(|((kind, owned, _), _)| *kind == claimant.kind && *owned == id)
            .any(|((_, _, owner), theirs)| *owner != claimant.uid && may_be_same_place(*theirs, place))
    }
}
