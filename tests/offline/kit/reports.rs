//! What a scenario can be told, and what it says.

use kube_rearm::testing::{CloudRule, Scenario};

use super::gallery::{disks, queues};
use crate::cloud::*;

fn quick(scenario: Scenario) -> Scenario {
    scenario.cases(4).aimed(12).regressions(None)
}

fn scenario() -> Scenario {
    disks::scenario(Some(disks::Bug::CreatesWithoutALook)).regressions(None)
}

#[test]
fn a_counterexample_shows_the_clouds_calls_and_a_test_to_paste() {
    let found = scenario().check().unwrap_err();
    insta::assert_snapshot!(found);
    assert_has!(include_str!("pasted.rs"), found.as_test().trim_start_matches("#[test]\n"));
    assert_has!(include_str!("../../../docs/testing.md"), found.to_string().trim());
}

include!("pasted.rs");

#[test]
fn a_rule_can_say_what_is_wrong() {
    let plain = || quick(Scenario::new(|world| Operator::new().manage(things(world))).object(&thing("a")));
    let none =
        |sim: &Simulator| if sim.made() == 0 { Ok(()) } else { Err(format!("{} was made", sim.made())) };
    assert_eq!(
        plain().always_ok("empty", none).check().unwrap_err().violation.to_string(),
        "empty: 1 was made"
    );
    assert_eq!(plain().eventually_ok("empty", none).check().unwrap_err().violation.detail, "1 was made");
}

#[test]
fn a_failure_is_final_only_if_the_scenario_says_so() {
    let refusing = || {
        let refuses = script!((), |(), thing, attempt| match thing.spec.size {
            1 if !attempt.lifecycle().is_deleting() =>
                Err(Failure::invalid("it is odd").with_code("OddSize")),
            _ => Ok(Progress::Ready),
        });
        let build = move |_: &World| Operator::new().manage(Script((), refuses.1));
        quick(Scenario::new(build)).object(&thing("a")).object(&thing("a").size(1)).object(&thing("b"))
    };
    assert_has!(refusing().check().unwrap_err(), "convergence", "it is odd");
    assert_has!(refusing().expect_final("EvenSize").check().unwrap_err(), "convergence");
    for word in ["OddSize", " invalid "] {
        refusing().expect_final(word).cover().unwrap();
    }
}

#[test]
fn a_waived_rule_is_not_checked() {
    let writing = || quick(disks::scenario(Some(disks::Bug::NeverMendsDrift)));
    assert_eq!(writing().check().unwrap_err().violation.rule, "drift is mended");
    assert!(
        !writing().waive(CloudRule::DriftIsMended).cover().unwrap().struck().contains_key("drifted field")
    );
}

#[test]
fn a_step_of_the_scenarios_own_stands_in_the_timeline_and_no_other_scenario_takes_it() {
    let found = queues::scenario(Some(queues::Bug::HoldsAnEmptyQueue)).regressions(None).check().unwrap_err();
    assert_has!(found, "  the messages are consumed\n", r#"Step::Own("the messages are consumed".into())"#);
    let stranger = disks::scenario(None).replay(&[Step::Own("dance".into())]).unwrap_err();
    assert_has!(stranger.violation, r#"it has no step "dance""#);
}

#[test]
fn a_passing_run_says_what_never_happened() {
    let idle = |_: &World| Operator::new().manage(script!((), |(), _, _| Ok(Progress::Ready)));
    let report = Scenario::new(idle).object(&thing("a")).aimed(1).cases(0).cover().unwrap();
    assert_has!(
        report,
        "1 schedules passed",
        "cleanup never ran",
        "no call reached a fake cloud",
        "no lost disk ever struck"
    );
    assert_has!(
        quick(Scenario::new(idle)).object(&config_map("a", "")).cover().unwrap(),
        "no object of a kind"
    );
    let own_fake = quick(Scenario::new(|world| Operator::new().manage(things(world))));
    assert_has!(
        own_fake.object(&thing("b").needs("a")).cover().unwrap(),
        "not built on `Cloud`",
        "Thing default/b never ended Ready"
    );
    let one_version = quick(Scenario::new(crate::managed::operator::<0>)).object(&thing("a"));
    assert_has!(one_version.cover().unwrap(), "add a second version");
}

#[test]
fn a_failing_seed_is_saved_once_and_run_again_however_the_file_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/seeds.txt");
    let saving = || scenario().regressions(Some(file.clone()));
    let only_saved = || saving().aimed(0).cases(0).cover();
    only_saved().unwrap();
    let found = saving().seed(7).check().unwrap_err();
    saving().seed(7).check().unwrap_err();
    let text = std::fs::read_to_string(&file).unwrap();
    assert_eq!(text.matches(" seed 7 ").count(), 1);
    let typed = [
        text.replace('\n', "\r\n\r\n"),
        format!("\u{feff}{text}"),
        text.to_uppercase(),
        text.replace(' ', " \t\u{a0}"),
    ];
    for text in typed {
        std::fs::write(&file, &text).unwrap();
        assert_eq!(only_saved().unwrap_err().to_string(), found.to_string(), "{text:?}");
    }
    std::fs::write(&file, text + "<<<<<<< HEAD\n").unwrap();
    assert_has!(only_saved().unwrap_err(), "seeds.txt: line 3 is not");
}

#[test]
fn a_field_that_leaves_the_spec_must_be_cleared_only_if_the_scenario_says_so() {
    let keeping = || {
        let build = |world: &World| {
            let cloud = kube_rearm::testing::Cloud::of(world);
            let reconciler = script!(cloud, |cloud, thing, attempt| {
                let (tag, key) = (json!(attempt.identity()), json!(thing.spec.secret));
                match (cloud.find(|one| one["tag"] == tag).await?, attempt.lifecycle().is_deleting()) {
                    (None, false) => drop(cloud.create(json!({"tag": tag, "key": key})).await?),
                    (Some(one), true) => cloud.delete(one["id"].as_str().unwrap()).await?,
                    (Some(one), false) if !key.is_null() && one["key"] != key => {
                        drop(cloud.update(one["id"].as_str().unwrap(), json!({"key": key})).await?)
                    }
                    _ => {}
                }
                Ok(Progress::Ready)
            });
            Operator::new().manage_with(reconciler, KindOptions::new().with_identity())
        };
        let mut with_key = thing("a");
        with_key.spec.secret = Some("k".into());
        Scenario::new(build).object(&with_key).object(&thing("a")).aimed(3).cases(0).regressions(None)
    };
    keeping().cover().unwrap();
    assert_has!(
        keeping().clears_what_is_unset().cover().unwrap_err(),
        "edits are applied",
        r#"key "k", where its spec gives null"#
    );
}
