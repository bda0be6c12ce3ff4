//! A plan, and what an approval of it covers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Hold, Proposal, Purpose, Trigger, Verb};
use crate::text::{clean, sha256};

/// A plan takes actions until their text has this many bytes. The rest make the next plan.
const MAX_TEXT: usize = 8 * 1024;
/// No plan that an attempt makes has more, since no action prints shorter than 16 bytes.
const MAX_ACTIONS: usize = MAX_TEXT / 16;
const MAX_MESSAGE: usize = 1024;
/// The bytes of a message that may go to its actions. The rest says what to do.
const MAX_SUMMARY: usize = 300;
const MAX_KEY: usize = 16;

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
    /// The key of each action, or nothing once it is spent.
    keys: Vec<String>,
    /// The keys of an earlier, approved plan that the attempt still needed on its way to these actions.
    /// Without them, a reconciler that makes one call on every attempt could never get past the next.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    carried: Vec<String>,
}

/// What the gate has answered in one attempt.
#[derive(Debug, Default)]
pub(crate) struct Held {
    waiting: Vec<(Hold, Proposal)>,
    /// The keys of the actions that an approval has let through.
    passed: Vec<String>,
}

/// The object that a plan is for.
pub(crate) struct Subject<'a> {
    pub uid: &'a str,
    pub generation: i64,
    /// `network/a -n default`, as the plugin takes it.
    pub argument: &'a str,
}

impl Plan {
    /// Whether a person has something to decide.
    pub fn awaits_person(&self) -> bool {
        !self.approved && self.reason != Hold::Observing
    }

    /// Whether it would delete anything.
    pub fn deletes(&self) -> bool {
        self.actions.iter().any(|action| action.verb == Verb::Delete)
    }

    pub(crate) fn has_trigger(&self, trigger: Trigger) -> bool {
        self.actions.iter().any(|action| action.trigger == trigger)
    }

    pub(crate) fn is_approved_by(&self, code: &str) -> bool {
        self.reason.can_be_approved() && !self.approved && self.code.eq_ignore_ascii_case(code.trim())
    }

    /// Whether a person has approved this action.
    pub(crate) fn covers(&self, proposal: &Proposal) -> bool {
        let key = proposal.key();
        let finishes_its_create = proposal.purpose == Purpose::FinishCreate
            && self.actions.iter().any(|action| action.verb == Verb::Create);
        self.carried.contains(&key) || (self.approved && (self.keys.contains(&key) || finishes_its_create))
    }

    /// Takes a create that is done out of its approval, if it has replaced what had gone. The object may
    /// take long to be Ready, and a second loss meanwhile must be asked about too.
    pub(crate) fn spend(&mut self, done: &Action) {
        let replaces = matches!(self.reason, Hold::ResourceMissing | Hold::Rollback);
        if !self.approved || !replaces || done.verb != Verb::Create {
            return;
        }
        // One that had no id may have been given one by its reply.
        let is_done = |one: &Action| {
            one.verb == done.verb && one.target == done.target && (one.id.is_none() || one.id == done.id)
        };
        let mut all = self.actions.iter().zip(&mut self.keys);
        if let Some((_, key)) = all.find(|(action, key)| is_done(action) && !key.is_empty()) {
            key.clear();
        }
    }

    /// The same within the limits of one that an attempt makes, for a plan that is read from status.
    pub(crate) fn bounded(self) -> Self {
        let keys = |keys: Vec<String>| keys.iter().take(MAX_ACTIONS).map(|key| clean(key, MAX_KEY)).collect();
        let mut actions = Vec::from_iter(self.actions.into_iter().take(MAX_ACTIONS).map(Action::bounded));
        actions.truncate(fitting(actions.iter()));
        Self {
            message: clean(&self.message, MAX_MESSAGE),
            code: clean(&self.code, MAX_KEY),
            keys: keys(self.keys),
            carried: keys(self.carried),
            actions,
            ..self
        }
    }

    /// Its actions on one line.
    pub(crate) fn summary(&self) -> String {
        summary(&self.actions)
    }
}

/// How many of these a plan has room for. The first always fits.
fn fitting<'a>(actions: impl Iterator<Item = &'a Action>) -> usize {
    let mut used = 0;
    let fits = |action: &&Action| {
        let has_room = used < MAX_TEXT;
        used += action.to_string().len();
        has_room
    };
    actions.take_while(fits).count()
}

fn summary(actions: &[Action]) -> String {
    Vec::from_iter(actions.iter().map(Action::to_string)).join("; ")
}

impl Held {
    pub fn add(&mut self, hold: Hold, proposal: Proposal) {
        self.waiting.push((hold, proposal));
    }

    pub fn pass(&mut self, proposal: &Proposal) {
        // A replacement is approved for once.
        if self.passed.len() < MAX_ACTIONS && proposal.lost_id().is_none() {
            self.passed.push(proposal.key());
        }
    }

    /// The gravest reason, so that nobody approves a replacement under the name of a routine change.
    pub fn reason(&self) -> Option<Hold> {
        self.waiting.iter().map(|(hold, _)| *hold).min()
    }

    /// Whether nobody has asked for what waits, and the object works as it did without it.
    pub fn is_only_upkeep(&self) -> bool {
        self.waiting.iter().all(|(_, Proposal { action, purpose, .. })| {
            let lacks_resource = action.verb == Verb::Create && *purpose != Purpose::Child;
            matches!(action.trigger, Trigger::Drift | Trigger::Release) && !lacks_resource
        })
    }

    /// None if nothing waits. `before` is the plan that the object had.
    pub fn plan(&self, subject: &Subject<'_>, before: Option<&Plan>, now: Timestamp) -> Option<Plan> {
        let reason = self.reason()?;
        let proposals = || self.waiting.iter().map(|(_, proposal)| proposal);
        let count = fitting(proposals().map(|proposal| &proposal.action));
        let actions = Vec::from_iter(proposals().take(count).map(|proposal| proposal.action.clone()));
        let keys = Vec::from_iter(proposals().take(count).map(Proposal::key));

        // The time is part of the code. So when the same actions are needed again, the annotation that
        // approved them last time approves nothing.
        let same = before.filter(|plan| !plan.approved && plan.reason == reason && plan.keys == keys);
        let since = same.map_or(now, |plan| plan.since);
        let Subject { uid, generation, argument } = subject;
        let code = sha256(&format!("{uid} {generation} {reason} {keys:?} {since}"))[..12].into();

        let lost_id = proposals().find_map(Proposal::lost_id).unwrap_or_default();
        let message = clean(&explain(reason, &actions, lost_id, argument), MAX_MESSAGE);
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

fn explain(reason: Hold, actions: &[Action], lost_id: &str, argument: &str) -> String {
    let what = clean(&summary(actions), MAX_SUMMARY);
    let command = |verb: &str| format!("`kubectl rearm {verb} {argument}`");
    let approve = command("approve");
    let or_abandon =
        format!("To delete it: {approve}. To keep it, and let the object go: {}", command("abandon"));
    match reason {
        Hold::Observing => format!("it only observes, and would otherwise {what}"),
        Hold::Inherited => format!(
            "an earlier object made its resource, and may still exist, so this waits: {what}. Confirm that it is this one's with {}, or abandon it",
            command("adopt")
        ),
        Hold::Rollback => format!(
            "the cluster was restored, and this would undo what has been done since: {what}. Edit the object, or go ahead with {approve}"
        ),
        Hold::ResourceMissing => format!(
            "{} has gone, and a new one would be empty. Restore it, name the one that takes its place with {}, or make a new one with {approve}",
            clean(lost_id, MAX_SUMMARY),
            format_args!("`kubectl rearm adopt {argument} --id ID`")
        ),
        Hold::FieldRemoved => {
            let fields = Vec::from_iter(actions.iter().flat_map(|one| &one.fields).map(ToString::to_string));
            format!(
                "a field has left the spec, and the resource keeps its value: {}. Set it again, or leave it with {approve}",
                clean(&fields.join(", "), MAX_SUMMARY)
            )
        }
        Hold::MassDeletion => {
            format!("many objects that hold data were deleted at once, so this waits: {what}. {or_abandon}")
        }
        Hold::ConfirmDeletion => {
            format!("its deletion policy is confirm, so this waits: {what}. {or_abandon}")
        }
        Hold::ApprovalRequired => {
            format!("its management is approve, so this waits: {what}. Go ahead with {approve}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUBJECT: Subject<'static> = Subject { uid: "uid", generation: 1, argument: "disk/a" };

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
