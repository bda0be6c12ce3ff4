//! Starting, leading and stopping.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Error, Handle, Operator,
    api::ApiServer,
    choices::Election,
    contact, crd_check,
    lease::{Before, Candidate, Elector, Term},
    restores::Restores,
};
use crate::{
    engine::{Clock, Config, Engine, Fence, Parts},
    store::{Store, StoreError},
};

#[cfg(feature = "archive")]
use {
    super::archiving::Archiving,
    crate::archive::{Archive, Archiver},
};

impl Operator {
    /// Runs until it is told to stop, and then lets running attempts end.
    ///
    /// It fails only at the start: on a bad setting, a store that is locked or too new, or a CRD
    /// with no room for the status. Trouble with the cluster or the disk is waited out.
    pub async fn run(mut self) -> Result<(), Error> {
        self.validate()?;
        #[cfg(feature = "archive")]
        let archive = self
            .archive
            .as_deref()
            .map(Archive::open)
            .transpose()
            .map_err(|error| Error::setting("REARM_ARCHIVE", error))?;
        self.log_settings();
        let stop = CancellationToken::new();
        let mut tasks = tokio::task::JoinSet::new();
        let (signal, stopping) = (self.shutdown.take().unwrap_or_else(termination), stop.clone());
        tasks.spawn(async move {
            signal.await;
            tracing::info!("stopping");
            stopping.cancel();
        });

        // First, so that a liveness probe is answered while a large store is read.
        #[cfg(feature = "server")]
        let port = self.serve(&mut tasks).await?;
        #[cfg(not(feature = "server"))]
        let port = None::<u16>;

        let folder = self.store.clone();
        let opened = tokio::task::spawn_blocking(move || Store::open(folder)).await;
        let opened = opened.unwrap_or_else(|error| Err(StoreError::Unavailable(error.to_string())));
        let store = opened.map_err(|error| Error::Store(self.store.clone(), error))?;
        store.set_retention(self.retention);
        #[cfg(feature = "archive")]
        let archiving = archive.map(|archive| self.archive_to(archive, &store)).transpose()?;
        let _lent = self.handle.lend_store(&store);

        let client = match self.client.take() {
            Some(client) => client,
            None => own_client().await?,
        };
        let restores = Arc::new(Restores::default());
        let contact = contact::keep(client.clone(), self.handle.clone(), restores.clone());
        tasks.spawn(async move { match contact.await {} });
        let checks = restores.clone().keep_checking(client.clone());
        tasks.spawn(async move { match checks.await {} });
        stop.run_until_cancelled(crd_check::run(&client, &self.config)).await.transpose()?;

        let pod = port.and_then(|port| own_pod(&client, port));
        let is_default = self.election == Election::Default;
        let elector = self.lease_name().map(|lease| {
            let (duration, store, pod) = (self.lease_duration, store.id().into(), pod.clone());
            Elector::new(&client, Candidate { lease, is_default, duration, store, pod })
        });
        let config = Arc::new(self.config);
        let cluster = Arc::new(ApiServer::new(client, config.clone(), self.field_manager, restores));
        let host = Host {
            config,
            cluster,
            store,
            pod,
            handle: self.handle,
            stop,
            #[cfg(feature = "archive")]
            archiving,
        };
        match elector {
            Some(elector) => host.follow_lease(elector).await,
            None => host.follow(self.leadership).await?,
        }
        #[cfg(feature = "archive")]
        if let Some(archiving) = host.archiving {
            archiving.finish().await;
        }
        Ok(())
    }

    #[cfg(feature = "archive")]
    fn archive_to(&self, archive: Archive, store: &Store) -> Result<Archiving, Error> {
        tracing::info!("REARM_ARCHIVE: history goes to {archive}");
        let archiver = Archiver::new(&archive, store, &super::settings::default_lease(&self.config));
        self.handle.live.lock().archive = Some(Arc::new(archive));
        Archiving::start(archiver, self.handle.live.clone())
    }
}

/// Runs one engine for each term: whatever another leader did in between is in the checkpoints.
struct Host {
    config: Arc<Config>,
    cluster: Arc<ApiServer>,
    store: Store,
    pod: Option<String>,
    handle: Handle,
    stop: CancellationToken,
    #[cfg(feature = "archive")]
    archiving: Option<Archiving>,
}

impl Host {
    async fn follow_lease(&self, mut elector: Elector) {
        let (elected, mut terms) = watch::channel(None::<Term>);
        let (done, handle) = (CancellationToken::new(), self.handle.clone());
        let has_led = done.clone();
        // A task of its own, so that a busy engine cannot hold up a renewal.
        let campaign = AbortOnDropHandle::new(tokio::spawn(async move {
            has_led.run_until_cancelled(elector.campaign(&elected, &handle)).await;
            elector.resign().await;
        }));
        let mut last_awake = None;
        loop {
            let is_open = |term: &Option<Term>| term.as_ref().is_some_and(|term| term.fence.is_open());
            let next = async { terms.wait_for(is_open).await.ok()?.clone() };
            let Some(term) = self.stop.run_until_cancelled(next).await.flatten() else { break };
            last_awake = Some(self.lead(term, last_awake).await);
        }
        done.cancel();
        campaign.await.ok();
    }

    /// Follows the host program's own election, or with none leads at once.
    async fn follow(&self, leading: Option<watch::Receiver<bool>>) -> Result<(), Error> {
        let always = watch::Sender::new(true);
        let before = if leading.is_some() { Before::AnotherStore } else { Before::ThisStore };
        let mut leading = leading.unwrap_or_else(|| always.subscribe());
        let mut becomes =
            async |wanted: bool| match leading.wait_for(|leading| *leading == wanted).await.map(drop) {
                Ok(()) => Ok(leading.clone()),
                Err(_) => Err(Error::LeadershipDropped),
            };
        while let Some(signal) = self.stop.run_until_cancelled(becomes(true)).await.transpose()? {
            let term = Term { fence: Fence::new(move || *signal.borrow()), lease: None, before };
            tokio::select! {
                biased;
                _ = self.lead(term.clone(), None) => {}
                lost = becomes(false) => {
                    term.fence.close();
                    lost?;
                }
            }
        }
        Ok(())
    }

    /// Gives its end by the monotonic clock, which a sleep of the host has not moved.
    async fn lead(&self, Term { fence, lease, before }: Term, last_awake: Option<Timestamp>) -> Timestamp {
        let clock = Clock::starting_at(Timestamp::now());
        let others_led = before != Before::ThisStore;
        let may_be_restored = before == Before::AnotherStoreLongAgo;
        if may_be_restored {
            tracing::info!(
                "nobody has led for over a minute, as after a restore of etcd: checking everything"
            );
        }
        let (engine, remote) = Engine::new(Parts {
            config: self.config.clone(),
            cluster: self.cluster.clone(),
            store: self.store.clone(),
            metrics: self.handle.metrics.clone(),
            clock: clock.clone(),
            fence,
            seed: fastrand::u64(..),
            address: lease.or(self.pod.clone()),
            others_led,
            may_be_restored,
            asleep_since: last_awake.filter(|_| !others_led),
        });
        let _lent = self.handle.lend_engine(remote);
        #[cfg(feature = "archive")]
        let _term = self.archiving.as_ref().map(Archiving::lead);
        tokio::select! {
            never = clock.keep_following(Timestamp::now) => match never {},
            () = engine.run(self.stop.clone()) => {}
        }
        if !self.stop.is_cancelled() {
            tracing::warn!("no longer the leader: all attempts were dropped");
        }
        clock.now().checked_sub(clock.slept()).unwrap_or_default()
    }
}

async fn own_client() -> Result<Client, Error> {
    let mut config = kube::Config::infer().await.map_err(|error| Error::Client(error.to_string()))?;
    // kube's own retries outlast a Lease, and every call here is retried in its own way.
    config.default_retry = false;
    // With two providers among its crates and none installed, rustls panics. One that is installed stays.
    #[cfg(feature = "rustls-tls")]
    #[allow(deprecated, reason = "ring is what this feature stands for, and it builds without CMake")]
    rustls::crypto::ring::default_provider().install_default().ok();
    Client::try_from(config).map_err(|error| Error::Client(error.to_string()))
}

/// Where the plugin can port-forward to.
fn own_pod(client: &Client, port: u16) -> Option<String> {
    let hostname = || std::env::var("KUBERNETES_SERVICE_HOST").and_then(|_| std::env::var("HOSTNAME"));
    let name = std::env::var("POD_NAME").or_else(|_| hostname()).ok()?;
    Some(format!("pod/{}/{name}:{port}", client.default_namespace()))
}

/// Listens from the moment that it is called.
fn termination() -> futures::future::BoxFuture<'static, ()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        if let (Ok(mut term), Ok(mut interrupt)) =
            (signal(SignalKind::terminate()), signal(SignalKind::interrupt()))
        {
            return Box::pin(async move {
                tokio::select! {
                    _ = term.recv() => {}
                    _ = interrupt.recv() => {}
                }
            });
        }
    }
    Box::pin(async { drop(tokio::signal::ctrl_c().await) })
}
