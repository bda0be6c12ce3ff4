//! The Neutron example's own reconcilers, on a fake Neutron.

use std::sync::Arc;

use kube::ResourceExt;
use kube_rearm::{async_trait, testing::Scenario};

use crate::{
    cloud::*,
    common::{
        client::{Call, Neutron},
        kinds::{Network, Port, Subnet},
        reconcilers,
    },
};

#[derive(Default)]
struct Database {
    rows: Vec<Value>,
    creates: u32,
    /// How many reads after a create miss it.
    lag: u32,
    stale_reads: u32,
}

struct Fake(World);

fn refusal(status: u16) -> Failure {
    Failure::from_reply(status.try_into().unwrap(), &Default::default(), "")
}

impl Database {
    fn row(&mut self, id: &str) -> Result<&mut Value, Failure> {
        self.rows.iter_mut().find(|row| row["id"] == id).ok_or_else(|| refusal(404))
    }

    fn answer(&mut self, kind: &str, call: Call<'_>) -> Result<Value, Failure> {
        match call {
            Call::Find(field, values) => {
                let is_stale = self.stale_reads.checked_sub(1).map(|left| self.stale_reads = left).is_some();
                let matches = |row: &&Value| values.iter().any(|value| row[field] == *value) && !is_stale;
                Ok(self.rows.iter().filter(matches).cloned().collect())
            }
            Call::Create(mut row) => {
                if let Some(network) = row["network_id"].as_str() {
                    self.row(network)?;
                }
                (self.creates, self.stale_reads) = (self.creates + 1, self.lag);
                (row["id"], row["kind"]) = (format!("id-{}", self.creates).into(), kind.into());
                self.rows.push(row.clone());
                Ok(row)
            }
            Call::Update(id, fields) => {
                self.row(id)?.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
                Ok(Value::Null)
            }
            Call::Tag(id, tags) => self.answer(kind, Call::Update(id, json!({"tags": tags}))),
            Call::Delete(id) if self.rows.iter().any(|row| row["network_id"] == id) => Err(refusal(409)),
            Call::Delete(id) => {
                self.row(id)?;
                self.rows.retain(|row| row["id"] != id);
                Ok(Value::Null)
            }
            Call::Project => Ok(Value::Null),
        }
    }
}

#[async_trait]
impl Neutron for Fake {
    async fn send(&self, kind: &str, _token: Option<&str>, call: Call<'_>) -> Result<Value, Failure> {
        self.0.call(|database: &mut Database| database.answer(kind, call)).await
    }
}

fn operator(world: &World) -> Operator {
    reconcilers::manage(Operator::new(), Arc::new(Fake(world.clone())), false)
}

fn object<K: serde::de::DeserializeOwned>(mut spec: Value) -> K {
    spec["projectId"] = "p".into();
    serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap()
}

fn column(sim: &Simulator, field: &str) -> Vec<String> {
    sim.world()
        .cloud(|database: &mut Database| database.rows.iter().map(|row| row[field].to_string()).collect())
}

#[test]
fn they_converge_with_one_resource_for_each_object() {
    let nothing_leaks = |sim: &Simulator| {
        let all = [json!(sim.list::<Network>()), json!(sim.list::<Subnet>()), json!(sim.list::<Port>())];
        let (objects, ids) = (all.iter().flat_map(|list| list.as_array().unwrap()), column(sim, "id"));
        let shown = |one: &Value| ids.contains(&one["status"]["id"].to_string());
        // A create whose answer was lost is looked for once its dependency is back.
        let waits = |one: &Value| {
            let life = &one["status"]["lifecycle"];
            life["state"] == "AwaitingDependency" && life["remembered"].to_string().contains("stage")
        };
        objects.clone().filter(|one| shown(one) || waits(one)).count() >= ids.len()
            && objects.filter(|one| one["status"]["lifecycle"]["state"] == "Ready").all(shown)
    };
    let is_single = |sim: &Simulator| {
        let kinds = column(sim, "kind");
        kinds.len() == std::collections::BTreeSet::from_iter(&kinds).len()
    };
    Scenario::new(operator)
        .object(&object::<Network>(json!({})))
        .object(&object::<Network>(json!({"mtu": 1400})))
        .object(&object::<Subnet>(json!({"networkRef": "a", "cidr": "10.0.0.0/24"})))
        .object(&object::<Port>(json!({"networkRef": "a", "ipAddress": "10.0.0.5"})))
        .always("no duplicate", is_single)
        .eventually("Neutron holds just what the objects show", nothing_leaks)
        .cases(crate::common::rounds("SCHEDULES", 100) as u32)
        .steps(60)
        .check()
        .unwrap();
}

#[test]
fn a_death_at_any_moment_of_a_create_leaves_one_network() {
    for (millis, restart) in
        (0..80).step_by(5).flat_map(|millis| [(millis, Step::Crash), (millis, Step::LoseDisk)])
    {
        let mut sim = Simulator::new(0, operator);
        sim.apply(&object::<Network>(json!({})));
        sim.advance(SECOND / 1000 * millis);
        sim.step(restart);
        sim.converge(MINUTE).unwrap();
        assert_eq!(column(&sim, "id").len(), 1);
    }
}

#[test]
fn a_read_that_lags_behind_the_create_causes_no_second_one() {
    let mut sim = Simulator::new(0, operator);
    sim.world().cloud(|database: &mut Database| database.lag = 20);
    sim.apply(&object::<Network>(json!({})));
    sim.advance(5 * SECOND);
    sim.step(Step::LoseDisk);
    assert!(sim.converge(MINUTE).unwrap() > SECOND);
    assert_eq!(column(&sim, "id").len(), 1);
}

#[test]
fn what_carries_the_uid_is_found_and_tagged_anew_and_a_seed_claims_nothing() {
    let mut sim = Simulator::new(0, operator);
    sim.stop();
    let (network, mut thief) = (object::<Network>(json!({})), object::<Network>(json!({})));
    sim.apply(&network);
    let uid = sim.get(&network).unwrap().uid().unwrap();
    let old = json!({"description": format!("kube-rearm:{uid}"), "name": "a", "project_id": "p"});
    // Two operators with no Lease had each made one.
    for _ in 0..2 {
        sim.world()
            .cloud(|database: &mut Database| database.answer("network", Call::Create(old.clone())))
            .unwrap();
    }
    thief.metadata.name = Some("thief".into());
    thief.annotations_mut().insert(annotations::IDENTITY.into(), uid.clone());
    sim.apply(&thief);
    sim.start();
    sim.converge(MINUTE).unwrap();
    let ids = [&network, &thief].map(|one| sim.get(one).unwrap().status.unwrap().id.unwrap());
    assert_eq!(
        (ids, column(&sim, "description")[0].contains(&uid)),
        (["id-1", "id-3"].map(String::from), false)
    );
    sim.delete(&network);
    sim.converge(MINUTE).unwrap();
    assert_eq!(column(&sim, "id"), ["\"id-3\""]);
}

#[test]
fn a_port_comes_after_its_subnet_and_goes_before_it() {
    let mut sim = Simulator::new(0, operator);
    let (network, port) = (object::<Network>(json!({})), object::<Port>(json!({"networkRef": "a"})));
    let subnet = object::<Subnet>(json!({"networkRef": " a", "cidr": "10.0.0.0/24"}));
    sim.apply(&port);
    sim.apply(&subnet);
    sim.apply(&network);
    sim.converge(MINUTE).unwrap();
    assert_eq!(column(&sim, "kind"), ["\"network\"", "\"subnet\"", "\"port\""]);
    sim.delete(&network);
    sim.delete(&subnet);
    sim.advance(MINUTE);
    assert_eq!(
        (sim.lifecycle(&subnet).note(), sim.lifecycle(&port).state()),
        (Some("it is in use by Port default/a"), State::Ready)
    );
    sim.delete(&port);
    sim.advance(SECOND);
    assert_eq!(column(&sim, "id").len(), 0);
}
