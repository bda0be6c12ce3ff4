//! What to do about a resource.

use serde::{Deserialize, Serialize};

use super::{Resource, runbook};
use crate::{
    annotations::DELETION_POLICY,
    failure::Class,
    lifecycle::{Cause, WaitReason},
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
    /// The place in the library's manual that says more, such as `docs/runbooks.md#rollback`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runbook: Option<String>,
}

/// Words, and a command in which `{}` stands for the resource.
type Advice = (&'static str, &'static str);

const RETRY: &str = "rearm retry {} --wait";
const RBAC: &str =
    "Let the operator get, list and watch what the message names, in its RBAC. It then goes on by itself.";

fn for_wait(reason: WaitReason) -> Advice {
    match reason {
        WaitReason::NotReady => ("Look at the end of the chain:", "rearm why {}"),
        WaitReason::NotFound => ("Create what it waits for, or mend the reference.", ""),
        WaitReason::Forbidden => (RBAC, ""),
        WaitReason::KindNotInstalled => ("Install the CRD of what it waits for.", ""),
        WaitReason::Cycle => ("This is a cycle. Remove one of its references.", ""),
    }
}

fn for_plan(reason: Hold) -> Advice {
    const APPROVE: &str = "rearm approve {}";
    match reason {
        Hold::Inherited | Hold::Observing => ("If no other cluster needs its resource:", "rearm adopt {}"),
        Hold::ResourceMissing => {
            ("Restore its resource, and it recovers by itself. To make a new, empty one instead:", APPROVE)
        }
        Hold::MassDeletion | Hold::ConfirmDeletion => (
            "To keep its resource, run this with `abandon` in the place of `approve`. To delete it:",
            APPROVE,
        ),
        Hold::FieldRemoved => ("Set the field again. Or, to leave its value as it is:", APPROVE),
        Hold::Rollback => {
            ("Edit the object to what it should be. Or, to go back to the restored spec:", APPROVE)
        }
        Hold::ApprovalRequired => ("If its plan is right:", APPROVE),
    }
}

/// For the failures that the library itself makes, or that come from the API server.
fn for_code(cause: &Cause) -> Option<Advice> {
    Some(match cause.code.as_deref()? {
        "BadDeletionPolicy" | "BadManagement" | "BadAdoption" | "AdoptionNotAllowed" | "IdentityChanged" => {
            ("Mend or remove that annotation.", "")
        }
        "OutcomeUnknown" | "NeverListed" => (
            "A retry cannot settle this. Look in the cloud, and give the id that you find, or the one in the message for none:",
            "rearm adopt {} --id ID",
        ),
        "HeldElsewhere" | "PlaceChanged" => ("Do as the message says. That is acted on at once.", ""),
        "StatusRefused" | "FinalizerRefused" => {
            ("Mend the CRD, the operator's RBAC or the webhook. The write is retried by itself.", "")
        }
        "DependencyForbidden" => (RBAC, ""),
        "Forbidden" if cause.message.contains(" in API group ") => {
            ("Grant the operator what the message names, in its RBAC. Then, to skip the wait:", RETRY)
        }
        _ => return None,
    })
}

fn for_class(class: Class, is_deleting: bool) -> Advice {
    match class {
        Class::Transient | Class::Throttled => ("None yet: this usually clears by itself.", ""),
        Class::Conflict if is_deleting => {
            ("Delete or detach what still uses it in the cloud. Then, to skip the wait:", RETRY)
        }
        Class::Auth => ("Mend the credentials or their permissions. Then, to skip the wait:", RETRY),
        _ if is_deleting => ("Its cleanup fails. Mend what the message says. Then, to skip the wait:", RETRY),
        Class::Invalid => ("Mend the spec. An edit is tried at once.", ""),
        Class::Quota => {
            ("Raise the quota, free some of it, or choose another region. Then, to skip the wait:", RETRY)
        }
        Class::Dependency => ("Create or mend what the message names. Then, to skip the wait:", RETRY),
        Class::Conflict => ("Free what is in use, or choose another name. Then, to skip the wait:", RETRY),
        Class::Aftermath => ("Remove what an earlier failure left behind. Then, to skip the wait:", RETRY),
        _ => ("Mend what the message says. Then, to skip the wait:", RETRY),
    }
}

/// None where a shell could take its name for more than a word.
pub(crate) fn argument(id: &ResourceId) -> Option<String> {
    let is_plain = |word: &String| {
        word.starts_with(char::is_alphanumeric)
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
    };
    let place = id.namespace.as_ref().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
    [&id.kind, &id.name]
        .into_iter()
        .chain(&id.namespace)
        .all(is_plain)
        .then(|| format!("{}/{}{place}", id.kind.to_lowercase(), id.name))
}

impl Resource {
    /// What a person can do about it, if anything. `chain_end` is what it waits for in the end, and
    /// why, where that is known.
    pub fn next_step(&self, chain_end: Option<(ResourceId, WaitReason)>) -> Option<NextStep> {
        let life = Some(&self.lifecycle).filter(|life| life.closed.is_none())?;
        let awaited = life.waiting_for.as_deref().map(|on| {
            ResourceId::new("", &on.kind, on.namespace.as_deref(), on.name.as_deref().unwrap_or_default(), "")
        });
        let (end, held) =
            (chain_end.or(awaited.zip(life.wait_reason())), life.note.as_deref().filter(|note| note.held));
        let ((advice, command), about) = match (&end, held) {
            _ if life.paused && life.deleting => {
                (("A pause holds its cleanup too. Resume it:", "rearm resume {}"), &*self.id)
            }
            _ if life.paused => (("Resume it:", "rearm resume {}"), &*self.id),
            _ if let Some(plan) = life.open_plan() => (for_plan(plan.reason), &*self.id),
            (Some((end, reason)), _) => (for_wait(*reason), end),
            (_, Some(note)) if note.reason == "InUse" => (
                (
                    "Delete what uses it, or point that elsewhere. It then goes by itself. To see them:",
                    "rearm tree {}",
                ),
                &*self.id,
            ),
            (_, Some(note)) if note.reason == "DeletionGuard" => {
                (("None yet: this takes ten seconds.", ""), &*self.id)
            }
            (_, Some(_)) => (
                ("Its cleanup is put off. Clear what the message says. Then, to skip the wait:", RETRY),
                &*self.id,
            ),
            (None, None) => {
                // The root cause may be cured by now, and the latest failure is what stands in the way.
                let is_real = |latest: &&Cause| {
                    !latest.is_stand_in() && !matches!(latest.class, Class::Aftermath | Class::Transient)
                };
                let cause = life.latest_failure().filter(is_real).or(life.root_cause())?;
                (for_code(cause).unwrap_or(for_class(cause.class, life.deleting)), &*self.id)
            }
        };
        let way_out =
            format!("The annotation {DELETION_POLICY}=abandon lets it go, and leaves what it made behind.");
        Some(NextStep {
            runbook: runbook::of(life),
            advice: match advice.strip_suffix(" Then, to skip the wait:") {
                Some(first) if life.deleting => format!("{first} {way_out} To skip the wait:"),
                None if life.deleting && command.is_empty() => format!("{advice} {way_out}"),
                _ => advice.into(),
            },
            command: argument(about)
                .filter(|_| !command.is_empty())
                .map(|argument| format!("kubectl {}", command.replace("{}", &argument))),
        })
    }
}
