//! `retry`, `pause` and `resume`. Each only sets an annotation.

use std::time::Duration;

use crate::{
    State, annotations,
    query::{Criteria, Query},
};
use anyhow::{bail, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{
    args::{Change, DryRun, Flags, Retry},
    cluster::Cluster,
    exit::Exit,
    found::Found,
    output::safe,
    streams::{say, unless_reader_has_left},
    why,
};

/// Polling needs only the right to read, where a watch would need more.
const POLL: Duration = Duration::from_millis(250);

pub async fn connect(flags: &Flags) -> anyhow::Result<Cluster<'_>> {
    ensure!(
        !flags.names_source(),
        "this changes objects in the cluster, so it takes no --store, --server or --archive"
    );
    Cluster::connect(flags).await
}

/// A kind that keeps no checkpoint still shows its operator's hand.
fn bears_a_mark(found: &Found) -> bool {
    let managers = found.object.managed_fields().iter().filter_map(|fields| fields.manager.as_ref());
    found.is_managed()
        || found.object.finalizers().iter().chain(managers).any(|name| name.starts_with("kube-rearm"))
}

/// False only where that is plain: in doubt, an operator may have yet to start.
async fn may_be_managed(cluster: &Cluster<'_>, Found { kind, .. }: &Found) -> bool {
    let name = format!("{}.{}", kind.resource.plural, kind.resource.group);
    let has_room = |crd: CustomResourceDefinition| {
        let schemas = crd.spec.versions.into_iter().filter_map(|version| version.schema?.open_api_v3_schema);
        schemas.map(|schema| json!(schema)).any(|schema| {
            let status = &schema["properties"]["status"];
            let is_open =
                [&schema, status].iter().any(|part| part["x-kubernetes-preserve-unknown-fields"] == true);
            is_open
                || status["properties"]["lifecycle"].is_object()
                || status["properties"]["observedGeneration"]["default"] == -1
        })
    };
    kind.is_custom()
        && cluster.flags.timed(Api::all(cluster.client.clone()).get(&name)).await.map_or(true, has_room)
}

/// Refuses all of them if nothing manages the kind of one.
pub async fn check_managed(cluster: &Cluster<'_>, targets: &[Found], change: &Change) -> anyhow::Result<()> {
    for same in targets.chunk_by(|a, b| a.kind.resource == b.kind.resource).filter(|_| !change.force) {
        if let Some(first) = same.first().filter(|_| !same.iter().any(bears_a_mark)) {
            ensure!(
                may_be_managed(cluster, first).await,
                "no kube-rearm operator manages the kind {}, so nothing would act on this: `tree` shows what reads it, and --force does it anyway",
                first.id.kind
            );
        }
    }
    for found in targets.iter().filter(|found| !found.is_managed()) {
        say!("warning: {} has no status.lifecycle, so perhaps no operator will act on this", safe(&found.id));
    }
    Ok(())
}

async fn annotate(
    cluster: &Cluster<'_>,
    targets: &[Found],
    change: &Change,
    key: &str,
    value: Value,
) -> anyhow::Result<()> {
    // An annotation that is there can always be taken off.
    if !value.is_null() || !targets.iter().all(|found| found.object.annotations().contains_key(key)) {
        check_managed(cluster, targets, change).await?;
    }
    for found in targets {
        cluster.annotate(found, json!({key: value}), change.dry_run).await?;
    }
    Ok(())
}

fn report(flags: &Flags, targets: &[Found], change: &Change, done: &str) -> anyhow::Result<Exit> {
    let (ids, dry) = (
        Vec::from_iter(targets.iter().map(|found| &*found.id)),
        if change.dry_run == DryRun::None { "" } else { " (dry run)" },
    );
    let text = || ids.iter().map(|id| format!("{} {done}{dry}\n", safe(id))).collect();
    flags.show_named(&json!({"items": ids}), ids.iter().copied(), text)?;
    Ok(Exit::Done)
}

pub async fn pause(flags: &Flags, change: &Change, paused: bool) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let targets = cluster.select(&change.targets).await?;
    annotate(&cluster, &targets, change, annotations::PAUSED, paused.then_some("true").into()).await?;
    report(flags, &targets, change, if paused { "paused" } else { "resumed" })
}

fn fingerprint(found: &Found) -> Option<&str> {
    Some(&found.life.as_ref()?.root_cause()?.fingerprint)
}

async fn choose(cluster: &Cluster<'_>, args: &Retry) -> anyhow::Result<Vec<Found>> {
    let targets = &args.change.targets;
    let (kind, causes) = match &args.cause {
        Some(cause) => {
            ensure!(
                cause.trim().len() >= 4,
                "--cause takes at least four characters of the id that `list` shows"
            );
            (targets.names.only_kind("--cause")?, vec![cause.trim().to_lowercase()])
        }
        None if args.same_cause => {
            let named = cluster.select(targets).await?;
            if let Some(found) = named.iter().find(|found| fingerprint(found).is_none()) {
                bail!("{} has no root cause of its own: `why` says what it waits for", found.id);
            }
            (None, named.iter().filter_map(fingerprint).map(Into::into).collect())
        }
        None => return cluster.select(targets).await,
    };
    let mut sharing = cluster.fleet(kind).await?;
    let has_it =
        |own: &str| causes.iter().any(|cause| own.starts_with(cause.split('-').next().unwrap_or(cause)));
    // As `list` groups them, where one's name is a word of the message.
    let mut problems =
        Query::from_statuses(sharing.iter().filter_map(Found::resource)).overview(&Criteria::new()).problems;
    problems.retain(|problem| {
        problem
            .members()
            .iter()
            .filter_map(|one| one.lifecycle.root_cause())
            .any(|root| has_it(&root.fingerprint))
    });
    let uids: std::collections::HashSet<_> =
        problems.iter().flat_map(|problem| problem.members()).map(|one| &one.id.uid).collect();
    sharing.retain(|found| fingerprint(found).is_some() && uids.contains(&found.id.uid));
    ensure!(!sharing.is_empty(), "nothing here has that root cause");
    Ok(sharing)
}

pub async fn retry(flags: &Flags, args: &Retry) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let mut targets = choose(&cluster, args).await?;
    let token = jiff::Timestamp::now().to_string();
    annotate(&cluster, &targets, &args.change, annotations::RETRY, token.as_str().into()).await?;
    let is_paused = |found: &Found| found.life.as_ref().is_some_and(|life| life.is_paused());
    for found in targets.iter().filter(|found| is_paused(found)) {
        say!("warning: {} is paused, so its retry waits until it is resumed", safe(&found.id));
    }
    if !args.wait || args.change.dry_run != DryRun::None {
        return report(flags, &targets, &args.change, "will be retried");
    }

    let mut all_ready = true;
    let wait = async {
        for found in targets.iter_mut() {
            // One that has gone was being deleted, and its cleanup passed.
            while let Some(now) =
                cluster.get_in(found.id.namespace.as_deref(), &found.kind, &found.id.name).await?
            {
                *found = now;
                if is_paused(found) || has_ended(found, &token) {
                    all_ready &= !is_paused(found) && found.is_ready() && fingerprint(found).is_none();
                    break;
                }
                tokio::time::sleep(POLL).await;
            }
        }
        anyhow::Ok(())
    };
    if tokio::time::timeout(args.timeout, wait).await.ok().transpose()?.is_none() {
        say!("warning: the attempt had not ended when --timeout ran out");
        all_ready = false;
    }
    let data: Vec<_> = targets
        .iter()
        .map(|found| why::data(&found.id, found.life.as_deref(), found.checkpoint.as_ref()))
        .collect();
    let printed = flags.show_named(&json!({"items": data}), targets.iter().map(|found| &*found.id), || {
        targets.iter().map(|found| why::text(flags, found, None)).collect::<Vec<_>>().join("\n")
    });
    unless_reader_has_left(printed)?;
    Ok(if all_ready { Exit::Done } else { Exit::NotReady })
}

fn has_ended(found: &Found, token: &str) -> bool {
    found.life.as_ref().is_some_and(|life| {
        // A Ready resource stays Ready while its retry is owed, and is then due by its last event.
        let is_owed = life.next_attempt_at().is_some_and(|due| due <= life.updated_at());
        let is_busy =
            life.is_running() || is_owed || matches!(life.state(), State::Pending | State::Provisioning);
        life.retry_token() == Some(token) && !is_busy
    })
}
