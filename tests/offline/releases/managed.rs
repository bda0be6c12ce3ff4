//! A release that changes what a managed kind wants.

use std::collections::BTreeSet;

use kube_rearm::{
    Policy, async_trait,
    managed::{Comparison, Connection, Created, External, Managed, Managing, Seen, WriteOnly},
    testing::Cloud as Model,
};
use proptest::{prelude::*, test_runner::TestRunner};

use super::*;
use crate::{kit::seeded, managed::Outside};

const BAD: u32 = 99_999;
/// With this value, the release wants another zone, which cannot change.
const MOVED: u32 = 7;

#[derive(Default)]
struct Updates {
    /// The name of each object whose MTU was sent, in order.
    sent: Vec<String>,
    /// These refuse any update.
    broken: BTreeSet<String>,
}

struct Networks(World, Version);

#[async_trait]
impl External for Networks {
    type Resource = Thing;
    type Found = Value;

    async fn prepare(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<(), Failure> {
        thing.require_all(attempt).await.map(drop)
    }

    fn write_only(&self, thing: &Thing) -> Vec<WriteOnly> {
        Vec::from_iter(thing.spec.secret.iter().map(|name| WriteOnly::from_secret("password", name, "token")))
    }

    async fn find(&self, _: &Thing, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        let identity = attempt.identity();
        Model::of(&self.0).find(|one| one["identity"] == identity).await
    }

    fn describe(&self, found: &Value) -> Seen {
        let seen = Seen::new(found["id"].as_str().unwrap()).identity(found["identity"].as_str());
        if found["state"] == "broken" { seen.failed(Failure::invalid("it is broken")) } else { seen }
    }

    async fn compare(&self, thing: &Thing, found: &Value, _: &Managing<'_>) -> Result<Comparison, Failure> {
        let zone = if self.1.value == MOVED { "b" } else { "a" };
        let wanted = json!({"size": thing.spec.size, "mtu": self.1.value, "zone": zone});
        Ok(Comparison::of(&wanted, found).fixed(["zone"]))
    }

    async fn create(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let fields = json!({"identity": attempt.identity(), "size": thing.spec.size, "mtu": self.1.value, "zone": "a"});
        Ok(Created::id(Model::of(&self.0).create(fields).await?["id"].as_str().unwrap()))
    }

    async fn update(&self, thing: &Thing, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        let mtu = attempt.changes().get("mtu");
        self.0.cloud(|updates: &mut Updates| {
            updates.sent.extend(mtu.map(|_| thing.name().into()));
            match mtu {
                Some(mtu) if *mtu == BAD => {
                    Err(Failure::invalid("the MTU is too large").with_code("BadMtu").without_effect())
                }
                _ if updates.broken.contains(thing.name()) => Err(quota().without_effect()),
                _ => Ok(()),
            }
        })?;
        Model::of(&self.0).update(found["id"].as_str().unwrap(), json!(attempt.changes())).await.map(drop)
    }

    async fn delete(&self, _: &Thing, found: &Value, _: &Managing<'_>) -> Result<(), Failure> {
        Model::of(&self.0).delete(found["id"].as_str().unwrap()).await
    }

    async fn connection(
        &self,
        thing: &Thing,
        _: &Value,
        attempt: &Managing<'_>,
    ) -> Result<Option<Connection>, Failure> {
        let password = thing.spec.secret.as_ref().map(|_| attempt.write_only("password")).transpose()?;
        Ok(password.map(|password| Connection::new("connection").value("password", password)))
    }
}

fn operator(world: &World) -> Operator {
    let version = Version::of(world);
    let operator = version.operator().policy(Policy::default().resync_period(period("10m")));
    operator.manage_with(Managed::new(Networks(world.clone(), version)), version.options())
}

const RESYNC: std::time::Duration = std::time::Duration::from_secs(630);

impl Fleet {
    /// Starts a release, and lets every object have its resync.
    fn roll_out(&mut self, version: Version) {
        self.updates(|updates| updates.sent.clear());
        self.start(version);
        self.sim.advance(RESYNC);
    }

    fn updates<T>(&self, look: impl FnOnce(&mut Updates) -> T) -> T {
        self.sim.world().cloud(look)
    }

    fn touched(&self) -> BTreeSet<String> {
        self.updates(|updates| updates.sent.iter().cloned().collect())
    }

    fn with_mtu(&self, mtu: u32) -> usize {
        self.sim.model().contents().iter().filter(|one| one["mtu"] == mtu).count()
    }

    fn tamper(&mut self, one: &Thing, patch: Value) {
        self.sim.step(Step::Tamper(one.into(), "resource".into(), patch));
    }
}

fn stopped(count: usize) -> (Fleet, Thing) {
    let mut fleet = Fleet::new(count, operator);
    fleet.roll_out(wanting(BAD));
    let canary = fleet.unready().remove(0);
    (fleet, canary)
}

/// Story 53.
#[test]
fn a_bad_release_is_sent_for_one_of_twenty_and_the_next_reaches_all_and_that_one_first() {
    let (mut fleet, canary) = stopped(20);
    fleet.sim.advance(3 * HOUR);
    assert_eq!((fleet.touched().len(), fleet.unready().len(), fleet.waiting().len()), (1, 1, 19));
    let release = fleet.release();
    assert_eq!(
        (release.to_string().as_str(), release.stopped),
        ("0 done, 0 at work, 1 failing, 19 waiting", true)
    );
    assert_has!(release.cause.unwrap(), canary.name(), "BadMtu");
    assert_has!(
        fleet.sim.metrics(),
        r#"rearm_release_stopped{kind="Thing"} 1"#,
        r#"rearm_release_resources{kind="Thing",stage="waiting"} 19"#
    );
    assert!(
        !fleet.sim.metrics().lines().any(|line| line.starts_with("rearm_awaiting") && !line.ends_with(" 0"))
    );

    fleet.updates(|updates| updates.sent.clear());
    fleet.start(wanting(1400));
    fleet.sim.advance(5 * SECOND);
    assert_eq!(fleet.updates(|updates| updates.sent[0].clone()), canary.name());
    assert_eq!((fleet.with_mtu(1400), fleet.unready().len(), fleet.waiting().len()), (20, 0, 0));
    assert_eq!(fleet.release().to_string(), "20 done, 0 at work, 0 failing, 0 waiting");
    fleet.sim.advance(HOUR);
    assert!(fleet.sim.query().overview(&Criteria::new()).releases.is_empty());
    fleet.sim.check_promises().unwrap();
}

#[test]
fn a_rollback_frees_the_broken_object_at_once_and_ends_every_wait() {
    let (mut fleet, _) = stopped(20);
    fleet.updates(|updates| updates.sent.clear());
    fleet.start(wanting(0));
    fleet.sim.advance(5 * SECOND);
    assert_eq!((fleet.touched().len(), fleet.unready().len(), fleet.waiting().len()), (0, 0, 0));
}

#[test]
fn a_wait_writes_nothing_more_and_wakes_no_dependent() {
    let mut fleet = Fleet::new(5, operator);
    let users = Vec::from_iter(
        fleet
            .all
            .clone()
            .iter()
            .map(|one| fleet.sim.add(thing(&format!("{}-user", one.name())).needs(one.name()))),
    );
    fleet.roll_out(wanting(BAD));
    for (one, user) in fleet.all.iter().zip(&users) {
        let was_woken = fleet.sim.rearms(user).contains(&Reason::Dependency);
        assert_eq!(was_woken, fleet.touched().contains(one.name()), "{}", fleet.sim.history(user));
    }
    let waiter = fleet.waiting().remove(0);
    let before =
        (fleet.sim.get(&waiter).unwrap().metadata.resource_version, fleet.sim.records(&waiter).len());
    fleet.sim.advance(HOUR);
    assert_eq!(
        before,
        (fleet.sim.get(&waiter).unwrap().metadata.resource_version, fleet.sim.records(&waiter).len())
    );
}

#[test]
fn no_restart_failover_or_lost_disk_at_any_moment_lets_a_bad_release_touch_a_second_object() {
    let fault = prop_oneof![
        Just(Step::Crash),
        Just(Step::LoseDisk),
        Just(Step::Failover),
        (1..4_u32).prop_map(Step::FailStatusWrites),
        (0..3_u32).prop_map(Step::LoseWriteReply),
        (1..4_u32).prop_map(Step::AdvanceWrites),
        (1..4_u32).prop_map(Step::AdvanceCalls),
        (1..200_u32).prop_map(|seconds| Step::Advance(seconds * SECOND)),
        (1..30_u32).prop_map(|seconds| Step::DelayCommits(seconds * SECOND)),
        (1..30_u32).prop_map(|seconds| Step::FailWatches(seconds * SECOND)),
    ];
    TestRunner::new(seeded("releases", 40))
        .run(&proptest::collection::vec(fault, 4..16), |steps| {
            let mut fleet = Fleet::new(6, operator);
            fleet.start(wanting(BAD));
            steps.into_iter().for_each(|step| fleet.sim.step(step));
            fleet.sim.heal();
            fleet.sim.advance(2 * RESYNC);
            prop_assert_eq!((fleet.touched().len(), fleet.waiting().len()), (1, 5));
            fleet.start(wanting(1400));
            fleet.sim.advance(MINUTE);
            prop_assert_eq!((fleet.with_mtu(1400), fleet.unready().len()), (6, 0));
            Ok(())
        })
        .unwrap();
}

#[test]
fn drift_a_rotation_an_edit_and_a_deletion_do_not_wait() {
    let mut fleet = Fleet::new(4, operator);
    let mut login = thing("login");
    login.spec.secret = Some("word".into());
    fleet.sim.apply(&secret("word", "hunter-1"));
    let login = fleet.sim.add(login);
    // It drifts before the release has seen it, and is not the first that the release sees.
    fleet.sim.then(Step::Pause((&login).into(), true));
    fleet.tamper(&login, json!({"size": 5}));
    fleet.roll_out(wanting(BAD));
    fleet.sim.then(Step::Pause((&login).into(), false));
    fleet.sim.advance(RESYNC);
    assert_has!(fleet.sim.history(&login), "(drift): size 5 -> 0", "size had drifted to 5");

    fleet.sim.then(Step::Apply((&secret("word", "hunter-2")).into()));
    let resource = fleet.sim.resources(&login).remove(0);
    assert_eq!(
        [&resource["size"], &resource["mtu"], &resource["password"]],
        [&json!(0), &json!(0), &json!("hunter-2")]
    );
    assert_eq!(fleet.sim.get(&secret("connection", "")).unwrap().data.unwrap()["password"].0, b"hunter-2");
    assert_eq!((fleet.sim.state(&login), fleet.touched().len()), (State::Ready, 1));
    assert_eq!(fleet.sim.condition(&login, "AwaitingRelease")["status"], "True");

    let [edited, deleted, ..] = &fleet.waiting()[..] else { panic!() };
    fleet.sim.add(edited.clone().size(2));
    fleet.sim.remove(deleted);
    assert!(fleet.touched().contains(edited.name()) && !fleet.sim.exists(deleted));
}

#[test]
fn an_edit_a_pause_or_a_deletion_frees_the_slot_for_one_more() {
    let frees: [fn(&Thing) -> Step; 3] = [
        |one| Step::Apply((&one.clone().size(1)).into()),
        |one| Step::Pause(one.into(), true),
        |one| Step::Delete(one.into()),
    ];
    for free in frees {
        let (mut fleet, canary) = stopped(5);
        fleet.sim.step(free(&canary));
        fleet.sim.advance(RESYNC);
        assert_eq!(fleet.touched().len(), 2);
    }
}

#[test]
fn an_approval_sends_it_on_past_a_failure_of_another_cause_and_no_further_if_it_is_bad() {
    let (mut fleet, canary) = stopped(8);
    fleet.approve(&fleet.waiting()[0]);
    fleet.sim.advance(RESYNC);
    assert_eq!((fleet.touched().len(), fleet.release().stopped), (2, true));

    fleet.updates(|updates| updates.broken.insert(canary.name().into()));
    fleet.roll_out(wanting(1400));
    assert_eq!(
        (fleet.with_mtu(1400), fleet.release().stopped),
        (7, false),
        "the one approved before has excused it"
    );

    let (mut fleet, canary) = stopped(8);
    fleet.updates(|updates| updates.broken.insert(canary.name().into()));
    fleet.roll_out(wanting(1400));
    assert_eq!((fleet.with_mtu(1400), fleet.release().stopped), (0, true));
    fleet.approve(&fleet.waiting()[0]);
    fleet.sim.advance(5 * SECOND);
    assert_eq!(fleet.release().to_string(), "7 done, 0 at work, 1 failing, 0 waiting");
    fleet.updates(|updates| updates.broken.clear());
    fleet.sim.advance(HOUR);
    assert_eq!((fleet.with_mtu(1400), fleet.unready().len()), (8, 0));
}

#[test]
fn each_recovery_adds_a_slot_up_to_a_tenth_and_a_restart_takes_those_back() {
    let mut fleet = Fleet::new(60, operator);
    fleet.start(wanting(1400));
    assert!(fleet.sim.advance_until(RESYNC, |sim| sim.sent_mtus() >= 20).is_some());
    fleet.sim.advance(SECOND);
    let names = Vec::from_iter(fleet.all.iter().map(|one| one.name().to_owned()));
    fleet.updates(|updates| updates.broken.extend(names));
    fleet.sim.advance(RESYNC);
    assert_eq!(fleet.release().failing, 6);
    let before = fleet.touched();
    fleet.sim.then(Step::LoseDisk);
    fleet.sim.delete(&fleet.unready()[0]);
    fleet.sim.advance(RESYNC);
    assert_eq!(fleet.touched(), before);
}

trait Sent {
    fn sent_mtus(&self) -> usize;
}

impl Sent for Simulator {
    fn sent_mtus(&self) -> usize {
        self.world().cloud(|updates: &mut Updates| updates.sent.len())
    }
}

#[test]
fn an_author_can_widen_it_or_turn_it_off() {
    for (version, touched) in
        [(Version { slots: Some(3), ..wanting(BAD) }, 3), (Version { is_unstaged: true, ..wanting(BAD) }, 8)]
    {
        let mut fleet = Fleet::new(8, operator);
        fleet.roll_out(version);
        assert_eq!(fleet.touched().len(), touched);
    }
}

#[test]
fn a_release_that_wants_a_fixed_field_changed_fails_one_object() {
    let mut fleet = Fleet::new(5, operator);
    fleet.roll_out(wanting(MOVED));
    let [canary] = &fleet.unready()[..] else { panic!("{:?}", fleet.unready()) };
    assert_has!(fleet.sim.trouble(canary), "Immutable", "roll the operator back");
    assert_eq!((fleet.touched().len(), fleet.waiting().len()), (0, 4));
}

#[test]
fn a_resource_that_breaks_while_it_waits_is_not_ready() {
    let (mut fleet, _) = stopped(3);
    let waiter = fleet.waiting().remove(0);
    fleet.tamper(&waiter, json!({"state": "broken"}));
    fleet.sim.advance(RESYNC);
    assert_has!(fleet.sim.trouble(&waiter), "it is broken");
    assert_eq!(fleet.touched().len(), 1);
}

#[test]
fn a_preview_plans_for_every_object_at_once_takes_ready_from_none_and_is_then_staged() {
    for value in [BAD, MOVED] {
        let mut fleet = Fleet::new(20, operator);
        fleet.start(Version { is_preview: true, ..wanting(value) });
        let planned =
            fleet.those(|sim, one| sim.condition(one, "AwaitingApproval")["reason"] == "ApprovalRequired");
        assert_eq!((planned.len(), fleet.unready().len(), fleet.touched().len()), (20, 0, 0));
        fleet.start(wanting(value));
        fleet.sim.advance(5 * SECOND);
        assert_eq!((fleet.unready().len(), fleet.waiting().len()), (1, 19));
    }
}

/// `RELEASE_OBJECTS=10000` is the long run.
#[test]
fn a_good_release_ends_within_a_resync_period_at_a_fixed_cost_for_each_object() {
    let count = crate::common::rounds("RELEASE_OBJECTS", 300) as usize;
    let mut fleet = Fleet::new(count, operator);
    let tries = |fleet: &Fleet| fleet.all.iter().map(|one| fleet.sim.tries(one)).sum::<usize>();
    let before = (tries(&fleet), fleet.sim.status_writes());
    fleet.start(wanting(1400));
    let took = fleet.sim.advance_until(RESYNC, |sim| sim.sent_mtus() == count).unwrap();
    fleet.sim.advance(SECOND);
    let (attempts, writes) = (tries(&fleet) - before.0, (fleet.sim.status_writes() - before.1) as usize);
    println!("{count} objects: {took:?}, {attempts} attempts, {writes} status writes");
    assert_eq!((fleet.release().done as usize, fleet.sim.sent_mtus()), (count, count));
    assert!(attempts <= count * 11 / 10 && writes <= count * 21 / 10, "{attempts} {writes}");
}
