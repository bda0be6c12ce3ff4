//! The Neutron example's own reconcilers, on a fake Neutron.

use std::sync::Arc;

use kube::ResourceExt;
use kube_rearm::{
    async_trait,
    testing::{Cloud, Scenario},
};

use crate::{
    cloud::*,
    common::{
        client::{Call, Neutron},
        kinds::{Network, Port, Subnet},
        reconcilers,
    },
};

struct Fake(Cloud);

#[async_trait]
impl Neutron for Fake {
    async fn send(
        &self,
        kind: &str,
        _: Option<&crate::common::client::Login>,
        call: Call<'_>,
    ) -> Result<Value, Failure> {
        let cloud =
            self.0.kind(kind).refers_by("network_id").fixed("project_id").fixed("network_id").fixed("cidr");
        match call {
            Call::Find(field, values) => {
                let all = cloud.list().await?.into_iter();
                Ok(all.filter(|row| values.iter().any(|value| row[field] == *value)).collect())
            }
            Call::Create(row) => cloud.create(row).await,
            Call::Update(id, fields) => cloud.update(id, fields).await,
            Call::Tag(id, tags) => cloud.update(id, json!({"tags": tags})).await,
            Call::Delete(id) => cloud.delete(id).await.map(|()| Value::Null),
            Call::Project => Ok(Value::Null),
        }
    }
}

fn operator(world: &World) -> Operator {
    reconcilers::manage(Operator::new(), Arc::new(Fake(Cloud::of(world))), reconcilers::Choices::default())
}

fn object<K: serde::de::DeserializeOwned>(mut spec: Value) -> K {
    spec["projectId"] = "p".into();
    serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap()
}

fn column(sim: &Simulator, field: &str) -> Vec<String> {
    let rows = ["network", "subnet", "port"].map(|kind| Cloud::of(sim.world()).kind(kind).contents());
    rows.concat().iter().map(|row| row[field].as_str().unwrap().into()).collect()
}

#[test]
fn they_keep_every_rule_of_the_model_cloud() {
    let scenario = Scenario::new(operator)
        .object(&object::<Network>(json!({})))
        .object(&object::<Network>(json!({"mtu": 1400})))
        .object(&object::<Subnet>(json!({"networkRef": "a", "cidr": "10.0.0.0/24"})))
        .object(&object::<Port>(json!({"networkRef": "a", "ipAddress": "10.0.0.5"})));
    assert_eq!(scenario.cover().unwrap().gaps, [""; 0]);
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
        // A create that may have been sent can land for a minute, and show 15 s after that.
        sim.converge(80 * SECOND).unwrap();
        assert_eq!(column(&sim, "id").len(), 1);
    }
}

#[test]
fn a_read_that_lags_behind_the_create_causes_no_second_one() {
    let mut sim = Simulator::new(0, operator);
    Cloud::of(sim.world()).kind("network").lag_reads(10 * SECOND);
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
    for id in ["id-1", "id-2"] {
        Cloud::of(sim.world()).kind("network").tamper(id, old.clone());
    }
    thief.metadata.name = Some("thief".into());
    thief.annotations_mut().insert(annotations::IDENTITY.into(), uid.clone());
    sim.apply(&thief);
    sim.start();
    sim.advance(MINUTE);
    assert_has!(sim.lifecycle(&network).root_cause().unwrap(), "TwoMatches", "id-1 and id-2");
    sim.annotate(&network, annotations::ADOPT, Some("id-1"));
    sim.advance(SECOND);
    let ids = [&network, &thief].map(|one| sim.get(one).unwrap().status.unwrap().id.unwrap());
    assert_eq!(
        (ids, column(&sim, "description")[0].contains(&uid)),
        (["id-1", "id-3"].map(String::from), false)
    );
    sim.delete(&network);
    sim.converge(MINUTE).unwrap();
    assert_eq!(column(&sim, "id"), ["id-2", "id-3"]);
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
    assert_eq!(column(&sim, "id"), ["id-1", "id-2", "id-3"]);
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

/// Story 47.
#[test]
fn history_has_the_create_the_update_and_the_delete_and_no_internal_record() {
    let (mut sim, network) = (Simulator::new(0, operator), object::<Network>(json!({"mtu": 1400})));
    sim.then(Step::Apply((&network).into()));
    let made = sim.get(&network).unwrap();
    assert_eq!(json!(made.status)["lifecycle"]["outside"]["id"], "id-1");
    sim.then(Step::Apply((&object::<Network>(json!({"mtu": 1300}))).into()));
    sim.then(Step::Delete((&network).into()));
    let history = sim.query().history(&made.uid().unwrap(), &Default::default()).unwrap().unwrap();
    insta::assert_snapshot!(Vec::from_iter(history.entries.iter().map(|entry| &*entry.summary)).join("\n"));
}

#[test]
fn on_a_prompt_cloud_a_network_takes_three_writes_and_three_calls_and_a_resync_one_read() {
    let (mut sim, network) = (Simulator::new(0, operator), object::<Network>(json!({"mtu": 1400})));
    sim.apply(&network);
    // Each call takes 20 ms, so there is no wait beside them.
    sim.advance(SECOND / 1000 * 61);
    assert_eq!(sim.lifecycle(&network).state(), State::Ready);
    let version = |sim: &Simulator| sim.get(&network).unwrap().resource_version().unwrap();
    assert_eq!((version(&sim), sim.world().calls().len()), ("4".into(), 3), "the apply is the first version");
    let records = sim.records(&network).len();
    sim.advance(5 * HOUR);
    assert_eq!(
        (version(&sim), sim.world().calls().len(), sim.records(&network).len()),
        ("4".into(), 8, records)
    );
}

fn named<K: serde::de::DeserializeOwned + ResourceExt>(name: &str, spec: Value) -> K {
    let mut object: K = object(spec);
    object.meta_mut().name = Some(name.into());
    object
}

/// Story 61.
#[test]
fn an_edit_of_a_network_takes_no_ports_ready_and_a_subnet_on_another_costs_them_nothing() {
    let mut sim = Simulator::new(0, |world| operator(world).resync_period(Period::NEVER));
    sim.apply(&named::<Network>("other", json!({})));
    sim.apply(&object::<Network>(json!({"mtu": 1400})));
    sim.apply(&object::<Subnet>(json!({"networkRef": "a ", "cidr": "10.0.0.0/16"})));
    sim.advance(MINUTE);
    let count = crate::common::rounds("PORTS", 50);
    let ports =
        Vec::from_iter((0..count).map(|n| named::<Port>(&format!("p{n}"), json!({"networkRef": "a"}))));
    let writes = sim.status_writes();
    ports.iter().for_each(|port| sim.apply(port));
    sim.advance(MINUTE);
    assert_eq!(sim.status_writes() - writes, 2 * count, "its uses go out with the record of its create");

    let states = |sim: &Simulator| {
        let state = |port: &Port| {
            let life = sim.lifecycle(port);
            (life.state(), life.since(), sim.get(port).unwrap().resource_version())
        };
        Vec::from_iter(ports.iter().map(state))
    };
    let attempts = |sim: &Simulator| ports.iter().map(|port| sim.attempts(port).len() as u64).sum::<u64>();
    let settled = states(&sim);
    assert!(settled.iter().all(|(state, ..)| *state == State::Ready));
    sim.apply(&object::<Network>(json!({"mtu": 1300})));
    sim.advance(MINUTE);
    assert_eq!(sim.get(&object::<Network>(json!({}))).unwrap().status.unwrap().mtu, Some(1300));
    assert_eq!((states(&sim), attempts(&sim)), (settled.clone(), 2 * count));

    let calls = sim.world().calls().len();
    let subnet = named::<Subnet>("other", json!({"networkRef": "other", "cidr": "10.1.0.0/24"}));
    sim.apply(&subnet);
    sim.advance(MINUTE);
    assert_eq!((sim.lifecycle(&subnet).state(), sim.world().calls().len() - calls), (State::Ready, 3));
    assert_eq!((states(&sim), attempts(&sim)), (settled, 2 * count));
}
