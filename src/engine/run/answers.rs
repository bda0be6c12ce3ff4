//! What the cluster has answered: watch events, and the results of the engine's own calls.

use std::sync::Arc;

use kube::api::DynamicObject;

use super::Engine;
use crate::{
    engine::{
        calls::answer::Answer,
        cluster::{Source, WatchEvent, refusal},
        model::{
            change::{Activity, Uid},
            write::Written,
        },
        publish::Report,
        watches::ObjectEvent,
    },
    lifecycle::{Reason, Target},
};

impl Engine {
    pub(super) fn on_answer(&mut self, answer: Answer) {
        match answer {
            Answer::Watch(source, _) if !self.watches.is_current(&source) => {}
            Answer::Watch(source, event) => {
                let changes_health = matches!(event, WatchEvent::Listed(_) | WatchEvent::Failed(_));
                for object_event in self.watches.take(&source, event, self.now) {
                    self.on_object_event(object_event);
                }
                if changes_health {
                    self.report_health();
                }
            }
            Answer::Fetched(source, name, answer) => {
                for object_event in self.watches.take_fetched(&source, name, answer) {
                    self.on_object_event(object_event);
                }
            }
            Answer::Written(uid, source, written) => self.on_written(&uid, &source, written),
            Answer::Posted(is_kept) => self.publish.outbox.posted(is_kept),
            Answer::Probed(departure, exists) => self.close(&departure, exists),
            Answer::Uninstalled(kind, answer) => self.on_uninstalled(kind, answer),
            Answer::HandedOver(uid, answer) => self.on_handed_over(&uid, answer),
            Answer::Leftover(secret) => self.deletion.secrets.suspect(secret),
            Answer::Held(secret, answer) => {
                if let Some((user, notice)) =
                    self.deletion.secrets.answered(&secret, answer.as_ref().err(), self.now)
                {
                    self.notice(&user, notice);
                }
                if let Ok(Some(object)) = answer {
                    self.take_written(&secret, &object, None);
                }
                self.serve_parked();
            }
        }
    }

    pub(super) fn take_written(&mut self, target: &Target, object: &DynamicObject, removals: Option<u64>) {
        for object_event in self.watches.take_written(target, object, removals) {
            self.on_object_event(object_event);
        }
    }

    fn on_object_event(&mut self, object_event: ObjectEvent) {
        match object_event {
            ObjectEvent::Present { kind, source, object, went_back } => {
                let (whole, packed) = *object;
                if self.attempts.learn_of_cleanup(kind, &whole) {
                    let changes = self.resources.add_implied_uses(self.now);
                    self.spread_all(changes);
                }
                let has_cleanup = |resource: &_| self.attempts.adds_finalizer(resource);
                let change = self.resources.observe(
                    (kind, source),
                    (&whole, packed),
                    went_back,
                    has_cleanup,
                    self.now,
                );
                self.spread_all(change);
            }
            ObjectEvent::Gone(uid) => {
                if let Some((change, departure)) = self.resources.remove(&uid, self.now) {
                    self.spread(change);
                    self.depart(departure);
                }
            }
            ObjectEvent::Listed(source) => {
                self.resources.unlisted(&source).into_iter().for_each(|one| self.depart(one))
            }
            ObjectEvent::Fetched => self.serve_parked(),
            ObjectEvent::Changed(source, name, labels) => {
                self.wakes.check_readers(&source.target, &name, &labels);
                if source.target.is_secret() {
                    self.deletion.secrets.check(source.target.at(name.0.as_deref(), Some(&name.1)));
                }
            }
            ObjectEvent::WentBack(source, name, labels) => {
                for uid in self.wakes.readers(&source.target, &name, &labels) {
                    self.on_input_gone_back(&uid, &source.target);
                }
            }
            ObjectEvent::Related(kind, name) => {
                self.resources.named(kind, name).into_iter().for_each(|uid| self.wakes.check(uid.clone()))
            }
            ObjectEvent::Answered { source, has_relations } => {
                if has_relations {
                    self.wakes.check_all();
                }
                self.wakes.check_readers_within(&source.target);
                if self.watches.is_standing(&source) {
                    self.recount_users();
                }
                if source.target.is_secret() || self.watches.is_standing(&source) {
                    self.deletion.secrets.check_all();
                }
                self.serve_parked();
            }
        }
    }

    fn on_input_gone_back(&mut self, uid: &Uid, kind: &Target) {
        if self.resources.get(uid).is_some_and(|reader| self.watches.has_other_input(reader, kind)) {
            let change = self.resources.input_went_back(uid, self.now);
            self.spread_all(change);
        }
    }

    pub(super) fn report_health(&mut self) {
        self.meter.unhealthy(self.watches.unhealthy().count());
        self.unready.send_replace(self.watches.unready_reason());
    }

    fn on_written(&mut self, uid: &Uid, source: &Arc<Source>, written: Written) {
        let resource = self.resources.get(uid);
        let report = self.publish.written(resource, &written, self.now);
        match (report, resource) {
            (Some(Report::Accepted), Some(resource))
                if resource.activity == Activity::Idle && refusal::is_shown_by(&resource.life) =>
            {
                self.wakes.ask(uid.clone(), Reason::Unpublished);
            }
            (Some(Report::Failed), _) => self.meter.write_failed(&source.target.kind),
            (Some(Report::Refused(failure)), _) => {
                self.meter.write_failed(&source.target.kind);
                let change = self.resources.refuse(uid, &failure, self.now);
                self.spread_all(change);
            }
            _ => {}
        }
        let Some(object) = written.object else { return };
        if written.went_back {
            self.watches.relist(source);
        }
        for object_event in self.watches.take_answer(source, *object) {
            self.on_object_event(object_event);
        }
    }
}
