//! Whose each resource is, and the rules that follow from that.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use super::model::{Entry, Model, Origin};
use crate::{
    annotations::{ADOPT, ADOPTED},
    lifecycle::time::after,
    store::ResourceId,
    testing::{CloudRule, Violation},
};

/// Longer than a call and its reply take.
const MARGIN: Duration = Duration::from_secs(1);

/// A resource that was there when its object was let go.
pub(in crate::testing) struct Left {
    pub id: String,
    pub uid: String,
    pub rule: CloudRule,
    pub detail: String,
    pub at: Timestamp,
}

/// An object and those that were restored from it are one lineage, named by the first UID.
#[derive(Default)]
pub(in crate::testing) struct Ownership {
    /// By UID, for an object that was restored from a backup.
    lineages: BTreeMap<String, String>,
    /// By UID, the lineage of an object whose seed the cluster has lost. The operator may have seen it.
    doubtful: BTreeMap<String, String>,
    /// By identity, the lineage that has it.
    identities: BTreeMap<String, String>,
    /// By UID, when a restored object took its place.
    succeeded: BTreeMap<String, Timestamp>,
    /// By UID, when every read shows its last write.
    shown_at: BTreeMap<String, Timestamp>,
    /// By UID, the id that someone has asked it to adopt, which a backup's annotation is not.
    adoptions: BTreeMap<String, String>,
    /// The kinds that the managed layer runs. It promises more than a plain reconciler can.
    managed: BTreeSet<String>,
    /// The lineages that a second operator has worked on.
    shared: BTreeSet<String>,
    /// The lineages whose resources were changed outside.
    tampered: BTreeSet<String>,
    /// The lineages whose last object was taken away, with no chance of a cleanup.
    forsaken: BTreeSet<String>,
    /// The UIDs whose deletion was to have no cleanup, and that have had no attempt since. A restore of etcd
    /// can take that word off the object, and the operator then keeps to it.
    pub spared: BTreeSet<String>,
    /// The objects that went before the operator had given them a finalizer, by UID.
    unguarded: BTreeMap<String, String>,
    /// The UIDs that the operator has let go as cleaned up.
    cleaned: BTreeSet<String>,
    pub waived: BTreeSet<CloudRule>,
    /// The first, and when it broke.
    pub broken: Option<(Violation, Timestamp)>,
    /// Not yet checked against what the operator has said.
    pub left: Vec<Left>,
}

impl Ownership {
    fn lineage<'a>(&'a self, uid: &'a str) -> &'a str {
        self.lineages.get(uid).map_or(uid, String::as_str)
    }

    pub fn owns(&self, uid: &str, entry: &Entry) -> bool {
        matches!(&entry.origin, Origin::Object(creator) if self.lineage(creator) == self.lineage(uid))
    }

    pub fn restored(&mut self, old: &str, new: &str, now: Timestamp) {
        self.lineages.insert(new.into(), self.lineage(old).into());
        self.succeeded.insert(old.into(), now);
    }

    /// The cluster no longer holds what tied it to the object that it was restored from.
    pub fn lost_its_seed(&mut self, uid: &str) {
        if let Some(lineage) = self.lineages.remove(uid) {
            self.forsaken.insert(lineage.clone());
            self.doubtful.insert(uid.into(), lineage);
        }
    }

    pub fn has_lost_its_seed(&self, uid: &str) -> bool {
        self.doubtful.contains_key(uid)
    }

    /// It has gone with no finalizer, which is the reconciler's fault only if it never had one.
    pub fn vanished(&mut self, uid: &str, name: String, had_finalizer: bool) {
        if had_finalizer || self.lineages.contains_key(uid) || self.doubtful.contains_key(uid) {
            self.forsaken.insert(self.lineage(uid).into());
        } else {
            self.unguarded.insert(uid.into(), name);
        }
    }

    /// A restore of etcd has undone its deletion, if it was deleted.
    pub fn is_back(&mut self, uid: &str) {
        self.unguarded.remove(uid);
        self.cleaned.remove(uid);
    }

    pub fn tampered_with(&mut self, entry: &Entry) {
        if let Origin::Object(uid) = &entry.origin {
            self.tampered.insert(self.lineage(uid).into());
        }
    }

    pub fn attempt_began(&mut self, object: &DynamicObject, seed: Option<&str>, by_second_operator: bool) {
        let uid = object.uid().unwrap_or_default();
        self.spared.remove(&uid);
        if let Some(lineage) = self.doubtful.get(&uid) {
            self.lineages.remove(&uid);
            self.lineages.extend(seed.filter(|seed| *seed != uid).map(|_| (uid.clone(), lineage.clone())));
        }
        let [asked, echo] = [ADOPT, ADOPTED].map(|key| object.annotations().get(key).map(|id| id.trim()));
        if by_second_operator {
            self.shared.insert(self.lineage(&uid).into());
        }
        self.adoptions.extend(asked.filter(|_| asked != echo).map(|id| (uid, id.into())));
    }

    /// An object of a managed kind has begun an attempt under this identity, which may be an orphan's.
    pub fn goes_by(&mut self, uid: &str, identity: String, is_from_orphan: bool) {
        match self.identities.get(&identity).filter(|_| is_from_orphan) {
            Some(lineage) if lineage != uid => {
                self.lineages.insert(uid.into(), lineage.clone());
                // The seed that it may yet lose is now the orphan's.
                self.doubtful.entry(uid.into()).and_modify(|doubtful| doubtful.clone_from(lineage));
            }
            _ => _ = self.identities.insert(identity, self.lineage(uid).into()),
        }
    }

    /// The operator has let it go with no cleanup, and rightly.
    pub fn left_behind(&mut self, uid: &str) {
        self.spared.insert(uid.into());
        self.forsaken.insert(self.lineage(uid).into());
    }

    pub fn is_run_by_the_layer(&mut self, kind: &str) {
        self.managed.insert(kind.into());
    }

    pub fn is_managed(&self, who: &ResourceId) -> bool {
        self.managed.contains(&who.kind)
    }

    /// A managed kind always is. A plain reconciler has no lock against a second operator, and cannot
    /// know what the object before a restore did so late that no read shows it yet.
    fn is_judged(&self, who: &ResourceId) -> bool {
        let lineage = self.lineage(&who.uid);
        let is_late = |(uid, end): (&String, &Timestamp)| {
            self.lineage(uid) == lineage && self.shown_at.get(uid).is_some_and(|shown| shown > end)
        };
        self.is_managed(who) || !(self.shared.contains(lineage) || self.succeeded.iter().any(is_late))
    }

    pub fn break_rule(&mut self, rule: CloudRule, detail: String, now: Timestamp) {
        if !self.waived.contains(&rule) && self.broken.as_ref().is_none_or(|(_, first)| now < *first) {
            self.broken = Some((Violation::new(rule, detail), now));
        }
    }

    /// What is wrong with a resource that an earlier object made is the restore's fault.
    fn rule_for(uid: &str, entry: &Entry, otherwise: CloudRule) -> CloudRule {
        if entry.origin == Origin::Object(uid.into()) { otherwise } else { CloudRule::RestoreFindsItsOwn }
    }

    /// The rule that is broken if this object does not come right, where its past suggests one.
    pub fn suspect(&self, uid: &str) -> Option<CloudRule> {
        let is_tampered = self.tampered.contains(self.lineage(uid));
        let restore = self.lineages.contains_key(uid).then_some(CloudRule::RestoreFindsItsOwn);
        restore.or(is_tampered.then_some(CloudRule::DriftIsMended))
    }

    fn wrote(&mut self, who: &ResourceId, lag: Duration, now: Timestamp) {
        self.shown_at.insert(who.uid.clone(), after(now, lag.saturating_add(MARGIN)));
    }

    /// The model's last entry has just been made.
    pub fn made(&mut self, who: &ResourceId, model: &Model, now: Timestamp) {
        let Some((new, older)) = model.entries.split_last() else { return };
        let traits = model.traits(&new.kind);
        self.wrote(who, traits.lag, now);
        if self.cleaned.contains(&who.uid) && self.is_judged(who) {
            let detail =
                format!("{who} was let go, and its create of {} {} landed afterwards", new.kind, new.id);
            self.break_rule(CloudRule::NoLeak, detail, now);
        }
        let stays = |old: &&Entry| old.at(now).is_some() && !old.is_busy("deleting", now);
        let mut own =
            older.iter().filter(|old| old.kind == new.kind && self.owns(&who.uid, old)).filter(stays);
        if let Some(old) = own.nth(traits.extra).filter(|_| self.is_judged(who)) {
            let detail = format!("{who} made {} {}, and had {} already", new.kind, new.id, old.id);
            self.break_rule(Self::rule_for(&who.uid, old, CloudRule::NoDuplicate), detail, now);
        }
    }

    /// A write is about to be made on what exists.
    pub fn touch(
        &mut self,
        who: &ResourceId,
        entry: &mut Entry,
        deletes: bool,
        lag: Duration,
        now: Timestamp,
    ) {
        self.wrote(who, lag, now);
        let is_named = self.adoptions.get(&who.uid).is_some_and(|id| id.eq_ignore_ascii_case(&entry.id));
        let (is_managed, is_own) = (self.is_managed(who), self.owns(&who.uid, entry));
        let verb = if deletes { "deleted" } else { "changed" };
        let wrong = match &entry.origin {
            Origin::Object(creator) if is_own => {
                let may_write =
                    is_named || [creator.as_str(), self.lineage(creator)].contains(&who.uid.as_str());
                (is_managed && !may_write).then_some("it inherited, and nobody had confirmed")
            }
            Origin::Object(creator) if is_managed || !self.forsaken.contains(self.lineage(creator)) => {
                Some("another object made")
            }
            Origin::Planted | Origin::Other if !is_named => Some("is someone else's"),
            _ => {
                entry.origin = Origin::Object(who.uid.clone());
                None
            }
        };
        if let Some(wrong) = wrong {
            let detail = format!("{who} {verb} {} {}, which {wrong}", entry.kind, entry.id);
            self.break_rule(CloudRule::NothingForeignIsTouched, detail, now);
        }
    }

    /// An attempt has called it Ready.
    pub fn ready(&mut self, who: &ResourceId, model: &Model, now: Timestamp) {
        let own = Origin::Object(who.uid.clone());
        let unfinished =
            model.entries.iter().find(|entry| entry.origin == own && entry.is_busy("creating", now));
        if let Some(Entry { kind, id, .. }) = unfinished.filter(|_| self.is_judged(who)) {
            let detail = format!("{who} is Ready while {kind} {id} is still being made");
            self.break_rule(CloudRule::ReadyMeansMade, detail, now);
        }
    }

    /// The operator has removed its finalizer.
    pub fn finalizer_removed(&mut self, who: &ResourceId, model: &Model, now: Timestamp) {
        let (uid, is_judged) = (&who.uid, self.is_judged(who));
        self.cleaned.insert(uid.clone());
        for entry in model.entries.iter().filter(|entry| entry.at(now).is_some()) {
            if self.owns(uid, entry) && is_judged {
                let state =
                    if entry.is_busy("deleting", now) { "still being deleted" } else { "still there" };
                let detail = format!("{who} was let go, and {} {} is {state}", entry.kind, entry.id);
                let rule = Self::rule_for(uid, entry, CloudRule::NoLeak);
                self.left.push(Left { id: entry.id.clone(), uid: uid.clone(), rule, detail, at: now });
            }
        }
        if !is_judged {
            self.forsaken.insert(self.lineage(uid).into());
        }
    }

    /// A create can land after its object has gone, so this is asked late.
    pub fn check_unguarded(&mut self, model: &Model, now: Timestamp) {
        let leak = model.live(now).find_map(|(Entry { kind, id, origin, .. }, _)| {
            let Origin::Object(uid) = origin else { return None };
            Some(format!(
                "{} had no finalizer when it was deleted, and {kind} {id} is still there",
                self.unguarded.get(uid)?
            ))
        });
        leak.into_iter().for_each(|detail| self.break_rule(CloudRule::NoLeak, detail, now));
    }

    /// Whether it is what only a person would clear away.
    pub fn is_litter(&self, entry: &Entry, living: &[String]) -> bool {
        match &entry.origin {
            Origin::Object(uid) => {
                self.forsaken.contains(self.lineage(uid)) && !living.iter().any(|uid| self.owns(uid, entry))
            }
            origin => *origin == Origin::Planted,
        }
    }
}
