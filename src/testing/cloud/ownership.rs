//! Whose each resource is, and the rules that follow from that.
//!
//! An object and those that were restored from it are one *lineage*, named by the first one's UID. A resource
//! belongs to the lineage of the object that made or adopted it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use super::{
    exemptions::Exemptions,
    model::{Entry, Model, Origin},
};
use crate::{
    Verb,
    annotations::{ADOPT, ADOPTED},
    lifecycle::time::after,
    store::ResourceId,
    testing::{CloudRule, Violation, rule::Rule},
};

/// Longer than a call and its reply take.
const MARGIN: Duration = Duration::from_secs(1);

/// A resource that was there when its object's finalizer was removed. That breaks `rule`, unless the operator
/// has reported it.
pub(in crate::testing) struct LeftBehind {
    /// The resource's id.
    pub id: String,
    /// The object's UID.
    pub uid: String,
    pub rule: CloudRule,
    pub detail: String,
    pub at: Timestamp,
}

/// A rule that has broken, and when.
pub(in crate::testing) struct Breach {
    pub violation: Violation,
    pub at: Timestamp,
}

#[derive(Default)]
pub(in crate::testing) struct Ownership {
    /// By UID, the lineage of an object that came from a backup or took an orphan's seed. Any other is its own.
    lineages: BTreeMap<String, String>,
    /// By UID, the lineage of an object whose seed the cluster has lost. The operator may have seen the seed.
    lost_seeds: BTreeMap<String, String>,
    /// By identity, the lineage that has it.
    identities: BTreeMap<String, String>,
    /// By UID, when a restored object took its place.
    replaced_at: BTreeMap<String, Timestamp>,
    /// By UID, when every read shows its last write.
    visible_at: BTreeMap<String, Timestamp>,
    /// By UID, the id that someone has asked it to adopt. An annotation from a backup is no such request.
    adoptions: BTreeMap<String, String>,
    /// The kinds that the managed layer runs. It promises more than a plain reconciler can.
    managed_kinds: BTreeSet<String>,
    /// The lineages that a second operator has worked on.
    shared: BTreeSet<String>,
    /// The lineages whose resources were changed outside.
    tampered: BTreeSet<String>,
    /// The lineages whose last object was taken away, with no chance of a cleanup.
    orphaned: BTreeSet<String>,
    pub exemptions: Exemptions,
    /// By UID, the names of the objects that went before the operator had given them a finalizer.
    never_had_finalizer: BTreeMap<String, String>,
    /// The UIDs whose finalizer the operator has removed as cleaned up.
    cleaned_up: BTreeSet<String>,
    pub waived: BTreeSet<Rule>,
    pub first_breach: Option<Breach>,
    /// What has yet to be checked against the operator's reports.
    pub left_behind: Vec<LeftBehind>,
}

// What has happened to each lineage.
impl Ownership {
    fn lineage<'a>(&'a self, uid: &'a str) -> &'a str {
        self.lineages.get(uid).map_or(uid, String::as_str)
    }

    pub fn owns(&self, uid: &str, entry: &Entry) -> bool {
        matches!(&entry.origin, Origin::Object(creator) if self.lineage(creator) == self.lineage(uid))
    }

    /// The object with the UID `old` has been replaced by its backup, which has the UID `new`.
    pub fn restored(&mut self, old: &str, new: &str, now: Timestamp) {
        self.lineages.insert(new.into(), self.lineage(old).into());
        self.replaced_at.insert(old.into(), now);
    }

    /// The cluster has lost what tied this object to the one that it was restored from, so it counts as new.
    pub fn lost_its_seed(&mut self, uid: &str) {
        if let Some(lineage) = self.lineages.remove(uid) {
            self.orphaned.insert(lineage.clone());
            self.lost_seeds.insert(uid.into(), lineage);
        }
    }

    pub fn has_lost_its_seed(&self, uid: &str) -> bool {
        self.lost_seeds.contains_key(uid)
    }

    /// An object was deleted while it had no finalizer. That is the reconciler's fault only if it never had one.
    pub fn went_without_finalizer(&mut self, uid: &str, name: String, had_finalizer: bool) {
        // A backup has no finalizers, so a restored object has lost its own through no fault of the reconciler.
        let was_restored = self.lineages.contains_key(uid) || self.has_lost_its_seed(uid);
        if had_finalizer || was_restored {
            self.orphaned.insert(self.lineage(uid).into());
        } else {
            self.never_had_finalizer.insert(uid.into(), name);
        }
    }

    /// A restore of etcd has undone the object's deletion, if it was deleted.
    pub fn undeleted(&mut self, uid: &str) {
        self.never_had_finalizer.remove(uid);
        self.cleaned_up.remove(uid);
    }

    /// A restore of etcd has taken the object away, with no cleanup.
    pub fn lost_in_restore(&mut self, uid: &str) {
        self.orphaned.insert(self.lineage(uid).into());
    }

    pub fn tampered_with(&mut self, entry: &Entry) {
        if let Origin::Object(uid) = &entry.origin {
            self.tampered.insert(self.lineage(uid).into());
        }
    }

    /// `seed` is the one that the operator remembers for the object.
    pub fn attempt_began(&mut self, object: &DynamicObject, seed: Option<&str>) {
        let uid = object.uid().unwrap_or_default();
        // Where the cluster has lost the seed, the lineage depends on whether this operator still knows it.
        if let Some(lineage) = self.lost_seeds.get(&uid) {
            if seed.is_some_and(|seed| seed != uid) {
                self.lineages.insert(uid.clone(), lineage.clone());
            } else {
                self.lineages.remove(&uid);
            }
        }
        // A backup carries the request together with its echo.
        let annotation = |key: &str| object.annotations().get(key).map(|id| id.trim());
        if let Some(id) = annotation(ADOPT)
            && annotation(ADOPTED) != Some(id)
        {
            self.adoptions.insert(uid, id.into());
        }
    }

    /// The attempt that has just begun is a second operator's.
    pub fn second_operator_began(&mut self, uid: &str) {
        self.shared.insert(self.lineage(uid).into());
    }

    /// An object has begun an attempt under this identity. If it has taken an orphan's seed, it
    /// joins the orphan's lineage.
    pub fn uses_identity(&mut self, uid: &str, identity: String, is_from_orphan: bool) {
        if is_from_orphan
            && let Some(lineage) = self.identities.get(&identity)
            && lineage != uid
        {
            self.lineages.insert(uid.into(), lineage.clone());
            // The seed that it may yet lose is now the orphan's.
            if let Some(lost) = self.lost_seeds.get_mut(uid) {
                lost.clone_from(lineage);
            }
        } else {
            self.identities.insert(identity, self.lineage(uid).into());
        }
    }

    /// The operator has removed the finalizer with no cleanup, and rightly.
    pub fn released_as_orphan(&mut self, uid: &str) {
        self.exemptions.add(uid);
        self.orphaned.insert(self.lineage(uid).into());
    }

    pub fn add_managed_kind(&mut self, kind: &str) {
        self.managed_kinds.insert(kind.into());
    }

    pub fn is_managed(&self, who: &ResourceId) -> bool {
        self.managed_kinds.contains(&who.kind)
    }

    fn wrote(&mut self, who: &ResourceId, lag: Duration, now: Timestamp) {
        self.visible_at.insert(who.uid.clone(), after(now, lag.saturating_add(MARGIN)));
    }

    /// Whether only a person would remove this resource. `living` has the UIDs of the objects that exist.
    pub fn is_leftover(&self, entry: &Entry, living: &[String]) -> bool {
        match &entry.origin {
            Origin::Object(creator) => {
                self.orphaned.contains(self.lineage(creator))
                    && !living.iter().any(|uid| self.owns(uid, entry))
            }
            Origin::Planted => true,
            Origin::Other => false,
        }
    }
}

// The rules.
impl Ownership {
    /// Keeps the violation if it is the earliest. Some are found late, so that need not be the first found.
    pub fn break_rule(&mut self, rule: CloudRule, detail: String, at: Timestamp) {
        let is_earliest = self.first_breach.as_ref().is_none_or(|first| at < first.at);
        if is_earliest && !self.waived.contains(&rule.into()) {
            self.first_breach = Some(Breach { violation: Violation::new(rule, detail), at });
        }
    }

    /// Whether the object can be blamed for a duplicate, a leak or an early Ready. One of a managed kind always can.
    pub fn is_judged(&self, who: &ResourceId) -> bool {
        if self.is_managed(who) {
            return true;
        }
        // A plain reconciler has no lock against a second operator. Nor can it know what the object before a
        // restore did so late that no read showed it yet.
        let lineage = self.lineage(&who.uid);
        let has_unseen_write = self.replaced_at.iter().any(|(uid, replaced)| {
            self.lineage(uid) == lineage && self.visible_at.get(uid).is_some_and(|visible| visible > replaced)
        });
        !self.shared.contains(lineage) && !has_unseen_write
    }

    /// The rule to name. What is wrong with a resource that an earlier object made is the restore's fault.
    fn rule_for(uid: &str, entry: &Entry, otherwise: CloudRule) -> CloudRule {
        if entry.origin == Origin::Object(uid.into()) { otherwise } else { CloudRule::RestoreFindsItsOwn }
    }

    /// The rule that is broken if this object does not come right, where its past suggests one.
    pub fn suspected_rule(&self, uid: &str) -> Option<CloudRule> {
        if self.lineages.contains_key(uid) {
            Some(CloudRule::RestoreFindsItsOwn)
        } else if self.tampered.contains(self.lineage(uid)) {
            Some(CloudRule::DriftIsMended)
        } else {
            None
        }
    }

    /// Judges the create that has just made the model's last entry.
    pub fn made(&mut self, who: &ResourceId, model: &Model, now: Timestamp) {
        let Some((new, older)) = model.entries.split_last() else { return };
        debug_assert!(self.owns(&who.uid, new), "the last entry is the one that this object made");
        let traits = model.traits(&new.kind);
        self.wrote(who, traits.lag, now);
        if !self.is_judged(who) {
            return;
        }
        if self.cleaned_up.contains(&who.uid) {
            let detail =
                format!("{who} was let go, and its create of {} {} landed afterwards", new.kind, new.id);
            self.break_rule(CloudRule::NoLeak, detail, now);
        }
        let stays = |old: &&Entry| old.at(now).is_some() && !old.is_busy("deleting", now);
        let mut own =
            older.iter().filter(|old| old.kind == new.kind && self.owns(&who.uid, old)).filter(stays);
        if let Some(old) = own.nth(traits.extra_per_object) {
            let detail = format!("{who} made {} {}, and had {} already", new.kind, new.id, old.id);
            self.break_rule(Self::rule_for(&who.uid, old, CloudRule::NoDuplicate), detail, now);
        }
    }

    /// Judges an update or a delete that is about to be made. A write that is allowed on a resource which was
    /// not the object's own adopts it.
    pub fn will_write(
        &mut self,
        who: &ResourceId,
        entry: &mut Entry,
        verb: Verb,
        lag: Duration,
        now: Timestamp,
    ) {
        self.wrote(who, lag, now);
        if let Some(objection) = self.objection_to_write(who, entry) {
            let verb = if verb == Verb::Delete { "deleted" } else { "changed" };
            let detail = format!("{who} {verb} {} {}, which {objection}", entry.kind, entry.id);
            self.break_rule(CloudRule::NothingForeignIsTouched, detail, now);
        } else if !self.owns(&who.uid, entry) {
            entry.origin = Origin::Object(who.uid.clone());
        }
    }

    /// Why the object may not write to this resource, if it may not.
    fn objection_to_write(&self, who: &ResourceId, entry: &Entry) -> Option<&'static str> {
        let is_asked_to_adopt =
            self.adoptions.get(&who.uid).is_some_and(|id| id.eq_ignore_ascii_case(&entry.id));
        match &entry.origin {
            Origin::Object(creator) if self.owns(&who.uid, entry) => {
                // The first object of a lineage comes back only with a restore of etcd, and inherits nothing.
                let is_inherited = who.uid != *creator && who.uid != self.lineage(creator);
                let needs_confirmation = is_inherited && self.is_managed(who);
                (needs_confirmation && !is_asked_to_adopt).then_some("it inherited, and nobody had confirmed")
            }
            Origin::Object(creator) => {
                // Only a plain reconciler may take over what another object has had to leave.
                let may_take_over = !self.is_managed(who) && self.orphaned.contains(self.lineage(creator));
                (!may_take_over).then_some("another object made")
            }
            Origin::Planted | Origin::Other => (!is_asked_to_adopt).then_some("is someone else's"),
        }
    }

    /// Judges an attempt that has called its object Ready.
    pub fn ready(&mut self, who: &ResourceId, model: &Model, now: Timestamp) {
        let own = Origin::Object(who.uid.clone());
        let unfinished =
            model.entries.iter().find(|entry| entry.origin == own && entry.is_busy("creating", now));
        if let Some(Entry { kind, id, .. }) = unfinished
            && self.is_judged(who)
        {
            let detail = format!("{who} is Ready while {kind} {id} is still being made");
            self.break_rule(CloudRule::ReadyMeansMade, detail, now);
        }
    }

    /// Notes what an object still has when the operator removes its finalizer as cleaned up.
    pub fn finalizer_removed(&mut self, who: &ResourceId, model: &Model, now: Timestamp) {
        let uid = &who.uid;
        self.cleaned_up.insert(uid.clone());
        if !self.is_judged(who) {
            self.orphaned.insert(self.lineage(uid).into());
            return;
        }
        for (entry, _) in model.live(now) {
            if self.owns(uid, entry) {
                let state =
                    if entry.is_busy("deleting", now) { "still being deleted" } else { "still there" };
                let detail = format!("{who} was let go, and {} {} is {state}", entry.kind, entry.id);
                let rule = Self::rule_for(uid, entry, CloudRule::NoLeak);
                self.left_behind.push(LeftBehind {
                    id: entry.id.clone(),
                    uid: uid.clone(),
                    rule,
                    detail,
                    at: now,
                });
            }
        }
    }

    /// Checks that no object which never had a finalizer has left a resource. A create can land after its object
    /// has gone, so this is asked at the end of a run.
    pub fn check_missing_finalizers(&mut self, model: &Model, now: Timestamp) {
        let leak = model.live(now).find_map(|(Entry { kind, id, origin, .. }, _)| {
            let Origin::Object(uid) = origin else { return None };
            let name = self.never_had_finalizer.get(uid)?;
            Some(format!("{name} had no finalizer when it was deleted, and {kind} {id} is still there"))
        });
        if let Some(detail) = leak {
            self.break_rule(CloudRule::NoLeak, detail, now);
        }
    }
}
