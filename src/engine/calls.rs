//! The engine's calls to the cluster, each in a task of its own. It decides nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::api::DynamicObject;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::{
    change::Uid,
    cluster::{Cluster, Notice, Source, WatchEvent},
    fence::Fence,
    holding::{self, Finalizers, Verb},
    resources::Departure,
    version::is_older,
    watches::Order,
    write::{Write, Written},
};
use crate::{author::name_of, failure::Failure, lifecycle::Target, store::Commit};

/// Past this many Events, new ones are dropped.
const BACKLOG: usize = 4096;
const PROBE_RETRY: Duration = Duration::from_secs(5);

/// All come through one channel, since a list is judged by which answers came before it began.
pub(super) enum Answer {
    Watch(Arc<Source>, WatchEvent),
    Written(Uid, Arc<Source>, Written),
    /// Whether the object still exists.
    Probed(Departure, bool),
    /// A Secret's metadata, after its finalizer was seen to.
    Held(Target, Result<Option<Box<DynamicObject>>, Failure>),
    /// A Secret that was found with this operator's finalizer.
    Leftover(Target),
}

/// Dropping it ends them all.
pub(super) struct Calls {
    cluster: Arc<dyn Cluster>,
    fence: Fence,
    outbox: mpsc::UnboundedSender<Answer>,
    notices: mpsc::Sender<(Commit, Notice)>,
    watches: BTreeMap<Arc<Source>, AbortHandle>,
    tasks: JoinSet<()>,
}

/// Nothing here reads `managedFields`, which is often half of an object.
fn trim(object: &mut DynamicObject) {
    object.metadata.managed_fields = None;
}

/// A namespace that is being deleted forbids new Events too.
fn lacks_rights(failure: &Failure) -> bool {
    failure.http_status() == Some(403) && !failure.message().contains("is being terminated")
}

/// One at a time, so that an outage of the cloud does not become a flood on the API server.
async fn post(cluster: Arc<dyn Cluster>, mut notices: mpsc::Receiver<(Commit, Notice)>) {
    let mut warned = false;
    while let Some((commit, notice)) = notices.recv().await {
        if commit.durable().await.is_ok()
            && let Err(failure) = cluster.post(&notice).await
        {
            tracing::debug!(resource = %notice.about, status = failure.http_status(), "an Event was not posted");
            if lacks_rights(&failure) && !std::mem::replace(&mut warned, true) {
                tracing::warn!(
                    "an Event was forbidden: grant create and patch on events in the core API group"
                );
            }
        }
    }
}

impl Calls {
    pub fn new(cluster: Arc<dyn Cluster>, fence: Fence) -> (Self, mpsc::UnboundedReceiver<Answer>) {
        let ((outbox, answers), (notices, to_post)) = (mpsc::unbounded_channel(), mpsc::channel(BACKLOG));
        let mut calls =
            Self { cluster, fence, outbox, notices, watches: BTreeMap::new(), tasks: JoinSet::new() };
        calls.spawn(post(calls.cluster.clone(), to_post));
        (calls, answers)
    }

    fn spawn(&mut self, call: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(self.fence.clone().guard(call))
    }

    pub fn obey(&mut self, order: Order) {
        let (Order::Start(source) | Order::Stop(source)) = &order;
        self.watches.remove(source).inspect(AbortHandle::abort);
        let Order::Start(source) = order else { return };
        let (mut events, outbox, own) = (self.cluster.watch(&source), self.outbox.clone(), source.clone());
        let task = self.spawn(async move {
            while let Some(mut event) = events.next().await {
                match &mut event {
                    WatchEvent::Listed(objects) => objects.iter_mut().for_each(trim),
                    WatchEvent::Applied(object) => trim(object),
                    _ => {}
                }
                outbox.send(Answer::Watch(own.clone(), event)).ok();
            }
        });
        self.watches.insert(source, task);
    }

    pub fn write(&mut self, Write { uid, source, target, basis, commit, patch }: Write) {
        let (cluster, outbox) = (self.cluster.clone(), self.outbox.clone());
        self.spawn(async move {
            if commit.durable().await.is_err() {
                return;
            }
            let mut written = Written::default();
            if let Some((part, patch)) = patch {
                let answer = cluster.patch(&target, part, &patch).await;
                written.failure = answer.as_ref().err().cloned();
                let object = match answer {
                    Err(failure) if failure.http_status() == Some(409) => {
                        cluster.get(&target).await.ok().flatten()
                    }
                    answer => answer.ok(),
                };
                written.went_back = object.as_ref().is_some_and(|object| is_older(object, &basis));
                written.object = object.map(Box::new);
                written.object.as_deref_mut().map(trim);
            }
            outbox.send(Answer::Written(uid, source, written)).ok();
        });
    }

    /// A watch reports an object that leaves its selector as deleted.
    pub fn probe(&mut self, departure: Departure) {
        let (cluster, outbox) = (self.cluster.clone(), self.outbox.clone());
        let target = departure.source.target.at(departure.id.namespace.as_deref(), Some(&departure.id.name));
        self.spawn(async move {
            let found = loop {
                match cluster.get(&target).await {
                    Ok(found) => break found,
                    Err(_) => tokio::time::sleep(PROBE_RETRY).await,
                }
            };
            let exists = found.is_some_and(|found| found.metadata.uid.as_ref() == Some(&departure.id.uid));
            outbox.send(Answer::Probed(departure, exists)).ok();
        });
    }

    pub fn hold(&mut self, own: Finalizers, secret: Target, verb: Verb) {
        let (cluster, outbox) = (self.cluster.clone(), self.outbox.clone());
        self.spawn(async move {
            let answer = holding::carry_out(&*cluster, &own, &secret, verb).await;
            outbox.send(Answer::Held(secret, answer.map(|found| found.map(Box::new)))).ok();
        });
    }

    /// One list, and none where that is forbidden.
    pub fn find_leftovers(&mut self, own: Finalizers, namespace: Option<&str>) {
        let source = holding::labelled(namespace);
        let (mut events, outbox) = (self.cluster.watch(&source), self.outbox.clone());
        self.spawn(async move {
            let secrets = loop {
                match events.next().await {
                    Some(WatchEvent::Listed(secrets)) => break secrets,
                    Some(WatchEvent::Failed(failure)) if failure.http_status() == Some(403) => return,
                    None => return,
                    Some(_) => {}
                }
            };
            for (namespace, name) in secrets.iter().filter(|secret| own.are_on(secret)).map(name_of) {
                outbox.send(Answer::Leftover(source.target.at(namespace.as_deref(), Some(&name)))).ok();
            }
        });
    }

    pub fn post(&mut self, notice: (Commit, Notice)) {
        self.notices.try_send(notice).ok();
    }
}
