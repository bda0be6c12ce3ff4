//! The stored types of format 1. They are frozen: bincode keeps no names, so a change of order or
//! type here needs a new format and a step under `migrations/`.
//!
//! Each mirrors the live type of its name. `store` converts from that, and gives None for what this format
//! cannot express, which `v2` then stores by name. `load` converts back, and gives None for an impossible value.

use bincode::{Decode, Encode};
use jiff::Timestamp;

use super::ResourceId;
use crate::{
    failure::{Class, Handling},
    lifecycle::{self as live, Closure, Reason, Verdict},
};

/// Milliseconds since 1970.
type Time = i64;

// A value is stored as its position in one of these lists.
const CLASSES: &[Class] = {
    use Class::{Aftermath, Auth, Conflict, Dependency, Invalid, Quota, Throttled, Transient, Unknown};
    &[Transient, Throttled, Dependency, Quota, Conflict, Auth, Invalid, Aftermath, Unknown]
};
/// The reasons of format 1. Add nothing: `v2` stores any later reason by its name.
const REASONS: &[Reason] = &[
    Reason::Spec,
    Reason::Manual,
    Reason::Dependency,
    Reason::Related,
    Reason::Metadata,
    Reason::Notified,
    Reason::Sibling,
    Reason::SharedCause,
    Reason::OperatorVersion,
    Reason::Unpublished,
    Reason::Resync,
];
const HANDLINGS: &[Handling] = &[Handling::ByClass, Handling::Terminal, Handling::UntilEdited];
const VERDICTS: &[Verdict] = &[Verdict::Tolerate, Verdict::Retry, Verdict::Terminal];
const CLOSURES: &[Closure] = &[Closure::Cleaned, Closure::Abandoned, Closure::Deleted, Closure::Left];

/// A resource's group, kind, namespace, name and UID.
#[derive(Encode, Decode)]
pub(super) struct Header(String, String, Option<String>, String, String);

/// An event and its time. Its sequence number is in the key.
#[derive(Encode, Decode)]
pub(super) struct Record(Time, Fact);

/// An event. [`Record::load`] names each field.
#[derive(Encode, Decode)]
#[expect(clippy::large_enum_variant, reason = "it lives only while it is encoded or decoded")]
enum Fact {
    Observed(i64),
    Rearmed(usize, i64, Option<String>),
    DeletionRequested(i64),
    Paused,
    Resumed,
    Started(u64),
    Remembered(String, Option<String>),
    Finished(u64, Report, Ending),
    Interrupted(u64),
    Rescheduled(Option<Time>, Option<Time>),
    /// A snapshot is the JSON of the lifecycle, which is a stored format already.
    Restored(Option<(String, u64)>, String),
    Trimmed(String),
    Closed(usize),
}

/// How an attempt ended. [`Ending::load`] names each field.
#[derive(Encode, Decode)]
enum Ending {
    Succeeded(Option<u64>, Option<Time>),
    InProgress(String, String, Time),
    Waiting(Target, String, String, Time),
    Failed(Cause, usize, Option<Time>, Option<Time>, Option<String>),
}

#[derive(Encode, Decode)]
struct Report {
    /// Each edge's target, its fields, whether it is required, and its version.
    edges: Vec<(Target, Vec<String>, bool, u64)>,
    metadata_version: u64,
    related_version: u64,
    scope: String,
    passed: Vec<String>,
    forgotten: Vec<String>,
    status_changed: bool,
}

/// An API version, kind, plural, namespace, name and selector.
#[derive(Encode, Decode)]
struct Target(String, String, String, Option<String>, Option<String>, Option<String>);

/// One occurrence of a failure. Its count and its first time follow from the log.
#[derive(Encode, Decode)]
struct Cause {
    class: usize,
    code: Option<String>,
    message: String,
    request_id: Option<String>,
    seen: Time,
    fingerprint: String,
    step: Option<String>,
    unanswered: bool,
    handling: usize,
}

fn position<T: PartialEq>(list: &[T], value: &T) -> Option<usize> {
    list.iter().position(|known| known == value)
}

fn time(millis: Time) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis).ok()
}

/// The outer None is an impossible time, and the inner one is no time.
fn optional_time(millis: Option<Time>) -> Option<Option<Timestamp>> {
    match millis {
        Some(millis) => time(millis).map(Some),
        None => Some(None),
    }
}

fn millis(time: Option<Timestamp>) -> Option<Time> {
    time.map(Timestamp::as_millisecond)
}

impl Header {
    pub fn store(id: &ResourceId) -> Self {
        Self(id.group.clone(), id.kind.clone(), id.namespace.clone(), id.name.clone(), id.uid.clone())
    }

    pub fn load(self) -> ResourceId {
        ResourceId { group: self.0, kind: self.1, namespace: self.2, name: self.3, uid: self.4 }
    }
}

impl Record {
    /// The stored form of a record. None for an event that this format does not know.
    pub fn store(record: &live::Record) -> Option<Self> {
        use live::Fact as Live;
        let fact = match record.event.0.clone() {
            Live::Observed { generation } => Fact::Observed(generation),
            Live::Rearmed { reason, generation, token } => {
                Fact::Rearmed(position(REASONS, &reason)?, generation, token)
            }
            Live::DeletionRequested { generation } => Fact::DeletionRequested(generation),
            Live::Paused => Fact::Paused,
            Live::Resumed => Fact::Resumed,
            Live::Started { attempt } => Fact::Started(attempt),
            Live::Remembered { key, value } => Fact::Remembered(key, value),
            Live::Finished { attempt, report, ending } => {
                Fact::Finished(attempt, Report::store(report), Ending::store(ending)?)
            }
            Live::Interrupted { attempt } => Fact::Interrupted(attempt),
            Live::Rescheduled { next, held_until } => Fact::Rescheduled(millis(next), millis(held_until)),
            Live::Restored { origin, snapshot } => {
                Fact::Restored(origin.map(|o| (o.store, o.sequence)), serde_json::to_string(&snapshot).ok()?)
            }
            Live::Trimmed { snapshot } => Fact::Trimmed(serde_json::to_string(&snapshot).ok()?),
            Live::Closed { closure } => Fact::Closed(position(CLOSURES, &closure)?),
            _ => return None,
        };
        Some(Self(record.at.as_millisecond(), fact))
    }

    pub fn load(self, sequence: u64) -> Option<live::Record> {
        use live::Fact as Live;
        let fact = match self.1 {
            Fact::Observed(generation) => Live::Observed { generation },
            Fact::Rearmed(reason, generation, token) => {
                Live::Rearmed { reason: *REASONS.get(reason)?, generation, token }
            }
            Fact::DeletionRequested(generation) => Live::DeletionRequested { generation },
            Fact::Paused => Live::Paused,
            Fact::Resumed => Live::Resumed,
            Fact::Started(attempt) => Live::Started { attempt },
            Fact::Remembered(key, value) => Live::Remembered { key, value },
            Fact::Finished(attempt, report, ending) => {
                Live::Finished { attempt, report: report.load(), ending: ending.load()? }
            }
            Fact::Interrupted(attempt) => Live::Interrupted { attempt },
            Fact::Rescheduled(next, held_until) => {
                Live::Rescheduled { next: optional_time(next)?, held_until: optional_time(held_until)? }
            }
            Fact::Restored(origin, snapshot) => Live::Restored {
                origin: origin.map(|(store, sequence)| live::Origin { store, sequence }),
                snapshot: serde_json::from_str(&snapshot).ok()?,
            },
            Fact::Trimmed(snapshot) => Live::Trimmed { snapshot: serde_json::from_str(&snapshot).ok()? },
            Fact::Closed(closure) => Live::Closed { closure: *CLOSURES.get(closure)? },
        };
        Some(live::Record { sequence, at: time(self.0)?, event: live::Event(fact) })
    }
}

impl Ending {
    fn store(ending: live::Ending) -> Option<Self> {
        use live::Ending as Live;
        Some(match ending {
            Live::Succeeded { recheck_ms, next } => Self::Succeeded(recheck_ms, millis(next)),
            // This format has no place for that flag.
            Live::InProgress { note, .. } if note.held => return None,
            Live::AwaitingApproval { .. } => return None,
            Live::InProgress { note, next } => {
                Self::InProgress(note.reason, note.message, next.as_millisecond())
            }
            Live::Waiting { on, note, next } => {
                Self::Waiting(Target::store(on), note.reason, note.message, next.as_millisecond())
            }
            Live::Failed { cause, verdict, next, held_until, operator_version } => Self::Failed(
                Cause::store(*cause)?,
                position(VERDICTS, &verdict)?,
                millis(next),
                millis(held_until),
                operator_version,
            ),
        })
    }

    fn load(self) -> Option<live::Ending> {
        use live::{Ending as Live, Note};
        Some(match self {
            Self::Succeeded(recheck_ms, next) => Live::Succeeded { recheck_ms, next: optional_time(next)? },
            Self::InProgress(reason, message, next) => {
                Live::InProgress { note: Note::new(reason, message), next: time(next)? }
            }
            Self::Waiting(on, reason, message, next) => {
                Live::Waiting { on: on.load(), note: Note::new(reason, message), next: time(next)? }
            }
            Self::Failed(cause, verdict, next, held_until, operator_version) => Live::Failed {
                cause: Box::new(cause.load()?),
                verdict: *VERDICTS.get(verdict)?,
                next: optional_time(next)?,
                held_until: optional_time(held_until)?,
                operator_version,
            },
        })
    }
}

impl Report {
    /// The stored form of a report. The patterns name each field, so that a new one cannot be left out unnoticed.
    /// The two that they pass over are stored by `v2`, as tagged numbers.
    fn store(live::Report { inputs, passed, forgotten, status_changed, finalizer: _ }: live::Report) -> Self {
        let live::Inputs { edges, metadata_version, related_version, scope, spec_version: _ } = inputs;
        let edges = edges.into_iter().map(|e| (Target::store(e.target), e.fields, e.required, e.version));
        Self {
            edges: edges.collect(),
            metadata_version,
            related_version,
            scope,
            passed,
            forgotten,
            status_changed,
        }
    }

    fn load(self) -> live::Report {
        let Self { edges, metadata_version, related_version, scope, passed, forgotten, status_changed } =
            self;
        let edges = edges.into_iter().map(|(target, fields, required, version)| live::Edge {
            target: target.load(),
            fields,
            required,
            version,
        });
        let inputs = live::Inputs {
            edges: edges.collect(),
            metadata_version,
            related_version,
            scope,
            spec_version: 0,
        };
        live::Report { inputs, passed, forgotten, status_changed, finalizer: false }
    }
}

impl Target {
    fn store(target: live::Target) -> Self {
        Self(target.api_version, target.kind, target.plural, target.namespace, target.name, target.selector)
    }

    fn load(self) -> live::Target {
        let Self(api_version, kind, plural, namespace, name, selector) = self;
        live::Target { api_version, kind, plural, namespace, name, selector }
    }
}

impl Cause {
    fn store(cause: live::Cause) -> Option<Self> {
        Some(Self {
            class: position(CLASSES, &cause.class)?,
            code: cause.code,
            message: cause.message,
            request_id: cause.request_id,
            seen: cause.last_seen.as_millisecond(),
            fingerprint: cause.fingerprint,
            step: cause.step,
            unanswered: cause.unanswered,
            handling: position(HANDLINGS, &cause.handling)?,
        })
    }

    fn load(self) -> Option<live::Cause> {
        Some(live::Cause {
            class: *CLASSES.get(self.class)?,
            code: self.code,
            message: self.message,
            request_id: self.request_id,
            count: 1,
            first_seen: time(self.seen)?,
            last_seen: time(self.seen)?,
            fingerprint: self.fingerprint,
            step: self.step,
            unanswered: self.unanswered,
            handling: *HANDLINGS.get(self.handling)?,
        })
    }
}
