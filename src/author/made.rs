//! What a reconciler's own creates have made. A second create of the same thing would replace it.

use super::Attempt;
use crate::plan::{Action, Purpose, Verb};

const PREFIX: &str = "kube-rearm.io/made/";
/// They share the room for remembered values with the author's own.
const MAX_MADE: usize = 64;

/// It is stored, so it never changes.
fn key(action: &Action) -> String {
    format!("{PREFIX}{}/{}", action.target, action.id.as_deref().unwrap_or_default())
}

impl Attempt {
    pub(super) fn purpose_of(&self, action: &Action) -> Purpose {
        let made_before = self.remembered(&key(action)).filter(|_| action.verb == Verb::Create);
        made_before.map_or(Purpose::Resource, Purpose::Replace)
    }

    /// `asked` is an action as it was proposed, and `done` the same with the id that its reply gave.
    pub(super) fn follow_made(&self, asked: &Action, done: &Action) {
        if !self.holds_data() {
            return;
        }
        let gathered = self.gathered.lock();
        let all = gathered.remembered.iter().filter(|(key, _)| key.starts_with(PREFIX));
        let all = Vec::from_iter(all.map(|(key, subject)| (key.clone(), subject.clone())));
        drop(gathered);
        match asked.verb {
            Verb::Create if all.len() < MAX_MADE => {
                // With no room left, the create still counts as done.
                self.keep(&key(asked), done.subject()).ok();
            }
            Verb::Delete => {
                let deleted =
                    all.iter().filter(|(own, subject)| *own == key(asked) || *subject == asked.subject());
                deleted.for_each(|(key, _)| self.forget_soon(key));
            }
            Verb::Create | Verb::Update => {}
        }
    }
}
