//! `tree`: what a resource needs, and what needs it.

use std::fmt::Write;

use crate::{
    query::{Criteria, Node, Query, Tree},
    store::ResourceId,
};
use serde_json::json;

use super::{
    args::{Flags, Names},
    cluster::Cluster,
    exit::Exit,
    found::Found,
    holder::full_kind,
    output::{self, bold, safe},
    source::Source,
};

pub async fn run(flags: &Flags, names: &Names) -> anyhow::Result<Exit> {
    let (names, mut trees) = (names.each()?, Vec::new());
    match Source::named(flags)? {
        Some(source) => {
            let (query, namespace) =
                (Query::from_statuses(source.fleet(flags).await?), flags.chosen_namespace().await);
            for (kind, name) in names {
                let named =
                    namespace.iter().fold(Criteria::new().kind(kind).name(&name), Criteria::namespace);
                let id = match query.resources(&named).items.pop() {
                    Some(known) => ResourceId::clone(&known.id),
                    None => {
                        ResourceId::new("", &full_kind(flags, kind).await?, namespace.as_deref(), &name, "")
                    }
                };
                trees.push(known(query.tree(&id), || {
                    anyhow::anyhow!("nothing here is or reads {kind}/{name}")
                })?);
            }
        }
        None => {
            let cluster = Cluster::connect(flags).await?;
            let query =
                Query::from_statuses(cluster.whole_fleet(None).await?.iter().filter_map(Found::resource));
            for (kind, name) in names {
                let kind = cluster.kinds.named(kind)?;
                // What does not exist, or may not be read, can still be waited for.
                trees.push(match cluster.get(kind, &name).await {
                    Ok(found) => query.tree(&found.id),
                    Err(error) => {
                        let namespace = cluster.namespace().filter(|_| kind.namespaced);
                        known(
                            query.tree(&ResourceId::new("", &kind.resource.kind, namespace, &name, "")),
                            || error,
                        )?
                    }
                });
            }
        }
    }
    let data = if let [tree] = &trees[..] { json!(tree) } else { json!({"items": trees}) };
    let mut ids = Vec::new();
    for tree in &trees {
        [std::slice::from_ref(&tree.subject), &tree.needs, &tree.needed_by]
            .into_iter()
            .for_each(|nodes| collect(nodes, &mut ids));
    }
    flags.show_named(&data, ids, || Vec::from_iter(trees.iter().map(|tree| text(flags, tree))).join("\n"))?;
    Ok(Exit::Done)
}

fn known(tree: Tree, error: impl FnOnce() -> anyhow::Error) -> anyhow::Result<Tree> {
    if tree.subject.state.is_some() || !tree.needed_by.is_empty() { Ok(tree) } else { Err(error()) }
}

fn collect<'a>(nodes: &'a [Node], ids: &mut Vec<&'a ResourceId>) {
    for node in nodes {
        ids.push(&node.id);
        collect(&node.branches, ids);
    }
}

fn line(flags: &Flags, node: &Node) -> String {
    let state = node.state.map(|state| format!("  {}", output::state(state))).unwrap_or_default();
    let deleting = if node.deleting { ", being deleted" } else { "" };
    // What it waits for is the next line, or the one above.
    let trouble = node
        .trouble
        .as_ref()
        .filter(|_| node.is_root_cause || node.state != Some(crate::State::AwaitingDependency));
    let mark = if node.is_root_cause { format!("  {}", bold("<- root cause")) } else { String::new() };
    format!(
        "{}{state}{deleting}{mark}{}",
        safe(&node.id),
        trouble.map(|text| format!(": {}", flags.brief(text, 80))).unwrap_or_default()
    )
}

fn branches(flags: &Flags, out: &mut String, nodes: &[Node], left_out: u64, indent: &str) {
    for (index, node) in nodes.iter().enumerate() {
        let (fork, stem) =
            if index + 1 == nodes.len() && left_out == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        writeln!(out, "{indent}{fork}{}", line(flags, node)).ok();
        branches(flags, out, &node.branches, node.left_out, &format!("{indent}{stem}"));
    }
    if left_out > 0 {
        writeln!(out, "{indent}└─ and {left_out} more").ok();
    }
}

fn text(flags: &Flags, tree: &Tree) -> String {
    let mut out = line(flags, &tree.subject) + "\n";
    for (heading, nodes, left_out) in
        [("Needs", &tree.needs, 0), ("Needed by", &tree.needed_by, tree.subject.left_out)]
    {
        writeln!(out, "{}{}", bold(heading), if nodes.is_empty() { " nothing" } else { "" }).ok();
        branches(flags, &mut out, nodes, left_out, "");
    }
    out
}
