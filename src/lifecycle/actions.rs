//! How a lifecycle keeps track of the actions that have not ended yet.

use jiff::Timestamp;

use super::{Fact, LastChange, Lifecycle, MAX_CHANGE, OpenAction};
use crate::{
    plan::{Action, Outcome, Trigger, Verb},
    text::{cut, cut_middle},
};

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
                if *outcome == Outcome::Done {
                    self.follow_done_action(action, at);
                }
                self.replace_open_action(*number, action, None);
            }
            _ => {}
        }
    }

    fn follow_done_action(&mut self, action: &Action, at: Timestamp) {
        if let Some(plan) = &mut self.gated.plan {
            plan.spend(action);
        }
        // Most objects never have any other action, and their status is to stay small.
        let is_first_create = action.verb == Verb::Create && action.trigger == Trigger::Edit;
        if !is_first_create {
            // An id can be far longer than the fields, which say more.
            let short_id = action.id.as_deref().map(|id| cut_middle(id, MAX_CHANGE / 3));
            let what = cut(&Action { id: short_id, ..action.clone() }.to_string(), MAX_CHANGE);
            self.recent.last_change = Some(Box::new(LastChange { at, what }));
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
