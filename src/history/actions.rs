//! The actions of many resources, from any source: the newest that meet a filter.
//!
//! An action counts at its end, whose event has all of it. One with no end on record counts at its start, since its
//! call may have been made all the same.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    lifecycle::{Fact, Record},
    plan::{Action, Outcome, Trigger, Verb},
    store::ResourceId,
    text::digest,
};

/// One action of one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ActionEntry {
    /// The object whose attempt took it.
    #[serde(flatten)]
    pub resource: Arc<ResourceId>,
    /// When it ended, or with no outcome when it began.
    pub at: Timestamp,
    /// What was done, why, and with which values.
    pub action: Action,
    /// None while it is under way, or if its operator died before it could record one.
    pub outcome: Option<Outcome>,
}

/// Where an action stands in the order of time. It is the same whichever source tells of the action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub at: Timestamp,
    uid_digest: u64,
    sequence: u64,
}

/// An event about an action. Its JSON form is in the archive's index.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ActionEvent {
    pub entry: ActionEntry,
    sequence: u64,
    /// What the start and the end of one action have in common. Later actions use it again.
    number: u32,
}

/// The ends and the starts in some events that lack their other half. Its JSON form is in the archive's index.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LooseEnds {
    starts: Vec<ActionEvent>,
    ends: Vec<ActionEvent>,
}

/// Which actions are wanted. A source can pass over what its other fields rule out, and `keeps` has the last word.
#[cfg_attr(not(feature = "archive"), expect(dead_code, reason = "only an archive's index is asked in parts"))]
pub(crate) struct ActionFilter<'a> {
    pub since: Timestamp,
    pub until: Timestamp,
    /// Only those before this one.
    pub before: Option<Position>,
    pub verb: Option<Verb>,
    pub trigger: Option<Trigger>,
    /// Whether a resource of this kind and namespace can be wanted.
    pub keeps_place: &'a dyn Fn(&ResourceId) -> bool,
    pub keeps: &'a dyn Fn(&ActionEntry) -> bool,
}

/// The newest actions so far that meet a filter, each once.
pub(crate) struct NewestActions<'a> {
    pub filter: ActionFilter<'a>,
    limit: usize,
    found: BTreeMap<Position, ActionEntry>,
}

impl ActionEvent {
    /// None unless the record is the start or the end of an action.
    pub fn of(resource: &Arc<ResourceId>, record: &Record) -> Option<Self> {
        let (Fact::ActionStarted { number, action } | Fact::ActionEnded { number, action, .. }) =
            &record.event.0
        else {
            return None;
        };
        let entry = ActionEntry {
            resource: resource.clone(),
            at: record.at,
            action: action.clone(),
            outcome: record.event.outcome(),
        };
        Some(Self { entry, sequence: record.sequence, number: *number })
    }

    pub fn position(&self) -> Position {
        Position {
            at: self.entry.at,
            uid_digest: digest([&self.entry.resource.uid]),
            sequence: self.sequence,
        }
    }

    fn is_ended_by(&self, end: &Self) -> bool {
        end.number == self.number
            && end.entry.resource.uid == self.entry.resource.uid
            && end.entry.at >= self.entry.at
    }
}

impl LooseEnds {
    /// Takes the next event. Each log's must come in order.
    pub fn follow(&mut self, event: &ActionEvent) {
        if event.entry.outcome.is_none() {
            // After a crash, an event is sent to the archive again.
            self.starts.retain(|start| start.position() != event.position());
            self.starts.push(event.clone());
        } else if let Some(index) = self.starts.iter().rposition(|start| start.is_ended_by(event)) {
            self.starts.swap_remove(index);
        } else {
            self.ends.push(event.clone());
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.starts.extend(other.starts);
        self.ends.extend(other.ends);
    }

    /// The starts that nothing has ended.
    pub fn unended(&self) -> impl Iterator<Item = &ActionEvent> {
        self.starts.iter().filter(|start| !self.ends.iter().any(|end| start.is_ended_by(end)))
    }

    /// Forgets the starts that pass `test`.
    pub fn forget_starts(&mut self, test: impl Fn(&ActionEvent) -> bool) {
        self.starts.retain(|start| !test(start));
    }
}

impl<'a> NewestActions<'a> {
    pub fn new(filter: ActionFilter<'a>, limit: usize) -> Self {
        Self { filter, limit, found: BTreeMap::new() }
    }

    /// Whether an action of this time could still be among the newest. A source is read newest first until it cannot.
    pub fn could_take(&self, at: Timestamp) -> bool {
        let oldest = self.found.keys().next().filter(|_| self.found.len() >= self.limit);
        at >= oldest.map_or(self.filter.since, |oldest| oldest.at)
    }

    pub fn add(&mut self, event: &ActionEvent) {
        let position = event.position();
        let is_in_time =
            position.at <= self.filter.until && self.filter.before.is_none_or(|before| position < before);
        if is_in_time && self.could_take(position.at) && (self.filter.keeps)(&event.entry) {
            self.found.insert(position, event.entry.clone());
            if self.found.len() > self.limit {
                self.found.pop_first();
            }
        }
    }

    /// Adds those of `events` that are ends.
    pub fn add_ended(&mut self, events: impl IntoIterator<Item = ActionEvent>) {
        events.into_iter().filter(|event| event.entry.outcome.is_some()).for_each(|event| self.add(&event));
    }

    pub fn newest_first(self) -> impl Iterator<Item = (Position, ActionEntry)> {
        self.found.into_iter().rev()
    }
}

/// As the cursor of a page.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}", self.at, self.uid_digest, self.sequence)
    }
}

impl FromStr for Position {
    type Err = Box<dyn std::error::Error>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let [at, uid_digest, sequence] = Vec::from_iter(text.split('_'))[..] else {
            return Err("it is no cursor".into());
        };
        Ok(Self { at: at.parse()?, uid_digest: uid_digest.parse()?, sequence: sequence.parse()? })
    }
}
