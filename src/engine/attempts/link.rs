//! An attempt's link to the engine: what its task can ask of the loop, and how.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::absent_records::AbsentRecords;
use crate::{
    author::{Applier, Found, Host, Need, News, Options, Progress, Slot},
    engine::{
        cluster::{Cluster, Part, Unchanged, metadata_only},
        config::{Config, KindId},
        model::{change::Uid, clearance::Clearance},
        runtime::clock::Clock,
    },
    failure::{Failure, Redactor},
    lifecycle::{Edge, Fact, Target, outside},
    store::Commit,
};

/// Where the loop sends its answer to a [`Request`].
pub(in crate::engine) type Reply<T> = oneshot::Sender<Result<T, Failure>>;

/// What an attempt's task asks of the loop, or tells it. `run::requests` serves each.
pub(in crate::engine) enum Request {
    /// The attempt's start is on disk, and the author's code is about to run.
    Begun,
    /// Asks whether the cleanup may run.
    Cleanup(Reply<Clearance>),
    /// Waits until any orphan of an earlier object of the same name has its record.
    OrphanWritten(Reply<()>),
    /// Makes this seed of an orphan the resource's own. The reply says whether that was granted.
    Seed(String, Reply<bool>),
    /// Reads objects from the watches.
    Read(Edge, Reply<Found>),
    /// Waits until the status or the finalizer has been written.
    Write(Need, Reply<()>),
    /// Tells of something that needs no reply.
    Tell(News),
    /// Appends facts to the log. The reply is the commit that contains them.
    Log(Vec<Fact>, Reply<Commit>),
    /// Claims the outside resource that the event is about. The reply says whether that was granted.
    Claim(outside::Event, Reply<bool>),
    /// Asks for a slot in the kind's release.
    Slot { is_approved: bool, reply: Reply<Slot> },
    /// Asks, before a child is written, how many objects the watches on it have lost so far. The same count
    /// afterwards shows that the child cannot have been deleted meanwhile.
    Removals(Target, Reply<u64>),
    /// Tells of a child that has been written. The reply says whether the child is Ready.
    Applied {
        edge: Edge,
        /// The child, as the API server returned it.
        child: Box<DynamicObject>,
        /// The reply to the `Removals` before the write.
        removals: u64,
        reply: Reply<bool>,
    },
    /// The attempt's result, which is its last request.
    Ended(Result<Progress, Failure>),
}

/// A request, with the attempt that it comes from.
pub(in crate::engine) struct Message {
    pub(super) uid: Uid,
    /// Lets the requests of an attempt that was ended be dropped.
    pub(super) token: u64,
    pub(super) request: Request,
}

/// One attempt's way to the loop and to the cluster. It is the [`Host`] behind the author's `Attempt`.
pub(super) struct EngineLink {
    pub uid: Uid,
    pub token: u64,
    pub kind: KindId,
    /// Whether the object had its finalizer, and its seed if it needs one, when the attempt started.
    pub is_finalizer_written: bool,
    pub store_id: Arc<str>,
    pub config: Arc<Config>,
    pub cluster: Arc<dyn Cluster>,
    pub absent_records: Arc<Mutex<AbsentRecords>>,
    pub clock: Clock,
    pub outbox: mpsc::UnboundedSender<Message>,
}

impl EngineLink {
    pub fn send(&self, request: Request) {
        self.outbox.send(Message { uid: self.uid.clone(), token: self.token, request }).ok();
    }

    /// Sends a request, and waits for its reply.
    pub async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Failure> {
        let (reply, answer) = oneshot::channel();
        self.send(request(reply));
        answer.await.map_err(|_| Failure::unanswered("the attempt has been ended"))?
    }
}

#[async_trait]
impl Host for EngineLink {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn options(&self) -> &Options {
        &self.config.kind(self.kind).options
    }

    fn kind(&self) -> &Target {
        &self.config.kind(self.kind).target
    }

    fn redactor(&self) -> &Redactor {
        &self.config.redactor
    }

    fn timeout(&self) -> Duration {
        self.config.timeout_of(self.kind)
    }

    fn store_id(&self) -> &str {
        &self.store_id
    }

    fn is_metadata_only(&self, kind: &Target) -> bool {
        self.config.is_metadata_only(kind)
    }

    async fn read(&self, edge: Edge) -> Result<Found, Failure> {
        self.ask(|reply| Request::Read(edge, reply)).await
    }

    async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        self.cluster.get(target).await
    }

    async fn write(&self, need: Need) -> Result<(), Failure> {
        if need == Need::Finalizer && self.is_finalizer_written {
            return Ok(());
        }
        self.ask(|reply| Request::Write(need, reply)).await
    }

    fn tell(&self, news: News) {
        self.send(Request::Tell(news));
    }

    async fn log(&self, facts: Vec<Fact>) -> Result<(), Failure> {
        let commit = self.ask(|reply| Request::Log(facts, reply)).await?;
        Ok(commit.durable().await?)
    }

    async fn claim(&self, seen: outside::Event) -> Result<bool, Failure> {
        self.ask(|reply| Request::Claim(seen, reply)).await
    }

    async fn take_slot(&self, is_approved: bool) -> Result<Slot, Failure> {
        self.ask(|reply| Request::Slot { is_approved, reply }).await
    }

    async fn patch(&self, target: &Target, patch: &Value) -> Result<(), Failure> {
        self.cluster.patch(target, Part::Metadata, patch).await.map(drop)
    }

    async fn apply(
        &self,
        edge: Edge,
        child: &Value,
        applier: Applier,
    ) -> Result<(DynamicObject, bool), Failure> {
        let removals = self.ask(|reply| Request::Removals(edge.target.clone(), reply)).await?;
        let object = self.cluster.apply(&edge.target, child, &applier).await?;
        // This copy goes into the watch's cache, which never has a Secret's values.
        let mut cached =
            if edge.target.is_secret() { metadata_only(object.metadata.clone()) } else { object.clone() };
        cached.metadata.managed_fields = None;
        let is_ready =
            self.ask(|reply| Request::Applied { edge, child: Box::new(cached), removals, reply }).await?;
        Ok((object, is_ready))
    }

    async fn delete(&self, target: &Target, uid: &str) -> Result<(), Failure> {
        self.cluster.delete(target, Unchanged::Uid(uid)).await
    }
}
