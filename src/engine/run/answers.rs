//! What the cluster has answered: watch events, and the results of the engine's own calls.

use std::sync::Arc;

use kube::api::DynamicObject;

use super::Engine;
use crate::{
    author::Packed,
    engine::{
        calls::answer::Answer,
        cluster::{Source, WatchEvent, metadata_only, refusal},
        model::{
            change::{Activity, Uid},
            write::Written,
        },
        publish::Report,
        resources::Observation,
        watches::ObjectEvent,
    },
    failure::Failure,
    lifecycle::{Reason, Target},
};

impl Engine {
    pub(super) fn on_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Watch(source, event) => self.on_watch_event(&source, event),
            Answer::Fetched(source, name, answer) => {
                let object_events = self.watches.take_fetched(&source, name, answer);
                self.on_object_events(object_events);
            }
            Answer::Written(uid, source, written) => self.on_written(&uid, &source, written),
            Answer::Posted(is_accepted) => self.publish.outbox.posted(is_accepted),
            Answer::Probed(departure, exists) => self.close_departed(&departure, exists),
            Answer::Uninstalled(kind, answer) => self.on_uninstalled(kind, answer),
            Answer::HandedOver(uid, answer) => {
                self.attempts.note_record_written(self.now);
                self.on_handed_over(&uid, answer);
            }
            Answer::ProtectedSecret(secret) => self.deletion.secrets.track(secret),
            Answer::SecretEdited(secret, answer) => self.on_secret_edited(&secret, answer),
        }
    }

    fn on_watch_event(&mut self, source: &Arc<Source>, event: WatchEvent) {
        // The inbox can still have events of a watch that has been stopped or started anew.
        if !self.watches.is_current(source) {
            return;
        }
        let changes_health =
            matches!(event, WatchEvent::Listed(_) | WatchEvent::Failed(_) | WatchEvent::Resumed);
        let object_events = self.watches.take(source, event, self.now);
        self.on_object_events(object_events);
        if changes_health {
            self.report_health();
        }
    }

    fn on_secret_edited(&mut self, secret: &Target, answer: Result<Option<Box<DynamicObject>>, Failure>) {
        let refusal = self.deletion.secrets.answered(secret, answer.as_ref().err(), self.now);
        if let Some((user, notice)) = refusal {
            self.notice(&user, notice);
        }
        // The cache takes the new version first, so that the reads which waited for the edit see it.
        if let Ok(Some(object)) = answer {
            self.cache_written(secret, &object, None);
        }
        self.serve_parked();
    }

    /// Gives the watches an object as a write has returned it, which is often before they bring it themselves.
    pub(super) fn cache_written(&mut self, target: &Target, object: &DynamicObject, removals: Option<u64>) {
        let object_events = self.watches.take_written(target, object, removals);
        self.on_object_events(object_events);
    }

    fn on_object_events(&mut self, object_events: Vec<ObjectEvent>) {
        for object_event in object_events {
            self.on_object_event(object_event);
        }
    }

    fn on_object_event(&mut self, object_event: ObjectEvent) {
        match object_event {
            ObjectEvent::Present { kind, source, object, went_back } => {
                self.observe(Observation { kind, source, object, went_back });
            }
            ObjectEvent::Gone(uid) => {
                if let Some((change, departure)) = self.resources.remove(&uid, self.now) {
                    self.broadcast(change);
                    self.on_departure(departure);
                }
            }
            ObjectEvent::Listed(source) => {
                for departure in self.resources.unlisted(&source) {
                    self.on_departure(departure);
                }
            }
            ObjectEvent::Fetched => self.serve_parked(),
            ObjectEvent::Changed(source, name, terms) => {
                self.wakes.check_readers(&source.target, &name, &terms);
                if source.target.is_secret() {
                    self.deletion.secrets.check(source.target.at(name.0.as_deref(), Some(&name.1)));
                }
            }
            ObjectEvent::Edited(source, name) => {
                let input = source.target.at(name.0.as_deref(), Some(&name.1));
                for uid in self.wakes.readers_by_name(&input) {
                    if let Some(reader) = self.resources.get(uid) {
                        self.publish.note_edited_input(reader, input.clone());
                    }
                }
            }
            ObjectEvent::WentBack(source, name, terms) => {
                for uid in self.wakes.readers(&source.target, &name, &terms) {
                    self.publish.note_restored_input(&uid);
                    self.on_input_gone_back(&uid, &source.target);
                }
            }
            ObjectEvent::Related(kind, name) => {
                if let Some(uid) = self.resources.named(kind, name) {
                    self.wakes.check(uid.clone());
                }
            }
            ObjectEvent::Answered { source, has_relations } => {
                // Until this list, no resource's related objects could be compared with what it had seen.
                if has_relations {
                    self.wakes.check_all();
                }
                self.on_watch_answered(&source);
            }
        }
    }

    /// Takes in a version of a managed object.
    fn observe(&mut self, observation: Observation) {
        // This comes first, since whether a kind has a cleanup decides whether it has an identity and users.
        if self.attempts.learn_of_cleanup(observation.kind, &observation.object) {
            let changes = self.resources.add_implied_uses(self.now);
            self.broadcast_all(changes);
        }
        let change =
            self.resources.observe(observation, |resource| self.attempts.adds_finalizer(resource), self.now);
        self.broadcast_all(change);
    }

    /// Goes on with all that waited for a watch, which has been listed or has begun to fail in another way.
    fn on_watch_answered(&mut self, source: &Arc<Source>) {
        self.wakes.check_readers_within(&source.target);
        // The watches of the managed kinds are standing ones, and their objects are the users.
        let may_show_users = self.watches.is_standing(source);
        if may_show_users {
            self.recount_users();
        }
        if may_show_users || source.target.is_secret() {
            self.deletion.secrets.check_all();
        }
        self.serve_parked();
    }

    /// Tells a reader that an object of `kind` has gone back to an older version.
    fn on_input_gone_back(&mut self, uid: &Uid, kind: &Target) {
        let Some(reader) = self.resources.get(uid) else { return };
        // If the older version reads the same to this resource, it has nothing to undo.
        if self.watches.has_other_input(reader, kind) {
            let change = self.resources.input_went_back(uid, self.now);
            self.broadcast_all(change);
        }
    }

    /// Shows the watches' health in the metrics and the readiness probe.
    pub(super) fn report_health(&mut self) {
        self.meter.unhealthy(self.watches.unhealthy().count());
        self.unready.send_replace(self.watches.unready_reason());
    }

    /// Takes the answer to a write of a resource's status or finalizer.
    fn on_written(&mut self, uid: &Uid, source: &Arc<Source>, written: Written) {
        // `publish` compares the answer with the resource as it was, so it hears of it before the watches do.
        if let Some(report) = self.publish.written(self.resources.get(uid), &written, self.now) {
            self.on_write_report(uid, source, report);
        }
        let Some(mut object) = written.object else { return };
        // A write is answered with the whole object, which such a cache must not keep.
        if self.parts.config.is_metadata_only(&source.target) {
            object = Packed::new(&metadata_only(object.metadata()));
        }
        // The cache takes an older version only from a fresh list.
        if written.went_back {
            self.watches.relist(source);
        }
        let object_events = self.watches.take_answer(source, object);
        self.on_object_events(object_events);
    }

    fn on_write_report(&mut self, uid: &Uid, source: &Source, report: Report) {
        match report {
            Report::Accepted => {
                let Some(resource) = self.resources.get(uid) else { return };
                // Only an attempt cures the cause that a refusal has left, so one follows at once.
                if resource.activity == Activity::Idle && refusal::is_shown_by(&resource.life) {
                    self.wakes.ask(uid.clone(), Reason::Unpublished);
                }
            }
            Report::Failed => self.meter.write_failed(&source.target.kind),
            Report::Refused(failure) => {
                self.meter.write_failed(&source.target.kind);
                let change = self.resources.refuse(uid, &failure, self.now);
                self.broadcast_all(change);
            }
        }
    }
}
