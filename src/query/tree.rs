//! What a resource needs, and what needs it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Query, Resource};
use crate::{
    lifecycle::{State, Target},
    store::ResourceId,
};

const MAX_DEPTH: usize = 16;
/// In each direction.
const MAX_NODES: usize = 2000;

/// An object, with what it read and what read it, at its last attempt and at theirs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tree {
    /// The object itself. It has no branches.
    pub subject: Node,
    /// What it reads, and what that reads.
    pub needs: Vec<Node>,
    /// What reads it, and what reads that.
    pub needed_by: Vec<Node>,
}

/// One object in a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Node {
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

type Name<'a> = (&'a str, Option<&'a str>, &'a str);

fn name_of(id: &ResourceId) -> Name<'_> {
    (&id.kind, id.namespace.as_deref(), &id.name)
}

fn named(target: &Target) -> Name<'_> {
    (&target.kind, target.namespace.as_deref(), target.name.as_deref().unwrap_or("*"))
}

/// With whether the one waits for the other.
type Edges<'a> = HashMap<Name<'a>, BTreeMap<Name<'a>, bool>>;

struct Graph<'a> {
    resources: HashMap<Name<'a>, &'a Resource>,
    /// What those that wait for an object say of it.
    said_by_waiters: HashMap<Name<'a>, &'a str>,
    root_cause: Option<Name<'a>>,
}

impl<'a> Graph<'a> {
    /// Follows the waits from `subject` to the first object that fails, or else to the last.
    fn root_cause_of(&self, subject: Name<'a>) -> Option<Name<'a>> {
        let (mut name, mut seen) = (subject, HashSet::new());
        while seen.insert(name) {
            let Some(one) = self.resources.get(&name) else {
                // It is missing, or is not managed here.
                return self.said_by_waiters.contains_key(&name).then_some(name);
            };
            match one.lifecycle.waiting_for.as_deref() {
                _ if one.lifecycle.root_cause().is_some() => return Some(name),
                Some(on) => name = named(on),
                // What neither fails nor waits is the cause of others' waits, and has no trouble of its own.
                None => return Some(name).filter(|name| *name != subject),
            }
        }
        // The waits form a cycle, which closes here.
        Some(name)
    }

    fn node(&self, name: Name<'a>, waits: bool) -> Node {
        let own = self.resources.get(&name);
        let trouble = match own.map(|one| &one.lifecycle) {
            Some(life) => life
                .root_cause()
                .map(ToString::to_string)
                .or(life.note().or(life.paused.then_some("it is paused")).map(Into::into)),
            None => self.said_by_waiters.get(&name).map(ToString::to_string),
        };
        Node {
            id: own.map_or_else(
                || ResourceId::new("", name.0, name.1, name.2, ""),
                |one| ResourceId::clone(&one.id),
            ),
            state: own.map(|one| one.lifecycle.state),
            deleting: own.is_some_and(|one| one.lifecycle.deleting),
            trouble,
            is_root_cause: self.root_cause == Some(name),
            waits,
            branches: Vec::new(),
            left_out: 0,
        }
    }

    /// Those that wait come first.
    fn grow(
        &self,
        node: &mut Node,
        name: Name<'a>,
        edges: &Edges<'a>,
        seen: &mut HashSet<Name<'a>>,
        depth: usize,
    ) {
        let mut next = Vec::from_iter(edges.get(&name).into_iter().flatten());
        next.sort_by_key(|(_, waits)| !**waits);
        for (&name, &waits) in next {
            if depth == MAX_DEPTH || seen.len() > MAX_NODES {
                node.left_out += 1;
                continue;
            }
            let mut branch = self.node(name, waits);
            if seen.insert(name) {
                self.grow(&mut branch, name, edges, seen, depth + 1);
            }
            node.branches.push(branch);
        }
    }
}

impl Query {
    /// The tree around the object of this kind, namespace and name, which need not be managed or exist.
    pub fn tree(&self, subject: &ResourceId) -> Tree {
        let all = Vec::from_iter(self.sources.all().filter(|one| one.lifecycle.closed.is_none()));
        let mut up = Edges::new();
        let mut down = Edges::new();
        let mut said_by_waiters = HashMap::new();
        for Resource { id, lifecycle: life } in &all {
            let awaited = life.waiting_for.as_deref().map(named);
            said_by_waiters.extend(awaited.zip(life.note()));
            for target in life.inputs.edges.iter().map(|edge| named(&edge.target)).chain(awaited) {
                up.entry(name_of(id)).or_default().insert(target, awaited == Some(target));
                down.entry(target).or_default().insert(name_of(id), awaited == Some(target));
            }
        }
        let mut graph = Graph {
            resources: all.iter().map(|one| (name_of(&one.id), one)).collect(),
            said_by_waiters,
            root_cause: None,
        };
        let name = name_of(subject);
        graph.root_cause = graph.root_cause_of(name);
        let mut subject = graph.node(name, false);
        let [needs, needed_by] = [up, down].map(|edges| {
            graph.grow(&mut subject, name, &edges, &mut HashSet::from([name]), 0);
            std::mem::take(&mut subject.branches)
        });
        Tree { subject, needs, needed_by }
    }
}
