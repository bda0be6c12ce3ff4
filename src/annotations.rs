//! The annotations that people set on a resource.

/// Any new value forces an attempt, from any state. Status echoes it as `lifecycle.retryToken`.
pub const RETRY: &str = "kube-rearm.io/retry";
/// `true` stops attempts, cleanup too, until it is removed.
pub const PAUSED: &str = "kube-rearm.io/paused";
/// This object's own resync period, such as `5m` or `never`.
pub const RESYNC_PERIOD: &str = "kube-rearm.io/resync-period";
/// What a deletion does: `delete`, the default, runs cleanup unless it looks like an accident, `always`
/// runs it even then, `confirm` waits for approval, and `abandon` lets the object go without it.
pub const DELETION_POLICY: &str = "kube-rearm.io/deletion-policy";

/// The seed of the object's identity: its first UID, unless someone has pinned another.
pub const IDENTITY: &str = "kube-rearm.io/identity";

/// `observe` takes no action, and `approve` takes none until it is approved. The default is `full`.
pub const MANAGEMENT: &str = "kube-rearm.io/management";

/// The [code](crate::plan::Plan::code) of the plan that may run.
pub const APPROVE: &str = "kube-rearm.io/approve";

/// The id of an outside resource that this object is to hold.
pub const ADOPT: &str = "kube-rearm.io/adopt";

/// The operator's echo of [`ADOPT`], once it has acted on it. A backup carries both, and so
/// confirms nothing by itself.
pub const ADOPTED: &str = "kube-rearm.io/adopted";

/// The label of the ConfigMaps that hold the records of [orphans](crate::query::Orphan).
pub const ORPHANS: &str = "kube-rearm.io/orphans";

/// On a child: its owner, for a backup that drops owner references, and a digest of what was applied,
/// so that a field which is no longer wanted counts as a difference.
#[cfg(feature = "operator")]
pub(crate) const APPLIED: &str = "kube-rearm.io/applied";

/// On the operator's own copy of an object of which a part could not be read: why. It is never written.
#[cfg(feature = "operator")]
pub(crate) const UNREADABLE: &str = "kube-rearm.io/unreadable";

/// A remembered value of a plain reconciler's object, while nobody has confirmed that what an earlier
/// object made is its own. It holds the object's UID, which [`ADOPT`] must then name.
pub(crate) const INHERITED: &str = "kube-rearm.io/inherited";

/// A remembered value of an object that has taken an orphan's seed, until that orphan's record is
/// deleted. It holds the orphan's id, if that is known.
#[cfg(feature = "operator")]
pub(crate) const ORPHAN: &str = "kube-rearm.io/orphan";

/// What the library's own annotations and remembered values begin with.
pub(crate) const PREFIX: &str = "kube-rearm.io/";
