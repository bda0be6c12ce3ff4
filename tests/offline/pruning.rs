//! Taking children away, children that no owner reference reaches, and fields of other objects.

use kube_rearm::{Attempt, Reconciler, Reference, async_trait, plan::Hold};
use proptest::{prelude::*, test_runner::TestRunner};

use crate::{cloud::*, kit::seeded, managed::Outside};

/// Its `needs` name its children, each `NAME` or `NAMESPACE/NAME`. It has no cleanup.
struct Pages(World);

fn page(path: &str) -> ConfigMap {
    let (namespace, name) = path.split_once('/').unwrap_or(("default", path));
    serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": name}, "data": {"a": "b"}}))
        .unwrap()
}

#[async_trait]
impl Reconciler for Pages {
    type Resource = Thing;

    async fn reconcile(&self, thing: &Thing, attempt: &Attempt) -> Outcome {
        for path in &thing.spec.needs {
            match thing.spec.scope.as_str() {
                "careless" => drop(attempt.apply(&page(path)).await),
                _ => drop(attempt.apply(&page(path)).await?),
            }
            self.0.call(|(): &mut ()| Ok(())).await?;
        }
        if thing.spec.size > 0 {
            let data = serde_json::Map::from_iter(
                (0..thing.spec.size).map(|n| (format!("{}{n}", thing.name()), "x".into())),
            );
            attempt.apply_fields::<ConfigMap>("shared", json!({"data": data})).await?;
        }
        match thing.spec.scope.as_str() {
            "failing" => Err(quota()),
            "busy" => Ok(Progress::in_progress("Busy", "", HOUR)),
            "suspended" => {
                attempt.keep_children();
                Ok(Progress::Ready)
            }
            "deleting" if !attempt.delete::<ConfigMap>("one").await? => {
                Ok(Progress::in_progress("Going", "", HOUR))
            }
            _ => Ok(Progress::Ready),
        }
    }
}

fn with_options(options: fn(KindOptions<Thing>) -> KindOptions<Thing>) -> Simulator {
    Simulator::new(0, move |world| {
        Operator::new().manage_with(Pages(world.clone()), options(KindOptions::new()))
    })
}

fn pruning() -> Simulator {
    with_options(|options| options.prune_children().children_anywhere())
}

fn site(children: &[&str], scope: &str) -> Thing {
    let mut site = children.iter().fold(thing("a"), |site, child| site.needs(child));
    site.spec.scope = scope.into();
    site
}

fn pages(sim: &Simulator) -> Vec<String> {
    let path = |map: ConfigMap| format!("{}/{}", map.metadata.namespace.unwrap(), map.metadata.name.unwrap());
    sim.list::<ConfigMap>().into_iter().map(path).map(|path| path.replace("default/", "")).collect()
}

fn set_finalizers(sim: &mut Simulator, path: &str, finalizers: &[&str]) {
    let mut held = page(path);
    held.metadata.finalizers = Some(finalizers.iter().map(ToString::to_string).collect());
    sim.then(Step::Apply((&held).into()));
}

#[test]
fn nothing_is_pruned_unless_the_author_asks() {
    for (mut sim, left) in [(with_options(|options| options), &["one", "two"][..]), (pruning(), &["one"])] {
        sim.add(site(&["one", "two"], ""));
        let a = sim.add(site(&["one"], ""));
        sim.advance(2 * HOUR);
        assert_eq!(pages(&sim), left);
        assert_eq!(sim.history(&a).contains("done: delete ConfigMap default/two (edit)"), left.len() == 1);
        assert!(!sim.has_finalizer(&a));
    }
}

#[test]
fn an_attempt_that_ends_early_prunes_nothing_and_the_next_whole_one_does_on_an_empty_disk() {
    for early in ["failing", "busy", "suspended"] {
        let mut sim = pruning();
        sim.add(site(&["one", "two"], ""));
        sim.add(site(&["one"], early));
        sim.then(Step::LoseDisk);
        sim.advance(2 * HOUR);
        assert_eq!(pages(&sim), ["one", "two"], "{early}");
        sim.add(site(&["one"], ""));
        assert_eq!(pages(&sim), ["one"], "{early}");
    }
}

#[test]
fn a_failed_apply_that_the_author_passes_over_prunes_nothing() {
    let mut sim = pruning();
    sim.apply(&page("taken"));
    sim.add(site(&["one"], ""));
    let a = sim.add(site(&["taken"], "careless"));
    assert_eq!((sim.state(&a), pages(&sim)), (State::Ready, vec!["one".into(), "taken".into()]));
}

#[test]
fn a_child_whose_attempt_never_ended_is_pruned_after_a_lost_disk() {
    let mut sim = pruning();
    sim.fault(Fault::Hang);
    sim.add(site(&["one"], ""));
    assert_eq!(pages(&sim), ["one"]);
    sim.stop();
    sim.apply(&site(&["two"], ""));
    sim.step(Step::LoseDisk);
    sim.start();
    sim.advance(MINUTE);
    assert_eq!(pages(&sim), ["two"]);
}

#[test]
fn a_release_that_turns_pruning_on_prunes_what_the_last_one_applied() {
    let mut sim = Simulator::new(0, |world| {
        let options = match world.cloud(|prunes: &mut bool| *prunes) {
            true => KindOptions::new().prune_children(),
            false => KindOptions::new(),
        };
        Operator::new().manage_with(Pages(world.clone()), options)
    });
    sim.add(site(&["one", "two"], ""));
    sim.world().cloud(|prunes: &mut bool| *prunes = true);
    sim.then(Step::LoseDisk);
    sim.add(site(&["one"], ""));
    assert_eq!(pages(&sim), ["one"]);
}

#[test]
fn what_has_taken_a_childs_name_is_neither_pruned_nor_deleted() {
    for scope in ["", "deleting"] {
        let mut sim = pruning();
        let a = sim.add(site(&["one", "far/one"], ""));
        sim.then(Step::Pause((&a).into(), true));
        for path in ["one", "far/one"] {
            sim.delete(&page(path));
            sim.apply(&page(path));
        }
        sim.add(site(&[], scope));
        sim.then(Step::Pause((&a).into(), false));
        assert_eq!((sim.state(&a), pages(&sim)), (State::Ready, vec!["one".into(), "far/one".into()]));
    }
}

#[test]
fn a_prune_waits_for_approval_in_one_plan_with_the_new_child() {
    let mut sim = pruning();
    let a = sim.add(site(&["one"], ""));
    sim.tell(&a, annotations::MANAGEMENT, "approve");
    sim.add(site(&["two"], ""));
    let plan = sim.lifecycle(&a).plan().cloned().unwrap();
    let actions = Vec::from_iter(plan.actions.iter().map(ToString::to_string));
    assert_eq!(actions, ["create ConfigMap default/two (edit)", "delete ConfigMap default/one (edit)"]);
    assert_eq!((plan.reason, pages(&sim)), (Hold::ApprovalRequired, vec!["one".into()]));
    sim.then(Step::Approve((&a).into()));
    assert_eq!((sim.state(&a), pages(&sim)), (State::Ready, vec!["two".into()]));
}

#[test]
fn one_child_is_deleted_once_and_its_going_wakes_the_object() {
    let mut sim = with_options(|options| options);
    sim.add(site(&["one"], ""));
    set_finalizers(&mut sim, "one", &["example.io/slow"]);
    let a = sim.add(site(&[], "deleting"));
    sim.advance(10 * MINUTE);
    assert_eq!((sim.state(&a), sim.history(&a).matches("done: delete").count()), (State::Provisioning, 1));
    set_finalizers(&mut sim, "one", &[]);
    assert_eq!((sim.state(&a), pages(&sim)), (State::Ready, vec![]));
}

#[test]
fn a_child_in_another_namespace_goes_before_its_owner_and_stays_if_that_is_abandoned() {
    let mut sim = with_options(KindOptions::children_anywhere);
    let a = sim.add(site(&["far/one", "far/two"], ""));
    assert_eq!(sim.get(&page("far/one")).unwrap().metadata.owner_references, None);
    set_finalizers(&mut sim, "far/two", &["example.io/slow"]);
    sim.then(Step::LoseDisk);
    sim.remove(&a);
    sim.advance(MINUTE);
    assert_eq!(
        (sim.lifecycle(&a).note(), pages(&sim)),
        (Some("ConfigMap far/two has not gone yet"), vec!["far/two".into()])
    );
    set_finalizers(&mut sim, "far/two", &[]);
    assert_eq!((sim.exists(&a), pages(&sim)), (false, vec![]));

    sim.add(site(&["far/one"], ""));
    sim.tell(&a, annotations::DELETION_POLICY, "abandon");
    sim.remove(&a);
    assert_eq!((sim.exists(&a), pages(&sim)), (false, vec!["far/one".into()]));
}

#[test]
fn a_namesake_of_the_owner_takes_no_child_of_that_one() {
    let mut sim = pruning();
    sim.add(site(&["far/one"], ""));
    for namespace in ["far", "other"] {
        let mut namesake = site(&["far/one"], "");
        namesake.metadata.namespace = Some(namespace.into());
        let namesake = sim.add(namesake);
        assert_has!(sim.trouble(&namesake), "ChildTaken", "is not this object's");
    }
}

#[test]
fn each_object_has_its_own_fields_of_a_shared_object_and_gives_up_only_those() {
    let mut sim = pruning();
    let a = sim.add(thing("a").size(2));
    assert_eq!(sim.lifecycle(&a).note(), Some("ConfigMap default/shared does not exist"));
    sim.then(Step::Apply((&page("shared")).into()));
    let b = sim.add(thing("b").size(1));
    let keys = |sim: &Simulator| {
        Vec::from_iter(sim.get(&page("shared")).unwrap().data.unwrap().into_keys()).join(" ")
    };
    assert_eq!(keys(&sim), "a a0 a1 b0");

    let writes = sim.child_writes();
    sim.then(Step::LoseDisk);
    sim.advance(2 * HOUR);
    assert_eq!(sim.child_writes(), writes);
    sim.add(thing("a").size(1));
    assert_eq!(keys(&sim), "a a0 b0");
    sim.remove(&b);
    assert_eq!((sim.exists(&b), keys(&sim).as_str()), (false, "a a0"));
    sim.add(thing("a"));
    assert_eq!(keys(&sim), "a");
}

#[test]
fn a_field_that_is_someone_elses_is_taken_only_by_force() {
    let mut sim = crate::scripted!(|_, thing, attempt| {
        let fields = json!({"data": {"a": "ours"}});
        match thing.name() {
            "polite" => attempt.apply_fields::<ConfigMap>("shared", fields).await?,
            "status" => attempt.apply_fields::<ConfigMap>("shared", json!({"status": {"a": 1}})).await?,
            "text" => attempt.apply_fields::<ConfigMap>("shared", json!({"metadata": "a"})).await?,
            _ => attempt.force_fields::<ConfigMap>(Reference::new("shared"), fields).await?,
        };
        Ok(Progress::Ready)
    });
    sim.apply(&page("shared"));
    for (name, code) in [("polite", "Conflict"), ("status", "BadFields"), ("text", "BadFields")] {
        let one = sim.add(thing(name));
        assert_has!(sim.trouble(&one), code);
    }
    assert_eq!(sim.get(&page("shared")).unwrap().data, page("shared").data);
    let forceful = sim.add(thing("forceful"));
    assert_has!(
        sim.history(&forceful),
        r#"done: update ConfigMap default/shared (edit): data.a "b" -> "ours""#
    );
}

#[test]
fn after_any_edits_and_crashes_the_children_are_those_of_the_last_spec_and_none_outlives_its_owner() {
    let children = || proptest::sample::subsequence(&["one", "two", "far/one", "far/two"][..], 0..=4);
    let step = prop_oneof![
        4 => children().prop_map(|children| Step::Apply((&site(&children, "")).into())),
        1 => Just(Step::Crash),
        2 => Just(Step::LoseDisk),
        1 => Just(Step::Fault(Fault::Hang)),
        1 => (0..4_u32).prop_map(Step::LoseWriteReply),
        1 => (1..3_u32).prop_map(Step::FailStatusWrites),
        5 => (1..5_u32).prop_map(Step::AdvanceWrites),
        1 => Just(Step::Advance(SECOND)),
    ];
    TestRunner::new(seeded("pruning", 40))
        .run(&(proptest::collection::vec(step, 5..20), children()), |(steps, last)| {
            let mut sim = pruning();
            steps.into_iter().for_each(|step| sim.step(step));
            let a = sim.add(site(&last, ""));
            sim.heal();
            sim.ready_within(HOUR, &a);
            sim.advance(10 * MINUTE);
            prop_assert_eq!(pages(&sim), last);
            sim.remove(&a);
            sim.advance(MINUTE);
            prop_assert_eq!((sim.exists(&a), pages(&sim)), (false, vec![]));
            sim.check_promises().map_err(|violation| TestCaseError::fail(violation.to_string()))
        })
        .unwrap();
}
