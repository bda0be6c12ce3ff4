//! The loop's part in deletions: it passes values between `deletion`, the cluster and the other owners.
//!
//! `clearance` is where a cleanup is blocked, and the functions after it free one. `deletion/mod.rs` has the table
//! of each wait with what ends it. Then come handovers, objects that have gone, and Secrets.

use std::sync::Arc;

use super::Engine;
use crate::{
    engine::{
        cluster::{
            Source,
            handover::{HandedOver, Handover},
        },
        config::KindId,
        deletion::orphans,
        model::{
            change::{Notice, Resource, Uid},
            clearance::Clearance,
        },
        resources::Departure,
    },
    failure::Failure,
    lifecycle::{Edge, Fact, Input, Lifecycle, Reason, Target},
    store::ResourceId,
    text::clean,
};

impl Engine {
    /// Does all that `deletion` has made due.
    pub(super) fn check_deletions(&mut self) {
        self.wake_relieved();
        self.check_secrets();
        while let Some(kind) = self.deletion.uninstalls.next(self.now) {
            self.calls.ask_if_uninstalled(kind, self.parts.config.kind(kind).target.clone());
        }
        if self.deletion.guard.next_deadline().is_some_and(|due| due <= self.now) {
            if self.watches.has_begun() {
                self.record_mass_deletions();
            } else {
                self.deletion.guard.put_off(self.now);
            }
        }
        while let Some(handover) = self.deletion.orphans.next(self.now) {
            self.hand_over(handover);
        }
    }

    /// Whether the cleanup of a deleted object may run. None until it is known whether its CRD is deleted,
    /// and the attempt's request is then parked.
    pub(super) fn clearance(&mut self, uid: &Uid) -> Option<Result<Clearance, Failure>> {
        let resource = self.resources.get(uid)?;
        if let Err(failure) = self.deletion.uninstalls.verdict(resource)? {
            return Some(Err(failure));
        }
        if let Some(wait) = self.deletion.wait(resource, self.watch_hiding_users(resource), self.now) {
            return Some(Ok(Clearance::Wait(wait)));
        }
        // This is the last moment at which the guard can stop the cleanup, so its count must be up to date.
        if self.deletion.guard.is_pending(uid) {
            self.record_mass_deletions();
        }
        // The resource is read again, since that count may have marked it.
        let is_mass_deletion = self.resources.get(uid)?.life.gated.mass_deletion;
        Some(Ok(Clearance::Go { is_mass_deletion }))
    }

    /// A watch that could show a user of `resource`, and has not been listed.
    fn watch_hiding_users(&self, resource: &Resource) -> Option<&Target> {
        self.watches.unlisted(self.deletion.users.namespace_of_users(resource))
    }

    /// Marks each pending deletion that is part of a burst. The mark is in the log and the checkpoint, so it
    /// outlasts the burst.
    fn record_mass_deletions(&mut self) {
        for uid in self.deletion.guard.take_mass_deletions(self.now) {
            self.record(&uid, vec![Fact::MassDeletion]);
        }
    }

    /// Takes the answer to whether a kind's CRD is deleted, which frees the attempts that are parked on it.
    pub(super) fn on_uninstalled(&mut self, kind: KindId, answer: Result<bool, Failure>) {
        // These logs are closed first, which ends their parked attempts before they can be cleared to clean up.
        for uid in self.deletion.uninstalls.answered(kind, answer, self.now) {
            let change = self.resources.uninstall(&uid, self.now);
            self.broadcast_all(change);
        }
        self.serve_parked();
    }

    /// Wakes each deleted resource that has lost a user.
    fn wake_relieved(&mut self) {
        while let Some(uid) = self.deletion.users.next_relieved() {
            let is_still_in_use =
                self.resources.get(&uid).is_some_and(|resource| self.deletion.users.is_in_use(resource));
            if is_still_in_use {
                // Only its message changes, which can wait for the wake limit.
                self.wakes.ask(uid, Reason::Related);
            } else {
                // Its last user has gone. The wake goes straight to the lifecycle, so that the limit cannot put it off.
                self.give(&uid, Input::Wake(Reason::Related));
            }
            self.deliver_wakes();
        }
    }

    /// Wakes each deleted resource whose wait for users is not as its status says, once a watch has answered.
    /// That watch may have hidden users, or a user may have gone while the operator was down, with no event.
    pub(super) fn recount_users(&mut self) {
        // Until then, a deletion would only be told that some other watch has yet to answer.
        if !self.watches.has_begun() {
            return;
        }
        let deleted = self.deletion.users.deleted().filter_map(|uid| self.resources.get(uid));
        let outdated: Vec<Uid> = deleted
            .filter(|resource| self.deletion.is_wait_outdated(resource, self.watch_hiding_users(resource)))
            .map(|resource| resource.uid.clone())
            .collect();
        for uid in outdated {
            self.wakes.ask(uid, Reason::Related);
        }
    }

    /// Starts a handover. If its object is still there, the children to release are found first.
    fn hand_over(&mut self, mut handover: Handover) {
        if let Some(resource) = self.resources.get(&handover.object.uid) {
            let uid = resource.uid.clone();
            // An object that is still there is in the namespace that it always was in.
            handover.existed_at = None;
            // The children of any other kind can be made again, and are left to garbage collection.
            if self.parts.config.kind(resource.kind).options.holds_data() {
                match self.watches.owned_by(resource) {
                    Some(Ok(owned)) => {
                        handover.children = resource.life.children().cloned().chain(owned).collect();
                    }
                    Some(Err(failure)) => {
                        self.on_handed_over(&uid, Err(failure));
                        return;
                    }
                    None => {
                        // The list of children is on its way, so this is tried again with no warning.
                        self.deletion.orphans.failed(&uid, self.now);
                        return;
                    }
                }
            }
        }
        self.calls.hand_over(handover, self.parts.store.commit());
    }

    /// Takes the result of a handover. Unless it has failed, the object's finalizer may now be removed.
    pub(super) fn on_handed_over(&mut self, uid: &Uid, answer: Result<HandedOver, Failure>) {
        match answer {
            Ok(handed_over) => {
                let object = self.deletion.orphans.done(uid);
                if let Some(object) = object
                    && let HandedOver::WithoutRecord(refusal) = handed_over
                {
                    let what = "its orphan is only in history, so a new object will not inherit it by itself";
                    self.warn_of_handover(&object, "OrphanNotRecorded", what, &refusal);
                }
                let change = self.resources.handed_over(uid, self.now);
                self.broadcast_all(change);
                // A new object of the same name may be waiting for the record.
                self.serve_parked();
            }
            Err(failure) => {
                if let Some(object) = self.deletion.orphans.failed(uid, self.now) {
                    let what = "it cannot go until its children are released and its orphan is recorded";
                    self.warn_of_handover(&object, "HandoverFailed", what, &failure);
                }
            }
        }
    }

    /// Logs `what` has gone wrong, and posts it as an Event if the object is still there.
    fn warn_of_handover(&mut self, object: &ResourceId, reason: &str, what: &str, failure: &Failure) {
        let why = clean(&self.parts.config.redactor.redact(failure.message()), 512);
        let message = format!("{what}: {why}");
        tracing::warn!(resource = %object, "{message}");
        if let Some(resource) = self.resources.get(&object.uid) {
            let notice = Notice::warning(reason, message);
            self.publish.notice(&resource.id, &resource.source, &resource.commit, &notice, self.now);
        }
    }

    /// Closes the log of an object that a watch has lost, once it is known whether the object has gone.
    pub(super) fn on_departure(&mut self, departure: Departure) {
        let may_have_left_selector = departure.source.labels.is_some();
        if may_have_left_selector {
            self.calls.probe(departure);
        } else {
            let exists = false;
            self.close_departed(&departure, exists);
        }
    }

    /// Closes a departed object's log, and sees to any orphan. `exists` says that it has only left the selector.
    pub(super) fn close_departed(&mut self, departure: &Departure, exists: bool) {
        let Some(life) = self.resources.close(departure, exists, self.now) else { return };
        self.deletion.orphans.departed(&departure.id, &life, departure.existed_at, self.now);
        self.report_orphan(&departure.id, &departure.source, &life);
    }

    /// Logs, counts and posts the orphan that a closed log has left, if there is one that nobody asked for.
    pub(super) fn report_orphan(&mut self, id: &Arc<ResourceId>, source: &Source, life: &Lifecycle) {
        let Some(message) = orphans::warning(id, life) else { return };
        tracing::warn!("{}", clean(&message, 4096));
        self.meter.orphaned(&id.kind);
        let notice = Notice::warning("Orphaned", message);
        self.publish.notice(id, source, &self.parts.store.commit(), &notice, self.now);
    }

    /// Looks for Secrets with this operator's finalizer. After a lost disk, or on a copy of a Secret, no log
    /// knows of it, and nothing else would remove it.
    pub(super) fn list_protected_secrets(&mut self) {
        let own = self.deletion.secrets.finalizers();
        if own.is_empty() {
            return;
        }
        let namespaces = &self.parts.config.namespaces;
        if namespaces.is_empty() {
            self.calls.list_protected_secrets(own.clone(), None);
        }
        for namespace in namespaces {
            self.calls.list_protected_secrets(own.clone(), Some(namespace.as_str()));
        }
    }

    /// Adds or removes the finalizer of each Secret that needs it.
    pub(super) fn check_secrets(&mut self) {
        let secrets = &mut self.deletion.secrets;
        while let Some(secret) = secrets.next(self.now) {
            // A Secret with no user gets no watch for this. Its finalizer can be removed without one.
            if secrets.is_used(&secret) {
                self.watches.need(&secret);
            }
            let reading = self.watches.read(&Edge { target: secret.clone(), ..Edge::default() });
            // Only an object of the Secret's own namespace can be its user.
            let knows_users = self.watches.unlisted(secret.namespace.as_deref()).is_none();
            if let Some(edit) = secrets.decide(&secret, &reading, knows_users, self.now) {
                self.calls.edit_secret_finalizer(secrets.finalizers().clone(), secret, edit);
            }
        }
    }
}
