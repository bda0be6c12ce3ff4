//! The values that pass from `watches` to the other owners.

use std::sync::Arc;

use crate::{
    author::Packed,
    failure::Failure,
    lifecycle::{Target, WaitReason},
    status::selector::{Selector, Terms},
};

/// The terms that every object of `target` must have.
pub(in crate::engine) fn wanted_terms(target: &Target) -> Terms {
    Selector::of(target).map(|selector| selector.terms()).unwrap_or_default()
}

/// What the watches can answer to one read.
#[derive(Clone, Debug)]
pub(in crate::engine) enum Reading {
    /// The first list has not come, or the object is being fetched.
    Pending,
    /// The first list has failed in a way that may pass. The read fails with this.
    Unreachable(Failure),
    /// The target cannot be read, as when it is forbidden or not installed. The attempt waits, with this
    /// reason and message.
    Unavailable(WaitReason, String),
    /// The watches know the answer, which may be that no object matches.
    Found {
        objects: Arc<[Packed]>,
        /// Whether every one of the objects is Ready, which is so where there are none.
        ready: bool,
        version: u64,
    },
}

/// The version of a target that could not be read. It differs from a real version, so the reader is woken
/// as soon as the target can be read.
pub(in crate::engine) const UNAVAILABLE: u64 = 1;

impl Reading {
    /// The version to compare with an edge's. None while it is not known.
    pub fn version(&self) -> Option<u64> {
        match self {
            Self::Pending | Self::Unreachable(_) => None,
            Self::Unavailable(..) => Some(UNAVAILABLE),
            Self::Found { version, .. } => Some(*version),
        }
    }
}
