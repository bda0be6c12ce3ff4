//! What must hold once all has converged.

use std::{collections::BTreeMap, time::Duration};

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    promises::{NO_WASTED_CALL, has_unknowable_restore},
    settling::{QUIET, expected_block},
};
use crate::{
    lifecycle::{Target, time::HOUR},
    status::stored,
    testing::{Object, Simulator, Step, Violation, rule::Rule, violation::ensure},
};

/// What a restart must not change about an object that is at rest.
#[derive(PartialEq)]
struct AtRest {
    /// What its attempts have remembered, and what they have read.
    memory: Value,
    attempts: usize,
}

pub(super) fn check(sim: &mut Simulator) -> Result<(), Violation> {
    // These may rightly be out of date, so that one more attempt would change them.
    retry(sim, has_unknowable_restore)?;
    let has_checkpoints = sim
        .leader
        .as_ref()
        .is_some_and(|leader| leader.config.kinds.iter().all(|kind| kind.options.checkpoint));
    check_restart(sim, &Step::Crash, NO_WASTED_CALL)?;
    // With no checkpoint, the disk is all that an object has to carry on from.
    if has_checkpoints {
        check_restart(sim, &Step::LoseDisk, "losing the disk loses only history")?;
    }
    check_no_lost_wake_up(sim)
}

fn check_restart(sim: &mut Simulator, restart: &Step, rule: &str) -> Result<(), Violation> {
    let mut disturbed = disturbed_by(sim, restart)?;
    // A timer can fall into the moment of one restart, and hardly into that of two.
    if !disturbed.is_empty() {
        sim.advance(Duration::from_millis(137));
        let again = disturbed_by(sim, restart)?;
        disturbed.retain(|target| again.contains(target));
    }
    ensure(disturbed.is_empty(), rule, || {
        format!("\"{restart}\" caused an attempt on {}, or changed what it holds", disturbed[0])
    })
}

/// The objects that have an attempt, or forget something, straight after a restart.
fn disturbed_by(sim: &mut Simulator, restart: &Step) -> Result<Vec<Target>, Violation> {
    sim.converge(HOUR)?;
    let mut before = objects_at_rest(sim);
    if matches!(restart, Step::LoseDisk) {
        // These rightly get one check. `check_no_lost_wake_up` finds it if that goes wrong.
        for (target, _) in sim.managed().iter().filter(|(_, object)| lags_in_inputs(sim, object)) {
            before.remove(target);
        }
    }
    sim.step(restart.clone());
    sim.advance(Duration::from_millis(1));
    let after = objects_at_rest(sim);
    before.retain(|target, was| after.get(target) != Some(&*was));
    Ok(before.into_keys().collect())
}

/// Whether the object's checkpoint has other versions of its inputs than its log, after a wake that found nothing.
fn lags_in_inputs(sim: &Simulator, object: &DynamicObject) -> bool {
    stored::of(object).is_some_and(|found| found.lifecycle.inputs != sim.lifecycle_of(object).inputs)
}

fn objects_at_rest(sim: &Simulator) -> BTreeMap<Target, AtRest> {
    let at_rest = |(target, object): (Target, DynamicObject)| {
        let uid = object.metadata.uid.as_ref()?;
        // An object that is blocked may go on polling or failing.
        if expected_block(sim, &target, &object).is_some() {
            return None;
        }
        let life = sim.store.lifecycle(uid).filter(|life| life.closed.is_none())?;
        let attempts = sim.world().ledger.lock().attempts.get(uid).map_or(0, Vec::len);
        Some((target, AtRest { memory: json!([life.remembered, life.inputs]), attempts }))
    };
    sim.managed().into_iter().filter_map(at_rest).collect()
}

/// Promise 4. If one more attempt changes an object, then something had changed and caused no attempt.
fn check_no_lost_wake_up(sim: &mut Simulator) -> Result<(), Violation> {
    let before: Vec<_> =
        sim.objects.lock().stored.iter().map(|(key, object)| (key.clone(), authored(object))).collect();
    retry_all(sim)?;
    let objects = sim.objects.lock();
    for (key, was) in before {
        let now = objects.stored.get(&key).map(authored).unwrap_or_default();
        ensure(now == was, Rule::NoLostWakeUp, || {
            format!(
                "one more attempt changed {}/{} from {was} to {now}, so it reads something that does not wake it",
                key.plural, key.name
            )
        })?;
    }
    Ok(())
}

/// An object's data, without the parts of status that the library writes.
fn authored(object: &DynamicObject) -> Value {
    let mut data = object.data.clone();
    if let Some(status) = data.get_mut("status").and_then(Value::as_object_mut) {
        status.retain(|key, _| key != "lifecycle" && key != "conditions");
    }
    data
}

/// Gives every object one more attempt, and waits until all has converged.
pub(in crate::testing) fn retry_all(sim: &mut Simulator) -> Result<(), Violation> {
    retry(sim, |_, _| true)
}

fn retry(sim: &mut Simulator, is_chosen: fn(&Simulator, &DynamicObject) -> bool) -> Result<(), Violation> {
    let chosen: Vec<_> = sim.managed().into_iter().filter(|(_, object)| is_chosen(sim, object)).collect();
    if chosen.is_empty() {
        return Ok(());
    }
    for (target, _) in chosen {
        sim.step(Step::Retry(Object::reference_to(target)));
    }
    // Until the operator has seen the annotations, everything would pass for converged.
    sim.advance(QUIET);
    sim.converge(HOUR).map(drop)
}
