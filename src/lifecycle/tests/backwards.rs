//! Objects that disagree with their log, and writes that are refused.

use super::*;

impl Rig {
    pub fn contradict(&mut self, how: Contradiction, generation: i64) {
        self.record(self.life.contradict(how, generation, self.now));
    }

    pub fn refuse(&mut self, class: Class) -> usize {
        let cause = Cause::new(&failure(class, "Refused"), self.now, &[], str::to_owned);
        let records = self.life.refuse(cause, &self.policy, self.now, self.random);
        self.record(records.clone());
        records.len()
    }

    fn clean_up(&mut self) {
        self.give(Input::Deleting(self.life.generation + 1));
        self.run(Outcome::ready());
    }
}

fn ready() -> Rig {
    let (mut rig, mut outcome) = (Rig::new(), Outcome::ready());
    (outcome.report.inputs.spec_version, outcome.report.finalizer) = (1 << 50, true);
    rig.give(Input::Remember("id".into(), Some("1".into())));
    rig.run(outcome);
    rig
}

/// A log with all that format 1 has no room for.
pub(crate) fn all_of_it() -> Rig {
    let mut rig = ready();
    rig.refuse(Class::Invalid);
    let note = Note::new("FinalizerRemoved", "its finalizer was removed");
    rig.record(rig.life.notice(note, rig.now));
    use Contradiction::*;
    for how in [OlderVersion, LowerGeneration, OtherSpec, Backup, Unreleased] {
        rig.contradict(how, 1);
    }
    rig.clean_up();
    rig.contradict(Undeleted, 1);
    rig.give(Input::Close(Closure::Orphaned));
    rig
}

#[test]
fn history_says_how() {
    let lines: Vec<_> =
        all_of_it().log.iter().map(|record| format!("{}: {}", record.event.name(), record.event)).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn an_object_that_is_back_forgets_only_what_cleanup_removed() {
    for (closure, how, kept) in [
        (Closure::Cleaned, Contradiction::Undeleted, None),
        (Closure::Cleaned, Contradiction::Unreleased, Some("1")),
        (Closure::Abandoned, Contradiction::Undeleted, Some("1")),
    ] {
        let mut rig = ready();
        rig.give(Input::Deleting(2));
        rig.start();
        rig.give(Input::Close(closure));
        rig.contradict(how, 1);
        let life = &rig.life;
        assert_eq!(
            (life.state(), life.closure(), life.is_deleting(), life.generation()),
            (State::Pending, None, false, 1)
        );
        assert_eq!((life.remembered("id"), life.is_due(rig.now)), (kept, true));
    }
}

#[test]
fn an_older_version_of_the_same_spec_keeps_its_root_cause() {
    for (how, root) in [(Contradiction::OlderVersion, "Q"), (Contradiction::OtherSpec, "")] {
        let mut rig = Rig::new();
        rig.fail(failure(Class::Quota, "Q"));
        rig.contradict(how, 1);
        assert_eq!((rig.life.state(), rig.causes()[0]), (State::Pending, root));
    }
}

#[test]
fn an_attempt_that_began_before_a_contradiction_counts_for_nothing() {
    let mut rig = Rig::new();
    rig.start();
    rig.contradict(Contradiction::OlderVersion, 1);
    let mut outcome = Outcome::ready();
    outcome.report.inputs.spec_version = 7;
    rig.end(outcome);
    assert_eq!((rig.life.state(), rig.life.inputs.spec_version), (State::Pending, 0));
}

#[test]
fn a_refusal_ends_ready_and_is_recorded_once() {
    for (class, state, delay) in
        [(Class::Invalid, State::TerminalFailed, 300), (Class::Transient, State::RetryBackoff, 2)]
    {
        let mut rig = ready();
        assert_eq!([rig.refuse(class), rig.refuse(class)], [1, 0]);
        assert_eq!((rig.life.state(), rig.delay(), rig.causes()[0]), (state, Some(secs(delay)), "Refused"));
    }
}

#[test]
fn a_refusal_keeps_another_root_cause_and_its_timer_and_leaves_a_running_attempt_alone() {
    let mut rig = Rig::new();
    rig.fail(failure(Class::Quota, "Q"));
    rig.refuse(Class::Invalid);
    assert_eq!(
        (rig.life.state(), rig.delay(), rig.causes()),
        (State::RetryBackoff, Some(secs(2)), ["Q", "Refused"])
    );
    rig.start();
    assert_eq!(rig.refuse(Class::Auth), 0);
}

#[test]
fn a_closed_log_shows_why_its_object_stays() {
    let mut rig = ready();
    rig.clean_up();
    rig.refuse(Class::Auth);
    assert_eq!(
        (rig.life.state(), rig.life.closure(), rig.causes()[0]),
        (State::RetryBackoff, Some(Closure::Cleaned), "Refused")
    );
}

#[test]
fn a_due_time_out_of_reach_is_brought_back_in_every_state() {
    for (state, seconds) in [
        (State::Pending, 0),
        (State::AwaitingDependency, 900),
        (State::Provisioning, 86_400),
        (State::RetryBackoff, 0),
    ] {
        let mut rig = Rig::new();
        let forged =
            Lifecycle { state, next_attempt_at: Some(rig.now + secs(999_999_999)), ..rig.life.clone() };
        rig.record(rig.life.restore(None, forged, rig.now));
        rig.give(Input::Restart);
        assert_eq!(rig.delay(), Some(secs(seconds)), "{state}");
    }
}
