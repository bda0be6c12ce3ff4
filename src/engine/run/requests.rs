//! What a running attempt asks for: a read, a record in the log, a write, or its end.

use super::Engine;
use crate::{
    author::{Found, News},
    engine::{
        attempts::{Message, Reply, Request},
        model::{
            change::{Notice, Uid},
            reading::Reading,
            uses,
        },
    },
    failure::{Class, Failure},
    lifecycle::{Edge, Fact, Input},
};

impl Engine {
    pub(super) fn on_message(&mut self, message: Message) {
        if let Some((uid, request)) = self.attempts.open(message, self.now) {
            self.serve(&uid, request);
        }
    }

    pub(super) fn serve(&mut self, uid: &Uid, request: Request) {
        match request {
            Request::Begun => self.publish.begun(uid, self.now),
            Request::Cleanup(reply) => match self.clearance(uid) {
                Some(clearance) => drop(reply.send(clearance)),
                None => self.attempts.postpone(uid, Request::Cleanup(reply)),
            },
            Request::OrphanWritten(reply) => match self.resources.get(uid) {
                Some(resource) if self.deletion.orphans.is_unwritten(&resource.id) => {
                    self.attempts.postpone(uid, Request::OrphanWritten(reply))
                }
                _ => drop(reply.send(Ok(()))),
            },
            Request::Read(edge, reply) => self.serve_read(uid, edge, reply),
            Request::Tell(News::Remembered { key, value }) => self.tell(uid, Input::Remember(key, value)),
            Request::Tell(News::Work(facts)) => drop(self.record(uid, facts)),
            Request::Log(facts, reply) => {
                let unrecorded = || Failure::new(Class::Transient, "the action could not be recorded");
                reply.send(self.record(uid, facts).ok_or_else(unrecorded)).ok();
            }
            Request::Tell(News::Note { reason, message }) => {
                self.notice(uid, Notice::normal(&reason, message))
            }
            Request::Tell(News::Mended { field, message }) => {
                self.notice(uid, Notice { mended: Some(field), ..Notice::warning("DriftMended", message) })
            }
            Request::Claim(seen, reply) => {
                // In one step with the check, so that no other claim can come between.
                let is_granted = !self.resources.is_claimed(uid, &seen)
                    && self.record(uid, vec![Fact::Outside { event: seen }]).is_some();
                reply.send(Ok(is_granted)).ok();
            }
            Request::Removals(target, reply) => drop(reply.send(Ok(self.watches.removals(&target)))),
            Request::Applied(edge, object, removals, reply) => {
                self.take_written(&edge.target, &object, Some(removals));
                let reading = self.watches.read_written(&edge, *object);
                self.attempts.wrote(uid, &edge, &reading);
                reply.send(Ok(matches!(reading, Reading::Found { ready: true, .. }))).ok();
            }
            Request::Write(need, reply) => {
                self.publish.add(uid, self.attempts.take_status(uid));
                self.publish.wait(uid, (need, reply));
            }
            Request::Ended(result) => {
                let ended = self
                    .resources
                    .get(uid)
                    .and_then(|resource| self.attempts.end(resource, result, self.now));
                let Some(mut ended) = ended else { return };
                let _span = ended.span.entered();
                self.queue.conclude(uid, &mut ended.outcome.result, self.now);
                self.publish.add(uid, ended.status);
                let change = self.resources.finish(uid, ended.number, ended.outcome, self.now);
                self.spread_all(change);
                // So that the next outcome finds these woken, and wakes others.
                self.wake();
            }
        }
    }

    fn serve_read(&mut self, uid: &Uid, edge: Edge, reply: Reply<Found>) {
        self.watches.need(&edge.target);
        let Some(reader) = self.resources.get(uid) else { return };
        let mut reading = self.watches.read_for(reader, &edge);
        let used = uses::of(&self.parts.config, reader, &edge, &reading);
        // In the same step as the read, so that no deletion can come between.
        if let Some(key) = used.clone().filter(|key| reader.life.remembered(key).is_none()) {
            self.tell(uid, Input::Remember(key, Some(String::new())));
            self.check_secrets();
        }
        if self.deletion.secrets.is_being_held(&edge.target) {
            reading = Reading::Pending;
        }
        self.attempts.answer(uid, edge, reading, used, reply);
    }

    pub(super) fn serve_parked(&mut self) {
        self.attempts.take_parked().into_iter().for_each(|(uid, read)| self.serve(&uid, read));
    }
}
