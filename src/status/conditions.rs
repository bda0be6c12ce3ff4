//! The kstatus conditions that a lifecycle calls for.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{chain::Chain, published::Published};
use crate::{
    lifecycle::{Cause, Lifecycle, MAX_MESSAGE, State, WaitReason},
    text::cut,
};

/// Every type of condition that the library writes.
pub(crate) const TYPES: [&str; 6] =
    ["Ready", "Reconciling", "Stalled", "Paused", "AwaitingApproval", "AwaitingRelease"];

pub(crate) fn condition(kind: &str, is_true: bool, reason: &str, message: &str) -> Condition {
    Condition {
        type_: kind.into(),
        status: if is_true { "True" } else { "False" }.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: None,
        last_transition_time: Time(Timestamp::UNIX_EPOCH),
    }
}

pub(crate) fn conditions(published: &Published, now: Timestamp) -> Vec<Condition> {
    let life = &published.lifecycle;
    let mut list = if life.state == State::Ready {
        vec![condition("Ready", true, "Ready", "")]
    } else {
        let (reason, message) = explain(life, &published.chain);
        let abnormal = if life.episode.stalled { "Stalled" } else { "Reconciling" };
        vec![condition("Ready", false, &reason, &message), condition(abnormal, true, &reason, &message)]
    };
    if life.paused {
        list.push(condition("Paused", true, "Paused", "No attempt starts until it is resumed."));
    }
    if let Some(plan) = life.open_plan() {
        list.push(condition("AwaitingApproval", true, &plan.reason.to_string(), &plan.message));
    }
    if let Some(plan) = life.staged_plan() {
        list.push(condition("AwaitingRelease", true, &plan.reason.to_string(), &plan.message));
    }
    for condition in &mut list {
        condition.observed_generation = Some(life.generation);
        condition.last_transition_time = Time(now);
    }
    list
}

/// The reason and the message of a resource that is not Ready. The message leads with the root cause.
fn explain(life: &Lifecycle, chain: &Chain) -> (String, String) {
    let names = chain.names();
    let (reason, message) = match (&life.note, life.root_cause()) {
        (Some(_), _) if chain.reason == Some(WaitReason::Cycle) => (
            WaitReason::Cycle.code().into(),
            format!("dependency cycle: it waits for {}", names.join(" -> ")),
        ),
        (Some(note), _) => {
            let mut message = note.message.clone();
            if names.len() > 1 {
                message += &format!(": it waits for {}", names[1..].join(" -> "));
            }
            message.extend(chain.cause.iter().map(|cause| format!(": {cause}")));
            (note.reason.clone(), message)
        }
        (None, Some(root)) => {
            (root.code.as_deref().and_then(reason_from).unwrap_or(root.class.to_string()), String::new())
        }
        (None, None) if life.deleting => ("Deleting".into(), "cleanup has not finished".into()),
        (None, None) if life.is_running() => ("Provisioning".into(), "an attempt is under way".into()),
        (None, None) => ("Pending".into(), "an attempt is due".into()),
    };
    let parts = [causes(life, MAX_MESSAGE), message].into_iter().filter(|part| !part.is_empty());
    (reason, parts.collect::<Vec<_>>().join(" Now: "))
}

/// The root cause, then the latest failure if it is another, each message cut to `max` bytes.
pub(crate) fn causes(life: &Lifecycle, max: usize) -> String {
    let one = |cause: &Cause| {
        let id = cause.request_id.as_ref().map(|id| format!(" (request {})", cut(id, 100)));
        cut(&cause.to_string(), max) + &id.unwrap_or_default()
    };
    match (life.root_cause(), life.latest_failure()) {
        (Some(root), Some(latest)) if !root.repeats(latest) => {
            format!("{} Latest failure: {}", one(root), one(latest))
        }
        (root, _) => root.map(one).unwrap_or_default(),
    }
}

/// Makes a condition's reason of any text. The API server takes only an identifier there.
pub(crate) fn reason_from(text: &str) -> Option<String> {
    let reason: String = text.chars().filter(char::is_ascii_alphanumeric).take(128).collect();
    let (first, rest) = reason.split_at_checked(1)?;
    first.starts_with(char::is_alphabetic).then(|| first.to_uppercase() + rest)
}
