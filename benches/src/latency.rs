//! How soon a dependency's Ready leads to an attempt.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    runtime::{Controller, controller::Action},
};
use kube_rearm::{Attempt, Failure, Operator, Progress, Reconciler, async_trait};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    measure::{self, goal, percentile},
    operators::{Gate, GateSpec, Widget, ready_is, ready_patch},
    server::Server,
};

const DEPENDENTS: usize = 300;
const POLL: Duration = Duration::from_secs(30);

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
