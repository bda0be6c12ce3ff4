//! A resource whose object has gone without it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    lifecycle::{Lifecycle, Remains},
    store::ResourceId,
};

/// A resource whose object has gone without it.
///
/// Its JSON form is each value of a ConfigMap with the label [`ORPHANS`](crate::annotations::ORPHANS), so
/// its names are a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Orphan {
    /// The object that has gone.
    #[serde(flatten)]
    pub object: ResourceId,
    /// The resource's id, if the library knew it.
    pub id: Option<String>,
    /// An object of the same kind, namespace and name finds the resource again, if it has this in the
    /// annotation [`IDENTITY`](crate::annotations::IDENTITY).
    pub seed: Option<String>,
    /// How the object went: `abandoned`, `uninstalled`, `removed by force` or `not found at deletion`.
    pub how: String,
    /// When it went.
    pub since: Timestamp,
}

impl Orphan {
    /// What this object has left behind, if it has gone and may have left anything.
    pub(crate) fn of(object: &ResourceId, life: &Lifecycle) -> Option<Self> {
        let Remains { how, id, seed } = life.remains()?;
        Some(Self { object: object.clone(), id, seed, how: how.into(), since: life.updated_at })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_frozen_record_is_read_whole() {
        let frozen = include_str!("../../migrations/orphan-1.json").trim();
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<super::Orphan>(frozen).unwrap()).unwrap(),
            frozen
        );
    }
}
