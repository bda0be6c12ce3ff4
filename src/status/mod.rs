//! The status that an operator publishes, and the CRD that has room for it.
//!
//! A lifecycle goes out as a `Published`: `stored` writes it as the checkpoint, `conditions` says it in conditions, and
//! `patch` makes a merge patch of both. Start with `stored`, which also reads a checkpoint back. Anyone who may write
//! a status chooses what that holds, so `bounds` keeps it within `limits`.

mod bounds;
pub(crate) mod chain;
pub(crate) mod conditions;
mod crd;
pub(crate) mod limits;
pub(crate) mod patch;
pub(crate) mod published;
pub(crate) mod selector;
pub(crate) mod stored;

use std::borrow::Cow;

pub use chain::Link;
pub use crd::crd;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::lifecycle::{Lifecycle, WaitReason};
use published::Published;

/// The fields that the library writes. Use it as a resource's whole status, or flatten it into
/// your own:
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// #[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
/// struct BucketStatus {
///     url: Option<String>,
///     #[serde(flatten)]
///     rearm: kube_rearm::Status,
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "What the operator has observed.")]
#[non_exhaustive]
pub struct Status {
    /// The generation that this status is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = -1))]
    pub observed_generation: Option<i64>,
    /// Ready, with Reconciling or Stalled while it is false, and Paused.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "any_conditions")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The state, the root cause, and all else that the operator needs to carry on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifecycle: Option<Checkpoint>,
}

/// Reads the conditions that any earlier operator of the kind may have left. Many have no time or no message, and
/// an object that does not decode would get no attempt.
fn any_conditions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Condition>, D::Error> {
    let complete = |given: Value| {
        let mut whole = json!({"lastTransitionTime": "1970-01-01T00:00:00Z", "reason": "", "message": ""});
        json_patch::merge(&mut whole, &patch::fields(&given).into());
        serde_json::from_value::<Condition>(whole).ok().filter(|condition| !condition.type_.is_empty())
    };
    let given = Option::<Vec<Value>>::deserialize(deserializer)?;
    Ok(given.into_iter().flatten().filter_map(complete).collect())
}

/// The value of `status.lifecycle`.
///
/// A status that has conditions of its own needs only `lifecycle: Option<Checkpoint>`. Any JSON
/// decodes as one, so a garbled checkpoint never makes its object unreadable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Checkpoint(Value);

impl Checkpoint {
    /// The state as it was published, unless it is garbled. Of a later release's, it is what this
    /// one understands.
    pub fn lifecycle(&self) -> Option<Lifecycle> {
        self.published().map(|published| published.lifecycle)
    }

    /// What the object waits for in the end, through whatever waits between, and why that cannot be had.
    pub fn chain_end(&self) -> Option<(Link, WaitReason)> {
        self.published()?.chain.end()
    }

    fn published(&self) -> Option<Published> {
        stored::read(&self.0)
    }
}

/// Open, so that later releases can add fields without a change to anyone's CRD. Atomic, so that
/// the API server does not track an owner for each of them.
impl JsonSchema for Checkpoint {
    fn schema_name() -> Cow<'static, str> {
        "Checkpoint".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"})
    }
}

#[cfg(test)]
mod tests;
