//! Remembers the answers to long lists, so that many readers of one list share the work.

use std::{cell::RefCell, collections::BTreeMap};

use crate::{engine::model::reading::Reading, lifecycle::Target};

/// A list of more objects than this is remembered, until one of its kind changes.
const LONG: usize = 16;
const MAX_LISTS: usize = 64;

/// By target, and by the digest of the question. It is a `RefCell`, since a read has the watches only by `&`.
#[derive(Default)]
pub(super) struct LongLists(RefCell<BTreeMap<(Target, u64), Reading>>);

impl LongLists {
    pub fn get(&self, target: &Target, question: u64) -> Option<Reading> {
        if target.name.is_some() {
            return None;
        }
        self.0.borrow().get(&(target.clone(), question)).cloned()
    }

    /// Remembers `reading`, if it is of a long list.
    pub fn offer(&self, target: &Target, question: u64, reading: &Reading) {
        let is_long = matches!(reading, Reading::Found { objects, .. } if objects.len() > LONG);
        if target.name.is_some() || !is_long {
            return;
        }
        let mut lists = self.0.borrow_mut();
        if lists.len() >= MAX_LISTS {
            lists.pop_first();
        }
        lists.insert((target.clone(), question), reading.clone());
    }

    pub fn forget_kind(&mut self, kind: &Target) {
        self.0.get_mut().retain(|(listed, _), _| listed.kind != kind.kind);
    }

    pub fn clear(&mut self) {
        self.0.get_mut().clear();
    }
}
