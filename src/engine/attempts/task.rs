//! The task that runs an author's code, and its line to the engine.

use std::{sync::Arc, task::Poll, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::inherit;
use crate::{
    annotations::IDENTITY,
    author::{Attempt, Found, Host, Need, News, Options, Progress, Work},
    engine::{
        cluster::{Cluster, Part, metadata_only, refusal},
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

pub(in crate::engine) type Reply<T> = oneshot::Sender<Result<T, Failure>>;

pub(in crate::engine) enum Request {
    /// Its start is on disk, and the author's code is about to run.
    Begun,
    /// Whether its cleanup may run.
    Cleanup(Reply<Clearance>),
    /// The reply comes once any orphan of an earlier object of its name has its record.
    OrphanWritten(Reply<()>),
    Read(Edge, Reply<Found>),
    Write(Need, Reply<()>),
    Tell(News),
    /// The reply is the commit that holds them.
    Log(Vec<Fact>, Reply<Commit>),
    Claim(outside::Event, Reply<bool>),
    /// Asked before a child is written: see `Watches::take_written`.
    Removals(Target, Reply<u64>),
    /// A child as it was written, with the answer to that. The reply says whether it is Ready.
    Applied(Edge, Box<DynamicObject>, u64, Reply<bool>),
    Ended(Result<Progress, Failure>),
}

pub(in crate::engine) struct Message {
    pub(super) uid: Uid,
    /// Lets the requests of an attempt that was ended be dropped.
    pub(super) token: u64,
    pub(super) request: Request,
}

pub(super) struct Line {
    pub uid: Uid,
    pub token: u64,
    pub kind: KindId,
    pub has_finalizer: bool,
    pub store_id: Arc<str>,
    pub config: Arc<Config>,
    pub cluster: Arc<dyn Cluster>,
    pub clock: Clock,
    pub outbox: mpsc::UnboundedSender<Message>,
}

impl Line {
    fn send(&self, request: Request) {
        self.outbox.send(Message { uid: self.uid.clone(), token: self.token, request }).ok();
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Failure> {
        let (reply, answer) = oneshot::channel();
        self.send(request(reply));
        answer.await.map_err(|_| Failure::unanswered("the attempt has been ended"))?
    }
}

#[async_trait]
impl Host for Line {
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

    async fn read(&self, edge: Edge) -> Result<Found, Failure> {
        self.ask(|reply| Request::Read(edge, reply)).await
    }

    async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        self.cluster.get(target).await
    }

    async fn write(&self, need: Need) -> Result<(), Failure> {
        if need == Need::Finalizer && self.has_finalizer {
            return Ok(());
        }
        self.ask(|reply| Request::Write(need, reply)).await
    }

    fn tell(&self, news: News) {
        self.send(Request::Tell(news));
    }

    async fn log(&self, facts: Vec<Fact>) -> Result<(), Failure> {
        Ok(self.ask(|reply| Request::Log(facts, reply)).await?.durable().await?)
    }

    async fn claim(&self, seen: outside::Event) -> Result<bool, Failure> {
        self.ask(|reply| Request::Claim(seen, reply)).await
    }

    async fn patch(&self, target: &Target, patch: &Value) -> Result<(), Failure> {
        self.cluster.patch(target, Part::Metadata, patch).await.map(drop)
    }

    async fn apply(&self, edge: Edge, child: &Value) -> Result<(DynamicObject, bool), Failure> {
        let removals = self.ask(|reply| Request::Removals(edge.target.clone(), reply)).await?;
        let object = self.cluster.apply(&edge.target, child).await?;
        let mut kept =
            if edge.target.is_secret() { metadata_only(object.metadata.clone()) } else { object.clone() };
        kept.metadata.managed_fields = None;
        Ok((object, self.ask(|reply| Request::Applied(edge, Box::new(kept), removals, reply)).await?))
    }
}

/// Why the author's code must not run.
fn objection(resource: &Resource) -> Option<Failure> {
    if let Some(message) = &resource.parsed.unclear_management {
        return Some(Failure::invalid(message).with_code("BadManagement"));
    }
    if resource.life.deleting {
        let message = resource.parsed.unclear_deletion.as_ref()?;
        return Some(Failure::invalid(message).with_code("BadDeletionPolicy"));
    }
    let (wrong, right) = (resource.wrong_seed()?, resource.seed()?);
    let message = format!("{IDENTITY} is {wrong:?}, and cannot change: set it to {right:?}, or remove it");
    Some(Failure::invalid(message).with_code("IdentityChanged"))
}

/// `object` is the resource's, with any status that is not published yet.
pub(super) async fn run(line: Arc<Line>, mut attempt: Attempt, resource: Resource, object: DynamicObject) {
    if resource.commit.clone().durable().await.is_err() {
        return;
    }
    line.send(Request::Begun);
    let mut result = match get_ready(&line, &mut attempt, &resource).await {
        Ok(None) => drive(&line, &attempt, &object).await,
        Ok(Some(wait)) => Ok(wait),
        Err(failure) => Err(failure),
    };
    if result.as_ref().map_or_else(|failure| failure.0.is_held, Progress::is_ready) && !resource.life.deleting
    {
        inherit::remove_record(&*line.cluster, &attempt).await;
    }
    // While its status is refused it is not Ready. Else each success would reset the backoff.
    if !resource.life.deleting && refusal::is_shown_by(&resource.life) {
        let published = attempt.step(refusal::STEP, attempt.publish_status()).await;
        if let Err(refusal) = published
            && result.as_ref().is_ok_and(Progress::is_ready)
        {
            result = Err(refusal);
        }
    }
    line.send(Request::Ended(result));
}

/// All that comes before the author's code. It gives the outcome if that code must wait.
async fn get_ready(
    line: &Line,
    attempt: &mut Attempt,
    resource: &Resource,
) -> Result<Option<Progress>, Failure> {
    if let Some(objection) = objection(resource) {
        return Err(objection);
    }
    if resource.life.deleting {
        match line.ask(Request::Cleanup).await? {
            Clearance::Wait(wait) => return Ok(Some(wait)),
            Clearance::Go { is_mass_deletion } => attempt.situation.is_mass_deletion = is_mass_deletion,
        }
    } else if inherit::may_inherit(resource, line.options()) {
        line.ask(Request::OrphanWritten).await?;
        inherit::take_orphan(&*line.cluster, resource, line.options(), attempt).await?;
    }
    Ok(None)
}

async fn drive(line: &Line, attempt: &Attempt, object: &DynamicObject) -> Result<Progress, Failure> {
    let redactors = [line.config.redactor.clone(), attempt.gathered().lock().secrets.clone()];
    let mut future = line.config.kind(line.kind).driver.drive(object, attempt);
    for hook in line.config.hooks.iter().rev() {
        future = hook.around(attempt, Work { object, future: Box::pin(contained(future, &redactors)) });
    }
    contained(future, &redactors).await
}

async fn contained(
    mut work: BoxFuture<'_, Result<Progress, Failure>>,
    redactors: &[Redactor; 2],
) -> Result<Progress, Failure> {
    std::future::poll_fn(|context| {
        contain(redactors.clone(), || work.as_mut().poll(context)).unwrap_or_else(|panic| {
            Poll::Ready(Err(Failure::new(Class::Unknown, format!("the reconciler panicked: {panic}"))
                .with_code("Panicked")))
        })
    })
    .await
}
