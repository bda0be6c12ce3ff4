//! Staged releases. A release is a restart of the operator that wants something else.

mod children;
mod managed;

use kube_rearm::query::{Criteria, Release};

use crate::cloud::*;

/// What the next start of the operator wants, and how it is set up.
#[derive(Clone, Copy, Default)]
struct Version {
    value: u32,
    is_preview: bool,
    slots: Option<usize>,
    is_unstaged: bool,
}

impl Version {
    fn of(world: &World) -> Self {
        world.cloud(|version: &mut Self| *version)
    }

    fn operator(self) -> Operator {
        let management = if self.is_preview { "approve" } else { "full" };
        Operator::new().management(management.parse().unwrap())
    }

    fn options(self) -> KindOptions<Thing> {
        match (self.slots, self.is_unstaged) {
            (_, true) => KindOptions::new().without_staged_releases(),
            (Some(slots), _) => KindOptions::new().release_slots(slots),
            _ => KindOptions::new(),
        }
    }
}

fn wanting(value: u32) -> Version {
    Version { value, ..Version::default() }
}

struct Fleet {
    sim: Simulator,
    all: Vec<Thing>,
}

impl Fleet {
    fn new(count: usize, build: fn(&World) -> Operator) -> Self {
        let mut sim = Simulator::new(0, build);
        let all = Vec::from_iter((0..count).map(|number| thing(&format!("t{number}"))));
        all.iter().for_each(|one| sim.apply(one));
        sim.advance(MINUTE);
        Self { sim, all }
    }

    fn start(&mut self, version: Version) {
        self.sim.world().cloud(|next: &mut Version| *next = version);
        self.sim.then(Step::Crash);
    }

    fn those(&self, test: impl Fn(&Simulator, &Thing) -> bool) -> Vec<Thing> {
        self.all.iter().filter(|one| test(&self.sim, one)).cloned().collect()
    }

    fn unready(&self) -> Vec<Thing> {
        self.those(|sim, one| sim.condition(one, "Ready")["status"] != "True")
    }

    fn waiting(&self) -> Vec<Thing> {
        self.those(|sim, one| sim.condition(one, "AwaitingRelease")["status"] == "True")
    }

    fn release(&self) -> Release {
        self.sim.query().overview(&Criteria::new()).releases.remove(0)
    }

    fn approve(&mut self, one: &Thing) {
        let code = self.sim.lifecycle(one).plan().unwrap().code.clone();
        self.sim.annotate(one, annotations::APPROVE, Some(&code));
    }
}
