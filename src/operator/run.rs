//! Starting, leading and stopping.
//!
//! `Operator::run` sets up all that outlasts a term. `Replica` then waits for each term, and runs an engine for it.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use kube::Client;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Error, Handle, Operator,
    api::ApiServer,
    contact, crd_check,
    lease::{Candidate, Elector, Predecessor, Term},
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
    /// It fails at the start on a bad setting, a store that is locked or too new, or a CRD with no room for
    /// the status. Later it fails only if the host drops its leadership signal. Trouble with the cluster or the disk is waited out.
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
        // Dropping the set ends its tasks, on any way out of this function.
        let mut tasks = tokio::task::JoinSet::new();
        let signal = self.shutdown.take().unwrap_or_else(termination);
        let stopping = stop.clone();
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

        let store = open_store(&self.store).await?;
        store.set_retention(self.retention);
        #[cfg(feature = "archive")]
        let archiving = archive.map(|archive| self.archive_to(archive, &store)).transpose()?;
        let _lent = self.handle.lend_store(&store);

        let client = match self.client.take() {
            Some(client) => client,
            None => own_client().await?,
        };
        let restores = Arc::new(Restores::default());
        let contact = contact::keep_pinging(client.clone(), self.handle.clone(), restores.clone());
        tasks.spawn(async move { match contact.await {} });
        let checks = restores.clone().keep_checking(client.clone());
        tasks.spawn(async move { match checks.await {} });
        stop.run_until_cancelled(crd_check::run(&client, &self.config)).await.transpose()?;

        let pod = port.and_then(|port| own_pod(&client, port));
        let elector = self.lease_name().map(|lease| {
            let candidate = Candidate {
                lease,
                duration: self.lease_duration,
                store: store.id().into(),
                pod: pod.clone(),
            };
            Elector::new(&client, candidate)
        });
        let config = Arc::new(self.config);
        let cluster = Arc::new(ApiServer::new(client, config.clone(), self.field_manager, restores));
        let replica = Replica {
            config,
            cluster,
            store,
            pod,
            handle: self.handle,
            stop,
            #[cfg(feature = "archive")]
            archiving,
        };
        let result = match elector {
            Some(elector) => {
                replica.follow_lease(elector).await;
                Ok(())
            }
            None => replica.follow_host(self.leadership).await,
        };
        #[cfg(feature = "archive")]
        if let Some(archiving) = replica.archiving {
            archiving.finish().await;
        }
        result
    }

    #[cfg(feature = "archive")]
    fn archive_to(&self, archive: Archive, store: &Store) -> Result<Archiving, Error> {
        tracing::info!("REARM_ARCHIVE: history goes to {archive}");
        let archiver = Archiver::new(&archive, store, &super::settings::default_lease(&self.config));
        self.handle.live.lock().archive = Some(Arc::new(archive));
        Archiving::start(archiver, self.handle.live.clone())
    }
}

/// All that outlasts a term. Each term gets a new engine, since whatever another leader did in between is in
/// the checkpoints.
struct Replica {
    config: Arc<Config>,
    cluster: Arc<ApiServer>,
    store: Store,
    /// Where this replica serves history.
    pod: Option<String>,
    handle: Handle,
    stop: CancellationToken,
    #[cfg(feature = "archive")]
    archiving: Option<Archiving>,
}

impl Replica {
    /// Leads in each term that `elector` wins, until the operator stops.
    async fn follow_lease(&self, mut elector: Elector) {
        let (elected, mut terms) = watch::channel(None::<Term>);
        // This is not `stop`, since the Lease must be renewed for as long as attempts are ending.
        let done = CancellationToken::new();
        let until_done = done.clone();
        let handle = self.handle.clone();
        // A task of its own, so that a busy engine cannot delay a renewal.
        let campaign = AbortOnDropHandle::new(tokio::spawn(async move {
            until_done.run_until_cancelled(elector.campaign(&elected, &handle)).await;
            elector.resign().await;
        }));
        let mut last_awake = None;
        loop {
            // The channel may still show the term that has just ended.
            let is_open = |term: &Option<Term>| term.as_ref().is_some_and(|term| term.fence.is_open());
            let next = async { terms.wait_for(is_open).await.ok()?.clone() };
            let Some(term) = self.stop.run_until_cancelled(next).await.flatten() else { break };
            last_awake = Some(self.lead(term, last_awake).await);
        }
        done.cancel();
        campaign.await.ok();
    }

    /// Follows the host program's own election, or with none leads at once.
    async fn follow_host(&self, leading: Option<watch::Receiver<bool>>) -> Result<(), Error> {
        // The host's election does not say who led before, so it may always have been another replica.
        let predecessor = if leading.is_some() { Predecessor::AnotherStore } else { Predecessor::ThisStore };
        let always = watch::Sender::new(true);
        let mut leading = leading.unwrap_or_else(|| always.subscribe());
        while let Some(won) = self.stop.run_until_cancelled(wait_until(&mut leading, true)).await {
            won?;
            let signal = leading.clone();
            let term = Term { fence: Fence::new(move || *signal.borrow()), lease: None, predecessor };
            tokio::select! {
                biased;
                _ = self.lead(term.clone(), None) => {}
                lost = wait_until(&mut leading, false) => {
                    term.fence.close();
                    lost?;
                }
            }
        }
        Ok(())
    }

    /// Runs an engine for one term. Gives the term's end by the monotonic clock, which a sleep of the machine
    /// has not moved. That is the `last_awake` of the next term.
    async fn lead(&self, term: Term, last_awake: Option<Timestamp>) -> Timestamp {
        let Term { fence, lease, predecessor } = term;
        let clock = Clock::starting_at(Timestamp::now());
        let others_led = predecessor != Predecessor::ThisStore;
        let may_be_restored = predecessor == Predecessor::AnotherStoreLongAgo;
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
        // If not even the first ping is answered, the time from here on must still count as a gap.
        contact::note_uptime(&self.handle, std::time::Duration::ZERO).await;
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

/// Waits until the host program's signal is `wanted`.
async fn wait_until(leading: &mut watch::Receiver<bool>, wanted: bool) -> Result<(), Error> {
    leading.wait_for(|leading| *leading == wanted).await.map(drop).map_err(|_| Error::LeadershipDropped)
}

/// Opens the store off the runtime's threads, since reading a large one takes a while.
async fn open_store(folder: &Path) -> Result<Store, Error> {
    let owned = folder.to_owned();
    let opened = tokio::task::spawn_blocking(move || Store::open(owned)).await;
    let opened = opened.unwrap_or_else(|error| Err(StoreError::Unavailable(error.to_string())));
    opened.map_err(|error| Error::Store(folder.to_owned(), error))
}

/// The client for a host program that has given none.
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
    // `HOSTNAME` is the pod's name only within a cluster.
    let hostname = || std::env::var("KUBERNETES_SERVICE_HOST").and_then(|_| std::env::var("HOSTNAME"));
    let name = std::env::var("POD_NAME").or_else(|_| hostname()).ok()?;
    Some(format!("pod/{}/{name}:{port}", client.default_namespace()))
}

/// Ends on SIGTERM or Ctrl-C. On Unix it listens from the moment that it is called, and not from its first poll.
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
