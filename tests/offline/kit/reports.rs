//! What a scenario can be told, and what it says.

use kube_rearm::testing::{CloudRule, Object, Scenario};

use super::gallery::{disks, queues, sites, users};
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
        quick(Scenario::new(build))
            .without_effect("spec")
            .object(&thing("a"))
            .object(&thing("a").size(1))
            .object(&thing("b"))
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
    let one_version = quick(Scenario::new(crate::managed::operator::<0>)).object(Object::from(&thing("a")));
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
fn a_field_that_leaves_the_spec_must_be_cleared_unless_that_is_waived() {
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
        Scenario::new(build)
            .object(Object::from(&with_key))
            .object(Object::from(&thing("a")))
            .aimed(3)
            .cases(0)
            .regressions(None)
    };
    assert_has!(keeping().cover().unwrap_err(), "what is unset is cleared", r#"still has key "k""#);
    keeping().waive(CloudRule::UnsetIsCleared).cover().unwrap();
    assert_has!(
        keeping().clears_what_is_unset().cover().unwrap_err(),
        "edits are applied",
        r#"key "k", where its spec gives null"#
    );
}

#[test]
fn a_rule_is_waived_by_its_name_as_people_type_it_and_the_report_lists_it() {
    let leaking = || quick(users::scenario(Some(users::Bug::PutsThePasswordInStatus)));
    let found = leaking().cover().unwrap_err();
    assert_eq!(
        found.violation.to_string(),
        "no secret is shown: the value of the key password of Secret default/login is in the status of User default/app"
    );
    let report = leaking().waive(" No  secret is SHOWN\n").waive(CloudRule::NoLeak).cover().unwrap();
    assert_has!(report, "\n  waived: no leak, no secret is shown");
    for name in ["no secrets", "convergence"] {
        let refusal = leaking().waive(name).cover().unwrap_err();
        assert_has!(refusal, "is no rule that can be waived", "no secret is shown, ");
    }
}

#[test]
fn faults_of_the_cluster_backups_and_accidents_strike_by_default_and_a_waiver_leaves_them_out() {
    let random = || queues::scenario(None).aimed(0).regressions(None);
    let hazards = ["restore of etcd", "restore from a backup", "accident"];
    let struck = random().cover().unwrap().struck();
    assert!(hazards.iter().all(|hazard| struck.contains_key(*hazard)), "{struck:?}");
    let rules = ["the cluster may go backwards", "a restore finds its own", "an accident takes no data"];
    let struck = rules.iter().fold(random(), Scenario::waive).cover().unwrap().struck();
    assert!(!hazards.iter().any(|hazard| struck.contains_key(*hazard)), "{struck:?}");
}

#[test]
fn own_rules_end_where_an_orphan_can_be_left_unless_the_author_allows_for_that() {
    let tidy = || {
        let scenario =
            Scenario::new(|world| Operator::new().manage(things(world))).object(Object::from(&thing("a")));
        scenario
            .eventually("nothing is left", |sim| sim.made() <= sim.list::<Thing>().len())
            .aimed(16)
            .cases(0)
            .regressions(None)
    };
    assert_has!(tidy().cover().unwrap(), "your own rules ended early in ");
    assert_eq!(tidy().cluster_faults().cover().unwrap_err().violation.rule, "nothing is left");
    let uninstall =
        [Step::Apply((&thing("a")).into()), Step::Advance(MINUTE), Step::Uninstall((&thing("a")).into())];
    assert_eq!(tidy().replay(&uninstall).unwrap_err().violation.rule, "nothing is left");
}

#[test]
fn an_edit_from_the_schema_is_pasted_as_a_patch_and_the_timeline_shows_the_children() {
    let scenario = sites::scenario(Some(sites::Bug::KeepsTheService)).regressions(None);
    let found = scenario.cover().unwrap_err();
    assert_has!(
        found,
        "Site default/web is Ready, and has Service default/web, which a fresh run of its spec does not make",
        "Site default/web: created Service default/web\n",
        r#"Step::Apply(object(0).patched("{\"spec\":{\"port\":null}}".parse().unwrap()))"#
    );
    let pasted = scenario.objects()[0].patched(json!({"spec": {"port": null}}));
    assert!(matches!(found.steps.last(), Some(Step::Apply(last)) if *last == pasted));
}

#[test]
fn the_authors_values_are_tried_and_a_field_that_does_not_exist_is_refused() {
    let picky = || {
        let build = |_: &World| {
            Operator::new().manage(script!((), |(), thing, _| match thing.spec.size {
                4096 => Err(Failure::invalid("it overflows")),
                _ => Ok(Progress::Ready),
            }))
        };
        quick(Scenario::new(build)).without_effect("spec")
    };
    picky().object(&thing("a")).cover().unwrap();
    assert_has!(
        picky().object(&thing("a")).values("spec. size", [7, 4096]).cover().unwrap_err(),
        "it overflows"
    );
    let refusal = picky().object(&thing("a")).values("spec.Size", [7]).cover().unwrap_err();
    assert_has!(refusal, "Thing default/a has no spec.Size", "only needs, scope, secret, size");
    assert_has!(picky().values("spec.size", [7]).cover().unwrap_err(), "come before any object");
}

#[test]
fn with_no_time_to_shrink_the_first_failure_is_reported_as_it_is() {
    let failing = || scenario().aimed(0);
    let whole = failing().shrink_for(std::time::Duration::ZERO).cover().unwrap_err();
    assert!(whole.steps.len() > failing().cover().unwrap_err().steps.len(), "{whole}");
}

#[test]
fn a_scenario_judges_a_reconciler_of_a_built_in_kind() {
    use k8s_openapi::api::core::v1::ServiceAccount;
    use kube_rearm::{Attempt, Foreign, Reconciler, async_trait};
    struct Accounts;
    #[async_trait]
    impl Reconciler for Accounts {
        type Resource = Foreign<ServiceAccount>;
        async fn reconcile(&self, account: &Self::Resource, attempt: &Attempt) -> Outcome {
            if account.automount_service_account_token == Some(true) {
                attempt.apply(&config_map(account.metadata.name.as_deref().unwrap(), "yes")).await?;
            }
            Ok(Progress::Ready)
        }
    }
    let scenario = |options: fn() -> KindOptions<Foreign<ServiceAccount>>| {
        let account = |mounts: bool| {
            serde_json::from_value::<ServiceAccount>(
                json!({"metadata": {"name": "a"}, "automountServiceAccountToken": mounts}),
            )
            .unwrap()
        };
        let scenario =
            Scenario::new(move |_| Operator::new().manage_with(Accounts, options().named("mounts")));
        scenario.object(&account(true)).object(&account(false)).aimed(20).cases(16).regressions(None)
    };
    assert_eq!(scenario(KindOptions::new).cover().unwrap_err().violation.rule, "children follow the spec");
    assert!(scenario(|| KindOptions::new().prune_children()).cover().unwrap().child_writes > 0);
}

#[test]
fn a_plain_object_that_takes_an_orphans_seed_owns_its_resource() {
    let scenario = disks::scenario(None);
    let disk = || scenario.objects()[0].clone();
    let steps = [
        Step::Apply(disk()),
        Step::Advance(HOUR),
        Step::Delete(disk()),
        Step::Replace(disk()),
        Step::Apply(disk()),
    ];
    scenario.replay(&steps).unwrap();
}
