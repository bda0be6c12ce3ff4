//! The gate: whether one action may run now. `docs/approvals.md` has its table, which a test makes from
//! this code.

use super::{Action, DeletionPolicy, Hold, Management, REDACTED, Trigger, Verb};
use crate::text::sha256;

/// An action that an attempt means to take, with what only its proposer knows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proposal {
    pub action: Action,
    pub purpose: Purpose,
    /// Text that changes with the wanted values, such as a digest of them. It holds no secret.
    pub wanted: String,
    /// It is about a resource that an earlier object made, and nobody has confirmed.
    pub is_inherited: bool,
}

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
    /// To apply a Kubernetes object.
    Child,
}

/// What a restore of etcd has undone. Each includes the one before. These names are a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Rollback {
    /// The spec is the same. What the object reads, such as a Secret, may be older.
    Inputs,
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
}

impl Proposal {
    pub fn new(action: Action, purpose: Purpose, wanted: impl Into<String>) -> Self {
        Self { action, purpose, wanted: wanted.into(), is_inherited: false }
    }

    /// What an approval knows it by: its verb, its target and what it wants. The values that it found
    /// are left out, so that an approval lasts through a call that has done part of its work.
    pub(super) fn key(&self) -> String {
        let Action { verb, target, id, .. } = &self.action;
        // What is wanted leaves secrets out, and to send one must be approved too.
        let secrets = Vec::from_iter(secrets_sent_by(&self.action));
        sha256(&format!("{verb} {target} {id:?} {:?} {} {secrets:?}", self.lost_id(), self.wanted))[..16]
            .into()
    }

    pub(super) fn lost_id(&self) -> Option<&str> {
        match &self.purpose {
            Purpose::Replace(id) => Some(id),
            _ => None,
        }
    }
}

/// The paths of those fields.
fn secrets_sent_by(action: &Action) -> impl Iterator<Item = &String> {
    action.fields.iter().filter(|field| field.new.as_deref() == Some(REDACTED)).map(|field| &field.path)
}

impl Rollback {
    fn is_carried_out_by(self, action: &Action) -> bool {
        // No digest of a secret is kept, so an old password cannot be told from drift.
        let sends_secret = secrets_sent_by(action).next().is_some();
        match (action.verb, action.trigger) {
            (_, Trigger::Deletion) => false,
            // Any other create makes what the object has never had.
            (Verb::Create, _) => self == Self::Deletion,
            _ if sends_secret => true,
            // It wants what it last applied.
            (_, Trigger::Drift) => false,
            // An edit that the restore has kept was on its way before.
            (_, Trigger::Edit) => self >= Self::Spec,
            (_, Trigger::Release | Trigger::Dependency) => true,
        }
    }
}

/// Why the action must wait, or none if it may run. `is_approved` says that a person has approved it.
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

    if is_approved || (is_cleanup && situation.deletion_policy == DeletionPolicy::Always) {
        return None;
    }
    if situation.holds_data && situation.rollback.is_some_and(|rollback| rollback.is_carried_out_by(action)) {
        return Some(Hold::Rollback);
    }
    // A recovery drill must not make again what production has deleted, whatever that held.
    if is_replacement && (situation.holds_data || *is_inherited) {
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
    (situation.management == Management::Approve).then_some(Hold::ApprovalRequired)
}

#[cfg(test)]
mod tests;
