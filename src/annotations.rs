//! The annotations that people set on a resource.

/// Any new value forces an attempt, from any state. Status echoes it as `lifecycle.retryToken`.
pub const RETRY: &str = "kube-rearm.io/retry";
/// `true` stops attempts, cleanup too, until it is removed.
pub const PAUSED: &str = "kube-rearm.io/paused";
/// This object's own resync period, such as `5m` or `never`.
pub const RESYNC_PERIOD: &str = "kube-rearm.io/resync-period";
/// `abandon` lets a deleted object go without cleanup.
pub const DELETION_POLICY: &str = "kube-rearm.io/deletion-policy";

/// The seed of the object's identity: its first UID, unless someone has pinned another.
pub const IDENTITY: &str = "kube-rearm.io/identity";

/// `observe` reads and reports, and never writes to the cloud. The default is `full`.
pub const MANAGEMENT: &str = "kube-rearm.io/management";

/// The id of an outside resource that this object is to hold.
pub const ADOPT: &str = "kube-rearm.io/adopt";

/// The operator's echo of [`ADOPT`], once it has acted on it. A backup carries both, and so
/// confirms nothing by itself.
pub const ADOPTED: &str = "kube-rearm.io/adopted";

/// On a child: its owner, for a backup that drops owner references, and a digest of what was applied,
/// so that a field which is no longer wanted counts as a difference.
pub(crate) const APPLIED: &str = "kube-rearm.io/applied";

/// What the library's own annotations and remembered values begin with.
pub(crate) const PREFIX: &str = "kube-rearm.io/";
