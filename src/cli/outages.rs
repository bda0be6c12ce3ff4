//! `outages`: what went wrong across the fleet, and when.

use std::{collections::BTreeMap, fmt::Write};

use crate::query::{Criteria, Outage, Outages, Query};
use anyhow::ensure;

use super::{
    args::{self, Flags},
    cluster::Cluster,
    exit::{Exit, Usage},
    found::Found,
    holder::full_kind,
    output::{bold, describe, length, paragraphs, safe, time, title},
    source::Source,
    streams::say,
};

/// Unless the output is wide.
const OUTAGES: usize = 20;
const NAMES: usize = 6;

/// Asks each operator that a status names. Where one does not answer, its objects' statuses do.
async fn from_cluster(flags: &Flags, kind: Option<&str>, criteria: &Criteria) -> anyhow::Result<Outages> {
    let cluster = Cluster::connect(flags).await?;
    let all =
        if flags.namespace.is_some() { cluster.fleet(kind).await } else { cluster.whole_fleet(kind).await };
    let mut by_operator = BTreeMap::<_, Vec<&Found>>::from_iter(
        Source::addresses(&cluster).await.into_iter().map(|address| (Some(address), Vec::new())),
    );
    let all = all.or_else(|error| if by_operator.is_empty() { Err(error) } else { Ok(Vec::new()) })?;
    all.iter()
        .filter(|found| found.life.is_some())
        .for_each(|found| by_operator.entry(found.address()).or_default().push(found));
    let (mut answers, mut unanswered) = (Vec::new(), Vec::new());
    for (address, objects) in by_operator {
        match async { Source::discover(&cluster, address).await?.outages(criteria).await }.await {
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
    let from_status = !unanswered.is_empty() || answers.is_empty();
    let mut outages = match answers.pop_if(|_| !from_status) {
        Some(first) => first,
        None => Source::Local(Query::from_statuses(unanswered)).outages(criteria).await?,
    };
    answers.into_iter().for_each(|answer| outages.merge(answer));
    Ok(outages)
}

pub async fn run(flags: &Flags, args: &args::Outages) -> anyhow::Result<Exit> {
    ensure!(flags.selector.is_none(), Usage("history holds no labels, so `outages` takes no -l".into()));
    ensure!(
        !args.kind.iter().any(|kind| kind.contains('/')),
        Usage("`outages` takes a KIND at most: for one resource, use `errors`".into())
    );
    let namespace =
        flags.namespace.iter().filter(|_| !flags.all_namespaces).map(|name| name.trim().to_lowercase());
    let criteria = namespace.fold(args.window.criteria()?, Criteria::namespace);
    let criteria = args.class.into_iter().fold(criteria, Criteria::class);
    let criteria = args.cause.iter().map(|id| id.trim().to_lowercase()).fold(criteria, Criteria::cause);
    let (source, mut each) = (Source::named(flags)?, Vec::new());
    let kinds = Vec::from_iter(args::kinds(args.kind.as_deref().unwrap_or_default()).map(Some));
    for kind in if kinds.is_empty() { vec![None] } else { kinds } {
        let Some(source) = &source else {
            let full = match kind {
                Some(kind) => Some(full_kind(flags, kind).await?),
                None => None,
            };
            each.push(
                from_cluster(flags, kind, &full.into_iter().fold(criteria.clone(), Criteria::kind)).await?,
            );
            continue;
        };
        let mut found = source.outages(&kind.into_iter().fold(criteria.clone(), Criteria::kind)).await?;
        if let Some(kind) = kind.filter(|_| found.items.is_empty()) {
            found = source.outages(&criteria.clone().kind(full_kind(flags, kind).await?)).await?;
            if found.items.is_empty() && !source.outages(&criteria).await?.items.is_empty() {
                say!("note: there are outages, but none with a resource of the kind {}", safe(kind));
            }
        }
        each.push(found);
    }
    let mut outages = each.pop().unwrap_or_default();
    each.into_iter().for_each(|more| outages.merge(more));
    flags.notice(&args.window.reading())?;
    let ids = outages
        .items
        .iter()
        .flat_map(|outage| &outage.resources)
        .filter(|one| !one.deleted)
        .map(|one| &*one.id);
    flags.show_named(&outages, ids, || text(flags, &outages))?;
    Ok(Exit::Done)
}

fn text(flags: &Flags, outages: &Outages) -> String {
    let (mut out, shown) =
        (flags.coverage(&outages.coverage), if flags.is_wide() { usize::MAX } else { OUTAGES });
    outages.items.iter().take(shown).for_each(|outage| describe_one(flags, &mut out, outage));
    match outages.items.len() {
        0 => out + &paragraphs(&outages.coverage.none("outages")),
        all if all > shown => format!("{out}\nAnd {} earlier outages: -o wide shows them.\n", all - shown),
        _ => out,
    }
}

fn describe_one(flags: &Flags, out: &mut String, outage: &Outage) {
    let name = outage.cause.as_ref().map_or_else(|| safe(&outage.summary), title);
    let scope =
        if outage.scope.is_empty() { String::new() } else { format!(" in scope {}", safe(&outage.scope)) };
    writeln!(
        out,
        "\n{}{scope} (cause {})",
        bold(&name),
        flags.brief(outage.id.chars().take(8).collect::<String>(), 8)
    )
    .ok();
    outage.cause.iter().for_each(|cause| flags.field(out, "Cause", &cause.message));
    let span = match outage.ended {
        Some(ended) => format!("{} to {} ({})", time(outage.began), time(ended), length(outage.began, ended)),
        None => format!("since {}, and it goes on", time(outage.began)),
    };
    flags.field(out, "When", span);
    outage.ended_by.iter().for_each(|by| flags.field(out, "Ended by", by));
    for (label, failed, count) in [("Failed", true, outage.failed), ("Waited", false, outage.waited)] {
        let own = outage.resources.iter().filter(|one| one.failed == failed).take(if flags.is_wide() {
            usize::MAX
        } else {
            NAMES
        });
        let names = Vec::from_iter(
            own.map(|one| format!("{}{}", one.id, if one.deleted { " (deleted)" } else { "" })),
        );
        let more = if count > names.len() as u64 { ", … (-o wide names all)" } else { "" };
        if count > 0 {
            flags.field(out, label, format!("{count}: {}{more}", names.join(", ")));
        }
    }
    if !outage.request_ids.is_empty() {
        flags.field(out, "Request ids", outage.request_ids.join(" "));
    }
}
