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
pub(in crate::testing) struct CloudState {
    /// Whether any fake is built on the model.
    pub is_used: bool,
    pub model: Model,
    pub ownership: Ownership,
    pub accidents: Accidents,
    /// Writes that are on their way, with when each lands, the soonest first.
    late: Vec<(Timestamp, Landing)>,
}

/// The effect of a write that lands late.
type Landing = Box<dyn FnOnce(&mut CloudState) + Send>;

/// A call as it reaches the cloud.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub kind: &'a str,
    /// The object whose attempt made the call, if that is known.
    pub by: Option<&'a ResourceId>,
    pub now: Timestamp,
}

impl CloudState {
    /// Gives `access` the state of this world's model cloud, as of now.
    pub fn with<T>(world: &World, access: impl FnOnce(&mut Self) -> T) -> T {
        let now = world.now();
        world.cloud(|state: &mut Self| {
            // Nothing can have read the cloud since they were due, so they land now as of their own time.
            while state.late.first().is_some_and(|(lands, _)| *lands <= now) {
                let (_, land) = state.late.remove(0);
                land(state);
            }
            access(state)
        })
    }

    pub(super) fn land_at(&mut self, time: Timestamp, landing: Landing) {
        debug_assert!(self.late.is_sorted_by_key(|(lands, _)| *lands));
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

    /// The object that is answerable for a write. None is, for a kind whose resources are shared.
    fn writer<'a>(&self, request: Request<'a>) -> Option<&'a ResourceId> {
        request.by.filter(|_| !self.model.traits(request.kind).is_shared)
    }

    pub(super) fn create(&mut self, request: Request<'_>, fields: Value) -> Result<Value, Failure> {
        let who = self.writer(request);
        let origin = who.map_or(Origin::Other, |who| Origin::Object(who.uid.clone()));
        let made = self.model.create(request.kind, fields, origin, request.now)?;
        if let Some(who) = who {
            self.ownership.made(who, &self.model, request.now);
        }
        Ok(made)
    }

    pub(super) fn update(&mut self, request: Request<'_>, id: &str, patch: &Value) -> Result<Value, Failure> {
        self.judge_write(request, id, Verb::Update);
        self.model.update(request.kind, id, patch, request.now)
    }

    pub(super) fn delete(&mut self, request: Request<'_>, id: &str) -> Result<(), Failure> {
        self.judge_write(request, id, Verb::Delete);
        self.model.delete(request.kind, id, request.now)
    }

    /// Judges an update or a delete before the model can refuse it, since the attempt is the fault.
    fn judge_write(&mut self, request: Request<'_>, id: &str, verb: Verb) {
        let Request { kind, now, .. } = request;
        let Some(who) = self.writer(request) else { return };
        let Some(index) = self.model.position(kind, id, now) else { return };
        let lag = self.model.traits(kind).lag;
        self.ownership.will_write(who, &mut self.model.entries[index], verb, lag, now);
    }

    /// Patches or deletes the resource with this id. If there is none, a patch makes one that is nobody's.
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

    /// Tampers with all of an object's resources of one kind, but deletes none that is in use. It tells
    /// whether anything changed.
    pub fn tamper_with_own(&mut self, uid: &str, kind: &str, patch: &Value, now: Timestamp) -> bool {
        let mut has_changed = false;
        for index in 0..self.model.entries.len() {
            let entry = &self.model.entries[index];
            if entry.kind != kind || !self.ownership.owns(uid, entry) {
                continue;
            }
            let is_refused = patch.is_null() && self.model.is_in_use(entry, now);
            if !is_refused {
                has_changed |= self.tamper_at(index, patch, now);
            }
        }
        has_changed
    }

    /// An object's resources, oldest first.
    pub fn owned_by<'a>(
        &'a self,
        uid: &'a str,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a Entry, &'a Value)> {
        self.model.live(now).filter(move |(entry, _)| self.ownership.owns(uid, entry))
    }

    /// Whether there is anything for `clear_leftovers` to remove.
    pub fn has_leftovers(&self, living: &[String], now: Timestamp) -> bool {
        self.model.live(now).any(|(entry, _)| self.ownership.is_leftover(entry, living))
    }

    /// Removes namesakes, and what no cleanup could have reached, as a person would in the end. `living` has the
    /// UIDs of the objects that exist.
    pub fn clear_leftovers(&mut self, living: &[String], now: Timestamp) {
        for entry in self.model.entries.iter_mut().filter(|entry| self.ownership.is_leftover(entry, living)) {
            entry.tamper(&Value::Null, now);
        }
    }
}
