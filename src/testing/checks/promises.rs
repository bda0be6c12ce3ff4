//! The promises, as checks on a simulation.
//!
//! They judge from outside, by the calls, the objects and the log, so that a fault in the engine
//! does not hide itself.

use std::collections::BTreeMap;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use crate::testing::{
    CloudRule, Simulator, Violation,
    cloud::{Left, State as CloudState},
    recorder::spec_of,
    violation::ensure,
};
use crate::{
    failure::{Class, Handling},
    lifecycle::{Ending, Fact, Lifecycle, Reason, Record, State},
    status::{
        patch::{fields, merge_patch},
        published::Published,
        stored,
    },
};

const BACKWARDS: &str = "the cluster may go backwards";
const ON_RECORD: &str = "every action is on record";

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

/// Checks one event against promises 2, 3 and 9. `has_new_input` says that the log shows a change in a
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
    if !after.is_running() && after.is_calling() {
        return Err(ON_RECORD);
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

/// A checkpoint does not say that its log is closed, so its reader takes its troubles to go on.
fn as_published(life: &Lifecycle) -> Lifecycle {
    let mut published = Lifecycle { closed: None, ..life.clone() };
    if life.closed.is_some() {
        published.fill_recent();
    }
    published
}

pub(super) fn check_log(sim: &Simulator) -> Result<(), Violation> {
    let (store, ledger) = (&sim.stores.0, sim.world().ledger.lock());
    let name = |name: &Option<String>| name.clone().unwrap_or_default();
    ensure(ledger.hasty.is_none(), "the log is the truth", || {
        format!("an attempt on {} began before its start was on disk", name(&ledger.hasty))
    })?;
    ensure(ledger.endless.is_none(), "no wasted call", || {
        format!("{} was written without end", name(&ledger.endless))
    })?;
    ensure(ledger.unrecorded.is_none(), ON_RECORD, || {
        format!("{} was applied with no action on disk", name(&ledger.unrecorded))
    })?;
    ensure(ledger.uncleaned.is_none() || !sim.has_gone_backwards, BACKWARDS, || {
        format!("{} was let go without its cleanup", name(&ledger.uncleaned))
    })?;
    let objects: BTreeMap<_, _> =
        sim.managed().into_iter().filter_map(|(_, o)| Some((o.metadata.uid.clone()?, o))).collect();
    for (id, live) in store.resources() {
        let broken =
            |rule: &str, detail: &dyn ToString| Violation::new(rule, format!("{id}: {}", detail.to_string()));
        let untrue = |detail: &dyn ToString| broken("the log is the truth", detail);
        let is_own = |found: &Published| {
            found.store == store.id() && found.uid.as_ref().is_none_or(|uid| *uid == id.uid)
        };
        let published = objects.get(&id.uid).and_then(stored::of).filter(is_own).map(|found| found.lifecycle);
        let (mut life, mut has_new_input) = (Lifecycle::default(), false);
        for record in store.records(&id.uid).map_err(|error| untrue(&error))? {
            let before = life.clone();
            life.apply(&record).map_err(|error| untrue(&error))?;
            let stuck = if is_stuck(&life, sim.has_untimed_policy) { Err("never stuck") } else { Ok(()) };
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
            if let Some(found) = published.as_ref().filter(|found| found.sequence == life.sequence)
                && *found != as_published(&life)
            {
                let lacking = Value::from(merge_patch(&fields(found), fields(&life)));
                return Err(untrue(&format!("its status is not the fold of its log, and lacks {lacking}")));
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

/// The first rule of the model cloud that has broken. What is left behind must have been named, in an
/// Event or in history, unless an earlier object made it and this one has said that it cannot know the name.
pub(in crate::testing) fn check_cloud(sim: &Simulator) -> Result<(), Violation> {
    let is_said = |Left { uid, id, rule, .. }: &Left| {
        let is_anothers = *rule == CloudRule::RestoreFindsItsOwn;
        let (ledger, records) = (sim.world().ledger.lock(), sim.stores.0.records(uid).unwrap_or_default());
        let posted = ledger.cluster_events.values().filter(|event| event.about.uid == *uid);
        let noted = records.iter().filter_map(|record| match &record.event.0 {
            Fact::Noted { note } => Some((&note.reason, &note.message)),
            _ => None,
        });
        posted.map(|notice| (&notice.reason, &notice.message)).chain(noted).any(|(reason, text)| {
            let mut words = text.split(' ').map(|word| word.trim_matches(|c: char| ",.:;\"'()".contains(c)));
            (reason == "MayBeLeft" && is_anothers) || (reason == "LeftAlone" && words.any(|word| word == id))
        })
    };
    CloudState::of(sim.world(), |CloudState { ownership, .. }| {
        for left in std::mem::take(&mut ownership.left).into_iter().filter(|left| !is_said(left)) {
            ownership.break_rule(left.rule, left.detail, left.at);
        }
        ownership.broken.clone().map_or(Ok(()), |(violation, _)| Err(violation))
    })
}

/// Nobody can know of a restore that only a lost store has seen. A resync mends that.
pub(super) fn is_unknowable(sim: &Simulator, object: &DynamicObject) -> bool {
    let (restores, ledger) = (sim.objects.lock().restores, sim.world().ledger.lock());
    let last = ledger.last_attempt(&object.uid().unwrap_or_default());
    last.is_some_and(|last| last.store != sim.stores.0.id() && last.restores < restores)
}

/// Promise 7, once all has converged: what is Ready was last tried with its present spec, and
/// what had a finalizer has it.
pub(super) fn check_backwards(sim: &Simulator) -> Result<(), Violation> {
    let managed = sim.managed();
    for (target, object) in managed.iter().filter(|(_, object)| object.metadata.deletion_timestamp.is_none())
    {
        let (uid, is_unknowable) = (object.uid().unwrap_or_default(), is_unknowable(sim, object));
        let ledger = sim.world().ledger.lock();
        let last = ledger.last_attempt(&uid);
        let is_ready = sim.stores.0.lifecycle(&uid).is_some_and(|life| life.state == State::Ready);
        let is_applied = last.is_some_and(|last| last.spec == Some(spec_of(object)));
        ensure(!is_ready || is_applied || is_unknowable || ledger.shared.contains(&uid), BACKWARDS, || {
            format!("{target} is Ready, and its last attempt was not on its present spec")
        })?;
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
