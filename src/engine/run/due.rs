//! What each pass of the loop does unasked: the timeouts, wake-ups, writes and attempts that are due.

use jiff::Timestamp;

use super::Engine;
use crate::{
    engine::{
        model::change::{Activity, Uid},
        publish::Surroundings,
        releases::Task,
    },
    lifecycle::{Edge, Fact, Input, Reason, State, time::elapsed},
};

impl Engine {
    /// Handles the timers of `attempts`, `resources` and `watches`.
    pub(super) fn pass_time(&mut self) {
        while let Some((uid, ending)) = self.attempts.next_timed_out(self.now) {
            self.serve(&uid, ending);
        }
        while let Some(change) = self.resources.take_back(self.now) {
            self.broadcast(change);
        }
        let has_health_changed = self.watches.pass_time(self.now);
        if has_health_changed {
            self.report_health();
        }
        if self.watches.should_stop_unused(self.now) {
            self.stop_unused_watches();
        }
    }

    fn stop_unused_watches(&mut self) {
        let edges = self.resources.iter().flat_map(|resource| &resource.life.inputs.edges);
        let needed = edges
            .map(|edge| &edge.target)
            // A running attempt's edges reach the log only with its outcome.
            .chain(self.attempts.targets())
            .chain(self.deletion.secrets.targets());
        self.watches.keep_only(needed);
    }

    /// The housekeeping that is done at the start, and then every hour.
    pub(super) fn sweep(&mut self) {
        self.parts.store.sweep(self.now).ok();
        // Before the first list, the readers that the store knows of are not here yet.
        if self.watches.has_begun() {
            self.stop_unused_watches();
        }
        self.list_protected_secrets();
        self.loops.forget_quiet(self.now);
        self.queue.forget_idle_scopes(self.now);
    }

    /// Wakes each resource whose inputs differ from what its last attempt saw.
    pub(super) fn check_inputs(&mut self) {
        self.deliver_wakes();
        while let Some(uid) = self.wakes.next_unchecked() {
            let Some(resource) = self.resources.get(&uid) else { continue };
            // The edges may have come with a checkpoint, and have no watches yet.
            for edge in &resource.life.inputs.edges {
                self.watches.need(&edge.target);
            }
            let put_off = self.watches.has_dependency_in_edit(resource).then(|| resource.policy.fallback());
            self.queue.put_off(resource, put_off);
            match self.watches.changed_input(resource) {
                Some(reason) => self.wakes.ask(uid, reason),
                // No attempt is due, but the chain of dependencies in its status may have changed.
                None if resource.life.state == State::AwaitingDependency => self.publish.compare(&uid),
                None => {}
            }
            self.deliver_wakes();
        }
    }

    /// Carries out each wake that the wake limit lets through.
    pub(super) fn deliver_wakes(&mut self) {
        while let Some((uid, reason)) = self.wakes.next(self.now) {
            match self.resources.get(&uid) {
                // A notification may be about nothing. So a Ready resource gets a check, which is recorded only
                // if it finds something.
                Some(resource) if reason == Reason::Notified && resource.life.is_at_rest() => {
                    self.queue.check_now(resource, self.now);
                }
                _ => self.give(&uid, Input::Wake(reason)),
            }
        }
    }

    /// Wakes the objects for which a release has a slot, and takes the slots back that are given up.
    pub(super) fn advance_releases(&mut self) {
        while let Some(task) = self.releases.next(|kind| self.watches.has_listed(kind)) {
            match task {
                // Past the wake limit, since a slot is kept for it meanwhile.
                Task::Wake(uid) => self.give(&uid, Input::Wake(Reason::Release)),
                Task::Excuse(uid) => drop(self.record(&uid, vec![Fact::SlotGivenUp])),
            }
        }
    }

    /// Sends the writes of status and finalizers that are due, as far as there is room.
    pub(super) fn start_writes(&mut self) {
        while let Some(uid) = self.publish.next(self.now) {
            let Some(resource) = self.resources.get(&uid) else { continue };
            // What status shows of other owners. It is a closure, since only a write of the status needs it.
            let surroundings = || Surroundings {
                dependency: resource
                    .life
                    .waiting_for
                    .clone()
                    .map(|target| self.watches.read(&Edge { target: *target, ..Edge::default() })),
                scope_held_until: self.queue.throttled_until(resource, self.now),
                turn_by: self.queue.turn_by(&uid),
            };
            if let Some(write) = self.publish.write(resource, surroundings, self.now) {
                self.calls.write(write);
            }
        }
    }

    /// Starts and stops watches, and posts Events.
    pub(super) fn start_other_calls(&mut self) {
        for order in self.watches.take_orders() {
            self.calls.carry_out(order);
        }
        while let Some(event) = self.publish.outbox.next() {
            self.calls.post(event);
        }
        self.meter.dropped_events(std::mem::take(&mut self.publish.outbox.dropped));
    }

    /// Whether the backlog of writes leaves room for another attempt.
    pub(super) fn has_room(&mut self) -> bool {
        self.queue.has_room(self.publish.backlog(), self.now)
    }

    /// Starts the attempts that are due, while there is room and a worker is free.
    pub(super) fn start_attempts(&mut self) {
        while self.has_room() {
            let Some((uid, due)) = self.queue.next(self.now) else { return };
            if !self.start_attempt(&uid, due) {
                return;
            }
        }
    }

    /// Starts the attempt that has been due since `due`. False if the resource is no longer this engine's.
    fn start_attempt(&mut self, uid: &Uid, due: Timestamp) -> bool {
        let put_off = self.wakes.take_put_off(uid);
        let Some(change) = self.resources.start(uid, put_off, self.now) else { return false };
        let resource = &change.resource;
        // The machine may find that nothing is due after all. The change then frees the queue's worker.
        if resource.activity == Activity::Attempting {
            self.meter.started(&resource.id.kind, elapsed(due, self.now));
            let object = self.publish.object_as_written(resource);
            let related_version = self.watches.related_version(resource);
            self.attempts.start(resource, object, related_version);
        }
        self.broadcast(change);
        true
    }
}
