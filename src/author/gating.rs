//! An attempt at the gate: asking it for each action, and ending as its answers require.

use super::{Attempt, Progress};
use crate::{
    annotations::INHERITED,
    failure::{Class, Failure},
    lifecycle::Fact,
    plan::{Action, Hold, Management, Plan, Proposal, Situation, Subject, Verb, gate},
};

/// A condition that the library sets in the author's part of the status, with the reasons that it gives.
struct OwnCondition(&'static str, &'static [&'static str]);

const OBSERVING: OwnCondition = OwnCondition("Observing", &["InSync", "WouldUpdate", "WouldCreate"]);
const UNGATED: OwnCondition = OwnCondition("Ungated", &["PlainReconciler"]);
const UNCONFIRMED: OwnCondition = OwnCondition("Inherited", &["Unconfirmed"]);

/// Ends the reconciler's work, and is no failure.
fn held_back(hold: Hold, message: &str) -> Failure {
    let mut failure = Failure::new(Class::Conflict, message).with_code(hold.to_string()).without_effect();
    failure.0.is_held = true;
    failure
}

impl Attempt {
    pub(crate) fn management(&self) -> Management {
        self.situation.management
    }

    pub(crate) fn holds_data(&self) -> bool {
        self.host.options().holds_data()
    }

    /// Whether it runs a plain reconciler on what an earlier object made, and nobody has confirmed that.
    pub(super) fn has_unconfirmed_inheritance(&self) -> bool {
        !self.has_outside_resource() && self.lifecycle.remembered(INHERITED).is_some()
    }

    /// Passes if the action may run. Otherwise it joins the plan, and the error ends the attempt.
    pub(crate) fn ask_gate(&self, proposal: Proposal) -> Result<(), Failure> {
        let proposal = Proposal { action: self.shown(proposal.action), ..proposal };
        // A plain reconciler's cleanup is approved as one delete, whatever calls it wraps.
        let is_plain_cleanup = self.lifecycle.deleting && !self.has_outside_resource();
        let is_approved = self
            .lifecycle
            .plan()
            .is_some_and(|plan| plan.covers(&proposal) || (plan.approved && is_plain_cleanup));
        let situation = Situation { holds_data: self.holds_data(), ..self.situation };

        let held = &mut self.gathered.lock().held;
        // What follows an action that waits may rely on it, and so waits too.
        let Some(hold) = gate(&proposal, &situation, is_approved).or(held.reason()) else {
            if is_approved {
                held.pass(&proposal);
            }
            return Ok(());
        };
        let failure = held_back(hold, &format!("this is held back: {}", proposal.action));
        held.add(hold, proposal);
        Err(failure)
    }

    /// Records the plan, and gives the attempt's outcome. Where an action waits, what the reconciler
    /// returned says nothing: it either stopped there, or went on as if that action had run.
    pub(super) fn settle_plan(&self, result: Result<Progress, Failure>) -> Result<Progress, Failure> {
        let before = self.lifecycle.plan();
        let argument = self.id.argument();
        let subject =
            Subject { uid: &self.id.uid, generation: self.lifecycle.generation, argument: &argument };
        let plan = self.gathered.lock().held.plan(&subject, before, self.now());
        let is_done = result.as_ref().is_ok_and(Progress::is_ready);
        self.show_management(plan.as_ref(), is_done);

        let Some(plan) = plan else {
            // An approval lasts through retries, and a blip must not void the code that someone is about to give.
            let is_blip =
                result.as_ref().is_err_and(|one| matches!(one.class(), Class::Transient | Class::Throttled));
            if before.is_some_and(|plan| is_done || !(plan.approved || is_blip)) {
                self.record(vec![Fact::Planned { plan: None }]);
            }
            return result;
        };
        let outcome = self.outcome_of(&plan);
        if before != Some(&plan) {
            self.record(vec![Fact::Planned { plan: Some(Box::new(plan)) }]);
        }
        outcome
    }

    fn outcome_of(&self, plan: &Plan) -> Result<Progress, Failure> {
        match plan.reason {
            Hold::Observing if creates(plan) => Err(Failure::new(Class::Dependency, would_change(plan))
                .with_code("NotObserved")
                .without_effect()),
            Hold::Observing => Ok(Progress::Ready),
            Hold::ApprovalRequired if self.gathered.lock().held.is_only_upkeep() => Ok(Progress::Ready),
            Hold::ResourceMissing => {
                let mut failure =
                    Failure::new(Class::Conflict, &plan.message).with_code(plan.reason.to_string());
                failure.0.step = Some(Hold::MISSING_STEP.into());
                Err(failure.terminal().without_effect())
            }
            reason => Err(held_back(reason, &plan.message)),
        }
    }

    fn show_management(&self, plan: Option<&Plan>, is_done: bool) {
        match plan {
            _ if self.management() != Management::Observe => self.withdraw(&OBSERVING),
            Some(plan) if creates(plan) => {
                self.set_condition(OBSERVING.0, "WouldCreate", &would_change(plan))
            }
            Some(plan) => self.set_condition(OBSERVING.0, "WouldUpdate", &would_change(plan)),
            None if is_done => self.set_condition(OBSERVING.0, "InSync", "nothing would change"),
            None => {}
        }
        if self.has_outside_resource() {
            return;
        }
        if self.management() == Management::Full {
            self.withdraw(&UNGATED);
        } else {
            let message =
                "only the calls that this reconciler wraps in actions are held back: any other is still sent";
            self.set_condition(UNGATED.0, "PlainReconciler", message);
        }
        self.show_inherited(self.has_unconfirmed_inheritance().then_some("what it manages"));
    }

    /// `resource` names what the object has inherited, if anything.
    pub(crate) fn show_inherited(&self, resource: Option<&str>) {
        let Some(resource) = resource else { return self.withdraw(&UNCONFIRMED) };
        let message = format!(
            "{resource} was made for an earlier object, which may still exist, so changing or deleting it waits. Confirm that it is this one's with `kubectl rearm adopt {}`, or abandon it",
            self.id.argument()
        );
        self.set_condition(UNCONFIRMED.0, "Unconfirmed", &message);
    }

    /// A condition of the same type with another reason is the author's own.
    fn withdraw(&self, OwnCondition(kind, reasons): &OwnCondition) {
        let is_ours =
            |one: &serde_json::Value| one["type"] == *kind && reasons.iter().any(|own| one["reason"] == *own);
        let gathered = self.gathered.lock();
        let shown = gathered.status_before.get("conditions").and_then(|all| all.as_array());
        let is_shown = shown.is_some_and(|all| all.iter().any(is_ours));
        drop(gathered);
        if is_shown {
            self.remove_condition(*kind);
        }
    }
}

fn creates(plan: &Plan) -> bool {
    plan.actions.iter().any(|action| action.verb == Verb::Create)
}

/// `mtu is 1300, not 1400`, and with several actions each one's subject too.
fn would_change(plan: &Plan) -> String {
    let of_action = |action: &Action| {
        let fields = action
            .fields
            .iter()
            .map(|one| format!("{} is {}, not {}", one.path, one.old_text(), one.new_text()));
        let fields = Vec::from_iter(fields).join("; ");
        match action.verb {
            Verb::Create => {
                format!(
                    "{} does not exist, and would be made if this object did not only observe",
                    action.subject()
                )
            }
            Verb::Update if plan.actions.len() == 1 && !fields.is_empty() => fields,
            _ => format!("it would {action}"),
        }
    };
    Vec::from_iter(plan.actions.iter().map(of_action)).join(". ")
}
