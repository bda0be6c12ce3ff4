//! What the owners' tests share. None of them needs the simulator.
//!
//! Start with `Sample`. It is one resource that a test moves through its lifecycle, and each step gives the
//! `Change` that an owner's `follow` takes. `Puppet` is a cluster for the tests of the loop and its calls.

mod calls;
mod metrics;
mod parsed;
mod puppet;
mod run;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use jiff::Timestamp;
use kube::api::DynamicObject;
pub use puppet::Puppet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    cluster::Source,
    config::{Config, KindId},
    model::{
        change::{Activity, Change, Occasion, Resource, Uid},
        parsed::ParsedObject,
    },
};
use crate::{
    Attempt, Failure, KindOptions, Progress, Reconciler,
    author::{Kind, Packed, target_of},
    lifecycle::{Edge, Input, Lifecycle, Outcome, Target, tests::Rig},
    store::{ResourceId, Store},
};

pub const FINALIZER: &str = "kube-rearm.io/cleanup";

#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "example.io", version = "v1", kind = "Widget", namespaced, status = "crate::Status")]
pub struct WidgetSpec {
    #[serde(default)]
    scope: String,
}

/// It reads the Widget `other` twice, and then hangs if its name says so.
pub struct Widgets;

#[async_trait::async_trait]
impl Reconciler for Widgets {
    type Resource = Widget;

    async fn reconcile(&self, widget: &Widget, attempt: &Attempt) -> Result<Progress, Failure> {
        for _ in 0..2 {
            attempt.read::<Widget>("other").await?;
        }
        attempt.set_status(json!({"inDoubt": attempt.may_have_taken_effect()}));
        match widget.metadata.name.as_deref() {
            Some("hangs") => std::future::pending().await,
            _ => Ok(Progress::Ready),
        }
    }

    fn scope(&self, widget: &Widget) -> String {
        widget.spec.scope.clone()
    }
}

/// Seconds after the start of a [`Rig`].
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_893_456_000 + seconds).unwrap()
}

pub fn config_with(options: KindOptions<Widget>, change: impl FnOnce(&mut Config)) -> Arc<Config> {
    let mut config = Config { kinds: vec![Kind::new(Widgets, options)], ..Config::default() };
    change(&mut config);
    Arc::new(config)
}

pub fn config() -> Arc<Config> {
    config_with(KindOptions::new(), |_| {})
}

pub(super) fn kind() -> KindId {
    config().find_kind("example.io", "Widget").unwrap()
}

pub fn source() -> Arc<Source> {
    Arc::new(Source { target: target_of::<Widget>().0, labels: None })
}

pub fn target(name: &str) -> Target {
    source().target.at(Some("default"), Some(name))
}

pub fn edge(name: &str, required: bool) -> Edge {
    Edge { target: target(name), required, ..Edge::default() }
}

pub fn reply(status: u16, body: &str) -> Failure {
    Failure::from_reply(status.try_into().unwrap(), &Default::default(), body)
}

/// Applies `more` as a JSON merge patch.
pub fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => more.into_iter().for_each(|(key, value)| match value {
            Value::Null => drop(into.remove(&key)),
            value => merge(into.entry(key).or_insert(json!({})), value),
        }),
        (into, more) => *into = more,
    }
}

/// A Widget whose UID is its name, with `more` merged in.
pub fn object(name: &str, more: Value) -> DynamicObject {
    let metadata =
        json!({"name": name, "namespace": "default", "uid": name, "generation": 1, "resourceVersion": "10"});
    let mut object =
        json!({"apiVersion": "example.io/v1", "kind": "Widget", "metadata": metadata, "spec": {}});
    merge(&mut object, more);
    serde_json::from_value(object).unwrap()
}

/// A resource that a test moves by itself, in the place of the `resources` owner.
pub(super) struct Sample {
    pub rig: Rig,
    pub object: DynamicObject,
    pub(super) activity: Activity,
    pub needs_finalizer: bool,
    /// The lifecycle as of the last `Change`.
    shown: Lifecycle,
    /// How many records of the log have been in a `Change`.
    shown_records: usize,
}

impl Sample {
    pub fn new(name: &str) -> Self {
        let object = object(name, json!({}));
        Self {
            rig: Rig::new(),
            object,
            activity: Activity::Idle,
            needs_finalizer: false,
            shown: Lifecycle::default(),
            shown_records: 0,
        }
    }

    pub(super) fn uid(&self) -> Uid {
        self.object.metadata.uid.clone().unwrap().into()
    }

    pub fn edit(&mut self, patch: Value) {
        let mut whole = json!(self.object);
        merge(&mut whole, patch);
        self.object = serde_json::from_value(whole).unwrap();
    }

    pub(super) fn resource(&self) -> Resource {
        static STORE: LazyLock<Store> = LazyLock::new(|| Store::scratch("shared".into()).unwrap());
        let (config, uid) = (config(), self.uid());
        Resource {
            id: Arc::new(ResourceId::new("example.io", "Widget", Some("default"), &uid, &uid)),
            uid,
            kind: kind(),
            source: source(),
            object: Packed::new(&self.object),
            parsed: Arc::new(ParsedObject::of(&self.object, config.kind(kind()), &config)),
            policy: Arc::new(self.rig.policy.clone()),
            life: Arc::new(self.rig.life.clone()),
            commit: STORE.commit(),
            activity: self.activity,
            needs_finalizer: self.needs_finalizer,
            has_other_writer: false,
            is_handed_over: false,
        }
    }

    /// A change with all that has happened since the last one.
    pub(super) fn change(&mut self, occasion: Occasion) -> Change {
        let before = std::mem::replace(&mut self.shown, self.rig.life.clone());
        let records = self.rig.log[self.shown_records..].to_vec();
        self.shown_records = self.rig.log.len();
        Change { occasion, before: Arc::new(before), resource: self.resource(), records, notices: Vec::new() }
    }

    pub(super) fn take_up(&mut self) -> Change {
        self.change(Occasion::TakenUp { unpublished: false })
    }

    /// Takes the resource up as a restart does, with no new records.
    pub(super) fn resume(&mut self) -> Change {
        drop(self.take_up());
        self.take_up()
    }

    pub(super) fn give(&mut self, input: Input) -> Change {
        self.rig.give(input);
        self.change(Occasion::OtherInput)
    }

    pub(super) fn start(&mut self) -> Change {
        self.rig.start();
        self.activity = Activity::Attempting;
        self.change(Occasion::Started)
    }

    pub(super) fn end(&mut self, outcome: Outcome) -> Change {
        self.end_for(outcome, None)
    }

    pub(super) fn end_for(&mut self, outcome: Outcome, recheck: Option<Duration>) -> Change {
        self.rig.end(outcome);
        self.activity = Activity::Idle;
        self.change(Occasion::Ended { recheck })
    }
}
