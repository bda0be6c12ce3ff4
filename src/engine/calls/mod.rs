//! The engine's calls to the cluster, each in a task of its own. It decides nothing.
//!
//! The loop must not wait for the network. So it calls a method of `Calls`, which spawns a task and returns, and
//! later the loop finds an `Answer` in its inbox. Start with `answer`, which lists all that can come back.
//! `feeds` has the tasks of the watches, each of which sends many answers.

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
use serde_json::Value;
use tokio::{
    sync::{Semaphore, mpsc},
    task::{AbortHandle, JoinSet},
};

use super::{
    cluster::{
        Cluster, ClusterEvent, Part, Source, WatchEvent,
        handover::{self, Handover},
        metadata_only,
        secret_finalizer::{self, FinalizerEdit, Finalizers},
    },
    config::KindId,
    model::write::{Write, Written},
    resources::Departure,
    runtime::fence::Fence,
    watches::Order,
};
use crate::{
    author::{Name, Packed},
    failure::Failure,
    lifecycle::Target,
    store::Commit,
};

/// How many answers can wait for the loop. A task with one more waits for room.
const INBOX: usize = 64;
/// How many objects are fetched at once.
const MAX_GETS: usize = 16;
const GET_RETRY: Duration = Duration::from_secs(5);

/// The calls that are under way. Dropping this ends them all.
pub(super) struct Calls {
    cluster: Arc<dyn Cluster>,
    fence: Fence,
    outbox: mpsc::Sender<Answer>,
    feeds: Arc<Feeds>,
    get_permits: Arc<Semaphore>,
    /// The warning that Events are forbidden, which is logged only once.
    events_forbidden: Arc<Once>,
    /// The task of each watch, which is also in `tasks`.
    watches: BTreeMap<Arc<Source>, AbortHandle>,
    tasks: JoinSet<()>,
}

impl Calls {
    /// Gives the calls, and the inbox to which their answers come.
    pub fn new(cluster: Arc<dyn Cluster>, fence: Fence) -> (Self, mpsc::Receiver<Answer>) {
        let (outbox, answers) = mpsc::channel(INBOX);
        let calls = Self {
            feeds: Feeds::new(cluster.clone(), outbox.clone()),
            get_permits: Arc::new(Semaphore::new(MAX_GETS)),
            events_forbidden: Arc::new(Once::new()),
            watches: BTreeMap::new(),
            tasks: JoinSet::new(),
            cluster,
            fence,
            outbox,
        };
        (calls, answers)
    }

    /// Runs `task` behind the fence, so that it stops once this replica no longer leads.
    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        // A `JoinSet` keeps each task that has ended until it is joined.
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(self.fence.clone().guard(task))
    }

    /// Runs a call that always has exactly one answer.
    fn spawn_call(&mut self, call: impl Future<Output = Answer> + Send + 'static) {
        let outbox = self.outbox.clone();
        self.spawn(async move {
            let answer = call.await;
            outbox.send(answer).await.ok();
        });
    }

    /// Carries out an order of `watches`.
    pub fn carry_out(&mut self, order: Order) {
        match order {
            Order::StartStanding(source) => {
                let feed = self.feeds.clone().standing(source.clone());
                self.start_watch(source, feed);
            }
            Order::StartOnDemand(source) => {
                let feed = self.feeds.clone().on_demand(source.clone());
                self.start_watch(source, feed);
            }
            Order::Stop(source) => {
                if let Some(task) = self.watches.remove(&source) {
                    task.abort();
                }
            }
            Order::Fetch(source, name) => self.fetch(source, name),
        }
    }

    /// Runs `feed` as the watch of `source`, in the place of any that is running.
    fn start_watch(&mut self, source: Arc<Source>, feed: impl Future<Output = ()> + Send + 'static) {
        let task = self.spawn(feed);
        if let Some(replaced) = self.watches.insert(source, task) {
            replaced.abort();
        }
    }

    /// A get that is tried until it has an answer. It fails only where it is forbidden.
    fn get(&self, target: Target) -> impl Future<Output = Result<Option<DynamicObject>, Failure>> + use<> {
        let cluster = self.cluster.clone();
        let permits = self.get_permits.clone();
        async move {
            loop {
                let permit = permits.acquire().await;
                match cluster.get(&target).await {
                    // Another get can run while this one waits for its retry.
                    Err(failure) if failure.http_status() != Some(403) => drop(permit),
                    answer => return answer,
                }
                tokio::time::sleep(GET_RETRY).await;
            }
        }
    }

    /// Gets an object that the watch of `source` has not kept.
    fn fetch(&mut self, source: Arc<Source>, name: Name) {
        let get = self.get(source.target.at(name.0.as_deref(), Some(&name.1)));
        self.spawn_call(async move {
            // The answer goes into the watch's cache, which never has a Secret's values.
            let is_secret = source.target.is_secret();
            let keep = |found: DynamicObject| if is_secret { metadata_only(found.metadata) } else { found };
            let answer = get.await.map(|found| found.map(keep).map(Box::new));
            Answer::Fetched(source, name, answer)
        });
    }

    /// Sends a write of `publish`, once its commit is on disk.
    pub fn write(&mut self, Write { uid, source, target, basis, commit, patch }: Write) {
        let cluster = self.cluster.clone();
        let outbox = self.outbox.clone();
        self.spawn(async move {
            if commit.durable().await.is_err() {
                return;
            }
            let written = match patch {
                Some((part, patch)) => send_patch(&*cluster, &target, &basis, part, &patch).await,
                None => Written::default(),
            };
            outbox.send(Answer::Written(uid, source, written)).await.ok();
        });
    }

    /// Asks whether an object that a watch has lost still exists. A watch reports an object that leaves its
    /// selector as deleted.
    pub fn probe(&mut self, departure: Departure) {
        let target = departure.source.target.at(departure.id.namespace.as_deref(), Some(&departure.id.name));
        let get = self.get(target);
        self.spawn_call(async move {
            let exists = match get.await {
                // A new object can have the same name.
                Ok(found) => found.is_some_and(|found| found.metadata.uid.as_deref() == Some(departure.id.object_uid())),
                // To take it for deleted could make an orphan of what another shard now manages.
                Err(failure) => {
                    tracing::warn!(resource = %departure.id, "it counts as having left the selector, and may have been deleted: grant get on its kind ({})", failure.message());
                    true
                }
            };
            Answer::Probed(departure, exists)
        });
    }

    /// Asks whether the CRD of `kind` is being deleted.
    pub fn ask_if_uninstalled(&mut self, id: KindId, kind: Target) {
        let cluster = self.cluster.clone();
        self.spawn_call(async move { Answer::Uninstalled(id, cluster.is_uninstalled(&kind).await) });
    }

    /// Carries out a handover once `commit`, which closes the object's log, is on disk.
    pub fn hand_over(&mut self, handover: Handover, commit: Commit) {
        let cluster = self.cluster.clone();
        self.spawn_call(async move {
            let answer = match commit.durable().await {
                Ok(()) => handover::carry_out(&*cluster, &handover).await,
                Err(error) => Err(error.into()),
            };
            Answer::HandedOver(handover.object.uid.as_str().into(), answer)
        });
    }

    /// Adds this operator's finalizer to a Secret, or removes it.
    pub fn edit_secret_finalizer(&mut self, own: Finalizers, secret: Target, edit: FinalizerEdit) {
        let cluster = self.cluster.clone();
        self.spawn_call(async move {
            let answer = secret_finalizer::carry_out(&*cluster, &own, &secret, edit).await;
            Answer::SecretEdited(secret, answer.map(|found| found.map(Box::new)))
        });
    }

    /// Lists the Secrets that have one of the finalizers `own`, with an answer for each. It gives up where
    /// that is forbidden.
    pub fn list_protected_secrets(&mut self, own: Finalizers, namespace: Option<&str>) {
        let source = secret_finalizer::labelled(namespace);
        // A watch begins with a list, and this one is dropped when its list ends.
        let mut events = self.cluster.watch(&source);
        let outbox = self.outbox.clone();
        self.spawn(async move {
            while let Some(event) = events.next().await {
                let is_last_page = matches!(event, WatchEvent::Listed(_));
                let secrets = match event {
                    WatchEvent::Page(secrets) | WatchEvent::Listed(secrets) => secrets,
                    WatchEvent::Failed(failure) if failure.http_status() == Some(403) => return,
                    // After any other failure the stream retries by itself.
                    _ => continue,
                };
                // The label is on every operator's Secrets, and only the finalizer says whose they are.
                for secret in secrets.iter().filter(|secret| own.are_on(&secret.head())) {
                    let (namespace, name) = secret.name();
                    let target = source.target.at(namespace.as_deref(), Some(&name));
                    outbox.send(Answer::ProtectedSecret(target)).await.ok();
                }
                if is_last_page {
                    return;
                }
            }
        });
    }

    /// Posts an Event, once the commit that it tells of is on disk.
    pub fn post(&mut self, (commit, cluster_event): (Commit, ClusterEvent)) {
        let cluster = self.cluster.clone();
        let outbox = self.outbox.clone();
        let events_forbidden = self.events_forbidden.clone();
        self.spawn(async move {
            if commit.durable().await.is_err() {
                return;
            }
            let posted = cluster.post(&cluster_event).await;
            if let Err(failure) = &posted {
                tracing::debug!(resource = %cluster_event.about, status = failure.http_status(), "an Event was not posted");
                if lacks_right_to_post(failure) {
                    let advice = "grant create and patch on events in the core API group";
                    events_forbidden.call_once(|| tracing::warn!("an Event was forbidden: {advice}"));
                }
            }
            outbox.send(Answer::Posted(posted.is_ok())).await.ok();
        });
    }
}

/// Sends one patch, which was made from `basis`.
async fn send_patch(
    cluster: &dyn Cluster,
    target: &Target,
    basis: &Packed,
    part: Part,
    patch: &Value,
) -> Written {
    let answer = match part {
        Part::Status => cluster.patch_status(target, basis, patch).await,
        Part::Metadata => cluster.patch(target, part, patch).await.map(|object| Packed::new(&object)),
    };
    let failure = answer.as_ref().err().cloned();
    let object = match answer {
        Ok(object) => Some(object),
        // The next patch must be made from the version that won, which the watch may be slow to bring.
        Err(failure) if failure.http_status() == Some(409) => {
            cluster.get(target).await.ok().flatten().as_ref().map(Packed::new)
        }
        Err(_) => None,
    };
    let went_back = object.as_ref().is_some_and(|object| basis.is_newer_than(object));
    Written { object, failure, went_back }
}

/// Whether RBAC has refused an Event. A namespace that is being deleted answers 403 too.
fn lacks_right_to_post(failure: &Failure) -> bool {
    failure.http_status() == Some(403) && !failure.message().contains("is being terminated")
}
