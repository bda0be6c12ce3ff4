//! How long an append waits while the store drops four fifths of its logs, and compacts itself.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube_rearm::{
    Policy,
    jiff::Timestamp,
    lifecycle::{Closure, Input, Lifecycle},
    store::{Retention, Store},
};

use crate::{
    measure::{self, goal, percentile},
    scale::{events, id},
};

const RESOURCES: u64 = 100_000;
const EVENTS: usize = 10;
/// One in this many stays.
const STAYING: u64 = 5;
const GOAL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn run() -> Result<()> {
    let (folder, now) = (measure::folder()?, Timestamp::now());
    let (store, records) = (Store::open(&folder)?, events(EVENTS)?);
    let closing =
        Lifecycle::replay(&records)?.decide(Input::Close(Closure::Deleted), &Policy::default(), now, 0);
    store.set_retention(Retention::default().max_deleted(usize::MAX));
    for number in 0..RESOURCES {
        let end = if number % STAYING == 0 { &[][..] } else { &closing };
        let commit = store.append(&id(number), &[&records, end].concat())?;
        if number % 100 == 99 {
            commit.durable().await?;
        }
    }
    let is_compacting = || ["log.new", "log.old"].iter().any(|name| folder.path().join(name).exists());
    let (mut waits, mut number, before) = ([Vec::new(), Vec::new()], RESOURCES, store.size_on_disk());
    let (began, mut has_begun) = (Instant::now(), false);
    while began.elapsed() < PATIENCE && (!has_begun || is_compacting()) {
        let is_busy = began.elapsed() > Duration::from_secs(10);
        if is_busy && waits[1].is_empty() {
            store.set_retention(Retention::default().max_deleted(0));
            drop(store.sweep(now)?);
        }
        let sent = Instant::now();
        store.append(&id(number), &records[..1])?.durable().await?;
        waits[usize::from(is_busy)].push(sent.elapsed());
        if sent.elapsed() > GOAL {
            println!("  {:.0?} at {:.1?}, compacting: {}", sent.elapsed(), began.elapsed(), is_compacting());
        }
        (number, has_begun) = (number + 1, has_begun || is_compacting());
    }
    ensure!(has_begun, "it did not compact");
    println!("  from {} MiB to {} MiB", before >> 20, store.size_on_disk() >> 20);
    for (when, waits) in ["at rest", "while it sweeps and compacts"].iter().zip(&mut waits) {
        let [median, p99, worst] = [50, 99, 100].map(|percent| percentile(waits, percent));
        println!("  {when}: median {median:.1?}, p99 {p99:.1?}, worst of {} {worst:.1?}", waits.len());
    }
    let worst = percentile(&mut waits[1], 100).as_secs_f64() * 1e3;
    goal("ms at worst, for a goal of 50", worst, worst <= 50.0);
    Ok(())
}
