//! One change while it is being made.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    annotations::IDENTITY,
    engine::model::change::{Activity, Change, Notice, Occasion, Resource},
    lifecycle::{Contradiction, Fact, Input, Lifecycle, Note, Record, outside},
    store::Store,
};

pub(super) struct Draft {
    pub resource: Resource,
    pub now: Timestamp,
    pub notices: Vec<Notice>,
    before: Arc<Lifecycle>,
    records: Vec<Record>,
    random: u32,
}

impl Draft {
    pub fn new(resource: Resource, now: Timestamp, random: u32) -> Self {
        Self {
            before: resource.life.clone(),
            resource,
            now,
            notices: Vec::new(),
            records: Vec::new(),
            random,
        }
    }

    pub fn life(&self) -> &Lifecycle {
        &self.resource.life
    }

    /// Gives `input` to the machine, and tells whether anything came of it.
    pub fn give(&mut self, input: Input) -> bool {
        let (policy, random) = (self.resource.policy.clone(), self.random);
        self.record(|life, now| life.decide(input.clone(), &policy, now, random))
    }

    pub fn record(&mut self, decide: impl Fn(&Lifecycle, Timestamp) -> Vec<Record>) -> bool {
        let mut records = decide(self.life(), self.now);
        // A check of a Ready resource is recorded only once something else happens.
        if !records.is_empty() && self.resource.activity == Activity::Attempting && !self.life().is_running()
        {
            self.apply(self.life().start_check(self.now));
            records = decide(self.life(), self.now);
        }
        self.apply(records)
    }

    pub fn record_work(&mut self, facts: Vec<Fact>) {
        self.record(|life, now| life.record_work(facts.clone(), now));
    }

    pub fn record_outside(&mut self, event: outside::Event) {
        self.record_work(vec![Fact::Outside { event }]);
    }

    /// The log needs it once the reconciler has run, and to name an orphan.
    pub fn remember_seed(&mut self) {
        if let Some(seed) = self.resource.seed().map(Into::into) {
            self.give(Input::Remember(IDENTITY.into(), Some(seed)));
        }
    }

    /// Takes the fields of its spec for those that are set on its outside resource.
    pub fn record_fields_of_spec(&mut self) {
        let fields =
            outside::SetFields::of_spec(self.life().generation, &self.resource.object.whole().data["spec"]);
        self.record_outside(outside::Event::FieldsSet { fields });
    }

    fn apply(&mut self, records: Vec<Record>) -> bool {
        let before = self.records.len();
        for record in records {
            match Arc::make_mut(&mut self.resource.life).apply(&record) {
                Ok(()) => self.records.push(record),
                Err(error) => tracing::error!(resource = %self.resource.id, %error, "an event was refused"),
            }
        }
        self.records.len() > before
    }

    /// Drops a running attempt, whose result will then count for nothing.
    pub fn interrupt(&mut self) {
        self.resource.activity = Activity::Idle;
        self.give(Input::Restart);
    }

    pub fn contradict(&mut self, how: Contradiction) {
        tracing::warn!(resource = %self.resource.id, "{how}");
        // Cleanup must not go on under an object that is alive.
        if self.life().deleting && !self.resource.parsed.deleting {
            self.interrupt();
        }
        let generation = self.resource.parsed.generation;
        self.record(|life, now| life.contradict(how, generation, now));
        self.notices.push(Notice::warning("Contradicted", format!("It is tried again: {how}.")));
    }

    /// For history, and as a Warning.
    pub fn note(&mut self, reason: &'static str, message: String) {
        tracing::warn!(resource = %self.resource.id, "{message}");
        self.note_quietly(reason, &message);
        self.notices.push(Notice::warning(reason, message));
    }

    pub fn note_quietly(&mut self, reason: &str, message: &str) {
        if self.life().closed.is_none() {
            self.apply(self.life().notice(Note::new(reason, message), self.now));
        }
    }

    /// Appends all of it to the log, or none.
    pub fn commit(self, store: &Store, occasion: Occasion) -> Change {
        let Self { mut resource, before, mut records, notices, .. } = self;
        if !records.is_empty() {
            match store.append(&resource.id, &records) {
                Ok(commit) => resource.commit = commit,
                Err(error) => {
                    tracing::error!(resource = %resource.id, %error, "an event was refused");
                    records.clear();
                }
            }
            // The store's own copy, so that memory holds one.
            resource.life = store.lifecycle(&resource.uid).unwrap_or_default();
        }
        Change { occasion, before, resource, records, notices }
    }
}
