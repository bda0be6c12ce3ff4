//! Which objects are children, and what attempts have done to them.
//!
//! A child is any object that an attempt has created, through the library or through its own client, and whether or
//! not it has an owner reference. A missing owner reference is one of the bugs to be found.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use super::{FieldPath, Shape};
use crate::{Verb, annotations::PREFIX, lifecycle::Target, store::ResourceId};

/// A write of an attempt's that changed a child.
#[derive(Clone)]
pub(in crate::testing) struct ChildWrite {
    pub at: Timestamp,
    pub by: Arc<ResourceId>,
    pub verb: Verb,
    pub child: Target,
    /// For an update, the first field that it changed.
    field: Option<FieldPath>,
}

#[derive(Default)]
pub(in crate::testing) struct Journal {
    /// Oldest first.
    pub writes: Vec<ChildWrite>,
    /// By a child's UID, the object whose attempt created it.
    creators: BTreeMap<String, Arc<ResourceId>>,
}

impl Journal {
    /// The object whose attempt created this one, if it is a child.
    pub fn creator_of(&self, object: &DynamicObject) -> Option<&Arc<ResourceId>> {
        self.creators.get(object.metadata.uid.as_ref()?)
    }

    /// Records that an attempt has made `new` of `old`.
    pub(super) fn record(
        &mut self,
        by: Arc<ResourceId>,
        child: Target,
        old: Option<&DynamicObject>,
        new: &DynamicObject,
        at: Timestamp,
    ) {
        let verb = match old {
            None => Verb::Create,
            Some(old) if self.creator_of(old).is_none() => return,
            Some(old) if old.metadata.deletion_timestamp != new.metadata.deletion_timestamp => Verb::Delete,
            Some(_) => Verb::Update,
        };
        if verb == Verb::Create {
            self.creators.insert(new.uid().unwrap_or_default(), by.clone());
        }
        let field =
            old.filter(|_| verb == Verb::Update).and_then(|old| first_changed_field(&child, old, new));
        self.writes.push(ChildWrite { at, by, verb, child, field });
    }
}

fn first_changed_field(child: &Target, old: &DynamicObject, new: &DynamicObject) -> Option<FieldPath> {
    let [old, new] = [old, new].map(|object| {
        let mut content = object.data.clone();
        content["metadata"] = json!({"labels": object.labels(), "annotations": object.annotations()});
        Shape::of(child).fields(&content)
    });
    // The library's own annotations change with any other field, and would hide that one.
    let is_telling = |path: &&FieldPath| old.get(path) != new.get(path) && !path.to_string().contains(PREFIX);
    new.keys().chain(old.keys()).find(is_telling).cloned()
}

impl ChildWrite {
    /// The write in words, such as `deleted ConfigMap default/web`.
    pub fn describe(&self) -> String {
        match (self.verb, &self.field) {
            (Verb::Create, _) => format!("created {}", self.child),
            (Verb::Update, Some(field)) => format!("changed {field} of {}", self.child),
            (Verb::Update, None) => format!("changed the order of a list, or the owners, of {}", self.child),
            (Verb::Delete, _) => format!("deleted {}", self.child),
        }
    }
}
