//! Which users hold up a deletion.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    author::{self, Kind},
    engine::{
        config::Config,
        model::{
            change::{Change, Occasion, Resource, Uid},
            uses,
        },
    },
    store::ResourceId,
};

/// How many users a message names.
const NAMED: usize = 3;

/// A resource that uses another, or is owned by one.
struct Node {
    id: Arc<ResourceId>,
    key: String,
    uses: Vec<String>,
    owners: Vec<Uid>,
}

pub(in crate::engine) struct Users {
    config: Arc<Config>,
    nodes: BTreeMap<Uid, Node>,
    /// What is used, and by whom.
    edges: BTreeSet<(String, Uid)>,
    /// The resources that are being deleted, by key.
    deleted: BTreeMap<String, Uid>,
    relieved: BTreeSet<Uid>,
}

impl Users {
    pub fn new(config: Arc<Config>) -> Self {
        let (nodes, edges, deleted, relieved) = Default::default();
        Self { config, nodes, edges, deleted, relieved }
    }

    pub fn follow(&mut self, change: &Change) {
        // A kind of which no object has been seen yet may turn out to wait.
        let may_wait = |kind: &Kind| {
            kind.options.users() >= author::Users::WaitedFor || kind.options.has_cleanup.get().is_none()
        };
        if !self.config.kinds.iter().any(may_wait) {
            return;
        }
        let (resource, uid) = (&change.resource, &change.resource.uid);
        let is_gone = change.occasion == Occasion::Gone || resource.is_released();
        let node = Node {
            id: resource.id.clone(),
            key: uses::key(&resource.target()),
            uses: uses::keys(&resource.life).filter(|_| !is_gone).cloned().collect(),
            owners: resource.parsed.owners.to_vec(),
        };
        let before = self.nodes.remove(uid).map(|node| node.uses).unwrap_or_default();
        for used in before.into_iter().filter(|used| !node.uses.contains(used)) {
            self.relieved.extend(self.deleted.get(&used).cloned());
            self.edges.remove(&(used, uid.clone()));
        }
        self.edges.extend(node.uses.iter().map(|used| (used.clone(), uid.clone())));
        if !is_gone && self.waits(resource) {
            self.deleted.insert(node.key.clone(), uid.clone());
        } else if self.deleted.get(&node.key) == Some(uid) {
            self.deleted.remove(&node.key);
        }
        if !is_gone && node.uses.len() + node.owners.len() > 0 {
            self.nodes.insert(uid.clone(), node);
        }
    }

    pub fn waits(&self, resource: &Resource) -> bool {
        resource.life.deleting && self.config.kind(resource.kind).options.users() >= author::Users::WaitedFor
    }

    /// The next deleted resource that has lost a user.
    pub fn next_relieved(&mut self) -> Option<Uid> {
        self.relieved.pop_first()
    }

    fn users_of<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Uid> + use<'a> {
        let (from, key) = ((key.to_owned(), Uid::default()), key.to_owned());
        self.edges.range(from..).take_while(move |(used, _)| *used == key).map(|(_, user)| user)
    }

    /// Whether `user` goes only after `resource`, through any chain of owners and users.
    fn comes_after(&self, user: &Uid, resource: &Uid) -> bool {
        let (mut seen, mut next) = (BTreeSet::from([user]), vec![user]);
        while let Some(uid) = next.pop() {
            if uid == resource {
                return true;
            }
            let Some(node) = self.nodes.get(uid) else { continue };
            next.extend(node.owners.iter().chain(self.users_of(&node.key)).filter(|one| seen.insert(one)));
        }
        false
    }

    /// Where a user must be to hold it up. None stands for anywhere.
    pub fn namespace_of_users<'a>(&self, resource: &'a Resource) -> Option<&'a str> {
        let is_anywhere = self.config.kind(resource.kind).options.users() == author::Users::WaitedForAnywhere;
        resource.id.namespace.as_deref().filter(|_| !is_anywhere)
    }

    /// The resources that are being deleted, and wait if they have users.
    pub fn deleted(&self) -> impl Iterator<Item = &Uid> {
        self.deleted.values()
    }

    fn holders<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a ResourceId> {
        let is_open = self.namespace_of_users(resource).is_none();
        self.users_of(&uses::key(&resource.target()))
            .filter(|user| !self.comes_after(user, &resource.uid))
            .filter_map(|user| Some(&*self.nodes.get(user)?.id))
            .filter(move |user| is_open || is_visible(user, resource))
    }

    pub fn is_in_use(&self, resource: &Resource) -> bool {
        self.holders(resource).next().is_some()
    }

    /// Who holds it, in words.
    pub fn describe(&self, resource: &Resource) -> Option<String> {
        let (near, far): (Vec<_>, Vec<_>) =
            self.holders(resource).partition(|user| is_visible(user, resource));
        let mut parts: Vec<_> = near.iter().map(ToString::to_string).collect();
        parts.sort();
        let more = parts.split_off(parts.len().min(NAMED)).len();
        parts.extend((more > 0).then(|| format!("{more} more")));
        parts.extend((!far.is_empty()).then(|| format!("{} in other namespaces", far.len())));
        (!parts.is_empty()).then(|| format!("it is in use by {}", parts.join(", ")))
    }
}

/// Whoever reads the resource's status may have no right to see another namespace.
fn is_visible(user: &ResourceId, resource: &Resource) -> bool {
    user.namespace.is_none() || user.namespace == resource.id.namespace
}

#[cfg(test)]
mod tests;
