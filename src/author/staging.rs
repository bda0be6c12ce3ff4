//! An attempt's part in a staged release: asking for a slot, and keeping it until the children are Ready again.

use super::{Attempt, Progress, Slot, inventory::Sort};
use crate::{
    failure::Failure,
    lifecycle::{ROLLING_OUT, Target},
    plan::{Hold, Verb},
};

fn rollout_key(child: &Target) -> String {
    format!("{ROLLING_OUT}{}", Sort::name_in_key(child))
}

impl Attempt {
    /// Asks for a slot, unless this attempt has done so. `is_approved` says that a person lets the action go ahead.
    pub(super) async fn ask_for_slot(&self, is_approved: bool) -> Result<(), Failure> {
        if self.gathered.lock().slot.is_some() {
            return Ok(());
        }
        let slot = self.host.take_slot(is_approved).await.map_err(Failure::without_effect)?;
        // Status must have the slot before anything is sent, or a lost disk would free it for another object.
        if slot == Slot::Taken {
            self.publish_checkpoint().await?;
        }
        self.gathered.lock().slot = Some(slot);
        Ok(())
    }

    /// Whether actions of this attempt wait, and for nothing but a slot.
    pub(crate) fn waits_for_slot(&self) -> bool {
        self.gathered.lock().held.reason() == Some(Hold::StagedRelease)
    }

    /// Whether an action on a Kubernetes object is one that a release must stage.
    pub(super) fn is_staged_in_cluster(&self, verb: Verb) -> bool {
        // Some reconcilers make and delete children as time passes, such as Jobs. That looks like a release too,
        // and cannot be one once this process has found the object in order.
        verb == Verb::Update || !self.earlier.has_succeeded
    }

    /// Has the object keep its slot until `child`, which is about to be changed, is Ready again. Many reconcilers
    /// return Ready without asking, and a release whose pods never start would then reach every object.
    pub(super) async fn await_rollout(&self, child: &Target) -> Result<(), Failure> {
        if self.gathered.lock().slot != Some(Slot::Taken) {
            return Ok(());
        }
        self.remember_any_key(&rollout_key(child), child.to_string())?;
        self.publish_checkpoint().await
    }

    /// Notes that a child which this attempt has applied is not Ready.
    pub(super) fn note_unready_child(&self, child: &Target) {
        self.gathered.lock().unready_children.insert(rollout_key(child));
    }

    /// Forgets the rollouts that are over. Only an attempt that has got to its end has seen every child.
    pub(super) fn end_rollouts(&self, result: &Result<Progress, Failure>) {
        if !result.as_ref().is_ok_and(Progress::is_ready) {
            return;
        }
        let ended = {
            let gathered = self.gathered.lock();
            let has_slot = self.lifecycle.is_in_release() || gathered.slot == Some(Slot::Taken);
            let goes_on = |key: &String| has_slot && gathered.unready_children.contains(key);
            let rollouts = gathered.remembered.keys().filter(|key| key.starts_with(ROLLING_OUT));
            Vec::from_iter(rollouts.filter(|key| !goes_on(key)).cloned())
        };
        for key in ended {
            self.forget_with_outcome(&key);
        }
    }
}
