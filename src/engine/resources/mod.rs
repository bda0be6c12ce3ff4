//! Owns each resource's lifecycle. Nothing else appends to the log.
//!
//! Each method below takes one input, such as a new version of an object or the end of an attempt. It opens a `Draft`,
//! gives the input to the lifecycle's machine, and commits the events. The result is a `Change`. Start with
//! `Resources::give`, which is that and nothing more, and then read `Resources::observe`.
//!
//! | File | Answers |
//! |---|---|
//! | `draft` | How are events gathered, and appended all or none? |
//! | `observe` | What does a version of an object mean, given what is known of it? It asks the next five. |
//! | `trust` | Is the log or the object's checkpoint to be believed, and has the cluster gone back? |
//! | `backups` | What does an object inherit from the earlier one whose status or seed it has? |
//! | `seeds` | May the seed of its identity still change? |
//! | `other_operators` | Does another installation manage the object too, and which of the two yields? |
//! | `inputs` | What do the object's generation, annotations and deletion ask of the machine? |
//! | `claims` | Does another object own this outside id already? |

mod backups;
mod claims;
mod draft;
mod inputs;
mod observe;
mod other_operators;
mod seeds;
mod trust;

use std::{collections::BTreeMap, sync::Arc};

use claims::Claims;
use draft::{Draft, stored_parts};
use inputs::{CleanupBy, closure_without_cleanup};
use jiff::Timestamp;
use observe::Observer;

use super::{
    cluster::Source,
    config::{Config, KindId},
    model::{
        change::{Activity, Change, Notice, Occasion, Resource, Uid},
        parsed::{ParsedObject, SeedAnnotation},
        uses,
    },
    runtime::table::Table,
};
use crate::{
    author::{Name, Packed},
    failure::Failure,
    lifecycle::{
        AttemptResult, Cause, Closure, Contradiction, Fact, Input, Lifecycle, Outcome, Policy, Reason, State,
        outside,
    },
    store::{ResourceId, Store},
};

/// One version of a managed object, as a watch has brought it.
pub(super) struct Observation {
    pub kind: KindId,
    pub source: Arc<Source>,
    pub object: Packed,
    /// Whether this version is older than one that the watch had before.
    pub went_back: bool,
}

/// An object that a watch has lost. Its log is open until it is [closed](Resources::close).
#[derive(Clone, Debug)]
pub(super) struct Departure {
    pub id: Arc<ResourceId>,
    pub source: Arc<Source>,
    /// How the log ends, if the object has really gone.
    pub closure: Closure,
    /// When the object was made, or else first seen. It is no later time, since a dead watch can make an
    /// object seem to exist long after it has gone.
    pub existed_at: Timestamp,
}

/// Every managed object that the watches have shown, with its lifecycle.
pub(super) struct Resources {
    config: Arc<Config>,
    store: Store,
    /// The source of each delay's jitter. It is seeded, so that a run can be repeated.
    random: fastrand::Rng,
    /// Each kind's policy over the operator's.
    policies: BTreeMap<KindId, Arc<Policy>>,
    all: Table<Uid, Resource>,
    by_name: BTreeMap<(KindId, Name), Uid>,
    claims: Claims,
    observer: Observer,
}

/// Whether the object `id` is of the kind, and in the namespace, that `source` watches.
fn covers(source: &Source, id: &ResourceId) -> bool {
    let target = &source.target;
    let is_same_kind = target.kind == id.kind && target.group() == id.group;
    let is_within = target.namespace.is_none() || target.namespace == id.namespace;
    is_same_kind && is_within
}

/// Whether no reconciler can have made anything for the resource yet.
fn is_untouched(resource: &Resource) -> bool {
    let Resource { life, parsed, .. } = resource;
    // The library writes the finalizer and the seed together, and a create only after its checkpoint.
    // A finalizer with no seed is from the program that this operator has replaced.
    let has_foreign_past = parsed.has_finalizer && parsed.seed == SeedAnnotation::Missing;
    let has_own_past = life.attempts > 0 || life.outside.is_some();
    !has_own_past && !has_foreign_past
}

/// Whether the last attempt may have been recorded in format 1, which had neither the version of the spec nor
/// whether the object had the finalizer.
fn may_be_of_format_1(life: &Lifecycle) -> bool {
    life.attempts > 0 && life.inputs.spec_version == 0
}

impl Resources {
    pub fn new(config: Arc<Config>, store: Store, seed: u64, others_led: bool) -> Self {
        let policies =
            config.each_kind().map(|(id, kind)| (id, Arc::new(kind.options.policy.or(&config.policy))));
        Self {
            policies: policies.collect(),
            observer: Observer::new(store.clone(), others_led),
            random: fastrand::Rng::with_seed(seed),
            all: Table::default(),
            by_name: BTreeMap::new(),
            claims: Claims::default(),
            config,
            store,
        }
    }

    pub fn get(&self, uid: &str) -> Option<&Resource> {
        self.all.get(uid)
    }

    pub fn named(&self, kind: KindId, name: Name) -> Option<&Uid> {
        self.by_name.get(&(kind, name))
    }

    /// Every resource, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &Resource> {
        self.all.values()
    }

    /// Closes the logs of the objects that none of `sources` covers. Gives every log in the store, as it was before.
    pub fn begin(
        &mut self,
        sources: &[Arc<Source>],
        now: Timestamp,
    ) -> Vec<(Arc<ResourceId>, Arc<Lifecycle>)> {
        let all = Vec::from_iter(self.store.resources());
        for (id, _) in &all {
            // No watch will ever show such an object, so nothing else would close its log.
            let is_watched = sources.iter().any(|source| covers(source, id));
            if !is_watched || self.config.kind_of_log(id).is_none() {
                self.close_log(id, Closure::Left, now);
            }
        }
        all
    }

    /// Takes in a version of an object, whether or not it is the first. None if the object has no UID.
    ///
    /// `adds_finalizer` says whether the resource's attempts add the finalizer. It is asked only of an
    /// object that may have lost its finalizer under format 1, which did not record it.
    pub fn observe(
        &mut self,
        observation: Observation,
        adds_finalizer: impl FnOnce(&Resource) -> bool,
        now: Timestamp,
    ) -> Option<Change> {
        let Observation { kind, went_back, .. } = observation;
        let uid =
            ResourceId::log_uid(observation.object.uid()?, self.config.kind(kind).options.name.as_deref());
        let was = self.all.get(&uid).cloned();
        let parsed = self.parse(&observation, was.as_ref());
        let policy = self.policy_of(kind, &parsed)?;
        let mut resource = match was.clone() {
            Some(was) => Resource { object: observation.object, parsed: parsed.clone(), policy, ..was },
            None => {
                let resource = self.new_resource(uid.clone(), observation, parsed.clone(), policy);
                self.by_name.insert((kind, resource.name()), uid);
                resource
            }
        };
        resource.needs_finalizer |= parsed.has_finalizer;

        let mut draft = Draft::new(resource, now, self.random.u32(..));
        for complaint in &parsed.complaints {
            // Every write of the status brings a version, and must not bring the Event again.
            let is_new = was.as_ref().is_none_or(|was| !was.parsed.complaints.contains(complaint));
            if is_new {
                draft.notices.push(Notice::warning("BadAnnotation", complaint));
            }
        }
        let occasion = match &was {
            Some(was) => self.observer.see(&self.config, &mut draft, was, went_back),
            None => {
                let occasion = self.observer.take_up(&self.config, &mut draft);
                if !draft.resource.needs_finalizer && may_be_of_format_1(draft.life()) {
                    draft.resource.needs_finalizer = adds_finalizer(&draft.resource);
                }
                occasion
            }
        };
        Some(self.commit(draft, occasion))
    }

    /// What the object asks for. After a write of the library's own status, that is known from the version before.
    fn parse(
        &self,
        Observation { kind, object, .. }: &Observation,
        was: Option<&Resource>,
    ) -> Arc<ParsedObject> {
        let kind = self.config.kind(*kind);
        match was {
            Some(was)
                if ParsedObject::ignores_own_status(kind) && was.object.has_same_authored_parts(object) =>
            {
                was.parsed.clone()
            }
            _ => Arc::new(ParsedObject::of(&object.whole(), kind, &self.config)),
        }
    }

    /// The kind's policy, with the object's own resync period if it has one.
    fn policy_of(&self, kind: KindId, parsed: &ParsedObject) -> Option<Arc<Policy>> {
        let of_kind = self.policies.get(&kind)?;
        Some(match parsed.resync {
            Some(period) => Arc::new(Policy::clone(of_kind).resync_period(period)),
            None => of_kind.clone(),
        })
    }

    /// The resource of an object that this engine has not seen before, with its log if the store has one.
    fn new_resource(
        &self,
        uid: Uid,
        observation: Observation,
        parsed: Arc<ParsedObject>,
        policy: Arc<Policy>,
    ) -> Resource {
        let Observation { kind, source, object, .. } = observation;
        let (namespace, name) = object.name();
        let id =
            ResourceId::new(source.target.group(), &source.target.kind, namespace.as_deref(), &name, &uid);
        let (id, life) = stored_parts(&self.store, Arc::new(id));
        Resource {
            uid,
            id,
            kind,
            source,
            object,
            parsed,
            policy,
            life,
            commit: self.store.commit(),
            activity: Activity::Idle,
            needs_finalizer: false,
            has_other_writer: false,
            is_handed_over: false,
        }
    }

    /// Appends the draft's events, and keeps the resource as the draft has left it.
    fn commit(&mut self, mut draft: Draft, occasion: Occasion) -> Change {
        // A restore of etcd can open a log again, and its next end needs a handover of its own.
        if draft.life().closed.is_none() {
            draft.resource.is_handed_over = false;
        }
        let change = draft.commit(&self.store, occasion);
        if let Some(before) = self.all.insert(change.resource.uid.clone(), change.resource.clone()) {
            self.claims.remove(&before);
        }
        self.claims.add(&change.resource);
        change
    }

    /// Opens a draft. None for a resource that has gone, or that a second operator has.
    fn draft(&mut self, uid: &str, now: Timestamp) -> Option<Draft> {
        let resource = self.all.get(uid).filter(|resource| resource.activity != Activity::Yielded)?;
        Some(Draft::new(resource.clone(), now, self.random.u32(..)))
    }

    /// Gives one input to the resource's machine.
    pub fn give(&mut self, uid: &str, input: Input, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.give(input);
        Some(self.commit(draft, Occasion::OtherInput))
    }

    /// Records the uses that each resource's edges imply. This is for when a kind turns out to wait for its
    /// users, some of which have been taken up already.
    pub fn add_implied_uses(&mut self, now: Timestamp) -> Vec<Change> {
        let mut missing = Vec::new();
        for (uid, resource) in &self.all {
            for key in uses::implied(&self.config, resource) {
                if resource.life.remembered(&key).is_none() {
                    missing.push((uid.clone(), key));
                }
            }
        }
        missing.sort();
        missing.into_iter().filter_map(|(uid, key)| self.give(&uid, uses::remember(key), now)).collect()
    }

    /// Puts a notice in the resource's history, and has it posted as an Event.
    pub fn notice(&mut self, uid: &str, notice: Notice, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.notify(notice);
        Some(self.commit(draft, Occasion::OtherInput))
    }

    /// Records what the resource's attempt has done, or has learnt of the outside resource.
    pub fn record(&mut self, uid: &str, facts: Vec<Fact>, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        let is_create =
            |fact: &Fact| matches!(fact, Fact::Outside { event: outside::Event::CreateSent { .. } });
        let sends_create = facts.iter().any(is_create);
        draft.record_work(facts);
        // The fields are recorded with the create, since an edit can take one away before any read shows the
        // resource to compare with. A superseded attempt has sent another spec than the object has.
        let sends_present_spec = draft.life().running.is_some_and(|running| !running.superseded);
        if sends_create && sends_present_spec {
            draft.record_fields_of_spec();
        }
        Some(self.commit(draft, Occasion::OtherInput))
    }

    /// Gives the resource an orphan's seed. None if it keeps another.
    pub fn take_seed(&mut self, uid: &str, seed: &str, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        seeds::take(&mut draft, seed).then(|| self.commit(draft, Occasion::OtherInput))
    }

    /// Closes a deleted object's log with no cleanup, since its CRD is deleted.
    pub fn uninstall(&mut self, uid: &str, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        // This ends an attempt that is waiting for its clearance.
        draft.resource.activity = Activity::Idle;
        draft.remember_seed();
        draft.give(Input::Close(Closure::Uninstalled));
        Some(self.commit(draft, Occasion::OtherInput))
    }

    /// Records that a restore of etcd has taken back something that the resource reads.
    ///
    /// Each watch shows a restore in its own time. So the reader's own object may show it too early or
    /// too late to keep an old password from being sent.
    pub fn input_went_back(&mut self, uid: &str, now: Timestamp) -> Option<Change> {
        let reader = self.get(uid)?;
        // The gate stops a rollback only where the kind holds data, and never stops a cleanup for one.
        let is_at_risk = self.config.kind(reader.kind).options.holds_data() && !reader.life.deleting;
        if !is_at_risk {
            return None;
        }
        let mut draft = self.draft(uid, now)?;
        // A running attempt does not know of the restore, and could still send what it reads next.
        draft.interrupt();
        draft.contradict(Contradiction::OlderInput);
        Some(self.commit(draft, Occasion::OtherInput))
    }

    /// Notes that the resource's handover is done, so that its finalizer may be removed.
    pub fn handed_over(&mut self, uid: &str, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.resource.is_handed_over = true;
        Some(self.commit(draft, Occasion::OtherInput))
    }

    /// Whether another object of the same kind owns the outside resource that `seen` is about.
    pub fn is_claimed(&self, uid: &str, seen: &outside::Event) -> bool {
        match (self.get(uid), seen) {
            (Some(claimant), outside::Event::Seen { id, place, .. }) => {
                self.claims.is_taken(claimant, id, place.as_ref())
            }
            _ => false,
        }
    }

    /// Starts an attempt, if the machine agrees that one is due. The change's activity says whether it did.
    ///
    /// `put_off` is a wake that the wake limit has delayed. This attempt serves it, and the log still names it.
    pub fn start(&mut self, uid: &str, put_off: Option<Reason>, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        // Here and not in the attempt, which may end before it gets as far as the managed layer.
        let is_managed = self.config.kind(draft.resource.kind).options.has_outside_resource;
        if is_managed && is_untouched(&draft.resource) {
            draft.record_outside(outside::Event::Begun);
        }
        draft.remember_seed();
        if let Some(reason) = put_off {
            draft.give(Input::Wake(reason));
        }
        // A check of a Ready resource starts with no event, and is recorded only if it finds something.
        let is_check = draft.life().state == State::Ready;
        if is_check || draft.give(Input::Start) {
            draft.resource.activity = Activity::Attempting;
        }
        Some(self.commit(draft, Occasion::Started))
    }

    /// Records the outcome of the attempt with this number.
    pub fn finish(&mut self, uid: &str, number: u64, mut outcome: Outcome, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        let recheck = match outcome.result {
            AttemptResult::Ready { recheck } => recheck,
            _ => None,
        };
        outcome.report.finalizer = draft.resource.needs_finalizer;
        // Before the input, since `Finish` records the start of a check by itself, and the draft must not.
        draft.resource.activity = Activity::Idle;
        draft.give(Input::Finish(number, outcome));
        Some(self.commit(draft, Occasion::Ended { recheck }))
    }

    /// Ends the running attempt with no outcome.
    pub fn drop_attempt(&mut self, uid: &str, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.interrupt();
        Some(self.commit(draft, Occasion::OtherInput))
    }

    /// Makes a cause of a write that the cluster refused.
    pub fn refuse(&mut self, uid: &str, failure: &Failure, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        // A running attempt meets the refusal by itself, or the write of its outcome does.
        if draft.resource.activity != Activity::Idle {
            return None;
        }
        let id = &draft.resource.id;
        let cause = Cause::new(failure, now, &[&id.uid, &id.name], |text| self.config.redactor.redact(text));
        let policy = draft.resource.policy.clone();
        let random = self.random.u32(..);
        draft.record(|life, now| life.refuse(cause.clone(), &policy, now, random));
        Some(self.commit(draft, Occasion::OtherInput))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.observer.next_deadline()
    }

    /// Takes back the next resource whose second operator has been silent for too long, if any.
    pub fn take_back(&mut self, now: Timestamp) -> Option<Change> {
        let uid = self.observer.next_silent(now)?;
        let resource = self.all.get(&uid)?;
        debug_assert_eq!(resource.activity, Activity::Yielded, "only a yielded resource has this timer");
        let mut draft = Draft::new(resource.clone(), now, self.random.u32(..));
        self.observer.take_back(&self.config, &mut draft);
        Some(self.commit(draft, Occasion::TakenBack))
    }

    /// Forgets an object that its watch has lost.
    ///
    /// Its log stays open, since the object may only have left the selector. The loop finds that out, and then
    /// gives the departure to [`Self::close`].
    pub fn remove(&mut self, uid: &Uid, now: Timestamp) -> Option<(Change, Departure)> {
        let resource = self.all.remove(uid)?;
        self.by_name.remove(&(resource.kind, resource.name()));
        self.claims.remove(&resource);
        self.observer.forget(uid);
        let departure = Departure {
            id: resource.id.clone(),
            source: resource.source.clone(),
            closure: closure_without_cleanup(&resource, CleanupBy::of(&resource)),
            existed_at: resource.parsed.created_at.unwrap_or(now),
        };
        let change = Change {
            occasion: Occasion::Gone,
            before: resource.life.clone(),
            resource,
            records: Vec::new(),
            notices: Vec::new(),
        };
        Some((change, departure))
    }

    /// The objects with an open log that the list of `source` did not contain. A watch can miss deletes, and the
    /// operator may have been down.
    pub fn unlisted(&self, source: &Arc<Source>) -> Vec<Departure> {
        let open = self.store.resources().filter(|(id, life)| life.closed.is_none() && covers(source, id));
        let missing = open.filter(|(id, _)| !self.all.contains_key(id.uid.as_str()));
        let departure = |(id, life): (_, Arc<Lifecycle>)| {
            // Another replica that has led meanwhile may have run the cleanup.
            let has_missed_cleanup = life.finalizer && !self.observer.others_led;
            Departure {
                id,
                source: source.clone(),
                closure: if has_missed_cleanup { Closure::Orphaned } else { Closure::Deleted },
                existed_at: life.first_seen.unwrap_or(life.updated_at),
            }
        };
        missing.map(departure).collect()
    }

    /// Closes a departed object's log, and gives its last state. `exists` says that the object has only left
    /// the selector. None if the log was closed already, or the object has come back meanwhile.
    pub fn close(&mut self, departure: &Departure, exists: bool, now: Timestamp) -> Option<Arc<Lifecycle>> {
        let is_back = self.all.contains_key(departure.id.uid.as_str());
        if is_back {
            return None;
        }
        let closure = if exists { Closure::Left } else { departure.closure };
        if !self.close_log(&departure.id, closure, now) {
            return None;
        }
        self.store.lifecycle(&departure.id.uid)
    }

    /// Closes the log of an object that has no `Resource`, and tells whether this call has closed it.
    fn close_log(&self, id: &ResourceId, closure: Closure, now: Timestamp) -> bool {
        let life = self.store.lifecycle(&id.uid).unwrap_or_default();
        // Closing sets no timer, so any policy and any jitter will do.
        let records = life.decide(Input::Close(closure), &self.config.policy, now, 0);
        match self.store.append(id, &records) {
            Ok(_) => !records.is_empty(),
            Err(error) => {
                tracing::error!(resource = %id, %error, "an event was refused");
                false
            }
        }
    }
}

#[cfg(test)]
mod tests;
