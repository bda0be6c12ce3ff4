//! How long an append waits while the store trims and compacts itself.

use std::time::Instant;

use anyhow::Result;
use kube_rearm::store::{Retention, Store};

use crate::{
    measure::{self, goal, percentile},
    scale::{events, id},
};

const RESOURCES: u64 = 20_000;
const KEPT: usize = 12;
const COMPACTIONS: usize = 3;

pub async fn run() -> Result<()> {
    let folder = measure::folder()?;
    let (store, records) = (Store::open(&folder)?, events(1_000)?);
    store.set_retention(Retention::default().max_events(KEPT as u64));
    for id in (0..RESOURCES).map(id) {
        store.append(&id, &records[..KEPT])?.durable().await?;
    }
    let is_compacting = || ["log.new", "log.old"].iter().any(|name| folder.path().join(name).exists());
    let (mut waits, mut was, mut ended) = ([Vec::new(), Vec::new()], false, 0);
    'all: for record in records[KEPT..].chunks(1) {
        for first in (0..RESOURCES).step_by(16) {
            let began = Instant::now();
            let commits: Result<Vec<_>, _> =
                (first..first + 16).map(|n| store.append(&id(n), record)).collect();
            for commit in commits? {
                commit.durable().await?;
            }
            let (wait, is) = (began.elapsed(), is_compacting());
            waits[usize::from(was || is)].push(wait);
            ended += usize::from(std::mem::replace(&mut was, is) && !is);
            if ended == COMPACTIONS {
                break 'all;
            }
        }
    }
    for (when, waits) in ["otherwise", "while it compacts"].iter().zip(&mut waits) {
        let [median, p99, worst] = [50, 99, 100].map(|percent| percentile(waits, percent));
        println!("  {when}: median {median:.1?}, p99 {p99:.1?}, worst of {} {worst:.1?}", waits.len());
    }
    let worst = percentile(&mut waits[1], 100).as_secs_f64() * 1e3;
    goal(&format!("ms at worst in {ended} compactions, for a goal of 50"), worst, ended > 0 && worst <= 50.0);
    Ok(())
}
