//! What a resource needs, and what needs it.

use std::{
    collections::{BTreeMap, HashMap},
    iter::Peekable,
};

use serde::Serialize;

use super::{
    Query, Resource,
    graph::{Name, Visit, walk},
};
use crate::{lifecycle::State, store::ResourceId};

const MAX_DEPTH: usize = 16;
/// In each direction.
const MAX_NODES: usize = 2000;

/// An object, with what it read and what read it, at its last attempt and at theirs.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tree {
    /// The object itself. It has no branches.
    pub subject: Node,
    /// What it reads, and what that reads.
    pub needs: Vec<Node>,
    /// What reads it, and what reads that.
    pub needed_by: Vec<Node>,
    /// What it waits for, what that waits for, and so on. These nodes have no branches.
    #[serde(skip)]
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the page shows it"))]
    pub chain: Vec<Node>,
}

/// One object in a tree.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Node {
    /// Its kind, namespace and name. One that is not managed has no group and no UID.
    #[serde(flatten)]
    pub id: ResourceId,
    /// None unless it is managed.
    pub state: Option<State>,
    /// Whether it is managed, and being deleted.
    pub deleting: bool,
    /// What is wrong with it, in words.
    pub trouble: Option<String>,
    /// Whether the subject's trouble begins here.
    pub is_root_cause: bool,
    /// Whether, of this and the node that it hangs from, the one waits for the other.
    pub waits: bool,
    /// The next in the same direction. An object that is in the tree already has none again.
    pub branches: Vec<Node>,
    /// How many branches are left out, past 16 levels or 2,000 nodes.
    pub left_out: u64,
}

/// What a list of objects has for a name. No object can have it.
const LIST: &str = "*";

impl Node {
    /// Whether it stands for all the objects that a `list` has given.
    #[cfg(feature = "server")]
    pub fn is_list(&self) -> bool {
        self.id.name == LIST
    }
}

/// An edge as a walk follows it.
#[derive(Clone, Copy)]
struct Edge<'a> {
    to: Name<'a>,
    /// Whether the object at one end waits for the one at the other.
    waits: bool,
}

/// For each object, its neighbours in one direction, and whether that edge is a wait.
type Edges<'a> = HashMap<Name<'a>, BTreeMap<Name<'a>, bool>>;

#[derive(Default)]
struct Graph<'a> {
    resources: HashMap<Name<'a>, &'a Resource>,
    needs: Edges<'a>,
    needed_by: Edges<'a>,
    /// What those that wait for an object say of it. Of an object that is missing or not managed, nothing else is known.
    said_by_waiters: HashMap<Name<'a>, &'a str>,
    /// Where the trouble of the tree's subject begins.
    root_cause: Option<Name<'a>>,
}

impl<'a> Graph<'a> {
    fn of(resources: &'a [Resource]) -> Self {
        let mut graph = Self::default();
        for resource in resources {
            let name = Name::from(&*resource.id);
            let life = &resource.lifecycle;
            graph.resources.insert(name, resource);
            let awaited = life.waiting_for.as_deref().map(Name::from);
            graph.said_by_waiters.extend(awaited.zip(life.note()));
            let read = life.inputs.edges.iter().map(|edge| Name::from(&edge.target));
            for target in read.chain(awaited) {
                let waits = awaited == Some(target);
                graph.needs.entry(name).or_default().insert(target, waits);
                graph.needed_by.entry(target).or_default().insert(name, waits);
            }
        }
        graph
    }

    /// `subject`, what it waits for, and so on, up to an object whose trouble is its own. A cycle ends where it closes.
    fn chain(&self, subject: Name<'a>) -> Vec<Name<'a>> {
        let awaited = |visit: &Visit<Name<'a>>| {
            let Some(resource) = self.resources.get(&visit.node) else { return Vec::new() };
            Vec::from_iter(resource.lifecycle.blocking_dependency().map(Name::from))
        };
        walk(vec![subject], |name| *name, awaited).map(|visit| visit.node).collect()
    }

    fn trouble(&self, name: Name<'a>) -> Option<String> {
        match self.resources.get(&name) {
            Some(resource) => resource.lifecycle.trouble(),
            None => self.said_by_waiters.get(&name).map(ToString::to_string),
        }
    }

    /// The end of the chain. A subject that waits for nothing is a root cause only if it fails, or cannot be had.
    fn root_cause_of(&self, chain: &[Name<'a>]) -> Option<Name<'a>> {
        let &[subject] = chain else { return chain.last().copied() };
        let is_in_trouble = match self.resources.get(&subject) {
            Some(resource) => resource.lifecycle.root_cause().is_some(),
            None => self.said_by_waiters.contains_key(&subject),
        };
        is_in_trouble.then_some(subject)
    }

    fn node(&self, Edge { to: name, waits }: Edge<'a>) -> Node {
        let resource = self.resources.get(&name);
        let id = match resource {
            Some(resource) => ResourceId::clone(&resource.id),
            None => ResourceId::new("", name.kind, name.namespace, name.name.unwrap_or(LIST), ""),
        };
        Node {
            id,
            state: resource.map(|one| one.lifecycle.state),
            deleting: resource.is_some_and(|one| one.lifecycle.deleting),
            trouble: self.trouble(name),
            is_root_cause: self.root_cause == Some(name),
            waits,
            branches: Vec::new(),
            left_out: 0,
        }
    }

    /// The node of `subject`, with all that `edges` lead to as its branches.
    fn grow(&self, subject: Name<'a>, edges: &Edges<'a>) -> Node {
        let neighbours = |visit: &Visit<Edge<'a>>| {
            if visit.depth == MAX_DEPTH {
                return Vec::new();
            }
            let all = edges.get(&visit.node.to).into_iter().flatten();
            let mut next: Vec<_> = all.map(|(&to, &waits)| Edge { to, waits }).collect();
            // Waits come first, so that the limit on nodes cuts them last.
            next.sort_by_key(|edge| !edge.waits);
            next
        };
        let start = Edge { to: subject, waits: false };
        let mut below = walk(vec![start], |edge| edge.to, neighbours).skip(1).take(MAX_NODES).peekable();
        self.nest(&Visit { node: start, depth: 0, is_repeat: false }, &mut below, edges)
    }

    /// Makes a node of `visit`, and branches of the deeper visits that follow it.
    fn nest(
        &self,
        visit: &Visit<Edge<'a>>,
        later: &mut Peekable<impl Iterator<Item = Visit<Edge<'a>>>>,
        edges: &Edges<'a>,
    ) -> Node {
        let mut node = self.node(visit.node);
        while let Some(branch) = later.next_if(|next| next.depth > visit.depth) {
            node.branches.push(self.nest(&branch, later, edges));
        }
        if !visit.is_repeat {
            let neighbours = edges.get(&visit.node.to).map_or(0, BTreeMap::len);
            node.left_out = (neighbours - node.branches.len()) as u64;
        }
        node
    }
}

impl Query {
    /// The tree around the object of this kind, namespace and name, which need not be managed or exist.
    pub(crate) fn tree(&self, subject: &ResourceId) -> Tree {
        let existing =
            Vec::from_iter(self.sources.present().into_iter().filter(|one| one.lifecycle.closed.is_none()));
        let mut graph = Graph::of(&existing);
        let name = Name::from(subject);
        let chain = graph.chain(name);
        graph.root_cause = graph.root_cause_of(&chain);

        let up = graph.grow(name, &graph.needs);
        let down = graph.grow(name, &graph.needed_by);
        Tree {
            subject: Node {
                left_out: up.left_out + down.left_out,
                ..graph.node(Edge { to: name, waits: false })
            },
            needs: up.branches,
            needed_by: down.branches,
            chain: chain.into_iter().skip(1).map(|to| graph.node(Edge { to, waits: true })).collect(),
        }
    }
}
