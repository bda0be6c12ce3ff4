//! Promise 10: the gate, plans and approvals.

mod approvals;
mod deletions;
mod orphans;
mod plain;
mod removed_fields;
mod restores;
mod schedules;

use kube_rearm::{
    managed::Managed,
    plan::{Hold, Plan},
};

use crate::{cloud::*, managed::*};

const DAY: std::time::Duration = std::time::Duration::from_secs(86_400);

trait Gate: Outside {
    /// As its status shows it.
    fn plan(&self, thing: &Thing) -> Option<Plan> {
        self.sim().get(thing)?.status?.rearm.lifecycle?.lifecycle()?.plan().cloned()
    }

    fn hold(&self, thing: &Thing) -> Option<Hold> {
        self.plan(thing).map(|plan| plan.reason)
    }

    #[track_caller]
    fn planned(&self, thing: &Thing) -> Vec<String> {
        self.plan(thing).unwrap().actions.iter().map(ToString::to_string).collect()
    }

    fn approve(&mut self, thing: &Thing) {
        self.then(Step::Approve(thing.into()));
    }

    fn sizes(&self) -> Vec<u64> {
        self.model().contents().iter().map(|one| one["size"].as_u64().unwrap()).collect()
    }

    /// How many orphans have a record in the cluster.
    fn records_of_orphans(&self) -> usize {
        let is_record =
            |map: &&ConfigMap| map.metadata.labels.iter().any(|all| all.contains_key(annotations::ORPHANS));
        self.sim()
            .list::<ConfigMap>()
            .iter()
            .filter(is_record)
            .map(|map| map.data.as_ref().unwrap().len())
            .sum()
    }

    /// Applies this many, each in the namespace that `namespace` gives for its number.
    fn add_many(&mut self, count: usize, namespace: impl Fn(usize) -> String) -> Vec<Thing> {
        let mut all = Vec::from_iter((0..count).map(|number| thing(&format!("t{number}"))));
        for (number, one) in all.iter_mut().enumerate() {
            one.metadata.namespace = Some(namespace(number));
            self.sim_mut().apply(&*one);
        }
        self.sim_mut().advance(MINUTE);
        all
    }

    /// The same in one namespace, and a day and an hour ago.
    fn add_old(&mut self, count: usize) -> Vec<Thing> {
        let all = self.add_many(count, |_| "default".into());
        self.grow_old();
        all
    }

    fn grow_old(&mut self) {
        self.sim_mut().step(Step::Sleep(DAY + HOUR));
        self.sim_mut().advance(MINUTE);
    }
}

impl Gate for Simulator {}

fn annotated(mut thing: Thing, key: &str, value: &str) -> Thing {
    thing.metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
    thing
}

fn disposable() -> Simulator {
    configured::<TAG>(Managed::disposable)
}

fn with_settings(configure: fn(Operator) -> Operator) -> Simulator {
    Simulator::new(0, move |world| configure(operator::<TAG>(world)))
}
