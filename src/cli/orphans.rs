//! `orphans`: the resources whose objects have gone without them, and how to take each back.

use std::{cmp::Reverse, collections::BTreeSet, fmt::Write};

use crate::{
    annotations,
    query::{Criteria, Orphan},
};
use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::ListParams};
use serde_json::json;

use super::{
    args::{self, Flags},
    cluster::Cluster,
    exit::{Exit, Usage},
    names,
    output::{bold, describe, relative, safe},
    source::Source,
    streams::say,
};

/// The orphans that are recorded in ConfigMaps, which outlive the operator, its store and the CRD.
async fn from_records(cluster: &Cluster<'_>) -> anyhow::Result<Vec<Orphan>> {
    let flags = cluster.flags;
    let labelled = ListParams::default().labels(annotations::ORPHANS);
    let here = Api::<ConfigMap>::default_namespaced(cluster.client.clone());
    let everywhere = Api::<ConfigMap>::all(cluster.client.clone());
    let maps = if flags.given_namespace().is_some() {
        flags.timed(here.list(&labelled)).await?
    } else if let Ok(maps) = flags.timed(everywhere.list(&labelled)).await {
        maps
    } else {
        let maps = flags.timed(here.list(&labelled)).await?;
        say!("note: only namespace {} could be listed", cluster.client.default_namespace());
        maps
    };
    let records = maps.into_iter().flat_map(|map| map.data.unwrap_or_default().into_values());
    Ok(records.filter_map(|text| serde_json::from_str(&text).ok()).collect())
}

/// The orphans in the history of each operator that can be found. None if no operator answers.
async fn from_operators(cluster: &Cluster<'_>, criteria: &Criteria) -> Option<Vec<Orphan>> {
    let mut all: Option<Vec<Orphan>> = None;
    for address in Source::every_address(cluster).await {
        let ask = async { Source::discover(cluster, Some(address)).await?.orphans(criteria).await };
        match ask.await {
            Ok(orphans) => all.get_or_insert_default().extend(orphans),
            Err(error) => say!("note: an operator's history is left out: {}", describe(&error)),
        }
    }
    all
}

/// The orphans in the records and in history, which also has those whose namespace has gone.
/// This fails only if neither can be read.
async fn from_cluster(flags: &Flags, criteria: &Criteria) -> anyhow::Result<Vec<Orphan>> {
    let cluster = Cluster::connect(flags).await?;
    let history = from_operators(&cluster, criteria).await;
    let mut all = match from_records(&cluster).await {
        Ok(records) => records,
        Err(error) if history.is_none() => return Err(error),
        Err(error) => {
            say!("note: the records in ConfigMaps are left out: {}", describe(&error));
            Vec::new()
        }
    };
    if history.is_none() {
        say!(
            "note: no operator answered, so orphans whose namespace has gone are left out: give --server, --store or --archive"
        );
    }
    all.retain(|orphan| criteria.keeps_orphan(orphan));
    all.extend(history.unwrap_or_default());
    Ok(all)
}

pub async fn run(flags: &Flags, args: &args::Orphans) -> anyhow::Result<Exit> {
    let typed = args.kind.as_deref().unwrap_or_default();
    ensure!(flags.selector.is_none(), Usage("an orphan has no labels, so `orphans` takes no -l".into()));
    ensure!(!typed.contains('/'), Usage("`orphans` takes a KIND at most".into()));
    let mut criteria = args.window.criteria()?;
    if let Some(namespace) = flags.given_namespace() {
        criteria = criteria.namespace(namespace);
    }
    let mut all = match Source::named(flags)? {
        Some(source) => source.orphans(&criteria).await?,
        None => from_cluster(flags, &criteria).await?,
    };

    let kinds = Vec::from_iter(names::kinds(typed).map(|kind| Criteria::new().kind(kind)));
    if !kinds.is_empty() {
        all.retain(|orphan| kinds.iter().any(|kind| kind.keeps_orphan(orphan)));
    }
    // An orphan can be both in a record and in history.
    let mut seen = BTreeSet::new();
    all.retain(|orphan| seen.insert(orphan.object.uid.clone()));
    all.sort_by_key(|orphan| Reverse(orphan.since));

    flags.notice(&args.window.reading())?;
    let ids = all.iter().map(|orphan| &orphan.object);
    flags.show_named(&json!({"items": all}), ids, || text(flags, &all))?;
    Ok(Exit::Done)
}

fn text(flags: &Flags, all: &[Orphan]) -> String {
    if all.is_empty() {
        return "No orphans are on record.\n".into();
    }
    let mut out = String::new();
    for Orphan { object, id, seed, how, since, .. } in all {
        writeln!(out, "{}: {}, {}", bold(&safe(object)), safe(how), relative(*since)).ok();
        flags.field(&mut out, "Resource", id.as_deref().unwrap_or("its id is not known"));
        match seed {
            Some(seed) => flags.field(&mut out, "Annotation", format!("{}: {seed}", annotations::IDENTITY)),
            None => flags.field(&mut out, "Idempotency key", &object.uid),
        }
        out.push('\n');
    }
    out + "To take one back, apply its object again with that annotation, and run `kubectl rearm adopt` on it.\n"
}
