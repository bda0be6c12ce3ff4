//! A cloud for fakes to be built on. It knows who made what, so it can judge promise 8.

use std::{collections::BTreeMap, fmt, time::Duration};

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    World,
    ledger::{Caller, Lineage},
};
use crate::{Attempt, Failure, lifecycle::time::elapsed};

/// A cloud of JSON objects, each with an `id`. Every call is a [`World::call`], so faults strike it.
///
/// [`Simulator::check_promises`](super::Simulator::check_promises) holds whatever uses it to promise
/// 8: no object makes a second resource, none is let go while its resource is there, and none
/// changes or deletes another's.
#[derive(Clone)]
pub struct Cloud(World);

#[derive(Default)]
pub(super) struct Model {
    /// Each version of each resource. None is a deletion.
    versions: BTreeMap<String, Vec<(Timestamp, Option<Value>)>>,
    lag: Duration,
    /// Who has each resource that exists, with the UID that made or adopted it.
    pub owners: BTreeMap<String, (Lineage, String)>,
    pub broken: Option<(&'static str, String)>,
    /// Not yet checked against what the operator has said.
    pub left: Vec<Left>,
}

/// A resource that was there when its object was let go.
pub(super) struct Left {
    pub id: String,
    pub uid: String,
    pub by: String,
}

fn refusal(status: StatusCode, code: &str, message: String) -> Failure {
    let body = json!({"error": {"code": code, "message": message}});
    Failure::from_reply(status, &HeaderMap::new(), body.to_string())
}

impl Model {
    fn current(&self, id: &str) -> Option<&Value> {
        self.versions.get(id)?.last()?.1.as_ref()
    }

    fn existing(&self, id: &str) -> Result<Value, Failure> {
        self.current(id)
            .cloned()
            .ok_or_else(|| refusal(StatusCode::NOT_FOUND, "NotFound", format!("{id} does not exist")))
    }

    fn put(&mut self, id: &str, value: Option<Value>, now: Timestamp) {
        if value.is_none() {
            self.owners.remove(id);
        }
        self.versions.entry(id.into()).or_default().push((now, value));
    }

    fn make(&mut self, mut fields: Value, now: Timestamp) -> Result<Value, Failure> {
        let id = fields["id"].as_str().map_or(format!("id-{}", self.versions.len() + 1), Into::into);
        if self.current(&id).is_some() {
            return Err(refusal(StatusCode::CONFLICT, "AlreadyExists", format!("{id} already exists")));
        }
        json_patch::merge(&mut fields, &json!({"id": id}));
        self.put(&id, Some(fields.clone()), now);
        Ok(fields)
    }

    fn change(&mut self, id: &str, patch: &Value, now: Timestamp) -> Result<Value, Failure> {
        let mut value = self.existing(id)?;
        json_patch::merge(&mut value, patch);
        self.put(id, Some(value.clone()), now);
        Ok(value)
    }

    pub fn let_go(&mut self, object: &Caller) {
        let own =
            self.owners.iter().filter(|(_, (lineage, _))| *lineage == object.lineage && !object.is_shared);
        self.left.extend(own.map(|(id, _)| Left {
            id: id.clone(),
            uid: object.uid.clone(),
            by: object.name.clone(),
        }));
    }

    /// Takes note of a write on what exists.
    fn touch(&mut self, id: &str, caller: &Caller, deletes: bool) {
        let is_named = caller.adopts.as_deref().is_some_and(|named| named.eq_ignore_ascii_case(id));
        let broken = match self.owners.get(id) {
            None if is_named => {
                self.owners.insert(id.into(), (caller.lineage.clone(), caller.uid.clone()));
                None
            }
            Some((lineage, uid)) if *lineage == caller.lineage => {
                let may_delete = is_named || [uid, lineage].contains(&&caller.uid);
                (deletes && !may_delete).then_some("deleted an inherited resource that nobody had confirmed")
            }
            _ => Some("wrote to a resource that is not its own"),
        };
        if let Some(what) = broken.filter(|_| self.current(id).is_some()) {
            self.broken
                .get_or_insert(("nothing foreign is touched", format!("{} {what}: {id}", caller.name)));
        }
    }
}

impl Cloud {
    /// The one in this world.
    pub fn of(world: &World) -> Self {
        Self(world.clone())
    }

    /// From now on, a read shows the cloud as it was this long before.
    pub fn lag_reads(&self, lag: Duration) {
        self.0.cloud(|model: &mut Model| model.lag = lag);
    }

    /// Makes a resource. An `id` among the fields is a name that only one can have, and without one
    /// the cloud chooses.
    pub async fn create(&self, attempt: &Attempt, fields: Value) -> Result<Value, Failure> {
        let caller = self.0.ledger.lock().caller(&attempt.id);
        let create = |model: &mut Model| {
            let made = model.make(fields, self.0.now())?;
            let id = made["id"].as_str().unwrap_or_default();
            let first = model.owners.iter().find(|(_, (lineage, _))| *lineage == caller.lineage);
            if let Some((first, _)) = first.filter(|_| !caller.is_shared) {
                let detail = format!("{} made {id}, and had {first} already", caller.name);
                model.broken.get_or_insert(("nothing is made twice", detail));
            }
            model.owners.insert(id.into(), (caller.lineage, caller.uid));
            Ok(made)
        };
        self.0.call(create).await
    }

    /// The first resource that passes `test`, as a read shows it.
    pub async fn find(&self, test: impl Fn(&Value) -> bool) -> Result<Option<Value>, Failure> {
        Ok(self.list().await?.into_iter().find(test))
    }

    /// Every resource, as a read shows it.
    pub async fn list(&self) -> Result<Vec<Value>, Failure> {
        let list = |model: &mut Model| {
            let shown = |versions: &Vec<(Timestamp, Option<Value>)>| {
                versions.iter().rfind(|(at, _)| elapsed(*at, self.0.now()) >= model.lag)?.1.clone()
            };
            Ok(model.versions.values().filter_map(shown).collect())
        };
        self.0.call(list).await
    }

    /// Changes a resource by a JSON merge patch.
    pub async fn update(&self, attempt: &Attempt, id: &str, patch: Value) -> Result<Value, Failure> {
        let caller = self.0.ledger.lock().caller(&attempt.id);
        let update = |model: &mut Model| {
            model.existing(id)?;
            model.touch(id, &caller, false);
            model.change(id, &patch, self.0.now())
        };
        self.0.call(update).await
    }

    /// Deletes a resource.
    pub async fn delete(&self, attempt: &Attempt, id: &str) -> Result<(), Failure> {
        let caller = self.0.ledger.lock().caller(&attempt.id);
        let delete = |model: &mut Model| {
            model.existing(id)?;
            model.touch(id, &caller, true);
            model.put(id, None, self.0.now());
            Ok(())
        };
        self.0.call(delete).await
    }

    /// What is really there, with no call.
    pub fn contents(&self) -> Vec<Value> {
        self.0.cloud(|model: &mut Model| {
            model.versions.keys().filter_map(|id| model.current(id).cloned()).collect()
        })
    }

    /// As someone in the cloud's console: patches the resource with this id, or makes one that is
    /// nobody's. Null deletes it.
    pub fn tamper(&self, id: &str, mut patch: Value) {
        let now = self.0.now();
        self.0.cloud(|model: &mut Model| {
            if patch.is_null() {
                model.put(id, None, now);
            } else if model.change(id, &patch, now).is_err() {
                json_patch::merge(&mut patch, &json!({"id": id}));
                model.make(patch, now).ok();
            }
        });
    }
}

impl fmt::Debug for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cloud").finish_non_exhaustive()
    }
}
