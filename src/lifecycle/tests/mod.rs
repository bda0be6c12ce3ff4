pub(crate) mod backwards;
mod delays;
pub(crate) mod properties;
mod root_cause;
mod table;
mod transitions;
pub(crate) mod words;

use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::failure::{Class, Failure};

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn failure(class: Class, code: &str) -> Failure {
    Failure::new(class, "it failed").with_code(code)
}

/// A machine with its log and a clock.
#[derive(Clone)]
pub(crate) struct Rig {
    pub life: Lifecycle,
    pub log: Vec<Record>,
    pub policy: Policy,
    pub now: Timestamp,
    pub random: u32,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Policy::default())
    }

    pub fn with(policy: Policy) -> Self {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        let mut rig = Self { life: Lifecycle::default(), log: Vec::new(), policy, now, random: 0 };
        rig.give(Input::Generation(1));
        rig
    }

    /// The names of the events that came of it.
    pub fn give(&mut self, input: Input) -> Vec<&'static str> {
        let records = self.life.step(input, &self.policy, self.now, self.random).unwrap();
        self.log.extend(records.clone());
        records.iter().map(|record| record.event.name()).collect()
    }

    pub fn record(&mut self, records: Vec<Record>) {
        records.iter().for_each(|record| self.life.apply(record).unwrap());
        self.log.extend(records);
    }

    pub fn wait(&mut self, time: Duration) {
        self.now += time;
    }

    /// Waits until an attempt is due, and starts it. A Ready resource is checked at once.
    pub fn start(&mut self) {
        if self.life.state != State::Ready {
            self.now = self.now.max(self.life.next_attempt_at.unwrap());
            assert_eq!(self.give(Input::Start).last(), Some(&"Started"));
        }
    }

    pub fn end(&mut self, outcome: Outcome) -> Vec<&'static str> {
        self.give(Input::Finish(self.life.attempts + u64::from(!self.life.is_running()), outcome))
    }

    pub fn run(&mut self, outcome: Outcome) -> Vec<&'static str> {
        self.start();
        self.end(outcome)
    }

    pub fn fail(&mut self, failure: Failure) {
        self.fail_after(&[], failure);
    }

    pub fn fail_after(&mut self, passed: &[&str], failure: Failure) {
        self.start();
        let mut outcome = Outcome::failed(&failure, self.now);
        outcome.report.passed = passed.iter().map(|step| step.to_string()).collect();
        self.end(outcome);
    }

    pub fn delay(&self) -> Option<Duration> {
        self.life.next_attempt_at().map(|next| time::elapsed(self.now, next))
    }

    /// The codes of the root cause and the latest failure.
    pub fn causes(&self) -> [&str; 2] {
        [self.life.root_cause(), self.life.latest_failure()]
            .map(|c| c.map_or("", |c| c.code.as_deref().unwrap_or("?")))
    }
}
