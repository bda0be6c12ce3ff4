//! The whole operator under load, on a real API server: a large fleet, a storm of failures, and churn.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::Patch,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;

use crate::{
    measure::{self, Spread, goal, percentile},
    operators::{FAILING_ATTEMPT, WidgetSpec},
    running::{Cost, Program, Running},
    server::Server,
};

const STORM: Duration = Duration::from_secs(45);
const FAILING: usize = 3_000;
const EDIT_GAP: Duration = Duration::from_millis(400);
/// The default Lease lasts 15 s, and a leader stops after two thirds of that.
const LEASE_LOST: Duration = Duration::from_secs(10);
const CHURN: usize = 100_000;
const WAVE: usize = 1_000;

/// What a fleet has cost once every status has been written.
async fn a_tenth_failing(count: usize) -> Result<Cost> {
    let spec = |number| WidgetSpec { fails: number % 10 == 9, ..WidgetSpec::default() };
    let (server, store) = (Server::with(count, spec).await?, measure::folder()?);
    let (all_shown, began) = (server.until_ready_is("", count).await?, Instant::now());
    let running = Running::start(Program::Rearm, &server, store.path())?;
    all_shown.await?;
    let cost = running.cost_since(began)?;
    println!("  {count}: {:.0} s, {:.1} s of CPU, {:.0} MiB", cost.seconds, cost.cpu_seconds, cost.peak_mib);
    Ok(cost)
}

pub async fn fleet() -> Result<()> {
    // The small fleet stands in for the peer.
    let pairs = measure::pairs(3, [100_000, 10_000], a_tenth_failing).await?;
    Spread::ratio(&pairs, |cost| cost.cpu_seconds).goal("times the CPU", 12.0);
    Spread::ratio(&pairs, |cost| cost.peak_mib).goal("times the memory", 12.0);
    Spread::of(pairs.iter().map(|[large, _]| large.peak_mib)).goal("MiB", 512.0);
    Ok(())
}

/// Keeps the longest time between two renewals of the operator's Lease.
async fn watch_lease(server: &Server, longest: &mut Duration) -> Result<()> {
    let leases = watcher(Api::<Lease>::all(server.client.clone()), Default::default()).default_backoff();
    let (mut renewals, mut last) = (leases.applied_objects().boxed(), None);
    while let Some(lease) = renewals.try_next().await? {
        if lease.name_any().starts_with("kube-rearm") {
            *longest = last.replace(Instant::now()).map_or(*longest, |last| last.elapsed().max(*longest));
        }
    }
    Ok(())
}

/// Widget 0 does not fail, and is edited all the while. Gives the longest time from an edit to its attempt, and
/// the longest between two renewals of the Lease.
async fn one_cause(count: usize) -> Result<[Duration; 2]> {
    let spec = |number| WidgetSpec { fails: number > 0, ..WidgetSpec::default() };
    let (server, store) = (Server::with(1, spec).await?, measure::folder()?);
    let mut running = Running::start(Program::Rearm, &server, store.path())?;
    running.first.recv().await;
    let (began, mut lags, mut longest) = (Instant::now(), Vec::new(), Duration::ZERO);
    let mut slowest_watch = Duration::ZERO;
    let creates = stream::iter(1..=count).map(|number| server.create(number, spec(number)));
    let one = watcher::Config::default().fields("metadata.name=0");
    let mut versions = watcher(server.widgets(), one).applied_objects().boxed();
    versions.try_next().await?;
    let edits = async {
        while began.elapsed() < STORM {
            tokio::time::sleep(EDIT_GAP).await;
            let patch = Patch::Merge(json!({"spec": {"edits": lags.len() + 1}}));
            let edited = server.widgets().patch("0", &Default::default(), &patch).await?;
            let accepted = Instant::now();
            while versions.try_next().await?.is_some_and(|seen| seen.spec.edits < edited.spec.edits) {}
            let (seen, start) =
                (Instant::now(), running.first.recv().await.context("the operator has ended")?);
            slowest_watch = slowest_watch.max(seen - accepted);
            lags.push(start.saturating_duration_since(accepted));
        }
        anyhow::Ok(())
    };
    tokio::select! {
        ended = async { tokio::try_join!(creates.buffer_unordered(32).try_collect::<()>(), edits) } => drop(ended?),
        ended = watch_lease(&server, &mut longest) => ended?,
    }
    let cpu = measure::cpu_time(running.pid()?)?;
    // Each edit causes one.
    let writes = server.requests("widgets", &["PUT"]).await? - lags.len() as u64;
    let events = server.requests("events", &["POST", "PATCH"]).await?;
    let (median, worst) = (percentile(&mut lags, 50), percentile(&mut lags, 100));
    println!(
        "  {count}: {cpu:.1?} of CPU, {} attempts, {writes} status writes, {events} Events; an edit starts \
         after {median:.1?}, and {worst:.1?} at worst, where a watch took up to {slowest_watch:.1?}",
        *running.attempts.borrow() - lags.len()
    );
    Ok([worst, longest])
}

pub async fn storm() -> Result<()> {
    let mut runs = Vec::new();
    for _ in 0..measure::rounds(7)? {
        runs.push(one_cause(FAILING).await?);
    }
    let in_attempts = runs.iter().map(|[edit, _]| edit.div_duration_f64(FAILING_ATTEMPT));
    Spread::of(in_attempts)
        .goal(&format!("attempts of {FAILING_ATTEMPT:?} until an edit starts, at worst"), 1.0);
    let gaps = runs.iter().map(|[_, gap]| gap.as_secs_f64());
    Spread::of(gaps).goal("s between renewals of the Lease, at worst", LEASE_LOST.as_secs_f64());
    Ok(())
}

/// Gives the peak memory at the end, as a multiple of that half-way.
async fn make_and_delete() -> Result<f64> {
    let (server, store) = (Server::with_widgets(0).await?, measure::folder()?);
    let (running, mut memory, mut disk) =
        (Running::start(Program::Rearm, &server, store.path())?, Vec::new(), 0);
    for first in (0..CHURN).step_by(WAVE) {
        let all_ready = server.until_ready_is("True", WAVE).await?;
        let creates =
            stream::iter(first..first + WAVE).map(|number| server.create(number, WidgetSpec::default()));
        tokio::try_join!(creates.buffer_unordered(32).try_collect::<()>(), all_ready)?;
        let widgets = server.widgets();
        let deletes = stream::iter(first..first + WAVE)
            .map(async |number| widgets.delete(&number.to_string(), &Default::default()).await.map(drop));
        deletes.buffer_unordered(32).try_collect::<()>().await?;
        disk = std::fs::metadata(store.path().join("log/db")).map_or(disk, |file| disk.max(file.len() >> 20));
        if (first + WAVE).is_multiple_of(CHURN / 10) {
            let peak = measure::peak_mib(running.pid()?)?;
            println!("  {}: {peak:.1} MiB at its peak, and {disk} MiB on disk", first + WAVE);
            memory.push(peak);
        }
    }
    let kept = kube_rearm::store::Store::open_copy(store.path())?.resources().count();
    goal("histories kept, for a goal of 10,000 and an eighth", kept as f64, kept <= 11_250);
    Ok(memory[9] / memory[4])
}

pub async fn churn() -> Result<()> {
    let mut growths = Vec::new();
    for _ in 0..measure::rounds(7)? {
        growths.push(make_and_delete().await?);
    }
    Spread::of(growths).goal("times the memory of half-way", 1.02);
    Ok(())
}
