//! A plan, and what an approval of it covers.
//!
//! Two digests tie an approval to what a person has seen. A plan's *code* is what they put in the annotation.
//! An action's *key* is how the next attempt, which works its actions out afresh, finds each in the plan.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Action, Hold, Proposal, Purpose, Trigger, Verb,
    explain::{Subject, one_line, plan_message},
    gate::KEY_LENGTH,
};
use crate::text::{clean, sha256};

/// A plan takes actions until their text has this many bytes. The rest make the next plan.
const MAX_TEXT: usize = 8 * 1024;
/// No plan that an attempt makes has more actions than this, since no action prints shorter than 16 bytes.
const MAX_ACTIONS: usize = MAX_TEXT / 16;
/// The bytes of a plan's message.
const MAX_MESSAGE: usize = 1024;
/// The hexadecimal digits of a plan's code.
const CODE_LENGTH: usize = 12;

/// The actions that an object needs now, and that the gate holds back.
///
/// Its JSON form is `status.lifecycle.plan`, and is in the log, so its names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plan {
    /// Why they wait.
    pub reason: Hold,
    /// That in words, with what a person can do about it.
    pub message: String,
    /// In the order in which they would run.
    pub actions: Vec<Action>,
    /// The value of the annotation [`APPROVE`](crate::annotations::APPROVE) that approves this plan, and no other.
    pub code: String,
    /// Since when it has waited.
    pub since: Timestamp,
    /// It has been approved, and its actions have not all been done yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approved: bool,
    /// The key of each action, in the same order. One that is [spent](Self::spend) is empty.
    keys: Vec<String>,
    /// The keys of an earlier, approved plan that the attempt still needed on its way to these actions.
    /// Without them, a reconciler that makes one call on every attempt could never get past the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    carried: Vec<String>,
}

/// What the gate has answered in one attempt.
#[derive(Debug, Default)]
pub(crate) struct Held {
    /// The actions that must wait, each with its reason, in the order in which they were proposed.
    waiting: Vec<(Hold, Proposal)>,
    /// The keys of the actions that an approval has let through.
    passed: Vec<String>,
}

impl Plan {
    /// Whether a person has something to decide.
    pub(crate) fn awaits_person(&self) -> bool {
        !self.approved && Hold::AWAITING_PERSON.contains(&self.reason)
    }

    /// Whether it would delete anything.
    #[cfg(feature = "cli")]
    pub(crate) fn deletes(&self) -> bool {
        self.actions.iter().any(|action| action.verb == Verb::Delete)
    }

    pub(crate) fn has_trigger(&self, trigger: Trigger) -> bool {
        self.actions.iter().any(|action| action.trigger == trigger)
    }

    /// Whether `code`, from the annotation, gives this plan an approval that it did not have.
    pub(crate) fn is_approved_by(&self, code: &str) -> bool {
        let awaits_approval = self.reason.can_be_approved() && !self.approved;
        awaits_approval && self.code.eq_ignore_ascii_case(code.trim())
    }

    /// Whether a person has approved this action.
    pub(crate) fn covers(&self, proposal: &Proposal) -> bool {
        let key = proposal.key();
        // It was approved with the plan before, so it needs no approval of this one.
        if self.carried.contains(&key) {
            return true;
        }
        let finishes_its_create = proposal.purpose == Purpose::FinishCreate
            && self.actions.iter().any(|action| action.verb == Verb::Create);
        // Such a Secret only keeps what the approved actions need or give.
        let follows_its_actions = proposal.purpose == Purpose::OwnSecret;
        self.approved && (self.keys.contains(&key) || finishes_its_create || follows_its_actions)
    }

    /// Takes a create that is done out of its approval, if it has replaced what had gone. The object may
    /// take long to be Ready, and a second loss meanwhile must be asked about too.
    pub(crate) fn spend(&mut self, done: &Action) {
        let is_replacement =
            done.verb == Verb::Create && matches!(self.reason, Hold::ResourceMissing | Hold::Rollback);
        if !self.approved || !is_replacement {
            return;
        }
        for (planned, key) in self.actions.iter().zip(&mut self.keys) {
            // An action that was planned with no id may have been given one by its reply.
            let has_same_id = planned.id.is_none() || planned.id == done.id;
            let is_same_action = planned.verb == done.verb && planned.target == done.target && has_same_id;
            if is_same_action && !key.is_empty() {
                // The key stays in the list, so that the others keep their places.
                key.clear();
                return;
            }
        }
    }

    /// This plan within the limits of one that an attempt makes. A plan that is read from status needs
    /// that, since anyone may have written it.
    pub(crate) fn bounded(self) -> Self {
        let bound_keys =
            |keys: Vec<String>| keys.iter().take(MAX_ACTIONS).map(|key| clean(key, KEY_LENGTH)).collect();
        let mut actions = Vec::from_iter(self.actions.into_iter().take(MAX_ACTIONS).map(Action::bounded));
        actions.truncate(count_fitting(actions.iter()));
        Self {
            message: clean(&self.message, MAX_MESSAGE),
            code: clean(&self.code, KEY_LENGTH),
            keys: bound_keys(self.keys),
            carried: bound_keys(self.carried),
            actions,
            ..self
        }
    }

    /// Its actions on one line.
    pub(crate) fn summary(&self) -> String {
        one_line(&self.actions)
    }
}

/// How many of `actions` a plan has room for. The first always fits.
fn count_fitting<'a>(actions: impl Iterator<Item = &'a Action>) -> usize {
    let mut count = 0;
    let mut used = 0;
    for action in actions {
        if used >= MAX_TEXT {
            break;
        }
        used += action.to_string().len();
        count += 1;
    }
    count
}

impl Held {
    /// Notes an action that must wait.
    pub fn add(&mut self, hold: Hold, proposal: Proposal) {
        self.waiting.push((hold, proposal));
    }

    /// Notes an action that an approval has let through, so that the next plan carries that approval.
    pub fn pass(&mut self, proposal: &Proposal) {
        // A replacement is approved for one use, so that a second loss is asked about too.
        if self.passed.len() < MAX_ACTIONS && proposal.lost_id().is_none() {
            self.passed.push(proposal.key());
        }
    }

    /// The gravest reason for which an action waits, so that nobody approves a replacement under the name of a routine change.
    pub fn reason(&self) -> Option<Hold> {
        self.waiting.iter().map(|(hold, _)| *hold).min()
    }

    /// Whether nobody has asked for what waits, and the object works as it did without it.
    pub fn is_only_upkeep(&self) -> bool {
        self.waiting.iter().all(|(_, Proposal { action, purpose, .. })| {
            let lacks_resource =
                action.verb == Verb::Create && !matches!(purpose, Purpose::Child | Purpose::OwnSecret);
            matches!(action.trigger, Trigger::Drift | Trigger::Release) && !lacks_resource
        })
    }

    /// The plan of the actions that wait, if any do. `before` is the plan that the object had.
    pub fn plan(&self, subject: &Subject<'_>, before: Option<&Plan>, now: Timestamp) -> Option<Plan> {
        let reason = self.reason()?;
        let proposals = || self.waiting.iter().map(|(_, proposal)| proposal);
        let count = count_fitting(proposals().map(|proposal| &proposal.action));
        debug_assert!(count > 0, "something waits, and the first action always fits");
        let actions = Vec::from_iter(proposals().take(count).map(|proposal| proposal.action.clone()));
        let keys = Vec::from_iter(proposals().take(count).map(Proposal::key));

        // The time is part of the code. So a plan that still waits keeps its code, and when the same actions
        // are needed again later, the annotation that approved them last time approves nothing.
        let is_same_plan = |plan: &Plan| plan.reason == reason && plan.keys == keys;
        let since = match before {
            Some(plan) if !plan.approved && is_same_plan(plan) => plan.since,
            _ => now,
        };
        let Subject { uid, generation, .. } = subject;
        let code: String =
            sha256(&format!("{uid} {generation} {reason} {keys:?} {since}"))[..CODE_LENGTH].into();

        let lost_id = proposals().find_map(Proposal::lost_id).unwrap_or_default();
        let message = clean(&plan_message(reason, &actions, lost_id, subject, &code), MAX_MESSAGE);
        Some(Plan {
            reason,
            message,
            actions,
            code,
            since,
            approved: false,
            keys,
            carried: self.passed.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUBJECT: Subject<'static> =
        Subject { uid: "uid", generation: 1, argument: "disk/a", has_checkpoint: true };

    fn update(id: &str, wanted: &str) -> Proposal {
        Proposal::new(Action::new(Verb::Update, "disk", Some(id), Trigger::Edit), Purpose::Resource, wanted)
    }

    fn plan_of(proposals: &[Proposal], subject: &Subject<'_>, before: Option<&Plan>, second: i64) -> Plan {
        let mut held = Held::default();
        proposals.iter().for_each(|one| held.add(Hold::ApprovalRequired, one.clone()));
        held.plan(subject, before, Timestamp::from_second(second).unwrap()).unwrap()
    }

    #[test]
    fn a_code_names_one_plan_of_one_object_and_generation_once() {
        let first = plan_of(&[update("a", "2")], &SUBJECT, None, 0);
        let code = |proposal, subject, before| plan_of(&[proposal], &subject, Some(before), 9).code;
        assert_eq!(code(update("a", "2"), SUBJECT, &first), first.code);
        let spent = Plan { approved: true, ..first.clone() };
        for other in [
            code(update("a", "3"), SUBJECT, &first),
            code(update("b", "2"), SUBJECT, &first),
            code(update("a", "2"), Subject { uid: "restored", ..SUBJECT }, &first),
            code(update("a", "2"), Subject { generation: 2, ..SUBJECT }, &first),
            code(update("a", "2"), SUBJECT, &spent),
        ] {
            assert!(!first.is_approved_by(&other));
        }
        assert!(first.is_approved_by(&format!(" {}\n", first.code.to_uppercase())));
    }

    #[test]
    fn an_approval_covers_only_the_actions_that_its_plan_shows() {
        let all = Vec::from_iter((0..2000).map(|number| update(&number.to_string(), "")));
        let plan = plan_of(&all, &SUBJECT, None, 0);
        assert!(!plan.covers(&all[0]));
        assert_eq!(plan.clone().bounded(), plan);
        let plan = Plan { approved: true, ..plan };
        let covered = all.iter().filter(|one| plan.covers(one)).count();
        assert!(covered == plan.actions.len() && (100..500).contains(&covered), "{covered}");
    }
}
