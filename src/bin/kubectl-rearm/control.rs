//! `retry`, `pause` and `resume`. Each only sets an annotation.

use std::time::Duration;

use anyhow::{bail, ensure};
use kube_rearm::{State, annotations};
use serde_json::{Value, json};

use crate::{
    args::{Flags, Retry, Targets},
    cluster::{Cluster, Found},
    exit::{Exit, Usage},
    output::safe,
    why,
};

/// Polling needs only the right to read, where a watch would need more.
const POLL: Duration = Duration::from_millis(250);

pub async fn connect(flags: &Flags) -> anyhow::Result<Cluster<'_>> {
    ensure!(
        flags.store.is_none() && flags.server.is_none(),
        "this changes objects in the cluster, so it takes no --store or --server"
    );
    Cluster::connect(flags).await
}

async fn annotate(cluster: &Cluster<'_>, targets: &[Found], key: &str, value: Value) -> anyhow::Result<()> {
    for found in targets.iter().filter(|found| !found.is_managed()) {
        eprintln!(
            "warning: {} has no status.lifecycle, so perhaps no operator will act on this",
            safe(&found.id)
        );
    }
    for found in targets {
        cluster.annotate(found, json!({key: value})).await?;
    }
    Ok(())
}

fn report(flags: &Flags, targets: &[Found], done: &str) -> anyhow::Result<Exit> {
    let ids: Vec<_> = targets.iter().map(|found| &found.id).collect();
    flags.show(&json!({"items": ids}), || ids.iter().map(|id| format!("{} {done}\n", safe(id))).collect())?;
    Ok(Exit::Done)
}

pub async fn pause(flags: &Flags, targets: &Targets, paused: bool) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let targets = cluster.select(targets).await?;
    annotate(&cluster, &targets, annotations::PAUSED, paused.then_some("true").into()).await?;
    report(flags, &targets, if paused { "paused" } else { "resumed" })
}

fn fingerprint(found: &Found) -> Option<&str> {
    Some(&found.life.as_ref()?.root_cause()?.fingerprint)
}

async fn choose(cluster: &Cluster<'_>, args: &Retry) -> anyhow::Result<Vec<Found>> {
    let (kind, causes) = match &args.cause {
        Some(cause) => {
            ensure!(
                cause.trim().len() >= 4,
                "--cause takes at least four characters of the id that `list` shows"
            );
            let words = &args.targets.words;
            ensure!(
                words.len() < 2 && !words.concat().contains('/'),
                Usage("--cause takes a KIND at most, and no name".into())
            );
            (words.first().map(String::as_str), vec![cause.trim().to_lowercase()])
        }
        None if args.same_cause => {
            let named = cluster.select(&args.targets).await?;
            if let Some(found) = named.iter().find(|found| fingerprint(found).is_none()) {
                bail!("{} has no root cause of its own: `why` says what it waits for", found.id);
            }
            (None, named.iter().filter_map(fingerprint).map(Into::into).collect())
        }
        None => return cluster.select(&args.targets).await,
    };
    let mut sharing = cluster.fleet(kind).await?;
    sharing.retain(|found| {
        fingerprint(found).is_some_and(|own| causes.iter().any(|cause| own.starts_with(cause)))
    });
    ensure!(!sharing.is_empty(), "nothing here has that root cause");
    Ok(sharing)
}

pub async fn retry(flags: &Flags, args: &Retry) -> anyhow::Result<Exit> {
    let cluster = connect(flags).await?;
    let mut targets = choose(&cluster, args).await?;
    let token = jiff::Timestamp::now().to_string();
    annotate(&cluster, &targets, annotations::RETRY, token.as_str().into()).await?;
    let is_paused = |found: &Found| found.life.as_ref().is_some_and(|life| life.is_paused());
    for found in targets.iter().filter(|found| is_paused(found)) {
        eprintln!("warning: {} is paused, so its retry waits until it is resumed", safe(&found.id));
    }
    if !args.wait {
        return report(flags, &targets, "will be retried");
    }

    let mut all_ready = true;
    let wait = async {
        for found in targets.iter_mut() {
            let api = cluster.api(&found.kind, found.id.namespace.as_deref());
            // One that has gone was being deleted, and its cleanup passed.
            while let Some(object) = flags.timed(api.get_opt(&found.id.name)).await? {
                *found = Found::new(&found.kind, object);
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
        eprintln!("warning: the attempt had not ended when --timeout ran out");
        all_ready = false;
    }
    let data: Vec<_> = targets
        .iter()
        .map(|found| why::data(&found.id, found.life.as_ref(), found.checkpoint.as_ref()))
        .collect();
    flags.show(&json!({"items": data}), || {
        targets.iter().map(|found| why::text(flags, found)).collect::<Vec<_>>().join("\n")
    })?;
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
