//! One run with no faults, to see what the operator makes.

use std::{collections::BTreeMap, time::Duration};

use kube::ResourceExt;

use super::{
    leaves::{Leaves, leaves},
    setup::Setup,
};
use crate::{
    lifecycle::{
        State, Target,
        time::{HOUR, MINUTE},
    },
    testing::{
        Object, Simulator,
        checks::first_unsettled,
        cloud::{BUSY, CloudState},
    },
};

/// The UIDs and the cloud's ids that a probe has.
#[derive(Clone, Copy)]
pub(super) struct Ids {
    seed: u64,
    id_offset: usize,
}

impl Ids {
    pub const MAIN: Self = Self { seed: u64::MAX, id_offset: 0 };
    /// For a control run, which differs from the main one in its UIDs and ids, and in no spec.
    pub const CONTROL: Self = Self { seed: u64::MAX - 1, id_offset: 1000 };
}

/// Which of an object's resources is meant. Unlike an id, it is the same in every run.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub kind: String,
    /// How many older resources of this kind the object has.
    pub place: usize,
}

/// One object's resources.
pub(super) type Resources = BTreeMap<Slot, Leaves>;

pub(super) struct Probe {
    pub sim: Simulator,
}

impl Probe {
    /// Makes the first version of every object. With `instead`, that version takes the place of its object's first.
    pub fn new(setup: &Setup, ids: Ids, instead: Option<&Object>) -> Self {
        let mut probe = Self { sim: setup.start_with_id_offset(ids.seed, ids.id_offset) };
        probe.apply(setup.first_versions().map(|first| match instead {
            Some(other) if other.target == first.target => other,
            _ => first,
        }));
        probe
    }

    /// Applies the objects, and waits until all has settled or an hour has passed.
    pub fn apply<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        for object in objects {
            self.sim.apply(object);
        }
        self.sim.advance(self.pause());
        self.sim.advance_until(HOUR, |sim| first_unsettled(sim).is_none());
    }

    /// A time that is long enough for any one change to be carried out in this cloud.
    pub fn pause(&self) -> Duration {
        let settling_time = CloudState::with(self.sim.world(), |state| state.model.settling_time());
        settling_time.saturating_mul(6).saturating_add(5 * MINUTE)
    }

    /// The resources of each Ready object.
    pub fn resources(&self) -> BTreeMap<Target, Resources> {
        let mut all = BTreeMap::new();
        for (target, object) in self.sim.managed() {
            if self.sim.lifecycle_of(&object).state == State::Ready {
                all.insert(target, self.resources_of(&object.uid().unwrap_or_default()));
            }
        }
        all
    }

    fn resources_of(&self, uid: &str) -> Resources {
        let mut resources = Resources::new();
        CloudState::with(self.sim.world(), |state| {
            for (entry, value) in state.owned_by(uid, self.sim.now()) {
                let place = resources.keys().filter(|slot| slot.kind == entry.kind).count();
                let mut fields = leaves(value);
                // The model adds this field, and not the operator.
                fields.retain(|path, _| *path != [BUSY]);
                resources.insert(Slot { kind: entry.kind.clone(), place }, fields);
            }
        });
        resources
    }
}
