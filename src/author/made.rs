//! What a plain reconciler's wrapped creates have made.
//!
//! Each is a remembered value, such as `kube-rearm.io/made/bucket/` with the value `bucket b-17`. A second
//! create under the same key means that the first one's resource has gone, and the gate must know that.

use super::Attempt;
use crate::plan::{Action, Purpose, Verb};

const PREFIX: &str = "kube-rearm.io/made/";
/// How many creates are remembered. They share the room for remembered values with the author's own.
const MAX_MADE: usize = 64;

/// The key that a create is remembered under. It is stored, so the way that it is made never changes.
fn key_of(action: &Action) -> String {
    format!("{PREFIX}{}/{}", action.target, action.id.as_deref().unwrap_or_default())
}

impl Attempt {
    /// What a wrapped call is for: a create of something that was made before is a replacement.
    pub(super) fn purpose_of(&self, action: &Action) -> Purpose {
        match self.remembered(&key_of(action)) {
            Some(made_before) if action.verb == Verb::Create => Purpose::Replace(made_before),
            _ => Purpose::Resource,
        }
    }

    /// Remembers what a successful create has made, and forgets what a successful delete has removed.
    ///
    /// `proposed` is the action before its call, and `done` is the same with the id that the reply gave.
    pub(super) fn track_made(&self, proposed: &Action, done: &Action) {
        debug_assert_eq!(proposed.verb, done.verb);
        // What holds no data is made again without asking.
        if !self.holds_data() {
            return;
        }
        let made = self.all_made();
        match proposed.verb {
            Verb::Create if made.len() < MAX_MADE || self.remembered(&key_of(proposed)).is_some() => {
                // The key is of the action as proposed, since a second create will not know the id either.
                // With no room left, the create still counts as done.
                self.remember_any_key(&key_of(proposed), done.subject()).ok();
            }
            Verb::Delete => {
                for (key, subject) in made {
                    // An id that came with the create's reply is in the value, and not in the key.
                    if key == key_of(proposed) || subject == proposed.subject() {
                        self.forget_soon(&key);
                    }
                }
            }
            Verb::Create | Verb::Update => {}
        }
    }

    /// The key and the value of each create that is remembered.
    fn all_made(&self) -> Vec<(String, String)> {
        let gathered = self.gathered.lock();
        let made = gathered.remembered.iter().filter(|(key, _)| key.starts_with(PREFIX));
        made.map(|(key, subject)| (key.clone(), subject.clone())).collect()
    }
}
