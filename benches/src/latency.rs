//! How soon a change leads to an attempt.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    api::Patch,
    runtime::{Controller, controller::Action},
};
use kube_rearm::{Attempt, Backoff, Class, Failure, Operator, Policy, Progress, Reconciler, async_trait};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    measure::{self, goal, percentile},
    operators::{Gate, GateSpec, Widget, ready_is, ready_patch},
    server::Server,
};

const DEPENDENTS: usize = 300;
const POLL: Duration = Duration::from_secs(30);
/// Some are always running or not yet due, so it takes more than 10,000.
const FAILING: usize = 10_500;
const RETRY: Duration = Duration::from_secs(2);
const ATTEMPT: Duration = Duration::from_millis(200);
const EDITS: u32 = 50;

type Starts = mpsc::UnboundedSender<(String, Instant)>;

fn operator(server: &Server, store: &tempfile::TempDir) -> Operator {
    let operator = Operator::new().client(server.client.clone()).store(store.path());
    operator.listen(None).shutdown_on(std::future::pending())
}

struct Dependent(Starts);

#[async_trait]
impl Reconciler for Dependent {
    type Resource = Widget;

    async fn reconcile(&self, widget: &Widget, attempt: &Attempt) -> Result<Progress, Failure> {
        attempt.require::<Gate>(widget.name_any()).await?;
        self.0.send((widget.name_any(), Instant::now())).ok();
        Ok(Progress::Ready)
    }
}

/// It has Gates for its objects, so that the other operator's status writes do not wake it.
async fn poller(server: Api<Gate>, dependents: Api<Gate>, starts: Starts) {
    let reconcile = async |dependent: Arc<Gate>, context: Arc<(Api<Gate>, Starts)>| {
        if !ready_is(&context.0.get(&dependent.name_any()).await?.status, "True") {
            return Ok::<_, kube::Error>(Action::requeue(POLL));
        }
        context.1.send((dependent.name_any(), Instant::now())).ok();
        Ok(Action::await_change())
    };
    let retry = |_, _: &_, _| Action::requeue(POLL);
    let controller = Controller::new(dependents, Default::default());
    controller.run(reconcile, retry, Arc::new((server, starts))).for_each(async |_| ()).await;
}

pub async fn dependency() -> Result<()> {
    let (server, store) = (Server::with_widgets(DEPENDENTS).await?, measure::folder()?);
    let [gates, pollers] = ["default", "kube-public"].map(|ns| Api::namespaced(server.client.clone(), ns));
    for number in 0..DEPENDENTS {
        for api in [&gates, &pollers] {
            api.create(&Default::default(), &Gate::new(&number.to_string(), GateSpec {})).await?;
        }
    }
    let ((ours, woken), (theirs, polled)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (all_wait, mut tasks) = (server.until_ready_is("False", DEPENDENTS).await?, JoinSet::new());
    tasks.spawn(poller(gates.clone(), pollers, theirs));
    let run = operator(&server, &store).manage(Dependent(ours)).run();
    tasks.spawn(async { drop(run.await) });
    all_wait.await?;

    // Spread over one period of the poll.
    let (mut opened, mut pace) = (BTreeMap::new(), tokio::time::interval(POLL / DEPENDENTS as u32));
    for name in (0..DEPENDENTS).map(|number| number.to_string()) {
        pace.tick().await;
        opened.insert(name.clone(), Instant::now());
        gates.patch_status(&name, &Default::default(), &ready_patch(Some(1))).await?;
    }
    for (label, mut starts) in [("a 30 s poll", polled), ("kube-rearm", woken)] {
        let (mut waiting, mut lags) = (opened.clone(), Vec::new());
        while !waiting.is_empty() {
            let (name, at) = starts.recv().await.context("the operator has ended")?;
            lags.extend(waiting.remove(&name).map(|opened| at - opened));
        }
        let (median, p99) = (percentile(&mut lags, 50), percentile(&mut lags, 99));
        println!("  {label}: median {median:.1?}, p99 {p99:.1?}");
        if label == "kube-rearm" {
            goal("ms at p99, for a goal of 50", p99.as_secs_f64() * 1e3, p99.as_millis() < 50);
        }
    }
    Ok(())
}

/// Widget 0 is the one that is edited. All others fail, in a class that takes no turns.
struct Failing {
    starts: mpsc::UnboundedSender<Instant>,
    failed_at: Arc<Mutex<BTreeMap<String, Instant>>>,
}

#[async_trait]
impl Reconciler for Failing {
    type Resource = Widget;

    async fn reconcile(&self, widget: &Widget, _: &Attempt) -> Result<Progress, Failure> {
        if widget.name_any() == "0" {
            self.starts.send(Instant::now()).ok();
            return Ok(Progress::Ready);
        }
        // A first attempt is quick only to shorten the set-up.
        let is_retry = self.failed_at.lock().remove(&widget.name_any()).is_some();
        if is_retry {
            tokio::time::sleep(ATTEMPT).await;
        }
        self.failed_at.lock().insert(widget.name_any(), Instant::now());
        Err(Failure::new(Class::Unknown, "it is down"))
    }
}

/// Gives the worst time from the API server's answer, which is itself slow under this load.
async fn edit_among(failing: usize) -> Result<Duration> {
    let (server, store) = (Server::with_widgets(failing + 1).await?, measure::folder()?);
    let ((starts, mut started), failed_at) = (mpsc::unbounded_channel(), Arc::default());
    let all_failed = server.until_ready_is("False", failing).await?;
    let policy = Policy::default().backoff(Class::Unknown, Backoff::RETRY.cap(RETRY));
    let reconciler = Failing { starts, failed_at: Arc::clone(&failed_at) };
    let mut tasks = JoinSet::new();
    tasks.spawn(operator(&server, &store).policy(policy).manage(reconciler).run());
    all_failed.await?;
    started.recv().await;

    let (mut lags, mut fewest) = ([Vec::new(), Vec::new()], failing);
    tokio::time::sleep(2 * RETRY).await;
    for edits in 1..=EDITS {
        tokio::time::sleep(ATTEMPT.mul_f64(1.0 + fastrand::f64())).await;
        fewest = fewest.min(failed_at.lock().values().filter(|at| at.elapsed() > RETRY).count());
        let (sent, patch) = (Instant::now(), Patch::Merge(json!({"spec": {"edits": edits}})));
        server.widgets().patch("0", &Default::default(), &patch).await?;
        let (accepted, began) = (Instant::now(), started.recv().await.context("the operator has ended")?);
        lags[0].push(began - sent);
        lags[1].push(began.saturating_duration_since(accepted));
    }
    println!("  {fewest} or more retries overdue");
    for (from, lags) in ["sent", "accepted"].iter().zip(&mut lags) {
        let (median, worst) = (percentile(lags, 50), percentile(lags, 100));
        println!("    from when it was {from}: median {median:.1?}, worst of {EDITS} {worst:.1?}");
    }
    Ok(percentile(&mut lags[1], 100))
}

pub async fn edit() -> Result<()> {
    let (idle, busy) = (edit_among(0).await?, edit_among(FAILING).await?);
    let later = busy.saturating_sub(idle).div_duration_f64(ATTEMPT);
    goal(&format!("attempts of {ATTEMPT:?} later at worst, for a goal of 1"), later, later <= 1.0);
    Ok(())
}
