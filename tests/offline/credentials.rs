//! A Secret outlives the objects whose cleanup needs it.

use k8s_openapi::api::core::v1::Namespace;

use crate::{cloud::*, managed::*};

fn login() -> Secret {
    secret("login", "one:password")
}

fn user(name: &str) -> Thing {
    let mut thing = thing(name);
    thing.spec.secret = Some("login".into());
    thing
}

fn with_users(names: &[&str]) -> Simulator {
    let mut sim = managed::<TAG>();
    sim.apply(&login());
    names.iter().for_each(|name| sim.apply(&user(name)));
    sim.advance(SECOND);
    sim
}

fn is_held(sim: &Simulator) -> bool {
    let meta = sim.get(&login()).unwrap().metadata;
    assert_eq!(meta.labels.unwrap_or_default().len(), meta.finalizers.as_ref().map_or(0, Vec::len));
    meta.finalizers.is_some_and(|all| !all.is_empty())
}

#[test]
fn holding_it_wakes_nobody_stores_none_of_it_and_ends_with_its_last_user() {
    let mut sim = with_users(&["a", "b"]);
    sim.add(user("c"));
    assert_eq!(["a", "b", "c"].map(|name| sim.tries(&user(name))), [1; 3]);
    assert_eq!(
        sim.get(&login()).unwrap().metadata.finalizers.unwrap(),
        ["kube-rearm.io/used-by-thing-f33cb13d"]
    );
    assert!(!format!("{} {:?}", sim.status(&user("a")), sim.records(&user("a"))).contains("password"));
    sim.remove(&user("a"));
    sim.add(thing("b"));
    sim.tell(&user("b"), annotations::DELETION_POLICY, "abandon");
    sim.remove(&user("b"));
    assert!(is_held(&sim));
    sim.remove(&user("c"));
    assert!(!is_held(&sim));
}

/// Story 38.
#[test]
fn cleanup_still_signs_in_after_all_was_deleted_while_the_operator_was_down() {
    let mut sim = with_users(&["a"]);
    sim.stop();
    sim.delete(&login());
    sim.delete(&user("a"));
    sim.fault(Fault::Outage(quota(), HOUR));
    sim.step(Step::LoseDisk);
    sim.advance(HOUR);
    assert!(is_held(&sim));
    sim.converge(HOUR).unwrap();
    assert_eq!((sim.ids().len(), sim.get(&login())), (0, None));
}

#[test]
fn it_is_held_for_as_long_as_its_namespace_is_being_deleted() {
    let mut sim = with_users(&["a"]);
    let namespace: Namespace =
        serde_json::from_value(json!({"metadata": {"name": "default", "finalizers": ["x/y"]}})).unwrap();
    sim.apply(&namespace);
    sim.delete(&namespace);
    sim.delete(&login());
    sim.advance(10 * MINUTE);
    assert_eq!((is_held(&sim), sim.state(&user("a"))), (true, State::Ready));
    sim.remove(&user("a"));
    assert_eq!((sim.ids().len(), sim.get(&login())), (0, None));
}

/// Story 15.
#[test]
fn rotation_by_delete_and_create_works_after_a_short_grace() {
    let mut sim = with_users(&["a"]);
    sim.fault(Fault::Outage(Failure::new(Class::Auth, "expired").terminal(), 7 * SECOND));
    sim.then(Step::Retry((&user("a")).into()));
    sim.delete(&login());
    assert!(sim.advance_until(MINUTE, |sim| sim.get(&login()).is_none()).unwrap() >= 5 * SECOND);
    sim.advance(SECOND);
    sim.apply(&secret("login", "one:rotated"));
    sim.ready_within(SECOND, &user("a"));
    assert!(is_held(&sim));
}

#[test]
fn it_is_let_go_after_its_last_user_was_removed_by_force() {
    for restart in [None, Some(Step::Crash), Some(Step::LoseDisk)] {
        let mut sim = with_users(&["a"]);
        restart.iter().for_each(|_| sim.stop());
        sim.step(Step::Replace((&user("a")).into()));
        sim.delete(&user("a"));
        sim.then(restart.unwrap_or(Step::Advance(SECOND)));
        assert!(!is_held(&sim));
    }
}

#[test]
fn a_finalizer_that_is_replaced_away_comes_back() {
    let mut sim = with_users(&["a"]);
    sim.then(Step::Replace((&login()).into()));
    assert!(is_held(&sim));
}

#[test]
fn where_it_may_not_be_held_that_is_said_once_and_work_goes_on() {
    let mut sim = managed::<TAG>();
    sim.apply(&login());
    sim.step(Step::RefuseWrites(Refused::Secrets, HOUR));
    let all = ["a", "b"].map(|name| sim.add(user(name)));
    sim.advance(HOUR / 2);
    assert_eq!(all.each_ref().map(|one| sim.state(one)), [State::Ready; 2]);
    assert_eq!(all.iter().flat_map(|one| sim.warnings(one)).collect::<Vec<_>>(), ["SecretNotHeld"]);
    sim.advance(HOUR);
    assert!(is_held(&sim));
}

#[test]
fn a_copy_of_it_loses_the_finalizer_within_an_hour() {
    let mut sim = with_users(&["a"]);
    let mut copy = secret("copy", "one:password");
    let held = sim.get(&login()).unwrap().metadata;
    (copy.metadata.labels, copy.metadata.finalizers) = (held.labels, held.finalizers);
    sim.apply(&copy);
    sim.advance(HOUR);
    assert_eq!(sim.get(&copy).unwrap().metadata.finalizers.unwrap_or_default().len(), 0);
    assert!(is_held(&sim));
}

#[test]
fn two_operators_that_disagree_on_a_secrets_users_do_not_fight_over_its_finalizer() {
    for seed in 0..6 {
        let mut sim = Simulator::new(seed, crate::managed::operator::<{ crate::managed::TAG }>);
        sim.apply(&secret("login", "one:password"));
        sim.step(Step::SecondOperator(true));
        let mut a = sim.add(thing("a"));
        // One of the two stands back by now, and never learns of this use.
        sim.advance(MINUTE);
        a.spec.secret = Some("login".into());
        sim.add(a);
        sim.advance(MINUTE);
        sim.check_promises().unwrap();
        assert_eq!(sim.get(&secret("login", "")).unwrap().metadata.finalizers.map(|all| all.len()), Some(1));
    }
}
