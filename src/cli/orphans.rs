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
    output::{bold, describe, relative, safe},
    source::Source,
    streams::say,
};

/// The records outlive the operator, its store and the CRD.
async fn from_records(cluster: &Cluster<'_>) -> anyhow::Result<Vec<Orphan>> {
    let (flags, labelled) = (cluster.flags, ListParams::default().labels(annotations::ORPHANS));
    let here = Api::<ConfigMap>::default_namespaced(cluster.client.clone());
    let maps = match flags.namespace.is_some() && !flags.all_namespaces {
        true => flags.timed(here.list(&labelled)).await?,
        false => match flags.timed(Api::<ConfigMap>::all(cluster.client.clone()).list(&labelled)).await {
            Ok(maps) => maps,
            Err(_) => {
                let maps = flags.timed(here.list(&labelled)).await?;
                say!("note: only namespace {} could be listed", cluster.client.default_namespace());
                maps
            }
        },
    };
    let records = maps.into_iter().flat_map(|map| map.data.unwrap_or_default().into_values());
    Ok(records.filter_map(|text| serde_json::from_str(&text).ok()).collect())
}

/// History also has those whose namespace has gone. It fails only if neither can be read.
async fn from_cluster(flags: &Flags, criteria: &Criteria) -> anyhow::Result<Vec<Orphan>> {
    let cluster = Cluster::connect(flags).await?;
    let objects = cluster.whole_fleet(None).await.unwrap_or_default();
    let mut addresses = BTreeSet::from_iter(Source::addresses(&cluster).await);
    addresses.extend(objects.iter().filter_map(|found| found.address()));
    let mut history = None::<Vec<Orphan>>;
    for address in addresses {
        match async { Source::discover(&cluster, Some(address)).await?.orphans(criteria).await }.await {
            Ok(orphans) => history.get_or_insert_default().extend(orphans),
            Err(error) => say!("note: an operator's history is left out: {}", describe(&error)),
        }
    }
    let mut all = match (from_records(&cluster).await, &history) {
        (Ok(records), _) => records,
        (Err(error), None) => return Err(error),
        (Err(error), Some(_)) => {
            say!("note: the records in ConfigMaps are left out: {}", describe(&error));
            Vec::new()
        }
    };
    all.retain(|orphan| criteria.keeps_orphan(orphan));
    all.extend(history.unwrap_or_default());
    Ok(all)
}

pub async fn run(flags: &Flags, args: &args::Orphans) -> anyhow::Result<Exit> {
    ensure!(flags.selector.is_none(), Usage("an orphan has no labels, so `orphans` takes no -l".into()));
    ensure!(!args.kind.iter().any(|kind| kind.contains('/')), Usage("`orphans` takes a KIND at most".into()));
    let namespace =
        flags.namespace.iter().filter(|_| !flags.all_namespaces).map(|name| name.trim().to_lowercase());
    let criteria = namespace.fold(args.window.criteria()?, Criteria::namespace);
    let mut all = match Source::named(flags)? {
        Some(source) => source.orphans(&criteria).await?,
        None => from_cluster(flags, &criteria).await?,
    };
    let kinds = Vec::from_iter(args::kinds(args.kind.as_deref().unwrap_or_default()));
    let is_wanted =
        |orphan: &Orphan| kinds.iter().any(|kind| Criteria::new().kind(*kind).keeps_orphan(orphan));
    let mut seen = BTreeSet::new();
    all.retain(|orphan| (kinds.is_empty() || is_wanted(orphan)) && seen.insert(orphan.object.uid.clone()));
    all.sort_by_key(|orphan| Reverse(orphan.since));

    flags.notice(&args.window.reading())?;
    flags
        .show_named(&json!({"items": all}), all.iter().map(|orphan| &orphan.object), || text(flags, &all))?;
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
