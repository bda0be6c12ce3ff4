//! No-op objects to Ready beside a plain `Controller`, and a restart and a failover over them.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    measure::{self, Spread, goal},
    operators::WidgetSpec,
    running::{Cost, Program, Running},
    server::Server,
};

const SIZES: [usize; 2] = [2_000, 10_000];
const PROGRAMS: [Program; 2] = [Program::Rearm, Program::Plain];

async fn to_ready(program: Program, count: usize, padding: usize) -> Result<Cost> {
    let spec = |_| WidgetSpec { padding: "x".repeat(padding), ..WidgetSpec::default() };
    let server = Server::with(count, spec).await?;
    let store = measure::folder()?;
    let all_ready = server.until_ready_is("True", count).await?;
    let server_cpu_before = server.cpu_time()?;
    let began = Instant::now();
    let running = Running::start(program, &server, store.path())?;
    all_ready.await?;
    let cost = running.cost_since(began)?;
    let Cost { seconds, cpu_seconds, peak_mib } = cost;
    println!(
        "  {count} {program:?}: {seconds:.2} s, {peak_mib:.0} MiB, {cpu_seconds:.2} s of CPU, and {:.1?} in the API server",
        server.cpu_time()? - server_cpu_before
    );
    Ok(cost)
}

pub async fn plain() -> Result<()> {
    for count in SIZES {
        let pairs = measure::pairs(7, PROGRAMS, async |program| to_ready(program, count, 0).await).await?;
        Spread::ratio(&pairs, |cost| cost.seconds).goal("times the time", 1.05);
        Spread::ratio(&pairs, |cost| cost.cpu_seconds).goal("times the CPU", 1.3);
        if count == SIZES[1] {
            Spread::ratio(&pairs, |cost| cost.peak_mib).goal("times the memory", 0.75);
        }
    }
    Ok(())
}

pub async fn large() -> Result<()> {
    let pairs =
        measure::pairs(3, PROGRAMS, async |program| to_ready(program, SIZES[1], 20 << 10).await).await?;
    Spread::ratio(&pairs, |cost| cost.peak_mib).goal("times the memory", 1.0);
    Ok(())
}

/// Runs a replica until all of `count` objects are Ready and it has fallen idle. Gives its attempts and writes.
async fn lead(server: &Server, store: &Path, pod: &str, count: usize) -> Result<u64> {
    let writes_before = server.writes().await?;
    let all_ready = server.until_ready_is("True", count).await?;
    let settings = [("POD_NAME", pod), ("REARM_LISTEN", "127.0.0.1:0")];
    let mut running = Running::with(Program::Rearm, server, store, &settings)?;
    all_ready.await?;
    while measure::cpu_time_within(running.pid()?, Duration::from_secs(2))? > Duration::from_millis(40) {}
    running.child.kill().await?;
    let attempts = *running.attempts.borrow() as u64;
    Ok(attempts + server.writes().await? - writes_before)
}

/// Kills the leader over settled objects. The next has the same store or a new one, in turns.
pub async fn failover() -> Result<()> {
    let mut count = SIZES[1];
    let server = Server::with_widgets(count).await?;
    let mut store = measure::folder()?;
    lead(&server, store.path(), "first", count).await?;
    for round in 0..measure::rounds(7)? {
        for what in ["failover", "restart"] {
            if what == "failover" {
                store = measure::folder()?;
            }
            // One more object shows when the replica leads. Its attempt and its write are not counted.
            server.create(count, WidgetSpec::default()).await?;
            count += 1;
            let work = lead(&server, store.path(), &format!("pod-{round}"), count).await? - 2;
            goal(&format!("attempts and writes at a {what}, for a goal of none"), work as f64, work == 0);
        }
    }
    Ok(())
}
