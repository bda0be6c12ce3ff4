//! Lag and calls after an outage, in virtual time. Ours is the real engine, and the peers are
//! their published rules.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use kube_rearm::{
    Attempt, Class, Failure, Operator, Progress, Reconciler, State, async_trait,
    testing::{Fault, Simulator, World},
};
use serde_json::json;

use crate::{
    measure::{self, goal},
    operators::{Widget, WidgetSpec},
};

/// With the most calls that each of 100 resources is to make.
const SPANS: [(&str, f64, f64, f64); 3] =
    [("2–3 min", 120.0, 180.0, 5.0), ("10–60 min", 600.0, 3600.0, 8.0), ("4–12 h", 14_400.0, 43_200.0, 40.0)];
/// How many resources there are, and how many outages each span has. Resources that take turns all recover at the first
/// turn after an outage, so a hundred of them say little more about its lag than one does, and need as many outages.
const DRAWS: [(usize, u64); 4] = [(1, 400), (3, 200), (10, 100), (100, 400)];
/// What a call takes in the simulator.
const CALL: f64 = 0.02;

struct Calling(World);

#[async_trait]
impl Reconciler for Calling {
    type Resource = Widget;

    async fn reconcile(&self, _: &Widget, _: &Attempt) -> Result<Progress, Failure> {
        self.0.call(|(): &mut ()| Ok(Progress::Ready)).await
    }
}

/// Each gives a resource's mean seconds from the end of the outage to Ready, and its mean calls.
fn ours(seed: u64, count: usize, outage: f64) -> Result<(f64, f64)> {
    let mut simulator = Simulator::new(seed, |world| Operator::new().manage(Calling(world.clone())));
    let all: Vec<_> = (0..count).map(|n| Widget::new(&n.to_string(), WidgetSpec::default())).collect();
    let outage = Duration::from_secs_f64(outage);
    simulator.fault(Fault::Outage(Failure::new(Class::Quota, "the quota is used up"), outage));
    all.iter().for_each(|widget| simulator.apply(widget));
    simulator.advance(outage);
    let lifted = simulator.now();
    let all_ready = |sim: &Simulator| all.iter().all(|widget| sim.lifecycle(widget).state() == State::Ready);
    simulator.advance_until(Duration::from_secs(3600), all_ready).context("a resource is stuck")?;
    let lag = |widget| simulator.lifecycle(widget).since().duration_since(lifted).as_secs_f64();
    let (lag, calls): (f64, _) = (all.iter().map(lag).sum(), simulator.world().calls().len());
    Ok((lag / count as f64, calls as f64 / count as f64))
}

/// These rules treat each resource alone and have no jitter, so one stands for any number.
fn doubling(first: f64, cap: f64, outage: f64) -> (f64, f64) {
    let (mut now, mut delay, mut calls) = (0.0, first, 1.0);
    while now + CALL / 2.0 < outage {
        (now, delay, calls) = (now + CALL + delay, cap.min(delay * 2.0), calls + 1.0);
    }
    (now + CALL - outage, calls)
}

/// The mean of `samples`, and its standard error.
fn mean_and_error(samples: &[f64]) -> (f64, f64) {
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let variance = samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, (variance / count).sqrt())
}

/// For each of `draws` outages, which last between `from` and `to` seconds: the lag and the calls under each rule.
fn run_outages(count: usize, draws: u64, from: f64, to: f64) -> Result<Vec<[(f64, f64); 3]>> {
    let mut outages = Vec::new();
    for seed in 0..draws {
        // One draw from each equal part of the span.
        let part = (seed as f64 + fastrand::Rng::with_seed(seed).f64()) / draws as f64;
        let outage = from + (to - from) * part;
        outages.push([
            ours(seed, count, outage)?,
            doubling(0.005, 1000.0, outage),
            doubling(1.0, 60.0, outage),
        ]);
    }
    Ok(outages)
}

pub fn run() -> Result<()> {
    let mut rows = Vec::new();
    for (count, draws) in DRAWS {
        for (span, from, to, most) in SPANS {
            let outages = run_outages(count, draws, from, to)?;
            let mut means = Vec::new();
            for (index, rule) in ["kube-rearm", "controller-runtime", "Crossplane"].iter().enumerate() {
                let (lags, calls): (Vec<_>, Vec<_>) = outages.iter().map(|runs| runs[index]).unzip();
                let ((lag, error), (calls, _)) = (mean_and_error(&lags), mean_and_error(&calls));
                println!("  {count} for {span}, {rule}: {lag:.2} s ± {error:.2}, {calls:.1} calls each");
                rows.push(
                    json!({"resources": count, "span": span, "rule": rule, "lag": lag, "calls": calls}),
                );
                means.push((lag, calls));
            }
            let ((lag, calls), (runtime, _)) = (means[0], means[1]);
            goal("of controller-runtime's lag", lag / runtime, lag < runtime);
            if count == 100 {
                goal("s of lag, for a goal of 10", lag, lag <= 10.0);
                goal(&format!("calls each, for a goal of {most}"), calls, calls <= most);
            }
        }
    }
    let mut plot = Command::new(measure::root().join(".testbed/plot/bin/python"));
    plot.current_dir(measure::root()).args(["benches/plot.py", "docs/recovery.png"]);
    ensure!(plot.arg(json!(rows).to_string()).status()?.success(), "the plot failed");
    Ok(())
}
