//! A deleted object waits for its users.

use kube_rearm::Attempt;

use crate::{cloud::*, managed::*};

fn plain(options: fn() -> KindOptions<Thing>) -> Simulator {
    Simulator::new(0, move |world| Operator::new().manage_with(things(world), options()))
}

fn waiting() -> Simulator {
    plain(|| KindOptions::new().wait_for_users())
}

fn elsewhere(name: &str) -> Thing {
    let mut thing = thing(name).needs("default/base");
    thing.metadata.namespace = Some("tenant".into());
    thing
}

/// Story 37.
#[test]
fn it_waits_and_names_its_user_which_stays_ready_and_it_goes_as_soon_as_that_has() {
    for mut sim in [managed::<TAG>(), waiting(), plain(KindOptions::new)] {
        let (base, user) = (sim.add(thing("base")), sim.add(thing("user").needs("base")));
        sim.remove(&base);
        for restart in [Step::Crash, Step::LoseDisk, Step::Failover] {
            sim.then(restart);
            assert_has!(sim.condition(&base, "Ready"), "InUse", "Thing default/user");
        }
        assert_eq!((sim.state(&user), sim.tries(&user)), (State::Ready, 1));
        sim.add(user.clone().size(1));
        assert_eq!((sim.state(&user), sim.tries(&base)), (State::Ready, 1));
        let newcomer = sim.add(thing("newcomer").needs("base"));
        sim.add(newcomer.clone().size(1));
        assert_eq!(sim.state(&newcomer), State::AwaitingDependency);

        sim.fault(Fault::Fail(quota()));
        sim.remove(&user);
        assert!(sim.exists(&base));
        sim.advance(2 * SECOND);
        assert!(!sim.exists(&user) && !sim.exists(&base));
    }
}

#[test]
fn a_use_holds_from_the_require_on_through_a_lost_disk() {
    let mut sim = waiting();
    let base = sim.add(thing("base"));
    sim.fault(Fault::Hang);
    sim.apply(&thing("user").needs("base"));
    sim.advance(SECOND / 10);
    sim.stop();
    sim.delete(&base);
    sim.then(Step::LoseDisk);
    assert_eq!((sim.exists(&base), sim.state(&thing("user"))), (true, State::Ready));
}

#[test]
fn a_user_holds_until_it_has_succeeded_without_it_or_is_removed_by_force() {
    let mut sim = waiting();
    let base = sim.add(thing("base"));
    let users = ["a", "b", "c", "d", "e"].map(|name| sim.add(thing(name).needs("base")));
    sim.remove(&base);
    assert_has!(sim.condition(&base, "Ready"), "default/a, Thing default/b, Thing default/c, 2 more");
    for user in &users[1..] {
        sim.step(Step::Replace(user.into()));
        sim.remove(user);
    }
    assert_eq!(sim.lifecycle(&base).note(), Some("it is in use by Thing default/a"));
    sim.fail("a", quota());
    sim.add(thing("a"));
    assert!(sim.exists(&base));
    sim.mend("a");
    sim.advance(2 * SECOND);
    assert!(!sim.exists(&base));
}

#[test]
fn abandon_lets_go_at_once() {
    let mut sim = waiting();
    let (base, _) = (sim.add(thing("base")), sim.add(thing("user").needs("base")));
    sim.remove(&base);
    sim.tell(&base, annotations::DELETION_POLICY, "abandon");
    assert_eq!((sim.exists(&base), sim.made()), (false, 2));
}

#[test]
fn a_user_that_can_go_only_after_it_does_not_hold_it() {
    let mut sim = waiting();
    let owned = |sim: &Simulator, mut child: Thing, owner: &Thing| {
        child.metadata.owner_references =
            kube::Resource::owner_ref(&sim.get(owner).unwrap(), &()).map(|one| vec![one]);
        child
    };
    let base = sim.add(thing("base"));
    let child = sim.add(owned(&sim, thing("child").needs("base"), &base));
    sim.add(owned(&sim, thing("grandchild").needs("base"), &child));
    sim.remove(&base);
    assert!(!sim.exists(&base));

    let (a, b, _) = (sim.add(thing("a")), sim.add(thing("b").needs("a")), sim.add(thing("c").needs("b")));
    // It gets past its requires and then fails, which closes a ring of uses.
    sim.stop();
    sim.apply(&a.clone().needs("c"));
    sim.fail("a", quota());
    sim.then(Step::Crash);
    sim.mend("a");
    [&a, &b, &thing("c")].into_iter().for_each(|one| sim.delete(one));
    sim.converge(MINUTE).unwrap();
    assert!(!sim.exists(&a) && !sim.exists(&b));
}

#[test]
fn users_in_other_namespaces_hold_it_only_by_choice_and_are_not_named() {
    for (mut sim, holds) in
        [(waiting(), false), (plain(|| KindOptions::new().wait_for_users_anywhere()), true)]
    {
        let base = sim.add(thing("base"));
        sim.add(elsewhere("hidden"));
        sim.remove(&base);
        assert_eq!(sim.lifecycle(&base).note(), holds.then_some("it is in use by 1 in other namespaces"));
        assert_eq!(sim.exists(&base), holds);
    }
}

#[test]
fn an_operator_that_newly_opts_in_knows_the_users_that_it_had() {
    let starts = std::cell::Cell::new(0);
    let mut sim = Simulator::new(0, move |world| {
        let options = KindOptions::new();
        Operator::new()
            .manage_with(things(world), if starts.replace(1) == 0 { options.ignore_users() } else { options })
    });
    let (base, user) = (sim.add(thing("base")), sim.add(thing("user").needs("base")));
    sim.stop();
    sim.delete(&base);
    sim.then(Step::Crash);
    assert_eq!((sim.exists(&base), sim.state(&user)), (true, State::Ready));
}

#[test]
fn cleanup_can_hold_a_deletion_for_its_own_reason_and_its_users_stay_ready_until_it_begins() {
    async fn body(world: &World, thing: &Thing, attempt: &Attempt) -> Outcome {
        match (attempt.lifecycle().is_deleting(), world.cloud(|has_begun: &mut bool| *has_begun)) {
            (false, _) => ensure(world, thing, attempt).await,
            (true, false) => Ok(Progress::held("BackupRunning", "a last backup is being taken", MINUTE)),
            (true, true) => Ok(Progress::in_progress("Dropping", "it is being dropped", MINUTE)),
        }
    }
    let mut sim = Simulator::new(0, |world| {
        let reconciler = script!(world, |world, thing, attempt| body(world, thing, attempt).await);
        Operator::new().manage_with(reconciler, KindOptions::new().usable_while_held())
    });
    let (base, user) = (sim.add(thing("base")), sim.add(thing("user").needs("base")));
    sim.remove(&base);
    sim.step(Step::Crash);
    sim.advance(5 * MINUTE);
    assert_eq!(sim.condition(&base, "Ready")["reason"], "BackupRunning");
    assert_eq!((sim.state(&user), sim.rearms(&user)), (State::Ready, vec![]));
    sim.world().cloud(|has_begun: &mut bool| *has_begun = true);
    sim.advance(MINUTE);
    assert_eq!(sim.state(&user), State::AwaitingDependency);
    sim.check_promises().unwrap();
}

#[test]
fn ignore_users_deletes_at_once_in_a_plain_kind_and_in_a_managed_one() {
    let ignoring = || KindOptions::new().ignore_users();
    let managed = Simulator::new(0, move |world| {
        Operator::new().manage_with(
            kube_rearm::managed::Managed::new(crate::managed::Things::<TAG>(world.clone())),
            ignoring(),
        )
    });
    for mut sim in [plain(ignoring), managed] {
        let (base, user) = (sim.add(thing("base")), sim.add(thing("user").needs("base")));
        sim.remove(&base);
        assert_eq!((sim.exists(&base), sim.state(&user)), (false, State::AwaitingDependency));
    }
}
