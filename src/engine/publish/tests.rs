use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{due::is_worth_showing, *};
use crate::{
    Class, Failure, KindOptions,
    author::Packed,
    engine::{
        model::{change::Occasion, reading::Reading, write::Written},
        tests::*,
    },
    lifecycle::{Input, Outcome, WaitReason},
    status::{patch::fields, stored},
};

struct Bench {
    publish: Publish,
    sample: Sample,
    now: Timestamp,
    dependency: Option<Reading>,
}

fn answer(status: u16, message: &str) -> Written {
    let failure = reply(status, message);
    Written { failure: Some(failure), ..Written::default() }
}

impl Bench {
    fn new(name: &str) -> Self {
        Self {
            publish: Publish::new(config(), "own", None),
            sample: Sample::new(name),
            now: at(0),
            dependency: None,
        }
    }

    fn follow(&mut self, change: impl FnOnce(&mut Sample) -> Change) {
        self.publish.follow(&change(&mut self.sample), false, self.now);
    }

    fn end(&mut self, outcome: Outcome, status: Value) {
        self.follow(Sample::start);
        self.publish
            .add(&self.sample.uid(), StatusChange::between(&Default::default(), fields(&status), &[]));
        self.follow(|sample| sample.end(outcome));
    }

    fn wait(&mut self, need: Need) -> oneshot::Receiver<Result<(), Failure>> {
        let (reply, answer) = oneshot::channel();
        self.publish.wait(&self.sample.uid(), (need, reply));
        answer
    }

    /// The patch of the next write, which is null for one that only waits for the disk.
    fn next(&mut self) -> Option<Value> {
        let around = || Surroundings { dependency: self.dependency.clone(), ..Surroundings::default() };
        self.publish.next(self.now)?;
        let write = self.publish.write(&self.sample.resource(), around, self.now)?;
        Some(write.patch.map(|(_, patch)| Value::clone(&patch)).unwrap_or_default())
    }

    fn answer(&mut self, written: Written) -> Option<Report> {
        self.publish.written(Some(&self.sample.resource()), &written, self.now)
    }

    /// Lets the next write pass, and gives its patch.
    fn pass(&mut self) -> (Value, Option<Report>) {
        let (patch, before) = (self.next().unwrap(), self.sample.resource());
        self.sample.edit(patch.clone());
        self.sample.object.metadata.resource_version.as_mut().unwrap().push('0');
        let written = Written { object: Some(Packed::new(&self.sample.object)), ..Written::default() };
        (patch, self.publish.written(Some(&before), &written, self.now))
    }

    fn posted(&mut self) -> Vec<ClusterEvent> {
        let outbox = &mut self.publish.outbox;
        std::iter::from_fn(|| outbox.next().inspect(|_| outbox.posted(true)))
            .map(|(_, cluster_event)| cluster_event)
            .collect()
    }

    fn cluster_events(&mut self) -> Vec<String> {
        self.posted().into_iter().map(|cluster_event| cluster_event.reason).collect()
    }

    /// Gives how many milliseconds that was.
    fn skip_to_retry(&mut self) -> i64 {
        assert_eq!(self.next(), None);
        let due = self.publish.next_deadline().unwrap();
        due.as_millisecond() - std::mem::replace(&mut self.now, due).as_millisecond()
    }
}

#[test]
fn a_quick_attempt_is_one_guarded_write_and_then_nothing_is_kept() {
    let mut bench = Bench::new("a");
    bench.follow(Sample::take_up);
    bench.publish.begun(&bench.sample.uid(), at(0));
    assert_eq!((bench.next(), bench.publish.next_deadline()), (None, Some(at(1))));
    bench.end(Outcome::ready(), json!({"id": "1"}));
    assert_eq!(bench.publish.object_as_written(&bench.sample.resource()).data["status"]["id"], "1");
    assert!(!bench.publish.is_idle());
    let (patch, report) = bench.pass();
    assert_eq!(
        (&patch["metadata"], &patch["status"]["id"], report),
        (&json!({"uid": "a", "resourceVersion": "10"}), &json!("1"), None)
    );
    assert_eq!((bench.next(), bench.publish.next_deadline(), bench.cluster_events()), (None, None, vec![]));
    assert!(bench.publish.pending_writes.is_empty() && bench.publish.is_idle());
}

#[test]
fn no_more_writes_are_in_flight_than_there_are_workers() {
    let mut publish =
        Publish::new(config_with(KindOptions::new(), |config| config.concurrency = 2), "own", None);
    let all = ["a", "b", "c", "d", "e"].map(|name| Sample::new(name).resource());
    all.iter().chain(&all).for_each(|one| publish.compare(&one.uid));
    assert_eq!(publish.backlog(), 2);
    let start = |publish: &mut Publish| {
        let uid = publish.next(at(0))?;
        publish.write(all.iter().find(|one| one.uid == uid)?, Surroundings::default, at(0))
    };
    assert_eq!([0, 1, 2].map(|_| start(&mut publish).is_some()), [true, true, false]);
    publish.written(None, &Written::default(), at(0));
    assert_eq!([0, 1].map(|_| start(&mut publish).is_some()), [true, false]);
}

#[test]
fn a_write_that_fails_backs_off_and_is_a_warning_once_it_persists() {
    let mut bench = Bench::new("a");
    bench.end(Outcome::ready(), json!({}));
    let tries = [0; 9].map(|_| {
        bench.next().unwrap();
        assert_eq!(bench.answer(answer(500, "")), Some(Report::Failed));
        (bench.cluster_events().len(), bench.skip_to_retry())
    });
    assert_eq!(
        tries,
        [
            (0, 200),
            (0, 400),
            (0, 800),
            (0, 1600),
            (0, 3200),
            (1, 6400),
            (1, 12_800),
            (1, 25_600),
            (1, 30_000)
        ]
    );
    assert_eq!(bench.pass().1, Some(Report::Accepted));
}

#[test]
fn a_conflict_is_tried_again_at_once_three_times() {
    let mut bench = Bench::new("a");
    bench.end(Outcome::ready(), json!({}));
    let reports = [0; 4].map(|_| {
        bench.next().unwrap();
        bench.answer(Written { object: Some(Packed::new(&bench.sample.object)), ..answer(409, "") })
    });
    assert_eq!((reports, bench.skip_to_retry()), ([None, None, None, Some(Report::Failed)], 200));
}

#[test]
fn after_a_refusal_less_and_less_is_sent_and_each_waiter_learns_what_it_needs() {
    let mut bench = Bench::new("a");
    bench.end(Outcome::in_progress(SHOW_AFTER), json!({"id": "1", "ids": "2"}));
    let mut status = bench.wait(Need::Status);
    let mut remembered = bench.wait(Need::Checkpoint);
    let mut refuse = |message| {
        let sent = bench.next().unwrap();
        let is_refused = matches!(bench.answer(answer(422, message)), Some(Report::Refused(_)));
        (["id", "ids"].map(|key| sent["status"][key].is_string()), is_refused)
    };
    assert_eq!(
        [refuse("status.ids: too long"), refuse("something else")],
        [([true, true], true), ([true, false], false)]
    );
    assert_eq!(status.try_recv().unwrap().unwrap_err().class(), Class::Invalid);
    assert!(remembered.try_recv().is_err());
    let (patch, report) = bench.pass();
    assert_eq!(
        (&patch["status"]["id"], report, remembered.try_recv().unwrap()),
        (&Value::Null, None, Ok(()))
    );
    assert_eq!(bench.skip_to_retry(), 200);
    let (patch, report) = bench.pass();
    assert_eq!((&patch["status"]["ids"], report), (&json!("2"), Some(Report::Accepted)));
}

#[test]
fn where_nothing_can_be_written_remember_fails_with_the_reason() {
    let mut bench = Bench::new("a");
    let mut remembered = bench.wait(Need::Checkpoint);
    bench.next().unwrap();
    bench.answer(answer(403, "no"));
    let failure = remembered.try_recv().unwrap().unwrap_err();
    assert_eq!(
        (failure.class(), failure.to_string()),
        (Class::Auth, "StatusRefused: the status cannot be written: no".into())
    );
}

#[test]
fn a_waiter_waits_for_the_disk_even_with_nothing_to_send() {
    let mut bench = Bench::new("a");
    bench.end(Outcome::ready(), json!({}));
    bench.pass();
    let mut waiter = bench.wait(Need::Status);
    assert_eq!((bench.next(), waiter.try_recv().is_err()), (Some(Value::Null), true));
    bench.answer(Written::default());
    assert_eq!(waiter.try_recv().unwrap(), Ok(()));
}

#[test]
fn the_finalizer_is_added_put_back_and_removed_and_no_other_is_touched() {
    let mut bench = Bench::new("a");
    bench.sample.edit(json!({"metadata": {"finalizers": ["other"]}}));
    let mut added = bench.wait(Need::Finalizer);
    assert_eq!(bench.pass().0["metadata"]["finalizers"], json!(["other", FINALIZER]));
    assert_eq!((added.try_recv().unwrap(), bench.next()), (Ok(()), None));

    bench.sample.needs_finalizer = true;
    bench.sample.edit(json!({"metadata": {"finalizers": null}}));
    bench.follow(|sample| sample.change(Occasion::Seen));
    assert_eq!(bench.pass().0["metadata"]["finalizers"], json!([FINALIZER]));

    bench.sample.edit(json!({"metadata": {"deletionTimestamp": at(0), "finalizers": [FINALIZER, "other"]}}));
    bench.follow(|sample| sample.give(Input::Deleting(2)));
    assert_eq!(bench.next(), None);
    bench.end(Outcome::ready(), json!({}));
    assert_eq!((bench.pass().0["metadata"]["finalizers"].take(), bench.next()), (json!(["other"]), None));
}

#[test]
fn a_write_whose_watch_event_comes_before_its_answer_leaves_nothing_pending() {
    let mut bench = Bench::new("a");
    bench.end(Outcome::ready(), json!({}));
    let patch = bench.next().unwrap();
    bench.sample.edit(patch);
    bench.sample.object.metadata.resource_version.as_mut().unwrap().push('0');
    bench.answer(Written { object: Some(Packed::new(&bench.sample.object)), ..Written::default() });
    assert_eq!((bench.next(), bench.publish.pending_writes.len()), (None, 0));
}

#[test]
fn what_is_accepted_and_not_kept_is_reported_and_not_sent_in_a_loop() {
    let mut bench = Bench::new("a");
    let unchanged =
        |bench: &Bench| Written { object: Some(Packed::new(&bench.sample.object)), ..Written::default() };
    bench.end(Outcome::ready(), json!({}));
    bench.next().unwrap();
    bench.answer(unchanged(&bench));
    bench.publish.compare(&bench.sample.uid());
    assert_eq!((bench.cluster_events(), bench.next()), (vec!["CheckpointPruned".into()], None));

    let mut added = bench.wait(Need::Finalizer);
    bench.next().unwrap();
    assert_eq!(bench.answer(unchanged(&bench)), Some(Report::Failed));
    assert!(added.try_recv().unwrap().unwrap_err().message().contains("did not keep it"));
}

#[test]
fn a_chain_carries_its_ends_reason_and_stands_while_its_dependency_cannot_be_read() {
    let waiting = |name: &str, on: &str, reason: WaitReason, dependency| {
        let (mut bench, mut outcome) = (Bench::new(name), Outcome::waiting("", ""));
        if let crate::lifecycle::AttemptResult::Waiting { on: waits_on, note } = &mut outcome.result {
            (**waits_on, note.reason) = (target(on), reason.code().into());
        }
        bench.dependency = Some(Reading::Found {
            objects: Option::iter(&dependency).map(|one: &Arc<_>| Packed::new(one)).collect(),
            ready: false,
            version: 0,
        });
        bench.end(outcome, json!({}));
        bench.pass();
        bench
    };
    let middle = waiting("middle", "end", WaitReason::NotFound, None);
    let mut first = waiting("first", "middle", WaitReason::NotReady, Some(Arc::new(middle.sample.object)));
    let chain = stored::read(&first.sample.object.data["status"]["lifecycle"]).unwrap().chain;
    assert_eq!(
        (chain.names().join(", "), chain.reason),
        ("Widget default/middle, Widget default/end".into(), Some(WaitReason::NotFound))
    );
    first.dependency = Some(Reading::Pending);
    first.publish.compare(&first.sample.uid());
    assert_eq!(first.next(), None);
}

#[test]
fn a_finalizer_that_will_not_go_backs_off_and_one_asked_for_during_deletion_is_answered() {
    let mut bench = Bench::new("a");
    bench.sample.edit(json!({"metadata": {"deletionTimestamp": at(0), "finalizers": [FINALIZER]}}));
    bench.follow(|sample| sample.give(Input::Deleting(2)));
    let mut asked = bench.wait(Need::Finalizer);
    assert_eq!((bench.next(), asked.try_recv().unwrap()), (None, Ok(())));

    bench.end(Outcome::ready(), json!({}));
    let reports = [0; 6].map(|_| {
        bench.next().unwrap();
        let report =
            bench.answer(Written { object: Some(Packed::new(&bench.sample.object)), ..Written::default() });
        bench.skip_to_retry();
        matches!(report, Some(Report::Refused(_)))
    });
    assert_eq!(reports, [false, false, false, false, false, true]);
}

#[test]
fn a_webhook_that_times_out_refuses_nothing() {
    let mut bench = Bench::new("a");
    bench.end(Outcome::in_progress(SHOW_AFTER), json!({"id": "1"}));
    bench.next().unwrap();
    let late = r#"Internal error occurred: failed calling webhook "a.io": context deadline exceeded"#;
    assert!(matches!(bench.answer(answer(500, late)), Some(Report::Failed)));
    bench.skip_to_retry();
    assert_eq!(bench.next().unwrap()["status"]["id"], "1");
}

#[test]
fn a_webhook_denies_with_any_status() {
    let mut bench = Bench::new("a");
    bench.end(Outcome::in_progress(SHOW_AFTER), json!({"id": "1"}));
    bench.next().unwrap();
    let report = bench.answer(answer(500, r#"admission webhook "a.io" denied the request: no"#));
    assert!(matches!(report, Some(Report::Refused(failure)) if failure.class() == Class::Transient));
    assert_eq!(bench.next().unwrap()["status"]["id"], Value::Null);
}

#[test]
fn a_cause_is_one_event_with_a_count_and_a_recovery_is_another() {
    let mut bench = Bench::new("a");
    for (second, class) in [(0, Class::Quota), (1, Class::Quota), (2, Class::Conflict)] {
        bench.now = at(second);
        bench.end(
            Outcome::failed(&Failure::new(class, "no").with_request_id(second.to_string()), at(second)),
            json!({}),
        );
    }
    bench.end(Outcome::in_progress(SHOW_AFTER), json!({}));
    bench.end(Outcome::ready(), json!({}));
    bench.end(Outcome::failed(&Failure::new(Class::Transient, "blip"), at(2)), json!({}));
    bench.follow(|sample| sample.give(Input::Generation(2)));
    let all = bench.posted();
    let short: Vec<_> = all
        .iter()
        .map(|one| (one.reason.as_str(), one.warning, one.count, one.first == at(0), one.key == all[0].key))
        .collect();
    assert_eq!([short[0], short[4]], [("Quota", true, 1, true, true), ("Quota", true, 2, true, true)]);
    assert_eq!(
        short[1..4],
        [
            ("Conflict", true, 1, false, false),
            ("Recovered", false, 1, false, false),
            ("Transient", true, 1, false, false)
        ]
    );
}

#[test]
fn pending_is_shown_only_where_it_would_be_a_long_silence() {
    let taken_up = |unpublished| Occasion::TakenUp { unpublished };
    for (is_ready, occasion, is_throttled, is_shown) in [
        (false, taken_up(false), false, false),
        (false, taken_up(false), true, true),
        (false, Occasion::Seen, false, false),
        (false, Occasion::Seen, true, true),
        (true, taken_up(false), false, true),
        (true, taken_up(true), false, false),
        (true, Occasion::Seen, true, false),
    ] {
        let mut sample = Sample::new("a");
        if is_ready {
            sample.rig.run(Outcome::ready());
        }
        drop(sample.take_up());
        assert_eq!(
            is_worth_showing(&sample.change(occasion), is_throttled, at(0)),
            is_shown,
            "{is_ready} {occasion:?} {is_throttled}"
        );
    }
}

#[test]
fn a_new_cause_goes_before_a_crowd_and_a_repeat_after_it_and_the_crowd_loses_its_oldest() {
    let (mut bench, resource) = (Bench::new("a"), Sample::new("a").resource());
    let mut post = |reason: &str, number: u32, count| {
        let cluster_event = cluster_events::of_notice(
            &resource.id,
            &source(),
            &Notice::warning(reason, number.to_string()),
            at(0),
        );
        bench.publish.outbox.add(resource.commit.clone(), ClusterEvent { count, ..cluster_event });
    };
    (0..5000).for_each(|number| post("Crowd", number, 1));
    post("New", 0, 1);
    let all = bench.posted();
    assert_eq!((&*all[0].message, &*all[1].reason, all.len()), ("905", "New", 4096));
    assert_eq!(bench.publish.outbox.dropped, 905);
    for count in (2..40).chain([1]) {
        let cluster_event = ClusterEvent { count, ..all[0].clone() };
        bench.publish.outbox.add(resource.commit.clone(), cluster_event);
    }
    assert_eq!(
        Vec::from_iter(bench.posted().iter().map(|cluster_event| cluster_event.count)),
        Vec::from_iter(1..27)
    );
}
