//! An attempt at the gate: asking it for each action, and ending as its answers require.

use serde_json::Value;

use super::{Attempt, Progress, Slot};
use crate::{
    annotations::INHERITED,
    failure::{Class, Failure},
    lifecycle::Fact,
    plan::{Action, Hold, Management, Plan, Proposal, Purpose, Situation, Subject, Verb, gate},
};

/// A condition that the library sets in the author's part of the status.
struct LibraryCondition {
    condition_type: &'static str,
    /// Every reason that the library gives. A condition of the same type with another is the author's own.
    reasons: &'static [&'static str],
}

const OBSERVING: LibraryCondition =
    LibraryCondition { condition_type: "Observing", reasons: &["InSync", "WouldUpdate", "WouldCreate"] };
const UNGATED: LibraryCondition =
    LibraryCondition { condition_type: "Ungated", reasons: &["PlainReconciler"] };
const UNCONFIRMED: LibraryCondition =
    LibraryCondition { condition_type: "Inherited", reasons: &["Unconfirmed"] };

impl LibraryCondition {
    fn describes(&self, condition: &Value) -> bool {
        condition["type"] == self.condition_type
            && self.reasons.iter().any(|reason| condition["reason"] == *reason)
    }
}

/// The error for an action that waits. It is a `Failure` only so that `?` ends the reconciler's work: the
/// engine records it as a wait.
fn held_back(hold: Hold, message: &str) -> Failure {
    let mut failure = Failure::new(Class::Conflict, message).with_code(hold.to_string()).without_effect();
    failure.0.is_stopped_by_gate = true;
    failure
}

/// Whether the object keeps its earlier plan after an attempt in which no action had to wait.
fn outlasts_attempt(plan: &Plan, result: &Result<Progress, Failure>) -> bool {
    match result {
        Ok(progress) if progress.is_ready() => false,
        // A passing failure must not void the code that someone is about to approve.
        Err(failure) if matches!(failure.class(), Class::Transient | Class::Throttled) => true,
        // An approval lasts through retries.
        _ => plan.approved,
    }
}

impl Attempt {
    pub(crate) fn management(&self) -> Management {
        self.situation.management
    }

    pub(crate) fn holds_data(&self) -> bool {
        self.host.options().holds_data()
    }

    /// Whether a plain reconciler runs on what an earlier object made, and nobody has confirmed that. The
    /// managed layer finds out by itself whose a resource is.
    pub(super) fn has_unconfirmed_inheritance(&self) -> bool {
        !self.has_outside_resource() && self.lifecycle.remembered(INHERITED).is_some()
    }

    /// Asks whether an action may run, and if so gives it back redacted, as the log is to have it.
    ///
    /// Otherwise the action joins the plan, and the error ends the attempt.
    pub(crate) async fn pass_gate(&self, proposal: Proposal) -> Result<Action, Failure> {
        // Whatever the answer, the action is stored: in the log, or in the plan.
        let proposal = Proposal { action: self.redacted_action(proposal.action), ..proposal };
        let is_approved = self.is_approved(&proposal);
        // A slot is taken last, so that an action which waits for something else keeps no other object waiting.
        if proposal.needs_slot() && self.hold_on(&proposal, is_approved).is_none() {
            self.ask_for_slot(is_approved).await?;
        }

        let hold = self.hold_on(&proposal, is_approved);
        let held = &mut self.gathered.lock().held;
        if let Some(hold) = hold {
            let failure = held_back(hold, &format!("this is held back: {}", proposal.action));
            held.add(hold, proposal);
            return Err(failure);
        }
        if is_approved {
            // If a later action waits, the next plan must carry this approval, or no attempt could get past
            // both.
            held.pass(&proposal);
        }
        Ok(proposal.action)
    }

    /// Why the action must wait, if it must.
    fn hold_on(&self, proposal: &Proposal, is_approved: bool) -> Option<Hold> {
        let gathered = self.gathered.lock();
        let lacks_slot = gathered.slot == Some(Slot::NoneFree);
        let situation = Situation { holds_data: self.holds_data(), lacks_slot, ..self.situation };
        let earlier = gathered.held.reason().filter(|earlier| proposal.waits_behind(*earlier));
        gate(proposal, &situation, is_approved).or(earlier)
    }

    /// Whether a person has approved this action.
    fn is_approved(&self, proposal: &Proposal) -> bool {
        let Some(plan) = self.lifecycle.plan() else { return false };
        // A plain reconciler's cleanup is approved as one delete, whatever calls it wraps.
        let is_plain_cleanup = self.lifecycle.deleting && !self.has_outside_resource();
        // Children would go with their owner unasked, if an owner reference could reach them.
        let goes_with_owner = self.lifecycle.deleting && proposal.purpose == Purpose::Child;
        plan.covers(proposal) || (plan.approved && (is_plain_cleanup || goes_with_owner))
    }

    /// Whether the gate would let an action run with no approval. Nothing joins the plan.
    pub(crate) fn would_run(&self, proposal: &Proposal) -> bool {
        self.hold_on(proposal, false).is_none()
    }

    /// Ends the attempt if the gate has held any of its actions back that a Secret of the library's waits behind.
    pub(super) fn check_nothing_is_held(&self) -> Result<(), Failure> {
        match self.gathered.lock().held.reason() {
            None | Some(Hold::StagedRelease) => Ok(()),
            Some(hold) => Err(held_back(hold, "a Secret cannot be written until the plan may run")),
        }
    }

    /// Makes the reconciler's result count, even where the actions that wait would leave the object Ready.
    pub(crate) fn mark_unwell(&self) {
        self.gathered.lock().is_unwell = true;
    }

    /// Records the plan, and gives the attempt's outcome.
    ///
    /// Where an action waits, the reconciler's `result` says nothing: the reconciler either stopped there, or
    /// went on as if that action had run.
    pub(super) fn settle_plan(&self, result: Result<Progress, Failure>) -> Result<Progress, Failure> {
        self.end_rollouts(&result);
        let before = self.lifecycle.plan();
        let argument = self.id.argument();
        let subject = Subject {
            uid: &self.id.uid,
            generation: self.lifecycle.generation,
            argument: &argument,
            has_checkpoint: self.host.options().checkpoint,
        };
        let plan = self.gathered.lock().held.plan(&subject, before, self.now());

        let keeps_ready = plan.as_ref().is_some_and(|plan| self.keeps_ready(plan, &result));
        if keeps_ready && !self.has_outside_resource() {
            // It may speak of changes that were not made, and would wake every object that reads this one.
            self.gathered.lock().drop_status();
        }
        self.show_observing(plan.as_ref(), &result);
        // The managed layer sends every call through the gate, and shows its own inheritance.
        if !self.has_outside_resource() {
            self.show_ungated();
            self.show_inherited(self.has_unconfirmed_inheritance().then_some("what it manages"));
        }

        let Some(plan) = plan else {
            if before.is_some_and(|before| !outlasts_attempt(before, &result)) {
                self.record(vec![Fact::Planned { plan: None }]);
            }
            return result;
        };
        debug_assert!(!plan.actions.is_empty(), "a plan always has room for its first action");
        let outcome = match result {
            Ok(progress) if keeps_ready && progress.is_ready() => Ok(progress),
            _ if keeps_ready => Ok(Progress::Ready),
            // What waits is no reason to leave Ready, and the object has one of its own.
            result if self.is_only_upkeep(&plan) => result,
            _ => outcome_of(&plan),
        };
        if before != Some(&plan) {
            self.record(vec![Fact::Planned { plan: Some(Box::new(plan)) }]);
        }
        outcome
    }

    /// Whether only drift or a new release waits, so that the object can work as it did before.
    fn is_only_upkeep(&self, plan: &Plan) -> bool {
        matches!(plan.reason, Hold::ApprovalRequired | Hold::StagedRelease)
            && self.gathered.lock().held.is_only_upkeep()
    }

    /// Whether the object is Ready while `plan` waits, whatever the reconciler has made of not getting its way.
    fn keeps_ready(&self, plan: &Plan, result: &Result<Progress, Failure>) -> bool {
        let has_own_verdict = match result {
            Ok(progress) => !progress.is_ready(),
            Err(failure) => !failure.0.is_stopped_by_gate,
        };
        let has_reason = {
            let gathered = self.gathered.lock();
            gathered.is_unwell || !gathered.unready_children.is_empty()
        };
        self.is_only_upkeep(plan) && !(has_own_verdict && has_reason)
    }

    /// Sets the condition `Observing` to what would change, or removes it if the object does not only observe.
    fn show_observing(&self, plan: Option<&Plan>, result: &Result<Progress, Failure>) {
        if self.management() != Management::Observe {
            return self.hide(&OBSERVING);
        }
        match plan {
            Some(plan) if has_create(plan) => self.show(&OBSERVING, "WouldCreate", &would_change(plan)),
            Some(plan) => self.show(&OBSERVING, "WouldUpdate", &would_change(plan)),
            None if result.as_ref().is_ok_and(Progress::is_ready) => {
                self.show(&OBSERVING, "InSync", "nothing would change");
            }
            // The attempt has not got to its end, so the last answer stays.
            None => {}
        }
    }

    /// Sets the condition `Ungated` where someone relies on the gate, which sees only the wrapped calls.
    fn show_ungated(&self) {
        if self.management() == Management::Full {
            return self.hide(&UNGATED);
        }
        let message =
            "only the calls that this reconciler wraps in actions are held back: any other is still sent";
        self.show(&UNGATED, "PlainReconciler", message);
    }

    /// Sets the condition `Inherited` if `resource` names what the object has inherited, and else removes it.
    pub(crate) fn show_inherited(&self, resource: Option<&str>) {
        let Some(resource) = resource else { return self.hide(&UNCONFIRMED) };
        let message = format!(
            "{resource} was made for an earlier object, which may still exist, so changing or deleting it waits. Confirm that it is this one's with `kubectl rearm adopt {}`, or abandon it",
            self.id.argument()
        );
        self.show(&UNCONFIRMED, "Unconfirmed", &message);
    }

    fn show(&self, condition: &LibraryCondition, reason: &'static str, message: &str) {
        debug_assert!(condition.reasons.contains(&reason), "`hide` would take it for the author's");
        self.set_condition(condition.condition_type, reason, message);
    }

    /// Removes a condition, if the status has it and it is the library's.
    fn hide(&self, condition: &LibraryCondition) {
        let is_shown = match self.gathered.lock().status_before.get("conditions") {
            Some(Value::Array(shown)) => shown.iter().any(|shown| condition.describes(shown)),
            _ => false,
        };
        if is_shown {
            self.remove_condition(condition.condition_type);
        }
    }
}

/// How an attempt ends whose actions wait in `plan`.
fn outcome_of(plan: &Plan) -> Result<Progress, Failure> {
    match plan.reason {
        // What the object is to observe does not exist.
        Hold::Observing if has_create(plan) => {
            Err(Failure::new(Class::Dependency, would_change(plan)).with_code("NotObserved").without_effect())
        }
        Hold::Observing => Ok(Progress::Ready),
        // Data may have been lost, so this is a failure that tells people to look, and no mere wait.
        Hold::ResourceMissing => {
            let mut failure = Failure::new(Class::Conflict, &plan.message).with_code(plan.reason.to_string());
            failure.0.step = Some(Hold::MISSING_STEP.into());
            Err(failure.terminal().without_effect())
        }
        reason => Err(held_back(reason, &plan.message)),
    }
}

fn has_create(plan: &Plan) -> bool {
    plan.actions.iter().any(|action| action.verb == Verb::Create)
}

/// What a plan would change, in words, for an object that only observes.
fn would_change(plan: &Plan) -> String {
    let in_words = |action: &Action| match action.verb {
        Verb::Create => {
            format!(
                "{} does not exist, and would be made if this object did not only observe",
                action.subject()
            )
        }
        // With one action there is no doubt whose fields these are.
        Verb::Update if plan.actions.len() == 1 && !action.fields.is_empty() => differing_fields(action),
        _ => format!("it would {action}"),
    };
    Vec::from_iter(plan.actions.iter().map(in_words)).join(". ")
}

/// The fields of an update in words, such as `mtu is 1300, not 1400`.
fn differing_fields(action: &Action) -> String {
    let fields = action.fields.iter();
    let words =
        fields.map(|field| format!("{} is {}, not {}", field.path, field.old_text(), field.new_text()));
    Vec::from_iter(words).join("; ")
}
