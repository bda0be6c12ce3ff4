//! A fresh API server for each run, so that none inherits another's objects or heap.

use std::{collections::BTreeSet, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client, ResourceExt,
    config::Kubeconfig,
    runtime::{WatchStreamExt, watcher},
};

use crate::{
    measure::{cpu_time, root},
    operators::{Widget, WidgetSpec},
};

pub struct Server {
    pub client: Client,
    pub kubeconfig: PathBuf,
    folder: tempfile::TempDir,
}

fn script(verb: &str, folder: &tempfile::TempDir) -> Result<()> {
    let status = Command::new(root().join("testbed/kubernetes.sh")).arg(verb).arg(folder.path()).status()?;
    ensure!(status.success(), "kubernetes.sh {verb} failed");
    Ok(())
}

impl Server {
    /// With this many Widgets, named by their numbers.
    pub async fn with_widgets(count: usize) -> Result<Self> {
        Self::with(count, |_| WidgetSpec::default()).await
    }

    pub async fn with(count: usize, spec: impl Fn(usize) -> WidgetSpec) -> Result<Self> {
        let state = std::env::var("TESTBED").context("TESTBED is not set: use `testbed/run bench`")?;
        let folder = tempfile::Builder::new().prefix("kubernetes-").tempdir_in(state)?;
        script("up", &folder)?;
        let kubeconfig = folder.path().join("kubeconfig");
        let config = Kubeconfig::read_from(&kubeconfig)?;
        let client = kube::Config::from_custom_kubeconfig(config, &Default::default()).await?.try_into()?;
        let server = Self { client, kubeconfig, folder };
        Api::all(server.client.clone()).create(&Default::default(), &kube_rearm::crd::<Widget>()).await?;
        while server.widgets().list(&Default::default()).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let creates = stream::iter(0..count).map(|number| server.create(number, spec(number)));
        creates.buffer_unordered(32).try_collect::<()>().await?;
        Ok(server)
    }

    pub fn widgets(&self) -> Api<Widget> {
        Api::default_namespaced(self.client.clone())
    }

    pub async fn create(&self, number: usize, spec: WidgetSpec) -> Result<()> {
        let widget = Widget::new(&number.to_string(), spec);
        self.widgets().create(&Default::default(), &widget).await?;
        Ok(())
    }

    /// Lists first, and gives a future that ends once `count` Widgets have a Ready condition with
    /// this status, or with any if it is empty.
    pub async fn until_ready_is(
        &self,
        status: &'static str,
        count: usize,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let mut events = watcher(self.widgets(), Default::default()).default_backoff().boxed();
        let mut seen = BTreeSet::new();
        let mut note = move |event| {
            if let watcher::Event::<Widget>::Apply(widget) | watcher::Event::InitApply(widget) = event
                && widget.ready_is(status)
            {
                seen.insert(widget.name_any());
            }
            seen.len() >= count
        };
        let mut done = false;
        while let Some(event) = events.try_next().await?.filter(|e| !matches!(e, watcher::Event::InitDone)) {
            done = note(event);
        }
        Ok(async move {
            while !done {
                let event = tokio::time::timeout(Duration::from_secs(300), events.next()).await;
                done = event.ok().flatten().context("the operator made no progress")?.is_ok_and(&mut note);
            }
            Ok(())
        })
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        let pid = std::fs::read_to_string(self.folder.path().join("apiserver.pid"))?;
        cpu_time(pid.trim().parse()?)
    }

    /// The API server's own count of changes to Widgets and of writes to Events.
    pub async fn writes(&self) -> Result<u64> {
        Ok(self.requests("widgets", &["PATCH", "PUT"]).await?
            + self.requests("events", &["POST", "PATCH"]).await?)
    }

    pub async fn requests(&self, resource: &str, verbs: &[&str]) -> Result<u64> {
        let request = kube_rearm::http::Request::get("/metrics").body(Vec::new())?;
        let metrics = self.client.request_text(request).await?;
        let has = |line: &str, verb: &str| {
            line.contains(&format!("resource=\"{resource}\"")) && line.contains(&format!("verb=\"{verb}\""))
        };
        let counts = metrics.lines().filter(|line| line.starts_with("apiserver_request_total"));
        let writes = counts.filter(|line| verbs.iter().any(|verb| has(line, verb)));
        Ok(writes.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        script("down", &self.folder).ok();
    }
}
