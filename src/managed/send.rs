//! The steps that change something: record the action, call the verb, and follow its operation.

use super::{
    External, Seen,
    run::{Run, Then},
};
use crate::{
    Class, Failure, Operation,
    author::{Polled, Standing, running},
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
    pub async fn send(
        &mut self,
        proposal: Proposal,
        event: Option<Event>,
        call: Call,
    ) -> Result<Then, Failure> {
        if let Call::Stamp { seen, .. } = &call
            && !self.has_stamp_verb(seen)?
        {
            return Ok(Then::Input(Input::Stamped(seen.clone())));
        }
        let beside = event.clone().map(|event| Fact::Outside { event });
        let mut started = self.attempt.start_action(proposal, beside).await?;
        event.iter().for_each(|event| self.apply(event));
        self.context.has_updated |= matches!(call, Call::Update { .. });

        let result = self.attempt.step(call.name(), self.call(&call)).await;
        if let Call::Stamp { seen, .. } = call {
            self.attempt.end_action(started, Outcome::of(&result));
            return result.map(|_| Then::Input(Input::Stamped(seen)));
        }
        let Reply { id, operation } = match result {
            Ok(reply) => reply,
            Err(failure) => {
                let is_done = matches!(call, Call::Delete(_)) && failure.is_not_found();
                let outcome = if is_done { Outcome::Done } else { Outcome::of_failure(&failure) };
                self.attempt.end_action(started, outcome);
                return Ok(Then::Input(Input::CallFailed(failure)));
            }
        };
        started.action.id = started.action.id.or(id.clone());
        let Some(operation) = operation else {
            self.attempt.end_action(started, Outcome::Done);
            return Ok(Then::Input(Input::Accepted(id)));
        };

        // The handle goes into the log first. A crash then leaves a call in doubt with an operation to
        // poll, and never an accepted call whose operation is unknown.
        let standing = self.attempt.operation_slot().begin(operation);
        self.context.has_operation = true;
        let step = self.decide(Input::Accepted(id));
        debug_assert_eq!(step, Step::Poll);
        match outcome_of(&standing) {
            Some(outcome) => self.attempt.end_action(started, outcome),
            None if self.attempt.operation_slot().is_taken() => self.attempt.leave_action_running(started),
            // There is no handle to poll. Only the resource's own state shows the work.
            None => self.attempt.end_action(started, Outcome::Done),
        }
        Ok(self.follow(Polled { standing, is_overtaken: false }))
    }

    /// Whether the kind has a `stamp` of its own. None of that runs.
    fn has_stamp_verb(&self, seen: &Seen) -> Result<bool, Failure> {
        let managing = self.managing();
        drop(self.external.stamp(self.resource, self.found(seen)?, &managing));
        Ok(!managing.lacks_stamp.into_inner())
    }

    async fn call(&self, call: &Call) -> Result<Reply, Failure> {
        let (external, resource) = (self.external, self.resource);
        let mut managing = self.managing();
        let mut id = None;
        match call {
            Call::Create { token, expires } => {
                // The write is a compare-and-swap, so of two operators only one gets past it.
                self.attempt.publish_checkpoint().await?;
                if expires.is_some_and(|expires| self.attempt.now() >= expires) {
                    let message = "the create's token expired while status was being written";
                    return Err(Failure::new(Class::Transient, message)
                        .with_code("TokenExpired")
                        .without_effect());
                }
                managing.token.clone_from(token);
                id = external.create(resource, &managing).await?.id.filter(|id| id.len() <= MAX_ID);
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

    pub async fn poll(&mut self) -> Result<Then, Failure> {
        let (external, resource, managing) = (self.external, self.resource, self.managing());
        let ask = |handle: String| async move { external.poll(resource, &handle, &managing).await };
        let Some(polled) = self.attempt.operation_slot().poll(ask).await? else {
            return Ok(Then::Input(Input::OperationLost(None)));
        };
        if let Some(outcome) = outcome_of(&polled.standing) {
            self.attempt.end_operation_actions(outcome);
        }
        Ok(self.follow(polled))
    }

    fn follow(&mut self, Polled { standing, is_overtaken }: Polled) -> Then {
        let input = match standing {
            Standing::Running(interval) => return Then::End(Ok(running(interval))),
            Standing::Succeeded => Input::OperationSucceeded,
            Standing::Failed(failure) => Input::OperationFailed((!is_overtaken).then_some(failure)),
            Standing::Lost(failure) => Input::OperationLost((!is_overtaken).then_some(failure)),
        };
        self.context.has_operation = false;
        Then::Input(input)
    }
}

/// None while it runs.
fn outcome_of(standing: &Standing) -> Option<Outcome> {
    match standing {
        Standing::Running(_) => None,
        Standing::Succeeded => Some(Outcome::Done),
        // The call was accepted, so an operation that fails may have done part of its work.
        Standing::Failed(_) | Standing::Lost(_) => Some(Outcome::Unknown),
    }
}
