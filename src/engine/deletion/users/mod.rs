//! Which users block a deletion.
//!
//! `model::uses` says what makes a user. This file keeps the graph of all uses, and notes each deleted resource that
//! has lost a user. Such a resource is *relieved*, and the loop wakes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    author::{self, Kind},
    engine::{
        config::Config,
        model::{
            change::{Change, Resource, Uid},
            uses,
        },
    },
    store::ResourceId,
};

/// How many users a message names.
const MAX_NAMED: usize = 3;

/// What names a used object, as [`uses::key`] makes it.
type UseKey = String;

/// A resource that uses another, or is owned by one.
struct Node {
    id: Arc<ResourceId>,
    /// The key by which others use this resource.
    key: UseKey,
    uses: Vec<UseKey>,
    owners: Vec<Uid>,
}

pub(in crate::engine) struct Users {
    config: Arc<Config>,
    nodes: BTreeMap<Uid, Node>,
    /// Each use, as what is used and then its user. So the users of one object are a range.
    edges: BTreeSet<(UseKey, Uid)>,
    /// The deleted resources of the kinds that wait for their users.
    deleted: BTreeMap<UseKey, Uid>,
    /// The deleted resources that have lost a user, and are yet to be woken.
    relieved: BTreeSet<Uid>,
}

/// Whether a deleted object of this kind waits for its users, or may turn out to. That depends on whether the
/// kind has a cleanup, which is not known until one of its objects has been seen.
fn may_wait(kind: &Kind) -> bool {
    kind.options.users() >= author::Users::WaitedFor || kind.options.has_cleanup.get().is_none()
}

impl Users {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            nodes: BTreeMap::new(),
            edges: BTreeSet::new(),
            deleted: BTreeMap::new(),
            relieved: BTreeSet::new(),
        }
    }

    pub fn follow(&mut self, change: &Change) {
        // Where no kind waits, nothing would ever read the graph.
        if !self.config.kinds.iter().any(may_wait) {
            return;
        }
        let resource = &change.resource;
        let uid = &resource.uid;
        let key = uses::key(&resource.target());
        let is_gone = change.ends_uses();
        let used = if is_gone { Vec::new() } else { uses::keys(&resource.life).cloned().collect() };

        let used_before = self.nodes.remove(uid).map(|node| node.uses).unwrap_or_default();
        self.replace_edges(uid, used_before, &used);

        if !is_gone && self.waits(resource) {
            self.deleted.insert(key.clone(), uid.clone());
        } else if self.deleted.get(&key) == Some(uid) {
            // A key is a name, so the entry could have been that of another object of the same name.
            self.deleted.remove(&key);
        }

        let owners = &resource.parsed.owners;
        let is_linked = !used.is_empty() || !owners.is_empty();
        if !is_gone && is_linked {
            let node = Node { id: resource.id.clone(), key, uses: used, owners: owners.to_vec() };
            self.nodes.insert(uid.clone(), node);
        }
    }

    /// Replaces the edges of `user`, and relieves each deleted resource that it has stopped using.
    fn replace_edges(&mut self, user: &Uid, before: Vec<UseKey>, after: &[UseKey]) {
        for dropped in before.into_iter().filter(|key| !after.contains(key)) {
            if let Some(deleted) = self.deleted.get(&dropped) {
                self.relieved.insert(deleted.clone());
            }
            self.edges.remove(&(dropped, user.clone()));
        }
        self.edges.extend(after.iter().map(|key| (key.clone(), user.clone())));
    }

    /// Whether the resource is deleted, and of a kind that waits for its users.
    pub fn waits(&self, resource: &Resource) -> bool {
        resource.life.deleting && self.config.kind(resource.kind).options.users() >= author::Users::WaitedFor
    }

    /// The next deleted resource that has lost a user.
    pub fn next_relieved(&mut self) -> Option<Uid> {
        self.relieved.pop_first()
    }

    fn users_of<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Uid> + use<'a> {
        let key = key.to_owned();
        // The empty UID sorts before every other.
        let first = (key.clone(), Uid::default());
        self.edges.range(first..).take_while(move |(used, _)| *used == key).map(|(_, user)| user)
    }

    /// Whether `user` goes only after `resource`, through any chain of owners and users.
    fn goes_after(&self, user: &Uid, resource: &Uid) -> bool {
        let mut seen = BTreeSet::from([user]);
        let mut to_visit = vec![user];
        while let Some(uid) = to_visit.pop() {
            if uid == resource {
                return true;
            }
            let Some(node) = self.nodes.get(uid) else { continue };
            // An object is garbage collected after its owners, and cleaned up after its users.
            let going_first = node.owners.iter().chain(self.users_of(&node.key));
            to_visit.extend(going_first.filter(|one| seen.insert(one)));
        }
        false
    }

    /// The namespace that a user must be in to block the resource's deletion. None stands for any.
    pub fn namespace_of_users<'a>(&self, resource: &'a Resource) -> Option<&'a str> {
        let is_anywhere = self.config.kind(resource.kind).options.users() == author::Users::WaitedForAnywhere;
        if is_anywhere { None } else { resource.id.namespace.as_deref() }
    }

    /// The resources that are being deleted, and wait if they have users.
    pub fn deleted(&self) -> impl Iterator<Item = &Uid> {
        self.deleted.values()
    }

    /// The users that block the resource's deletion.
    fn blockers<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a ResourceId> {
        let counts_any_namespace = self.namespace_of_users(resource).is_none();
        self.users_of(&uses::key(&resource.target()))
            // To wait for a user that goes only after the resource would be a deadlock.
            .filter(|user| !self.goes_after(user, &resource.uid))
            .filter_map(|user| Some(&*self.nodes.get(user)?.id))
            .filter(move |user| counts_any_namespace || is_local(user, resource))
    }

    pub fn is_in_use(&self, resource: &Resource) -> bool {
        self.blockers(resource).next().is_some()
    }

    /// Who blocks the resource's deletion, in words. None if nobody does.
    pub fn describe(&self, resource: &Resource) -> Option<String> {
        let (local, elsewhere): (Vec<_>, Vec<_>) =
            self.blockers(resource).partition(|user| is_local(user, resource));
        let mut parts: Vec<_> = local.iter().map(ToString::to_string).collect();
        parts.sort();
        if local.len() > MAX_NAMED {
            parts.truncate(MAX_NAMED);
            parts.push(format!("{} more", local.len() - MAX_NAMED));
        }
        // These are counted and not named, since whoever reads the status may have no right to see them.
        if !elsewhere.is_empty() {
            parts.push(format!("{} in other namespaces", elsewhere.len()));
        }
        (!parts.is_empty()).then(|| format!("it is in use by {}", parts.join(", ")))
    }
}

/// Whether `user` is in the resource's own namespace, or of cluster scope.
fn is_local(user: &ResourceId, resource: &Resource) -> bool {
    user.namespace.is_none() || user.namespace == resource.id.namespace
}

#[cfg(test)]
mod tests;
