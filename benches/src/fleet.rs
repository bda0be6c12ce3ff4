//! The whole operator at two sizes, on a real API server.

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
    measure::{self, goal, percentile},
    operators::{FAILING_ATTEMPT, WidgetSpec},
    running::{Program, Running},
    server::Server,
};

const STORM: Duration = Duration::from_secs(120);
/// The default Lease lasts 15 s, and a leader stops after two thirds of that.
const LEASE_LOST: Duration = Duration::from_secs(10);
const CHURN: usize = 100_000;
const WAVE: usize = 1_000;

fn compare<const N: usize>(names: [&str; N], small: [f64; N], large: [f64; N]) {
    for (name, ratio) in names.iter().zip(large.iter().zip(small).map(|(large, small)| large / small)) {
        goal(&format!("times the {name}, for a goal of 12"), ratio, ratio <= 12.0);
    }
}

/// Gives its seconds of CPU and its peak MiB, once every status has been written.
async fn a_tenth_failing(count: usize) -> Result<[f64; 2]> {
    let spec = |number| WidgetSpec { fails: number % 10 == 9, ..WidgetSpec::default() };
    let (server, store) = (Server::with(count, spec).await?, measure::folder()?);
    let (all_shown, began) = (server.until_ready_is("", count).await?, Instant::now());
    let running = Running::start(Program::Rearm, &server, store.path())?;
    all_shown.await?;
    let (cpu, memory) = (measure::cpu_time(running.pid()?)?, measure::peak_mib(running.pid()?)?);
    println!("  {count}: {:.0?}, {cpu:.1?} of CPU, {memory:.0} MiB", began.elapsed());
    Ok([cpu.as_secs_f64(), memory])
}

pub async fn fleet() -> Result<()> {
    let (small, large) = (a_tenth_failing(10_000).await?, a_tenth_failing(100_000).await?);
    compare(["CPU", "memory"], small, large);
    goal("MiB, for a goal of 512", large[1], large[1] <= 512.0);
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

/// Widget 0 does not fail, and is edited all the while. Gives CPU, status writes and Events.
async fn one_cause(count: usize) -> Result<[f64; 3]> {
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
            tokio::time::sleep(Duration::from_secs(1)).await;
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
    let attempts = worst.div_duration_f64(FAILING_ATTEMPT);
    goal(&format!("attempts of {FAILING_ATTEMPT:?} at worst, for a goal of 1"), attempts, attempts <= 1.0);
    goal(
        "s at most between renewals of the Lease, for a goal of 10",
        longest.as_secs_f64(),
        longest < LEASE_LOST,
    );
    Ok([cpu.as_secs_f64(), writes as f64, events as f64])
}

pub async fn storm() -> Result<()> {
    compare(["CPU", "status writes", "Events"], one_cause(300).await?, one_cause(3_000).await?);
    Ok(())
}

pub async fn churn() -> Result<()> {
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
            println!("  {}: {peak:.0} MiB at its peak, and {disk} MiB on disk", first + WAVE);
            memory.push(peak);
        }
    }
    let (growth, kept) =
        (memory[9] / memory[4], kube_rearm::store::Store::open_copy(store.path())?.resources().count());
    goal("times the memory of half-way, for a goal of 1.1", growth, growth <= 1.1);
    goal("histories kept, for a goal of 10,000 and an eighth", kept as f64, kept <= 11_250);
    Ok(())
}
