//! How a lifecycle keeps track of the actions that have not ended yet.

use jiff::Timestamp;

use super::{Fact, Lifecycle, OpenAction};
use crate::plan::{Action, Outcome, Trigger, Verb};

impl OpenAction {
    pub fn is_cleanup(&self) -> bool {
        self.action.trigger == Trigger::Deletion
    }

    /// The event that ends this action.
    pub fn end(&self, outcome: Outcome) -> Fact {
        Fact::ActionEnded { number: self.number, action: self.action.clone(), outcome }
    }
}

impl Lifecycle {
    /// Folds in an event about an action, or about the outside resource.
    pub(crate) fn follow_work(&mut self, fact: &Fact, at: Timestamp) {
        match fact {
            Fact::Outside { event } => self.outside.get_or_insert_default().apply(event, at),
            Fact::ActionStarted { number, action } => {
                self.replace_open_action(*number, action, Some(OpenAction::new(*number, action)));
            }
            Fact::ActionRunning { number, action } => {
                let operation = OpenAction { is_operation: true, ..OpenAction::new(*number, action) };
                self.replace_open_action(*number, action, Some(operation));
            }
            Fact::ActionEnded { number, action, outcome } => {
                if *outcome == Outcome::Done
                    && let Some(plan) = &mut self.gated.plan
                {
                    plan.spend(action);
                }
                self.replace_open_action(*number, action, None);
            }
            _ => {}
        }
    }

    /// Follows an event about `action`. `still_open` is what is kept of it, unless it has ended.
    fn replace_open_action(&mut self, number: u32, action: &Action, still_open: Option<OpenAction>) {
        let is_cleanup_delete = action.verb == Verb::Delete && action.trigger == Trigger::Deletion;
        if self.deleting && is_cleanup_delete {
            self.gated.cleanup_begun = true;
        }
        self.open_actions.retain(|open| open.number != number);
        self.open_actions.extend(still_open);
        // Every object stays in memory, and one at rest should keep no room for actions.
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
