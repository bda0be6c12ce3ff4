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
    lifecycle::Edge,
};

/// One `owns` or `watches` of a kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RelationId {
    pub kind: KindId,
    pub number: usize,
}

#[derive(Default)]
pub(super) struct Relations {
    /// For each related object, the version last seen and whom it woke.
    shares: BTreeMap<(RelationId, Name), (u64, Vec<Name>)>,
    /// For each resource, the versions of its related objects, combined by XOR.
    versions: BTreeMap<(KindId, Name), u64>,
    /// For each resource of a kind that is not disposable, the objects that it owns.
    children: BTreeMap<(RelationId, Name), BTreeSet<Name>>,
}

impl Relations {
    pub fn version(&self, kind: KindId, name: Name) -> u64 {
        self.versions.get(&(kind, name)).copied().unwrap_or(0)
    }

    /// The objects of `source` that have a share in any version.
    pub fn objects(&self, id: RelationId, source: &Source) -> impl Iterator<Item = &Name> {
        let place = &source.target.namespace;
        let from = self.shares.range((id, (place.clone(), String::new()))..).map(|(key, _)| key);
        from.take_while(move |(own, name)| *own == id && (place.is_none() || name.0 == *place))
            .map(|(_, name)| name)
    }

    /// The objects that this resource owns.
    pub fn children(&self, id: RelationId, owner: &Name) -> impl Iterator<Item = &Name> {
        self.children.get(&(id, owner.clone())).into_iter().flatten()
    }

    /// Moves an object's share in the versions, and gives whose it had or has a share in.
    pub fn update(
        &mut self,
        config: &Config,
        id: RelationId,
        name: &Name,
        object: Option<&DynamicObject>,
    ) -> Vec<Name> {
        let new = object.map(|object| share(config, id, name, object)).filter(|(_, woken)| !woken.is_empty());
        let old = match new.clone() {
            Some(new) => self.shares.insert((id, name.clone()), new),
            None => self.shares.remove(&(id, name.clone())),
        };
        let options = &config.kind(id.kind).options;
        if options.relations[id.number].is_owned && !options.is_disposable {
            let [before, after] =
                [&old, &new].map(|share| share.as_ref().map_or(&[][..], |(_, owners)| owners));
            self.move_child(id, name, before, after);
        }
        let mut touched = Vec::new();
        for (version, woken) in old.into_iter().chain(new) {
            for key in woken.iter().map(|name| (id.kind, name.clone())) {
                let combined = self.versions.remove(&key).unwrap_or(0) ^ version;
                self.versions.extend((combined != 0).then_some((key, combined)));
            }
            touched.extend(woken);
        }
        touched
    }

    fn move_child(&mut self, id: RelationId, child: &Name, from: &[Name], to: &[Name]) {
        for key in from.iter().map(|owner| (id, owner.clone())) {
            let Some(children) = self.children.get_mut(&key) else { continue };
            children.remove(child);
            if children.is_empty() {
                self.children.remove(&key);
            }
        }
        for owner in to {
            self.children.entry((id, owner.clone())).or_default().insert(child.clone());
        }
    }
}

fn share(config: &Config, id: RelationId, name: &Name, object: &DynamicObject) -> (u64, Vec<Name>) {
    let relation = &config.kind(id.kind).options.relations[id.number];
    let woken: BTreeSet<_> = config.guarded("a mapper", || (relation.wakes)(object)).into_iter().collect();
    // Of a managed kind, every retry would change the resourceVersion.
    let state = match config.find_kind(relation.target.group(), &relation.target.kind) {
        Some(_) => readiness::version(
            config,
            &Edge { target: relation.target.clone(), ..Edge::default() },
            object,
            false,
        )
        .to_string(),
        None => object.metadata.resource_version.clone().unwrap_or_default(),
    };
    (version_of([&id.number.to_string(), &name.1, &state]), Vec::from_iter(woken))
}
