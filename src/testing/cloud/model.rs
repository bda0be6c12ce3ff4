//! What is in the model cloud, and how it answers. It judges nothing.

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
    /// How far in the past a read is.
    pub lag: Duration,
    /// How long a write takes.
    pub operation_time: Duration,
    pub quota: Option<usize>,
    /// The fields that cannot change.
    pub fixed: BTreeSet<String>,
    pub in_use: Option<Test>,
    /// The fields that have the id of another resource.
    pub references: BTreeSet<String>,
    /// How many more than one an object may have.
    pub extra_per_object: usize,
    pub is_shared: bool,
}

/// Where a resource came from.
#[derive(Clone, PartialEq)]
pub(in crate::testing) enum Origin {
    /// Made or adopted by the object with this UID.
    Object(String),
    /// Made by a step of the schedule, to be in the way.
    Planted,
    /// Made by hand, by no known attempt, or as one of a shared kind.
    Other,
}

/// One resource, with its whole history, since a read that lags shows the past.
pub(in crate::testing) struct Entry {
    pub kind: String,
    pub id: String,
    pub origin: Origin,
    /// Each value and when it began, and None once the resource has gone. While an operation runs, the last
    /// lies in the future.
    versions: Vec<(Timestamp, Option<Value>)>,
}

#[derive(Default)]
pub(in crate::testing) struct Model {
    pub traits: BTreeMap<String, Traits>,
    /// Every resource there has been, oldest first. A name that is used again has an entry for each use.
    pub entries: Vec<Entry>,
    /// How many ids are passed over before the first that the cloud chooses.
    pub id_offset: usize,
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
    /// The resource as it is at this time, if it exists then.
    pub fn at(&self, time: Timestamp) -> Option<&Value> {
        self.versions.iter().rfind(|(from, _)| *from <= time)?.1.as_ref()
    }

    /// Whether this operation runs on the resource: `creating`, `updating` or `deleting`.
    pub fn is_busy(&self, operation: &str, now: Timestamp) -> bool {
        self.is_changing(now) && self.at(now).is_some_and(|value| value[BUSY] == operation)
    }

    fn is_changing(&self, now: Timestamp) -> bool {
        self.versions.last().is_some_and(|(from, _)| *from > now)
    }

    /// Begins an operation, and gives the resource as it is meanwhile. It is `then` once `takes` has passed.
    fn begin(
        &mut self,
        operation: &str,
        during: Value,
        then: Option<Value>,
        now: Timestamp,
        takes: Duration,
    ) -> Value {
        debug_assert!(!self.is_changing(now), "only one operation runs at a time");
        let during = if takes.is_zero() { during } else { merged(during, &json!({BUSY: operation})) };
        self.versions.extend([(now, Some(during.clone())), (after(now, takes), then)]);
        during
    }

    /// Patches the resource at once, or with null deletes it. It tells whether anything changed.
    pub fn tamper(&mut self, patch: &Value, now: Timestamp) -> bool {
        let Some(old) = self.at(now).cloned() else { return false };
        let change = |value: Value| (!patch.is_null()).then(|| merged(value, patch));
        // The end of a running operation gets the same change, or it would undo this one.
        let end = self.versions.pop_if(|(from, _)| *from > now);
        self.versions.push((now, change(old.clone())));
        if let Some((from, value)) = end {
            self.versions.push((from, value.and_then(change)));
        }
        self.at(now) != Some(&old)
    }
}

impl Model {
    pub fn traits(&self, kind: &str) -> Traits {
        self.traits.get(kind).cloned().unwrap_or_default()
    }

    /// How long after a write every read shows its end.
    pub fn settling_time(&self) -> Duration {
        self.traits
            .values()
            .map(|traits| traits.lag.saturating_add(traits.operation_time))
            .max()
            .unwrap_or_default()
    }

    /// The resources that exist at this time, oldest first.
    pub fn live(&self, now: Timestamp) -> impl Iterator<Item = (&Entry, &Value)> {
        self.entries.iter().filter_map(move |entry| Some((entry, entry.at(now)?)))
    }

    /// The index in `entries` of the resource that has this id now.
    pub fn position(&self, kind: &str, id: &str, now: Timestamp) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.kind == kind && entry.id == id && entry.at(now).is_some())
    }

    /// The resources of a kind that pass `test`, as a read shows them.
    pub fn read(&self, kind: &str, test: impl Fn(&Value) -> bool, now: Timestamp) -> Vec<Value> {
        let then = now.saturating_sub(self.traits(kind).lag).unwrap_or(Timestamp::MIN);
        let found = self.live(then).filter(|(entry, value)| entry.kind == kind && test(value));
        found.map(|(_, value)| value.clone()).collect()
    }

    pub fn is_changing(&self, kind: &str, id: &str, now: Timestamp) -> bool {
        self.position(kind, id, now).is_some_and(|index| self.entries[index].is_changing(now))
    }

    /// Adds a resource with no operation and no checks, and gives its index. None if the name is taken.
    pub fn put(&mut self, kind: &str, fields: Value, origin: Origin, now: Timestamp) -> Option<usize> {
        let chosen = || format!("id-{}", self.id_offset + self.entries.len() + 1);
        let id = fields["id"].as_str().map_or_else(chosen, Into::into);
        if self.position(kind, &id, now).is_some() {
            return None;
        }
        let versions = vec![(now, Some(merged(fields, &json!({"id": id}))))];
        self.entries.push(Entry { kind: kind.into(), id, origin, versions });
        Some(self.entries.len() - 1)
    }

    /// Adds someone else's resource, and tells whether it could.
    pub fn plant(&mut self, kind: &str, fields: Value, now: Timestamp) -> bool {
        // A read may still show a name that has just come free as its last owner's. Nobody could guard against that.
        let grace = self.traits(kind).lag.saturating_add(MINUTE);
        let is_recent =
            |entry: &Entry| entry.versions.last().is_some_and(|(at, _)| elapsed(*at, now) < grace);
        let has_the_name = |entry: &Entry| entry.kind == kind && fields["id"] == entry.id;
        if self.entries.iter().any(|entry| has_the_name(entry) && is_recent(entry)) {
            return false;
        }
        self.put(kind, fields, Origin::Planted, now).is_some()
    }

    pub fn create(
        &mut self,
        kind: &str,
        fields: Value,
        origin: Origin,
        now: Timestamp,
    ) -> Result<Value, Failure> {
        let traits = self.traits(kind);
        let name = fields["id"].as_str().unwrap_or_default().to_owned();
        let has_valid_id = fields["id"].is_null() || fields["id"].is_string();
        if !fields.is_object() || !has_valid_id {
            return Err(Failure::invalid("a resource is a JSON object, and any `id` in it is a string"));
        }
        self.check_references(&traits, &fields, now)?;
        let count = self.live(now).filter(|(entry, _)| entry.kind == kind).count();
        let is_full = traits.quota.is_some_and(|quota| count >= quota);
        // A name that is taken is refused as such, even when the quota is used up.
        if is_full && self.position(kind, &name, now).is_none() {
            return Err(refusal(
                StatusCode::FORBIDDEN,
                "QuotaExceeded",
                format!("the quota of {count} is used up"),
            ));
        }
        let taken = || refusal(StatusCode::CONFLICT, "AlreadyExists", format!("{name} already exists"));
        let index = self.put(kind, fields, origin, now).ok_or_else(taken)?;
        let made = self.entries[index].at(now).cloned().unwrap_or_default();
        Ok(self.entries[index].begin("creating", made.clone(), Some(made), now, traits.operation_time))
    }

    pub fn update(&mut self, kind: &str, id: &str, patch: &Value, now: Timestamp) -> Result<Value, Failure> {
        let traits = self.traits(kind);
        let (index, old) = self.idle(kind, id, now)?;
        let new = merged(old.clone(), patch);
        let mut fixed = traits.fixed.iter().map(String::as_str).chain(["id"]);
        if let Some(field) = fixed.find(|field| old[field] != new[field]) {
            let message = format!("{field} cannot be changed");
            return Err(refusal(StatusCode::BAD_REQUEST, "InvalidParameterValue", message));
        }
        self.check_references(&traits, patch, now)?;
        // The old fields show until the operation ends.
        let during = if traits.operation_time.is_zero() { new.clone() } else { old };
        Ok(self.entries[index].begin("updating", during, Some(new), now, traits.operation_time))
    }

    pub fn delete(&mut self, kind: &str, id: &str, now: Timestamp) -> Result<(), Failure> {
        // A delete may be repeated while it runs.
        if self.position(kind, id, now).is_some_and(|index| self.entries[index].is_busy("deleting", now)) {
            return Ok(());
        }
        let takes = self.traits(kind).operation_time;
        let (index, old) = self.idle(kind, id, now)?;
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
        let passes_authors_test = match (self.traits(&entry.kind).in_use, entry.at(now)) {
            (Some(test), Some(value)) => test(value),
            _ => false,
        };
        passes_authors_test || self.live(now).any(refers)
    }

    /// The index and the value of a resource that exists, and on which no operation runs.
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
        match ids.find(is_missing) {
            Some(id) => Err(not_found(id)),
            None => Ok(()),
        }
    }
}
