//! `outages`: what went wrong across the fleet, and when.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};

use crate::query::{Affected, Criteria, Outage, Outages, Query};
use anyhow::ensure;
use jiff::Timestamp;

use super::{
    args::{self, Flags},
    cluster::Cluster,
    exit::{Exit, Usage},
    found::Found,
    holder::full_kind,
    names,
    output::{bold, describe, in_scope, length, paragraphs, safe, time, title},
    source::Source,
    streams::say,
};

/// How many outages are shown, unless the output is wide.
const OUTAGES: usize = 20;
/// How many of those that failed are named, and how many of those that waited, likewise.
const NAMES: usize = 6;

/// The answers to one question as one.
fn merged(mut answers: Vec<Outages>) -> Outages {
    let mut outages = answers.pop().unwrap_or_default();
    for answer in answers {
        outages.merge(answer);
    }
    outages
}

/// Asks each operator that a status or a Lease names. Where one does not answer, its objects' statuses do.
async fn from_cluster(flags: &Flags, kind: Option<&str>, mut criteria: Criteria) -> anyhow::Result<Outages> {
    if let Some(kind) = kind {
        criteria = criteria.kind(full_kind(flags, kind).await?);
    }
    let cluster = Cluster::connect(flags).await?;
    let listed =
        if flags.namespace.is_some() { cluster.fleet(kind).await } else { cluster.whole_fleet(kind).await };
    let leases = Source::addresses(&cluster).await;
    let objects = match listed {
        Ok(objects) => objects,
        // A user who may not list the objects can still ask an operator that a Lease names.
        Err(_) if !leases.is_empty() => Vec::new(),
        Err(error) => return Err(error),
    };

    let mut by_address: BTreeMap<Option<String>, Vec<&Found>> =
        leases.into_iter().map(|address| (Some(address), Vec::new())).collect();
    for found in objects.iter().filter(|found| found.life.is_some()) {
        by_address.entry(found.address()).or_default().push(found);
    }

    let mut answers = Vec::new();
    let mut unanswered = Vec::new();
    for (address, objects) in by_address {
        let ask = async { Source::discover(&cluster, address).await?.outages(&criteria).await };
        match ask.await {
            Ok(answer) => answers.push(answer),
            Err(error) => {
                say!(
                    "note: status answers for {} objects in their operator's place: {}",
                    objects.len(),
                    describe(&error)
                );
                unanswered.extend(objects.into_iter().filter_map(Found::resource));
            }
        }
    }
    // With no answer at all, statuses are asked even if there are none, so that the answer has a coverage.
    if !unanswered.is_empty() || answers.is_empty() {
        answers.push(Source::Local(Query::from_statuses(unanswered)).outages(&criteria).await?);
    }
    Ok(merged(answers))
}

/// Asks the source that a flag names.
async fn from_source(
    flags: &Flags,
    source: &Source<'_>,
    kind: Option<&str>,
    criteria: &Criteria,
) -> anyhow::Result<Outages> {
    let Some(kind) = kind else { return source.outages(criteria).await };
    let as_typed = source.outages(&criteria.clone().kind(kind)).await?;
    if !as_typed.items.is_empty() {
        return Ok(as_typed);
    }
    // The kind may be a short name, which only a cluster knows.
    let found = source.outages(&criteria.clone().kind(full_kind(flags, kind).await?)).await?;
    if found.items.is_empty() && !source.outages(criteria).await?.items.is_empty() {
        say!("note: there are outages, but none with a resource of the kind {}", safe(kind));
    }
    Ok(found)
}

/// What the command line asks for, but for the kinds.
fn criteria(flags: &Flags, args: &args::Outages) -> anyhow::Result<Criteria> {
    let mut criteria = args.window.criteria()?;
    if let Some(namespace) = flags.given_namespace() {
        criteria = criteria.namespace(namespace);
    }
    if let Some(class) = args.class {
        criteria = criteria.class(class);
    }
    if let Some(id) = &args.cause {
        criteria = criteria.cause(id.trim().to_lowercase());
    }
    Ok(criteria)
}

pub async fn run(flags: &Flags, args: &args::Outages) -> anyhow::Result<Exit> {
    let typed = args.kind.as_deref().unwrap_or_default();
    ensure!(flags.selector.is_none(), Usage("history holds no labels, so `outages` takes no -l".into()));
    ensure!(
        !typed.contains('/'),
        Usage("`outages` takes a KIND at most: for one resource, use `errors`".into())
    );
    let criteria = criteria(flags, args)?;
    let source = Source::named(flags)?;

    // A query takes one kind or none, so each kind is a query of its own.
    let mut kinds = Vec::from_iter(names::kinds(typed).map(Some));
    if kinds.is_empty() {
        kinds.push(None);
    }
    let mut answers = Vec::new();
    for kind in kinds {
        answers.push(match &source {
            Some(source) => from_source(flags, source, kind, &criteria).await?,
            None => from_cluster(flags, kind, criteria.clone()).await?,
        });
    }
    let outages = merged(answers);

    flags.notice(&args.window.reading())?;
    let affected = outages.items.iter().flat_map(|outage| &outage.resources);
    let existing = affected.filter(|one| !one.deleted).map(|one| &*one.id);
    flags.show_named(&outages, existing, || text(flags, &outages))?;
    Ok(Exit::Done)
}

fn text(flags: &Flags, outages: &Outages) -> String {
    let mut out = flags.coverage(&outages.coverage);
    if outages.items.is_empty() {
        return out + &paragraphs(&outages.coverage.none("outages"));
    }
    let limit = flags.limit_unless_wide(OUTAGES);
    // Where not all are shown, small ones must not crowd out the big one. The order stays that of time.
    let mut by_weight = Vec::from_iter(outages.items.iter().enumerate());
    by_weight.sort_by_cached_key(|(_, outage)| Reverse(outage.weight(Timestamp::now())));
    by_weight.truncate(limit);
    by_weight.sort_by_key(|(place, _)| *place);
    for (_, outage) in by_weight {
        outage_text(flags, &mut out, outage);
    }
    let left_out = outages.items.len().saturating_sub(limit);
    if left_out > 0 {
        writeln!(out, "\nAnd {left_out} smaller outages: -o wide shows them.").ok();
    }
    out
}

fn outage_text(flags: &Flags, out: &mut String, outage: &Outage) {
    let name = outage.cause.as_ref().map_or_else(|| safe(&outage.summary), title);
    let short_id = flags.brief(String::from_iter(outage.id.chars().take(8)), 8);
    writeln!(out, "\n{}{} (cause {short_id})", bold(&name), in_scope(&outage.scope)).ok();
    if let Some(cause) = &outage.cause {
        flags.field(out, "Cause", &cause.message);
    }
    let span = match outage.ended {
        Some(ended) => format!("{} to {} ({})", time(outage.began), time(ended), length(outage.began, ended)),
        None => format!("since {}, and it goes on", time(outage.began)),
    };
    flags.field(out, "When", span);
    if let Some(by) = &outage.ended_by {
        flags.field(out, "Ended by", by);
    }
    if outage.failed > 0 {
        let failed = outage.resources.iter().filter(|one| one.failed);
        flags.field(out, "Failed", count_and_names(flags, outage.failed, failed));
    }
    if outage.waited > 0 {
        let waited = outage.resources.iter().filter(|one| !one.failed);
        flags.field(out, "Waited", count_and_names(flags, outage.waited, waited));
    }
    if !outage.request_ids.is_empty() {
        flags.field(out, "Request ids", outage.request_ids.join(" "));
    }
    flags.next_step(out, outage.next_step.as_ref());
}

fn count_and_names<'a>(flags: &Flags, count: u64, resources: impl Iterator<Item = &'a Affected>) -> String {
    let name = |one: &Affected| format!("{}{}", one.id, if one.deleted { " (deleted)" } else { "" });
    let names = Vec::from_iter(resources.take(flags.limit_unless_wide(NAMES)).map(name));
    let more = if count > names.len() as u64 { ", … (-o wide names all)" } else { "" };
    format!("{count}: {}{more}", names.join(", "))
}
