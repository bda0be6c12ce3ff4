//! What a running attempt asks for: a read, a record in the log, a write, or its end.

use kube::api::DynamicObject;

use super::Engine;
use crate::{
    author::{Found, News, Progress, Slot},
    engine::{
        attempts::{Message, Reply, Request},
        model::{
            change::{Notice, Uid},
            reading::Reading,
            uses,
        },
    },
    failure::{Class, Failure},
    lifecycle::{AttemptResult, Edge, Fact, Input, State, outside},
};

impl Engine {
    pub(super) fn on_message(&mut self, message: Message) {
        if let Some((uid, request)) = self.attempts.accept(message, self.now) {
            self.serve(&uid, request);
        }
    }

    /// Answers a request, or parks it for [`Self::serve_parked`].
    ///
    /// A reply can be sent only while the task still waits for it, and nothing is lost if it does not.
    pub(super) fn serve(&mut self, uid: &Uid, request: Request) {
        match request {
            Request::Begun => self.publish.begun(uid, self.now),
            Request::Cleanup(reply) => match self.clearance(uid) {
                Some(clearance) => {
                    reply.send(clearance).ok();
                }
                None => self.attempts.park(uid, Request::Cleanup(reply)),
            },
            Request::OrphanWritten(reply) => {
                let resource = self.resources.get(uid);
                if resource.is_some_and(|resource| self.deletion.orphans.is_unwritten(&resource.id)) {
                    self.attempts.park(uid, Request::OrphanWritten(reply));
                } else {
                    reply.send(Ok(())).ok();
                }
            }
            Request::Seed(seed, reply) => {
                let change = self.resources.take_seed(uid, &seed, self.now);
                reply.send(Ok(change.is_some())).ok();
                self.broadcast_all(change);
            }
            Request::Read(edge, reply) => self.serve_read(uid, edge, reply),
            Request::Tell(news) => self.on_news(uid, news),
            Request::Log(facts, reply) => {
                let unrecorded = || Failure::new(Class::Transient, "the action could not be recorded");
                reply.send(self.record(uid, facts).ok_or_else(unrecorded)).ok();
            }
            Request::Claim(seen, reply) => {
                reply.send(Ok(self.claim(uid, seen))).ok();
            }
            Request::Slot { is_approved, reply } => {
                reply.send(Ok(self.take_slot(uid, is_approved))).ok();
            }
            Request::Removals(target, reply) => {
                reply.send(Ok(self.watches.removals(&target))).ok();
            }
            Request::Applied { edge, child, removals, reply } => {
                let is_ready = self.on_child_applied(uid, &edge, *child, removals);
                reply.send(Ok(is_ready)).ok();
            }
            Request::Write(need, reply) => {
                self.publish.add(uid, self.attempts.take_status(uid));
                self.publish.wait(uid, (need, reply));
            }
            Request::Ended(result) => self.end_attempt(uid, result),
        }
    }

    /// Serves every parked request again, since something that one of them waits for may have come.
    pub(super) fn serve_parked(&mut self) {
        for (uid, request) in self.attempts.take_parked() {
            self.serve(&uid, request);
        }
    }

    fn serve_read(&mut self, uid: &Uid, edge: Edge, reply: Reply<Found>) {
        self.watches.need(&edge.target);
        let Some(reader) = self.resources.get(uid) else { return };
        let mut reading = self.watches.read_for(reader, &edge);
        // An attempt that the queue has put off for an edit runs only once it has waited long enough.
        let must_wait = edge.required && matches!(reading, Reading::Found { ready: false, .. });
        if must_wait && !self.queue.is_put_off(uid) && self.watches.has_dependency_in_edit(reader) {
            self.attempts.note_dependency_in_edit(uid);
        }
        let used = uses::of(&self.parts.config, reader, &edge, &reading);
        // A new use is recorded in the same step as the read, so that no deletion can come between.
        if let Some(key) = &used
            && reader.life.remembered(key).is_none()
        {
            self.give(uid, uses::remember(key.clone()));
            // If this is a Secret's first use, its finalizer is sent now, and the read waits for that below.
            self.check_secrets();
        }
        if self.deletion.secrets.is_being_edited(&edge.target) {
            reading = Reading::Pending;
        }
        self.attempts.answer_read(uid, edge, reading, used, reply);
    }

    fn on_news(&mut self, uid: &Uid, news: News) {
        match news {
            News::Remembered { key, value } => self.give(uid, Input::Remember(key, value)),
            News::Work(facts) => {
                self.record(uid, facts);
            }
            News::Note { reason, message } => self.notice(uid, Notice::normal(&reason, message)),
            News::Warning { reason, message } => self.notice(uid, Notice::warning(&reason, message)),
            News::DriftCorrected { field, message } => {
                self.notice(
                    uid,
                    Notice { corrected_field: Some(field), ..Notice::warning("DriftMended", message) },
                );
            }
        }
    }

    /// Makes the outside resource in `seen` this resource's own, unless another has it. True if that was granted.
    fn claim(&mut self, uid: &Uid, seen: outside::Event) -> bool {
        if self.resources.is_claimed(uid, &seen) {
            return false;
        }
        // In one step with the check, so that no other claim can come between.
        self.record(uid, vec![Fact::Outside { event: seen }]).is_some()
    }

    fn take_slot(&mut self, uid: &Uid, is_approved: bool) -> Slot {
        let Some(resource) = self.resources.get(uid) else { return Slot::NoneFree };
        let knows_all = self.watches.has_listed(resource.kind);
        let (slot, fact) = self.releases.answer(resource, is_approved, knows_all, self.now);
        // In one step with the answer, so that no other object can be given the same slot.
        if let Some(fact) = fact {
            self.record(uid, vec![fact]);
        }
        slot
    }

    /// Takes in a child that the attempt has written, and tells whether it is Ready.
    fn on_child_applied(&mut self, uid: &Uid, edge: &Edge, child: DynamicObject, removals: u64) -> bool {
        self.cache_written(&edge.target, &child, Some(removals));
        let reading = self.watches.read_written(edge, child);
        self.attempts.advance_edge(uid, edge, &reading);
        matches!(reading, Reading::Found { ready: true, .. })
    }

    fn end_attempt(&mut self, uid: &Uid, result: Result<Progress, Failure>) {
        let Some(resource) = self.resources.get(uid) else { return };
        let Some(mut ended) = self.attempts.end(resource, result, self.now) else { return };
        let _span = ended.span.entered();
        // A dependency was edited while this check ran. So it ends with no outcome, and is put off as if it had not
        // begun. A status that it has set must not be lost, since that may name something that it has made.
        let is_waiting = matches!(ended.outcome.result, AttemptResult::Waiting { .. });
        let can_be_dropped = resource.life.state == State::Ready && !ended.outcome.report.status_changed;
        if is_waiting && ended.found_dependency_in_edit && can_be_dropped {
            let change = self.resources.drop_attempt(uid, self.now);
            self.broadcast_all(change);
            // This wakes it, since what it requires has changed.
            self.wakes.check(uid.clone());
            return;
        }
        // The queue hears first, since it sets how long a throttle lasts, and that is stored with the outcome.
        self.queue.conclude(uid, &mut ended.outcome.result, self.now);
        self.publish.add(uid, ended.status);
        let change = self.resources.finish(uid, ended.number, ended.outcome, self.now);
        self.broadcast_all(change);
        // Whoever this outcome wakes is woken before the next outcome, which then picks others.
        self.deliver_wakes();
    }
}
