//! The managed layer carries on from what earlier releases really wrote, with or without their store.

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{Cloud, Simulator, Step, cloud::CloudState};
use crate::{
    Failure, Operation, Operator, State,
    author::target_of,
    lifecycle::time::{HOUR, MINUTE},
    managed::{Comparison, Created, External, Managed, Managing, Seen},
    store::Store,
};

const SECOND: Duration = Duration::from_secs(1);

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "example.io", version = "v1", kind = "Disk", namespaced, status = "crate::Status")]
struct DiskSpec {
    size: Option<u32>,
}

fn disk(name: &str) -> Disk {
    Disk::new(name, DiskSpec { size: Some(2) })
}

/// With what this release adds to each size.
struct Disks(Cloud, u32);

fn id(found: &Value) -> &str {
    found["id"].as_str().unwrap()
}

#[async_trait]
impl External for Disks {
    type Resource = Disk;
    type Found = Value;

    async fn place(&self, _: &Disk, _: &Managing<'_>) -> Result<String, Failure> {
        Ok("west".into())
    }
    async fn find(&self, _: &Disk, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        let is_own =
            |one: &Value| one["tag"] == attempt.identity() || one["tag"] == attempt.idempotency_key();
        self.0.find(|one| is_own(one) && one["listed"] == true).await
    }
    fn describe(&self, found: &Value) -> Seen {
        Seen::new(id(found)).identity(found["tag"].as_str())
    }
    async fn compare(&self, disk: &Disk, found: &Value, _: &Managing<'_>) -> Result<Comparison, Failure> {
        Ok(Comparison::of(&DiskSpec { size: disk.spec.size.map(|size| size + self.1) }, found))
    }
    async fn create(&self, disk: &Disk, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let fields = json!({"size": disk.spec.size, "tag": attempt.identity(), "listed": true});
        Ok(Created::id(id(&self.0.create(fields).await?)))
    }
    async fn update(&self, _: &Disk, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        self.0.update(id(found), json!(attempt.changes())).await.map(drop)
    }
    async fn delete(&self, _: &Disk, found: &Value, _: &Managing<'_>) -> Result<(), Failure> {
        self.0.delete(id(found)).await
    }
    async fn stamp(&self, _: &Disk, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        self.0.update(id(found), json!({"tag": attempt.identity()})).await.map(drop)
    }
    async fn poll(&self, _: &Disk, handle: &str, _: &Managing<'_>) -> Result<Operation, Failure> {
        assert_eq!(handle, "operation-1");
        let is_done = self.0.get("disk-running").await?.is_some_and(|one| one["listed"] == true);
        Ok(if is_done { Operation::Succeeded } else { Operation::running("", 20 * SECOND) })
    }
}

/// A second after this release has taken over from the one that wrote `folder`.
fn upgraded(folder: &str, has_store: bool, more_size: u32) -> Simulator {
    let folder = PathBuf::from("migrations").join(folder).join("in-flight");
    let lines = |file| std::fs::read_to_string(folder.join(file)).unwrap();
    let frozen = Store::open_copy(folder.join("store")).unwrap();
    let stopped: Timestamp = frozen.resources().map(|(_, life)| life.updated_at).max().unwrap();
    let mut sim = Simulator::starting_at(stopped, 0, move |world| {
        Operator::new().manage(Managed::new(Disks(Cloud::of(world), more_size)))
    });
    sim.stop();
    if has_store {
        // The same events, in a store that keeps virtual time.
        sim.store = Store::scratch(frozen.id().into()).unwrap();
        for (id, _) in frozen.resources() {
            drop(sim.store.append(&id, &frozen.records(&id.uid).unwrap()).unwrap());
        }
    }
    for line in lines("objects.jsonl").lines() {
        let object: DynamicObject = serde_json::from_str(line).unwrap();
        sim.objects.lock().load(&target_of::<Disk>().0.at(Some("default"), Some(&object.name_any())), object);
    }
    for line in lines("cloud.jsonl").lines() {
        let made: Value = line.parse().unwrap();
        Cloud::of(sim.world()).tamper(id(&made), made.clone());
    }
    // The model cloud cannot know who made these.
    CloudState::with(sim.world(), |state| {
        state.ownership.waived.insert(super::CloudRule::NothingForeignIsTouched.into())
    });
    sim.start();
    sim.advance(SECOND);
    sim
}

fn outside(sim: &Simulator, name: &str) -> Value {
    json!(sim.get(&disk(name)).unwrap().status)["lifecycle"]["outside"].take()
}

fn ids(sim: &Simulator) -> Vec<String> {
    Cloud::of(sim.world()).contents().iter().map(|one| id(one).into()).collect()
}

fn last_action(sim: &Simulator, name: &str) -> String {
    sim.records(&disk(name)).iter().rev().find_map(|record| record.event.action()).unwrap().to_string()
}

/// What the release had sent shows only now, and each object finds that and makes no other.
fn let_creates_land(sim: &mut Simulator) {
    sim.advance(4 * MINUTE);
    let late = ["unanswered", "cut-short", "running"];
    for name in late {
        assert_eq!(sim.lifecycle(&disk(name)).state(), State::Provisioning, "{name}");
        Cloud::of(sim.world()).tamper(&format!("disk-{name}"), json!({"listed": true}));
    }
    sim.advance(2 * MINUTE);
    for name in late {
        let (state, outside) = (sim.lifecycle(&disk(name)).state(), outside(sim, name));
        assert_eq!((state, &outside["id"]), (State::Ready, &json!(format!("disk-{name}"))));
        assert_eq!(outside["ownership"], "created");
    }
    let made_since = ids(sim).iter().filter(|id| !id.starts_with("disk-")).count();
    assert_eq!(
        made_since,
        usize::from(sim.get(&disk("refused")).is_some()),
        "only a refused create is sent again"
    );
    sim.check_promises().unwrap();
}

#[test]
fn the_managed_layers_record_of_78b591d_is_read_once_and_everything_in_flight_carries_on() {
    for has_store in [true, false] {
        let mut sim = upgraded("format-2", has_store, 0);
        for (name, state) in [
            ("ready", "Present"),
            ("inherited", "Present"),
            ("unanswered", "Creating"),
            ("cut-short", "Creating"),
            ("running", "Creating"),
            ("deleting", "Deleting"),
        ] {
            assert_eq!(outside(&sim, name)["state"], state, "{name}");
        }
        assert_eq!(sim.attempts(&disk("ready")), [], "the upgrade causes no attempt");
        let statuses = json!(sim.list::<Disk>()).to_string();
        assert!(!statuses.contains("kube-rearm.io/managed") && !statuses.contains("kube-rearm.io/id\""));

        let_creates_land(&mut sim);
        assert_eq!(sim.lifecycle(&disk("inherited")).inherited_id(), Some("disk-inherited"));
        sim.list::<Disk>().iter().for_each(|one| sim.delete(one));
        sim.advance(HOUR);
        assert_eq!((ids(&sim), sim.list::<Disk>().len()), (vec!["disk-inherited".into()], 1));
    }
}

#[test]
fn what_a_plain_reconciler_of_3b97544_had_in_flight_is_not_made_twice() {
    for has_store in [true, false] {
        let mut sim = upgraded("format-1", has_store, 0);
        let_creates_land(&mut sim);
        sim.list::<Disk>().iter().for_each(|one| sim.delete(one));
        sim.advance(MINUTE);
        assert_eq!((ids(&sim).len(), sim.list::<Disk>().len()), (0, 0));
    }
}

#[test]
fn after_the_upgrade_a_difference_is_drift_if_the_old_digest_matches_and_else_a_release() {
    for has_store in [true, false] {
        let mut sim = upgraded("format-2", has_store, 0);
        Cloud::of(sim.world()).tamper("disk-ready", json!({"size": 9}));
        sim.step(Step::Retry((&disk("ready")).into()));
        sim.advance(SECOND);
        assert_eq!(last_action(&sim, "ready"), "update disk disk-ready (drift): size 9 -> 2");

        for folder in ["format-1", "format-2"] {
            let mut sim = upgraded(folder, has_store, 1);
            sim.step(Step::Retry((&disk("ready")).into()));
            sim.advance(SECOND);
            assert_eq!(last_action(&sim, "ready"), "update disk disk-ready (release): size 2 -> 3");
        }
    }
}

#[test]
fn a_ready_object_of_78b591d_counts_as_applied_with_the_fields_that_its_spec_has() {
    for has_store in [true, false] {
        let mut sim = upgraded("format-2", has_store, 0);
        sim.apply(&Disk::new("ready", DiskSpec { size: None }));
        sim.advance(SECOND);
        assert!(sim.lifecycle(&disk("ready")).note().unwrap().contains("size stays 2"));
    }
}
