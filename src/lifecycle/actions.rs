//! The actions that have been recorded, and have not ended yet.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fact, Lifecycle, is_default};
use crate::plan::{Action, Outcome};

/// Its JSON form is part of a snapshot and of the checkpoint, so its names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenAction {
    /// Tells it from the others that are open.
    pub number: u32,
    /// Without its fields, which only the log needs.
    pub action: Action,
    /// Its call has begun a long-running operation, so it outlasts its attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_operation: bool,
}

impl OpenAction {
    pub fn new(number: u32, action: &Action) -> Self {
        let action = Action { fields: Vec::new(), more_fields: 0, ..action.clone() };
        Self { number, action, is_operation: false }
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
