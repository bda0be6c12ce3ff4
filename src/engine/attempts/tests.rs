use serde_json::json;

use super::*;
use crate::{
    Class, KindOptions,
    engine::{Part, model::change::Occasion, tests::*},
    lifecycle::{AttemptResult, Contradiction, WaitReason},
};

struct Bench {
    attempts: Attempts,
    messages: mpsc::UnboundedReceiver<Message>,
    sample: Sample,
}

fn found(version: u64) -> Reading {
    Reading::Found { objects: [].into(), ready: true, version }
}

impl Bench {
    fn new(name: &str) -> Self {
        let config = config_with(KindOptions::new().attempt_timeout(Duration::from_secs(9)), |_| {});
        let (attempts, messages) = Attempts::new(
            config,
            Puppet::answering([]),
            Clock::starting_at(at(0)),
            Fence::new(|| true),
            "own",
        );
        Self { attempts, messages, sample: Sample::new(name) }
    }

    async fn next(&mut self) -> Request {
        let message =
            tokio::time::timeout(Duration::from_secs(1), self.messages.recv()).await.unwrap().unwrap();
        self.attempts.accept(message, at(0)).unwrap().1
    }

    async fn start(&mut self) {
        let resource = self.sample.start().resource;
        self.attempts.start(&resource, resource.object.whole(), 7);
        assert!(matches!(self.next().await, Request::Begun));
    }

    async fn answer(&mut self, reading: Reading) {
        let Request::Read(edge, reply) = self.next().await else { panic!("no read") };
        self.attempts.answer_read(&self.sample.uid(), edge, reading, None, reply);
    }

    /// Ends it with `result`, or with its own.
    async fn end(&mut self, result: Option<Failure>) -> Ended {
        let own = loop {
            match self.next().await {
                Request::Ended(own) => break own,
                Request::Write(_, reply) => reply.send(Ok(())).unwrap(),
                _ => panic!("no end"),
            }
        };
        let ended = self.attempts.end(&self.sample.resource(), result.map_or(own, Err), at(0)).unwrap();
        self.attempts.follow(&self.sample.end(ended.outcome.clone()));
        ended
    }

    /// Whether the attempt was told that an earlier one may have taken effect.
    async fn run(&mut self, result: Option<Failure>) -> bool {
        self.start().await;
        self.answer(found(1)).await;
        self.answer(found(1)).await;
        let mut status = Default::default();
        self.end(result).await.status.apply(&mut status);
        status["inDoubt"] == true
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_the_first_list_and_one_made_twice_keeps_its_first_version() {
    let mut bench = Bench::new("a");
    bench.start().await;
    bench.answer(Reading::Pending).await;
    assert_eq!(Vec::from_iter(bench.attempts.targets()), [&target("other")]);
    let Some((uid, Request::Read(parked, reply))) = bench.attempts.take_parked().pop() else {
        panic!("none parked")
    };
    bench.attempts.answer_read(&uid, parked, found(3), None, reply);
    bench.answer(found(4)).await;
    assert!(!bench.attempts.is_idle());
    let Ended { number, outcome, .. } = bench.end(None).await;
    let report = outcome.report;
    assert_eq!(report.inputs.edges, [Edge { version: 3, ..edge("other", false) }]);
    assert_eq!((number, report.inputs.related_version, report.status_changed), (1, 7, true));
    assert_eq!((bench.attempts.is_idle(), bench.attempts.next_deadline()), (true, None));
}

#[tokio::test(start_paused = true)]
async fn what_is_unavailable_is_waited_for() {
    let mut bench = Bench::new("a");
    bench.start().await;
    bench.answer(Reading::Unavailable(WaitReason::Forbidden, "no".into())).await;
    assert!(
        matches!(bench.end(None).await.outcome.result, AttemptResult::Waiting { on, .. } if *on == target("other"))
    );
    assert_eq!(bench.sample.rig.life.wait_reason(), Some(WaitReason::Forbidden));
}

#[tokio::test(start_paused = true)]
async fn the_read_past_the_limit_is_refused() {
    let mut bench = Bench::new("a");
    bench.start().await;
    let answers = (0..=MAX_EDGES).map(|n| {
        let (reply, mut answer) = tokio::sync::oneshot::channel();
        bench.attempts.answer_read(&bench.sample.uid(), edge(&n.to_string(), false), found(1), None, reply);
        answer.try_recv().unwrap().is_ok()
    });
    assert_eq!(answers.take_while(|is_ok| *is_ok).count(), 256);
}

#[tokio::test(start_paused = true)]
async fn one_that_hangs_times_out_and_one_that_was_cut_short_is_not_heard() {
    let mut bench = Bench::new("hangs");
    bench.start().await;
    assert_eq!(
        (bench.attempts.next_deadline(), bench.attempts.next_timed_out(at(8)).is_none()),
        (Some(at(9)), true)
    );
    let Some((_, Request::Ended(Err(failure)))) = bench.attempts.next_timed_out(at(9)) else {
        panic!("no time-out")
    };
    assert_eq!(failure.message(), "the attempt did not end within 9s");

    let late = bench.messages.recv().await.unwrap();
    bench.attempts.follow(&bench.sample.change(Occasion::Gone));
    assert!(bench.attempts.is_idle());
    let resource = bench.sample.resource();
    bench.attempts.start(&resource, resource.object.whole(), 0);
    assert!(bench.attempts.accept(late, at(0)).is_none());
}

#[tokio::test(start_paused = true)]
async fn doubt_lasts_until_a_success_whatever_fails_later_and_a_contradiction_brings_it_back() {
    let refused = crate::engine::cluster::refusal::failure(Part::Status, &reply(422, ""));
    let mut bench = Bench::new("a");
    let mut expected = true;
    for (result, in_doubt_after) in [
        (Some(reply(503, "")), true),
        (Some(Failure::invalid("bad")), true),
        (None, false),
        (Some(refused), false),
        (Some(reply(418, "").with_class(Class::Unknown)), false),
        (Some(reply(500, "").with_class(Class::Quota)), false),
        (Some(reply(500, "").with_class(Class::Conflict)), true),
        (Some(reply(409, "")), true),
        (None, false),
        (Some(reply(503, "")), true),
        (None, false),
        (Some(Failure::new(Class::Unknown, "odd")), true),
        (None, false),
        (Some(Failure::unanswered("reset")), true),
        (None, false),
        (None, false),
    ] {
        assert_eq!(
            bench.run(result.clone()).await,
            std::mem::replace(&mut expected, in_doubt_after),
            "before {result:?}"
        );
    }
    bench.sample.rig.contradict(Contradiction::OlderVersion, 1);
    bench.attempts.follow(&bench.sample.change(Occasion::Seen));
    assert!(bench.run(None).await);
    bench.sample.edit(json!({"spec": {"scope": 1}}));
    assert!(!bench.attempts.adds_finalizer(&bench.sample.resource()));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_is_cut_short_or_an_object_that_went_brings_doubt_back() {
    for occasion in [Occasion::OtherInput, Occasion::Gone] {
        let mut bench = Bench::new("a");
        bench.run(None).await;
        if occasion == Occasion::OtherInput {
            bench.start().await;
            bench.next().await;
            bench.sample.activity = Activity::Idle;
        }
        bench.attempts.follow(&bench.sample.change(occasion));
        assert!(bench.run(None).await, "{occasion:?}");
    }
}

#[test]
fn an_outcome_is_redacted_and_its_own_ids_do_not_make_it_another_cause() {
    let conclude = |id: &str, result: Result<Progress, Failure>| {
        let (mut sample, secrets) = (Sample::new("a"), crate::Redactor::default());
        secrets.add("opensesame");
        sample.rig.life.remembered.insert("id".into(), id.into());
        Conclusion {
            config: &config(),
            resource: &sample.resource(),
            secrets: &secrets,
            edges: &[],
            now: at(0),
        }
        .of(result)
    };
    let cause = |id: &str| match conclude(id, Err(Failure::invalid(format!("{id} refuses opensesame")))) {
        AttemptResult::Failed { cause, .. } => cause,
        other => panic!("{other:?}"),
    };
    assert_eq!(cause("short").message, "short refuses [redacted]");
    assert_eq!(
        [cause("eightone").repeats(&cause("eighttwo")), cause("sevenon").repeats(&cause("seventw"))],
        [true, false]
    );

    // A secret that lies across the cut is hidden before it.
    let long = format!("{} opensesame", " ".repeat(2000));
    let AttemptResult::InProgress { note, .. } =
        conclude("", Ok(Progress::in_progress("7", long, Duration::ZERO)))
    else {
        panic!()
    };
    assert_eq!((note.reason.as_str(), note.message.as_str()), ("InProgress", "[redacted]"));
}
