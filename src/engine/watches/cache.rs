//! The objects that one watch has brought.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::{
    ResourceExt,
    api::{DynamicObject, TypeMeta},
    core::SelectorExt,
};

use crate::{
    author::{Name, name_of},
    engine::version::is_older,
    lifecycle::Target,
    status::limits::selector,
};

#[derive(Default)]
pub(super) struct Cache {
    objects: BTreeMap<Name, Arc<DynamicObject>>,
    /// While a list is under way, the objects that a write of ours has brought since it was asked for.
    answered: Option<BTreeSet<Name>>,
    /// Counts deletions, and lists, which can hide one.
    pub removals: u64,
}

/// What became of the object under one name.
pub(super) struct Update {
    pub name: Name,
    pub old: Option<Arc<DynamicObject>>,
    pub new: Option<Arc<DynamicObject>>,
    pub went_back: bool,
}

impl Cache {
    pub fn begin_list(&mut self) {
        self.answered = Some(BTreeSet::new());
    }

    /// A list is newer than all that came before it was asked for. So a lower version in it means
    /// that the cluster went back.
    pub fn list(&mut self, kind: &Target, objects: Vec<DynamicObject>) -> Vec<Update> {
        self.removals += 1;
        let answered = self.answered.take().unwrap_or_default();
        let listed: BTreeMap<_, _> = objects.into_iter().map(|object| (name_of(&object), object)).collect();
        let gone: Vec<_> = self.objects.keys().filter(|name| !listed.contains_key(name)).cloned().collect();
        let mut updates: Vec<_> = gone.into_iter().map(|name| self.remove(name)).collect();
        for (name, object) in listed {
            let went_back =
                self.same(&object).is_some_and(|known| is_older(&object, known)) && !answered.contains(&name);
            if went_back || self.is_news(&object) {
                updates.push(Update { went_back, ..self.insert(kind, object) });
            }
        }
        updates
    }

    /// A watch event can come after the answer to a later write of our own.
    pub fn apply(&mut self, kind: &Target, object: DynamicObject) -> Option<Update> {
        self.is_news(&object).then(|| self.insert(kind, object))
    }

    /// An object that is not known may have gone meanwhile, unless the caller knows that it `is_there`.
    pub fn answer(&mut self, kind: &Target, object: DynamicObject, is_there: bool) -> Option<Update> {
        if self.same(&object).is_none() && (!is_there || self.objects.contains_key(&name_of(&object))) {
            return None;
        }
        let update = self.apply(kind, object)?;
        self.answered.iter_mut().for_each(|names| _ = names.insert(update.name.clone()));
        Some(update)
    }

    pub fn remove(&mut self, name: Name) -> Update {
        self.removals += 1;
        Update { old: self.objects.remove(&name), new: None, name, went_back: false }
    }

    pub fn matching(&self, target: &Target) -> Vec<Arc<DynamicObject>> {
        if let Some(name) = &target.name {
            return Vec::from_iter(self.objects.get(&(target.namespace.clone(), name.clone())).cloned());
        }
        let selector = target.selector.as_deref().and_then(selector).unwrap_or_default();
        let from = self.objects.range((target.namespace.clone(), String::new())..);
        let within = from
            .take_while(|((namespace, _), _)| target.namespace.is_none() || *namespace == target.namespace);
        within.map(|(_, object)| object).filter(|object| selector.matches(object.labels())).cloned().collect()
    }

    fn same(&self, object: &DynamicObject) -> Option<&Arc<DynamicObject>> {
        self.objects.get(&name_of(object)).filter(|known| known.metadata.uid == object.metadata.uid)
    }

    /// After a restore a version can be used again, for other content.
    fn is_news(&self, object: &DynamicObject) -> bool {
        let is_equal =
            |known: &DynamicObject| (&known.metadata, &known.data) == (&object.metadata, &object.data);
        self.same(object).is_none_or(|known| !is_older(object, known) && !is_equal(known))
    }

    fn insert(&mut self, kind: &Target, mut object: DynamicObject) -> Update {
        object.types = Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
        let (name, new) = (name_of(&object), Arc::new(object));
        Update { old: self.objects.insert(name.clone(), new.clone()), new: Some(new), name, went_back: false }
    }
}
