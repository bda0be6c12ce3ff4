//! An uninstall, and the guard against a mass deletion.

use super::*;

/// Story 48.
#[test]
fn an_uninstall_keeps_every_resource_and_the_same_objects_find_them_again() {
    for (mut sim, is_operator_gone) in
        [(managed::<TAG>(), false), (managed::<TAG>(), true), (disposable(), false)]
    {
        let all = [thing("a"), thing("b").needs("a"), thing("c")].map(|one| sim.add(one));
        sim.tell(&all[2], annotations::PAUSED, "true");
        let before = sim.model().contents();
        if is_operator_gone {
            sim.stop();
        }
        sim.then(Step::Uninstall((&all[0]).into()));
        if is_operator_gone {
            sim.advance(HOUR);
            assert_eq!(sim.list::<Thing>().len(), 3);
            sim.then(Step::LoseDisk);
        }
        assert_eq!((sim.list::<Thing>().len(), sim.records_of_orphans()), (0, 3));

        sim.step(Step::LoseDisk);
        all.iter().for_each(|one| sim.apply(one));
        sim.converge(MINUTE).unwrap();
        assert_eq!((sim.model().contents(), sim.sent("create"), sim.records_of_orphans()), (before, 3, 0));
        assert!(all.iter().all(|one| sim.condition(one, "Inherited").is_object()));
        sim.check_promises().unwrap();
    }
}

#[test]
fn an_uninstall_deletes_only_what_says_always_and_frees_what_was_waiting() {
    let mut sim = managed::<TAG>();
    let always = sim.add(annotated(thing("always"), annotations::DELETION_POLICY, " Always "));
    let waiting = sim.add(annotated(thing("waiting"), annotations::DELETION_POLICY, "confirm"));
    sim.remove(&waiting);
    assert_eq!(sim.hold(&waiting), Some(Hold::ConfirmDeletion));
    sim.step(Step::Uninstall((&always).into()));
    sim.advance(31 * SECOND);
    assert_eq!((sim.list::<Thing>().len(), sim.ids()), (0, vec!["id-2".to_owned()]));
}

/// Story 51.
#[test]
fn a_mass_deletion_waits_across_a_lost_disk_and_can_be_undone() {
    for restart_after in [0, 3, 30] {
        let mut sim = managed::<TAG>();
        let all = sim.add_old(8);
        sim.step(Step::DeleteAll((&all[0]).into()));
        sim.advance(restart_after * SECOND);
        sim.step(Step::LoseDisk);
        sim.advance(HOUR);
        assert!(all.iter().all(|one| sim.hold(one) == Some(Hold::MassDeletion)));
        assert_eq!((sim.ids().len(), sim.state(&all[0])), (8, State::AwaitingDependency));
        let id = sim.lifecycle(&all[0]).outside_id().unwrap().to_owned();
        assert_eq!(sim.planned(&all[0]), [format!("delete thing {id} (deletion)")]);
        assert_has!(sim.condition(&all[0], "AwaitingApproval"), "kubectl rearm abandon thing/t0 -n default");
        assert_has!(sim.metrics(), "rearm_awaiting_approval{kind=\"Thing\",reason=\"MassDeletion\"} 8");
        assert!(sim.warnings(&all[0]).contains(&"AwaitingApproval".into()));

        sim.approve(&all[0]);
        assert_eq!((sim.exists(&all[0]), sim.ids().len()), (false, 7));
        // The last ones still wait, though they alone would be no burst.
        for one in &all[1..] {
            sim.step(Step::LoseDisk);
            sim.advance(MINUTE);
            assert_eq!(sim.hold(one), Some(Hold::MassDeletion));
            sim.then(Step::Abandon(one.into()));
        }
        all[1..].iter().for_each(|one| sim.apply(one));
        sim.advance(SECOND);
        all[1..].iter().for_each(|one| sim.then(Step::Confirm(one.into())));
        let is_back = |one| sim.state(one) == State::Ready && sim.condition(one, "Inherited").is_null();
        assert!(all[1..].iter().all(is_back));
        assert_eq!((sim.ids().len(), sim.sent("create"), sim.sent("delete")), (7, 8, 1));
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_deletion_that_waits_leaves_its_users_ready_and_is_in_the_log() {
    let mut sim = managed::<TAG>();
    let all = sim.add_old(4);
    let user = sim.add(thing("user").needs("t0"));
    let log = crate::common::logged(|| {
        all.iter().for_each(|one| sim.delete(one));
        sim.advance(MINUTE);
    });
    assert_has!(log, "awaiting approval: many objects that hold data were deleted at once");
    assert_eq!((sim.state(&user), sim.tries(&user)), (State::Ready, 1));

    // It was in the burst, so it still asks once its user has gone.
    sim.advance(HOUR);
    sim.remove(&user);
    assert_eq!((sim.hold(&all[0]), sim.ids().len()), (Some(Hold::MassDeletion), 4));
}

#[test]
fn fresh_objects_disposable_ones_and_a_few_old_ones_go_with_no_approval() {
    let mut fresh = managed::<TAG>();
    let all = fresh.add_many(20, |_| "default".into());
    fresh.then(Step::DeleteAll((&all[0]).into()));
    assert_eq!(fresh.ids().len(), 0);

    for mut sim in [disposable(), with_settings(|operator| operator.deletion_guard_age(Period::NEVER))] {
        let all = sim.add_old(8);
        sim.then(Step::DeleteAll((&all[0]).into()));
        assert_eq!(sim.ids().len(), 0);
    }

    let mut sim = managed::<TAG>();
    let all = sim.add_old(8);
    all[..3].iter().for_each(|one| sim.delete(one));
    sim.advance(9 * SECOND);
    assert_eq!(sim.ids().len(), 8);
    sim.advance(2 * SECOND);
    assert_eq!(sim.ids().len(), 5);
    sim.advance(11 * MINUTE);
    sim.delete(&all[3]);
    sim.advance(11 * SECOND);
    assert_eq!(sim.ids().len(), 4);
}

#[test]
fn a_script_that_deletes_one_after_another_is_stopped_at_the_limit_across_restarts() {
    for (population, limit, mut sim) in [
        (8, 3, managed::<TAG>()),
        (50, 5, managed::<TAG>()),
        (8, 1, with_settings(|operator| operator.deletion_limit(1))),
    ] {
        let all = sim.add_old(population);
        for one in &all[..8] {
            sim.delete(one);
            sim.advance(30 * SECOND);
            sim.step(Step::Crash);
        }
        sim.advance(HOUR);
        assert_eq!(sim.sent("delete"), limit);
    }
}

#[test]
fn one_object_in_each_of_many_namespaces_is_a_mass_deletion_too() {
    let mut sim = managed::<TAG>();
    let all = sim.add_many(6, |number| format!("team-{number}"));
    sim.grow_old();
    all[..4].iter().for_each(|one| sim.delete(one));
    sim.advance(MINUTE);
    assert!(all[..4].iter().all(|one| sim.hold(one) == Some(Hold::MassDeletion)));
}

#[test]
fn one_tenants_burst_holds_no_deletion_in_another_namespace() {
    let mut sim = managed::<TAG>();
    let all = sim.add_many(6, |number| if number < 5 { "careless" } else { "careful" }.into());
    sim.grow_old();
    all.iter().for_each(|one| sim.delete(one));
    sim.advance(MINUTE);
    assert_eq!((sim.exists(&all[5]), sim.ids().len()), (false, 5));
}

#[test]
fn always_is_an_approval_given_beforehand_and_confirm_asks_even_for_a_fresh_object() {
    let mut sim = managed::<TAG>();
    let all = sim.add_old(5);
    sim.tell(&all[0], annotations::DELETION_POLICY, "always");
    sim.then(Step::DeleteAll((&all[0]).into()));
    assert_eq!((sim.exists(&all[0]), sim.ids().len()), (false, 4));

    let mut sim = disposable();
    let a = sim.add(annotated(thing("a"), annotations::DELETION_POLICY, "Confirm"));
    sim.remove(&a);
    assert_eq!((sim.hold(&a), sim.ids().len()), (Some(Hold::ConfirmDeletion), 1));
    sim.approve(&a);
    assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
}

#[test]
fn a_young_object_that_has_adopted_its_resource_is_guarded() {
    let mut sim = managed::<TAG>();
    let all = sim.add_many(4, |_| "default".into());
    for step in [Step::Recreate, Step::Confirm] {
        all.iter().for_each(|one| sim.then(step(one.into())));
    }
    sim.step(Step::DeleteAll((&all[0]).into()));
    sim.advance(MINUTE);
    assert_eq!((sim.hold(&all[0]), sim.ids().len()), (Some(Hold::MassDeletion), 4));
}

#[test]
fn a_deletion_that_etcd_undoes_and_that_comes_again_unseen_waits_anew() {
    // After the sleep, the first deletion's cleanup starts before the watch shows the restore.
    for meanwhile in [Step::Advance(8 * SECOND), Step::Sleep(MINUTE)] {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        sim.advance(2 * DAY);
        sim.step(Step::Snapshot);
        sim.remove(&a);
        sim.step(meanwhile.clone());
        sim.step(Step::Restore);
        sim.delete(&a);
        sim.advance(9 * SECOND);
        assert_eq!(sim.sent("delete"), 0, "{meanwhile}");
        sim.advance(2 * SECOND);
        assert_eq!((sim.sent("delete"), sim.exists(&a)), (1, false), "{meanwhile}");
    }
}
