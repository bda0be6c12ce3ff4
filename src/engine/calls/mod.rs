//! The engine's calls to the cluster, each in a task of its own. It decides nothing.
//!
//! The loop asks for a call here, and later finds an `Answer` in its inbox. `feeds` does the same for watches.

pub(super) mod answer;
mod feeds;

use std::{
    collections::BTreeMap,
    sync::{Arc, Once},
    time::Duration,
};

use answer::Answer;
use feeds::Feeds;
use futures::StreamExt;
use kube::api::DynamicObject;
use tokio::{
    sync::{Semaphore, mpsc},
    task::{AbortHandle, JoinSet},
};

use super::{
    cluster::{
        Cluster, ClusterEvent, Part, Source, WatchEvent,
        handover::{self, Handover},
        holding::{self, Finalizers, Verb},
        metadata_only,
    },
    config::KindId,
    model::write::{Write, Written},
    resources::Departure,
    runtime::fence::Fence,
    watches::Order,
};
use crate::{
    author::{Name, name_of},
    failure::Failure,
    lifecycle::Target,
    store::Commit,
};

/// How many answers wait for the engine, before those who bring more do.
const INBOX: usize = 64;
/// How many objects are fetched at once.
const GETS: usize = 16;
const GET_RETRY: Duration = Duration::from_secs(5);

/// Dropping it ends them all.
pub(super) struct Calls {
    cluster: Arc<dyn Cluster>,
    fence: Fence,
    outbox: mpsc::Sender<Answer>,
    feeds: Arc<Feeds>,
    gets: Arc<Semaphore>,
    events_forbidden: Arc<Once>,
    watches: BTreeMap<Arc<Source>, AbortHandle>,
    tasks: JoinSet<()>,
}

/// A namespace that is being deleted forbids new Events too.
fn lacks_rights(failure: &Failure) -> bool {
    failure.http_status() == Some(403) && !failure.message().contains("is being terminated")
}

impl Calls {
    pub fn new(cluster: Arc<dyn Cluster>, fence: Fence) -> (Self, mpsc::Receiver<Answer>) {
        let (outbox, answers) = mpsc::channel(INBOX);
        let calls = Self {
            feeds: Feeds::new(cluster.clone(), outbox.clone()),
            gets: Arc::new(Semaphore::new(GETS)),
            events_forbidden: Arc::new(Once::new()),
            watches: BTreeMap::new(),
            tasks: JoinSet::new(),
            cluster,
            fence,
            outbox,
        };
        (calls, answers)
    }

    fn spawn(&mut self, call: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(self.fence.clone().guard(call))
    }

    pub fn obey(&mut self, order: Order) {
        let (source, task) = match order {
            Order::Stand(source) => (source.clone(), self.spawn(self.feeds.clone().standing(source))),
            Order::Start(source) => (source.clone(), self.spawn(self.feeds.clone().on_demand(source))),
            Order::Stop(source) => return drop(self.watches.remove(&source).inspect(AbortHandle::abort)),
            Order::Fetch(source, name) => return self.fetch(source, name),
        };
        self.watches.insert(source, task).inspect(AbortHandle::abort);
    }

    /// Tries until it has an answer, or is forbidden.
    fn get(&self, target: Target) -> impl Future<Output = Result<Option<DynamicObject>, Failure>> + use<> {
        let (cluster, gets) = (self.cluster.clone(), self.gets.clone());
        async move {
            loop {
                let turn = gets.acquire().await;
                match cluster.get(&target).await {
                    Err(failure) if failure.http_status() != Some(403) => drop(turn),
                    answer => return answer,
                }
                tokio::time::sleep(GET_RETRY).await;
            }
        }
    }

    fn fetch(&mut self, source: Arc<Source>, name: Name) {
        let target = source.target.at(name.0.as_deref(), Some(&name.1));
        let (get, outbox) = (self.get(target), self.outbox.clone());
        self.spawn(async move {
            let is_secret = source.target.is_secret();
            let keep = |found: DynamicObject| if is_secret { metadata_only(found.metadata) } else { found };
            let answer = get.await.map(|found| found.map(keep).map(Box::new));
            outbox.send(Answer::Fetched(source, name, answer)).await.ok();
        });
    }

    pub fn write(&mut self, Write { uid, source, target, basis, commit, patch }: Write) {
        let (cluster, outbox) = (self.cluster.clone(), self.outbox.clone());
        self.spawn(async move {
            if commit.durable().await.is_err() {
                return;
            }
            let mut written = Written::default();
            if let Some((part, patch)) = patch {
                let answer = match part {
                    Part::Status => cluster.patch_status(&target, &basis, &patch).await,
                    Part::Metadata => cluster.patch(&target, part, &patch).await,
                };
                written.failure = answer.as_ref().err().cloned();
                let object = match answer {
                    Err(failure) if failure.http_status() == Some(409) => {
                        cluster.get(&target).await.ok().flatten()
                    }
                    answer => answer.ok(),
                };
                written.went_back = object.as_ref().is_some_and(|object| basis.is_newer_than(object));
                written.object = object.map(Box::new);
            }
            outbox.send(Answer::Written(uid, source, written)).await.ok();
        });
    }

    /// A watch reports an object that leaves its selector as deleted.
    pub fn probe(&mut self, departure: Departure) {
        let target = departure.source.target.at(departure.id.namespace.as_deref(), Some(&departure.id.name));
        let (get, outbox) = (self.get(target), self.outbox.clone());
        self.spawn(async move {
            let exists = match get.await {
                Ok(found) => found.is_some_and(|found| found.metadata.uid.as_ref() == Some(&departure.id.uid)),
                // To take it for deleted could make an orphan of what another shard now manages.
                Err(failure) => {
                    tracing::warn!(resource = %departure.id, "it counts as having left the selector, and may have been deleted: grant get on its kind ({})", failure.message());
                    true
                }
            };
            outbox.send(Answer::Probed(departure, exists)).await.ok();
        });
    }

    pub fn ask_if_uninstalled(&mut self, id: KindId, kind: Target) {
        let (cluster, outbox) = (self.cluster.clone(), self.outbox.clone());
        self.spawn(async move {
            outbox.send(Answer::Uninstalled(id, cluster.is_uninstalled(&kind).await)).await.ok();
        });
    }

    /// It begins once `commit`, which closes the object's log, is on disk.
    pub fn hand_over(&mut self, handover: Handover, commit: Commit) {
        let (cluster, outbox) = (self.cluster.clone(), self.outbox.clone());
        self.spawn(async move {
            let answer = match commit.durable().await {
                Ok(()) => handover::carry_out(&*cluster, &handover).await,
                Err(error) => Err(error.into()),
            };
            outbox.send(Answer::HandedOver(handover.object.uid.as_str().into(), answer)).await.ok();
        });
    }

    pub fn hold(&mut self, own: Finalizers, secret: Target, verb: Verb) {
        let (cluster, outbox) = (self.cluster.clone(), self.outbox.clone());
        self.spawn(async move {
            let answer = holding::carry_out(&*cluster, &own, &secret, verb).await;
            outbox.send(Answer::Held(secret, answer.map(|found| found.map(Box::new)))).await.ok();
        });
    }

    /// One list, and none where that is forbidden.
    pub fn find_leftovers(&mut self, own: Finalizers, namespace: Option<&str>) {
        let source = holding::labelled(namespace);
        let (mut events, outbox) = (self.cluster.watch(&source), self.outbox.clone());
        self.spawn(async move {
            loop {
                let (secrets, is_last) = match events.next().await {
                    Some(WatchEvent::Page(secrets)) => (secrets, false),
                    Some(WatchEvent::Listed(secrets)) => (secrets, true),
                    Some(WatchEvent::Failed(failure)) if failure.http_status() == Some(403) => return,
                    None => return,
                    Some(_) => continue,
                };
                for secret in secrets.iter().filter(|secret| own.are_on(secret)) {
                    let (namespace, name) = name_of(secret);
                    outbox
                        .send(Answer::Leftover(source.target.at(namespace.as_deref(), Some(&name))))
                        .await
                        .ok();
                }
                if is_last {
                    return;
                }
            }
        });
    }

    pub fn post(&mut self, (commit, cluster_event): (Commit, ClusterEvent)) {
        let (cluster, outbox, forbidden) =
            (self.cluster.clone(), self.outbox.clone(), self.events_forbidden.clone());
        self.spawn(async move {
            if commit.durable().await.is_err() {
                return;
            }
            let posted = cluster.post(&cluster_event).await.inspect_err(|failure| {
                tracing::debug!(resource = %cluster_event.about, status = failure.http_status(), "an Event was not posted");
                if lacks_rights(failure) {
                    let advice = "grant create and patch on events in the core API group";
                    forbidden.call_once(|| tracing::warn!("an Event was forbidden: {advice}"));
                }
            });
            outbox.send(Answer::Posted(posted.is_ok())).await.ok();
        });
    }
}
