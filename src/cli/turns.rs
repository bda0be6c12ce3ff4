//! Who takes turns with a resource. Resources that fail with one cause in one scope are tried in turn.
//! One that waits writes nothing, so only the others' statuses show when their cause was last tried.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{cluster::Cluster, found::Found};
use crate::Cause;

/// The groups of resources that take turns.
#[derive(Default)]
pub struct Turns(BTreeMap<Key, Group>);

/// What the members of a group have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    scope: String,
    fingerprint: String,
}

#[derive(Default)]
struct Group {
    uids: BTreeSet<String>,
    /// The latest failure of any member.
    last_tried: Timestamp,
}

/// The key of the group in which `found` takes turns, and the failure that puts it there.
fn membership(found: &Found) -> Option<(Key, &Cause)> {
    // Only one that takes turns has a time for its turn.
    found.surroundings().turn_by?;
    let life = found.life.as_ref()?;
    let cause = life.latest_failure()?;
    Some((Key { scope: life.inputs.scope.clone(), fingerprint: cause.fingerprint.clone() }, cause))
}

impl Turns {
    /// Lists the kinds of those in `found` that take turns. A kind that cannot be listed is left out.
    pub async fn around(cluster: &Cluster<'_>, found: &[Found]) -> Self {
        let members = found.iter().filter(|one| membership(one).is_some());
        let kinds: BTreeMap<_, _> = members.map(|one| ((&one.id.group, &one.id.kind), &one.kind)).collect();
        let mut turns = Self::default();
        for kind in kinds.into_values() {
            for other in cluster.list(kind, Default::default()).await.unwrap_or_default() {
                let Some((key, cause)) = membership(&other) else { continue };
                let group = turns.0.entry(key).or_default();
                group.uids.insert(other.id.uid.clone());
                group.last_tried = group.last_tried.max(cause.last_seen);
            }
        }
        turns
    }

    /// How many others `found` takes turns with, if any, and when a member of its group last failed.
    pub fn of(&self, found: &Found) -> Option<(usize, Timestamp)> {
        let (key, _) = membership(found)?;
        let group = self.0.get(&key)?;
        let others = group.uids.iter().filter(|uid| **uid != found.id.uid).count();
        (others > 0).then_some((others, group.last_tried))
    }
}
