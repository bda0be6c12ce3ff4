//! What an operator says in `status.lifecycle`.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::{chain::Chain, limits::MAX_ID};
use crate::{
    lifecycle::{Lifecycle, Origin, time::elapsed},
    store::ResourceId,
    text::{clean, digest},
};

/// How far the operator's clock may be behind the API server's.
const SKEW: Duration = Duration::from_secs(5);

/// A checkpoint, decoded.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Published {
    pub lifecycle: Lifecycle,
    /// The id of the store whose log it is the end of.
    pub store: String,
    /// The object that it was written for. Format 1 names none.
    pub uid: Option<String>,
    /// Of that object's kind, namespace and name. It tells a restored backup from a copy under another name.
    pub name_digest: Option<String>,
    pub chain: Chain,
    /// Until when the resource's scope is throttled.
    pub scope_held_until: Option<Timestamp>,
    /// When the resource is tried at the latest, if it takes turns with others that fail as it does.
    pub turn_by: Option<Timestamp>,
    /// Where its history is served: `pod/NAMESPACE/NAME:PORT`, or `lease/NAMESPACE/NAME` for a
    /// Lease whose `kube-rearm.io/history` annotation names the leader's pod.
    pub operator: Option<String>,
}

pub(crate) fn name_digest(id: &ResourceId) -> String {
    let namespace = id.namespace.as_deref().unwrap_or_default();
    format!("{:016x}", digest([&id.group, &id.kind, namespace, &id.name]))
}

/// Who wrote a checkpoint, and for what, without the cost of reading it all.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Stamp {
    pub origin: Option<Origin>,
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub spec_version: u64,
}

impl Stamp {
    /// `status` is JSON text, of which the rest is skipped.
    pub fn of(status: &str) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            lifecycle: Checkpoint,
        }
        /// Its fields take any JSON, so that a garbled one hides no other.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Checkpoint {
            store: Value,
            sequence: Value,
            uid: Value,
            generation: Value,
            spec_version: Value,
        }
        let Ok(Status { lifecycle: checkpoint }) = serde_json::from_str(status) else {
            return Self::default();
        };
        let origin = checkpoint.store.as_str().zip(checkpoint.sequence.as_u64());
        Self {
            origin: origin.map(|(store, sequence)| Origin { store: clean(store, MAX_ID), sequence }),
            uid: checkpoint.uid.as_str().map(Into::into),
            generation: checkpoint.generation.as_i64(),
            spec_version: checkpoint.spec_version.as_u64().unwrap_or(0),
        }
    }
}

impl Published {
    pub fn origin(&self) -> Origin {
        Origin { store: self.store.clone(), sequence: self.lifecycle.sequence }
    }

    /// False where it came with a backup or a copy of another object.
    pub fn is_about(&self, object: &ObjectMeta) -> bool {
        if let Some(uid) = &self.uid {
            return object.uid.as_ref() == Some(uid);
        }
        // Format 1 names no object, but it cannot be about one that was made after it was written.
        let created = object.creation_timestamp.as_ref();
        created.is_none_or(|created| elapsed(self.lifecycle.updated_at, created.0) <= SKEW)
    }
}
