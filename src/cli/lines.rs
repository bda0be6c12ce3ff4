//! Who takes turns with a resource. One that waits writes nothing, so only the others' statuses
//! show when their cause was last tried.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{cluster::Cluster, found::Found};

/// For each scope and cause, the UIDs of its members and the last failure among them.
#[derive(Default)]
pub struct Lines(BTreeMap<(String, String), (BTreeSet<String>, Timestamp)>);

fn place(found: &Found) -> Option<((String, String), Timestamp)> {
    let cause = found.checkpoint.as_ref()?.turn_by().and(found.life.as_ref()?.latest_failure())?;
    Some(((found.scope.clone(), cause.fingerprint.clone()), cause.last_seen))
}

impl Lines {
    /// Among the kinds of `found`, as far as they may be listed.
    pub async fn around(cluster: &Cluster<'_>, found: &[Found]) -> Self {
        let members = found.iter().filter(|one| place(one).is_some());
        let kinds: BTreeMap<_, _> = members.map(|one| ((&one.id.group, &one.id.kind), &one.kind)).collect();
        let mut lines = Self::default();
        for kind in kinds.into_values() {
            for other in cluster.list(kind, Default::default()).await.unwrap_or_default() {
                let Some((key, failed)) = place(&other) else { continue };
                let (members, tried) = lines.0.entry(key).or_default();
                members.insert(other.id.uid.clone());
                *tried = failed.max(*tried);
            }
        }
        lines
    }

    /// How many others it takes turns with, if any, and when one of them all last failed.
    pub fn of(&self, found: &Found) -> Option<(usize, Timestamp)> {
        let (members, tried) = self.0.get(&place(found)?.0)?;
        let others = members.len() - usize::from(members.contains(&found.id.uid));
        (others > 0).then_some((others, *tried))
    }
}
