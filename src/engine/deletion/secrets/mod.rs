//! Which Secrets are held for the cleanup of their users, and when each is let go.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use crate::{
    author::Packed,
    engine::{
        cluster::holding::{Finalizers, Verb},
        config::Config,
        model::{
            change::{Change, Notice, Occasion, Uid},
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

/// `kubectl delete -f` can take a Secret a moment before its users.
const GRACE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(5 * MINUTE.as_secs());

#[derive(Default)]
struct Held {
    users: BTreeSet<Uid>,
    /// Those of them that are being deleted.
    leaving: BTreeSet<Uid>,
    grace_ends: Option<Timestamp>,
    /// What was last asked, of which version. The watch may be slow to show the answer.
    asked: Option<(Verb, Option<String>)>,
    in_flight: bool,
    failures: u32,
    retry_at: Option<Timestamp>,
}

pub(in crate::engine) struct Secrets {
    config: Arc<Config>,
    finalizers: Finalizers,
    all: BTreeMap<Target, Held>,
    used_by: BTreeMap<Uid, Vec<Target>>,
    unchecked: BTreeSet<Target>,
    timers: Timers<Target>,
    /// What this operator has let go, with when it may do so again. If that is held again meanwhile, a
    /// second operator has a user of it, and the two must not undo each other's writes without end.
    released: Timers<Target>,
    /// The namespaces in which a refusal has been reported.
    reported: BTreeSet<Option<String>>,
}

impl Held {
    /// `secret` is none where no watch can say.
    fn verb(
        &mut self,
        secret: Option<Option<&DynamicObject>>,
        own: &Finalizers,
        now: Timestamp,
    ) -> Option<Verb> {
        let Some(secret) = secret else { return self.users.is_empty().then_some(Verb::Release) };
        let is_deleted = secret.is_some_and(|secret| secret.metadata.deletion_timestamp.is_some());
        self.grace_ends = is_deleted.then(|| self.grace_ends.unwrap_or(after(now, GRACE)));
        match (own.are_on(secret?), self.users.is_empty()) {
            (true, true) => Some(Verb::Release),
            (true, false) => (self.leaving.is_empty() && self.grace_ends.is_some_and(|end| end <= now))
                .then_some(Verb::ReleaseUnlessItsNamespaceGoes),
            (false, is_unused) => (!is_unused && !is_deleted).then_some(Verb::Hold),
        }
    }
}

impl Secrets {
    pub fn new(config: Arc<Config>) -> Self {
        let (all, used_by, unchecked, timers, released, reported) = Default::default();
        Self {
            finalizers: Finalizers::of(&config),
            config,
            all,
            used_by,
            unchecked,
            timers,
            released,
            reported,
        }
    }

    pub fn finalizers(&self) -> &Finalizers {
        &self.finalizers
    }

    pub fn follow(&mut self, change: &Change) {
        let (resource, uid) = (&change.resource, &change.resource.uid);
        if !self.config.kind(resource.kind).options.holds_secrets {
            return;
        }
        let is_gone = change.occasion == Occasion::Gone || resource.is_released();
        // Status is outside input, and could name a Secret anywhere.
        let used = uses::secrets(&resource.life).filter(|secret| secret.namespace == resource.id.namespace);
        let used: Vec<_> = used.filter(|_| !is_gone).collect();
        let before = self.used_by.remove(uid).unwrap_or_default();
        for secret in before.iter().chain(&used) {
            let (held, is_used) = (self.all.entry(secret.clone()).or_default(), used.contains(secret));
            let is_leaving = is_used && resource.parsed.deleting;
            for (set, belongs) in [(&mut held.users, is_used), (&mut held.leaving, is_leaving)] {
                if if belongs { set.insert(uid.clone()) } else { set.remove(uid) } {
                    self.unchecked.insert(secret.clone());
                }
            }
        }
        self.used_by.extend((!used.is_empty()).then(|| (uid.clone(), used)));
    }

    /// Its users may have gone while the operator was down.
    pub fn recall(&mut self, life: &Lifecycle) {
        let shard = &self.config.namespaces;
        let is_ours =
            |secret: &Target| shard.is_empty() || secret.namespace.iter().any(|own| shard.contains(own));
        let secrets: Vec<_> = uses::secrets(life).filter(is_ours).collect();
        secrets.into_iter().for_each(|secret| self.suspect(secret));
    }

    /// It may have been left with the finalizer.
    pub fn suspect(&mut self, secret: Target) {
        self.all.entry(secret.clone()).or_default();
        self.check(secret);
    }

    pub fn check(&mut self, secret: Target) {
        self.unchecked.extend((!self.finalizers.is_empty()).then_some(secret));
    }

    pub fn check_all(&mut self) {
        self.unchecked.extend(self.all.keys().cloned());
    }

    /// The next Secret to give to [`Self::decide`].
    pub fn next(&mut self, now: Timestamp) -> Option<Target> {
        self.timers.pop(now).or_else(|| self.unchecked.pop_first())
    }

    pub fn is_used(&self, secret: &Target) -> bool {
        self.all.get(secret).is_some_and(|held| !held.users.is_empty())
    }

    /// What is to be done about it now. Nothing is let go before all users are known.
    pub fn decide(
        &mut self,
        target: &Target,
        reading: &Reading,
        knows_users: bool,
        now: Timestamp,
    ) -> Option<Verb> {
        let secret = match reading {
            Reading::Found { objects, .. } => Some(objects.first().map(Packed::head)),
            _ => self.all.get(target).map(|_| None)?,
        };
        let secret = secret.as_ref().map(Option::as_ref);
        let held = self.all.entry(target.clone()).or_default();
        let version = secret.flatten().and_then(ResourceExt::resource_version);
        let verb = held.verb(secret, &self.finalizers, now);
        let verb = verb.filter(|verb| held.asked != Some((*verb, version.clone())));
        held.retry_at.take_if(|at| *at <= now);
        while self.released.pop(now).is_some() {}
        if !held.users.is_empty() {
            self.released.clear(target);
        }
        let not_before = held.retry_at.or(self.released.get(target).filter(|_| verb.is_some()));
        match not_before.or(held.grace_ends).filter(|at| *at > now) {
            Some(at) => self.timers.set(target.clone(), at),
            None => self.timers.clear(target),
        }
        if held.in_flight {
            return None;
        }
        if verb.is_none() && held.users.is_empty() {
            self.all.remove(target);
            return None;
        }
        let verb = verb.filter(|verb| not_before.is_none() && (knows_users || *verb == Verb::Hold))?;
        (held.asked, held.in_flight) = (Some((verb, version)), true);
        Some(verb)
    }

    /// A read waits for this, or the new version would wake its reader.
    pub fn is_being_held(&self, secret: &Target) -> bool {
        self.all.get(secret).is_some_and(|held| held.in_flight && held.failures == 0)
    }

    /// Gives what one of its users is to be told.
    pub fn answered(
        &mut self,
        secret: &Target,
        failure: Option<&Failure>,
        now: Timestamp,
    ) -> Option<(Uid, Notice)> {
        let held = self.all.get_mut(secret)?;
        held.in_flight = false;
        self.unchecked.insert(secret.clone());
        let Some(failure) = failure else {
            held.failures = 0;
            if matches!(held.asked, Some((Verb::Release, _))) {
                self.released.set(secret.clone(), after(now, LAST_RETRY));
            }
            return None;
        };
        let delay = FIRST_RETRY.saturating_mul(1 << held.failures.min(16)).min(LAST_RETRY);
        (held.failures, held.retry_at) = (held.failures.saturating_add(1), Some(after(now, delay)));
        let (verb, _) = held.asked.take()?;
        if !crate::engine::cluster::refusal::is_firm(failure) {
            return None;
        }
        let user = held.users.first().cloned();
        if user.is_none() && failure.http_status() == Some(403) {
            // With no right to it, it was most likely never held. A watch that sees it held asks again.
            held.asked = Some((verb, None));
        }
        if !self.reported.insert(secret.namespace.clone()) {
            return None;
        }
        let refusal = clean(&self.config.redactor.redact(failure.message()), 512);
        let message = match verb {
            Verb::Hold => format!(
                "{secret} is not held, so it can go before the cleanup that needs it. Grant patch on secrets: {refusal}"
            ),
            _ => format!("{secret} cannot be let go: {refusal}"),
        };
        tracing::warn!("{message}");
        Some((user?, Notice::warning("SecretNotHeld", message)))
    }

    /// Those whose watches are needed.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.all.keys()
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timers.next()
    }
}

#[cfg(test)]
mod tests;
