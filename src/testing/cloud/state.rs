//! The model and who owns each of its resources, kept in step.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    accidents::Accidents,
    model::{Entry, Model, Origin},
    ownership::Ownership,
};
use crate::{
    Failure, Verb,
    store::ResourceId,
    testing::{CloudRule, World},
};

#[derive(Default)]
pub(in crate::testing) struct State {
    /// Whether anything is built on it.
    pub is_used: bool,
    pub model: Model,
    pub ownership: Ownership,
    pub accidents: Accidents,
    /// Writes that are on their way, with when each lands, the soonest first.
    late: Vec<(Timestamp, Landing)>,
}

type Landing = Box<dyn FnOnce(&mut State) + Send>;

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub kind: &'a str,
    pub by: Option<&'a ResourceId>,
    pub now: Timestamp,
}

impl State {
    pub fn of<T>(world: &World, look: impl FnOnce(&mut Self) -> T) -> T {
        let now = world.now();
        world.cloud(|state: &mut Self| {
            // Nothing can have looked since they were due, so they land now as of their own time.
            while state.late.first().is_some_and(|(lands, _)| *lands <= now) {
                state.late.remove(0).1(state);
            }
            look(state)
        })
    }

    pub(super) fn land_at(&mut self, time: Timestamp, landing: Landing) {
        let place = self.late.partition_point(|(other, _)| *other <= time);
        self.late.insert(place, (time, landing));
    }

    pub(super) fn sent_with_no_record(&mut self, request: Request<'_>, what: &str) {
        // A plain reconciler wraps only the calls that it wants to.
        if let Some(who) = self.writer(request).filter(|who| self.ownership.is_managed(who)) {
            let detail = format!("{who} sent this with no action on disk: {what}");
            self.ownership.break_rule(CloudRule::ActionsAreOnRecord, detail, request.now);
        }
    }

    /// `spec` is what the caller's attempt works on, and none in a cleanup.
    pub(super) fn check_for_accident(
        &mut self,
        request: Request<'_>,
        verb: Verb,
        spec: Option<&Value>,
        what: &str,
    ) {
        let Some(who) = self.writer(request) else { return };
        if let Some(why) = self.accidents.objection(&who.uid, verb, spec) {
            let detail = format!("{who} sent this, though {why}: {what}");
            self.ownership.break_rule(CloudRule::AccidentsTakeNoData, detail, request.now);
        }
    }

    /// Whoever is answerable for a write.
    fn writer<'a>(&self, request: Request<'a>) -> Option<&'a ResourceId> {
        request.by.filter(|_| !self.model.traits(request.kind).is_shared)
    }

    pub(super) fn create(&mut self, request: Request<'_>, fields: Value) -> Result<Value, Failure> {
        let who = self.writer(request);
        let origin = who.map_or(Origin::Other, |who| Origin::Object(who.uid.clone()));
        let made = self.model.create(request.kind, fields, origin, request.now)?;
        who.inspect(|who| self.ownership.made(who, &self.model, request.now));
        Ok(made)
    }

    pub(super) fn update(&mut self, request: Request<'_>, id: &str, patch: &Value) -> Result<Value, Failure> {
        self.touch(request, id, false);
        self.model.update(request.kind, id, patch, request.now)
    }

    pub(super) fn delete(&mut self, request: Request<'_>, id: &str) -> Result<(), Failure> {
        self.touch(request, id, true);
        self.model.delete(request.kind, id, request.now)
    }

    /// To ask is as bad as to be obeyed.
    fn touch(&mut self, request: Request<'_>, id: &str, deletes: bool) {
        let Request { kind, now, .. } = request;
        if let Some((who, index)) = self.writer(request).zip(self.model.position(kind, id, now)) {
            let lag = self.model.traits(kind).lag;
            self.ownership.touch(who, &mut self.model.entries[index], deletes, lag, now);
        }
    }

    pub(super) fn tamper(&mut self, Request { kind, now, .. }: Request<'_>, id: &str, mut patch: Value) {
        match self.model.position(kind, id, now) {
            Some(index) => _ = self.tamper_at(index, &patch, now),
            None if patch.is_null() => {}
            None => {
                json_patch::merge(&mut patch, &json!({"id": id}));
                self.model.put(kind, patch, Origin::Other, now);
            }
        }
    }

    fn tamper_at(&mut self, index: usize, patch: &Value, now: Timestamp) -> bool {
        let has_changed = self.model.entries[index].tamper(patch, now);
        if has_changed {
            self.ownership.tampered_with(&self.model.entries[index]);
        }
        has_changed
    }

    /// On all of an object's resources of one kind, but for the deletion of what is in use. It tells
    /// whether anything changed.
    pub fn tamper_with_own(&mut self, uid: &str, kind: &str, patch: &Value, now: Timestamp) -> bool {
        (0..self.model.entries.len()).fold(false, |any, index| {
            let entry = &self.model.entries[index];
            let is_meant = entry.kind == kind && self.ownership.owns(uid, entry);
            (is_meant
                && !(patch.is_null() && self.model.is_in_use(entry, now))
                && self.tamper_at(index, patch, now))
                || any
        })
    }

    /// An object's resources, oldest first.
    pub fn own<'a>(&'a self, uid: &'a str, now: Timestamp) -> impl Iterator<Item = (&'a Entry, &'a Value)> {
        self.model.live(now).filter(move |(entry, _)| self.ownership.owns(uid, entry))
    }

    pub fn has_litter(&self, living: &[String], now: Timestamp) -> bool {
        self.model.live(now).any(|(entry, _)| self.ownership.is_litter(entry, living))
    }

    /// As a person would in the end: removes namesakes, and what no cleanup could have reached.
    pub fn clear_litter(&mut self, living: &[String], now: Timestamp) {
        for entry in self.model.entries.iter_mut().filter(|entry| self.ownership.is_litter(entry, living)) {
            entry.tamper(&Value::Null, now);
        }
    }
}
