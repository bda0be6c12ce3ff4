//! The promises, and convergence, as checks on a simulation.
//!
//! They judge from outside, by the calls, the objects and the log, so that a fault in the engine
//! does not hide itself.

use std::{collections::BTreeMap, time::Duration};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{
    Simulator, Step,
    cloud::{Left, Model},
    replica::spec_of,
};
use crate::{
    failure::{Class, Handling},
    lifecycle::{Ending, Fact, Lifecycle, Period, Reason, Record, State, Target, time::MINUTE},
    status::{published::Published, stored},
};

/// Longer than the wake limit puts anything off.
const QUIET: Duration = MINUTE;

/// The managed layer's failures that only a person can end.
const ASKS: [&str; 5] =
    ["Inherited", "HeldElsewhere", "OutcomeUnknown", "AdoptionNotAllowed", "AdoptionNotFound"];
const BACKWARDS: &str = "the cluster may go backwards";

/// A promise or a check that does not hold.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{rule}: {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// Its name, such as `never stuck`.
    pub rule: String,
    /// What was found.
    pub detail: String,
}

pub(super) fn ensure(holds: bool, rule: &str, detail: impl FnOnce() -> String) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { rule: rule.into(), detail: detail() }) }
}

/// Only what asked for no timed re-arm may lack one: by `until_edited`, or by the policy.
fn is_stuck(life: &Lifecycle, has_untimed_policy: bool) -> bool {
    let has_asked = life.latest_failure().is_some_and(|cause| {
        let is_terminal = cause.handling == Handling::Terminal
            || matches!(cause.class, Class::Invalid | Class::Aftermath)
            || life.state == State::TerminalFailed;
        cause.handling == Handling::UntilEdited || (has_untimed_policy && is_terminal)
    });
    let is_excused = has_asked && matches!(life.state, State::TerminalFailed | State::RetryBackoff);
    !(life.state == State::Ready
        || life.is_running()
        || life.next_attempt_at.is_some()
        || life.closed.is_some()
        || is_excused)
}

/// Checks one event against promises 2 and 3. `has_new_input` says that the log shows a change in a
/// dependency since the root cause.
fn check_event(
    before: &Lifecycle,
    record: &Record,
    after: &Lifecycle,
    has_new_input: bool,
) -> Result<(), &'static str> {
    if let Some(root) = before.root_cause().filter(|root| !root.unanswered && root.class != Class::Throttled)
    {
        let may_be_cured = has_new_input && matches!(root.class, Class::Auth | Class::Dependency);
        let may_end = match &record.event.0 {
            Fact::Rearmed { reason, .. } => *reason == Reason::Spec,
            Fact::DeletionRequested { .. } | Fact::Restored { .. } | Fact::Contradicted { .. } => true,
            Fact::Finished { report, ending, .. } => {
                matches!(ending, Ending::Succeeded { .. })
                    || may_be_cured
                    || root.step.as_ref().is_some_and(|step| report.passed.contains(step))
            }
            Fact::Refused { .. } => may_be_cured,
            _ => false,
        };
        if !may_end
            && after.root_cause().is_none_or(|now| {
                (&now.fingerprint, &now.request_id) != (&root.fingerprint, &root.request_id)
            })
        {
            return Err("the root cause stays");
        }
    }
    let is_timed_start =
        matches!(record.event.0, Fact::Started { .. } | Fact::Rearmed { reason: Reason::Resync, .. });
    if is_timed_start
        && before.state != State::Ready
        && (before.paused || before.next_attempt_at.is_none_or(|due| due > record.at))
    {
        return Err("no wasted call");
    }
    Ok(())
}

/// Promise 8 prefers a wait to a guess, and a user that stays is no fault of the operator's.
fn waits_for_people(life: &Lifecycle) -> bool {
    let code = life.latest_failure().and_then(|cause| cause.code.as_deref());
    life.note.as_ref().is_some_and(|note| note.held && note.reason == "InUse")
        || (life.state == State::TerminalFailed && code.is_some_and(|code| ASKS.contains(&code)))
}

fn authored(object: &DynamicObject) -> Value {
    let mut data = object.data.clone();
    if let Some(status) = data.get_mut("status").and_then(Value::as_object_mut) {
        status.retain(|key, _| key != "lifecycle" && key != "conditions");
    }
    data
}

impl Simulator {
    /// Checks what must hold at every moment: that nothing is stuck, root causes stay, no attempt
    /// began before it was due, and both state and status are the fold of the log. On a
    /// [`Cloud`](super::Cloud) it checks promise 8 too.
    pub fn check_promises(&self) -> Result<(), Violation> {
        self.check_cloud()?;
        let (store, ledger) = (&self.stores.0, self.cluster.ledger.lock());
        let name = |name: &Option<String>| name.clone().unwrap_or_default();
        ensure(ledger.hasty.is_none(), "the log is the truth", || {
            format!("an attempt on {} began before its start was on disk", name(&ledger.hasty))
        })?;
        ensure(ledger.uncleaned.is_none() || !self.has_gone_backwards, BACKWARDS, || {
            format!("{} was let go without its cleanup", name(&ledger.uncleaned))
        })?;
        let objects: BTreeMap<_, _> =
            self.managed().into_iter().filter_map(|(_, o)| Some((o.metadata.uid.clone()?, o))).collect();
        for (id, live) in store.resources() {
            let broken = |rule: &str, detail: &dyn ToString| Violation {
                rule: rule.into(),
                detail: format!("{id}: {}", detail.to_string()),
            };
            let untrue = |detail: &dyn ToString| broken("the log is the truth", detail);
            let is_own = |found: &Published| {
                found.store == store.id() && found.uid.as_ref().is_none_or(|uid| *uid == id.uid)
            };
            let published =
                objects.get(&id.uid).and_then(stored::of).filter(is_own).map(|found| found.lifecycle);
            let (mut life, mut has_new_input) = (Lifecycle::default(), false);
            for record in store.records(&id.uid).map_err(|error| untrue(&error))? {
                let before = life.clone();
                life.apply(&record).map_err(|error| untrue(&error))?;
                let stuck =
                    if is_stuck(&life, self.has_untimed_policy) { Err("never stuck") } else { Ok(()) };
                stuck
                    .and(check_event(&before, &record, &life, has_new_input))
                    .map_err(|rule| broken(rule, &format!("at \"{}\"", record.event)))?;
                // A snapshot stands for events that this log does not show.
                has_new_input |= matches!(
                    record.event.0,
                    Fact::Rearmed { reason: Reason::Dependency, .. }
                        | Fact::Restored { .. }
                        | Fact::Trimmed { .. }
                );
                has_new_input &= life.root_cause().is_some();
                if published.as_ref().is_some_and(|found| {
                    found.sequence == life.sequence && *found != (Lifecycle { closed: None, ..life.clone() })
                }) {
                    return Err(untrue(&"its status is not the fold of its log"));
                }
            }
            if (life != *live && !store.is_behind())
                || published.is_some_and(|found| found.sequence > life.sequence)
            {
                return Err(untrue(&"its state or status is ahead of its log"));
            }
        }
        Ok(())
    }

    /// Promise 8. What is left behind must have been named, in an Event or in history, unless
    /// the object has said that it cannot know the name.
    fn check_cloud(&self) -> Result<(), Violation> {
        let (broken, left) =
            self.world().cloud(|model: &mut Model| (model.broken.clone(), std::mem::take(&mut model.left)));
        if let Some((rule, detail)) = broken {
            return Err(Violation { rule: rule.into(), detail });
        }
        let ledger = self.cluster.ledger.lock();
        for Left { id, uid, by } in left {
            let posted = ledger.notices.values().filter(|notice| notice.about.uid == uid);
            let records = self.stores.0.records(&uid).unwrap_or_default();
            let noted = records.iter().filter_map(|record| match &record.event.0 {
                Fact::Noted { note } => Some((&note.reason, &note.message)),
                _ => None,
            });
            let mut said = posted.map(|notice| (&notice.reason, &notice.message)).chain(noted);
            ensure(
                said.any(|(reason, text)| {
                    reason == "MayBeLeft" || (reason == "LeftAlone" && text.split(' ').any(|word| word == id))
                }),
                "nothing is left behind in silence",
                || format!("{by} was let go, and {id} is still there"),
            )?;
        }
        Ok(())
    }

    /// Nobody can know of a restore that only a lost store has seen. A resync mends that.
    fn is_unknowable(&self, object: &DynamicObject) -> bool {
        let (restores, ledger) = (self.objects.lock().restores, self.cluster.ledger.lock());
        let last = ledger.calls.get(&object.uid().unwrap_or_default()).and_then(|calls| calls.last());
        last.is_some_and(|call| call.store != self.stores.0.id() && call.restores < restores)
    }

    /// Promise 7, once all has converged: what is Ready was last tried with its present spec, and
    /// what had a finalizer has it.
    fn check_backwards(&self) -> Result<(), Violation> {
        let managed = self.managed();
        for (target, object) in
            managed.iter().filter(|(_, object)| object.metadata.deletion_timestamp.is_none())
        {
            let (uid, is_unknowable) = (object.uid().unwrap_or_default(), self.is_unknowable(object));
            let ledger = self.cluster.ledger.lock();
            let last = ledger.calls.get(&uid).and_then(|calls| calls.last());
            let is_ready = self.stores.0.lifecycle(&uid).is_some_and(|life| life.state == State::Ready);
            let is_applied = last.is_some_and(|call| call.spec == Some(spec_of(object)));
            ensure(
                !is_ready || is_applied || is_unknowable || ledger.shared.contains(&uid),
                BACKWARDS,
                || format!("{target} is Ready, and its last attempt was not on its present spec"),
            )?;
            let lost = ledger
                .finalizers
                .get(&uid)
                .into_iter()
                .flatten()
                .find(|name| !object.finalizers().contains(name));
            ensure(lost.is_none() || is_unknowable || ledger.shared.contains(&uid), BACKWARDS, || {
                format!("{target} has lost its finalizer")
            })?;
        }
        Ok(())
    }

    /// What is not yet as it should end, in words.
    fn unsettled(&self) -> Option<String> {
        let all = self.managed();
        let life = |object: &DynamicObject| self.stores.0.lifecycle(object.metadata.uid.as_deref()?);
        // To wait for something that is not there is right, and so is to wait for what does that.
        let waits_in_vain = |start: &Lifecycle| {
            let mut on: Option<Target> = start.waiting_for.as_deref().cloned();
            for _ in 0..all.len() {
                let Some(target) = on else { return false };
                let Some(next) = self.objects.lock().get(&target).cloned() else { return true };
                if life(&next).is_some_and(|life| waits_for_people(&life)) {
                    return true;
                }
                on = life(&next).and_then(|life| life.waiting_for.as_deref().cloned());
            }
            false
        };
        all.iter().find_map(|(target, object)| {
            let life = life(object).unwrap_or_default();
            let is_current = Some(life.generation) == object.metadata.generation
                && object.data["status"]["observedGeneration"] == life.generation;
            let is_published = stored::of(object).is_none_or(|found| {
                (found.lifecycle.state, found.lifecycle.updated_at) == (life.state, life.updated_at)
            });
            let is_fine = match life.state {
                State::Ready => {
                    life.root_cause().is_none()
                        && !life.is_running()
                        && life.next_attempt_at.is_none_or(|due| due > self.now())
                }
                State::AwaitingDependency => waits_in_vain(&life),
                _ => false,
            };
            let is_let_go = life.closed.is_some()
                && object.metadata.deletion_timestamp.is_some()
                && self.running.as_ref().is_some_and(|running| {
                    running
                        .config
                        .kinds
                        .iter()
                        .all(|kind| !object.finalizers().contains(&kind.options.finalizer))
                });
            let is_excused =
                is_let_go || (waits_for_people(&life) && is_current && is_published && !life.is_running());
            (!(is_excused || (is_fine && is_current && is_published && !life.deleting))).then(|| {
                let cause = life.root_cause().map(ToString::to_string).or(life.note().map(Into::into));
                let next = life
                    .next_attempt_at
                    .map_or("no next attempt".into(), |due| format!("next attempt {due}"));
                format!(
                    "{target} is {} with {next}{}",
                    life.state,
                    cause.map(|cause| format!(" ({cause})")).unwrap_or_default()
                )
            })
        })
    }

    /// Ends all faults, and checks that within `limit` every resource is Ready or gone, or waits
    /// for an object that does not exist, for its users, or for a person to say whose a resource is.
    /// It gives how long that took.
    pub fn converge(&mut self, limit: Duration) -> Result<Duration, Violation> {
        self.heal();
        let start = self.now();
        loop {
            let left = limit.saturating_sub(crate::lifecycle::time::elapsed(start, self.now()));
            let settled = self.advance_until(left, |simulator| simulator.unsettled().is_none());
            let within = || {
                format!(
                    "{} after the faults stopped, {}",
                    Period::every(limit),
                    self.unsettled().unwrap_or_default()
                )
            };
            ensure(settled.is_some(), "convergence", within)?;
            let took = crate::lifecycle::time::elapsed(start, self.now());
            // Late watch events and wakes that were put off may still stir it.
            let version = self.objects.lock().version;
            self.advance(QUIET);
            if self.unsettled().is_none() && (self.objects.lock().version == version || left.is_zero()) {
                return self.has_gone_backwards.then(|| self.check_backwards()).transpose().map(|_| took);
            }
        }
    }

    /// Checks what must hold once all has converged: that neither a restart nor a lost disk causes
    /// an attempt or forgets anything, and that one more attempt on everything changes no object.
    ///
    /// The last fails for a reconciler that stamps the time into its status on every attempt.
    pub fn check_at_rest(&mut self) -> Result<(), Violation> {
        let has_checkpoints = self
            .running
            .as_ref()
            .is_some_and(|running| running.config.kinds.iter().all(|kind| kind.options.checkpoint));
        let has_unknowable = self.managed().iter().any(|(_, object)| self.is_unknowable(object));
        let restarts =
            [(Step::Crash, "no wasted call"), (Step::LoseDisk, "losing the disk loses only history")];
        for (restart, rule) in restarts.into_iter().take(if has_checkpoints { 2 } else { 1 }) {
            let mut stirred = self.stirred_by(&restart)?;
            // A timer can fall into the moment of one restart, and hardly into that of two.
            if !stirred.is_empty() {
                self.advance(Duration::from_millis(137));
                let again = self.stirred_by(&restart)?;
                stirred.retain(|target| again.contains(target));
            }
            ensure(stirred.is_empty(), rule, || {
                format!("\"{restart}\" caused an attempt on {}, or changed what it holds", stirred[0])
            })?;
        }

        let before: Vec<_> =
            self.objects.lock().stored.iter().map(|(key, object)| (key.clone(), authored(object))).collect();
        for (target, _) in self.managed() {
            self.step(Step::Retry(super::Object { target, json: json!({}) }));
        }
        self.advance(QUIET);
        self.converge(crate::lifecycle::time::HOUR)?;
        let objects = self.objects.lock();
        before.into_iter().try_for_each(|(key, was)| {
            let now = objects.stored.get(&key).map(authored).unwrap_or_default();
            ensure(now == was || has_unknowable, "no lost wake-up", || {
                format!("one more attempt changed {}/{} from {was} to {now}, so it reads something that does not wake it", key.0, key.3)
            })
        })
    }

    fn stirred_by(&mut self, restart: &Step) -> Result<Vec<Target>, Violation> {
        self.converge(crate::lifecycle::time::HOUR)?;
        let before = self.kept();
        self.step(restart.clone());
        self.advance(Duration::from_millis(1));
        let after = self.kept();
        Ok(before
            .into_iter()
            .filter(|(target, kept)| after.get(target) != Some(kept))
            .map(|(target, _)| target)
            .collect())
    }

    /// What each resource holds, and how many attempts it has had.
    fn kept(&self) -> BTreeMap<Target, (Value, usize)> {
        let kept = |(target, object): (Target, DynamicObject)| {
            let uid = object.metadata.uid?;
            let life = self.stores.0.lifecycle(&uid).filter(|life| life.closed.is_none())?;
            Some((
                target,
                (
                    json!([life.remembered, life.inputs]),
                    self.cluster.ledger.lock().calls.get(&uid).map_or(0, Vec::len),
                ),
            ))
        };
        self.managed().into_iter().filter_map(kept).collect()
    }
}
