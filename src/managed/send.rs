//! The steps that change something: record the action, call the verb, and follow its operation.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    External, Managing, Seen,
    run::{Run, Then},
    write_only::Delivery,
};
use crate::{
    Class, Failure, Operation, Progress,
    author::{OperationState, Polled, Started, running_progress},
    lifecycle::{
        Fact,
        outside::{Call, Event, Input, Step},
    },
    plan::{MAX_ID, Outcome, Proposal},
};

/// What the cloud has said to a call that it accepted.
struct Reply {
    id: Option<String>,
    operation: Option<Operation>,
}

impl<E: External> Run<'_, E> {
    /// Takes a write through the gate, records it together with `event`, and makes the call.
    pub async fn send(
        &mut self,
        proposal: Proposal,
        event: Option<Event>,
        call: Call,
    ) -> Result<Then, Failure> {
        // A kind that cannot stamp goes on as if it had, and no action is recorded.
        if let Call::Stamp { seen, .. } = &call
            && !self.has_stamp_verb(seen)?
        {
            return Ok(Then::Input(Input::Stamped(seen.clone())));
        }
        if let Call::Create { .. } = call {
            // A create waits for its own record in status, which takes any new use with it.
            self.attempt.stop_deferring_uses();
        }
        let fact = event.clone().map(|event| Fact::Outside { event });
        let started = match (self.attempt.start_action(proposal, fact).await, &call) {
            (Err(held), Call::Update { seen, .. }) if held.0.is_stopped_by_gate => {
                return Ok(Then::End(self.end_with_update_held(seen, held).await));
            }
            (started, _) => started?,
        };
        // Only here, since the log has no such event if the gate has held the action back.
        if let Some(event) = &event {
            self.apply(event);
        }
        self.context.has_updated |= matches!(call, Call::Update { .. });

        self.has_sent_delete |= matches!(call, Call::Delete(_));

        let attempt = self.attempt;
        let result = attempt.step(call.name(), self.call(&call)).await;
        match (call, result) {
            // The machine keeps no record of a stamp that is under way, so it needs no answer to the call.
            (Call::Stamp { seen, .. }, result) => {
                self.attempt.end_action(started, Outcome::of(&result));
                result.map(|_| Then::Input(Input::Stamped(seen)))
            }
            (_, Ok(reply)) => Ok(self.take_reply(started, reply)),
            (call, Err(failure)) => {
                let has_gone_already = matches!(call, Call::Delete(_)) && failure.is_not_found();
                let outcome = if has_gone_already { Outcome::Done } else { Outcome::of_failure(&failure) };
                self.attempt.end_action(started, outcome);
                Ok(Then::Input(Input::CallFailed(failure)))
            }
        }
    }

    /// Ends an attempt whose update waits at the gate. That leaves some objects Ready, so what else is wrong
    /// must not be hidden behind it.
    async fn end_with_update_held(&self, seen: &Seen, held: Failure) -> Result<Progress, Failure> {
        if let Some(failure) = &seen.failure {
            self.attempt.mark_unwell();
            return Err(failure.clone());
        }
        // A rotation does not wait for a release, and so neither must its Secret.
        if self.attempt.waits_for_slot() {
            self.publish_connection().await.inspect_err(|_| self.attempt.mark_unwell())?;
        }
        Err(held)
    }

    /// Ends the action of a call that the cloud has accepted, or leaves it open while its operation runs.
    fn take_reply(&mut self, mut started: Started, Reply { id, operation }: Reply) -> Then {
        if started.action.id.is_none() {
            started.action.id.clone_from(&id);
        }
        let Some(operation) = operation else {
            self.attempt.end_action(started, Outcome::Done);
            return Then::Input(Input::Accepted(id));
        };

        // The handle goes into the log first. A crash then leaves a call in doubt with an operation to
        // poll, and never an accepted call whose operation is unknown.
        let state = self.attempt.operation_slot().begin(operation);
        self.context.has_operation = true;
        let step = self.decide(Input::Accepted(id));
        // The reply has just said how the operation stands, so it serves as this poll.
        debug_assert_eq!(step, Step::Poll);
        match outcome_of(&state) {
            Some(outcome) => self.attempt.end_action(started, outcome),
            None if self.attempt.operation_slot().has_handle() => self.attempt.leave_action_running(started),
            // There is no handle to poll. Only the resource's own state shows the work.
            None => self.attempt.end_action(started, Outcome::Done),
        }
        self.after_poll(Polled::current(state))
    }

    /// Whether the kind has a `stamp` of its own, without running that.
    fn has_stamp_verb(&self, seen: &Seen) -> Result<bool, Failure> {
        let managing = self.managing();
        // The default leaves a mark when it is called. An author's `async fn` runs nothing until it is polled.
        drop(self.layer.external.stamp(self.resource, self.found(seen)?, &managing));
        Ok(!managing.called_default_stamp.into_inner())
    }

    /// Calls the author's verb.
    async fn call(&mut self, call: &Call) -> Result<Reply, Failure> {
        if let Call::Create { token, expires } = call {
            // Past the gate, so that nothing is generated for a create that waits. A failure has sent nothing.
            self.write_only.prepare_create(self.attempt).await.map_err(Failure::without_effect)?;
            self.publish_create(*expires).await?;
            return self.create(token).await;
        }
        let external = &self.layer.external;
        let mut managing = self.managing();
        match call {
            Call::Create { .. } => {}
            Call::Update { seen, changes } => {
                managing.changes.clone_from(changes);
                external.update(self.resource, self.found(seen)?, &managing).await?;
                let delivery = self.delivery(Some(&seen.id), &managing);
                // The call has been accepted, so a record that has no room only leads to another update.
                self.write_only
                    .record_sent(self.attempt, |field| changes.contains_key(field), &delivery)
                    .ok();
            }
            Call::Delete(seen) => external.delete(self.resource, self.found(seen)?, &managing).await?,
            Call::Stamp { seen, as_holder } => {
                managing.is_holder = *as_holder;
                external.stamp(self.resource, self.found(seen)?, &managing).await?;
            }
        }
        Ok(Reply { id: None, operation: managing.operation.into_inner() })
    }

    async fn create(&mut self, token: &str) -> Result<Reply, Failure> {
        let mut managing = self.managing();
        managing.token = token.into();
        let created = self.layer.external.create(self.resource, &managing).await?;
        // The create has succeeded, so nothing from here on may look like its failure.
        let id = created.id.filter(|id| id.len() <= MAX_ID);
        // A cloud that recognises a repeat answers for the first create, which may have had older values.
        // With no record, an update sends the present ones.
        if !self.outside.repeats_a_create() {
            self.write_only
                .record_sent(self.attempt, |_| true, &self.delivery(id.as_deref(), &managing))
                .ok();
        }
        if let Some(connection) = created.connection {
            self.layer.unpublished.keep(self.attempt, connection);
            // If this fails, the attempt's end or the next attempt tries again, and reports why.
            self.layer.unpublished.publish(self.attempt).await.ok();
        }
        let operation = managing.operation.into_inner();
        // Only a search shows whether an earlier create has made a second resource, or how an operation has ended.
        let can_skip_search = operation.is_none() && self.outside.is_first_create();
        if let Some(found) = created.found.filter(|_| can_skip_search) {
            self.created = found.downcast().ok().and_then(Arc::into_inner);
        }
        Ok(Reply { id, operation })
    }

    fn delivery<'id>(&self, id: Option<&'id str>, managing: &Managing<'_>) -> Delivery<'id> {
        let doubt_ends =
            self.outside.doubt_ends(&self.context.settings).filter(|end| *end > self.attempt.now());
        Delivery { id, has_begun_operation: managing.operation.lock().is_some(), doubt_ends }
    }

    /// Returns once status has the record of a create, if the create may then still be sent.
    async fn publish_create(&self, token_expires: Option<Timestamp>) -> Result<(), Failure> {
        // The write is a compare-and-swap, so of two operators only one gets past it.
        self.attempt.publish_checkpoint().await?;
        // A cloud that has forgotten the token would make a second resource.
        if token_expires.is_some_and(|expires| self.attempt.now() >= expires) {
            let message = "the create's token expired while status was being written";
            return Err(Failure::new(Class::Transient, message).with_code("TokenExpired").without_effect());
        }
        Ok(())
    }

    /// Polls the operation that an earlier attempt has left running.
    pub async fn poll(&mut self) -> Result<Then, Failure> {
        let external = &self.layer.external;
        let resource = self.resource;
        let managing = self.managing();
        let poll_verb = |handle: String| async move { external.poll(resource, &handle, &managing).await };
        let Some(polled) = self.attempt.operation_slot().poll(poll_verb).await? else {
            return Ok(Then::Input(Input::OperationLost(None)));
        };
        if let Some(outcome) = outcome_of(&polled.state) {
            self.attempt.end_operation_actions(outcome);
        }
        Ok(self.after_poll(polled))
    }

    /// Ends the attempt while the operation runs, and otherwise tells the machine how it has ended.
    fn after_poll(&mut self, Polled { state, is_overtaken }: Polled) -> Then {
        // The failure of an operation that was overtaken is not this attempt's, which goes on.
        let unless_overtaken = |failure: Failure| (!is_overtaken).then_some(failure);
        let input = match state {
            OperationState::Running(interval) => return Then::End(Ok(running_progress(interval))),
            OperationState::Succeeded => Input::OperationSucceeded,
            OperationState::Failed(failure) => Input::OperationFailed(unless_overtaken(failure)),
            OperationState::Lost(failure) => Input::OperationLost(unless_overtaken(failure)),
        };
        self.context.has_operation = false;
        let has_succeeded = matches!(input, Input::OperationSucceeded);
        // A record that has no room only leads to another update.
        self.write_only.record_end_of_operation(self.attempt, has_succeeded).ok();
        Then::Input(input)
    }
}

/// The outcome of the action that began an operation, or none while that runs.
fn outcome_of(state: &OperationState) -> Option<Outcome> {
    match state {
        OperationState::Running(_) => None,
        OperationState::Succeeded => Some(Outcome::Done),
        // The call was accepted, so an operation that fails may have done part of its work.
        OperationState::Failed(_) | OperationState::Lost(_) => Some(Outcome::Unknown),
    }
}
