//! Which Secrets a finalizer protects for the cleanup of their users, and when that finalizer is removed.
//!
//! Whatever may change the answer marks a Secret as unchecked. The loop takes each from `next`, reads it from the
//! watches, and asks `decide` for an edit. It sends that edit, and gives the result to `answered`.
//! `Tracked::wanted_edit` is the rule itself, so start there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use super::backoff;
use crate::{
    engine::{
        cluster::{
            refusal,
            secret_finalizer::{FinalizerEdit, Finalizers},
        },
        config::Config,
        model::{
            change::{Change, Notice, Uid},
            reading::Reading,
            uses,
        },
        runtime::timers::Timers,
    },
    failure::Failure,
    lifecycle::{
        Lifecycle, Target,
        time::{MINUTE, after},
    },
    text::clean,
};

/// How long a deleted Secret is kept while none of its users is deleted. `kubectl delete -f` can take a Secret a
/// moment before its users. After that it goes, so that it can be made anew.
const GRACE: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * MINUTE.as_secs());

/// What the watches show of a Secret.
enum Cached {
    /// No watch can say.
    Unknown,
    Absent,
    Present(Box<DynamicObject>),
}

impl Cached {
    fn of(reading: &Reading) -> Self {
        let Reading::Found { objects, .. } = reading else { return Self::Unknown };
        match objects.first() {
            Some(secret) => Self::Present(Box::new(secret.head())),
            None => Self::Absent,
        }
    }

    fn resource_version(&self) -> Option<String> {
        match self {
            Self::Present(secret) => secret.resource_version(),
            Self::Unknown | Self::Absent => None,
        }
    }
}

/// An edit, with the version of the Secret that it was decided on.
#[derive(PartialEq)]
struct Sent {
    edit: FinalizerEdit,
    resource_version: Option<String>,
}

/// A Secret that has users, or may still have this operator's finalizer.
#[derive(Default)]
struct Tracked {
    users: BTreeSet<Uid>,
    /// Those of the users that are being deleted.
    deleted_users: BTreeSet<Uid>,
    /// Set while the Secret is being deleted.
    grace_ends: Option<Timestamp>,
    /// The last edit that was sent. The watch may be slow to show its result, and it must not be sent twice.
    last_sent: Option<Sent>,
    in_flight: bool,
    failures: u32,
    retry_at: Option<Timestamp>,
}

pub(in crate::engine) struct Secrets {
    config: Arc<Config>,
    finalizers: Finalizers,
    tracked: BTreeMap<Target, Tracked>,
    /// The Secrets that each user uses.
    by_user: BTreeMap<Uid, Vec<Target>>,
    /// The Secrets to decide on at once.
    unchecked: BTreeSet<Target>,
    /// The Secrets to decide on later, when a retry or the end of a grace period is due.
    timers: Timers<Target>,
    /// The Secrets whose finalizer this operator has removed, with when it may do so again. If the finalizer comes
    /// back meanwhile, a second operator has a user of it, and the two must not undo each other's writes without end.
    released: Timers<Target>,
    /// The namespaces in which a refusal has been reported.
    reported: BTreeSet<Option<String>>,
}

/// Puts `uid` into `set` or takes it out, and tells whether that changed the set.
fn set_membership(set: &mut BTreeSet<Uid>, uid: &Uid, is_member: bool) -> bool {
    if is_member { set.insert(uid.clone()) } else { set.remove(uid) }
}

impl Tracked {
    /// The edit that the Secret needs, if any. This also starts or ends its grace period.
    fn wanted_edit(&mut self, cached: &Cached, own: &Finalizers, now: Timestamp) -> Option<FinalizerEdit> {
        let is_used = !self.users.is_empty();
        let secret = match cached {
            Cached::Present(secret) => secret,
            Cached::Absent => {
                self.grace_ends = None;
                return None;
            }
            // The finalizer may be there. A removal gets the Secret first, and writes nothing if it is not.
            Cached::Unknown => return (!is_used).then_some(FinalizerEdit::Remove),
        };
        let is_deleted = secret.metadata.deletion_timestamp.is_some();
        if is_deleted {
            self.grace_ends.get_or_insert(after(now, GRACE));
        } else {
            self.grace_ends = None;
        }

        if !own.are_on(secret) {
            // The API server refuses a new finalizer on an object that is being deleted.
            return (is_used && !is_deleted).then_some(FinalizerEdit::Add);
        }
        if !is_used {
            return Some(FinalizerEdit::Remove);
        }
        let is_grace_over = self.grace_ends.is_some_and(|end| end <= now);
        let is_needed_by_cleanup = !self.deleted_users.is_empty();
        (is_grace_over && !is_needed_by_cleanup).then_some(FinalizerEdit::RemoveUnlessNamespaceIsDeleted)
    }
}

impl Secrets {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            finalizers: Finalizers::of(&config),
            config,
            tracked: BTreeMap::new(),
            by_user: BTreeMap::new(),
            unchecked: BTreeSet::new(),
            timers: Timers::default(),
            released: Timers::default(),
            reported: BTreeSet::new(),
        }
    }

    pub fn finalizers(&self) -> &Finalizers {
        &self.finalizers
    }

    pub fn follow(&mut self, change: &Change) {
        let resource = &change.resource;
        let uid = &resource.uid;
        if !self.config.kind(resource.kind).options.protects_secrets {
            return;
        }
        let used: Vec<Target> = if change.ends_uses() {
            Vec::new()
        } else {
            // Uses can come from status, which is outside input, and could name a Secret anywhere.
            uses::secrets(&resource.life).filter(|secret| secret.namespace == resource.id.namespace).collect()
        };
        let used_before = self.by_user.remove(uid).unwrap_or_default();
        for secret in used_before.iter().chain(&used) {
            let tracked = self.tracked.entry(secret.clone()).or_default();
            let is_user = used.contains(secret);
            let is_deleted_user = is_user && resource.parsed.is_deleting();
            let users_changed = set_membership(&mut tracked.users, uid, is_user);
            let deleted_users_changed = set_membership(&mut tracked.deleted_users, uid, is_deleted_user);
            if users_changed || deleted_users_changed {
                self.unchecked.insert(secret.clone());
            }
        }
        if !used.is_empty() {
            self.by_user.insert(uid.clone(), used);
        }
    }

    /// Tracks the Secrets that a stored log uses, since their users may have gone while the operator was down.
    pub fn recall(&mut self, life: &Lifecycle) {
        for secret in uses::secrets(life) {
            // A namespace that this operator no longer manages may be another shard's, with the same finalizer.
            let namespaces = &self.config.namespaces;
            let is_managed_here = namespaces.is_empty()
                || secret.namespace.as_ref().is_some_and(|own| namespaces.contains(own));
            if is_managed_here {
                self.track(secret);
            }
        }
    }

    /// Tracks a Secret that may have been left with the finalizer, though it has no known user.
    pub fn track(&mut self, secret: Target) {
        self.tracked.entry(secret.clone()).or_default();
        self.check(secret);
    }

    /// Marks a Secret to be decided on, unless no kind protects Secrets.
    pub fn check(&mut self, secret: Target) {
        if !self.finalizers.is_empty() {
            self.unchecked.insert(secret);
        }
    }

    pub fn check_all(&mut self) {
        self.unchecked.extend(self.tracked.keys().cloned());
    }

    /// The next Secret to give to [`Self::decide`].
    pub fn next(&mut self, now: Timestamp) -> Option<Target> {
        self.timers.pop(now).or_else(|| self.unchecked.pop_first())
    }

    pub fn is_used(&self, secret: &Target) -> bool {
        self.tracked.get(secret).is_some_and(|tracked| !tracked.users.is_empty())
    }

    /// The edit to send now, if any. Its result must be given to [`Self::answered`].
    ///
    /// `knows_users` says that every watch which could show a user of the Secret has been listed.
    pub fn decide(
        &mut self,
        target: &Target,
        reading: &Reading,
        knows_users: bool,
        now: Timestamp,
    ) -> Option<FinalizerEdit> {
        let cached = Cached::of(reading);
        // Nothing suggests that this Secret has the finalizer, or needs it.
        if matches!(cached, Cached::Unknown) && !self.tracked.contains_key(target) {
            return None;
        }
        let tracked = self.tracked.entry(target.clone()).or_default();
        let wanted = tracked.wanted_edit(&cached, &self.finalizers, now);
        let unsent = wanted
            .map(|edit| Sent { edit, resource_version: cached.resource_version() })
            .filter(|wanted| tracked.last_sent.as_ref() != Some(wanted));

        // What may put the edit off: the backoff after a failure, or the pause after a removal.
        tracked.retry_at.take_if(|at| *at <= now);
        while self.released.pop(now).is_some() {}
        if !tracked.users.is_empty() {
            // This operator has a user again, so the finalizer is no sign of a second operator.
            self.released.clear(target);
        }
        let pause_ends = if unsent.is_some() { self.released.get(target) } else { None };
        let not_before = tracked.retry_at.or(pause_ends);
        match not_before.or(tracked.grace_ends) {
            Some(at) if at > now => self.timers.set(target.clone(), at),
            _ => self.timers.clear(target),
        }

        // `answered` marks the Secret as unchecked again.
        if tracked.in_flight {
            return None;
        }
        let Some(sent) = unsent else {
            if tracked.users.is_empty() {
                self.tracked.remove(target);
            }
            return None;
        };
        let edit = sent.edit;
        // A user that has not been listed yet may still need the Secret.
        let is_safe = edit == FinalizerEdit::Add || knows_users;
        if not_before.is_some() || !is_safe {
            return None;
        }
        tracked.last_sent = Some(sent);
        tracked.in_flight = true;
        Some(edit)
    }

    /// Whether the first try at an edit of the Secret is in flight.
    ///
    /// A read of the Secret waits for that, or the version which the edit makes would wake the reader. It does
    /// not wait for a retry, so that work goes on where the edit keeps failing.
    pub fn is_being_edited(&self, secret: &Target) -> bool {
        self.tracked.get(secret).is_some_and(|tracked| tracked.in_flight && tracked.failures == 0)
    }

    /// Takes the result of an edit. After a refusal, gives one of the Secret's users and what it is to be told.
    pub fn answered(
        &mut self,
        secret: &Target,
        failure: Option<&Failure>,
        now: Timestamp,
    ) -> Option<(Uid, Notice)> {
        let tracked = self.tracked.get_mut(secret)?;
        debug_assert!(tracked.in_flight, "an answer to an edit that was never sent");
        tracked.in_flight = false;
        self.unchecked.insert(secret.clone());
        let Some(failure) = failure else {
            tracked.failures = 0;
            if tracked.last_sent.as_ref().is_some_and(|sent| sent.edit == FinalizerEdit::Remove) {
                self.released.set(secret.clone(), after(now, LONGEST_RETRY));
            }
            return None;
        };
        tracked.retry_at = Some(after(now, backoff::delay(tracked.failures, LONGEST_RETRY)));
        tracked.failures = tracked.failures.saturating_add(1);
        // The edit is forgotten, so that `decide` sends it again.
        let edit = tracked.last_sent.take()?.edit;
        if !refusal::is_firm(failure) {
            return None;
        }
        let user = tracked.users.first().cloned();
        if user.is_none() && failure.http_status() == Some(403) {
            // With no right to the Secret, this operator most likely never added the finalizer. So the edit counts
            // as sent while no watch shows the Secret. One that shows the finalizer brings a version, and a retry.
            tracked.last_sent = Some(Sent { edit, resource_version: None });
        }
        let notice = self.report_refusal(secret, edit, failure)?;
        Some((user?, notice))
    }

    /// Logs a refused edit, and gives the notice of it. None after the first in the Secret's namespace.
    fn report_refusal(&mut self, secret: &Target, edit: FinalizerEdit, failure: &Failure) -> Option<Notice> {
        if !self.reported.insert(secret.namespace.clone()) {
            return None;
        }
        let refusal = clean(&self.config.redactor.redact(failure.message()), 512);
        let message = match edit {
            FinalizerEdit::Add => format!(
                "{secret} is not held, so it can go before the cleanup that needs it. Grant patch on secrets: {refusal}"
            ),
            FinalizerEdit::Remove | FinalizerEdit::RemoveUnlessNamespaceIsDeleted => {
                format!("{secret} cannot be let go: {refusal}")
            }
        };
        tracing::warn!("{message}");
        Some(Notice::warning("SecretNotHeld", message))
    }

    /// The Secrets whose watches are needed.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.tracked.keys()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }
}

#[cfg(test)]
mod tests;
