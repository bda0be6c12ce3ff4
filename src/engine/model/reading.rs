//! The values that pass from `watches` to the other owners.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{
    author::Packed,
    failure::Failure,
    lifecycle::{Target, WaitReason},
};

pub(in crate::engine) type Labels = BTreeMap<String, String>;

/// The labels that all of a target's objects have.
pub(in crate::engine) fn wanted_labels(target: &Target) -> Labels {
    let selector =
        target.selector.as_deref().and_then(|json| serde_json::from_str::<LabelSelector>(json).ok());
    selector.and_then(|selector| selector.match_labels).unwrap_or_default()
}

/// What the watches hold for one edge.
#[derive(Clone, Debug)]
pub(in crate::engine) enum Reading {
    /// The first list has not come, or the object is being fetched.
    Pending,
    Unreachable(Failure),
    /// It cannot be read, and why in words.
    Unavailable(WaitReason, String),
    Found {
        objects: Arc<[Packed]>,
        ready: bool,
        version: u64,
    },
}

/// The version of what could not be read. It changes as soon as it can be.
pub(in crate::engine) const UNAVAILABLE: u64 = 1;

impl Reading {
    /// None while it is not known.
    pub fn version(&self) -> Option<u64> {
        match self {
            Self::Pending | Self::Unreachable(_) => None,
            Self::Unavailable(..) => Some(UNAVAILABLE),
            Self::Found { version, .. } => Some(*version),
        }
    }
}
