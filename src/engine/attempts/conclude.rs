//! From what an attempt returned to what is stored: classified, redacted and bounded.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    author::Progress,
    engine::{config::Config, model::change::Resource},
    failure::{Class, Failure, Handling, Redactor, differ_only_in_ids},
    lifecycle::{AttemptResult, Cause, Edge, Note, time::elapsed},
    status::{conditions::reason_from, limits::MAX_NOTE},
    text,
};

/// A shorter remembered value is no id, and would match too much of a message.
const MIN_ID: usize = 8;
/// A refusal that nothing explains shows as Stalled once it has come back for this long.
const STUBBORN: Duration = Duration::from_secs(180);

pub(super) struct Conclusion<'a> {
    pub config: &'a Config,
    pub resource: &'a Resource,
    pub secrets: &'a Redactor,
    pub edges: &'a [Edge],
    pub now: Timestamp,
}

impl Conclusion<'_> {
    pub fn of(&self, result: Result<Progress, Failure>) -> AttemptResult {
        let failure = match result {
            Ok(progress) => {
                return match progress {
                    Progress::Ready => AttemptResult::Ready { recheck: None },
                    Progress::ReadyFor(wait) => AttemptResult::Ready { recheck: Some(wait) },
                    Progress::InProgress { reason, message, poll } => {
                        AttemptResult::InProgress { note: self.note(&reason, &message), poll }
                    }
                    Progress::Held { reason, message, poll } => AttemptResult::InProgress {
                        note: Note { held: true, ..self.note(&reason, &message) },
                        poll,
                    },
                };
            }
            Err(failure) => failure,
        };
        let (config, Resource { id, life, kind, .. }) = (self.config, self.resource);
        if failure.0.is_held {
            let note = Note {
                held: life.deleting,
                ..self.note(failure.code().unwrap_or_default(), failure.message())
            };
            return AttemptResult::AwaitingApproval { note };
        }
        if let Some(edge) =
            failure.0.waits_on.and_then(|index| self.edges.get(index)).filter(|_| !life.deleting)
        {
            let note = self.note(failure.code().unwrap_or_default(), failure.message());
            return AttemptResult::Waiting { on: Box::new(edge.target.clone()), note };
        }
        let mut failure = failure.with_rules(config.kind(*kind).options.rules.iter().chain(&config.rules));
        // A throttle holds the scope, which is the cloud's.
        if failure.0.from_api_server && failure.class() == Class::Throttled {
            failure = failure.with_class(Class::Transient);
        }
        let ids = life.remembered.values().map(String::as_str).chain(life.outside_id());
        let ids = ids.filter(|value| value.len() >= MIN_ID);
        let own_names: Vec<_> = ids.chain([id.uid.as_str(), &id.name]).collect();
        let mut cause = Box::new(Cause::new(&failure, self.now, &own_names, |raw| self.redact(raw)));
        self.learn(&mut cause, failure.http_status());
        tracing::debug!(class = %cause.class, code = cause.code, request_id = cause.request_id, "failed: {}", cause.message);
        AttemptResult::Failed {
            cause,
            hint: failure.retry_after(self.now),
            operator_version: config.version.clone(),
        }
    }

    /// What only the failure before it can show.
    fn learn(&self, cause: &mut Cause, status: Option<u16>) {
        let life = &self.resource.life;
        let Some(last) = life.latest_failure() else { return };
        let is_alike = (last.class, &last.code, &last.step) == (cause.class, &cause.code, &cause.step);
        if is_alike
            && !last.repeats(cause)
            && !life.episode.dependency_changed
            && last.message != cause.message
        {
            let mut object = self.resource.object.whole();
            // These quote the last message.
            for own in ["lifecycle", "conditions"] {
                object.data.get_mut("status").and_then(|status| status.as_object_mut()?.remove(own));
            }
            let held = format!("{} {:?} {:?}", object.data, life.remembered, life.outside_id());
            if differ_only_in_ids(&last.message, &cause.message, |token| held.contains(token)) {
                cause.fingerprint.clone_from(&last.fingerprint);
            }
        }
        if (cause.class, cause.handling) == (Class::Unknown, Handling::ByClass)
            && matches!(status, Some(400 | 422))
            && last.repeats(cause)
            && last.count >= 2
            && elapsed(last.first_seen, self.now) >= STUBBORN
        {
            cause.handling = Handling::Stubborn;
        }
    }

    fn redact(&self, raw: &str) -> String {
        self.config.redactor.redact_with(self.secrets, raw)
    }

    fn note(&self, reason: &str, message: &str) -> Note {
        Note {
            reason: reason_from(&self.redact(reason)).unwrap_or_else(|| "InProgress".into()),
            message: text::clean(&self.redact(&text::cut(message, 32 * MAX_NOTE)), MAX_NOTE),
            held: false,
        }
    }
}
