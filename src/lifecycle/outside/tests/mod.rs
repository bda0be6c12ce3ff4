//! The machine by itself, with no engine and no cloud.

mod merge;
mod properties;
mod table;

use std::time::Duration;

use jiff::Timestamp;

use super::{event::Answer, state::State, *};
use crate::{
    Class, Failure,
    lifecycle::time::{MINUTE, after},
    plan::{Circumstances, FieldChange},
};

const SECOND: Duration = Duration::from_secs(1);
const IDENTITY: &str = "identity";

/// One object's machine, with its log.
#[derive(Clone)]
struct Rig {
    outside: Outside,
    context: Context,
    log: Vec<(Event, Timestamp)>,
}

fn own(id: &str) -> Seen {
    Seen::new(id).identity(Some(IDENTITY))
}

fn differences(found: u32, wanted: u32) -> Box<Differences> {
    let change =
        FieldChange { path: "size".into(), old: Some(found.to_string()), new: Some(wanted.to_string()) };
    let fields = Vec::from_iter((found != wanted).then_some(Difference {
        change,
        is_fixed: false,
        top_level: "size".into(),
        is_write_only: false,
    }));
    Box::new(Differences { fields, wanted: wanted.to_string(), ..Differences::default() })
}

impl Rig {
    /// A new object, under the default settings.
    fn new(store: &str) -> Self {
        let settings = Settings {
            finds: Finds::BySearch,
            read_lag: 5 * MINUTE,
            call_timeout: 5 * MINUTE,
            token_life: 5 * MINUTE,
            has_unique_names: false,
            adoption: Adoption::None,
            holds_data: true,
        };
        let object =
            Object { identity: IDENTITY.into(), uid: "uid".into(), is_first: true, ..Object::default() };
        let context = Context {
            settings,
            object,
            requests: Requests::default(),
            store: store.into(),
            new_token: "token".into(),
            now: Timestamp::constant(1_893_456_000, 0),
            circumstances: Circumstances::default(),
            located: Located {
                place: Some(Place { words: "west".into(), digest: "w".into() }),
                earlier: Vec::new(),
            },
            reading: Reading::default(),
            has_operation: false,
            unpolled_since: None,
            has_updated: false,
        };
        let mut rig = Self { outside: Outside::default(), context, log: Vec::new() };
        rig.record(Event::Begun);
        rig
    }

    fn record(&mut self, event: Event) {
        self.outside.apply(&event, self.context.now);
        self.log.push((event, self.context.now));
    }

    fn wait(&mut self, time: Duration) {
        self.context.now = after(self.context.now, time);
    }

    /// It also records the event of a call, as an attempt does before it makes that call.
    fn give(&mut self, input: Input) -> Step {
        let Decision { events, step, .. } = self.outside.decide(input, &self.context);
        events.into_iter().for_each(|event| self.record(event));
        if let Step::Send(_, Some(event), _) = &step {
            self.record(event.clone());
        }
        step
    }

    /// A search shows these, and a read by id shows nothing more.
    fn read(&mut self, matches: &[Seen]) -> Step {
        self.context.reading = Reading { matches: matches.to_vec(), by_id: Vec::new() };
        loop {
            match self.give(Input::Read) {
                Step::ReadById(id) => self.context.reading.by_id.push((id, None)),
                step => return step,
            }
        }
    }

    fn is_told_to_create(&mut self) -> bool {
        matches!(self.read(&[]), Step::Send(.., Call::Create { .. }))
    }

    fn send_create(&mut self) {
        assert!(self.is_told_to_create());
    }

    fn make(&mut self, id: &str) {
        self.send_create();
        self.give(Input::Accepted(Some(id.into())));
        self.read(&[own(id)]);
        self.give(Input::Compared(own(id), differences(1, 1)));
    }
}

/// How long it goes on reading nothing before it creates.
fn wait_before_create(rig: &mut Rig) -> Duration {
    let start = rig.context.now;
    loop {
        rig.give(Input::Begin);
        match rig.read(&[]) {
            Step::Wait { poll, .. } => rig.wait(poll),
            Step::Send(..) => return rig.context.now.duration_since(start).unsigned_abs(),
            step => panic!("{step:?}"),
        }
    }
}

#[test]
fn each_wait_for_absence_is_as_long_as_the_docs_say() {
    let seconds = |prepare: fn(&mut Rig)| {
        let mut rig = Rig::new("own");
        prepare(&mut rig);
        wait_before_create(&mut rig).as_secs()
    };
    assert_eq!(seconds(|_| {}), 0);
    assert_eq!(seconds(|rig| rig.context.object.is_first = false), 30);
    assert_eq!(seconds(Rig::send_create), 600);
    assert_eq!(seconds(|rig| rig.make("a")), 300);
    let old = |rig: &mut Rig| {
        rig.make("a");
        rig.wait(60 * MINUTE);
    };
    assert_eq!(seconds(old), 30);
    let prompt = |rig: &mut Rig| {
        rig.context.settings.read_lag = 15 * SECOND;
        rig.context.settings.call_timeout = MINUTE;
        rig.send_create();
    };
    assert_eq!(seconds(prompt), 75);
    let accepted = |rig: &mut Rig| {
        rig.context.settings.read_lag = 15 * SECOND;
        rig.send_create();
        rig.give(Input::Accepted(None));
    };
    assert_eq!(seconds(accepted), 120);
}

#[test]
fn a_clock_that_goes_back_begins_a_wait_again_and_neither_ends_nor_stretches_it() {
    let mut rig = Rig::new("own");
    rig.send_create();
    rig.give(Input::CallFailed(Failure::unanswered("reset")));
    rig.context.now -= 24 * 60 * MINUTE;
    assert_eq!(wait_before_create(&mut rig).as_secs(), 600);
}

#[test]
fn one_empty_reply_after_a_long_silence_ends_no_doubt() {
    let mut rig = Rig::new("own");
    rig.send_create();
    rig.give(Input::CallFailed(Failure::unanswered("reset")));
    assert!(!rig.is_told_to_create());
    rig.wait(60 * MINUTE);
    assert!(!rig.is_told_to_create());
}

#[test]
fn a_refusal_of_a_repeat_leaves_the_first_create_in_doubt() {
    let mut rig = Rig::new("own");
    rig.context.settings.has_unique_names = true;
    rig.send_create();
    rig.give(Input::CallFailed(Failure::unanswered("reset")));
    rig.send_create();
    rig.give(Input::CallFailed(Failure::new(Class::Conflict, "it exists")));
    rig.context.circumstances.is_deleting = true;
    assert!(matches!(rig.read(&[]), Step::Wait { reason: "CreateUnanswered", .. }));
}

#[test]
fn a_create_that_only_stands_in_for_a_lost_record_makes_no_restored_object_the_creator() {
    let mut rig = Rig::new("own");
    rig.context.object.is_first = false;
    rig.outside = Outside::in_doubt("garbled", None);
    rig.give(Input::Begin);
    rig.read(&[own("production")]);
    assert_eq!(rig.outside.inherited_id(), Some("production"));
}

#[test]
fn a_namesake_is_offered_only_under_the_spec_that_the_create_was_sent_with() {
    for (generation, is_deleting, is_offered) in
        [(1, false, true), (2, true, true), (2, false, false), (3, true, false)]
    {
        let mut rig = Rig::new("own");
        rig.context.object.generation = 1;
        rig.send_create();
        rig.give(Input::CallFailed(Failure::unanswered("reset")));
        (rig.context.object.generation, rig.context.circumstances.is_deleting) = (generation, is_deleting);
        rig.context.requests.adopt = Some(Adopt { id: "untagged".into(), is_fresh: true });
        let step = rig.read(&[Seen::new("untagged").identity(None::<&str>)]);
        assert_eq!(matches!(step, Step::Compare(_) | Step::Claim(..)), is_offered, "{step:?}");
    }
}
