//! Which resources own or watch an object, and one version for all that each is related to.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::DynamicObject;

use super::readiness;
use crate::{
    author::Name,
    engine::{
        cluster::Source,
        config::{Config, KindId},
        model::version::version_of,
    },
};

/// One `owns` or `watches` of a kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RelationId {
    pub kind: KindId,
    /// Its index among that kind's relations.
    pub number: usize,
}

/// What one related object adds to the versions of resources.
struct Contribution {
    version: u64,
    /// The resources that own or watch the object. Never empty.
    resources: Vec<Name>,
}

#[derive(Default)]
pub(super) struct Relations {
    /// By related object.
    contributions: BTreeMap<(RelationId, Name), Contribution>,
    /// For each resource, the versions of its related objects, combined by XOR. So the order in which
    /// they came does not matter, and a second XOR takes one out again. Zero is not stored.
    versions: BTreeMap<(KindId, Name), u64>,
    /// For each resource of a kind that is not disposable, the objects that it owns.
    children: BTreeMap<(RelationId, Name), BTreeSet<Name>>,
}

impl Relations {
    /// One version for all the objects that this resource owns or watches.
    pub fn version(&self, kind: KindId, name: Name) -> u64 {
        self.versions.get(&(kind, name)).copied().unwrap_or(0)
    }

    /// The objects of `source` that are related to any resource.
    pub fn objects(&self, id: RelationId, source: &Source) -> impl Iterator<Item = &Name> {
        let namespace = &source.target.namespace;
        let first = (id, (namespace.clone(), String::new()));
        let keys = self.contributions.range(first..).map(|(key, _)| key);
        keys.take_while(move |(relation, name)| {
            *relation == id && (namespace.is_none() || name.0 == *namespace)
        })
        .map(|(_, name)| name)
    }

    /// The objects that this resource owns.
    pub fn children(&self, id: RelationId, owner: &Name) -> impl Iterator<Item = &Name> {
        self.children.get(&(id, owner.clone())).into_iter().flatten()
    }

    /// Takes a new version of a related object, or none if it has gone. Gives the resources that it was
    /// related to, and then those that it is.
    pub fn update(
        &mut self,
        config: &Config,
        id: RelationId,
        name: &Name,
        object: Option<&DynamicObject>,
    ) -> Vec<Name> {
        let options = &config.kind(id.kind).options;
        let tracks_children = options.relations[id.number].is_owned && !options.is_disposable;
        let key = (id, name.clone());
        let mut affected = Vec::new();
        if let Some(old) = self.contributions.remove(&key) {
            self.toggle(id.kind, &old);
            if tracks_children {
                self.remove_child(id, name, &old.resources);
            }
            affected.extend(old.resources);
        }
        if let Some(new) = object.and_then(|object| Contribution::of(config, id, name, object)) {
            self.toggle(id.kind, &new);
            if tracks_children {
                self.add_child(id, name, &new.resources);
            }
            affected.extend(new.resources.iter().cloned());
            self.contributions.insert(key, new);
        }
        affected
    }

    /// Puts a contribution into the versions of its resources, or takes it out if it is in them.
    fn toggle(&mut self, kind: KindId, contribution: &Contribution) {
        for name in &contribution.resources {
            let key = (kind, name.clone());
            let combined = self.versions.remove(&key).unwrap_or(0) ^ contribution.version;
            if combined != 0 {
                self.versions.insert(key, combined);
            }
        }
    }

    fn add_child(&mut self, id: RelationId, child: &Name, owners: &[Name]) {
        for owner in owners {
            self.children.entry((id, owner.clone())).or_default().insert(child.clone());
        }
    }

    fn remove_child(&mut self, id: RelationId, child: &Name, owners: &[Name]) {
        for owner in owners {
            let key = (id, owner.clone());
            let Some(children) = self.children.get_mut(&key) else { continue };
            children.remove(child);
            if children.is_empty() {
                self.children.remove(&key);
            }
        }
    }
}

impl Contribution {
    /// None for an object that is related to no resource.
    fn of(config: &Config, id: RelationId, name: &Name, object: &DynamicObject) -> Option<Self> {
        let relation = &config.kind(id.kind).options.relations[id.number];
        // A set, since a name that the mapper gave twice would cancel out.
        let resources: BTreeSet<_> =
            config.catching_panics("a mapper", || (relation.wakes)(object)).into_iter().collect();
        let is_managed = config.find_kind(relation.target.group(), &relation.target.kind).is_some();
        let state = if is_managed {
            // Every retry would change its resourceVersion.
            readiness::plain_version(config, &relation.target, object).to_string()
        } else {
            object.metadata.resource_version.clone().unwrap_or_default()
        };
        if resources.is_empty() {
            return None;
        }
        let version = version_of([&id.number.to_string(), &name.1, &state]);
        Some(Self { version, resources: Vec::from_iter(resources) })
    }
}
