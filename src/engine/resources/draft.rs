//! One change while it is being made.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    annotations::IDENTITY,
    engine::model::change::{Activity, Change, Notice, Occasion, Resource},
    lifecycle::{Contradiction, Fact, Input, Lifecycle, Note, Record, outside},
    store::{ResourceId, Store},
};

/// A copy of a resource, to which inputs are given one after another.
///
/// Each event is applied to the copy at once, so the next input meets the state that it has left. Nothing
/// reaches the log before [`Self::commit`].
pub(super) struct Draft {
    pub resource: Resource,
    pub now: Timestamp,
    pub notices: Vec<Notice>,
    before: Arc<Lifecycle>,
    records: Vec<Record>,
    /// The jitter of any delay that this change sets.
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
        let policy = self.resource.policy.clone();
        let random = self.random;
        self.record(|life, now| life.decide(input.clone(), &policy, now, random))
    }

    /// Applies the records that `decide` calls for, and tells whether there were any. It may be asked twice.
    pub fn record(&mut self, decide: impl Fn(&Lifecycle, Timestamp) -> Vec<Record>) -> bool {
        let mut records = decide(self.life(), self.now);
        // A check of a Ready resource runs with no event until something else happens. Its start must then come
        // first, and the decision is made again, since the machine answers otherwise during an attempt.
        let is_unrecorded_check = self.resource.activity == Activity::Attempting && !self.life().is_running();
        if is_unrecorded_check && !records.is_empty() {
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

    /// Gives an empty log its first event. The machine ignores most inputs until it has one.
    pub fn begin_log(&mut self) {
        if self.life().sequence == 0 {
            self.give(Input::Generation(self.resource.parsed.generation));
        }
    }

    /// Puts the seed in the log, which needs it once the reconciler has run, and to name an orphan.
    pub fn remember_seed(&mut self) {
        if let Some(seed) = self.resource.seed().map(Into::into) {
            self.give(Input::Remember(IDENTITY.into(), Some(seed)));
        }
    }

    /// Records the fields of the object's spec as those that are set on its outside resource.
    pub fn record_fields_of_spec(&mut self) {
        let fields =
            outside::SetFields::of_spec(self.life().generation, &self.resource.object.whole().data["spec"]);
        self.record_outside(outside::Event::FieldsSet { fields });
    }

    /// Applies records to the copy, and tells whether the machine has taken any.
    fn apply(&mut self, records: Vec<Record>) -> bool {
        let count_before = self.records.len();
        for record in records {
            match Arc::make_mut(&mut self.resource.life).apply(&record) {
                Ok(()) => self.records.push(record),
                Err(error) => tracing::error!(resource = %self.resource.id, %error, "an event was refused"),
            }
        }
        self.records.len() > count_before
    }

    /// Drops any running attempt, whose result will then count for nothing. `attempts` aborts its task on
    /// seeing that the resource is idle.
    pub fn interrupt(&mut self) {
        self.resource.activity = Activity::Idle;
        self.give(Input::Restart);
    }

    /// Records that the object is not as it was known, which makes an attempt due, and warns of it.
    pub fn contradict(&mut self, how: Contradiction) {
        tracing::warn!(resource = %self.resource.id, "{how}");
        // A running cleanup was cleared for the deletion that was known. The object may now be alive, or have
        // been deleted anew in a burst.
        if self.life().deleting {
            self.interrupt();
        }
        let generation = self.resource.parsed.generation;
        self.record(|life, now| life.contradict(how, generation, now));
        self.notices.push(Notice::warning("Contradicted", format!("It is tried again: {how}.")));
    }

    /// Puts a warning in the operator's log and the resource's history, and has it posted as an Event.
    pub fn warn(&mut self, reason: &'static str, message: String) {
        tracing::warn!(resource = %self.resource.id, "{message}");
        self.notify(Notice::warning(reason, message));
    }

    /// Puts a notice in the resource's history, and has it posted as an Event.
    pub fn notify(&mut self, notice: Notice) {
        self.note_in_history(&notice.reason, &notice.message);
        self.notices.push(notice);
    }

    /// Puts a note in the resource's history alone, unless its log is closed.
    pub fn note_in_history(&mut self, reason: &str, message: &str) {
        if self.life().closed.is_none() {
            self.apply(self.life().notice(Note::new(reason, message), self.now));
        }
    }

    /// Appends all of the records to the log, or none.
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
            // After a refusal, this also undoes the draft.
            (resource.id, resource.life) = stored_parts(store, resource.id);
        }
        Change { occasion, before, resource, records, notices }
    }
}

/// The store's own copies of `id` and of its lifecycle, so that each is in memory only once.
pub(super) fn stored_parts(store: &Store, id: Arc<ResourceId>) -> (Arc<ResourceId>, Arc<Lifecycle>) {
    match store.resource(&id.uid) {
        Some((stored_id, life)) if stored_id == id => (stored_id, life),
        Some((_, life)) => (id, life),
        None => (id, Arc::default()),
    }
}
