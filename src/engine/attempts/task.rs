//! The task that runs an author's code, and its link to the engine.

use std::{sync::Arc, task::Poll, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{absent_records::AbsentRecords, inherit};
use crate::{
    annotations::IDENTITY,
    author::{Applier, Attempt, Deletion, Found, Host, Need, News, Options, Progress, Slot, Work},
    engine::{
        cluster::{Cluster, Part, Unchanged, metadata_only, refusal},
        config::{Config, KindId},
        model::{
            change::{Resource, Uid},
            clearance::Clearance,
        },
        runtime::{clock::Clock, panics::contain},
    },
    failure::{Class, Failure, Redactor},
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
    fn send(&self, request: Request) {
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

/// The whole task of one attempt. `object` is the resource's, with any status that is not published yet.
pub(super) async fn run(
    link: Arc<EngineLink>,
    mut attempt: Attempt,
    resource: Resource,
    object: DynamicObject,
) {
    // An event is on disk before anyone acts on it, and that includes the start of an attempt.
    if resource.commit.clone().durable().await.is_err() {
        return;
    }
    link.send(Request::Begun);
    let mut result = match prepare(&link, &mut attempt, &resource).await {
        Ok(None) => {
            if resource.life.deleting {
                keep_up_before_cleanup(&link, &attempt, &object).await;
            }
            drive(&link, &attempt, &object).await
        }
        Ok(Some(wait)) => keep_up(&link, &attempt, &object, Deletion::Waits).await.map(|_| wait),
        Err(failure) => Err(failure),
    };
    if !resource.life.deleting {
        if has_looked_for_resource(&result) {
            inherit::remove_record(&*link.cluster, &attempt).await;
        }
        // A resource is not Ready while its status is refused, or each success would reset the backoff.
        if refusal::is_shown_by(&resource.life) {
            let published = attempt.step(refusal::STEP, attempt.publish_status()).await;
            if let Err(refusal) = published
                && result.as_ref().is_ok_and(Progress::is_ready)
            {
                result = Err(refusal);
            }
        }
    }
    link.send(Request::Ended(result));
}

/// Whether the reconciler has got far enough to have looked for the outside resource: it is Ready, or has
/// stopped at the gate.
fn has_looked_for_resource(result: &Result<Progress, Failure>) -> bool {
    match result {
        Ok(progress) => progress.is_ready(),
        Err(failure) => failure.0.is_stopped_by_gate,
    }
}

/// Does all that comes before the author's code. If that code must wait, this gives the attempt's result.
async fn prepare(
    link: &EngineLink,
    attempt: &mut Attempt,
    resource: &Resource,
) -> Result<Option<Progress>, Failure> {
    check_annotations(resource)?;
    if resource.life.deleting {
        match link.ask(Request::Cleanup).await? {
            Clearance::Wait(wait) => return Ok(Some(wait)),
            Clearance::Go { is_mass_deletion } => attempt.situation.is_mass_deletion = is_mass_deletion,
        }
    } else if inherit::may_inherit(resource, link.options()) {
        inherit::take_orphan(link, resource, attempt).await?;
    }
    Ok(None)
}

/// Fails if an annotation is so wrong that the author's code must not run.
fn check_annotations(resource: &Resource) -> Result<(), Failure> {
    if let Some(message) = &resource.parsed.management_error {
        return Err(Failure::invalid(message).with_code("BadManagement"));
    }
    if resource.life.deleting {
        if let Some(message) = &resource.parsed.deletion_policy_error {
            return Err(Failure::invalid(message).with_code("BadDeletionPolicy"));
        }
        // A wrong seed does not block a cleanup, which goes by the seed in the log.
        return Ok(());
    }
    if let Some(wrong) = resource.wrong_seed()
        && let Some(right) = resource.seed()
    {
        let message =
            format!("{IDENTITY} is {wrong:?}, and cannot change: set it to {right:?}, or remove it");
        return Err(Failure::invalid(message).with_code("IdentityChanged"));
    }
    Ok(())
}

/// Runs the kind's upkeep on a deleted object. Of its result, only a failure means anything.
async fn keep_up(
    link: &EngineLink,
    attempt: &Attempt,
    object: &DynamicObject,
    deletion: Deletion,
) -> Result<Progress, Failure> {
    let Some(upkeep) = &link.config.kind(link.kind).upkeep else { return Ok(Progress::Ready) };
    let work = async { attempt.keep_up(&**upkeep, object, deletion).await.map(|()| Progress::Ready) };
    catch_panics(Box::pin(work), &redactors(link, attempt)).await
}

/// Runs the upkeep where only the gate can still stop the cleanup. A failure must not stop it too.
async fn keep_up_before_cleanup(link: &EngineLink, attempt: &Attempt, object: &DynamicObject) {
    let awaits_person = attempt.lifecycle().open_plan().is_some();
    let deletion = if awaits_person { Deletion::Waits } else { Deletion::MayGoAhead };
    if let Err(failure) = keep_up(link, attempt, object, deletion).await
        && awaits_person
    {
        attempt.warn("RotationFailed", failure.message());
    }
}

fn redactors(link: &EngineLink, attempt: &Attempt) -> [Redactor; 2] {
    [link.config.redactor.clone(), attempt.gathered().lock().secrets.clone()]
}

/// Runs the reconciler inside the operator's hooks.
async fn drive(link: &EngineLink, attempt: &Attempt, object: &DynamicObject) -> Result<Progress, Failure> {
    let redactors = redactors(link, attempt);
    let mut future = link.config.kind(link.kind).driver.drive(object, attempt);
    // The hooks are listed outermost first, so they are wrapped in reverse. Panics are caught at each layer,
    // so that a hook sees one inside it as a failure.
    for hook in link.config.hooks.iter().rev() {
        future = hook.around(attempt, Work { object, future: Box::pin(catch_panics(future, &redactors)) });
    }
    catch_panics(future, &redactors).await
}

/// Runs `work`, and turns a panic in it into a failure.
async fn catch_panics(
    mut work: BoxFuture<'_, Result<Progress, Failure>>,
    redactors: &[Redactor; 2],
) -> Result<Progress, Failure> {
    std::future::poll_fn(|context| match contain(redactors.clone(), || work.as_mut().poll(context)) {
        Ok(poll) => poll,
        Err(panic) => {
            let failure = Failure::new(Class::Unknown, format!("the reconciler panicked: {panic}"));
            Poll::Ready(Err(failure.with_code("Panicked")))
        }
    })
    .await
}
