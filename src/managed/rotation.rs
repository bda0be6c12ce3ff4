//! Sending a rotated value while the object's deletion waits.
//!
//! The machine only deletes once an object is deleted. This does the one other thing that cannot wait, and does
//! it only where nothing is in question: anything else is left to the cleanup.

use std::sync::Arc;

use async_trait::async_trait;
use kube::api::DynamicObject;

use super::{
    External,
    run::Run,
    shared::{Cloud, Layer},
    write_only::{Delivery, WriteOnlyFields},
};
use crate::{
    Attempt, Failure,
    author::{Deletion, Upkeep, decode},
    lifecycle::outside::Differences,
    plan::{Action, Outcome, Proposal, Purpose, Trigger, Verb},
};

pub(super) struct Rotation<E> {
    pub layer: Arc<Layer<E>>,
    pub cloud: Cloud,
}

#[async_trait]
impl<E: External> Upkeep for Rotation<E> {
    async fn run(
        &self,
        object: &DynamicObject,
        attempt: &Attempt,
        deletion: Deletion,
    ) -> Result<(), Failure> {
        let Some(id) = attempt.lifecycle().outside_id() else { return Ok(()) };
        let Ok(resource) = decode::<E::Resource>(object) else { return Ok(()) };
        let declared = self.layer.external.write_only(&resource);
        if declared.is_empty() {
            return Ok(());
        }
        let fields = WriteOnlyFields::read(declared, attempt).await?;
        let mut differences = Differences::default();
        fields.add_to(&mut differences, &fields.unsent(attempt, id)?);
        if deletion == Deletion::MayGoAhead || differences.fields.is_empty() {
            return Ok(());
        }
        let mut run =
            Run::new(&self.layer, None, &resource, attempt, self.cloud.settings::<E>(attempt, None))?;
        run.write_only = fields;
        run.rotate(id, differences).await
    }
}

impl<E: External> Run<'_, E> {
    async fn rotate(&mut self, id: &str, differences: Differences) -> Result<(), Failure> {
        let attempt = self.attempt;
        let changes = differences.fields.into_iter().map(|difference| difference.change);
        let action = Action::new(Verb::Update, &self.context.object.kind, Some(id), Trigger::Dependency);
        let proposal = Proposal::new(action.with_fields(changes), Purpose::Resource, differences.wanted);
        // If this joined the plan, a rotation that nobody approves would keep the deletion waiting too.
        if !attempt.would_run(&proposal) {
            return Ok(());
        }
        let Some(seen) = self.read_own_resource(id).await? else { return Ok(()) };

        let started = attempt.start_action(proposal, None).await?;
        let mut managing = self.managing();
        managing.changes = differences.changes;
        let update = self.layer.external.update(self.resource, self.found(&seen)?, &managing);
        let result = attempt.step("update", update).await;
        attempt.end_action(started, Outcome::of(&result));
        result?;
        // Before the record, so that a failure here leads to another try.
        self.publish_connection().await?;
        // Nothing polls an operation while a deletion waits, so a call that is accepted counts as done.
        let delivery = Delivery { id: Some(id), has_begun_operation: false, doubt_ends: None };
        self.write_only.record_sent(attempt, |field| managing.changes.contains_key(field), &delivery)
    }
}
