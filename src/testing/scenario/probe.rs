//! One run with no faults, to see what the operator makes.

use std::{sync::Arc, time::Duration};

use super::{
    contents::Contents,
    setup::{Ids, Setup},
};
use crate::{
    lifecycle::{
        Lifecycle,
        time::{HOUR, MINUTE},
    },
    testing::{Object, Simulator, checks::first_unsettled, cloud::CloudState},
};

/// Only one may live at a time, since each start can empty the author's mock server.
pub(super) struct Probe {
    pub sim: Simulator,
}

impl Probe {
    /// A probe that has only what is given.
    pub fn empty(setup: &Setup, ids: Ids) -> Self {
        Self { sim: setup.start_probe(ids) }
    }

    /// Makes the first version of every object. With `instead`, that version takes the place of its object's first.
    pub fn new(setup: &Setup, ids: Ids, instead: Option<&Object>) -> Self {
        let mut probe = Self::empty(setup, ids);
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

    pub fn contents(&self) -> Contents {
        Contents::of(&self.sim)
    }

    /// The name and the lifecycle of each managed object.
    pub fn lifecycles(&self) -> impl Iterator<Item = (String, Arc<Lifecycle>)> {
        self.sim
            .managed()
            .into_iter()
            .map(|(target, object)| (target.to_string(), self.sim.lifecycle_of(&object)))
    }
}
