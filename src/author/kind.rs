//! One managed kind, with its types erased.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{KindOptions, Reconciler, driver::Driver, options::Options, target_of};
use crate::{
    lifecycle::Target,
    status::{
        conditions::{TYPES, condition},
        patch::{Fields, fields},
    },
};

/// A kind that the operator manages, with its reconciler and its options.
pub(crate) struct Kind {
    pub target: Target,
    pub namespaced: bool,
    /// The `Default` of the author's status type, which an object's first status starts from.
    pub default_status: Fields,
    pub options: Options,
    pub driver: Arc<dyn Driver>,
}

impl Kind {
    pub fn new<R: Reconciler>(reconciler: R, options: KindOptions<R::Resource>) -> Self {
        let (target, namespaced) = target_of::<R::Resource>();
        let default_status = fields(&<R::Resource as kube::core::object::HasStatus>::Status::default());
        let options = reconciler.configure(options).options;
        Self { target, namespaced, default_status, options, driver: Arc::new(reconciler) }
    }

    /// One example of each condition that the library writes, after the author's `map_conditions`. The
    /// examples show which types the kind ends up with.
    pub fn sample_conditions(&self) -> Vec<Condition> {
        let sample =
            |condition_type| (self.options.map_condition)(condition(condition_type, true, "Sample", ""));
        TYPES.into_iter().filter_map(sample).collect()
    }
}
