//! What the engine waits for between an object's deletion and its cleanup, and what follows if it goes without one.
//!
//! | Part | Answers |
//! |---|---|
//! | `uninstalls` | Is it deleted only because its CRD is? |
//! | `guard` | Is it one of too many at once? |
//! | `users` | Does anything still use it? |
//! | `secrets` | Which Secrets must outlast it? |
//! | `orphans` | What must be written down before it goes without its resource? |
//!
//! A cleanup starts once its CRD is known not to be deleted, the guard's few seconds have passed, and its last user
//! has gone or has stopped using it. Each of those wakes it at once.
//!
//! An approval comes after. `guard` only marks a mass deletion. `plan::gate` then holds back the delete until it
//! is approved, or the object's deletion policy is `always`. `abandon` frees the object with no cleanup.

mod guard;
pub mod orphans;
mod secrets;
mod uninstalls;
mod users;

use std::{sync::Arc, time::Duration};

use guard::Guard;
use jiff::Timestamp;
use orphans::Orphans;
use secrets::Secrets;
use uninstalls::Uninstalls;
use users::Users;

use super::{
    config::Config,
    model::change::{Change, Resource},
};
use crate::{
    author::Progress,
    lifecycle::{Lifecycle, Target},
    store::ResourceId,
};

const IN_USE: &str = "InUse";
/// A list wakes a deletion that waits for it, but not one whose attempt has yet to end.
const UNLISTED_POLL: Duration = Duration::from_secs(10);

pub(super) struct Deletion {
    pub uninstalls: Uninstalls,
    pub guard: Guard,
    pub users: Users,
    pub secrets: Secrets,
    pub orphans: Orphans,
}

impl Deletion {
    pub fn new(config: &Arc<Config>) -> Self {
        Self {
            uninstalls: Uninstalls::default(),
            guard: Guard::new(config.clone()),
            users: Users::new(config.clone()),
            secrets: Secrets::new(config.clone()),
            orphans: Orphans::default(),
        }
    }

    /// Takes in what the store holds of an object, which may have gone while the operator was down.
    pub fn recall(&mut self, id: &ResourceId, life: &Lifecycle, now: Timestamp) {
        self.guard.recall(id, life, now);
        self.secrets.recall(life);
    }

    pub fn follow(&mut self, change: &Change, now: Timestamp) {
        self.uninstalls.follow(change, now);
        self.guard.follow(change, now);
        self.users.follow(change);
        self.secrets.follow(change);
        self.orphans.follow(change, now);
    }

    /// What its attempt is to end in without running its cleanup, if anything. `unlisted` is a watch
    /// that may hide one of its users.
    pub fn wait(&self, resource: &Resource, unlisted: Option<&Target>, now: Timestamp) -> Option<Progress> {
        if let Some(left) = self.guard.time_left(&resource.uid, now) {
            let message =
                "it holds data, so its cleanup waits a few seconds to see whether many were deleted at once";
            return Some(Progress::held("DeletionGuard", message, left));
        }
        let look_again = if unlisted.is_some() { UNLISTED_POLL } else { resource.policy.fallback() };
        Some(Progress::held(IN_USE, self.why_in_use(resource, unlisted)?, look_again))
    }

    fn why_in_use(&self, resource: &Resource, unlisted: Option<&Target>) -> Option<String> {
        match unlisted {
            _ if !self.users.waits(resource) => None,
            Some(watch) => Some(format!("its users are not known until the operator can list {watch}")),
            None => self.users.describe(resource),
        }
    }

    /// Whether it waits for users, and that is no longer as its status says.
    pub fn has_other_users(&self, resource: &Resource, unlisted: Option<&Target>) -> bool {
        let said = resource.life.note.as_ref().filter(|note| note.reason == IN_USE);
        said.is_some_and(|said| self.why_in_use(resource, unlisted).as_ref() != Some(&said.message))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        let all = [
            self.uninstalls.next_deadline(),
            self.guard.next_deadline(),
            self.secrets.next_deadline(),
            self.orphans.next_deadline(),
        ];
        all.into_iter().flatten().min()
    }
}
