//! What must hold once all has converged.

use std::{collections::BTreeMap, time::Duration};

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{
    promises::is_unknowable,
    settling::{QUIET, block},
};
use crate::{
    lifecycle::{Target, time::HOUR},
    testing::{Object, Simulator, Step, Violation, violation::ensure},
};

fn authored(object: &DynamicObject) -> Value {
    let mut data = object.data.clone();
    if let Some(status) = data.get_mut("status").and_then(Value::as_object_mut) {
        status.retain(|key, _| key != "lifecycle" && key != "conditions");
    }
    data
}

/// One more attempt on each that passes `test`.
pub(in crate::testing) fn retry(
    sim: &mut Simulator,
    test: fn(&Simulator, &DynamicObject) -> bool,
) -> Result<(), Violation> {
    let chosen: Vec<_> = sim.managed().into_iter().filter(|(_, object)| test(sim, object)).collect();
    if !chosen.is_empty() {
        chosen.into_iter().for_each(|(target, _)| sim.step(Step::Retry(Object { target, json: json!({}) })));
        sim.advance(QUIET);
        sim.converge(HOUR)?;
    }
    Ok(())
}

pub(super) fn check(sim: &mut Simulator) -> Result<(), Violation> {
    retry(sim, is_unknowable)?;
    let has_checkpoints = sim
        .running
        .as_ref()
        .is_some_and(|running| running.config.kinds.iter().all(|kind| kind.options.checkpoint));
    let restarts = [(Step::Crash, "no wasted call"), (Step::LoseDisk, "losing the disk loses only history")];
    for (restart, rule) in restarts.into_iter().take(if has_checkpoints { 2 } else { 1 }) {
        let mut stirred = stirred_by(sim, &restart)?;
        // A timer can fall into the moment of one restart, and hardly into that of two.
        if !stirred.is_empty() {
            sim.advance(Duration::from_millis(137));
            let again = stirred_by(sim, &restart)?;
            stirred.retain(|target| again.contains(target));
        }
        ensure(stirred.is_empty(), rule, || {
            format!("\"{restart}\" caused an attempt on {}, or changed what it holds", stirred[0])
        })?;
    }

    let before: Vec<_> =
        sim.objects.lock().stored.iter().map(|(key, object)| (key.clone(), authored(object))).collect();
    retry(sim, |_, _| true)?;
    let objects = sim.objects.lock();
    before.into_iter().try_for_each(|(key, was)| {
        let now = objects.stored.get(&key).map(authored).unwrap_or_default();
        ensure(now == was, "no lost wake-up", || {
            let (plural, name) = (&key.0, &key.3);
            format!("one more attempt changed {plural}/{name} from {was} to {now}, so it reads something that does not wake it")
        })
    })
}

fn stirred_by(sim: &mut Simulator, restart: &Step) -> Result<Vec<Target>, Violation> {
    sim.converge(HOUR)?;
    let before = kept(sim);
    sim.step(restart.clone());
    sim.advance(Duration::from_millis(1));
    let after = kept(sim);
    Ok(before
        .into_iter()
        .filter(|(target, kept)| after.get(target) != Some(kept))
        .map(|(target, _)| target)
        .collect())
}

/// What each resource holds, and how many attempts it has had. One that is blocked is not at rest.
fn kept(sim: &Simulator) -> BTreeMap<Target, (Value, usize)> {
    let kept = |(target, object): (Target, DynamicObject)| {
        let uid = object.metadata.uid.as_ref().filter(|_| block(sim, &target, &object).is_none())?;
        let life = sim.stores.0.lifecycle(uid).filter(|life| life.closed.is_none())?;
        let attempts = sim.world().ledger.lock().attempts.get(uid).map_or(0, Vec::len);
        Some((target, (json!([life.remembered, life.inputs]), attempts)))
    };
    sim.managed().into_iter().filter_map(kept).collect()
}
