//! Takes the cluster's answer to a write: it has passed, is tried again, or counts as refused.

use jiff::Timestamp;
use kube::ResourceExt;

use super::{LOG_TARGET, Publish, cluster_events, pending::Sent};
use crate::{
    annotations::IDENTITY,
    author::Packed,
    engine::{
        cluster::{ClusterEvent, Part, refusal},
        model::{
            change::{Notice, Resource},
            write::Written,
        },
    },
    failure::Failure,
    status::published::Stamp,
    text::{clean, digest},
};

/// An error that may pass counts as a refusal once it has come this often in a row.
const PERSISTENT: u32 = 6;

/// How a write went, where that matters to more than the object.
#[derive(Debug, PartialEq)]
pub(in crate::engine) enum Report {
    /// It is tried again, with backoff.
    Failed,
    /// The same, and it is to be shown as a cause.
    Refused(Failure),
    /// What had failed has passed.
    Accepted,
}

impl Publish {
    /// Takes the answer to a write. `resource` is as it was before the answer, and none if it has gone.
    pub fn written(
        &mut self,
        resource: Option<&Resource>,
        written: &Written,
        now: Timestamp,
    ) -> Option<Report> {
        debug_assert!(self.in_flight > 0, "each answer is to a write in flight");
        self.in_flight -= 1;
        let resource = resource?;
        let sent = self.pending_writes.get_mut(&resource.uid)?.in_flight.take()?;

        // The cluster can accept a write and not keep it.
        let failure = match (&written.failure, written.object.as_ref()) {
            (Some(failure), _) => Some(failure.clone()),
            (None, Some(object)) if sent.part == Part::Metadata => {
                self.metadata_not_kept(resource, &sent, object)
            }
            (None, Some(object)) => {
                self.warn_if_checkpoint_pruned(resource, object, now);
                None
            }
            (None, None) => None,
        };
        let Some(failure) = failure else { return self.passed(resource, sent, written, now) };

        let pending = self.enqueue(&resource.uid);
        let knows_newer_version = failure.http_status() == Some(409) && written.object.is_some();
        if knows_newer_version && pending.may_retry_conflict() {
            pending.retry_conflict(sent);
            return None;
        }
        Some(self.failed(resource, sent, &failure, now))
    }

    fn passed(
        &mut self,
        resource: &Resource,
        sent: Sent,
        written: &Written,
        now: Timestamp,
    ) -> Option<Report> {
        // The watch may have brought the new version already, so the answer is compared with the patch's own basis.
        let had_no_effect = match (&sent.patch, &written.object) {
            (Some(patch), Some(object)) if sent.part == Part::Status => {
                patch["metadata"]["resourceVersion"].as_str() == object.resource_version()
            }
            _ => false,
        };
        // More may have become due while the write was in flight.
        let pending = self.enqueue(&resource.uid);
        pending.without_effect = if had_no_effect { sent.patch.clone() } else { None };
        let ends_failures = pending.accept(sent, now);
        ends_failures.then_some(Report::Accepted)
    }

    /// Has a failed write tried again, and tells people of it if it is firm or persists.
    fn failed(&mut self, resource: &Resource, sent: Sent, answer: &Failure, now: Timestamp) -> Report {
        let Sent { part, is_reduced, .. } = sent;
        let count = self.enqueue(&resource.uid).reject(sent, answer, now);
        let refusal = refusal::failure(part, answer);
        let message = self.renderer.config.redactor.redact(refusal.message());
        tracing::warn!(target: LOG_TARGET, resource = %resource.id, "{}: trying again", clean(&message, 1024));
        let is_firm = refusal::is_firm(answer);
        if !is_firm && count < PERSISTENT {
            return Report::Failed;
        }

        let warning = Notice::warning(refusal::code(part), message);
        let cluster_event = ClusterEvent {
            // With no message in the key, all refusals of this part are one Event with a count.
            key: digest([&resource.id.uid, refusal::code(part)]),
            count,
            ..cluster_events::of_notice(&resource.id, &resource.source, &warning, now)
        };
        self.post(&resource.commit, cluster_event);

        // A cause leads to more attempts, and an API server that fails every status is no reason to try
        // the cloud again. A reduced status comes after a refusal that is the cause already.
        let is_cause = is_firm || part == Part::Metadata;
        if is_cause && !is_reduced { Report::Refused(refusal) } else { Report::Failed }
    }

    /// The failure of a write of the finalizer and the seed, if `object` does not show what was sent.
    fn metadata_not_kept(&self, resource: &Resource, sent: &Sent, object: &Packed) -> Option<Failure> {
        let options = &self.renderer.config.kind(resource.kind).options;
        let object = object.head();
        let has_finalizer = object.finalizers().contains(&options.finalizer);
        let needs_seed = sent.adds_finalizer && options.has_identity();
        let lacks_seed = needs_seed && !object.annotations().contains_key(IDENTITY);
        (has_finalizer != sent.adds_finalizer || lacks_seed).then(|| {
            Failure::invalid("the cluster accepted it and did not keep it, as a mutating webhook can")
        })
    }

    fn warn_if_checkpoint_pruned(&mut self, resource: &Resource, object: &Packed, now: Timestamp) {
        let writes_checkpoint = self.renderer.config.kind(resource.kind).options.checkpoint;
        if writes_checkpoint && Stamp::of(object.status_text()).origin.is_none() {
            let message = "The CRD prunes status.lifecycle. Add it, as an object with x-kubernetes-preserve-unknown-fields: true.";
            tracing::error!(target: LOG_TARGET, resource = %resource.id, "{message}");
            let warning = Notice::warning("CheckpointPruned", message);
            self.notice(&resource.id, &resource.source, &resource.commit, &warning, now);
        }
    }
}
