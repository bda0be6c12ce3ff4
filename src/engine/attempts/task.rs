//! The task that runs an author's code, and its line to the engine.

use std::{pin::pin, sync::Arc, task::Poll};

use async_trait::async_trait;
use jiff::Timestamp;
use kube::api::DynamicObject;
use tokio::sync::{mpsc, oneshot};

use crate::{
    author::{Attempt, Found, Host, Need, OperationLimits, Progress},
    engine::{
        change::{Resource, Uid},
        clock::Clock,
        cluster::Cluster,
        config::{Config, KindId},
        panics::contain,
        refusal,
    },
    failure::{Class, Failure},
    lifecycle::{Edge, Target},
};

pub(in crate::engine) type Reply<T> = oneshot::Sender<Result<T, Failure>>;

pub(in crate::engine) enum Request {
    /// Its start is on disk, and the author's code is about to run.
    Begun,
    Read(Edge, Reply<Found>),
    Write(Need, Reply<()>),
    Ended(Result<Progress, Failure>),
}

pub(in crate::engine) struct Letter {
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
    pub config: Arc<Config>,
    pub cluster: Arc<dyn Cluster>,
    pub clock: Clock,
    pub outbox: mpsc::UnboundedSender<Letter>,
}

impl Line {
    fn tell(&self, request: Request) {
        self.outbox.send(Letter { uid: self.uid.clone(), token: self.token, request }).ok();
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, Failure> {
        let (reply, answer) = oneshot::channel();
        self.tell(request(reply));
        answer.await.map_err(|_| Failure::unanswered("the attempt has been ended"))?
    }
}

#[async_trait]
impl Host for Line {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn operation_limits(&self) -> &OperationLimits {
        &self.config.kind(self.kind).options.operations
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
}

/// `object` is the resource's, with any status that is not published yet.
pub(super) async fn run(line: Arc<Line>, attempt: Attempt, resource: Resource, object: Arc<DynamicObject>) {
    if resource.commit.durable().await.is_err() {
        return;
    }
    line.tell(Request::Begun);
    let mut result = match resource.controls.unclear_deletion.as_ref().filter(|_| resource.life.deleting) {
        Some(message) => Err(Failure::invalid(message).with_code("BadDeletionPolicy")),
        None => drive(&line, &attempt, &object).await,
    };
    // While its status is refused it is not Ready. Else each success would reset the backoff.
    if !resource.life.deleting && refusal::is_shown_by(&resource.life) {
        let published = attempt.step(refusal::STEP, attempt.publish_status()).await;
        if let (Ok(Progress::Ready | Progress::ReadyFor(_)), Err(refusal)) = (&result, published) {
            result = Err(refusal);
        }
    }
    line.tell(Request::Ended(result));
}

async fn drive(line: &Line, attempt: &Attempt, object: &DynamicObject) -> Result<Progress, Failure> {
    #[cfg(feature = "testing")]
    line.config.on_attempt.iter().for_each(|note| note(attempt, object));
    let kind = line.config.kind(line.kind);
    let redactors = [line.config.redactor.clone(), attempt.gathered().lock().secrets.clone()];
    let mut work = pin!(kind.driver.drive(object, attempt, kind.options.manual_finalizer));
    std::future::poll_fn(|context| {
        contain(redactors.clone(), || work.as_mut().poll(context)).unwrap_or_else(|panic| {
            Poll::Ready(Err(Failure::new(Class::Unknown, format!("the reconciler panicked: {panic}"))
                .with_code("Panicked")))
        })
    })
    .await
}
