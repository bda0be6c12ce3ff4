//! An ordinary operator on a fake cloud, and short ways to look at a simulation.

use std::{collections::BTreeMap, time::Duration};

pub use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_rearm::Attempt;
pub use kube_rearm::{
    Class, Failure, KindOptions, Operator, Period, Policy, Progress, State, annotations,
    jiff::Timestamp,
    lifecycle::Reason,
    testing::{Fault, Refused, Simulator, Step, World},
};
pub use serde_json::{Value, json};

pub use crate::{
    assert_has,
    common::{HOUR, MINUTE, SECOND, thing::*},
    script,
};

#[derive(Default)]
pub struct Cloud {
    /// Sizes, by idempotency key.
    pub made: BTreeMap<String, u32>,
    /// By name, or under `*` for all.
    pub failing: BTreeMap<String, Failure>,
    pub calls: u32,
    pub refused: u32,
}

pub async fn ensure(world: &World, thing: &Thing, attempt: &Attempt) -> Outcome {
    let deleting = attempt.lifecycle().is_deleting();
    let mut size = thing.spec.size.to_string();
    if !deleting {
        thing.require_all(attempt).await?;
        if let Some(name) = &thing.spec.secret {
            attempt.require::<Secret>(name).await?;
        }
    }
    let call = |cloud: &mut Cloud| {
        cloud.calls += 1;
        if let Some(failure) = cloud.failing.get(thing.name()).or(cloud.failing.get("*")) {
            cloud.refused += 1;
            return Err(failure.clone().with_request_id(format!("req-{}", cloud.calls)));
        }
        let key = attempt.idempotency_key().to_owned();
        match deleting {
            true => drop(cloud.made.remove(&key)),
            false => size = cloud.made.entry(key).insert_entry(thing.spec.size).get().to_string(),
        }
        Ok(())
    };
    world.call(call).await?;
    attempt.set_status(seen(size));
    Ok(Progress::Ready)
}

pub fn things(world: &World) -> Script<World> {
    script!(world, |world, thing, attempt| ensure(world, thing, attempt).await)
}

pub fn simulate(configure: impl Fn(Operator) -> Operator + 'static) -> Simulator {
    Simulator::new(0, move |world| configure(Operator::new()).manage(things(world)))
}

/// A simulator whose one reconciler has this body.
#[macro_export]
macro_rules! scripted {
    ($($body:tt)*) => {
        Simulator::new(0, |world| Operator::new().manage(script!(world, $($body)*)))
    };
}

pub fn period(text: &str) -> Period {
    text.parse().unwrap()
}

pub fn quota() -> Failure {
    Failure::new(Class::Quota, "no room").with_code("OverQuota")
}

pub fn between(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap()
}

pub fn secret(name: &str, token: &str) -> Secret {
    let mut secret = Secret::default();
    secret.metadata.name = Some(name.into());
    secret.data = Some([("token".into(), k8s_openapi::ByteString(token.into()))].into());
    secret
}

pub fn config_map(name: &str, value: &str) -> ConfigMap {
    serde_json::from_value(
        json!({"metadata": {"name": name, "labels": {"app": "x"}}, "data": {"value": value}}),
    )
    .unwrap()
}

pub trait Look {
    fn sim(&self) -> &Simulator;
    fn sim_mut(&mut self) -> &mut Simulator;

    /// Applies it, and lets a second pass.
    fn add(&mut self, thing: Thing) -> Thing {
        self.sim_mut().apply(&thing);
        self.sim_mut().advance(SECOND);
        thing
    }

    /// Does it, and lets a second pass.
    fn then(&mut self, step: Step) {
        self.sim_mut().step(step);
        self.sim_mut().advance(SECOND);
    }

    fn fail(&self, name: &str, failure: Failure) {
        self.sim().world().cloud(|cloud: &mut Cloud| cloud.failing.insert(name.into(), failure));
    }

    fn mend(&self, name: &str) {
        self.sim().world().cloud(|cloud: &mut Cloud| cloud.failing.remove(name).unwrap());
    }

    fn made(&self) -> usize {
        self.sim().world().cloud(|cloud: &mut Cloud| cloud.made.len())
    }

    fn state(&self, thing: &Thing) -> State {
        self.sim().lifecycle(thing).state()
    }

    fn tries(&self, thing: &Thing) -> usize {
        self.sim().attempts(thing).len()
    }

    fn rearms(&self, thing: &Thing) -> Vec<Reason> {
        self.sim().records(thing).iter().filter_map(|record| record.event.rearm_reason()).collect()
    }

    fn history(&self, thing: &Thing) -> String {
        self.sim().records(thing).iter().map(|record| format!("{}\n", record.event)).collect()
    }

    fn warnings(&self, thing: &Thing) -> Vec<String> {
        self.sim().events(thing).into_iter().filter(|event| event.warning).map(|event| event.reason).collect()
    }

    fn metrics(&self) -> String {
        self.sim().handle().unwrap().metrics_text()
    }

    fn has_finalizer(&self, thing: &Thing) -> bool {
        self.sim().get(thing).unwrap().metadata.finalizers.is_some_and(|all| !all.is_empty())
    }

    fn status(&self, thing: &Thing) -> Value {
        json!(self.sim().get(thing).unwrap().status)
    }

    /// Null where it is absent.
    fn condition(&self, thing: &Thing, kind: &str) -> Value {
        let all = self.status(thing)["conditions"].as_array().cloned().unwrap_or_default();
        all.into_iter().find(|condition| condition["type"] == kind).unwrap_or_default()
    }

    #[track_caller]
    fn ready_within(&mut self, limit: Duration, thing: &Thing) -> Duration {
        let took = self.sim_mut().advance_until(limit, |sim| sim.state(thing) == State::Ready);
        took.unwrap_or_else(|| panic!("not Ready in {limit:?}: {:#?}", self.sim().lifecycle(thing)))
    }
}

impl Look for Simulator {
    fn sim(&self) -> &Simulator {
        self
    }

    fn sim_mut(&mut self) -> &mut Simulator {
        self
    }
}
