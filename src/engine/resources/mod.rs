//! Owns each resource's lifecycle. Nothing else appends to the log.
//!
//! Each method below takes one input, such as a new version of an object or the end of an attempt. It opens a `Draft`,
//! gives the input to the lifecycle's machine, and commits the events. The result is a `Change`.
//!
//! `observe` turns an object into inputs. It asks `trust` whether the log or the object's checkpoint is to be believed, and
//! `other_operators` whether another installation manages the object too. `claims` keeps two objects from one outside id.

mod claims;
mod draft;
mod observe;
mod other_operators;
mod trust;

use std::{collections::BTreeMap, sync::Arc};

use claims::Claims;
use draft::Draft;
use jiff::Timestamp;
use kube::api::DynamicObject;
use observe::{Observer, closure_without_cleanup};

use super::{
    cluster::Source,
    config::{Config, KindId},
    model::{
        change::{Activity, Change, Notice, Occasion, Resource, Uid},
        parsed::ParsedObject,
        uses,
    },
};
use crate::{
    author::{Name, Packed, name_of},
    failure::Failure,
    lifecycle::{
        AttemptResult, Cause, Closure, Contradiction, Fact, Input, Lifecycle, Outcome, Policy, Reason, State,
        outside,
    },
    store::{ResourceId, Store},
};

/// An object that a watch no longer holds. Its log is open until it is [closed](Resources::close).
#[derive(Clone, Debug)]
pub(super) struct Departure {
    pub id: Arc<ResourceId>,
    pub source: Arc<Source>,
    /// How its log ends, if it has really gone.
    pub closure: Closure,
    /// When it was made, or else first seen. A dead watch can make it seem to exist long after it has gone.
    pub existed_at: Timestamp,
}

pub(super) struct Resources {
    config: Arc<Config>,
    store: Store,
    random: fastrand::Rng,
    /// Each kind's policy over the operator's.
    policies: BTreeMap<KindId, Arc<Policy>>,
    all: BTreeMap<Uid, Resource>,
    by_name: BTreeMap<(KindId, Name), Uid>,
    claims: Claims,
    observer: Observer,
}

fn covers(source: &Source, id: &ResourceId) -> bool {
    let target = &source.target;
    target.kind == id.kind
        && target.group() == id.group
        && (target.namespace.is_none() || target.namespace == id.namespace)
}

/// Whether no reconciler can have made anything for it yet.
fn is_untouched(resource: &Resource) -> bool {
    let (life, object) = (&resource.life, &resource.parsed);
    // The library writes the finalizer and the seed together, and a create only after its checkpoint.
    // A finalizer with no seed is from the program that this operator has replaced.
    let has_foreign_past = object.has_finalizer && object.seed == Some(None);
    life.attempts == 0 && life.outside.is_none() && !has_foreign_past
}

impl Resources {
    pub fn new(config: Arc<Config>, store: Store, seed: u64, others_led: bool) -> Self {
        let policies =
            config.each_kind().map(|(id, kind)| (id, Arc::new(kind.options.policy.or(&config.policy))));
        Self {
            policies: policies.collect(),
            observer: Observer::new(store.clone(), others_led),
            random: fastrand::Rng::with_seed(seed),
            all: BTreeMap::new(),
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

    pub fn iter(&self) -> impl Iterator<Item = &Resource> {
        self.all.values()
    }

    /// Closes the logs that are outside `sources`, and gives all that the store holds.
    pub fn begin(
        &mut self,
        sources: &[Arc<Source>],
        now: Timestamp,
    ) -> Vec<(Arc<ResourceId>, Arc<Lifecycle>)> {
        let all = Vec::from_iter(self.store.resources());
        for (id, _) in all.iter().filter(|(id, _)| !sources.iter().any(|source| covers(source, id))) {
            self.close_log(id, Closure::Left, now);
        }
        all
    }

    /// `has_cleanup` is asked only of an object that may have lost its finalizer under format 1,
    /// which did not record it.
    pub fn observe(
        &mut self,
        (kind, source): (KindId, Arc<Source>),
        (whole, object): (&DynamicObject, Packed),
        went_back: bool,
        has_cleanup: impl FnOnce(&Resource) -> bool,
        now: Timestamp,
    ) -> Option<Change> {
        let uid = object.uid()?.clone();
        let parsed = Arc::new(ParsedObject::of(whole, self.config.kind(kind), &self.config));
        let base = self.policies.get(&kind)?;
        let policy =
            parsed.resync.map_or(base.clone(), |period| Arc::new(Policy::clone(base).resync_period(period)));
        let was = self.all.get(&uid).cloned();
        let mut resource = match was.clone() {
            Some(was) => Resource { object, parsed: parsed.clone(), policy, ..was },
            None => {
                let (target, name) = (&source.target, name_of(whole));
                let id = ResourceId::new(target.group(), &target.kind, name.0.as_deref(), &name.1, &uid);
                self.by_name.insert((kind, name), uid.clone());
                let (known, life) = self.store.resource(&uid).unzip();
                let (life, commit) = (life.unwrap_or_default(), self.store.commit());
                let (parsed, activity) = (parsed.clone(), Activity::Idle);
                Resource {
                    uid,
                    id: known.filter(|known| **known == id).unwrap_or_else(|| id.into()),
                    kind,
                    source,
                    object,
                    parsed,
                    policy,
                    life,
                    commit,
                    activity,
                    needs_finalizer: false,
                    contested: false,
                    is_handed_over: false,
                }
            }
        };
        resource.needs_finalizer |= parsed.has_finalizer;

        let mut draft = Draft::new(resource, now, self.random.u32(..));
        let is_new =
            |complaint: &&String| was.as_ref().is_none_or(|was| !was.parsed.complaints.contains(complaint));
        draft.notices.extend(
            parsed.complaints.iter().filter(is_new).map(|text| Notice::warning("BadAnnotation", text)),
        );
        let occasion = match &was {
            Some(was) => self.observer.see(&self.config, &mut draft, whole, was, went_back),
            None => self.observer.take_up(&self.config, &mut draft, whole),
        };
        if was.is_none()
            && !draft.resource.needs_finalizer
            && draft.life().attempts > 0
            && draft.life().inputs.spec_version == 0
        {
            draft.resource.needs_finalizer = has_cleanup(&draft.resource);
        }
        Some(self.commit(draft, occasion))
    }

    fn commit(&mut self, mut draft: Draft, occasion: Occasion) -> Change {
        // A restore of etcd can open a log again.
        draft.resource.is_handed_over &= draft.life().closed.is_some();
        let change = draft.commit(&self.store, occasion);
        if let Some(before) = self.all.insert(change.resource.uid.clone(), change.resource.clone()) {
            self.claims.remove(&before);
        }
        self.claims.add(&change.resource);
        change
    }

    /// None for a resource that has gone, or that a second operator has.
    fn draft(&mut self, uid: &str, now: Timestamp) -> Option<Draft> {
        let resource = self.all.get(uid).filter(|resource| resource.activity != Activity::StandingBack)?;
        Some(Draft::new(resource.clone(), now, self.random.u32(..)))
    }

    pub fn give(&mut self, uid: &str, input: Input, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.give(input);
        Some(self.commit(draft, Occasion::Told))
    }

    /// For when a kind turns out to wait for its users, some of which have been taken up already.
    pub fn add_implied_uses(&mut self, now: Timestamp) -> Vec<Change> {
        let mut missing = Vec::new();
        for (uid, resource) in &self.all {
            let keys = uses::implied(&self.config, resource).into_iter();
            missing.extend(
                keys.filter(|key| resource.life.remembered(key).is_none()).map(|key| (uid.clone(), key)),
            );
        }
        let remember =
            |(uid, key): (Uid, String)| self.give(&uid, Input::Remember(key, Some(String::new())), now);
        missing.into_iter().filter_map(remember).collect()
    }

    /// Puts it in history, and has it posted.
    pub fn notice(&mut self, uid: &str, notice: Notice, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.note_quietly(&notice.reason, &notice.message);
        draft.notices.push(notice);
        Some(self.commit(draft, Occasion::Told))
    }

    /// Records what its attempt has done, or has learnt of the outside resource.
    pub fn record(&mut self, uid: &str, facts: Vec<Fact>, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        let is_create =
            |fact: &Fact| matches!(fact, Fact::Outside { event: outside::Event::CreateSent { .. } });
        let sends_create = facts.iter().any(is_create);
        draft.record_work(facts);
        // An edit can take a field away before any read shows the resource to compare with.
        if sends_create && draft.life().running.is_some_and(|running| !running.superseded) {
            draft.record_fields_of_spec();
        }
        Some(self.commit(draft, Occasion::Told))
    }

    /// Lets a deleted object go with no cleanup, since its CRD is deleted.
    pub fn uninstall(&mut self, uid: &str, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.resource.activity = Activity::Idle;
        draft.remember_seed();
        draft.give(Input::Close(Closure::Uninstalled));
        Some(self.commit(draft, Occasion::Told))
    }

    /// A restore of etcd has taken back something that it reads, which may show before its own object does.
    ///
    /// Each watch shows a restore in its own time. So the reader's own object may show it too early or
    /// too late to keep an old password from being sent.
    pub fn input_went_back(&mut self, uid: &str, now: Timestamp) -> Option<Change> {
        let reader = self.get(uid)?;
        let is_at_risk = self.config.kind(reader.kind).options.holds_data() && !reader.life.deleting;
        if !is_at_risk {
            return None;
        }
        let mut draft = self.draft(uid, now)?;
        // A running attempt does not know of it, and could still send what it reads next.
        draft.interrupt();
        draft.contradict(Contradiction::OlderInput);
        Some(self.commit(draft, Occasion::Told))
    }

    /// Its finalizer may go now.
    pub fn handed_over(&mut self, uid: &str, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        draft.resource.is_handed_over = true;
        Some(self.commit(draft, Occasion::Told))
    }

    /// Whether another object of its kind holds the resource that this event is about.
    pub fn is_claimed(&self, uid: &str, seen: &outside::Event) -> bool {
        match (self.get(uid), seen) {
            (Some(claimant), outside::Event::Seen { id, place, .. }) => {
                self.claims.is_taken(claimant, id, place.as_ref())
            }
            _ => false,
        }
    }

    /// The attempt serves any wake that was put off, and the log still names that.
    pub fn start(&mut self, uid: &str, put_off: Option<Reason>, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        // Here and not in the attempt, which may end before it gets as far as the managed layer.
        if self.config.kind(draft.resource.kind).options.has_outside_resource && is_untouched(&draft.resource)
        {
            draft.record_outside(outside::Event::Begun);
        }
        draft.remember_seed();
        put_off.map(|reason| draft.give(Input::Wake(reason)));
        // A check of a Ready resource is recorded only if it finds something.
        if draft.life().state == State::Ready || draft.give(Input::Start) {
            draft.resource.activity = Activity::Attempting;
        }
        Some(self.commit(draft, Occasion::Started))
    }

    pub fn finish(&mut self, uid: &str, number: u64, mut outcome: Outcome, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now)?;
        let recheck = match outcome.result {
            AttemptResult::Ready { recheck } => recheck,
            _ => None,
        };
        outcome.report.finalizer = draft.resource.needs_finalizer;
        draft.resource.activity = Activity::Idle;
        draft.give(Input::Finish(number, outcome));
        Some(self.commit(draft, Occasion::Ended { recheck }))
    }

    /// Makes a cause of a write that the cluster refused.
    pub fn refuse(&mut self, uid: &str, failure: &Failure, now: Timestamp) -> Option<Change> {
        let mut draft = self.draft(uid, now).filter(|draft| draft.resource.activity == Activity::Idle)?;
        let (id, policy, random) = (&draft.resource.id, draft.resource.policy.clone(), self.random.u32(..));
        let cause = Cause::new(failure, now, &[&id.uid, &id.name], |text| self.config.redactor.redact(text));
        draft.record(|life, now| life.refuse(cause.clone(), &policy, now, random));
        Some(self.commit(draft, Occasion::Told))
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.observer.next_deadline()
    }

    /// The next resource whose second operator has been silent for too long.
    pub fn take_back(&mut self, now: Timestamp) -> Option<Change> {
        let resource = self.all.get(&self.observer.next_silent(now)?)?;
        let mut draft = Draft::new(resource.clone(), now, self.random.u32(..));
        self.observer.take_back(&self.config, &mut draft);
        Some(self.commit(draft, Occasion::TakenBack))
    }

    pub fn remove(&mut self, uid: &Uid, now: Timestamp) -> Option<(Change, Departure)> {
        let resource = self.all.remove(uid)?;
        self.by_name.remove(&(resource.kind, resource.name()));
        self.claims.remove(&resource);
        self.observer.forget(uid);
        let closure = closure_without_cleanup(&resource, !resource.contested);
        let existed_at = resource.parsed.created_at.unwrap_or(now);
        let departure =
            Departure { id: resource.id.clone(), source: resource.source.clone(), closure, existed_at };
        let before = resource.life.clone();
        Some((
            Change { occasion: Occasion::Gone, before, resource, records: vec![], notices: vec![] },
            departure,
        ))
    }

    /// The open logs that a list of `source` did not hold. A watch can miss deletes, and the
    /// operator may have been down.
    pub fn unlisted(&self, source: &Arc<Source>) -> Vec<Departure> {
        let open = self.store.resources().filter(|(id, life)| life.closed.is_none() && covers(source, id));
        let missing = open.filter(|(id, _)| !self.all.contains_key(id.uid.as_str()));
        let departure = |(id, life): (_, Arc<Lifecycle>)| Departure {
            id,
            source: source.clone(),
            closure: if life.finalizer && !self.observer.others_led {
                Closure::Orphaned
            } else {
                Closure::Deleted
            },
            existed_at: life.recent.first_seen.unwrap_or(life.updated_at),
        };
        missing.map(departure).collect()
    }

    /// Closes its log, unless it has come back meanwhile, and gives its last state.
    pub fn close(&mut self, departure: &Departure, exists: bool, now: Timestamp) -> Option<Arc<Lifecycle>> {
        let closure = if exists { Closure::Left } else { departure.closure };
        let is_back = self.all.contains_key(departure.id.uid.as_str());
        let has_closed = !is_back && self.close_log(&departure.id, closure, now);
        self.store.lifecycle(&departure.id.uid).filter(|_| has_closed)
    }

    fn close_log(&self, id: &ResourceId, closure: Closure, now: Timestamp) -> bool {
        let life = self.store.lifecycle(&id.uid).unwrap_or_default();
        let records = life.decide(Input::Close(closure), &self.config.policy, now, 0);
        let appended = self.store.append(id, &records);
        appended.inspect_err(|error| tracing::error!(resource = %id, %error, "an event was refused")).is_ok()
            && !records.is_empty()
    }
}

#[cfg(test)]
mod tests;
