//! Whose a child is.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{Attempt, object::group_of};
use crate::{
    annotations::{APPLIED, OWNER},
    failure::{Class, Failure},
    lifecycle::Target,
};

/// The object that an attempt is on, as the owner of children.
pub(super) struct Owner {
    pub target: Target,
    pub uid: String,
}

/// What marks a child as its owner's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tie {
    /// An owner reference, so garbage collection deletes the child with its owner.
    Reference,
    /// The annotation [`OWNER`], so only the owner's cleanup deletes the child.
    Annotation,
}

impl Attempt {
    pub(super) fn owner(&self) -> Owner {
        Owner { target: self.own_target(), uid: self.id.object_uid().into() }
    }
}

impl Owner {
    /// Kubernetes lets a namespaced object own only what is in its own namespace.
    pub fn can_refer_from(&self, child: &Target) -> bool {
        self.target.namespace.is_none() || self.target.namespace == child.namespace
    }

    /// The tie of an ordinary child.
    pub fn tie_to(&self, child: &Target) -> Tie {
        if self.can_refer_from(child) { Tie::Reference } else { Tie::Annotation }
    }

    pub fn reference(&self) -> Value {
        let Target { api_version, kind, name, .. } = &self.target;
        json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": self.uid, "controller": true})
    }

    /// The value of the annotation [`OWNER`], such as `Site.example.io shop/web`. It is stored, so it never changes.
    pub fn annotation(&self, child: &Target) -> String {
        // Within one namespace it leaves that out, so that it stays true in a restore to another.
        let name = match &self.target.name {
            Some(name) if self.target.namespace == child.namespace => name.clone(),
            _ => self.target.path(),
        };
        format!("{}.{} {name}", self.target.kind, self.target.group())
    }

    /// Fails unless `live`, which is `child` as the cluster has it, is this owner's to change or delete.
    pub fn check_owns(&self, child: &Target, live: &DynamicObject, tie: Tie) -> Result<(), Failure> {
        let controller = live.owner_references().iter().find(|owner| owner.controller == Some(true));
        let annotation = live.annotations().get(OWNER);
        let is_own = match (tie, controller, annotation) {
            (Tie::Annotation, None, Some(annotation)) => *annotation == self.annotation(child),
            (Tie::Reference, Some(controller), _) => self.is_named_by(controller),
            // A backup may drop owner references, and keeps annotations.
            (Tie::Reference, None, None) => {
                live.annotations().get(APPLIED).is_some_and(|applied| self.has_applied(applied))
            }
            _ => false,
        };
        if is_own {
            return Ok(());
        }
        let whose = match controller {
            // Whoever reads the owner's status may have no right to see another namespace.
            Some(other) if self.can_refer_from(child) => format!("belongs to {} {}", other.kind, other.name),
            _ => "is not this object's".into(),
        };
        Err(Failure::new(Class::Conflict, format!("{child} exists, and {whose}")).with_code("ChildTaken"))
    }

    /// It goes by kind and name, since a restore changes the UID.
    fn is_named_by(&self, reference: &OwnerReference) -> bool {
        let group = group_of(&reference.api_version).unwrap_or_default();
        let is_same_kind = group == self.target.group() && reference.kind == self.target.kind;
        is_same_kind && self.target.name.as_ref() == Some(&reference.name)
    }

    /// Whether a value of the annotation [`APPLIED`] was written for this owner.
    fn has_applied(&self, applied: &str) -> bool {
        let mut words = applied.split(' ');
        let kind = words.next();
        let path = words.next().unwrap_or_default();
        // A restore into another namespace leaves the old one in the annotation. The namespace need not be
        // compared, since a child with an owner reference is always in its owner's.
        let name = match self.target.namespace {
            Some(_) => path.split_once('/').map(|(_, name)| name),
            None => Some(path),
        };
        kind == Some(&self.target.kind) && name == self.target.name.as_deref()
    }
}
