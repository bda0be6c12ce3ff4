use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::*;
use crate::{
    Checkpoint, Class, KindOptions,
    engine::tests::*,
    lifecycle::{Contradiction, Fact, Origin},
    status::{published::Published, stored},
};

struct Bench {
    resources: Resources,
    now: i64,
}

fn scratch() -> Store {
    Store::scratch("m".into()).unwrap()
}

fn names(change: &Change) -> Vec<&'static str> {
    change.records.iter().map(|record| record.event.name()).collect()
}

fn contradiction(change: &Change) -> Option<Contradiction> {
    change.records.iter().find_map(|record| match record.event.0 {
        Fact::Contradicted { how, .. } => Some(how),
        _ => None,
    })
}

fn checkpoint(store: &str, life: &Lifecycle) -> Value {
    let published = Published {
        lifecycle: life.clone(),
        store: store.into(),
        uid: Some("a".into()),
        ..Published::default()
    };
    json!({"status": {"lifecycle": stored::write(&published)}})
}

fn deleted(finalizers: &[&str]) -> Value {
    json!({"metadata": {"generation": 2, "deletionTimestamp": at(0), "finalizers": finalizers}})
}

fn observation(whole: &DynamicObject) -> Observation {
    Observation { kind: kind(), source: source(), object: Packed::new(whole), went_back: false }
}

impl Bench {
    fn on(store: Store) -> Self {
        Self { resources: Resources::new(config(), store, 0, false), now: 0 }
    }

    /// With the resource `a`, which has its finalizer.
    fn ready() -> Self {
        let mut bench = Self::on(scratch());
        drop(bench.see(json!({})));
        bench.succeed();
        bench
    }

    fn restart(&mut self) {
        self.resources = Resources::new(config(), self.resources.store.clone(), 0, false);
    }

    fn observe(&mut self, more: Value, went_back: bool) -> Change {
        let mut fields = json!({"metadata": {"finalizers": [FINALIZER]}});
        merge(&mut fields, more);
        let whole = object("a", fields);
        self.resources
            .observe(Observation { went_back, ..observation(&whole) }, |_| true, at(self.now))
            .unwrap()
    }

    fn see(&mut self, more: Value) -> Change {
        self.observe(more, false)
    }

    fn succeed(&mut self) {
        let Resource { life, parsed, .. } = self.resources.start("a", None, at(self.now)).unwrap().resource;
        let mut outcome = Outcome::ready();
        outcome.report.inputs.spec_version = parsed.spec_version;
        drop(self.resources.finish("a", life.attempts, outcome, at(self.now)));
    }

    fn life(&self) -> Lifecycle {
        (*self.resources.get("a").unwrap().life).clone()
    }
}

#[test]
fn a_change_holds_what_was_appended_and_a_check_is_recorded_only_once_something_happens() {
    let mut bench = Bench::ready();
    assert_eq!(names(&bench.resources.start("a", None, at(0)).unwrap()), [""; 0]);
    assert!(bench.resources.refuse("a", &Failure::invalid("no"), at(0)).is_none());
    assert_eq!(names(&bench.see(json!({}))), [""; 0]);
    let change = bench.see(json!({"metadata": {"generation": 2}}));
    assert_eq!(
        (names(&change), change.before.state, change.resource.life.state),
        (vec!["Started", "Rearmed"], State::Ready, State::Provisioning)
    );
    assert_eq!(bench.resources.store.records("a").unwrap()[3..], change.records);
}

#[test]
fn a_bad_annotation_is_reported_once_and_a_new_period_moves_a_timer() {
    let mut bench = Bench::on(scratch());
    let annotated =
        |period: &str| json!({"metadata": {"annotations": {crate::annotations::RESYNC_PERIOD: period}}});
    assert_eq!(
        ["soon", "soon", "1ms", "1s"].map(|period| bench.see(annotated(period)).notices.len()),
        [1, 0, 1, 0]
    );
    drop(bench.see(json!({})));
    bench.succeed();
    drop(bench.resources.refuse("a", &Failure::invalid("no"), at(0)));
    assert_eq!(names(&bench.see(annotated("10s"))), ["Rescheduled"]);
}

#[test]
fn each_way_of_going_back_is_told_apart_live_and_after_a_restart() {
    type Prepare = fn(&mut Bench);
    let cleaned: Prepare = |bench| {
        drop(bench.see(deleted(&[FINALIZER])));
        bench.succeed();
    };
    let cases: [(Prepare, Value, Option<Contradiction>); 7] = [
        (|_| {}, json!({"metadata": {"labels": {"a": "b"}}}), None),
        (|_| {}, json!({"spec": {"scope": "x"}}), Some(Contradiction::OtherSpec)),
        (
            |bench| drop(bench.see(json!({"metadata": {"generation": 2}}))),
            json!({}),
            Some(Contradiction::LowerGeneration),
        ),
        (cleaned, json!({}), Some(Contradiction::Undeleted)),
        (cleaned, deleted(&[FINALIZER]), Some(Contradiction::Unreleased)),
        (cleaned, deleted(&["other"]), None),
        (
            |bench| drop(bench.see(deleted(&["other"]))),
            deleted(&[FINALIZER]),
            Some(Contradiction::Unreleased),
        ),
    ];
    for (prepare, object, expected) in cases {
        for restarts in [false, true] {
            let mut bench = Bench::ready();
            prepare(&mut bench);
            if restarts {
                bench.restart();
            }
            let change = bench.observe(object.clone(), expected.is_some());
            assert_eq!(contradiction(&change), expected, "{object}, {restarts}");
            assert!(expected.is_none() || change.resource.life.is_due(at(0)));
            assert_eq!(contradiction(&bench.see(object.clone())), None);
        }
    }
}

#[test]
fn another_spec_under_a_first_attempt_and_an_older_checkpoint_of_its_own_are_noticed() {
    let mut bench = Bench::on(scratch());
    drop(bench.see(json!({})));
    let first = bench.life();
    assert_eq!(contradiction(&bench.see(json!({"spec": {"scope": "x"}}))), Some(Contradiction::OtherSpec));

    let mut bench = Bench::ready();
    let ready = bench.life();
    let seen = [&first, &ready, &first].map(|life| contradiction(&bench.see(checkpoint("m", life))));
    assert_eq!(seen, [None, None, Some(Contradiction::OlderVersion)]);
}

#[test]
fn another_stores_checkpoint_wins_unless_it_is_older_than_the_log() {
    let theirs = |second, sequence| Lifecycle { updated_at: at(second), sequence, ..Bench::ready().life() };
    let older = vec!["Contradicted"];
    for (taken_first, store, found, expected) in [
        (false, "other", theirs(1, 9), vec!["Restored"]),
        (false, "other", theirs(-60, 9), vec!["Restored"]),
        (false, "other", theirs(-61, 9), older.clone()),
        (false, "m", theirs(1, 9), vec!["Restored"]),
        (false, "m", theirs(0, 3), vec![]),
        (true, "other", theirs(0, 5), vec![]),
        (true, "other", theirs(0, 6), vec!["Restored"]),
        (true, "other", theirs(0, 4), older.clone()),
        (true, "third", theirs(0, 4), vec!["Restored"]),
        (true, "m", theirs(0, 3), older.clone()),
    ] {
        let mut bench = Bench::ready();
        if taken_first {
            bench.restart();
            drop(bench.see(checkpoint("other", &theirs(0, 5))));
        }
        bench.restart();
        assert_eq!(names(&bench.see(checkpoint(store, &found))), expected, "{taken_first} {store} {found:?}");
    }
}

#[test]
fn a_checkpoint_that_was_made_from_its_own_is_not_older_for_checks_that_found_nothing() {
    let mut bench = Bench::ready();
    let own = Origin { store: "m".into(), sequence: bench.life().sequence };
    let theirs = Lifecycle { restored_from: Some(Box::new(own)), sequence: 1, ..bench.life() };
    bench.now = 600;
    drop(bench.resources.give("a", Input::Wake(Reason::Dependency), at(600)));
    bench.succeed();
    bench.restart();
    assert_eq!(names(&bench.see(checkpoint("other", &theirs))), ["Restored"]);
}

#[test]
fn after_a_restore_only_a_checkpoint_that_is_newer_than_the_log_is_taken() {
    for (second, expected) in [(0, vec!["Contradicted"]), (1, vec!["Restored", "Contradicted"])] {
        let mut bench = Bench::ready();
        let theirs = Lifecycle { updated_at: at(second), ..bench.life() };
        drop(bench.see(json!({"metadata": {"generation": 2}})));
        bench.restart();
        assert_eq!(names(&bench.see(checkpoint("other", &theirs))), expected);
    }
}

#[test]
fn an_outcome_is_unpublished_only_where_status_is_behind_it() {
    let observed = |generation: i64| json!({"status": {"observedGeneration": generation}});
    type Options = fn(KindOptions<Widget>) -> KindOptions<Widget>;
    let at_sequence = |store, sequence| checkpoint(store, &Lifecycle { sequence, ..Bench::ready().life() });
    let cases: [(Options, Value, bool); 7] = [
        (|options| options, at_sequence("m", 2), true),
        (|options| options, at_sequence("m", 3), false),
        (|options| options, at_sequence("other", 2), false),
        (|options| options, observed(1), true),
        (KindOptions::without_checkpoint, observed(1), false),
        (KindOptions::without_checkpoint, observed(-1), true),
        (KindOptions::without_status, json!({}), false),
    ];
    for (options, object, unpublished) in cases {
        let (mut bench, mut outcome) = (Bench::on(scratch()), Outcome::ready());
        outcome.report.status_changed = true;
        drop((
            bench.see(json!({})),
            bench.resources.start("a", None, at(0)),
            bench.resources.finish("a", 1, outcome, at(0)),
        ));
        bench.resources =
            Resources::new(config_with(options(KindOptions::new()), |_| {}), bench.resources.store, 0, false);
        assert_eq!(bench.see(object.clone()).occasion, Occasion::TakenUp { unpublished }, "{object}");
    }
}

#[test]
fn a_checkpoint_of_format_1_is_a_backup_only_if_it_is_clearly_older_than_its_object() {
    for (made, has_log, is_backup) in [(5, false, false), (6, false, true), (600, true, false)] {
        let mut bench = Bench::ready();
        let mut object = checkpoint("m", &bench.life());
        merge(
            &mut object,
            json!({"metadata": {"creationTimestamp": at(made)}, "status": {"lifecycle": {"uid": null, "remembered": {"id": "1"}}}}),
        );
        bench = Bench::on(if has_log { bench.resources.store } else { scratch() });
        assert_eq!(contradiction(&bench.see(object)), is_backup.then_some(Contradiction::Backup));
        assert_eq!(bench.life().remembered("id").is_some(), !has_log);
    }
}

#[test]
fn the_store_with_the_higher_id_yields_at_the_second_write() {
    for (store, yields) in [("a", true), ("z", false)] {
        let mut bench = Bench::ready();
        let occasions = [7, 8].map(|sequence| {
            let mut object = checkpoint(store, &Lifecycle { sequence, ..bench.life() });
            merge(&mut object, json!({"status": {"lifecycle": {"uid": "a"}}}));
            bench.see(object).occasion
        });
        let overwritten = Occasion::Overwritten { authored: false };
        assert_eq!(occasions, [overwritten, if yields { Occasion::Yielded } else { overwritten }]);
        assert_eq!(bench.resources.give("a", Input::Paused(true), at(0)).is_none(), yields);
    }
}

#[test]
fn another_operator_has_ten_minutes_at_rest_and_one_once_something_is_due() {
    let due = |second| json!({"status": {"lifecycle": {"nextAttemptAt": at(second)}}});
    let paused = json!({"metadata": {"annotations": {crate::annotations::PAUSED: "true"}}, "status": {"lifecycle": {"paused": true, "nextAttemptAt": at(0)}}});
    for (more, silent_at) in [
        (json!({}), 610),
        (due(100), 160),
        (due(9999), 610),
        (paused, 610),
        (json!({"metadata": {"finalizers": []}}), 70),
        (json!({"metadata": {"generation": 2}}), 70),
        (json!({"metadata": {"annotations": {crate::annotations::RETRY: "new"}}}), 70),
        (
            json!({"metadata": {"annotations": {crate::annotations::RETRY: "old"}}, "status": {"lifecycle": {"retryToken": "old"}}}),
            610,
        ),
    ] {
        let mut bench = Bench::ready();
        let mut theirs = [7, 8, 9].map(|sequence| checkpoint("a", &Lifecycle { sequence, ..bench.life() }));
        merge(&mut theirs[2], more.clone());
        for (object, now) in theirs.iter().chain(&theirs[2..]).zip([0, 0, 10, 20]) {
            bench.now = now;
            drop(bench.see(object.clone()));
        }
        assert_eq!(bench.resources.next_deadline(), Some(at(silent_at)), "{more}");
        assert!(bench.resources.take_back(at(silent_at - 1)).is_none());
        let life = bench.resources.take_back(at(silent_at)).unwrap().resource.life;
        assert_eq!(life.restored_from.as_deref(), Some(&Origin { store: "a".into(), sequence: 9 }));
    }
}

#[test]
fn a_value_that_the_last_leader_remembered_too_late_is_kept() {
    for (store, kept) in [("before", Some("1")), ("stranger", None)] {
        let (mut life, mut bench) = (Bench::ready().life(), Bench::on(scratch()));
        drop(bench.see(checkpoint("before", &life)));
        life.sequence += 1;
        life.remembered.insert("id".into(), "1".into());
        drop(bench.see(checkpoint(store, &life)));
        assert_eq!(bench.life().remembered("id"), kept);
    }
}

#[test]
fn an_open_log_whose_object_has_gone_is_an_orphan_unless_another_may_have_cleaned_up() {
    for (others_led, exists, closure) in
        [(false, false, Closure::Orphaned), (true, false, Closure::Deleted), (false, true, Closure::Left)]
    {
        let bench = Bench::ready();
        assert!(bench.resources.unlisted(&source()).is_empty());
        let mut resources = Resources::new(config(), bench.resources.store, 0, others_led);
        let elsewhere = Arc::new(Source { target: source().target.at(Some("other"), None), labels: None });
        assert!(resources.unlisted(&elsewhere).is_empty());
        let [departure] = resources.unlisted(&source()).try_into().unwrap();
        assert_eq!([0, 1].map(|_| resources.close(&departure, exists, at(0))?.closed), [Some(closure), None]);
    }
    let abandoned = json!({"metadata": {"annotations": {crate::annotations::DELETION_POLICY: "abandon"}}});
    let contested = checkpoint("z", &Bench::ready().life());
    for (more, closure) in
        [(json!({}), Closure::Orphaned), (abandoned, Closure::Abandoned), (contested, Closure::Deleted)]
    {
        let (mut gone, mut going, mut object) = (Bench::ready(), Bench::ready(), deleted(&["other"]));
        drop((gone.see(more.clone()), going.see(more.clone())));
        assert_eq!(gone.resources.remove(&"a".into(), at(0)).unwrap().1.closure, closure);
        merge(&mut object, more);
        assert_eq!(going.see(object).resource.life.closed, Some(closure));
    }
}

#[test]
fn a_log_outside_the_watches_is_closed_as_left() {
    let mut bench = Bench::ready();
    for (sources, closed) in [(vec![source()], None), (vec![], Some(Closure::Left))] {
        assert_eq!(bench.resources.begin(&sources, at(0)).len(), 1);
        assert_eq!(bench.resources.store.lifecycle("a").unwrap().closed, closed);
    }
}

#[test]
fn what_the_first_release_wrote_is_taken_up_whole_with_or_without_its_store() {
    const RUN: &str = "migrations/format-1/operator";
    let objects = std::fs::read_to_string(format!("{RUN}/objects.jsonl")).unwrap();
    for has_store in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        for file in ["FORMAT", "commits", "log/conf", "log/db"].into_iter().filter(|_| has_store) {
            std::fs::create_dir_all(folder.path().join("log")).unwrap();
            std::fs::copy(format!("{RUN}/store/{file}"), folder.path().join(file)).unwrap();
        }
        let store = Store::open(&folder).unwrap();
        assert_eq!(store.resources().count(), if has_store { 6 } else { 0 });
        let mut resources = Bench::on(store).resources;
        for line in objects.lines() {
            let mut object: DynamicObject = serde_json::from_str(line).unwrap();
            object.metadata.finalizers = None;
            let checkpoint: Checkpoint =
                serde_json::from_value(object.data["status"]["lifecycle"].clone()).unwrap();
            let (theirs, now) = (checkpoint.lifecycle().unwrap(), "2026-12-26T08:58:52Z".parse().unwrap());
            // The kinds differ, and nothing here depends on that.
            let change = resources.observe(observation(&object), |_| true, now).unwrap();
            assert_eq!(names(&change), if has_store { vec![] } else { vec!["Restored"] });
            let Lifecycle { sequence, status_sequence, .. } = theirs;
            assert_eq!(
                Lifecycle {
                    sequence,
                    status_sequence,
                    restored_from: None,
                    first_seen: theirs.first_seen,
                    recent: theirs.recent.clone(),
                    ..(*change.resource.life).clone()
                },
                theirs
            );
            assert!(change.resource.lacks_finalizer(), "format 1 did not record it");
        }
        let quota = |one: &&Resource| one.life.root_cause().is_some_and(|root| root.class == Class::Quota);
        assert_eq!(resources.iter().filter(quota).count(), 1);
    }
}

#[test]
fn a_backups_status_is_noticed_whenever_it_comes_and_even_on_an_object_that_is_being_deleted() {
    let mut backup = checkpoint("m", &Bench::ready().life());
    let own = backup.clone();
    merge(&mut backup, json!({"status": {"lifecycle": {"uid": "old", "remembered": {"id": "1"}}}}));
    let mut bench = Bench::ready();
    let seen = [&own, &backup, &backup].map(|status| contradiction(&bench.see(status.clone())));
    assert_eq!((seen, bench.life().remembered("id")), ([None, Some(Contradiction::Backup), None], Some("1")));

    merge(&mut backup, deleted(&[FINALIZER]));
    assert!(Bench::on(scratch()).see(backup).resource.life.deleting);
}

#[test]
fn a_copy_with_a_checkpoint_of_format_1_is_known_by_the_store_that_wrote_it() {
    for (name, store, inherits) in [("a", "m", true), ("copy", "m", false), ("copy", "other", true)] {
        let mut bench = Bench::ready();
        drop(bench.resources.give("a", Input::Remember("id".into(), Some("1".into())), at(0)));
        let mut fields = checkpoint(store, &bench.life());
        merge(
            &mut fields,
            json!({"metadata": {"uid": "new", "creationTimestamp": at(99)}, "status": {"lifecycle": {"uid": null}}}),
        );
        let change = bench.resources.observe(observation(&object(name, fields)), |_| true, at(99));
        assert_eq!(change.unwrap().resource.life.remembered("id").is_some(), inherits, "{name} {store}");
    }
}

#[test]
fn a_default_that_a_new_crd_adds_is_not_taken_for_a_restore() {
    for restarts in [false, true] {
        let mut bench = Bench::ready();
        let mut object = checkpoint("m", &bench.life());
        drop(bench.see(object.clone()));
        merge(&mut object, json!({"spec": {"added": "default"}}));
        if restarts {
            bench.restart();
        }
        assert_eq!(names(&bench.see(object)), [""; 0]);
    }
    let (mut bench, mut other) = (Bench::ready(), Bench::on(scratch()));
    other.now = 1;
    drop(other.see(json!({"spec": {"added": "default"}})));
    other.succeed();
    let mut object = checkpoint("other", &other.life());
    merge(&mut object, json!({"spec": {"added": "default"}}));
    bench.restart();
    assert_eq!(names(&bench.see(object)), ["Restored"]);
}

#[test]
fn a_restore_that_comes_while_it_has_yielded_makes_an_attempt_due_if_the_other_stays_silent() {
    let theirs = |sequence| checkpoint("a", &Lifecycle { sequence, ..Bench::ready().life() });
    for restored in [json!({}), theirs(7)] {
        let mut bench = Bench::ready();
        drop((bench.see(theirs(7)), bench.see(theirs(8)), bench.observe(restored, true)));
        assert_eq!(
            contradiction(&bench.resources.take_back(at(60)).unwrap()),
            Some(Contradiction::OlderVersion)
        );
    }
}
