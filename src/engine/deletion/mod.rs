//! What blocks a deleted object's cleanup, what frees it, and what is written if the object goes without one.
//!
//! Start here, and then read `run::deletion`, which has each function that the table names.
//!
//! # What blocks a deletion, and what frees it
//!
//! Each attempt on a deleted object first asks for `clearance`, which goes through rows 1 to 4 in order. The cleanup
//! then runs, and its delete passes the gate, which is row 5.
//!
//! | | The deletion waits while | Status says | It is freed by |
//! |---|---|---|---|
//! | 1 | Nobody knows whether its CRD is deleted too (`uninstalls`) | Nothing, or `UninstallUnknown` if the question has failed | The cluster's answer, in `on_uninstalled`. If the CRD is deleted, the object goes with no cleanup. If the question fails, it is repeated, and the attempt is retried as after any failure. |
//! | 2 | Other deletions may be about to follow it (`guard`) | `DeletionGuard` | Its own timer, ten seconds after the deletion was seen |
//! | 3 | A watch that could show a user has not been listed | `InUse` | That watch's list, in `recount_users`, or a poll every ten seconds |
//! | 4 | Another resource uses it (`users`) | `InUse` | Its last user going, or succeeding without it, in `wake_relieved` |
//! | 5 | The gate asks for a person (`plan::gate`), as in a mass deletion, which `guard` only marks | `MassDeletion`, or another reason of the gate's | An approval, or the deletion policy `always`. An inherited resource needs `adopt`. |
//!
//! The deletion policy `always` skips rows 1 and 2 as well. Two things stop a cleanup before row 1: a paused object
//! has no attempts, and a misspelt policy or management fails each one until it is corrected. The policy `abandon`
//! ends every one of these waits, since `resources` then closes the log with no cleanup.
//!
//! Once the log is closed, `publish` removes the finalizer. Only a handover (`orphans`) delays that: an object that
//! leaves an orphan or children behind stays until `on_handed_over` has heard that they are seen to.
//!
//! # Secrets
//!
//! `secrets` blocks the deletion of other objects: it keeps a finalizer on each Secret that a cleanup may need.

mod backoff;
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

/// The reason in the status of a deletion that waits for its users.
const IN_USE: &str = "InUse";
/// How often a deletion that waits for a watch's list is tried. The list wakes it too, but not if it comes
/// before the attempt that reports the wait has ended.
const UNLISTED_POLL: Duration = Duration::from_secs(10);

/// The owner, whose parts do not see each other.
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

    /// Takes in what the store knows of an object, which may have gone while the operator was down.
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

    /// The wait for the guard or for users that blocks the resource's cleanup, if any. Its attempt ends with that.
    ///
    /// `unlisted` is a watch that has not been listed, and so may hide one of its users.
    pub fn wait(&self, resource: &Resource, unlisted: Option<&Target>, now: Timestamp) -> Option<Progress> {
        if let Some(left) = self.guard.time_left(&resource.uid, now) {
            let message =
                "it holds data, so its cleanup waits a few seconds to see whether many were deleted at once";
            return Some(Progress::held("DeletionGuard", message, left));
        }
        let message = self.why_in_use(resource, unlisted)?;
        // A user that goes wakes the resource, so the timer for known users is only a fallback.
        let poll = if unlisted.is_some() { UNLISTED_POLL } else { resource.policy.fallback() };
        Some(Progress::held(IN_USE, message, poll))
    }

    /// The message of the resource's wait for its users. None if it need not wait.
    fn why_in_use(&self, resource: &Resource, unlisted: Option<&Target>) -> Option<String> {
        if !self.users.waits(resource) {
            return None;
        }
        match unlisted {
            Some(watch) => Some(format!("its users are not known until the operator can list {watch}")),
            None => self.users.describe(resource),
        }
    }

    /// Whether the resource's status shows a wait for users that has since ended or changed.
    pub fn is_wait_outdated(&self, resource: &Resource, unlisted: Option<&Target>) -> bool {
        match &resource.life.note {
            Some(shown) if shown.reason == IN_USE => {
                self.why_in_use(resource, unlisted).as_ref() != Some(&shown.message)
            }
            _ => false,
        }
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
