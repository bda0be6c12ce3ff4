//! Convergence: when a simulation has come to rest, and what may rightly never be Ready.

use std::{sync::Arc, time::Duration};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use crate::{
    author::Options,
    lifecycle::{
        Lifecycle, Period, State, Target,
        time::{MINUTE, elapsed},
    },
    plan::Hold,
    status::stored,
    testing::{
        CloudRule, Object, Simulator, Step, Violation, accidents::code_to_approve, cloud::CloudState,
        simulator::Block,
    },
};

/// How long nothing may change before a run counts as at rest. It is longer than the wake limit puts anything off.
pub(super) const QUIET: Duration = MINUTE;

/// The codes of the managed layer's failures that only a person can end.
const NEED_A_PERSON: [&str; 4] =
    ["HeldElsewhere", "OutcomeUnknown", "AdoptionNotAllowed", "AdoptionNotFound"];

/// Lets time pass until every object has settled, and approves each plan as it comes. It gives how long that took.
pub(super) fn settle(sim: &mut Simulator, limit: Duration) -> Result<Duration, Violation> {
    let start = sim.now();
    loop {
        let left = limit.saturating_sub(elapsed(start, sim.now()));
        let has_time = !left.is_zero();
        sim.advance_until(left, |sim| first_unsettled(sim).is_none() || !to_approve(sim).is_empty());
        let plans = to_approve(sim);
        if !plans.is_empty() && has_time {
            for target in plans {
                sim.step(Step::Approve(Object::reference_to(target)));
            }
            continue;
        }
        if let Some((target, object)) = first_unsettled(sim) {
            return Err(not_converged(sim, &target, &object, limit));
        }
        let took = elapsed(start, sim.now());
        // Late watch events and wakes that were put off may still cause attempts.
        let before = versions(sim);
        sim.advance(QUIET);
        if first_unsettled(sim).is_none() && (versions(sim) == before || !has_time) {
            return Ok(took);
        }
    }
}

/// The first object that is not yet as it should end.
pub(in crate::testing) fn first_unsettled(sim: &Simulator) -> Option<(Target, DynamicObject)> {
    let all = sim.managed();
    // A chain of dependencies that is longer than this is a circle.
    let longest_chain = all.len();
    all.into_iter().find(|(target, object)| !is_settled(sim, target, object, longest_chain))
}

fn is_settled(sim: &Simulator, target: &Target, object: &DynamicObject, longest_chain: usize) -> bool {
    let is_done = |(options, log): &(&Options, Arc<str>)| {
        let life = sim.store.lifecycle(log).unwrap_or_default();
        let is_finished = match life.state {
            State::Ready => {
                let is_due = life.next_attempt_at.is_some_and(|due| due <= sim.now());
                let is_idle = !life.is_running() && !is_due;
                is_idle && life.root_cause().is_none()
            }
            State::AwaitingDependency => rightly_awaits_dependency(sim, &life, longest_chain),
            _ => false,
        };
        let may_stay =
            (is_finished && !life.deleting) || (waits_for_people(sim, object) && !life.is_running());
        let is_current = !options.status || is_status_current(object, &life);
        is_released(sim, object, &life) || (may_stay && is_current)
    };
    sim.reconcilers_of(object).iter().all(is_done) || expected_block(sim, target, object).is_some()
}

/// Whether the operator is done with a deleted object, which only someone else's finalizer keeps.
fn is_released(sim: &Simulator, object: &DynamicObject, life: &Lifecycle) -> bool {
    let mut kinds = sim.leader.iter().flat_map(|leader| &leader.config.kinds);
    let has_finalizer = kinds.any(|kind| object.finalizers().contains(&kind.options.finalizer));
    let is_cleaned_up = life.closed.is_some() && object.metadata.deletion_timestamp.is_some();
    is_cleaned_up && !has_finalizer
}

/// Whether the lifecycle is about the object's present spec, and status shows that lifecycle.
fn is_status_current(object: &DynamicObject, life: &Lifecycle) -> bool {
    let is_observed = Some(life.generation) == object.metadata.generation
        && object.data["status"]["observedGeneration"] == life.generation;
    // A kind may have no checkpoint.
    is_observed
        && stored::of(object).is_none_or(|found| {
            let said = &found.lifecycle;
            let is_latest = said.state == life.state && said.updated_at == life.updated_at;
            is_latest || (life.is_at_rest() && without_checks(said) == without_checks(life))
        })
}

/// A lifecycle without what is changed by a take-over, and by checks that find nothing. Status need not show those.
fn without_checks(life: &Lifecycle) -> Lifecycle {
    let mut rest = Lifecycle {
        sequence: 0,
        status_sequence: 0,
        restored_from: None,
        updated_at: life.since,
        attempts: 0,
        inputs_changed: false,
        ..life.clone()
    };
    rest.inputs.versions_mut().for_each(|version| *version = 0);
    rest
}

/// Whether the chain of what `start` waits for ends in an object that is not there, or that rightly waits itself.
fn rightly_awaits_dependency(sim: &Simulator, start: &Lifecycle, longest_chain: usize) -> bool {
    let mut awaited: Option<Target> = start.waiting_for.as_deref().cloned();
    for _ in 0..longest_chain {
        let Some(target) = awaited else { return false };
        let Some(object) = sim.objects.lock().get(&target).cloned() else { return true };
        if waits_for_people(sim, &object) || expected_block(sim, &target, &object).is_some() {
            return true;
        }
        awaited = sim.lifecycle_of(&object).waiting_for.as_deref().cloned();
    }
    false
}

/// Whether only a person can move the object on. Promise 8 prefers a wait to a guess, and a user that stays is
/// no fault of the operator's.
fn waits_for_people(sim: &Simulator, object: &DynamicObject) -> bool {
    let life = sim.lifecycle_of(object);
    if life.note.as_ref().is_some_and(|note| note.held && note.reason == "InUse") {
        return true;
    }
    match life.state {
        State::AwaitingDependency => life.plan().is_some_and(|plan| plan.reason == Hold::Inherited),
        State::TerminalFailed => match life.latest_failure().and_then(|cause| cause.code.as_deref()) {
            // One operator saw the seed before the cluster lost it, and another has written a new one since.
            Some("IdentityChanged") => {
                let uid = object.uid().unwrap_or_default();
                CloudState::with(sim.world(), |state| state.ownership.has_lost_its_seed(&uid))
            }
            Some(code) => NEED_A_PERSON.contains(&code),
            None => false,
        },
        _ => false,
    }
}

/// The block that the author expects and that the object is in, if any.
pub(in crate::testing) fn expected_block<'a>(
    sim: &'a Simulator,
    target: &Target,
    object: &DynamicObject,
) -> Option<&'a Block> {
    sim.blocks.iter().find(|block| is_in_block(sim, block, target, object))
}

fn is_in_block(sim: &Simulator, block: &Block, target: &Target, object: &DynamicObject) -> bool {
    let life = sim.lifecycle_of(object);
    // A reason that an older spec gave excuses nothing.
    if Some(life.generation) != object.metadata.generation {
        return false;
    }
    let is_its_reason = |reason: &str| reason.eq_ignore_ascii_case(block.reason.trim());
    let fails_for_it = life.latest_failure().is_some_and(|cause| {
        cause.code.as_deref().is_some_and(is_its_reason) || is_its_reason(&cause.class.to_string())
    });
    let Some(lasts) = &block.lasts_while else { return fails_for_it };
    let waits_for_it = life.note.as_ref().is_some_and(|note| is_its_reason(&note.reason));
    (fails_for_it || waits_for_it) && lasts(sim, &Object { target: target.clone(), json: json!(object) })
}

/// The objects whose plans wait for an approval, unless the author expects that they do.
fn to_approve(sim: &Simulator) -> Vec<Target> {
    let waits = |(target, object): &(Target, DynamicObject)| {
        code_to_approve(object).is_some() && expected_block(sim, target, object).is_none()
    };
    sim.managed().into_iter().filter(waits).map(|(target, _)| target).collect()
}

/// The UID and the version of each object. Those that are blocked are left out, since they may poll for ever.
fn versions(sim: &Simulator) -> Vec<(Option<String>, Option<String>)> {
    let blocked =
        sim.managed().into_iter().filter(|(target, object)| expected_block(sim, target, object).is_some());
    let blocked: Vec<_> = blocked.map(|(_, object)| object.uid()).collect();
    let objects = sim.objects.lock();
    objects
        .stored
        .values()
        .map(|one| (one.uid(), one.resource_version()))
        .filter(|(uid, _)| !blocked.contains(uid))
        .collect()
}

/// The violation for an object that has not settled within `limit`.
fn not_converged(sim: &Simulator, target: &Target, object: &DynamicObject, limit: Duration) -> Violation {
    let life = sim.lifecycle_of(object);
    let cause = match (life.latest_failure(), &life.note) {
        (Some(failure), _) => format!(" ({failure})"),
        (None, Some(note)) => format!(" ({}: {})", note.reason, note.message),
        (None, None) => String::new(),
    };
    let next = life.next_attempt_at.map_or("no next attempt".into(), |due| format!("next attempt {due}"));
    let detail = format!(
        "{} after the faults stopped, {target} is {} with {next}{cause}",
        Period::every(limit),
        life.state
    );

    // Where the object's past points to a rule of the cloud, that name tells the author more.
    let suspect = CloudState::with(sim.world(), |state| {
        let rule = state.ownership.suspected_rule(&object.uid().unwrap_or_default())?;
        let is_checked = !state.model.entries.is_empty() && !state.ownership.waived.contains(&rule.into());
        let is_drift_in_cleanup = life.deleting && rule == CloudRule::DriftIsMended;
        (is_checked && !is_drift_in_cleanup).then_some(rule)
    });
    match suspect {
        Some(rule) => Violation::new(rule, detail),
        None => Violation::new("convergence", detail),
    }
}
