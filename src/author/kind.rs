//! One managed kind, with its types erased.

use std::{
    any::TypeId,
    sync::{Arc, OnceLock},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::object::HasStatus;

use super::{
    KindOptions, Reconciler, Upkeep, driver::Driver, foreign::NoStatus, options::Options, target_of,
};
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
    /// The reconciler's resource is a `Foreign`, which is valid only with a name.
    pub is_wrapped: bool,
    /// The `Default` of the author's status type, which an object's first status starts from.
    pub default_status: Fields,
    pub options: Options,
    pub driver: Arc<dyn Driver>,
    pub upkeep: Option<Box<dyn Upkeep>>,
    condition_types: OnceLock<Vec<String>>,
}

impl Kind {
    pub fn new<R: Reconciler>(reconciler: R, options: KindOptions<R::Resource>) -> Self {
        let (target, namespaced) = target_of::<R::Resource>();
        let default_status = fields(&<R::Resource as HasStatus>::Status::default());
        let is_wrapped = TypeId::of::<<R::Resource as HasStatus>::Status>() == TypeId::of::<NoStatus>();
        let KindOptions { options, upkeep, .. } = reconciler.configure(options);
        Self {
            target,
            namespaced,
            is_wrapped,
            default_status,
            options,
            driver: Arc::new(reconciler),
            upkeep,
            condition_types: OnceLock::new(),
        }
    }

    /// The types of the [sample conditions](Self::sample_conditions).
    pub fn condition_types(&self) -> &[String] {
        self.condition_types
            .get_or_init(|| self.sample_conditions().into_iter().map(|sample| sample.type_).collect())
    }

    /// One example of each condition that the library writes, after the author's `map_conditions`. The
    /// examples show which types the kind ends up with.
    pub fn sample_conditions(&self) -> Vec<Condition> {
        let sample =
            |condition_type| (self.options.map_condition)(condition(condition_type, true, "Sample", ""));
        TYPES.into_iter().filter_map(sample).collect()
    }
}
