//! Taking children away: one by name, those that are no longer wanted, and those that a deleted object leaves.

use std::time::Duration;

use kube::{Resource, ResourceExt};

use super::{
    Attempt, Progress, Reference,
    inventory::{Item, Sort},
    object::KindToRead,
    owner::Tie,
};
use crate::{
    failure::Failure,
    lifecycle::{Edge, Target},
    plan::{Action, Outcome, Proposal, Purpose, Verb, Wanted},
};

/// How often a cleanup asks for children that are still there. A watch wakes it sooner.
const POLL: Duration = Duration::from_secs(30);

/// How far the removal of an item has got.
#[derive(Clone, Copy, PartialEq)]
enum Removal {
    /// It has gone, or what has its name is not this object's.
    Done,
    /// The child is deleted, and waits for its finalizers.
    UnderWay,
    /// The gate has held the action back.
    Held,
}

impl Attempt {
    /// Delete one of this object's children, and learn whether it has gone. While it has not, return
    /// [`Progress::in_progress`]: the child is watched, so its going wakes the object.
    ///
    /// An object of that name which is not this object's child is left alone, and counts as gone.
    pub async fn delete<K>(&self, reference: impl Into<Reference>) -> Result<bool, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static>,
    {
        let edge = self.edge_to(KindToRead::of::<K>(), reference.into().0)?;
        let item = Item::new(Sort::Child, &edge.target);
        let found = self.read_edge(edge).await?;
        // The watch may lag or be filtered, so it is believed only about what was never applied.
        let was_applied = self.remembered(&item.key()).is_some()
            || self.gathered.lock().applied.contains(&item.key())
            || self.lifecycle.children().any(|child| *child == item.target);
        if found.objects.is_empty() && !was_applied {
            return Ok(true);
        }
        Ok(self.remove(&item).await? == Removal::Done)
    }

    /// Keep every child this time, in a kind that [prunes](crate::KindOptions::prune_children). Call it before you
    /// return Ready without having applied them all, as for an object that is suspended.
    pub fn keep_children(&self) {
        self.gathered.lock().keeps_children = true;
    }

    /// Puts the children that earlier attempts applied into the inventory. They are not there yet in the first
    /// release that prunes, and the lifecycle would forget them at the next success.
    pub(super) fn list_earlier_children(&self) -> Result<(), Failure> {
        for child in self.lifecycle.children() {
            let is_listed =
                [Sort::Child, Sort::Secret].iter().any(|sort| self.remembered(&sort.key(child)).is_some());
            if !is_listed {
                self.note_in_inventory(&Item::new(Sort::Child, child))?;
            }
        }
        Ok(())
    }

    /// Removes the children and the fields that earlier attempts applied, and this one has not.
    pub(super) async fn prune(&self) -> Result<(), Failure> {
        if self.gathered.lock().keeps_children {
            return Ok(());
        }
        for item in self.inventory(Sort::Child).into_iter().chain(self.inventory(Sort::Fields)) {
            let is_wanted = self.gathered.lock().applied.contains(&item.key());
            // Nothing waits for a pruned child, so a delete that is accepted is enough.
            if !is_wanted && self.remove(&item).await? == Removal::UnderWay {
                self.forget_with_outcome(&item.key());
            }
        }
        Ok(())
    }

    /// Ends a cleanup whose own work is done, by undoing what garbage collection will not.
    pub(super) async fn release_inventory(&self) -> Result<Progress, Failure> {
        for item in self.inventory(Sort::Fields) {
            self.remove(&item).await?;
        }
        // What may have been left behind keeps all that goes with it, as any orphan does.
        if self.gathered.lock().leaves_resource {
            return Ok(Progress::Ready);
        }
        let mut waiting_for = None;
        for item in self.inventory(Sort::Child) {
            let goes_with_owner = self.owner().can_refer_from(&item.target);
            if !goes_with_owner && self.remove(&item).await? == Removal::UnderWay {
                // Only for the wake. Where the child cannot be watched, the poll finds that it has gone.
                let found = self.read_edge(Edge { target: item.target.clone(), ..Edge::default() }).await;
                let has_gone = found.is_ok_and(|found| found.objects.is_empty())
                    && self.fetch(&item.target).await?.is_none();
                if !has_gone {
                    waiting_for.get_or_insert(item.target);
                }
            }
        }
        if let Some(child) = waiting_for {
            return Ok(Progress::in_progress("DeletingChildren", format!("{child} has not gone yet"), POLL));
        }
        // These are not waited for, since the library's own finalizer keeps them until this object has gone.
        for item in self.inventory(Sort::Secret) {
            self.remove(&item).await?;
        }
        Ok(Progress::Ready)
    }

    /// Takes one item out of the cluster, and out of the inventory once that is done.
    async fn remove(&self, item: &Item) -> Result<Removal, Failure> {
        let target = &item.target;
        let result = match item.sort {
            Sort::Child => self.delete_child(target, self.owner().tie_to(target), Purpose::Child).await,
            Sort::Secret => self.delete_child(target, Tie::Annotation, Purpose::OwnSecret).await,
            Sort::Fields => self.give_up_fields(target).await.map(|()| Removal::Done),
        };
        match result {
            Ok(Removal::Done) => self.forget_with_outcome(&item.key()),
            // The attempt goes on, so that its other removals join the same plan.
            Err(failure) if failure.0.is_stopped_by_gate => return Ok(Removal::Held),
            _ => {}
        }
        result
    }

    async fn delete_child(&self, target: &Target, tie: Tie, purpose: Purpose) -> Result<Removal, Failure> {
        // The inventory may have come from status, which is outside input. Only the child itself can say whose it is.
        let Some(live) = self.fetch(target).await? else { return Ok(Removal::Done) };
        if self.owner().check_owns(target, &live, tie).is_err() {
            return Ok(Removal::Done);
        }
        if live.metadata.deletion_timestamp.is_some() {
            return Ok(Removal::UnderWay);
        }

        let uid = live.uid().unwrap_or_default();
        let trigger = self.circumstances().trigger(Wanted::Different);
        let action = Action::new(Verb::Delete, &target.kind, Some(&target.path()), trigger);
        let is_staged = self.is_staged_in_cluster(Verb::Delete);
        let started =
            self.start_action(Proposal { is_staged, ..Proposal::new(action, purpose, &uid) }, None).await?;
        let result = match self.host.delete(target, &uid).await {
            Err(failure) if failure.http_status() == Some(404) => Ok(()),
            result => result,
        };
        self.end_action(started, Outcome::of(&result));
        result?;
        let is_still_there = self.fetch(target).await?.is_some_and(|live| live.uid().as_ref() == Some(&uid));
        Ok(if is_still_there { Removal::UnderWay } else { Removal::Done })
    }
}
