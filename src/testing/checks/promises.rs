//! The promises, as checks on a simulation. Their numbers are those of `docs/architecture.md`.
//!
//! They judge from outside, by the calls, the objects and the log, so that a fault in the engine
//! does not hide itself.

use std::collections::BTreeMap;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::{
    failure::{Class, Handling},
    lifecycle::{Closure, Ending, Fact, Lifecycle, Reason, Record, State},
    status::{
        patch::{fields, merge_patch},
        stored,
    },
    store::ResourceId,
    testing::{
        CloudRule, Simulator, Violation,
        cloud::{CloudState, LeftBehind},
        hazard::Hazard,
        ledger::Call,
        objects::spec_of,
        rule::Rule,
        violation::ensure,
    },
};

const NEVER_STUCK: &str = "never stuck";
const ROOT_CAUSE_STAYS: &str = "the root cause stays";
pub(super) const NO_WASTED_CALL: &str = "no wasted call";
const LOG_IS_TRUTH: &str = "the log is the truth";
const BACKWARDS: Rule = Rule::ClusterMayGoBackwards;
const ON_RECORD: &str = "every action is on record";

/// Promise 1. Only what asked for no timed re-arm may lack a next attempt: by `until_edited`, or by the policy.
fn is_stuck(life: &Lifecycle, has_untimed_policy: bool) -> bool {
    let needs_no_timer = life.state == State::Ready || life.is_running() || life.closed.is_some();
    if needs_no_timer || life.next_attempt_at.is_some() {
        return false;
    }
    let has_failed = matches!(life.state, State::TerminalFailed | State::RetryBackoff);
    let has_asked_for_none = life.latest_failure().is_some_and(|cause| {
        let is_terminal = cause.handling == Handling::Terminal
            || matches!(cause.class, Class::Invalid | Class::Aftermath)
            || life.state == State::TerminalFailed;
        cause.handling == Handling::UntilEdited || (has_untimed_policy && is_terminal)
    });
    !(has_failed && has_asked_for_none)
}

/// One event of a log, with the lifecycle on each side of it.
struct Transition<'a> {
    before: &'a Lifecycle,
    record: &'a Record,
    after: &'a Lifecycle,
    /// Whether the log shows that a dependency may have changed since the root cause.
    has_new_input: bool,
}

impl Transition<'_> {
    /// The first of promises 1, 2, 9 and 3 that the event breaks.
    fn broken_rule(&self, has_untimed_policy: bool) -> Option<&'static str> {
        if is_stuck(self.after, has_untimed_policy) {
            Some(NEVER_STUCK)
        } else if self.loses_root_cause() {
            Some(ROOT_CAUSE_STAYS)
        } else if self.after.is_calling() && !self.after.is_running() {
            // The attempt has ended, and left an action with no outcome.
            Some(ON_RECORD)
        } else if self.starts_early() {
            Some(NO_WASTED_CALL)
        } else {
            None
        }
    }

    fn loses_root_cause(&self) -> bool {
        let Some(root) = self.before.root_cause() else { return false };
        // Neither is a real failure, so either may give way to one.
        if root.unanswered || root.class == Class::Throttled {
            return false;
        }
        let may_be_cured = self.has_new_input && matches!(root.class, Class::Auth | Class::Dependency);
        let may_end = match &self.record.event.0 {
            Fact::Rearmed { reason, .. } => *reason == Reason::Spec,
            Fact::DeletionRequested { .. } | Fact::Restored { .. } | Fact::Contradicted { .. } => true,
            Fact::Finished { report, ending, .. } => {
                let has_passed_its_step = root.step.as_ref().is_some_and(|step| report.passed.contains(step));
                let is_cured = may_be_cured || has_passed_its_step;
                is_cured || matches!(ending, Ending::Succeeded { .. })
            }
            Fact::Refused { .. } => may_be_cured,
            _ => false,
        };
        let stays = self
            .after
            .root_cause()
            .is_some_and(|now| now.fingerprint == root.fingerprint && now.request_id == root.request_id);
        !stays && !may_end
    }

    /// Whether a timer starts an attempt on an object that is not Ready, and is paused or not yet due.
    fn starts_early(&self) -> bool {
        let is_timed_start = matches!(
            self.record.event.0,
            Fact::Started { .. } | Fact::Rearmed { reason: Reason::Resync, .. }
        );
        let is_due = self.before.next_attempt_at.is_some_and(|due| due <= self.record.at);
        let may_start = self.before.state == State::Ready || (is_due && !self.before.paused);
        is_timed_start && !may_start
    }
}

/// The lifecycle as it reads back from a checkpoint. That does not say that its log is closed, so its reader
/// takes its troubles to go on.
fn as_published(life: &Lifecycle, found: &Lifecycle) -> Lifecycle {
    let mut published = Lifecycle { closed: None, ..life.clone() };
    if life.closed.is_some() {
        published.fill_recent();
    }
    // A checkpoint may say that it does not know a version.
    for (version, said) in published.inputs.versions_mut().zip(found.inputs.versions()) {
        if said == stored::UNKNOWN_VERSION {
            *version = said;
        }
    }
    published
}

/// The broken promises that the ledger noted as they happened.
pub(super) fn check_ledger(sim: &Simulator) -> Result<(), Violation> {
    let ledger = sim.world().ledger.lock();
    if let Some(name) = &ledger.started_before_commit {
        let detail = format!("an attempt on {name} began before its start was on disk");
        return Err(Violation::new(LOG_IS_TRUTH, detail));
    }
    if let Some(name) = &ledger.written_without_end {
        return Err(Violation::new(NO_WASTED_CALL, format!("{name} was written without end")));
    }
    if let Some(name) = &ledger.applied_without_action {
        return Err(Violation::new(ON_RECORD, format!("{name} was applied with no action on disk")));
    }
    if let Some(name) = &ledger.released_without_cleanup
        && sim.has_gone_backwards
    {
        return Err(Violation::new(BACKWARDS, format!("{name} was let go without its cleanup")));
    }
    Ok(())
}

/// Replays the log of each object in the leader's store.
pub(super) fn check_logs(sim: &Simulator) -> Result<(), Violation> {
    let by_uid: BTreeMap<_, _> =
        sim.managed().into_iter().filter_map(|(_, object)| Some((object.uid()?, object))).collect();
    for (id, in_memory) in sim.store.resources() {
        // A checkpoint of another store, or from another object's backup, is not the fold of this log.
        let checkpoint = by_uid.get(&id.uid).and_then(stored::of).filter(|found| {
            found.store == sim.store.id() && found.uid.as_ref().is_none_or(|uid| *uid == id.uid)
        });
        check_log(sim, &id, &in_memory, checkpoint.as_ref().map(|found| &found.lifecycle))?;
    }
    Ok(())
}

/// Checks each event of one log, and that the lifecycles in memory and in status are folds of that log.
fn check_log(
    sim: &Simulator,
    id: &ResourceId,
    in_memory: &Lifecycle,
    in_status: Option<&Lifecycle>,
) -> Result<(), Violation> {
    let untrue =
        |detail: &dyn ToString| Violation::new(LOG_IS_TRUTH, format!("{id}: {}", detail.to_string()));
    let mut life = Lifecycle::default();
    let mut has_new_input = false;
    for record in sim.store.records(&id.uid).map_err(|error| untrue(&error))? {
        let before = life.clone();
        life.apply(&record).map_err(|error| untrue(&error))?;
        let transition = Transition { before: &before, record: &record, after: &life, has_new_input };
        if let Some(rule) = transition.broken_rule(sim.has_untimed_policy) {
            return Err(Violation::new(rule, format!("{id}: at \"{}\"", record.event)));
        }

        // A snapshot stands for events that this log does not show.
        let may_bring_input = matches!(
            record.event.0,
            Fact::Rearmed { reason: Reason::Dependency, .. } | Fact::Restored { .. } | Fact::Trimmed { .. }
        );
        has_new_input = life.root_cause().is_some() && (has_new_input || may_bring_input);

        // Status may lag, so it is compared with the log as of its own sequence number.
        if let Some(found) = in_status.filter(|found| found.sequence == life.sequence)
            && *found != as_published(&life, found)
        {
            let lacking = Value::from(merge_patch(&fields(found), fields(&life)));
            return Err(untrue(&format!("its status is not the fold of its log, and lacks {lacking}")));
        }
    }
    // Memory is rightly ahead while commits are delayed. Status never is, since it waits for its commit.
    let is_memory_ahead = life != *in_memory && !sim.store.is_behind();
    let is_status_ahead = in_status.is_some_and(|found| found.sequence > life.sequence);
    if is_memory_ahead || is_status_ahead {
        return Err(untrue(&"its state or status is ahead of its log"));
    }
    Ok(())
}

/// Whether the operator has told people of a resource that it left, in an Event or in history. It must name
/// the resource, unless an earlier object made that and this one has said that it cannot know the name.
fn is_reported(sim: &Simulator, left: &LeftBehind) -> bool {
    let is_inherited = left.rule == CloudRule::RestoreFindsItsOwn;
    let names_it = |text: &str| {
        text.split(' ')
            .map(|word| word.trim_matches(|c: char| ",.:;\"'()".contains(c)))
            .any(|word| word == left.id)
    };
    let ledger = sim.world().ledger.lock();
    let events = ledger.cluster_events.values().filter(|event| event.about.uid == left.uid);
    let records = sim.store.records(&left.uid).unwrap_or_default();
    let notes = records.iter().filter_map(|record| match &record.event.0 {
        Fact::Noted { note } => Some((&note.reason, &note.message)),
        _ => None,
    });
    let mut reports = events.map(|event| (&event.reason, &event.message)).chain(notes);
    reports.any(|(reason, text)| match reason.as_str() {
        "MayBeLeft" => is_inherited,
        "LeftAlone" => names_it(text),
        _ => false,
    })
}

/// Whether the cleanup passed though its last call had failed. No report excuses that, since a failed read shows nothing.
fn follows_a_failed_call(sim: &Simulator, left: &LeftBehind) -> bool {
    let is_cleaned = sim.store.lifecycle(&left.uid).is_some_and(|life| life.closed == Some(Closure::Cleaned));
    let ledger = sim.world().ledger.lock();
    let Some(cleanup) = ledger.last_attempt(&left.uid).filter(|_| is_cleaned) else { return false };
    let is_of_cleanup = |call: &&Call| {
        call.at >= cleanup.at
            && call.access.is_to_cloud()
            && call.by.as_ref().is_some_and(|by| by.uid == left.uid)
    };
    ledger.calls.iter().rfind(is_of_cleanup).is_some_and(|call| call.struck == Some(Hazard::FailedCall))
}

/// The first rule of the model cloud that has broken.
pub(in crate::testing) fn check_cloud(sim: &Simulator) -> Result<(), Violation> {
    CloudState::with(sim.world(), |CloudState { ownership, .. }| {
        for left in std::mem::take(&mut ownership.left_behind) {
            if !is_reported(sim, &left) || follows_a_failed_call(sim, &left) {
                ownership.break_rule(left.rule, left.detail, left.at);
            }
        }
        match &ownership.first_breach {
            Some(breach) => Err(breach.violation.clone()),
            None => Ok(()),
        }
    })
}

/// Whether the cluster was restored after the object's last attempt, and only a lost store could tell.
/// No operator can know of that before the object's next resync.
pub(super) fn has_unknowable_restore(sim: &Simulator, object: &DynamicObject) -> bool {
    let restores = sim.objects.lock().restores;
    let ledger = sim.world().ledger.lock();
    let last = ledger.last_attempt(&object.uid().unwrap_or_default());
    last.is_some_and(|last| last.store != sim.store.id() && last.restores < restores)
}

/// Promise 7, once all has converged: what is Ready was last tried with its present spec, and
/// what had a finalizer has it.
pub(super) fn check_backwards(sim: &Simulator) -> Result<(), Violation> {
    for (target, object) in sim.managed() {
        if object.metadata.deletion_timestamp.is_some() || has_unknowable_restore(sim, &object) {
            continue;
        }
        let uid = object.uid().unwrap_or_default();
        let ledger = sim.world().ledger.lock();
        // The ledger mixes the attempts of two operators, so it cannot say what the leader last did.
        if ledger.shared.contains(&uid) {
            continue;
        }
        let is_ready = sim.lifecycle_of(&object).state == State::Ready;
        let has_tried_it =
            |log: &str| ledger.last_attempt(log).is_some_and(|last| last.spec == Some(spec_of(&object)));
        let is_applied = sim.reconcilers_of(&object).iter().all(|(_, log)| has_tried_it(log));
        ensure(!is_ready || is_applied, BACKWARDS, || {
            format!("{target} is Ready, and its last attempt was not on its present spec")
        })?;
        let mut added = ledger.finalizers.get(&uid).into_iter().flatten();
        let has_finalizers = added.all(|name| object.finalizers().contains(name));
        ensure(has_finalizers, BACKWARDS, || format!("{target} has lost its finalizer"))?;
    }
    Ok(())
}
