//! The steps that change something: record the action, call the verb, and follow its operation.

use jiff::Timestamp;

use super::{
    External, Seen,
    run::{Run, Then},
};
use crate::{
    Class, Failure, Operation,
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
        let fact = event.clone().map(|event| Fact::Outside { event });
        let started = self.attempt.start_action(proposal, fact).await?;
        // Only here, since the log has no such event if the gate has held the action back.
        if let Some(event) = &event {
            self.apply(event);
        }
        self.context.has_updated |= matches!(call, Call::Update { .. });

        let result = self.attempt.step(call.name(), self.call(&call)).await;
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
        drop(self.external.stamp(self.resource, self.found(seen)?, &managing));
        Ok(!managing.called_default_stamp.into_inner())
    }

    /// Calls the author's verb.
    async fn call(&self, call: &Call) -> Result<Reply, Failure> {
        let Self { external, resource, .. } = *self;
        let mut managing = self.managing();
        let mut id = None;
        match call {
            Call::Create { token, expires } => {
                self.publish_create(*expires).await?;
                managing.token.clone_from(token);
                let created = external.create(resource, &managing).await?;
                // The create has succeeded, so an id that is too long to store counts as none, and no failure.
                id = created.id.filter(|id| id.len() <= MAX_ID);
            }
            Call::Update { seen, changes } => {
                managing.changes.clone_from(changes);
                external.update(resource, self.found(seen)?, &managing).await?;
            }
            Call::Delete(seen) => external.delete(resource, self.found(seen)?, &managing).await?,
            Call::Stamp { seen, as_holder } => {
                managing.is_holder = *as_holder;
                external.stamp(resource, self.found(seen)?, &managing).await?;
            }
        }
        Ok(Reply { id, operation: managing.operation.into_inner() })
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
        let Self { external, resource, .. } = *self;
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
