//! Objects that each have a resource in a stand-in cloud, beside a `Controller` with kube's finalizer helper.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{
    extract::{Path, State},
    routing::get,
};
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    runtime::{Controller, controller, controller::Action, finalizer, finalizer::Event},
};
use kube_rearm::{
    Failure, async_trait,
    http::{Method, StatusCode},
    managed::{Comparison, Created, External, Managed, Managing, Seen},
};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    measure::{self, Spread},
    operators::{self, CONCURRENCY, Widget, ready_patch},
    running::{Cost, Program, Running},
    server::Server,
};

const COUNT: usize = 2_000;
/// The time that each call to the cloud takes. With none, the API server alone sets the pace.
const LATENCIES: [Duration; 2] = [Duration::from_millis(100), Duration::ZERO];
const CLOUD_URL: &str = "CLOUD_URL";

/// The stand-in cloud. Its resources have only a name.
struct Cloud {
    latency: Duration,
    names: Mutex<BTreeSet<String>>,
}

async fn answer(State(cloud): State<Arc<Cloud>>, method: Method, Path(name): Path<String>) -> StatusCode {
    tokio::time::sleep(cloud.latency).await;
    let mut names = cloud.names.lock();
    let is_done = match method {
        Method::POST => names.insert(name),
        Method::DELETE => names.remove(&name),
        _ => names.contains(&name),
    };
    if is_done { StatusCode::OK } else { StatusCode::NOT_FOUND }
}

/// The client that both operators use.
struct Things {
    http: reqwest::Client,
    url: String,
}

impl Things {
    fn from_env() -> Result<Self> {
        #[allow(deprecated, reason = "ring builds without CMake")]
        rustls::crypto::ring::default_provider().install_default().ok();
        Ok(Self { http: reqwest::Client::new(), url: std::env::var(CLOUD_URL)? })
    }

    /// Tells whether the cloud has found, made or deleted the resource.
    async fn call(&self, method: Method, name: &str) -> reqwest::Result<bool> {
        Ok(self.http.request(method, format!("{}/{name}", self.url)).send().await?.status().is_success())
    }
}

#[async_trait]
impl External for Things {
    type Resource = Widget;
    type Found = String;

    async fn find(&self, _: &Widget, attempt: &Managing<'_>) -> Result<Option<String>, Failure> {
        Ok(self.call(Method::GET, attempt.identity()).await?.then(|| attempt.identity().into()))
    }

    fn describe(&self, found: &String) -> Seen {
        Seen::new(found).identity(Some(found.as_str()))
    }

    async fn compare(&self, _: &Widget, _: &String, _: &Managing<'_>) -> Result<Comparison, Failure> {
        Ok(Comparison::of(&json!({}), &json!({})))
    }

    async fn create(&self, _: &Widget, attempt: &Managing<'_>) -> Result<Created, Failure> {
        self.call(Method::POST, attempt.identity()).await?;
        // The peer too takes the reply for proof.
        Ok(Created::id(attempt.identity()).found(attempt.identity().to_owned()))
    }

    async fn update(&self, _: &Widget, _: &String, _: &Managing<'_>) -> Result<(), Failure> {
        Err(Failure::invalid("a resource has no field to update"))
    }

    async fn delete(&self, _: &Widget, found: &String, _: &Managing<'_>) -> Result<(), Failure> {
        Ok(self.call(Method::DELETE, found).await.map(drop)?)
    }
}

pub async fn rearm() -> Result<()> {
    Ok(operators::operator()?.manage(Managed::new(Things::from_env()?)).run().await?)
}

/// Finds or creates the resource, and writes the status only where the condition is missing.
async fn apply(event: Event<Widget>, widgets: &Api<Widget>, things: &Things) -> std::io::Result<Action> {
    let call = async |method, widget: &Widget| {
        things.call(method, &widget.uid().unwrap_or_default()).await.map_err(std::io::Error::other)
    };
    match event {
        Event::Cleanup(widget) => drop(call(Method::DELETE, &widget).await?),
        Event::Apply(widget) => {
            if !call(Method::GET, &widget).await? {
                call(Method::POST, &widget).await?;
            }
            if !widget.ready_is("True") {
                let patch = ready_patch(widget.metadata.generation);
                let written = widgets.patch_status(&widget.name_any(), &Default::default(), &patch).await;
                written.map_err(std::io::Error::other)?;
            }
        }
    }
    Ok(Action::await_change())
}

pub async fn plain() -> Result<()> {
    let client = Client::try_default().await?;
    let reconcile = async |widget, context: Arc<(Api<Widget>, Things)>| {
        let (widgets, things) = &*context;
        finalizer(widgets, "bench.kube-rearm.io/cleanup", widget, |event| apply(event, widgets, things)).await
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    Controller::new(Api::all(client.clone()), Default::default())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .run(reconcile, retry, Arc::new((Api::default_namespaced(client), Things::from_env()?)))
        .for_each(async |_| ())
        .await;
    Ok(())
}

/// What one operator took until every object was Ready.
struct Measured {
    cost: Cost,
    writes: f64,
}

async fn to_ready(program: Program, latency: Duration) -> Result<Measured> {
    let cloud = Arc::new(Cloud { latency, names: Mutex::default() });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let router = axum::Router::new().route("/{name}", get(answer).post(answer).delete(answer));
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(axum::serve(listener, router.with_state(cloud.clone())).into_future());

    let server = Server::with_widgets(COUNT).await?;
    let store = measure::folder()?;
    let all_ready = server.until_ready_is("True", COUNT).await?;
    let began = Instant::now();
    let running = Running::with(program, &server, store.path(), &[(CLOUD_URL, &url)])?;
    all_ready.await?;
    let cost = running.cost_since(began)?;
    let writes = server.writes().await? as f64;
    ensure!(cloud.names.lock().len() == COUNT, "each object must have one resource");
    println!("  {program:?}: {:.2} s, {:.2} s of CPU, {writes} writes", cost.seconds, cost.cpu_seconds);
    Ok(Measured { cost, writes })
}

pub async fn run() -> Result<()> {
    for latency in LATENCIES {
        println!("  with {latency:?} for each call to the cloud");
        let programs = [Program::RearmManaged, Program::PlainManaged];
        let pairs = measure::pairs(7, programs, async |program| to_ready(program, latency).await).await?;
        Spread::ratio(&pairs, |run| run.cost.seconds).goal("times the time", 1.1);
        println!("  => {} times the CPU", Spread::ratio(&pairs, |run| run.cost.cpu_seconds));
        let more_writes = pairs.iter().map(|[ours, theirs]| (ours.writes - theirs.writes) / COUNT as f64);
        Spread::of(more_writes).goal("more writes for each object", 1.0);
    }
    Ok(())
}
