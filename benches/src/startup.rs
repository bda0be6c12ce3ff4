//! No-op objects to Ready, and a restart over them.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;

use crate::{
    measure::{self, goal, median},
    operators::WidgetSpec,
    running::{Program, Running, STATUS},
    server::Server,
};

const SIZES: [usize; 2] = [2_000, 10_000];

/// Gives the seconds from the start of the process until all are Ready, and its peak MiB.
async fn to_ready(program: Program, count: usize, padding: usize, then_restart: bool) -> Result<(f64, f64)> {
    let spec = |_| WidgetSpec { padding: "x".repeat(padding), ..WidgetSpec::default() };
    let (server, store) = (Server::with(count, spec).await?, measure::folder()?);
    let all_ready = server.until_ready_is("True", count).await?;
    let (server_cpu, began) = (server.cpu_time()?, Instant::now());
    let mut running = Running::start(program, &server, store.path())?;
    all_ready.await?;
    let (time, memory) = (began.elapsed().as_secs_f64(), measure::peak_mib(running.pid()?)?);
    let (cpu, server_cpu) = (measure::cpu_time(running.pid()?)?, server.cpu_time()? - server_cpu);
    println!(
        "  {count} {program:?}: {time:.2} s, {memory:.0} MiB, {} writes; CPU {cpu:.1?}, and {server_cpu:.1?} in the API server",
        server.writes().await?
    );
    running.child.kill().await?;
    if program == Program::Rearm {
        let status = server.widgets().get("0").await?.status;
        *STATUS.lock() = json!(status);
    }
    if then_restart {
        restart(program, &server, store.path(), count).await?;
    }
    Ok((time, memory))
}

/// One more object shows when the operator is up. Its attempts and its write are not counted.
async fn restart(program: Program, server: &Server, store: &Path, count: usize) -> Result<()> {
    let before = server.writes().await?;
    server.create(count, WidgetSpec::default()).await?;
    let last_ready = server.until_ready_is("True", count + 1).await?;
    let mut running = Running::start(program, server, store)?;
    last_ready.await?;
    while tokio::time::timeout(Duration::from_secs(2), running.attempts.changed()).await.is_ok() {}
    let idle = measure::idle_cpu(running.pid()?)?;
    // A plain Controller also reconciles for its own write.
    let own = if program == Program::Plain { 2 } else { 1 };
    let (attempts, writes) = (*running.attempts.borrow() - own, server.writes().await? - before - 1);
    println!("    after SIGKILL: {attempts} attempts, {writes} writes, {idle:.1?} of CPU in 10 idle seconds");
    if program == Program::Rearm {
        let work = attempts as f64 + writes as f64;
        goal("attempts and writes at a restart, for a goal of none", work, work == 0.0);
    }
    Ok(())
}

/// Gives the medians of the ratios of our time and memory to each peer's.
async fn ratios(peers: &[Program], count: usize, padding: usize, rounds: usize) -> Result<Vec<[f64; 2]>> {
    let mut ratios = vec![[Vec::new(), Vec::new()]; peers.len()];
    for round in 0..rounds {
        let then_restart = peers[0] == Program::Plain && count == SIZES[1] && round + padding == 0;
        let ours = to_ready(Program::Rearm, count, padding, then_restart).await?;
        for (peer, [times, memories]) in peers.iter().zip(&mut ratios) {
            let theirs = to_ready(*peer, count, padding, then_restart && *peer == Program::Plain).await?;
            times.push(ours.0 / theirs.0);
            memories.push(ours.1 / theirs.1);
        }
    }
    Ok(ratios.into_iter().map(|both| both.map(median)).collect())
}

pub async fn plain() -> Result<()> {
    for count in SIZES {
        let ratios = ratios(&[Program::Plain, Program::Floor], count, 0, measure::rounds(5)?).await?;
        let ([time, memory], [floor, _]) = (ratios[0], ratios[1]);
        goal("times a plain Controller's time, for a goal of 1.1", time, time <= 1.1);
        println!("  => {floor:.2} times that of one which writes our status");
        if count == SIZES[1] {
            goal("times its memory, for a goal of 1", memory, memory <= 1.0);
        }
    }
    Ok(())
}

pub async fn large() -> Result<()> {
    let [_, memory] = ratios(&[Program::Plain], SIZES[1], 20 << 10, measure::rounds(1)?).await?[0];
    goal("times a plain Controller's memory, for a goal of 1", memory, memory <= 1.0);
    Ok(())
}

pub async fn kopf() -> Result<()> {
    for count in SIZES {
        let [time, memory] = ratios(&[Program::Kopf], count, 0, measure::rounds(1)?).await?[0];
        goal("of kopf's time, for a goal of 0.5", time, time <= 0.5);
        goal("of kopf's memory, for a goal of 0.5", memory, memory <= 0.5);
    }
    Ok(())
}
