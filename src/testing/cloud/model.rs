//! What the model cloud holds, and how it answers. It judges nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Failure,
    lifecycle::time::{MINUTE, after, elapsed},
};

/// The field that a resource has while an operation runs on it.
pub(in crate::testing) const BUSY: &str = "busy";

type Test = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

/// How the resources of one kind behave.
#[derive(Clone, Default)]
pub(in crate::testing) struct Traits {
    pub lag: Duration,
    pub takes: Duration,
    pub quota: Option<usize>,
    pub fixed: BTreeSet<String>,
    pub in_use: Option<Test>,
    /// Fields that hold the id of another resource.
    pub references: BTreeSet<String>,
    /// How many more than one an object may have.
    pub extra: usize,
    pub is_shared: bool,
}

#[derive(Clone, PartialEq)]
pub(in crate::testing) enum Origin {
    /// Made or adopted by the object with this UID.
    Object(String),
    /// Made by a step of the schedule, to be in the way.
    Planted,
    Other,
}

pub(in crate::testing) struct Entry {
    pub kind: String,
    pub id: String,
    pub origin: Origin,
    /// From when each holds, and None once it has gone. An operation's end lies in the future.
    versions: Vec<(Timestamp, Option<Value>)>,
}

#[derive(Default)]
pub(in crate::testing) struct Model {
    pub traits: BTreeMap<String, Traits>,
    /// In the order of their making. A name that is used again has an entry for each use.
    pub entries: Vec<Entry>,
    /// How many ids are passed over.
    pub first_id: usize,
}

fn refusal(status: StatusCode, code: &str, message: String) -> Failure {
    let body = json!({"error": {"code": code, "message": message}});
    Failure::from_reply(status, &HeaderMap::new(), body.to_string())
}

fn not_found(id: &str) -> Failure {
    refusal(StatusCode::NOT_FOUND, "NotFound", format!("{id} does not exist"))
}

fn merged(mut value: Value, patch: &Value) -> Value {
    json_patch::merge(&mut value, patch);
    value
}

impl Entry {
    pub fn at(&self, time: Timestamp) -> Option<&Value> {
        self.versions.iter().rfind(|(from, _)| *from <= time)?.1.as_ref()
    }

    pub fn is_busy(&self, with: &str, now: Timestamp) -> bool {
        self.is_changing(now) && self.at(now).is_some_and(|value| value[BUSY] == with)
    }

    fn is_changing(&self, now: Timestamp) -> bool {
        self.versions.last().is_some_and(|(from, _)| *from > now)
    }

    fn begin(
        &mut self,
        verb: &str,
        during: Value,
        then: Option<Value>,
        now: Timestamp,
        takes: Duration,
    ) -> Value {
        let during = if takes.is_zero() { during } else { merged(during, &json!({BUSY: verb})) };
        self.versions.extend([(now, Some(during.clone())), (after(now, takes), then)]);
        during
    }

    /// Null deletes it. It tells whether anything changed.
    pub fn tamper(&mut self, patch: &Value, now: Timestamp) -> bool {
        let Some(old) = self.at(now).cloned() else { return false };
        let change = |value: Value| (!patch.is_null()).then(|| merged(value, patch));
        let end = self.versions.pop_if(|(from, _)| *from > now);
        self.versions.push((now, change(old.clone())));
        self.versions.extend(end.map(|(from, value)| (from, value.and_then(change))));
        self.at(now) != Some(&old)
    }
}

impl Model {
    pub fn traits(&self, kind: &str) -> Traits {
        self.traits.get(kind).cloned().unwrap_or_default()
    }

    /// How long after a write every read shows its end.
    pub fn slowness(&self) -> Duration {
        self.traits.values().map(|traits| traits.lag.saturating_add(traits.takes)).max().unwrap_or_default()
    }

    pub fn live(&self, now: Timestamp) -> impl Iterator<Item = (&Entry, &Value)> {
        self.entries.iter().filter_map(move |entry| Some((entry, entry.at(now)?)))
    }

    pub fn position(&self, kind: &str, id: &str, now: Timestamp) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.kind == kind && entry.id == id && entry.at(now).is_some())
    }

    /// As a read shows them.
    pub fn read(&self, kind: &str, now: Timestamp) -> Vec<Value> {
        let then = now.saturating_sub(self.traits(kind).lag).unwrap_or(Timestamp::MIN);
        self.live(then).filter(|(entry, _)| entry.kind == kind).map(|(_, value)| value.clone()).collect()
    }

    pub fn is_changing(&self, kind: &str, id: &str, now: Timestamp) -> bool {
        self.position(kind, id, now).is_some_and(|index| self.entries[index].is_changing(now))
    }

    /// With no operation and no refusal. None if the name is taken.
    pub fn put(&mut self, kind: &str, fields: Value, origin: Origin, now: Timestamp) -> Option<usize> {
        let chosen = || format!("id-{}", self.first_id + self.entries.len() + 1);
        let id = fields["id"].as_str().map_or_else(chosen, Into::into);
        self.position(kind, &id, now).is_none().then_some(())?;
        let versions = vec![(now, Some(merged(fields, &json!({"id": id}))))];
        self.entries.push(Entry { kind: kind.into(), id, origin, versions });
        Some(self.entries.len() - 1)
    }

    /// Not under a name that a read may still show as another's: nobody could guard against that.
    pub fn plant(&mut self, kind: &str, fields: Value, now: Timestamp) -> bool {
        let fair = self.traits(kind).lag.saturating_add(MINUTE);
        let is_recent = |entry: &Entry| entry.versions.last().is_some_and(|(at, _)| elapsed(*at, now) < fair);
        let is_shown = |entry: &Entry| entry.kind == kind && fields["id"] == entry.id && is_recent(entry);
        !self.entries.iter().any(is_shown) && self.put(kind, fields, Origin::Planted, now).is_some()
    }

    pub fn create(
        &mut self,
        kind: &str,
        fields: Value,
        origin: Origin,
        now: Timestamp,
    ) -> Result<Value, Failure> {
        let (traits, name) = (self.traits(kind), fields["id"].as_str().unwrap_or_default().to_owned());
        if !fields.is_object() || !(fields["id"].is_null() || fields["id"].is_string()) {
            return Err(Failure::invalid("a resource is a JSON object, and any `id` in it is a string"));
        }
        self.check_references(&traits, &fields, now)?;
        let count = self.live(now).filter(|(entry, _)| entry.kind == kind).count();
        if traits.quota.is_some_and(|quota| count >= quota) && self.position(kind, &name, now).is_none() {
            return Err(refusal(
                StatusCode::FORBIDDEN,
                "QuotaExceeded",
                format!("the quota of {count} is used up"),
            ));
        }
        let taken = || refusal(StatusCode::CONFLICT, "AlreadyExists", format!("{name} already exists"));
        let index = self.put(kind, fields, origin, now).ok_or_else(taken)?;
        let made = self.entries[index].at(now).cloned().unwrap_or_default();
        Ok(self.entries[index].begin("creating", made.clone(), Some(made), now, traits.takes))
    }

    pub fn update(&mut self, kind: &str, id: &str, patch: &Value, now: Timestamp) -> Result<Value, Failure> {
        let (traits, (index, old)) = (self.traits(kind), self.idle(kind, id, now)?);
        let new = merged(old.clone(), patch);
        let mut fixed = traits.fixed.iter().map(String::as_str).chain(["id"]);
        if let Some(field) = fixed.find(|field| old[field] != new[field]) {
            let message = format!("{field} cannot be changed");
            return Err(refusal(StatusCode::BAD_REQUEST, "InvalidParameterValue", message));
        }
        self.check_references(&traits, patch, now)?;
        let during = if traits.takes.is_zero() { new.clone() } else { old };
        Ok(self.entries[index].begin("updating", during, Some(new), now, traits.takes))
    }

    pub fn delete(&mut self, kind: &str, id: &str, now: Timestamp) -> Result<(), Failure> {
        if self.position(kind, id, now).is_some_and(|index| self.entries[index].is_busy("deleting", now)) {
            return Ok(());
        }
        let (takes, (index, old)) = (self.traits(kind).takes, self.idle(kind, id, now)?);
        if self.is_in_use(&self.entries[index], now) {
            return Err(refusal(StatusCode::CONFLICT, "InUse", format!("{id} is in use")));
        }
        self.entries[index].begin("deleting", old, None, now, takes);
        Ok(())
    }

    pub fn is_in_use(&self, entry: &Entry, now: Timestamp) -> bool {
        let refers = |(other, value): (&Entry, &Value)| {
            self.traits(&other.kind).references.iter().any(|field| value[field] == entry.id)
        };
        self.traits(&entry.kind).in_use.zip(entry.at(now)).is_some_and(|(test, value)| test(value))
            || self.live(now).any(refers)
    }

    fn idle(&self, kind: &str, id: &str, now: Timestamp) -> Result<(usize, Value), Failure> {
        let index = self.position(kind, id, now).ok_or_else(|| not_found(id))?;
        if self.entries[index].is_changing(now) {
            let message = format!("another operation on {id} is in progress");
            return Err(refusal(StatusCode::CONFLICT, "OperationInProgress", message));
        }
        Ok((index, self.entries[index].at(now).cloned().unwrap_or_default()))
    }

    fn check_references(&self, traits: &Traits, fields: &Value, now: Timestamp) -> Result<(), Failure> {
        let mut ids = traits.references.iter().filter_map(|field| fields[field].as_str());
        let is_missing = |id: &&str| self.live(now).all(|(entry, _)| entry.id != *id);
        ids.find(is_missing).map_or(Ok(()), |id| Err(not_found(id)))
    }
}
