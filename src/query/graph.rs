//! The one walk over dependencies. Trees, chains, problems and outages all use it, each with its own edges.

use std::{collections::HashSet, hash::Hash};

use crate::{lifecycle::Target, store::ResourceId};

/// An object as a dependency names it. It has no UID, since what is waited for may not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Name<'a> {
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    /// None for a list of objects.
    pub name: Option<&'a str>,
}

impl<'a> From<&'a ResourceId> for Name<'a> {
    fn from(id: &'a ResourceId) -> Self {
        Self { kind: &id.kind, namespace: id.namespace.as_deref(), name: Some(&id.name) }
    }
}

impl<'a> From<&'a Target> for Name<'a> {
    fn from(target: &'a Target) -> Self {
        Self { kind: &target.kind, namespace: target.namespace.as_deref(), name: target.name.as_deref() }
    }
}

/// A node that a walk has come to.
pub(super) struct Visit<N> {
    pub node: N,
    /// How many edges lie between the node and the start that led to it.
    pub depth: usize,
    /// The walk has been here before, by another way or round a cycle, and does not go on from here.
    pub is_repeat: bool,
}

/// Walks depth first from each of `starts` in turn. `key` says which nodes are the same, and `next` gives the
/// nodes that a visit leads to. The walk is lazy, so a caller can bound it with `take`.
pub(super) fn walk<N, K: Eq + Hash>(
    starts: Vec<N>,
    key: impl Fn(&N) -> K,
    mut next: impl FnMut(&Visit<N>) -> Vec<N>,
) -> impl Iterator<Item = Visit<N>> {
    // A start counts as a start even where an earlier one leads to it.
    let mut seen: HashSet<K> = starts.iter().map(&key).collect();
    let mut stack: Vec<(N, usize)> = starts.into_iter().rev().map(|start| (start, 0)).collect();
    std::iter::from_fn(move || {
        let (node, depth) = stack.pop()?;
        let is_repeat = depth > 0 && !seen.insert(key(&node));
        let visit = Visit { node, depth, is_repeat };
        if !is_repeat {
            stack.extend(next(&visit).into_iter().rev().map(|node| (node, depth + 1)));
        }
        Some(visit)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_goes_on_from_each_node_once_and_so_ends_on_a_cycle() {
        let edges = |visit: &Visit<char>| match visit.node {
            'a' => vec!['b', 'c'],
            'b' => vec!['c'],
            _ => vec!['a'],
        };
        let visits = walk(vec!['a'], |node| *node, edges).map(|one| (one.node, one.depth, one.is_repeat));
        assert_eq!(
            Vec::from_iter(visits),
            [('a', 0, false), ('b', 1, false), ('c', 2, false), ('a', 3, true), ('c', 1, true)]
        );
    }
}
