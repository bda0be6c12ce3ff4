//! Steer one object by setting these annotations on it, by hand or with `kubectl rearm`.
//!
//! The operator writes a few of them itself, and each of those says so.

/// Set this to any new value to force an attempt, from any state. Status echoes the value as
/// `lifecycle.retryToken`.
pub const RETRY: &str = "kube-rearm.io/retry";
/// Set this to `true` to stop attempts on the object, cleanup too, until you remove it.
pub const PAUSED: &str = "kube-rearm.io/paused";
/// Set this to give the object a resync period of its own, such as `5m` or `never`.
pub const RESYNC_PERIOD: &str = "kube-rearm.io/resync-period";
/// Set this to choose what deleting the object does.
///
/// - `delete`, the default, runs cleanup unless the deletion looks like an accident.
/// - `always` runs cleanup even then.
/// - `confirm` waits for an approval.
/// - `abandon` removes the finalizer with no cleanup, and keeps the outside resource.
pub const DELETION_POLICY: &str = "kube-rearm.io/deletion-policy";

/// Set this on a new object to choose the seed of its identity. Otherwise the operator writes the object's
/// first UID here.
pub const IDENTITY: &str = "kube-rearm.io/identity";

/// Set this to limit what the operator does for the object.
///
/// - `full`, the default, holds back only the actions that look like an accident.
/// - `approve` takes no action until it is approved.
/// - `observe` takes no action at all.
pub const MANAGEMENT: &str = "kube-rearm.io/management";

/// Set this to a plan's [code](crate::plan::Plan::code) to let that plan run.
pub const APPROVE: &str = "kube-rearm.io/approve";

/// Set this to the id of an outside resource to make that resource the object's own.
pub const ADOPT: &str = "kube-rearm.io/adopt";

/// Read this to see that the operator has acted on [`ADOPT`], since it then echoes the id here. A backup
/// carries both annotations, and so confirms nothing by itself.
#[cfg(feature = "operator")]
pub(crate) const ADOPTED: &str = "kube-rearm.io/adopted";

/// Select by this label to find the ConfigMaps in which the operator records [orphans](crate::query::Orphan).
pub const ORPHANS: &str = "kube-rearm.io/orphans";

/// The annotation on a child that names its owner, for a backup that drops owner references. It also has a
/// digest of what was applied, so that a field which is no longer wanted counts as a difference.
#[cfg(feature = "operator")]
pub(crate) const APPLIED: &str = "kube-rearm.io/applied";

/// The annotation that names the owner of a child which has no owner reference.
#[cfg(feature = "operator")]
pub(crate) const OWNER: &str = "kube-rearm.io/owner";

/// kubectl's copy of the object as it was last applied. On a Secret it repeats the values.
#[cfg(feature = "operator")]
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The annotation that says why a part of an object could not be read. It is only on the operator's own copy,
/// and is never written to the cluster.
#[cfg(feature = "operator")]
pub(crate) const UNREADABLE: &str = "kube-rearm.io/unreadable";

/// The key of a remembered value that a plain reconciler's object has until someone confirms that what an
/// earlier object made is its own. The value is the object's UID, which [`ADOPT`] must then name.
pub(crate) const INHERITED: &str = "kube-rearm.io/inherited";

/// The key of a remembered value that an object has from taking an orphan's seed until that orphan's record
/// is deleted. The value is the orphan's id, if that is known.
#[cfg(feature = "operator")]
pub(crate) const ORPHAN: &str = "kube-rearm.io/orphan";

/// What the library's own annotations and remembered values begin with.
pub(crate) const PREFIX: &str = "kube-rearm.io/";
