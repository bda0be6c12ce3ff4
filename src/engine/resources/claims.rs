//! Which object holds which outside id, so that two cannot adopt the same resource.

use std::collections::BTreeMap;

use crate::{
    engine::{
        config::KindId,
        model::change::{Resource, Uid},
    },
    lifecycle::{Lifecycle, outside::Place},
    text::digest,
};

/// A digest of an id, since an id can pass a kilobyte. A collision only refuses an adoption.
type Id = u64;

/// By kind, id and holder, with a digest of the place where the holder has one.
#[derive(Default)]
pub(super) struct Claims(BTreeMap<(KindId, Id, Uid), Option<u64>>);

fn held(life: &Lifecycle) -> Option<Id> {
    life.outside_id().filter(|_| life.closed.is_none()).map(|id| digest([id]))
}

fn of_place(place: Option<&Place>) -> Option<u64> {
    place.map(|place| digest([&place.digest]))
}

impl Claims {
    pub fn add(&mut self, resource: &Resource) {
        if let Some(id) = held(&resource.life) {
            let place = resource.life.outside.as_ref().and_then(|outside| outside.place());
            self.0.insert((resource.kind, id, resource.uid.clone()), of_place(place));
        }
    }

    pub fn remove(&mut self, resource: &Resource) {
        if let Some(id) = held(&resource.life) {
            self.0.remove(&(resource.kind, id, resource.uid.clone()));
        }
    }

    /// Whether an object other than `claimant` holds this id. Two accounts can each have a resource of
    /// one name, so it counts only in the same place, or where either place is not known.
    pub fn is_taken(&self, claimant: &Resource, id: &str, place: Option<&Place>) -> bool {
        let (kind, id, place) = (claimant.kind, digest([id]), of_place(place));
        let holders =
            self.0.range((kind, id, Uid::default())..).take_while(|(key, _)| (key.0, key.1) == (kind, id));
        holders
            .filter(|((.., holder), _)| *holder != claimant.uid)
            .any(|(_, theirs)| theirs.is_none() || place.is_none() || *theirs == place)
    }
}
