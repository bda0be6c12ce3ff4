//! Write-only fields, generated values and connection Secrets.

use kube::ResourceExt;
use kube_rearm::{
    managed::{Connection, WriteOnly},
    plan::Hold,
    testing::strategies,
};
use proptest::{prelude::*, test_runner::TestRunner};

use super::*;
use crate::kit::seeded;

/// Each has a password that `compare` never sees, and an access key that only its create gives. The password is
/// in the Secret that the spec names, or else it is generated.
struct Logins(World);

#[async_trait]
impl External for Logins {
    type Resource = Thing;
    type Found = Value;

    fn write_only(&self, thing: &Thing) -> Vec<WriteOnly> {
        vec![match &thing.spec.secret {
            Some(name) => WriteOnly::from_secret("word", name, "token"),
            None => WriteOnly::generated("word", format!("{}-password", thing.name()), "token"),
        }]
    }

    async fn prepare(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<(), Failure> {
        thing.require_all(attempt).await.map(drop)
    }

    async fn find(&self, _: &Thing, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        Model::of(&self.0).find(|one| one["identity"] == attempt.identity()).await
    }

    fn describe(&self, found: &Value) -> Seen {
        Seen::new(id(found)).identity(found["identity"].as_str())
    }

    async fn compare(&self, thing: &Thing, found: &Value, _: &Managing<'_>) -> Result<Comparison, Failure> {
        Ok(Comparison::of(&json!({"size": thing.spec.size}), found))
    }

    async fn create(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let fields = json!({"name": thing.name(), "size": thing.spec.size, "identity": attempt.identity(), "word": attempt.write_only("word")?});
        let made = Model::of(&self.0).create(fields).await?;
        let key = Connection::new(format!("{}-connection", thing.name()))
            .value("accessKey", format!("only-once-{}", id(&made)));
        Ok(Created::id(id(&made)).connection(key))
    }

    async fn update(&self, _: &Thing, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        if self.0.cloud(|quirks: &mut Quirks| quirks.polls.is_some()) {
            attempt.follow(Operation::running("update", 10 * SECOND));
        }
        self.0.cloud(|quirks: &mut Quirks| quirks.sent.push("update"));
        Model::of(&self.0).update(id(found), json!(attempt.changes())).await.map(drop)
    }

    async fn delete(&self, _: &Thing, found: &Value, _: &Managing<'_>) -> Result<(), Failure> {
        Model::of(&self.0).delete(id(found)).await
    }

    async fn poll(&self, _: &Thing, _: &str, _: &Managing<'_>) -> Result<Operation, Failure> {
        Ok(self.0.cloud(|quirks: &mut Quirks| quirks.polls.as_mut().unwrap().remove(0)))
    }

    async fn connection(
        &self,
        thing: &Thing,
        found: &Value,
        attempt: &Managing<'_>,
    ) -> Result<Option<Connection>, Failure> {
        let secret = Connection::new(format!("{}-connection", thing.name())).value("host", id(found));
        let secret = secret.value("token", attempt.write_only("word")?);
        Ok(Some(if thing.spec.scope == "keyed" { secret.kept("accessKey") } else { secret }))
    }
}

fn logins() -> Simulator {
    Simulator::new(0, |world| Operator::new().manage(Managed::new(Logins(world.clone()))))
}

/// With the password `first-word` in the Secret `login`.
fn with_login() -> (Simulator, Thing) {
    let mut sim = logins();
    sim.apply(&secret("login", "first-word"));
    let mut a = thing("a");
    a.spec.secret = Some("login".into());
    let a = sim.add(a);
    (sim, a)
}

fn keyed() -> Thing {
    let mut a = thing("a");
    a.spec.scope = "keyed".into();
    a
}

fn rotate(sim: &mut Simulator, word: &str) {
    sim.then(Step::Apply((&secret("login", word)).into()));
}

/// What the cloud has for the Thing `a`.
fn word(sim: &Simulator) -> String {
    let all = sim.model().contents();
    all.iter().find(|one| one["name"] == "a").unwrap()["word"].as_str().unwrap().into()
}

fn stored(sim: &Simulator, name: &str, key: &str) -> Option<String> {
    Some(String::from_utf8(sim.get(&secret(name, ""))?.data?.remove(key)?.0).unwrap())
}

#[test]
fn a_value_is_sent_when_its_source_changes_and_never_counts_as_drift() {
    let (mut sim, a) = with_login();
    sim.annotate(&secret("login", ""), "touched", Some("yes"));
    sim.advance(2 * HOUR);
    sim.then(Step::LoseDisk);
    sim.advance(2 * HOUR);
    assert_eq!((word(&sim).as_str(), sim.sent("update")), ("first-word", 0));
    for (count, next) in (1..).zip(["second-word", "third-word", "first-word", "fourth-word"]) {
        rotate(&mut sim, next);
        assert_eq!((word(&sim).as_str(), sim.sent("update")), (next, count));
        assert_eq!(stored(&sim, "a-connection", "token").unwrap(), next);
        sim.advance(MINUTE);
    }
    assert_has!(sim.history(&a), "(dependency): word [redacted] -> [redacted]");
    assert_eq!((sim.state(&a), sim.warnings(&a)), (State::Ready, vec![]));
}

#[test]
fn all_that_is_recorded_is_the_same_whatever_the_value() {
    let record = |first: &str, second: &str| {
        let mut sim = logins();
        sim.apply(&secret("login", first));
        let mut a = thing("a");
        a.spec.secret = Some("login".into());
        let a = sim.add(a);
        sim.tell(&a, annotations::MANAGEMENT, "approve");
        rotate(&mut sim, second);
        let waiting = sim.status(&a);
        sim.then(Step::Approve((&a).into()));
        assert_eq!((word(&sim).as_str(), sim.state(&a)), (second, State::Ready));
        let connection = sim.get(&secret("a-connection", "")).unwrap().metadata;
        let all =
            format!("{waiting} {} {:?} {:?} {connection:?}", sim.status(&a), sim.records(&a), sim.events(&a));
        // Each store has an id of its own.
        all.replace(waiting["lifecycle"]["store"].as_str().unwrap(), "")
    };
    assert_eq!(record("hunter-1", "hunter-2"), record("swordfish", "tiger-tiger"));
}

#[test]
fn it_is_not_ready_until_a_rotation_has_been_sent_even_one_during_downtime() {
    let (mut sim, a) = with_login();
    sim.stop();
    sim.apply(&secret("login", "second-word"));
    sim.step(Step::LoseDisk);
    sim.fault(Fault::After(1, Box::new(Fault::Outage(quota(), 10 * MINUTE))));
    sim.start();
    sim.advance(MINUTE);
    assert_eq!(
        (sim.state(&a), stored(&sim, "a-connection", "token").unwrap().as_str()),
        (State::RetryBackoff, "first-word")
    );
    sim.ready_within(HOUR, &a);
    assert_eq!(word(&sim), "second-word");
}

#[test]
fn a_value_that_lands_late_is_replaced_again() {
    let (mut sim, _) = with_login();
    sim.fault(Fault::After(1, Box::new(Fault::LandLate(2 * MINUTE))));
    rotate(&mut sim, "second-word");
    rotate(&mut sim, "third-word");
    sim.advance(3 * MINUTE);
    assert_eq!(word(&sim), "second-word");
    sim.advance(10 * MINUTE);
    assert_eq!(word(&sim), "third-word");
}

#[test]
fn a_value_whose_operation_fails_is_sent_again() {
    let (mut sim, a) = with_login();
    sim.quirks(|quirks| quirks.polls = Some(vec![Operation::Failed(quota()), Operation::Succeeded]));
    rotate(&mut sim, "second-word");
    sim.advance(HOUR);
    assert_eq!((sim.state(&a), sim.sent("update")), (State::Ready, 2));
}

#[test]
fn a_missing_or_empty_source_sends_nothing_and_says_so() {
    let (mut sim, a) = with_login();
    rotate(&mut sim, "");
    assert_has!(sim.trouble(&a), "BadSecret", "the key \"token\" of Secret login is empty");
    sim.then(Step::Apply((&Secret { data: None, ..secret("login", "") }).into()));
    assert_has!(sim.trouble(&a), "Secret login has no key \"token\"");
    assert_eq!(word(&sim), "first-word");
}

#[test]
fn a_restore_of_etcd_revives_no_old_value() {
    let (mut sim, a) = with_login();
    sim.then(Step::Snapshot);
    rotate(&mut sim, "second-word");
    sim.then(Step::Restore);
    sim.advance(2 * HOUR);
    assert_eq!(
        (word(&sim).as_str(), sim.lifecycle(&a).plan().unwrap().reason),
        ("second-word", Hold::Rollback)
    );
}

#[test]
fn a_rotation_applies_while_a_deletion_waits_for_a_user_or_for_a_person() {
    let (mut sim, a) = with_login();
    let user = sim.add(thing("user").needs("a"));
    sim.tell(&a, annotations::DELETION_POLICY, "confirm");
    sim.remove(&a);
    rotate(&mut sim, "second-word");
    assert_eq!((word(&sim).as_str(), sim.state(&user)), ("second-word", State::Ready));
    assert_has!(sim.condition(&a, "Ready"), "InUse");

    sim.remove(&user);
    sim.advance(MINUTE);
    let plan = sim.lifecycle(&a).plan().cloned().unwrap();
    rotate(&mut sim, "third-word");
    assert_eq!((word(&sim), sim.lifecycle(&a).plan()), ("third-word".into(), Some(&plan)));
    assert_eq!(stored(&sim, "a-connection", "token").unwrap(), "third-word");
    sim.then(Step::Approve((&a).into()));
    sim.advance(MINUTE);
    assert_eq!((sim.exists(&a), sim.ids(), sim.list::<Secret>().len()), (false, vec![], 1));
}

#[test]
fn a_value_is_generated_once_and_is_stored_before_its_create_at_whatever_write_the_operator_dies() {
    for writes in 1..9 {
        let mut sim = logins();
        let a = thing("a");
        sim.apply(&a);
        sim.step(Step::AdvanceWrites(writes));
        let before = stored(&sim, "a-password", "token");
        assert!(sim.ids().is_empty() || before == Some(word(&sim)), "{writes}");
        sim.step(Step::LoseDisk);
        sim.ready_within(HOUR, &a);
        assert_eq!((sim.ids().len(), stored(&sim, "a-password", "token")), (1, Some(word(&sim))));
        assert!(before.is_none_or(|before| before == word(&sim)) && !sim.history(&a).contains(&word(&sim)));
    }
}

#[test]
fn a_lost_value_is_not_generated_again_while_its_resource_exists() {
    let mut sim = logins();
    let a = sim.add(thing("a"));
    let first = word(&sim);
    assert_eq!(sim.sent("update"), 0);
    sim.then(Step::Delete((&secret("a-password", "")).into()));
    sim.then(Step::LoseDisk);
    sim.advance(3 * HOUR);
    assert_eq!(
        (sim.state(&a), word(&sim), stored(&sim, "a-password", "token")),
        (State::TerminalFailed, first, None)
    );
    assert_has!(sim.trouble(&a), "SecretLost");
    sim.then(Step::Apply((&secret("a-password", "their-own")).into()));
    assert_eq!((sim.state(&a), word(&sim).as_str()), (State::Ready, "their-own"));
}

#[test]
fn its_secrets_stay_with_an_orphan_and_go_with_its_resource() {
    let disposable =
        Simulator::new(0, |world| Operator::new().manage(Managed::new(Logins(world.clone())).disposable()));
    for (mut sim, leave) in
        [(logins(), Step::Abandon as fn(_) -> _), (logins(), Step::Uninstall), (disposable, Step::Abandon)]
    {
        let a = sim.add(keyed());
        let first = word(&sim);
        sim.then(leave((&a).into()));
        sim.remove(&a);
        sim.advance(MINUTE);
        assert_eq!((sim.exists(&a), stored(&sim, "a-password", "token")), (false, Some(first.clone())));
        assert!(
            sim.list::<Secret>()
                .iter()
                .all(|one| one.owner_references().is_empty() && one.finalizers().is_empty())
        );

        sim.add(keyed());
        sim.advance(MINUTE);
        sim.then(Step::Confirm((&a).into()));
        sim.ready_within(HOUR, &a);
        assert_eq!((word(&sim), stored(&sim, "a-connection", "accessKey").is_some()), (first, true));
        sim.remove_guarded(&a);
        sim.advance(MINUTE);
        assert_eq!((sim.exists(&a), sim.ids().len(), sim.list::<Secret>().len()), (false, 0, 0));
    }
}

#[test]
fn its_secrets_stay_when_cleanup_does_not_find_the_resource() {
    let mut sim = logins();
    let a = sim.add(thing("a"));
    sim.fault(Fault::EmptyReads(HOUR));
    sim.remove(&a);
    sim.advance(HOUR);
    assert_eq!((sim.exists(&a), stored(&sim, "a-password", "token")), (false, Some(word(&sim))));
}

#[test]
fn one_approval_covers_a_create_with_its_secrets_and_nothing_is_generated_before_it() {
    let mut sim = Simulator::new(0, |world| {
        Operator::new()
            .management(kube_rearm::Management::Approve)
            .manage(Managed::new(Logins(world.clone())))
    });
    let a = sim.add(keyed());
    assert_eq!(sim.list::<Secret>().len(), 0);
    sim.then(Step::Approve((&a).into()));
    assert_eq!((sim.state(&a), sim.list::<Secret>().len()), (State::Ready, 2));
    sim.remove(&a);
    sim.then(Step::Approve((&a).into()));
    sim.advance(MINUTE);
    assert_eq!((sim.exists(&a), sim.list::<Secret>().len()), (false, 0));
}

#[test]
fn what_only_the_reply_held_outlasts_a_refused_write_and_its_loss_is_reported() {
    let mut sim = logins();
    let in_the_way = secret("a-connection", "someone else's");
    sim.apply(&in_the_way);
    let a = sim.add(keyed());
    assert_has!(sim.trouble(&a), "ChildTaken");
    sim.then(Step::Delete((&in_the_way).into()));
    sim.ready_within(MINUTE, &a);
    sim.then(Step::LoseDisk);
    sim.then(Step::Apply((&secret("a-password", "second-word")).into()));
    let connection = ["accessKey", "host", "token"].map(|key| stored(&sim, "a-connection", key).unwrap());
    assert_eq!(
        connection,
        [format!("only-once-{}", sim.ids()[0]), sim.ids().remove(0), "second-word".into()]
    );

    sim.then(Step::Delete((&in_the_way).into()));
    assert_has!(sim.trouble(&a), "SecretLost", "only the reply to its create had that value");
}

#[test]
fn after_any_faults_the_cloud_and_the_connection_have_the_last_value() {
    let rotation =
        (0..3).prop_map(|number| Step::Apply((&secret("a-password", &format!("word-{number}"))).into()));
    let step = prop_oneof![
        4 => rotation,
        1 => (0..3_u32).prop_map(|size| Step::Apply((&thing("a").size(size)).into())),
        1 => Just(Step::Crash),
        1 => Just(Step::LoseDisk),
        3 => (0..3_u32, strategies::fault()).prop_map(|(calls, fault)| Step::Fault(Fault::After(calls, Box::new(fault)))),
        1 => Just(Step::Fault(Fault::After(1, Box::new(Fault::LandLate(MINUTE))))),
        2 => (1..4_u32).prop_map(Step::AdvanceCalls),
        3 => (1..40_u32).prop_map(|seconds| Step::Advance(seconds * SECOND)),
    ];
    TestRunner::new(seeded("secrets", 40))
        .run(&proptest::collection::vec(step, 5..20), |steps| {
            let mut sim = logins();
            let a = thing("a");
            sim.apply(&a);
            steps.into_iter().for_each(|step| sim.step(step));
            sim.heal();
            sim.advance(50 * MINUTE);
            prop_assert_eq!((sim.state(&a), sim.ids().len()), (State::Ready, 1));
            for name in ["a-password", "a-connection"] {
                prop_assert_eq!(stored(&sim, name, "token"), Some(word(&sim)));
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn the_kit_lets_the_secrets_of_an_orphan_stay() {
    let scenario = kube_rearm::testing::Scenario::new(|world| {
        Operator::new().manage(Managed::new(Logins(world.clone())))
    });
    let a = || kube_rearm::testing::Object::from(&thing("a"));
    let steps = [
        Step::Apply(a()),
        Step::Advance(5 * MINUTE),
        Step::Tamper(a(), "resource".into(), Value::Null),
        Step::Delete(a()),
    ];
    scenario.object(a()).replay(&steps).unwrap();
}
