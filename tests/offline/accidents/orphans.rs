//! What is left when an object goes without its resource, and how a new one takes it back.

use kube::ResourceExt;
use kube_rearm::{Reconciler, query::Criteria};

use super::*;

fn orphans(sim: &Simulator) -> Vec<(String, String, Option<String>)> {
    let all = sim.query().orphans(&Criteria::new()).unwrap().items;
    all.into_iter().map(|orphan| (orphan.object.name, orphan.how, orphan.id)).collect()
}

#[test]
fn each_way_of_going_without_cleanup_is_listed_until_a_new_object_takes_the_resource_back() {
    type Way = fn(&mut Simulator, &Thing);
    let ways: [(&str, Way); 4] = [
        ("abandoned", |sim, a| {
            [Step::Abandon, Step::Delete].into_iter().for_each(|step| sim.step(step(a.into())))
        }),
        ("uninstalled", |sim, a| sim.step(Step::Uninstall(a.into()))),
        ("removed by force", |sim, a| {
            [Step::Replace, Step::Delete].into_iter().for_each(|step| sim.step(step(a.into())))
        }),
        ("not found at deletion", |sim, a| {
            sim.advance(HOUR);
            sim.fault(Fault::EmptyReads(MINUTE));
            sim.delete(a);
        }),
    ];
    for (how, go) in ways {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        let uid = sim.get(&a).unwrap().uid().unwrap();
        go(&mut sim, &a);
        sim.advance(2 * MINUTE);
        assert_eq!(orphans(&sim), [("a".into(), how.into(), Some("id-1".into()))]);
        let history = sim.query().history(&uid, &Criteria::new()).unwrap().unwrap();
        let line = format!("id-1 is an orphan ({how}), and the seed \"{uid}\" takes it back");
        assert!(history.entries.iter().any(|entry| entry.summary == line), "{history:#?}");

        sim.add(thing("a"));
        assert_eq!((sim.state(&a), sim.ids().len()), (State::Ready, 1), "{how}");
        assert_eq!((orphans(&sim), sim.records_of_orphans(), sim.list::<ConfigMap>().len()), (vec![], 0, 0));
    }
}

#[test]
fn an_object_that_is_applied_again_at_once_after_it_was_removed_by_force_inherits_too() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    for step in [Step::Replace, Step::Delete, Step::Apply] {
        sim.step(step((&a).into()));
    }
    sim.advance(MINUTE);
    assert_eq!((sim.lifecycle(&a).inherited_id(), sim.ids().len()), (Some("id-1"), 1));
}

#[test]
fn a_new_object_makes_its_own_if_the_orphan_has_gone_or_it_brings_another_seed() {
    for is_seeded in [false, true] {
        let mut sim = managed::<TAG>();
        let a = sim.add(annotated(thing("a"), annotations::DELETION_POLICY, "abandon"));
        sim.remove(&a);
        if is_seeded {
            sim.apply(&annotated(thing("a"), annotations::IDENTITY, "other"));
        } else {
            sim.model().tamper("id-1", Value::Null);
            sim.apply(&thing("a"));
        }
        sim.ready_within(MINUTE, &a);
        assert_eq!(
            (sim.lifecycle(&a).outside_id(), sim.condition(&a, "Inherited")),
            (Some("id-2"), Value::Null)
        );
        assert_eq!(sim.records_of_orphans(), usize::from(is_seeded));
    }
}

/// A new object that has its finalizer and an orphan's seed, and whose record the cluster will not let it remove.
fn cannot_remove_its_record(sim: &mut Simulator, refused: Refused) -> Thing {
    let a = sim.add(annotated(thing("a"), annotations::DELETION_POLICY, "abandon"));
    sim.remove(&a);
    sim.add(thing("a").needs("c"));
    sim.step(Step::RefuseWrites(refused.clone(), 3 * MINUTE));
    sim.apply(&thing("a"));
    sim.advance(MINUTE);
    assert_eq!(sim.records_of_orphans(), 1, "{refused:?}");
    a
}

#[test]
fn a_record_that_cannot_be_removed_is_a_cause_and_goes_with_a_retry() {
    // A throttle stops status too, and a managed object waits for that before it gets as far as the record.
    let plain = || simulate(|operator| operator);
    let cases =
        [(plain(), Refused::Metadata), (plain(), Refused::Throttled), (managed::<TAG>(), Refused::Metadata)];
    for (mut sim, refused) in cases {
        let a = cannot_remove_its_record(&mut sim, refused.clone());
        let life = sim.lifecycle(&a);
        let code = life.root_cause().and_then(|cause| cause.code.as_deref());
        assert_eq!((life.state(), code), (State::RetryBackoff, Some("OrphanRecordStays")), "{refused:?}");

        sim.advance(10 * MINUTE);
        assert_eq!((sim.state(&a), sim.records_of_orphans()), (State::Ready, 0), "{refused:?}");
    }
}

#[test]
fn an_object_that_stops_at_the_gate_retries_the_removal_of_its_record_too() {
    let mut sim = managed::<TAG>();
    let a = sim.add(annotated(thing("a"), annotations::DELETION_POLICY, "abandon"));
    sim.remove(&a);
    sim.add(thing("a").size(2).needs("c"));
    sim.step(Step::RefuseWrites(Refused::Metadata, 3 * MINUTE));
    sim.apply(&thing("a").size(2));
    sim.advance(MINUTE);
    assert_eq!((sim.state(&a), sim.records_of_orphans()), (State::RetryBackoff, 1));

    sim.advance(10 * MINUTE);
    assert_eq!((sim.hold(&a), sim.records_of_orphans()), (Some(Hold::Inherited), 0));
}

#[test]
fn an_object_that_may_not_remove_its_record_is_ready_once_a_person_has() {
    let mut sim = managed::<TAG>();
    let a = cannot_remove_its_record(&mut sim, Refused::Metadata);
    sim.step(Step::RefuseWrites(Refused::Metadata, HOUR));
    let records = sim.list::<ConfigMap>().remove(0);
    sim.delete(&records);
    sim.ready_within(10 * MINUTE, &a);
    assert_eq!(sim.ids().len(), 1);
}

#[test]
fn a_seed_that_a_second_operator_writes_first_wins_over_the_orphans() {
    // The first stops the attempt before it has found the orphan, and the second after it has taken the seed.
    let delays = [Step::DelayCommits(5 * SECOND), Step::RefuseWrites(Refused::Metadata, 5 * SECOND)];
    for delay in delays {
        for mut sim in [simulate(|operator| operator), managed::<TAG>()] {
            let a = sim.add(annotated(thing("a"), annotations::DELETION_POLICY, "abandon"));
            sim.remove(&a);
            sim.step(delay.clone());
            sim.add(thing("a"));
            let uid = sim.get(&a).unwrap().uid().unwrap();
            let mut written = annotated(thing("a"), annotations::IDENTITY, &uid);
            written.finalizers_mut().push("kube-rearm.io/cleanup".into());
            sim.apply(&written);
            sim.advance(5 * MINUTE);

            let life = sim.lifecycle(&a);
            let seed = life.remembered(annotations::IDENTITY);
            assert_eq!(
                (life.state(), seed, life.inherited_id()),
                (State::Ready, Some(&*uid), None),
                "{delay}"
            );
            assert!(!sim.history(&a).contains("IdentityChanged"), "{delay}");
            // Nobody has taken the orphan, so it stays on record.
            assert_eq!(sim.records_of_orphans(), 1, "{delay}");
        }
    }
}

#[test]
fn a_seed_that_a_second_operator_has_taken_from_an_orphan_counts_as_inherited() {
    let mut sim = simulate(|operator| operator);
    sim.step(Step::RefuseWrites(Refused::Metadata, 5 * SECOND));
    let a = sim.add(thing("a"));
    let mut written = annotated(thing("a"), annotations::IDENTITY, "from-git");
    written.finalizers_mut().push("kube-rearm.io/cleanup".into());
    sim.apply(&written);
    sim.ready_within(5 * MINUTE, &a);
    sim.remove(&a);
    assert_eq!((sim.hold(&a), sim.made()), (Some(Hold::Inherited), 1));
}

#[test]
fn an_abandon_that_etcd_undoes_still_leaves_the_resource_and_its_record() {
    let mut sim = managed::<TAG>();
    let a = sim.add(annotated(thing("a"), annotations::DELETION_POLICY, "confirm"));
    sim.remove(&a);
    sim.step(Step::Snapshot);
    sim.then(Step::Abandon((&a).into()));
    assert!(!sim.exists(&a));

    sim.step(Step::Restore);
    assert_eq!((sim.exists(&a), sim.records_of_orphans()), (true, 0));
    sim.advance(MINUTE);
    assert_eq!((sim.exists(&a), sim.ids().len(), sim.records_of_orphans()), (false, 1, 1));
    sim.check_promises().unwrap();
}

#[test]
fn a_clean_deletion_and_an_object_that_made_nothing_leave_no_orphan() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let b = sim.add(annotated(thing("b").needs("missing"), annotations::DELETION_POLICY, "abandon"));
    sim.remove(&a);
    sim.remove(&b);
    assert_eq!((sim.list::<Thing>().len(), orphans(&sim), sim.list::<ConfigMap>().len()), (0, vec![], 0));
}

#[test]
fn a_record_that_a_tenant_has_written_gives_no_right_to_someone_elses_resource() {
    for allows_adoption in [false, true] {
        let mut sim =
            Simulator::new(0, if allows_adoption { adopting::<NOTHING> } else { operator::<NOTHING> });
        let a = sim.add(annotated(thing("a"), annotations::DELETION_POLICY, "abandon"));
        sim.remove(&a);
        sim.model().tamper("other", json!({"size": 7, "zone": ""}));
        if !allows_adoption {
            let forged = json!(sim.list::<ConfigMap>()[0]).to_string().replace("id-1", "other");
            sim.apply(&serde_json::from_str::<ConfigMap>(&forged).unwrap());
        }
        sim.add(thing("a"));
        sim.then(Step::Confirm((&a).into()));
        assert_eq!(sim.lifecycle(&a).outside_id(), allows_adoption.then_some("id-1"));
        assert_eq!((sim.sizes(), sim.sent("create")), (vec![0, 7], 1));
    }
}

#[test]
fn a_namespace_that_is_made_anew_inherits_nothing() {
    use k8s_openapi::api::core::v1::Namespace;
    for is_stopped in [true, false] {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        if is_stopped {
            sim.stop();
        } else {
            sim.step(Step::DropWatches(MINUTE));
        }
        sim.step(Step::Replace((&a).into()));
        sim.remove(&a);
        sim.apply(&serde_json::from_value::<Namespace>(json!({"metadata": {"name": "default"}})).unwrap());
        sim.apply(&a);
        if is_stopped {
            sim.start();
        }
        sim.advance(5 * MINUTE);
        assert_eq!((sim.lifecycle(&a).outside_id(), orphans(&sim).len()), (Some("id-2"), 1));
    }
}

fn with_children(world: &World) -> impl Reconciler<Resource = Thing> {
    script!(world, |world, thing, attempt| {
        if attempt.lifecycle().is_deleting() {
            return Ok(Progress::Ready);
        }
        world.call(|cloud: &mut Cloud| cloud.failing.get("*").cloned().map_or(Ok(()), Err)).await?;
        attempt.apply(&config_map(&format!("{}-volume", thing.name()), "data")).await?;
        Ok(Progress::Ready)
    })
}

#[test]
fn the_children_of_an_orphan_stay_if_its_kind_holds_data_and_its_successor_takes_them_back() {
    for holds_data in [true, false] {
        let mut sim = Simulator::new(0, move |world| {
            let options = if holds_data { KindOptions::new() } else { KindOptions::new().disposable() };
            Operator::new().manage_with(with_children(world), options)
        });
        let (a, volume) = (sim.add(thing("a")), config_map("a-volume", ""));
        // Its last attempts do not get as far as the child.
        sim.fail("*", quota());
        sim.then(Step::Retry((&a).into()));
        sim.step(Step::LoseDisk);
        sim.step(Step::RefuseWrites(Refused::Throttled, MINUTE));
        sim.then(Step::Uninstall((&a).into()));
        sim.step(Step::Crash);
        sim.advance(2 * MINUTE);
        assert_eq!((sim.exists(&a), sim.get(&volume).is_some()), (false, holds_data));

        let child_uid = sim.get(&volume).and_then(|volume| volume.uid());
        sim.mend("*");
        sim.add(thing("a"));
        let (child, owner) = (sim.get(&volume).unwrap(), sim.get(&a).unwrap());
        assert_eq!(
            (child.uid() == child_uid, Some(&child.owner_references()[0].uid)),
            (holds_data, owner.uid().as_ref())
        );
    }
}

/// After a lost disk, a kind with no checkpoint has nothing in its log, and has yet to list its children.
#[test]
fn a_child_of_a_kind_that_it_owns_stays_too() {
    for is_down in [false, true] {
        let mut sim = Simulator::new(0, |world| {
            Operator::new()
                .manage_with(things(world), KindOptions::new().owns::<ConfigMap>().without_checkpoint())
        });
        let (a, mut child) = (sim.add(thing("a")), config_map("volume", "data"));
        child.metadata.owner_references =
            Some(vec![kube::Resource::controller_owner_ref(&sim.get(&a).unwrap(), &()).unwrap()]);
        sim.then(Step::Apply((&child).into()));
        if is_down {
            sim.stop();
        }
        sim.step(Step::Abandon((&a).into()));
        sim.remove(&a);
        if is_down {
            sim.step(Step::LoseDisk);
            sim.advance(MINUTE);
        }
        assert_eq!((sim.exists(&a), sim.get(&child).unwrap().owner_references().len()), (false, 0));
        assert_eq!(sim.records_of_orphans(), 1);
    }
}
