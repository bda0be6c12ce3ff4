//! The store with 10,000 and with 100,000 resources. Each phase is a process of its own.

use std::{process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use kube_rearm::{
    Class, Failure, Policy,
    jiff::Timestamp,
    lifecycle::{Input, Lifecycle, Outcome, Record},
    query::{Criteria, Query},
    store::{ResourceId, Store},
};
use tokio::task::JoinSet;

use crate::measure::{self, goal, percentile};

const EVENTS: usize = 10;
const TASKS: u64 = 256;

/// With a UID as random and as long as a real one.
pub fn id(number: u64) -> ResourceId {
    let uid = format!("{:036x}", fastrand::Rng::with_seed(number).u128(..));
    ResourceId::new("bench.kube-rearm.io", "Widget", Some("default"), &format!("widget-{number}"), &uid)
}

/// A log that fails twice on a quota, turns Ready, and is edited.
pub fn events(count: usize) -> Result<Vec<Record>> {
    let message = "Quota exceeded for resources: ['network']. Ask an administrator to raise it.";
    let quota = Failure::new(Class::Quota, message).with_code("OverQuota").with_request_id(id(0).uid);
    let (mut life, mut log, policy) = (Lifecycle::default(), Vec::new(), Policy::default());
    let (mut now, mut generation) = (Timestamp::now(), 1);
    while log.len() < count {
        now = life.next_attempt_at().unwrap_or(now);
        log.extend(life.step(Input::Generation(generation), &policy, now, 0)?);
        log.extend(life.step(Input::Start, &policy, now, 0)?);
        let outcome = if life.attempts() <= 2 { Outcome::failed(&quota, now) } else { Outcome::ready() };
        generation += i64::from(life.attempts() > 2);
        log.extend(life.step(Input::Finish(life.attempts(), outcome), &policy, now, 0)?);
    }
    log.truncate(count);
    Ok(log)
}

/// Prints its seconds, its peak MiB and the MiB on disk.
pub async fn fill(folder: &str, count: u64) -> Result<()> {
    let (store, records, began) = (Store::open(folder)?, events(EVENTS)?, Instant::now());
    let task = |first: u64| {
        let (store, records) = (store.clone(), records.clone());
        async move {
            for id in (first..count).step_by(TASKS as usize).map(id) {
                for record in records.chunks(1) {
                    store.append(&id, record)?.durable().await?;
                }
            }
            anyhow::Ok(())
        }
    };
    (0..TASKS).map(task).collect::<JoinSet<_>>().join_all().await.into_iter().collect::<Result<()>>()?;
    let (time, disk) = (began.elapsed().as_secs_f64(), store.size_on_disk() >> 20);
    println!("{time} {} {disk}", measure::peak_mib(std::process::id())?);
    Ok(())
}

/// Prints its seconds to open, its peak MiB, a history's ms at p99, and its ms of CPU when idle.
pub fn reopen(folder: &str, count: u64) -> Result<()> {
    let began = Instant::now();
    let query = Query::new(Store::open(folder)?);
    let (time, mut reads, pid) = (began.elapsed().as_secs_f64(), Vec::new(), std::process::id());
    for _ in 0..10_000 {
        let (id, began) = (id(fastrand::u64(..count)), Instant::now());
        let history = query.history(&id.uid, &Criteria::new())?.context("a resource was lost")?;
        reads.push(began.elapsed());
        ensure!(history.entries.len() == EVENTS, "an event was lost");
    }
    let (p99, idle) = (percentile(&mut reads, 99).as_secs_f64(), measure::idle_cpu(pid)?.as_secs_f64());
    println!("{time} {} {} {}", measure::peak_mib(pid)?, p99 * 1e3, idle * 1e3);
    Ok(())
}

fn phases(count: u64) -> Result<Vec<f64>> {
    let (folder, mut figures) = (measure::folder()?, Vec::new());
    for phase in ["--fill", "--reopen"] {
        let mut command = Command::new(std::env::current_exe()?);
        let output = command.arg(phase).arg(folder.path()).arg(count.to_string()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        for word in String::from_utf8(output.stdout)?.split_whitespace() {
            figures.push(word.parse()?);
        }
    }
    Ok(figures)
}

pub fn run() -> Result<()> {
    let (sizes, mut best) = ([10_000, 100_000], [[f64::MAX; 7]; 2]);
    for _ in 0..measure::rounds(3)? {
        for (count, best) in sizes.into_iter().zip(&mut best) {
            best.iter_mut().zip(phases(count)?).for_each(|(best, figure)| *best = best.min(figure));
        }
    }
    for (count, [fill, memory, disk, open, open_memory, read, idle]) in sizes.into_iter().zip(best) {
        println!(
            "  {count}: written in {fill:.2} s with {memory:.0} MiB, {disk:.0} MiB on disk; reopened in \
             {open:.2} s with {open_memory:.0} MiB; a history in {read:.3} ms at p99; {idle:.1} ms of CPU in 10 idle seconds"
        );
    }
    let [small, large] = best;
    let memory = |figures: [f64; 7]| figures[1].max(figures[4]);
    for (text, figure, limit) in [
        ("times the time", large[0] / small[0], 12.0),
        ("times the memory", memory(large) / memory(small), 12.0),
        ("MiB", memory(large), 256.0),
        ("s to reopen", large[3], 3.0),
        ("ms for a history", large[5], 1.0),
    ] {
        goal(&format!("{text}, for a goal of {limit}"), figure, figure <= limit);
    }
    Ok(())
}
