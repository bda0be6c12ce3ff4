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

/// The least length of a remembered value that counts as an id. A shorter one would match too much of a message.
const MIN_ID: usize = 8;
/// A refusal that nothing explains shows as Stalled once it has come back for this long.
const STUBBORN: Duration = Duration::from_secs(180);

/// All that is needed to turn one attempt's result into what is stored.
pub(super) struct Conclusion<'a> {
    pub config: &'a Config,
    pub resource: &'a Resource,
    /// The secrets that this attempt has met, which are hidden along with the operator's.
    pub secrets: &'a Redactor,
    /// What the attempt has read. A wait for a dependency names one of these by its index.
    pub edges: &'a [Edge],
    pub now: Timestamp,
}

impl Conclusion<'_> {
    pub fn of(&self, result: Result<Progress, Failure>) -> AttemptResult {
        match result {
            Ok(progress) => self.of_progress(progress),
            Err(failure) => self.as_wait(&failure).unwrap_or_else(|| self.of_failure(failure)),
        }
    }

    fn of_progress(&self, progress: Progress) -> AttemptResult {
        match progress {
            Progress::Ready => AttemptResult::Ready { recheck: None },
            Progress::ReadyFor(wait) => AttemptResult::Ready { recheck: Some(wait) },
            Progress::InProgress { reason, message, poll } => {
                AttemptResult::InProgress { note: self.note(&reason, &message), poll }
            }
            Progress::Held { reason, message, poll } => {
                AttemptResult::InProgress { note: Note { held: true, ..self.note(&reason, &message) }, poll }
            }
        }
    }

    /// The wait that `failure` stands for, if it is one. The gate and `require` end an attempt with a
    /// `Failure`, so that `?` works, though nothing has failed.
    fn as_wait(&self, failure: &Failure) -> Option<AttemptResult> {
        let is_deleting = self.resource.life.deleting;
        let note = || self.note(failure.code().unwrap_or_default(), failure.message());
        if failure.0.is_stopped_by_gate {
            // What the gate has stopped is then the cleanup, so it is the deletion that is blocked.
            return Some(AttemptResult::AwaitingApproval { note: Note { held: is_deleting, ..note() } });
        }
        // A cleanup never waits for a dependency, so there a missing one is a failure like any other.
        if is_deleting {
            return None;
        }
        let edge = self.edges.get(failure.0.waits_on?)?;
        Some(AttemptResult::Waiting { on: Box::new(edge.target.clone()), note: note() })
    }

    fn of_failure(&self, failure: Failure) -> AttemptResult {
        let failure = self.classify(failure);
        let mut cause = Box::new(Cause::new(&failure, self.now, &self.own_names(), |raw| self.redact(raw)));
        if let Some(last) = self.resource.life.latest_failure() {
            if self.is_repeat_with_other_ids(last, &cause) {
                cause.fingerprint.clone_from(&last.fingerprint);
            }
            // This comes second, since it compares the fingerprints.
            if self.is_stubborn(last, &cause, failure.http_status()) {
                cause.handling = Handling::Stubborn;
            }
        }
        tracing::debug!(class = %cause.class, code = cause.code, request_id = cause.request_id, "failed: {}", cause.message);
        AttemptResult::Failed {
            cause,
            hint: failure.retry_after(self.now),
            operator_version: self.config.version.clone(),
        }
    }

    /// Applies the kind's rules, and then the operator's.
    fn classify(&self, failure: Failure) -> Failure {
        let own_rules = &self.config.kind(self.resource.kind).options.rules;
        let failure = failure.with_rules(own_rules.iter().chain(&self.config.rules));
        // Throttled would stop every attempt in the scope. A scope is the cloud's, and this 429 is not.
        if failure.0.from_api_server && failure.class() == Class::Throttled {
            return failure.with_class(Class::Transient);
        }
        failure
    }

    /// The resource's own ids and name. A fingerprint leaves them out, so that one cause has one fingerprint
    /// on every resource.
    fn own_names(&self) -> Vec<&str> {
        let Resource { id, life, .. } = self.resource;
        let values = life.remembered.values().map(String::as_str).chain(life.outside_id());
        let ids = values.filter(|value| value.len() >= MIN_ID);
        ids.chain([id.uid.as_str(), id.name.as_str()]).collect()
    }

    /// Whether `cause` is the `last` one again, with a new id in its message that the fingerprint has not
    /// recognised as one. Only two failures side by side can show that.
    fn is_repeat_with_other_ids(&self, last: &Cause, cause: &Cause) -> bool {
        let life = &self.resource.life;
        let is_alike = (last.class, &last.code, &last.step) == (cause.class, &cause.code, &cause.step);
        let looks_new = !last.repeats(cause) && last.message != cause.message;
        if !is_alike || !looks_new {
            return false;
        }
        // After a dependency has changed, the other id may be that dependency's, in a cause that is really new.
        if life.episode.dependency_changed {
            return false;
        }
        // An id that the object itself contains means something, so a change of it makes another cause.
        let mut object = self.resource.object.whole();
        if let Some(status) = object.data.get_mut("status").and_then(|status| status.as_object_mut()) {
            // These quote the last message, and with it all of its ids.
            status.remove("lifecycle");
            status.remove("conditions");
        }
        let known = format!("{} {:?} {:?}", object.data, life.remembered, life.outside_id());
        differ_only_in_ids(&last.message, &cause.message, |token| known.contains(token))
    }

    /// Whether `cause` is a refusal that no rule explains, and that has kept coming back.
    fn is_stubborn(&self, last: &Cause, cause: &Cause, http_status: Option<u16>) -> bool {
        let is_unexplained = cause.class == Class::Unknown && cause.handling == Handling::ByClass;
        let is_refusal = matches!(http_status, Some(400 | 422));
        let has_recurred = last.repeats(cause) && last.count >= 2;
        let has_lasted = elapsed(last.first_seen, self.now) >= STUBBORN;
        is_unexplained && is_refusal && has_recurred && has_lasted
    }

    fn redact(&self, raw: &str) -> String {
        self.config.redactor.redact_with(self.secrets, raw)
    }

    fn note(&self, reason: &str, message: &str) -> Note {
        // The first cut only bounds the work of redacting. The real one comes last, so that a secret which
        // lies across it is hidden whole.
        let redacted = self.redact(&text::cut(message, 32 * MAX_NOTE));
        Note {
            reason: reason_from(&self.redact(reason)).unwrap_or_else(|| "InProgress".into()),
            message: text::clean(&redacted, MAX_NOTE),
            held: false,
        }
    }
}
