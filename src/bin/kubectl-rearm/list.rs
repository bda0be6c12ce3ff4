//! `list`: what is not Ready, grouped by cause.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};

use anyhow::ensure;
use kube_rearm::{Cause, Checkpoint, State, lifecycle::Lifecycle, query::Criteria, store::ResourceId};
use serde_json::json;

use crate::{
    args::{Flags, List},
    cluster::Cluster,
    exit::Exit,
    output::{bold, relative, safe, table, title},
    source::Source,
    why,
};

/// How many resources of one group are named, unless the output is wide.
const ROWS: usize = 10;

struct Row {
    id: ResourceId,
    life: Option<Lifecycle>,
    checkpoint: Option<Checkpoint>,
}

struct Group<'a> {
    cause: Option<&'a Cause>,
    heading: String,
    rows: Vec<&'a Row>,
}

async fn unready(flags: &Flags, kind: Option<&str>) -> anyhow::Result<(usize, Vec<Row>)> {
    let Some(source) = Source::named(flags)? else {
        let all = Cluster::connect(flags).await?.fleet(kind).await?;
        let total = all.len();
        let rows = all.into_iter().filter(|found| !found.is_ready()).map(|found| {
            let is_current = found.is_current();
            Row { id: found.id, life: found.life.filter(|_| is_current), checkpoint: found.checkpoint }
        });
        return Ok((total, rows.collect()));
    };
    ensure!(flags.selector.is_none(), "history holds no labels, so -l cannot go with --server or --store");
    let criteria = flags.chosen_namespace().await.into_iter().fold(Criteria::new(), Criteria::namespace);
    let mut all = source.resources(&kind.into_iter().fold(criteria, Criteria::kind)).await?;
    all.sort_by_key(|found| found.id.clone());
    let rows = all.iter().filter(|found| found.lifecycle.state() != State::Ready);
    let row = |found: &kube_rearm::query::Resource| Row {
        id: (*found.id).clone(),
        life: Some((*found.lifecycle).clone()),
        checkpoint: None,
    };
    Ok((all.len(), rows.map(row).collect()))
}

/// A resource that waits goes under the cause at the end of its chain.
fn group(rows: &[Row]) -> Vec<Group<'_>> {
    let roots: BTreeMap<_, _> =
        rows.iter().filter_map(|row| Some((row.id.to_string(), row.life.as_ref()?.root_cause()?))).collect();
    let mut groups = BTreeMap::new();
    for row in rows {
        let end = row.checkpoint.as_ref().and_then(|checkpoint| checkpoint.chain().pop());
        let cause =
            [Some(row.id.to_string()), end].into_iter().flatten().find_map(|name| roots.get(&name).copied());
        let heading = match (cause, &row.life) {
            (Some(cause), _) => {
                format!("{} (cause {})", title(cause), cause.fingerprint.get(..8).unwrap_or_default())
            }
            (None, Some(life)) if life.is_paused() => "Paused".into(),
            (None, Some(life)) => life.note().unwrap_or("An attempt is owed or under way").into(),
            (None, None) => "Not yet seen by an operator at this generation".into(),
        };
        groups
            .entry(heading.clone())
            .or_insert_with(|| Group { cause, heading, rows: Vec::new() })
            .rows
            .push(row);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.cause.is_some(), group.rows.len())));
    groups
}

pub async fn run(flags: &Flags, args: &List) -> anyhow::Result<Exit> {
    let (total, rows) = unready(flags, args.kind.as_deref()).await?;
    let groups = group(&rows);
    let data = groups.iter().map(|group| {
        let resources =
            group.rows.iter().map(|row| why::data(&row.id, row.life.as_ref(), row.checkpoint.as_ref()));
        json!({"heading": group.heading, "cause": group.cause, "resources": resources.collect::<Vec<_>>()})
    });
    flags.show(
        &json!({"total": total, "notReady": rows.len(), "groups": data.collect::<Vec<_>>()}),
        || {
            let mut out = match (total, rows.len()) {
                (0, _) if flags.all_namespaces => "No resources found.\n".into(),
                (0, _) => "No resources found in this namespace. -A looks in all.\n".into(),
                (total, unready) => format!("{unready} of {total} not Ready.\n"),
            };
            groups.iter().for_each(|group| text(flags, &mut out, group));
            out
        },
    )?;
    Ok(if args.exit_code && !rows.is_empty() { Exit::NotReady } else { Exit::Done })
}

fn text(flags: &Flags, out: &mut String, group: &Group<'_>) {
    writeln!(out, "\n{}", bold(&safe(&group.heading))).ok();
    if let Some(cause) = group.cause {
        writeln!(out, "{}", flags.brief(&cause.message, 200)).ok();
    }
    let shown = if flags.is_wide() { usize::MAX } else { ROWS };
    let rows = group.rows.iter().take(shown).map(|Row { id, life, .. }| {
        let due = life.as_ref().and_then(Lifecycle::next_attempt_at).map_or("-".into(), relative);
        let state = life.as_ref().map_or(State::Pending, Lifecycle::state);
        let name = safe(format!("{}/{}", id.kind.to_lowercase(), id.name));
        vec![
            safe(id.namespace.as_deref().unwrap_or("-")),
            name,
            state.to_string(),
            if life.as_ref().is_some_and(Lifecycle::is_paused) { "paused".into() } else { due },
        ]
    });
    *out += &textwrap::indent(&table(&["NAMESPACE", "NAME", "STATE", "NEXT ATTEMPT"], rows), "  ");
    if group.rows.len() > shown {
        writeln!(out, "  … and {} more: -o wide shows them", group.rows.len() - shown).ok();
    }
}
