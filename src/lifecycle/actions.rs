//! How a lifecycle keeps track of the actions that have not ended yet.

use jiff::Timestamp;

use super::{Fact, Lifecycle, OpenAction};
use crate::plan::{Outcome, Trigger, Verb};

impl OpenAction {
    pub fn is_cleanup(&self) -> bool {
        self.action.trigger == Trigger::Deletion
    }

    pub fn end(&self, outcome: Outcome) -> Fact {
        Fact::ActionEnded { number: self.number, action: self.action.clone(), outcome }
    }
}

impl Lifecycle {
    /// Folds in an event about an action, or about the outside resource.
    pub(crate) fn follow_work(&mut self, fact: &Fact, at: Timestamp) {
        if let Fact::Outside { event } = fact {
            return self.outside.get_or_insert_default().apply(event, at);
        }
        let (Fact::ActionStarted { number, action }
        | Fact::ActionRunning { number, action }
        | Fact::ActionEnded { number, action, .. }) = fact
        else {
            return;
        };
        self.gated.cleanup_begun |=
            self.deleting && (action.verb, action.trigger) == (Verb::Delete, Trigger::Deletion);
        if let (Fact::ActionEnded { outcome: Outcome::Done, .. }, Some(plan)) = (fact, &mut self.gated.plan) {
            plan.spend(action);
        }
        self.open_actions.retain(|open| open.number != *number);
        if !matches!(fact, Fact::ActionEnded { .. }) {
            let is_operation = matches!(fact, Fact::ActionRunning { .. });
            self.open_actions.push(OpenAction { is_operation, ..OpenAction::new(*number, action) });
        }
        // An object at rest keeps no room for them.
        self.open_actions.shrink_to_fit();
    }

    /// Whether a call of the running attempt is under way.
    pub(crate) fn is_calling(&self) -> bool {
        self.open_actions.iter().any(|open| !open.is_operation)
    }

    /// The events that end the actions which pass `test`, since nobody will learn their outcome.
    pub(super) fn give_up_actions(&self, test: impl Fn(&OpenAction) -> bool) -> Vec<Fact> {
        self.open_actions.iter().filter(|open| test(open)).map(|open| open.end(Outcome::Unknown)).collect()
    }
}
