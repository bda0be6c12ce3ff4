//! How long a default check takes in a debug build.

#[path = "../../tests/offline/kit/gallery/disks.rs"]
#[allow(dead_code, reason = "only the correct reconciler is timed")]
mod disks;
#[path = "../../tests/offline/kit/gallery/queues.rs"]
#[allow(dead_code, reason = "only the correct reconciler is timed")]
mod queues;
#[path = "../../tests/offline/kit/gallery/sites.rs"]
#[allow(dead_code, reason = "only the correct reconciler is timed")]
mod sites;

use std::{process::Command, time::Instant};

use anyhow::{Result, ensure};

use crate::measure::{Spread, root, rounds};

/// Builds this program again as an author's tests are built, to whom this library is a dependency.
pub fn run() -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["bench", "--quiet", "--locked", "--package", "kube-rearm-benches"]);
    cargo.args(["--config", "profile.dev.package.kube-rearm.opt-level=1"]);
    ensure!(cargo.args(["--profile", "dev", "--", "--check"]).status()?.success(), "the debug build failed");
    Ok(())
}

pub fn check() -> Result<()> {
    let scenarios: [(_, fn() -> _); 3] = [
        ("disks", || disks::scenario(None)),
        ("queues", || queues::scenario(None)),
        ("sites", || sites::scenario(None)),
    ];
    for (name, scenario) in scenarios {
        let mut times = Vec::new();
        for seed in 0..rounds(7)? {
            let start = Instant::now();
            let coverage = scenario().seed(seed as u64).regressions(None).cover()?;
            times.push(start.elapsed().as_secs_f64());
            println!("  {name}: {} schedules in {:.1?}", coverage.schedules, start.elapsed());
        }
        Spread::of(times).goal("s", 10.0);
    }
    Ok(())
}
