//! What an attempt read and did. These types are in the log as JSON, so their names are a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;

/// The field that marks an edge to a child: an applied child is watched for it, and no plain read is.
pub(crate) const OWNERS: &str = "metadata.ownerReferences";

/// What an attempt read and did, whatever its outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Report {
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: Inputs,
    /// The named steps that succeeded. A cause that came from one of them is cured.
    #[serde(skip_serializing_if = "is_default")]
    pub passed: Vec<String>,
    /// Remembered keys that end with this outcome, so that a crash cannot part the two.
    #[serde(skip_serializing_if = "is_default")]
    pub forgotten: Vec<String>,
    /// The author's status changed. The log does not contain that status.
    #[serde(skip_serializing_if = "is_default")]
    pub status_changed: bool,
    /// The object had the operator's finalizer.
    #[serde(skip_serializing_if = "is_default")]
    pub finalizer: bool,
}

/// The versions of all that an attempt could see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Inputs {
    #[serde(skip_serializing_if = "is_default")]
    pub edges: Vec<Edge>,
    /// A digest of its own spec, or 0 where that is not known for the present generation.
    #[serde(skip_serializing_if = "is_default")]
    pub spec_version: u64,
    /// A digest of its own labels and annotations.
    #[serde(skip_serializing_if = "is_default")]
    pub metadata_version: u64,
    /// A digest of the objects that it owns or watches.
    #[serde(skip_serializing_if = "is_default")]
    pub related_version: u64,
    /// The scope that the attempt ran in.
    #[serde(skip_serializing_if = "is_default")]
    pub scope: String,
}

/// One object, or with a selector all that match it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Target {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// A Kubernetes `LabelSelector`, as JSON.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: Option<String>,
}

/// One read that an attempt made, with the version that it found. Another version re-arms the reader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Edge {
    #[serde(flatten)]
    pub target: Target,
    /// The fields of the target whose changes count as a new version too.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Vec<String>,
    /// The attempt needs the target to be Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    pub version: u64,
}

impl Edge {
    /// Whether it is to a child that the attempt has applied.
    pub fn is_child(&self) -> bool {
        self.fields.iter().any(|field| field == OWNERS)
    }

    /// Whether it is the same read, whatever version that found.
    pub fn is_same_read(&self, other: &Self) -> bool {
        (&self.target, &self.fields, self.required) == (&other.target, &other.fields, other.required)
    }
}

impl Inputs {
    /// The version of each input but the spec.
    pub fn versions_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        let of_edges = self.edges.iter_mut().map(|edge| &mut edge.version);
        [&mut self.metadata_version, &mut self.related_version].into_iter().chain(of_edges)
    }

    /// The same versions, in the same order.
    pub fn versions(&self) -> impl Iterator<Item = u64> {
        [self.metadata_version, self.related_version]
            .into_iter()
            .chain(self.edges.iter().map(|edge| edge.version))
    }

    /// Whether these inputs have the same read as `edge`, with another version.
    pub fn has_other_version(&self, edge: &Edge) -> bool {
        self.edges.iter().any(|known| known.is_same_read(edge) && known.version != edge.version)
    }
}

impl Target {
    /// `namespace/name`, or the name alone.
    pub fn path(&self) -> String {
        let name = self.name.as_deref().unwrap_or("*");
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{name}"),
            None => name.into(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.path())
    }
}
