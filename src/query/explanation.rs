//! What is said of one resource. The page and `kubectl rearm why` both render this, so they cannot disagree.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    annotations::IDENTITY,
    lifecycle::{Cause, Lifecycle, State, outside::FirstSeen},
    plan::Hold,
    store::ResourceId,
};

/// An attempt that is later than this has something in its way.
const OVERDUE: SignedDuration = SignedDuration::from_secs(60);

/// What is known of a resource beside its lifecycle. In JSON it has the names that a checkpoint has for it.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Surroundings {
    /// What it waits for, what that waits for, and so on.
    pub chain: Vec<String>,
    /// The trouble at the end of that chain.
    pub chain_cause: Option<String>,
    /// Whether the two times below are known. An object's status has them, and the log does not.
    #[serde(skip)]
    pub knows_queue: bool,
    /// When the throttle on its scope ends.
    pub scope_held_until: Option<Timestamp>,
    /// When its turn comes at the latest, among those that fail as it does.
    pub turn_by: Option<Timestamp>,
}

/// Why a resource that still exists is in its state, and when that may change.
pub(crate) struct Explanation<'a> {
    /// Each with its label, in the order in which they are shown.
    pub details: Vec<(&'static str, Detail<'a>)>,
    pub next_attempt: NextAttempt,
}

pub(crate) enum Detail<'a> {
    Cause(&'a Cause),
    /// The root cause once more, of which only the time and the request id are news.
    Repeat(&'a Cause),
    Lines(Vec<String>),
    /// Something that happened at this time.
    At(Timestamp, &'a str),
}

pub(crate) enum NextAttempt {
    /// At this time, for this reason.
    At(Timestamp, &'static str),
    /// No time can be given, for this reason.
    Untimed(&'static str),
}

impl<'a> Explanation<'a> {
    pub fn of(id: &ResourceId, life: &'a Lifecycle, surroundings: &Surroundings, now: Timestamp) -> Self {
        let mut details = details(life, surroundings);
        details.extend(what_it_has_made(id, life));
        Self { details, next_attempt: next_attempt(life, surroundings, now) }
    }
}

fn details<'a>(life: &'a Lifecycle, surroundings: &Surroundings) -> Vec<(&'static str, Detail<'a>)> {
    let line = |text: &str| Detail::Lines(vec![text.into()]);
    let mut details = Vec::new();
    if let Some(root) = life.root_cause() {
        details.push(("Root cause", Detail::Cause(root)));
        match life.latest_failure() {
            Some(latest) if !latest.repeats(root) => details.push(("Latest failure", Detail::Cause(latest))),
            Some(latest) if latest.count > 1 => details.push(("Latest failure", Detail::Repeat(latest))),
            _ => {}
        }
    }
    if let Some(awaited) = life.waiting_for.as_ref().filter(|_| life.is_woken_from_wait()) {
        details.push(("Waited", line(&format!("for {awaited}, which has changed since"))));
    } else if let Some(note) = life.note() {
        let label = match life.state {
            State::AwaitingDependency => "Waiting",
            _ if life.deleting => "Deletion",
            _ => "Under way",
        };
        details.push((label, line(note)));
    }
    if let Some(plan) = life.plan().filter(|plan| !plan.actions.is_empty()) {
        details.push(("Plan", Detail::Lines(plan.actions.iter().map(ToString::to_string).collect())));
    }
    // The note names the first link already.
    if surroundings.chain.len() > 1 {
        details.push(("Chain", line(&surroundings.chain.join(" -> "))));
    }
    if let Some(because) = &surroundings.chain_cause {
        details.push(("Because", line(because)));
    }
    details
}

/// Its outside resource, and what the operator last did.
fn what_it_has_made<'a>(id: &ResourceId, life: &'a Lifecycle) -> Vec<(&'static str, Detail<'a>)> {
    let mut details = Vec::new();
    details
        .extend(life.outside_id().map(|outside_id| ("Outside id", Detail::Lines(vec![outside_id.into()]))));
    // Whoever restores a resource must give it this tag, which otherwise only the resource itself has.
    if life.open_plan().is_some_and(|plan| plan.reason == Hold::ResourceMissing) {
        details.extend(
            life.remembered(IDENTITY).map(|seed| ("Identity", Detail::Lines(vec![id.identity(seed)]))),
        );
    }
    details.extend(life.outside.as_ref().and_then(|outside| outside.first_seen()).map(|seen| match seen {
        FirstSeen::Made(at) => ("Made", Detail::At(at, "")),
        FirstSeen::Found(at) => ("First seen", Detail::At(at, "this object did not make it")),
    }));
    details.extend(
        life.recent.last_change.as_ref().map(|last| ("Last change", Detail::At(last.at, &last.what))),
    );
    details
}

fn next_attempt(life: &Lifecycle, surroundings: &Surroundings, now: Timestamp) -> NextAttempt {
    if life.paused {
        return NextAttempt::Untimed("none while it is paused");
    }
    let Some(timer) = life.next_attempt_at else {
        return NextAttempt::Untimed(match life.state {
            _ if life.is_running() => "one is running",
            State::Ready => "at its next resync, or when something that it reads changes",
            _ => "none is timed: it waits for an edit or a retry",
        });
    };
    // A throttle outlasts its own timer. Once both have passed, it may still wait for its turn.
    let free_at = surroundings.scope_held_until.map_or(timer, |until| until.max(timer));
    let turn_by = surroundings.turn_by.filter(|_| free_at <= now);
    let due = turn_by.map_or(free_at, |by| by.max(free_at));
    // Without the queue's times, one that waits for its turn would be taken for overdue.
    if due <= now && !surroundings.knows_queue {
        return NextAttempt::Untimed("as soon as its turn comes");
    }
    let reason = match life.state {
        _ if now.duration_since(due) > OVERDUE => "overdue, so the operator is stopped, busy or throttled",
        _ if turn_by == Some(due) => {
            "at the latest, since it waits for its turn among those that fail as it does"
        }
        _ if surroundings.scope_held_until == Some(due) => "when the throttle on its scope ends",
        State::TerminalFailed => "a timed re-arm; sooner if its spec or a dependency changes",
        State::RetryBackoff => "when its backoff ends; sooner if its spec or a dependency changes",
        State::AwaitingDependency if life.wait_reason().is_none() => "a check; at once when someone decides",
        State::AwaitingDependency => "a fallback; at once when that dependency changes",
        State::Provisioning => "to poll",
        State::Pending => "as soon as a worker is free",
        State::Ready => "a check",
    };
    NextAttempt::At(due, reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a resource in backoff whose timer is at second 100.
    fn next_at(now: i64, surroundings: &Surroundings) -> (Option<i64>, &'static str) {
        let life = Lifecycle {
            state: State::RetryBackoff,
            next_attempt_at: Some(second(100)),
            ..Lifecycle::default()
        };
        match Explanation::of(&ResourceId::new("", "Disk", None, "a", "1"), &life, surroundings, second(now))
            .next_attempt
        {
            NextAttempt::At(due, reason) => (Some(due.as_second()), reason),
            NextAttempt::Untimed(reason) => (None, reason),
        }
    }

    fn second(number: i64) -> Timestamp {
        Timestamp::from_second(number).unwrap()
    }

    #[test]
    fn an_attempt_is_overdue_only_if_no_throttle_and_no_turn_can_explain_it() {
        let known = || Surroundings { knows_queue: true, ..Surroundings::default() };
        let throttled = Surroundings { scope_held_until: Some(second(300)), ..known() };
        let in_line = Surroundings { turn_by: Some(second(400)), ..known() };
        for (now, surroundings, due, words) in [
            (50, &in_line, Some(100), "when its backoff ends"),
            (200, &known(), Some(100), "overdue"),
            (200, &throttled, Some(300), "when the throttle"),
            (200, &in_line, Some(400), "at the latest"),
            (200, &Surroundings::default(), None, "as soon as its turn comes"),
        ] {
            let (at, reason) = next_at(now, surroundings);
            assert!(at == due && reason.starts_with(words), "{at:?} {reason}");
        }
    }
}
