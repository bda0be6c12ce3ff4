//! What each pass of the loop does unasked: the timeouts, wake-ups, writes and attempts that are due.

use super::Engine;
use crate::{
    engine::{model::change::Activity, publish::Surroundings},
    lifecycle::{Edge, Input, Reason, State, time::elapsed},
};

impl Engine {
    pub(super) fn pass_time(&mut self) {
        while let Some((uid, ending)) = self.attempts.next_timed_out(self.now) {
            self.serve(&uid, ending);
        }
        while let Some(change) = self.resources.take_back(self.now) {
            self.spread(change);
        }
        if self.watches.pass_time(self.now) {
            self.report_health();
        }
        if self.watches.is_untidy(self.now) {
            self.stop_unused_watches();
        }
    }

    fn stop_unused_watches(&mut self) {
        let edges = self.resources.iter().flat_map(|resource| &resource.life.inputs.edges);
        let running = self.attempts.targets().chain(self.deletion.secrets.targets());
        self.watches.keep_only(edges.map(|edge| &edge.target).chain(running));
    }

    pub(super) fn sweep(&mut self) {
        self.parts.store.sweep(self.now).ok();
        // Before the first list, the readers that the store knows of are not here yet.
        if self.watches.has_begun() {
            self.stop_unused_watches();
        }
        self.find_leftovers();
        self.loops.forget_quiet(self.now);
        self.queue.forget_idle_scopes(self.now);
    }

    pub(super) fn check_inputs(&mut self) {
        self.wake();
        while let Some(uid) = self.wakes.next_unchecked() {
            let Some(resource) = self.resources.get(&uid) else { continue };
            resource.life.inputs.edges.iter().for_each(|edge| self.watches.need(&edge.target));
            match self.watches.changed_input(resource) {
                Some(reason) => self.wakes.ask(uid, reason),
                // The chain that it names may have changed.
                None if resource.life.state == State::AwaitingDependency => self.publish.compare(&uid),
                None => {}
            }
            self.wake();
        }
    }

    pub(super) fn wake(&mut self) {
        while let Some((uid, reason)) = self.wakes.next(self.now) {
            let at_rest = self.resources.get(&uid).filter(|one| one.life.is_at_rest());
            match at_rest {
                Some(resource) if reason == Reason::Notified => self.queue.check_now(resource, self.now),
                _ => self.tell(&uid, Input::Wake(reason)),
            }
        }
    }

    pub(super) fn start_writes(&mut self) {
        while let Some(uid) = self.publish.next(self.now) {
            let Some(resource) = self.resources.get(&uid) else { continue };
            let around = || Surroundings {
                dependency: resource
                    .life
                    .waiting_for
                    .clone()
                    .map(|on| self.watches.read(&Edge { target: *on, ..Edge::default() })),
                scope_held_until: self.queue.held_until(resource, self.now),
                turn_by: self.queue.turn_by(&uid),
            };
            self.publish
                .write(resource, around, self.now)
                .into_iter()
                .for_each(|write| self.calls.write(write));
        }
    }

    /// Starts and stops watches, and posts Events.
    pub(super) fn start_other_calls(&mut self) {
        for order in self.watches.take_orders() {
            self.calls.obey(order);
        }
        while let Some(event) = self.publish.outbox.next() {
            self.calls.post(event);
        }
        self.meter.dropped_events(std::mem::take(&mut self.publish.outbox.dropped));
    }

    pub(super) fn has_room(&mut self) -> bool {
        self.queue.has_room(self.publish.backlog(), self.now)
    }

    /// None if nothing is due, or no worker is free.
    pub(super) fn start_attempt(&mut self) -> Option<()> {
        let (uid, due) = self.queue.next(self.now)?;
        let change = self.resources.start(&uid, self.wakes.take_put_off(&uid), self.now)?;
        let resource = &change.resource;
        if resource.activity == Activity::Attempting {
            self.meter.started(&resource.id.kind, elapsed(due, self.now));
            self.attempts.start(
                resource,
                self.publish.object_as_written(resource),
                self.watches.related_version(resource),
            );
        }
        self.spread(change);
        Some(())
    }
}
