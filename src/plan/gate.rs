//! The gate: whether one action may run now. `docs/approvals.md` has its table, which a test makes from
//! this code.

use super::{Action, DeletionPolicy, Hold, Management, Trigger, Verb};
use crate::text::sha256;

/// The hexadecimal digits of a [key](Proposal::key).
pub(super) const KEY_LENGTH: usize = 16;

/// An action that an attempt means to take, with what only its proposer knows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proposal {
    pub action: Action,
    pub purpose: Purpose,
    /// Text that changes with the wanted values, such as a digest of them. It contains no secret.
    pub wanted: String,
    /// The action is on a resource that an earlier object made, and nobody has confirmed.
    pub is_inherited: bool,
    /// The action needs [a slot](Self::needs_slot) if a release has triggered it.
    pub is_staged: bool,
}

/// What an action is for, where its verb and its trigger do not tell the gate enough.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// To make, change or delete an outside resource.
    Resource,
    /// To send what a create could not, so an approval of that create covers it.
    FinishCreate,
    /// To make a resource in the place of one that has gone, whose id this was.
    Replace(String),
    /// To leave fields as they are that the spec no longer has. It makes no call.
    LeaveFields,
    /// To apply or delete a Kubernetes object.
    Child,
    /// To write or delete a generated Secret or a connection Secret.
    OwnSecret,
}

/// What a restore of etcd has undone. Each includes the one before. These names are a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Rollback {
    /// The spec is the same. What the object reads, such as a Secret, may be older.
    Inputs,
    /// The spec may be an older one.
    Spec,
    /// The object is back, after its cleanup had begun.
    Deletion,
}

/// What is known of the object, whichever action it proposes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Situation {
    pub management: Management,
    pub deletion_policy: DeletionPolicy,
    pub holds_data: bool,
    pub rollback: Option<Rollback>,
    pub is_mass_deletion: bool,
    /// The object has asked for a slot in its kind's release, and none is free.
    pub lacks_slot: bool,
}

impl Proposal {
    pub fn new(action: Action, purpose: Purpose, wanted: impl Into<String>) -> Self {
        Self { action, purpose, wanted: wanted.into(), is_inherited: false, is_staged: false }
    }

    /// Whether the action counts against the limit on how many objects a release changes at a time.
    pub fn needs_slot(&self) -> bool {
        self.is_staged && self.action.trigger == Trigger::Release
    }

    /// Whether the action must wait because an earlier one of its attempt does, on which it may rely.
    pub fn waits_behind(&self, earlier: Hold) -> bool {
        // A release can wait for days. Meanwhile drift is corrected, and a rotated password is published.
        let is_independent = self.action.trigger == Trigger::Drift || self.purpose == Purpose::OwnSecret;
        earlier != Hold::StagedRelease || !is_independent
    }

    /// The digest by which an approval knows the action: its verb, its target and what it wants. The values
    /// that it found are left out, so that an approval lasts through a call that has done part of its work.
    ///
    /// Plans store their keys, so a change to the text that is hashed voids every stored approval.
    pub(super) fn key(&self) -> String {
        let Action { verb, target, id, .. } = &self.action;
        // What is wanted leaves secrets out, and to send one must be approved too.
        let secrets = Vec::from_iter(secrets_sent_by(&self.action));
        let text = format!("{verb} {target} {id:?} {:?} {} {secrets:?}", self.lost_id(), self.wanted);
        sha256(&text)[..KEY_LENGTH].into()
    }

    /// The id of the resource that has gone, if the action replaces one.
    pub(super) fn lost_id(&self) -> Option<&str> {
        match &self.purpose {
            Purpose::Replace(id) => Some(id),
            _ => None,
        }
    }
}

/// The paths of the action's fields that set a secret.
fn secrets_sent_by(action: &Action) -> impl Iterator<Item = &String> {
    action.fields.iter().filter(|field| field.sets_secret()).map(|field| &field.path)
}

impl Rollback {
    /// Whether `action` would roll the resource back too, as the restore has rolled back the cluster.
    fn is_carried_out_by(self, action: &Action) -> bool {
        let sends_secret = secrets_sent_by(action).next().is_some();
        match (action.verb, action.trigger) {
            // The object is being deleted, so nothing of its old spec is applied.
            (_, Trigger::Deletion) => false,
            // Unless a deletion was undone, a create brings back nothing that was removed on purpose.
            (Verb::Create, _) => self == Self::Deletion,
            // No digest of a secret is kept, so an old password cannot be told from drift.
            _ if sends_secret => true,
            // To correct drift puts back what was last applied, which is not from the restore.
            (_, Trigger::Drift) => false,
            // An edit that the restore has kept was on its way before.
            (_, Trigger::Edit) => self >= Self::Spec,
            // Something else is wanted of the same spec, which may be because an input is older.
            (_, Trigger::Release | Trigger::Dependency) => true,
        }
    }
}

/// Why the action must wait, or none if it may run. `is_approved` says that a person has approved it.
///
/// The rules come in the order of [`Hold`], so the gravest reason is the one that is given.
pub(crate) fn gate(proposal: &Proposal, situation: &Situation, is_approved: bool) -> Option<Hold> {
    let Proposal { action, purpose, is_inherited, .. } = proposal;
    let is_cleanup = action.trigger == Trigger::Deletion;
    let is_replacement = matches!(purpose, Purpose::Replace(_));

    // No approval ends these two.
    if situation.management == Management::Observe {
        return Some(Hold::Observing);
    }
    // What has gone cannot be adopted, so its replacement asks for an approval below.
    if *is_inherited && !is_replacement {
        return Some(Hold::Inherited);
    }

    // An approval ends all the rest.
    let is_approved_beforehand = is_cleanup && situation.deletion_policy == DeletionPolicy::Always;
    if is_approved || is_approved_beforehand {
        return None;
    }
    let rolls_back = situation.rollback.is_some_and(|rollback| rollback.is_carried_out_by(action));
    // A connection Secret follows the resource, so writing it can only undo the restore.
    if situation.holds_data && rolls_back && *purpose != Purpose::OwnSecret {
        return Some(Hold::Rollback);
    }
    // A new resource would lack the data. And even with no data, a recovery drill must not make again
    // what production has deleted.
    let may_be_made_again = !situation.holds_data && !is_inherited;
    if is_replacement && !may_be_made_again {
        return Some(Hold::ResourceMissing);
    }
    if *purpose == Purpose::LeaveFields {
        return Some(Hold::FieldRemoved);
    }
    if is_cleanup && situation.is_mass_deletion {
        return Some(Hold::MassDeletion);
    }
    if is_cleanup && situation.deletion_policy == DeletionPolicy::Confirm {
        return Some(Hold::ConfirmDeletion);
    }
    if situation.management == Management::Approve {
        return Some(Hold::ApprovalRequired);
    }
    if proposal.needs_slot() && situation.lacks_slot {
        return Some(Hold::StagedRelease);
    }
    None
}

#[cfg(test)]
mod tests;
