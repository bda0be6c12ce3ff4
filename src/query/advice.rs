//! What to do about a resource.

use serde::{Deserialize, Serialize};

use super::{
    Resource,
    command::{Command, Reach},
    runbook,
};
use crate::{
    annotations::DELETION_POLICY,
    failure::Class,
    lifecycle::{Cause, Lifecycle, Note, WaitReason},
    plan::Hold,
    store::ResourceId,
};

/// What a person can do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NextStep {
    /// In words.
    pub advice: String,
    /// A `kubectl` command to go with them. More flags may be put after it.
    pub command: Option<String>,
    /// The commands that follow it, where one cannot name every resource.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "moreCommands")]
    pub more_commands: Vec<String>,
    /// The place in the library's manual that says more, such as `docs/runbooks.md#rollback`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runbook: Option<String>,
}

/// What to do in words, and the command that does it.
type Advice = (&'static str, Option<Command>);

const RETRY: Option<Command> = Some(Command::Retry);
const APPROVE: Option<Command> = Some(Command::Approve);
const RBAC: &str =
    "Let the operator get, list and watch what the message names, in its RBAC. It then goes on by itself.";

fn for_wait(reason: WaitReason) -> Advice {
    match reason {
        WaitReason::NotReady => ("Look at the end of the chain:", Some(Command::Why)),
        WaitReason::NotFound => ("Create what it waits for, or fix the reference.", None),
        WaitReason::Forbidden => (RBAC, None),
        WaitReason::KindNotInstalled => ("Install the CRD of what it waits for.", None),
        WaitReason::Cycle => ("This is a cycle. Remove one of its references.", None),
    }
}

fn for_plan(reason: Hold) -> Advice {
    match reason {
        Hold::Inherited | Hold::Observing => {
            ("If no other cluster needs its resource:", Some(Command::Adopt))
        }
        Hold::ResourceMissing => {
            ("Restore its resource, and it recovers by itself. To make a new, empty one instead:", APPROVE)
        }
        // Whoever is paged pastes the command, so it is the one that loses nothing.
        Hold::MassDeletion => (
            "To delete its resource, run this with `approve` in the place of `abandon`. To keep it:",
            Some(Command::Abandon),
        ),
        Hold::ConfirmDeletion => (
            "To keep its resource, run this with `abandon` in the place of `approve`. To delete it:",
            APPROVE,
        ),
        Hold::FieldRemoved => ("Set the field again. Or, to leave its value as it is:", APPROVE),
        Hold::Rollback => {
            ("Edit the object to what it should be. Or, to go back to the restored spec:", APPROVE)
        }
        Hold::ApprovalRequired => ("If its plan is right:", APPROVE),
        Hold::StagedRelease => (
            "It waits for a slot in a release, which `kubectl rearm plan -A` shows. If a failure that has nothing to do with the release has stopped that:",
            APPROVE,
        ),
    }
}

/// For a cleanup that the library or the reconciler has put off.
fn for_blocked_cleanup(note: &Note) -> Advice {
    match note.reason.as_str() {
        "InUse" => (
            "If it was deleted by mistake, `kubectl rearm abandon` keeps its resource. Otherwise delete what uses it, or point that elsewhere, and it goes by itself. To see them:",
            Some(Command::Tree),
        ),
        "DeletionGuard" => ("None yet: this takes ten seconds.", None),
        _ => ("Its cleanup is put off. Clear what the message says.", RETRY),
    }
}

/// For the failures that the library itself makes, or that come from the API server.
fn for_code(cause: &Cause) -> Option<Advice> {
    Some(match cause.code.as_deref()? {
        "BadDeletionPolicy" | "BadManagement" | "BadAdoption" | "IdentityChanged" => {
            ("Fix or remove that annotation.", None)
        }
        "AdoptionNotAllowed" => ("Have the operator allow adoption, or remove that annotation.", None),
        "Undecodable" => ("Correct the field that the message names.", RETRY),
        "OutcomeUnknown" | "NeverListed" => (
            "A retry cannot settle this. Look in the cloud, and give the id that you find, or the one in the message for none:",
            Some(Command::AdoptById),
        ),
        "HeldElsewhere" | "PlaceChanged" => ("Do as the message says. That is acted on at once.", None),
        "StatusRefused" | "FinalizerRefused" => {
            ("Fix the CRD, the operator's RBAC or the webhook. The write is retried by itself.", None)
        }
        "DependencyForbidden" => (RBAC, None),
        "Forbidden" if cause.message.contains(" in API group ") => {
            ("Grant the operator what the message names, in its RBAC.", RETRY)
        }
        _ => return None,
    })
}

fn for_class(class: Class, is_deleting: bool) -> Advice {
    match class {
        Class::Transient | Class::Throttled => ("None yet: this usually clears by itself.", None),
        Class::Conflict if is_deleting => ("Delete or detach what still uses it in the cloud.", RETRY),
        Class::Auth => ("Fix the credentials or their permissions.", RETRY),
        _ if is_deleting => ("Its cleanup fails. Fix what the message says.", RETRY),
        Class::Invalid => ("Fix the spec. An edit is tried at once.", None),
        Class::Quota => ("Raise the quota, free some of it, or choose another region.", RETRY),
        Class::Dependency => ("Create or fix what the message names.", RETRY),
        Class::Conflict => ("Free what is in use, or choose another name.", RETRY),
        Class::Aftermath => ("Remove what an earlier failure left behind.", RETRY),
        _ => ("Fix what the message says.", RETRY),
    }
}

fn for_failure(life: &Lifecycle) -> Option<Advice> {
    let cause = life.present_cause()?;
    Some(for_code(cause).unwrap_or(for_class(cause.class, life.deleting)))
}

/// The advice in full. Whoever waits for a deletion is also told the way out, unless the command is one already.
fn in_words((words, command): Advice, is_deleting: bool) -> String {
    let way_out =
        format!("The annotation {DELETION_POLICY}=abandon lets it go, and leaves what it made behind.");
    match command {
        RETRY if is_deleting => format!("{words} {way_out} To skip the wait:"),
        RETRY => format!("{words} Then, to skip the wait:"),
        None if is_deleting => format!("{words} {way_out}"),
        _ => words.into(),
    }
}

/// What it waits for itself, and why.
fn awaited(life: &Lifecycle) -> Option<(ResourceId, WaitReason)> {
    let target = life.waiting_for.as_deref().filter(|_| !life.is_woken_from_wait())?;
    let name = target.name.as_deref().unwrap_or_default();
    Some((ResourceId::new("", &target.kind, target.namespace.as_deref(), name, ""), life.wait_reason()?))
}

impl Resource {
    /// What a person can do about it, if anything. `chain_end` is what it waits for in the end, and
    /// why, where that is known.
    #[doc(hidden)]
    pub fn next_step(&self, chain_end: Option<(ResourceId, WaitReason)>) -> Option<NextStep> {
        self.next_step_reaching(chain_end, Reach::One)
    }

    /// The same, where the command is to reach others too.
    pub(super) fn next_step_reaching(
        &self,
        chain_end: Option<(ResourceId, WaitReason)>,
        reach: Reach<'_>,
    ) -> Option<NextStep> {
        let life = &*self.lifecycle;
        if life.closed.is_some() {
            return None;
        }
        let chain_end = chain_end.or_else(|| awaited(life));
        let mut about = &*self.id;
        // In the order in which they stand in the way: nothing runs while it is paused, and so on.
        let advice = if life.paused && life.deleting {
            ("A pause holds its cleanup too. Resume it:", Some(Command::Resume))
        } else if life.paused && matches!(reach, Reach::Each([_, _, ..])) {
            ("Resume them:", Some(Command::Resume))
        } else if life.paused {
            ("Resume it:", Some(Command::Resume))
        } else if let Some(plan) = life.open_plan() {
            for_plan(plan.reason)
        } else if let Some((end, reason)) = &chain_end {
            about = end;
            for_wait(*reason)
        } else if let Some(note) = life.note.as_deref().filter(|note| note.held) {
            for_blocked_cleanup(note)
        } else {
            for_failure(life).or(life.staged_plan().map(|plan| for_plan(plan.reason)))?
        };
        let (_, command) = advice;
        let (lines, left_out) = command.map(|command| command.lines(about, reach)).unwrap_or_default();
        let mut advice = in_words(advice, life.deleting);
        if left_out > 0 {
            advice = format!(
                "The commands have no room for {left_out} of them, so look again afterwards. {advice}"
            );
        }
        let mut lines = lines.into_iter();
        Some(NextStep {
            advice,
            command: lines.next(),
            more_commands: lines.collect(),
            runbook: runbook::of(life),
        })
    }
}
