//! `management: approve`, and what an approval covers.

use kube_rearm::Management;

use super::*;

fn approving(thing: Thing) -> Thing {
    annotated(thing, annotations::MANAGEMENT, "approve")
}

#[test]
fn under_approve_each_of_a_create_an_update_and_a_delete_waits_with_its_plan_in_status() {
    let mut sim = with_settings(|operator| operator.management(Management::Approve));
    let a = sim.add(thing("a"));
    assert_eq!(
        (sim.state(&a), sim.planned(&a)),
        (State::AwaitingDependency, vec!["create thing (edit)".into()])
    );
    assert_has!(sim.condition(&a, "Ready"), "ApprovalRequired", "kubectl rearm approve thing/a -n default");
    sim.approve(&a);
    sim.add(thing("a").size(2));
    assert_eq!(
        (sim.sizes(), sim.planned(&a)),
        (vec![0], vec!["update thing id-1 (edit): size 0 -> 2".into()])
    );
    sim.approve(&a);
    assert_eq!(
        (sim.sizes(), sim.plan(&a), sim.condition(&a, "AwaitingApproval")),
        (vec![2], None, Value::Null)
    );
    sim.remove(&a);
    assert_eq!((sim.ids().len(), sim.planned(&a)), (1, vec!["delete thing id-1 (deletion)".into()]));
    assert_has!(
        sim.history(&a),
        "is held back (ApprovalRequired): create thing",
        "was approved",
        "re-armed: approval"
    );
    sim.approve(&a);
    assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));

    let free = sim.add(annotated(thing("free"), annotations::MANAGEMENT, "full"));
    assert_eq!(sim.state(&free), State::Ready);
    sim.check_promises().unwrap();
}

#[test]
fn an_approval_lasts_through_retries_and_a_lost_disk_and_is_then_spent() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.tell(&a, annotations::MANAGEMENT, "approve");
    let drift = |sim: &mut Simulator| {
        sim.model().tamper("id-1", json!({"size": 9}));
        sim.advance(2 * HOUR);
        assert_eq!(
            (sim.state(&a), sim.planned(&a)),
            (State::Ready, vec!["update thing id-1 (drift): size 9 -> 0".into()])
        );
        assert_eq!(sim.condition(&a, "AwaitingApproval")["reason"], "ApprovalRequired");
        sim.plan(&a).unwrap().code
    };
    let first = drift(&mut sim);
    sim.fault(Fault::Outage(quota(), 10 * MINUTE));
    sim.approve(&a);
    sim.step(Step::LoseDisk);
    sim.advance(HOUR);
    assert_eq!((sim.sizes(), sim.plan(&a)), (vec![0], None));
    assert_ne!(drift(&mut sim), first);
    assert_eq!(sim.annotation(&a, annotations::APPROVE), Some(first));
}

#[test]
fn a_plan_that_waits_keeps_its_code_through_a_blip_and_a_restart_and_costs_a_ready_object_no_write() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.model().tamper("id-1", json!({"size": 9}));
    sim.tell(&a, annotations::MANAGEMENT, "approve");
    let (plan, writes) = (sim.plan(&a).unwrap(), sim.status_writes());
    sim.advance(5 * HOUR);
    assert_eq!(sim.status_writes(), writes);
    sim.fault(Fault::Outage(Failure::new(Class::Transient, "away"), 30 * SECOND));
    sim.then(Step::Retry((&a).into()));
    sim.step(Step::LoseDisk);
    sim.advance(HOUR);
    assert_eq!(sim.plan(&a).unwrap(), plan);
}

#[test]
fn an_approval_covers_no_other_generation_no_other_values_and_no_restored_object() {
    type Change = fn(&mut Simulator, &Thing);
    let changes: [Change; 3] = [
        |sim, _| sim.apply(&approving(thing("a").size(3))),
        |sim, _| _ = sim.quirks(|quirks| quirks.sizes.insert("a".into(), 7)),
        |sim, a| sim.step(Step::Recreate(a.into())),
    ];
    for change in changes {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        sim.add(approving(thing("a").size(2)));
        sim.stop();
        sim.step(Step::Approve((&a).into()));
        change(&mut sim, &a);
        sim.start();
        sim.advance(HOUR);
        assert_eq!((sim.sizes(), sim.plan(&a).unwrap().approved), (vec![0], false));
    }
}

#[test]
fn the_approval_of_a_create_covers_the_update_that_finishes_it() {
    let mut sim = managed::<TAG>();
    sim.quirks(|quirks| quirks.sizes.insert("a".into(), 7));
    let a = sim.add(approving(thing("a")));
    sim.approve(&a);
    assert_eq!((sim.state(&a), sim.sizes()), (State::Ready, vec![7]));
}

#[test]
fn an_object_that_awaits_approval_stays_usable_to_its_users_and_to_no_newcomer() {
    for mut sim in [managed::<TAG>(), configured::<TAG>(Managed::ignore_users)] {
        let (a, user) = (sim.add(thing("a")), sim.add(thing("user").needs("a")));
        sim.add(approving(thing("a").size(2)));
        let newcomer = sim.add(thing("newcomer").needs("a"));
        sim.advance(2 * HOUR);
        let waiting = State::AwaitingDependency;
        assert_eq!([&a, &user, &newcomer].map(|one| sim.state(one)), [waiting, State::Ready, waiting]);
        assert_has!(sim.condition(&newcomer, "Ready"), "its management is approve");
    }
}

#[test]
fn a_plan_runs_once_the_operator_starts_under_full_management_again() {
    for before in [Management::Approve, Management::Observe] {
        let mut sim = Simulator::new(0, |world| {
            operator::<TAG>(world).management(world.cloud(|now: &mut Management| *now))
        });
        let a = sim.add(thing("a"));
        for management in [before, Management::Full] {
            sim.world().cloud(|now: &mut Management| *now = management);
            sim.step(Step::Crash);
            sim.add(thing("a").size(2));
            assert_eq!(sim.sizes(), [if management == Management::Full { 2 } else { 0 }]);
        }
        assert_eq!((sim.plan(&a), sim.condition(&a, "Observing")), (None, Value::Null));
    }
}

#[test]
fn an_edit_that_was_only_observed_is_still_an_edit() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.add(annotated(thing("a").size(2), annotations::MANAGEMENT, "observe"));
    sim.advance(2 * HOUR);
    sim.tell(&a, annotations::MANAGEMENT, "approve");
    let planned = vec!["update thing id-1 (edit): size 0 -> 2".into()];
    assert_eq!((sim.state(&a), sim.planned(&a)), (State::AwaitingDependency, planned));
}

#[test]
fn an_ordinary_edit_and_drift_await_nothing() {
    let mut sim = managed::<TAG>();
    let [a] = sim.add_old(1).try_into().unwrap();
    sim.add(a.clone().size(2));
    sim.model().tamper("id-1", json!({"size": 9}));
    for restart in [Step::Crash, Step::Failover, Step::Failover, Step::LoseDisk] {
        sim.step(restart);
        sim.advance(HOUR);
    }
    assert!(sim.sizes() == [2] && !sim.history(&a).contains("held back"));
}
