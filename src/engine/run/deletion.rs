//! The loop's part in deletions: it passes values between `deletion`, the cluster and the other owners.

use std::sync::Arc;

use super::Engine;
use crate::{
    engine::{
        cluster::{Source, handover::Handover},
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
    pub(super) fn check_deletions(&mut self) {
        self.check_users();
        self.check_secrets();
        while let Some(kind) = self.deletion.uninstalls.next(self.now) {
            self.calls.ask_if_uninstalled(kind, self.parts.config.kind(kind).target.clone());
        }
        if self.deletion.guard.next_deadline().is_some_and(|due| due <= self.now) {
            match self.watches.has_begun() {
                true => self.record_mass_deletions(),
                false => self.deletion.guard.put_off(self.now),
            }
        }
        while let Some(handover) = self.deletion.orphans.next(self.now) {
            self.hand_over(handover);
        }
    }

    fn hand_over(&mut self, mut handover: Handover) {
        if let Some(resource) = self.resources.get(&handover.object.uid) {
            let uid = resource.uid.clone();
            handover.existed_at = None;
            if self.parts.config.kind(resource.kind).options.holds_data() {
                match self.watches.owned_by(resource) {
                    Some(Ok(owned)) => {
                        handover.children = resource.life.children().cloned().chain(owned).collect()
                    }
                    Some(Err(failure)) => return self.on_handed_over(&uid, Err(failure)),
                    // The list is on its way, so there is nothing to warn of.
                    None => return drop(self.deletion.orphans.failed(&uid, self.now)),
                }
            }
        }
        self.calls.hand_over(handover, self.parts.store.commit());
    }

    /// The answer to an attempt on a deleted object. None until it is known whether its CRD is deleted.
    pub(super) fn clearance(&mut self, uid: &Uid) -> Option<Result<Clearance, Failure>> {
        let resource = self.resources.get(uid)?;
        if let Err(failure) = self.deletion.uninstalls.verdict(resource)? {
            return Some(Err(failure));
        }
        if let Some(wait) = self.deletion.wait(resource, self.hiding_users_of(resource), self.now) {
            return Some(Ok(Clearance::Wait(wait)));
        }
        // This is the last moment at which the guard can stop it, so the count must be up to date.
        if self.deletion.guard.is_pending(uid) {
            self.record_mass_deletions();
        }
        Some(Ok(Clearance::Go { is_mass_deletion: self.resources.get(uid)?.life.gated.mass_deletion }))
    }

    fn hiding_users_of(&self, resource: &Resource) -> Option<&Target> {
        self.watches.unlisted(self.deletion.users.namespace_of_users(resource))
    }

    /// A watch has had its answer. A user may have gone while the operator was down, with no event.
    pub(super) fn recount_users(&mut self) {
        // Until then, a deletion would only be told that some other watch has yet to answer.
        if !self.watches.has_begun() {
            return;
        }
        let deleted = self.deletion.users.deleted().filter_map(|uid| self.resources.get(uid));
        let changed = deleted.filter(|one| self.deletion.has_other_users(one, self.hiding_users_of(one)));
        for uid in Vec::from_iter(changed.map(|one| one.uid.clone())) {
            self.wakes.ask(uid, Reason::Related);
        }
    }

    fn record_mass_deletions(&mut self) {
        for uid in self.deletion.guard.take_mass_deletions(self.now) {
            self.record(&uid, vec![Fact::MassDeletion]);
        }
    }

    pub(super) fn on_uninstalled(&mut self, kind: KindId, answer: Result<bool, Failure>) {
        for uid in self.deletion.uninstalls.answered(kind, answer, self.now) {
            let change = self.resources.uninstall(&uid, self.now);
            self.spread_all(change);
        }
        self.serve_parked();
    }

    pub(super) fn on_handed_over(&mut self, uid: &Uid, answer: Result<Option<Failure>, Failure>) {
        match answer {
            Ok(refusal) => {
                let object = self.deletion.orphans.done(uid);
                if let Some((object, refusal)) = object.zip(refusal) {
                    let what = "its orphan is only in history, so a new object will not inherit it by itself";
                    self.warn_of_handover(&object, "OrphanNotRecorded", what, &refusal);
                }
                let change = self.resources.handed_over(uid, self.now);
                self.spread_all(change);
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

    fn warn_of_handover(&mut self, object: &ResourceId, reason: &str, what: &str, failure: &Failure) {
        let message =
            format!("{what}: {}", clean(&self.parts.config.redactor.redact(failure.message()), 512));
        tracing::warn!(resource = %object, "{message}");
        if let Some(one) = self.resources.get(&object.uid) {
            self.publish.notice(
                &one.id,
                &one.source,
                &one.commit,
                &Notice::warning(reason, message),
                self.now,
            );
        }
    }

    pub(super) fn depart(&mut self, departure: Departure) {
        match departure.source.labels {
            Some(_) => self.calls.probe(departure),
            None => self.close(&departure, false),
        }
    }

    pub(super) fn close(&mut self, departure: &Departure, exists: bool) {
        let Some(life) = self.resources.close(departure, exists, self.now) else { return };
        self.deletion.orphans.departed(&departure.id, &life, departure.existed_at, self.now);
        self.report_orphan(&departure.id, &departure.source, &life);
    }

    pub(super) fn report_orphan(&mut self, id: &Arc<ResourceId>, source: &Source, life: &Lifecycle) {
        let Some(message) = orphans::warning(id, life) else { return };
        tracing::warn!("{}", clean(&message, 4096));
        self.meter.orphaned(&id.kind);
        let notice = Notice::warning("Orphaned", message);
        self.publish.notice(id, source, &self.parts.store.commit(), &notice, self.now);
    }

    /// The last user frees it at once. The others only change its message, within the wake limit.
    fn check_users(&mut self) {
        while let Some(uid) = self.deletion.users.next_relieved() {
            if self.resources.get(&uid).is_some_and(|resource| self.deletion.users.is_in_use(resource)) {
                self.wakes.ask(uid, Reason::Related);
            } else {
                // Straight to the lifecycle, so that the wake limit cannot put it off.
                self.tell(&uid, Input::Wake(Reason::Related));
            }
            self.wake();
        }
    }

    pub(super) fn find_leftovers(&mut self) {
        let (own, namespaces) = (self.deletion.secrets.finalizers(), &self.parts.config.namespaces);
        let everywhere = namespaces.is_empty().then_some(None);
        for place in
            namespaces.iter().map(|one| Some(one.as_str())).chain(everywhere).filter(|_| !own.is_empty())
        {
            self.calls.find_leftovers(own.clone(), place);
        }
    }

    pub(super) fn check_secrets(&mut self) {
        let secrets = &mut self.deletion.secrets;
        while let Some(secret) = secrets.next(self.now) {
            if secrets.is_used(&secret) {
                self.watches.need(&secret);
            }
            let reading = self.watches.read(&Edge { target: secret.clone(), ..Edge::default() });
            // Only an object of its own namespace can hold a Secret.
            let knows_users = self.watches.unlisted(secret.namespace.as_deref()).is_none();
            if let Some(verb) = secrets.decide(&secret, &reading, knows_users, self.now) {
                self.calls.hold(secrets.finalizers().clone(), secret, verb);
            }
        }
    }
}
