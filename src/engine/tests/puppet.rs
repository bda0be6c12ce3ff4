//! A cluster that does only what a test tells it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use kube::api::DynamicObject;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;

use crate::{
    Failure,
    engine::{Cluster, ClusterEvent, Part, Source, WatchEvent},
    lifecycle::Target,
};

#[derive(Default)]
pub struct Puppet {
    pub watches: Mutex<Vec<(Source, mpsc::UnboundedSender<WatchEvent>)>>,
    /// For gets, patches and Events alike. With none left, a call never returns.
    pub answers: Mutex<VecDeque<Result<DynamicObject, Failure>>>,
    pub calls: Mutex<Vec<&'static str>>,
}

impl Puppet {
    pub fn answering(answers: impl IntoIterator<Item = Result<DynamicObject, Failure>>) -> Arc<Self> {
        Arc::new(Self { answers: Mutex::new(answers.into_iter().collect()), ..Self::default() })
    }

    /// Sends it down the newest watch, and lets everything that can run do so.
    pub async fn send(&self, event: WatchEvent) {
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.watches.lock().last().unwrap().1.send(event).unwrap();
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    pub fn open_watches(&self) -> Vec<bool> {
        self.watches.lock().iter().map(|(_, sender)| !sender.is_closed()).collect()
    }

    async fn call(&self, verb: &'static str) -> Result<DynamicObject, Failure> {
        self.calls.lock().push(verb);
        let answer = self.answers.lock().pop_front();
        match answer {
            Some(answer) => answer,
            None => std::future::pending().await,
        }
    }
}

#[async_trait::async_trait]
impl Cluster for Puppet {
    fn watch(&self, source: &Source) -> BoxStream<'static, WatchEvent> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        self.watches.lock().push((source.clone(), sender));
        futures::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }

    async fn get(&self, _: &Target) -> Result<Option<DynamicObject>, Failure> {
        self.call("get").await.map(Some)
    }

    async fn patch(&self, _: &Target, _: Part, _: &Value) -> Result<DynamicObject, Failure> {
        self.call("patch").await
    }

    async fn apply(
        &self,
        _: &Target,
        _: &Value,
        _: &crate::author::Applier,
    ) -> Result<DynamicObject, Failure> {
        self.call("apply").await
    }

    async fn delete(&self, _: &Target, _: crate::engine::Unchanged<'_>) -> Result<(), Failure> {
        self.call("delete").await.map(drop)
    }

    async fn is_uninstalled(&self, _: &Target) -> Result<bool, Failure> {
        Ok(false)
    }

    fn own_namespace(&self) -> &str {
        "default"
    }

    async fn post(&self, _: &ClusterEvent) -> Result<(), Failure> {
        self.call("post").await.map(drop)
    }
}
