//! `tree`: what a resource needs, and what needs it.

use std::fmt::Write;

use crate::{
    State,
    query::{Criteria, Node, Query, Tree},
    store::ResourceId,
};
use anyhow::ensure;
use serde_json::json;

use super::{
    args::Flags,
    cluster::Cluster,
    exit::Exit,
    found::Found,
    holder::full_kind,
    names::Names,
    output::{self, bold, safe},
    source::Source,
};

pub async fn run(flags: &Flags, names: &Names) -> anyhow::Result<Exit> {
    let names = names.each()?;
    let trees = match Source::named(flags)? {
        Some(source) => from_source(flags, &source, names).await?,
        None => from_cluster(flags, names).await?,
    };
    let data = if let [tree] = &trees[..] { json!(tree) } else { json!({"items": trees}) };
    let mut ids = Vec::new();
    for tree in &trees {
        collect_ids(std::slice::from_ref(&tree.subject), &mut ids);
        collect_ids(&tree.needs, &mut ids);
        collect_ids(&tree.needed_by, &mut ids);
    }
    flags.show_named(&data, ids, || Vec::from_iter(trees.iter().map(|tree| text(flags, tree))).join("\n"))?;
    Ok(Exit::Done)
}

async fn from_source(
    flags: &Flags,
    source: &Source<'_>,
    names: Vec<(&str, String)>,
) -> anyhow::Result<Vec<Tree>> {
    let query = Query::from_statuses(source.fleet(flags).await?);
    let namespace = flags.chosen_namespace().await;
    let mut trees = Vec::new();
    for (kind, name) in names {
        let mut named = Criteria::new().kind(kind).name(&name);
        if let Some(namespace) = &namespace {
            named = named.namespace(namespace);
        }
        let id = match query.resources(&named).items.pop() {
            Some(managed) => ResourceId::clone(&managed.id),
            // An object that is not managed, such as a Secret, can still be read by one that is.
            None => ResourceId::new("", &full_kind(flags, kind).await?, namespace.as_deref(), &name, ""),
        };
        let tree = query.tree(&id);
        ensure!(is_known(&tree), "nothing here is or reads {kind}/{name}");
        trees.push(tree);
    }
    Ok(trees)
}

async fn from_cluster(flags: &Flags, names: Vec<(&str, String)>) -> anyhow::Result<Vec<Tree>> {
    let cluster = Cluster::connect(flags).await?;
    let query = Query::from_statuses(cluster.whole_fleet(None).await?.iter().filter_map(Found::resource));
    let mut trees = Vec::new();
    for (kind, name) in names {
        let kind = cluster.kinds.named(kind)?;
        match cluster.get(kind, &name).await {
            Ok(found) => trees.push(query.tree(&found.id)),
            // What does not exist, or may not be read, can still be waited for.
            Err(error) => {
                let namespace = if kind.namespaced { cluster.namespace() } else { None };
                let tree = query.tree(&ResourceId::new("", &kind.resource.kind, namespace, &name, ""));
                if !is_known(&tree) {
                    return Err(error);
                }
                trees.push(tree);
            }
        }
    }
    Ok(trees)
}

/// Whether the tree's subject is managed, or is read by something that is.
fn is_known(tree: &Tree) -> bool {
    tree.subject.state.is_some() || !tree.needed_by.is_empty()
}

fn collect_ids<'a>(nodes: &'a [Node], ids: &mut Vec<&'a ResourceId>) {
    for node in nodes {
        ids.push(&node.id);
        collect_ids(&node.branches, ids);
    }
}

fn line(flags: &Flags, node: &Node) -> String {
    let mut line = safe(&node.id);
    if let Some(state) = node.state {
        write!(line, "  {}", output::state(state)).ok();
    }
    if node.deleting {
        line += ", being deleted";
    }
    if node.is_root_cause {
        write!(line, "  {}", bold("<- root cause")).ok();
    }
    // The trouble of a node that only waits is on the next line, or on the one above.
    let only_waits = node.state == Some(State::AwaitingDependency) && !node.is_root_cause;
    if !only_waits && let Some(trouble) = &node.trouble {
        write!(line, ": {}", flags.brief(trouble, 80)).ok();
    }
    line
}

/// Appends `nodes` and all below them, and then a line for the `left_out` others.
fn branches(flags: &Flags, out: &mut String, nodes: &[Node], left_out: u64, indent: &str) {
    for (index, node) in nodes.iter().enumerate() {
        let is_last = index + 1 == nodes.len() && left_out == 0;
        let (fork, stem) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        writeln!(out, "{indent}{fork}{}", line(flags, node)).ok();
        branches(flags, out, &node.branches, node.left_out, &format!("{indent}{stem}"));
    }
    if left_out > 0 {
        writeln!(out, "{indent}└─ and {left_out} more").ok();
    }
}

fn text(flags: &Flags, tree: &Tree) -> String {
    let mut out = line(flags, &tree.subject) + "\n";
    let mut section = |heading: &str, nodes: &[Node], left_out: u64| {
        writeln!(out, "{}{}", bold(heading), if nodes.is_empty() { " nothing" } else { "" }).ok();
        branches(flags, &mut out, nodes, left_out, "");
    };
    section("Needs", &tree.needs, 0);
    // The subject has one count for both directions, which is shown at the very end.
    section("Needed by", &tree.needed_by, tree.subject.left_out);
    out
}
