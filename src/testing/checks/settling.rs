//! Convergence: when a simulation has come to rest, and what may rightly never be Ready.

use std::time::Duration;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use crate::{
    lifecycle::{
        Lifecycle, Period, State, Target,
        time::{MINUTE, elapsed},
    },
    plan::Hold,
    status::stored,
    testing::{
        CloudRule, Object, Simulator, Step, Violation, accidents::code_to_approve,
        cloud::State as CloudState, simulator::Block,
    },
};

/// Longer than the wake limit puts anything off.
pub(super) const QUIET: Duration = MINUTE;

/// The managed layer's failures that only a person can end.
const ASKS: [&str; 4] = ["HeldElsewhere", "OutcomeUnknown", "AdoptionNotAllowed", "AdoptionNotFound"];

fn explains(block: &Block, sim: &Simulator, target: &Target, object: &DynamicObject) -> bool {
    let life = life_of(sim, object);
    let failure = life.latest_failure().into_iter();
    let words = failure.flat_map(|cause| cause.code.clone().into_iter().chain([cause.class.to_string()]));
    let waits = life.note.iter().filter(|_| block.lasts_while.is_some()).map(|note| note.reason.clone());
    let blocked = || Object { target: target.clone(), json: json!(object) };
    Some(life.generation) == object.metadata.generation
        && words.chain(waits).any(|word| word.eq_ignore_ascii_case(block.word.trim()))
        && block.lasts_while.as_ref().is_none_or(|holds| holds(sim, &blocked()))
}

/// Promise 8 prefers a wait to a guess, and a user that stays is no fault of the operator's.
fn waits_for_people(sim: &Simulator, object: &DynamicObject) -> bool {
    let life = life_of(sim, object);
    let code = life.latest_failure().and_then(|cause| cause.code.as_deref());
    // One operator saw the seed before the cluster lost it, and another has written a new one since.
    let lost_its_seed = || {
        CloudState::of(sim.world(), |state| {
            state.ownership.has_lost_its_seed(&object.uid().unwrap_or_default())
        })
    };
    let asks = |code: &str| ASKS.contains(&code) || (code == "IdentityChanged" && lost_its_seed());
    life.note.as_ref().is_some_and(|note| note.held && note.reason == "InUse")
        || (life.state == State::AwaitingDependency
            && life.plan().is_some_and(|plan| plan.reason == Hold::Inherited))
        || (life.state == State::TerminalFailed && code.is_some_and(asks))
}

fn life_of(sim: &Simulator, object: &DynamicObject) -> std::sync::Arc<Lifecycle> {
    object.metadata.uid.as_deref().and_then(|uid| sim.stores.0.lifecycle(uid)).unwrap_or_default()
}

/// The expected block that it is in, if any.
pub(in crate::testing) fn block<'a>(
    sim: &'a Simulator,
    target: &Target,
    object: &DynamicObject,
) -> Option<&'a Block> {
    sim.blocks.iter().find(|block| explains(block, sim, target, object))
}

/// To wait for something that is not there is right, and so is to wait for what rightly waits.
fn waits_in_vain(sim: &Simulator, start: &Lifecycle, longest: usize) -> bool {
    let mut on: Option<Target> = start.waiting_for.as_deref().cloned();
    for _ in 0..longest {
        let Some(target) = on else { return false };
        let Some(next) = sim.objects.lock().get(&target).cloned() else { return true };
        let life = life_of(sim, &next);
        if waits_for_people(sim, &next) || block(sim, &target, &next).is_some() {
            return true;
        }
        on = life.waiting_for.as_deref().cloned();
    }
    false
}

fn is_settled(sim: &Simulator, target: &Target, object: &DynamicObject, longest_chain: usize) -> bool {
    let life = life_of(sim, object);
    let is_own = |name: &String| {
        sim.running.iter().flat_map(|one| &one.config.kinds).any(|kind| kind.options.finalizer == *name)
    };
    let is_released = life.closed.is_some()
        && object.metadata.deletion_timestamp.is_some()
        && !object.finalizers().iter().any(is_own);
    let is_fine = match life.state {
        State::Ready => {
            life.root_cause().is_none()
                && !life.is_running()
                && life.next_attempt_at.is_none_or(|due| due > sim.now())
        }
        State::AwaitingDependency => waits_in_vain(sim, &life, longest_chain),
        _ => false,
    };
    let is_shown = || {
        Some(life.generation) == object.metadata.generation
            && object.data["status"]["observedGeneration"] == life.generation
            && stored::of(object).is_none_or(|found| {
                (found.lifecycle.state, found.lifecycle.updated_at) == (life.state, life.updated_at)
            })
    };
    is_released
        || (((is_fine && !life.deleting) || (waits_for_people(sim, object) && !life.is_running()))
            && is_shown())
        || block(sim, target, object).is_some()
}

/// The first object that is not yet as it should end.
pub(in crate::testing) fn unsettled(sim: &Simulator) -> Option<(Target, DynamicObject)> {
    let all = sim.managed();
    let count = all.len();
    all.into_iter().find(|(target, object)| !is_settled(sim, target, object, count))
}

fn stuck(sim: &Simulator, target: &Target, object: &DynamicObject, limit: Duration) -> Violation {
    let life = life_of(sim, object);
    let cause = life.latest_failure().map(ToString::to_string);
    let cause = cause.or(life.note.as_ref().map(|note| format!("{}: {}", note.reason, note.message)));
    let next = life.next_attempt_at.map_or("no next attempt".into(), |due| format!("next attempt {due}"));
    let detail = format!(
        "{} after the faults stopped, {target} is {} with {next}{}",
        Period::every(limit),
        life.state,
        cause.map(|cause| format!(" ({cause})")).unwrap_or_default()
    );
    let suspect = CloudState::of(sim.world(), |state| {
        let rule = state.ownership.suspect(&object.uid().unwrap_or_default());
        let rule = rule.filter(|rule| !life.deleting || *rule != CloudRule::DriftIsMended);
        rule.filter(|rule| !state.model.entries.is_empty() && !state.ownership.waived.contains(rule))
    });
    Violation::new(suspect.map_or("convergence".into(), |rule| rule.to_string()), detail)
}

/// What is blocked may poll for ever.
fn versions(sim: &Simulator) -> Vec<(Option<String>, Option<String>)> {
    let blocked = sim.managed().into_iter().filter(|(target, object)| block(sim, target, object).is_some());
    let blocked: Vec<_> = blocked.map(|(_, object)| object.uid()).collect();
    let all = sim.objects.lock();
    all.stored
        .values()
        .map(|one| (one.uid(), one.resource_version()))
        .filter(|(uid, _)| !blocked.contains(uid))
        .collect()
}

/// The objects whose plans wait for an approval, unless the author expects that they do.
fn to_approve(sim: &Simulator) -> Vec<Target> {
    let waits = |(target, object): &(Target, DynamicObject)| {
        code_to_approve(object).is_some() && block(sim, target, object).is_none()
    };
    sim.managed().into_iter().filter(waits).map(|(target, _)| target).collect()
}

/// It approves each plan as it comes, and gives how long all that took.
pub(super) fn settle(sim: &mut Simulator, limit: Duration) -> Result<Duration, Violation> {
    let start = sim.now();
    loop {
        let left = limit.saturating_sub(elapsed(start, sim.now()));
        let is_done = |sim: &Simulator| unsettled(sim).is_none() || !to_approve(sim).is_empty();
        let has_settled = sim.advance_until(left, is_done).is_some();
        let plans = to_approve(sim);
        if !plans.is_empty() && !left.is_zero() {
            plans.into_iter().for_each(|target| sim.step(Step::Approve(Object { target, json: json!({}) })));
            continue;
        }
        let has_settled = has_settled && unsettled(sim).is_none();
        if let Some((target, object)) = (!has_settled).then(|| unsettled(sim)).flatten() {
            return Err(stuck(sim, &target, &object, limit));
        }
        let took = elapsed(start, sim.now());
        // Late watch events and wakes that were put off may still stir it.
        let before = versions(sim);
        sim.advance(QUIET);
        if unsettled(sim).is_none() && (versions(sim) == before || left.is_zero()) {
            return Ok(took);
        }
    }
}
