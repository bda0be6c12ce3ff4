//! One managed kind, with its types erased.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{KindOptions, Reconciler, options::Options, reconciler::Driver, target_of};
use crate::{
    lifecycle::Target,
    status::{
        conditions::{TYPES, condition},
        patch::{Fields, fields},
    },
};

pub(crate) struct Kind {
    pub target: Target,
    pub namespaced: bool,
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

    /// One of each condition that is written, as the author has mapped it.
    pub fn sample_conditions(&self) -> Vec<Condition> {
        let sample = |kind| (self.options.map_condition)(condition(kind, true, "Sample", ""));
        TYPES.into_iter().filter_map(sample).collect()
    }
}
