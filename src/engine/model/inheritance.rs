//! When an object is presumed to have inherited an outside resource.

use crate::author::Options;

/// Whether an object of this kind counts as inherited as soon as it has an earlier object's seed or status.
///
/// A plain reconciler cannot say whether it has found the earlier object's resource, so where that resource
/// holds data, the engine presumes that it has. The managed layer finds out by itself whose a resource is.
pub(in crate::engine) fn is_presumed(options: &Options) -> bool {
    let is_plain = !options.has_outside_resource;
    is_plain && options.holds_data()
}
