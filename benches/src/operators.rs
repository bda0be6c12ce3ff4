//! The kinds, and the operators that run as children. Each prints a name for each attempt.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, CustomResource, ResourceExt,
    api::Patch,
    runtime::{Controller, controller, controller::Action},
};
use kube_rearm::{
    Attempt, Class, Failure, Operator, Period, Progress, Reconciler, Status, async_trait, jiff,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const CONCURRENCY: u16 = 32;
pub const FAILING_ATTEMPT: Duration = Duration::from_millis(200);

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "bench.kube-rearm.io", version = "v1", kind = "Widget", namespaced, status = "Status")]
pub struct WidgetSpec {
    pub edits: u32,
    /// With this, each attempt takes [`FAILING_ATTEMPT`] and meets a quota.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub padding: String,
}

impl Widget {
    pub fn ready_is(&self, wanted: &str) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|condition| condition.type_ == "Ready" && condition.status.starts_with(wanted))
    }
}

pub fn ready_patch(generation: Option<i64>) -> Patch<Value> {
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "Ready", "message": "",
        "observedGeneration": generation, "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now()),
    });
    Patch::Merge(json!({"status": {"observedGeneration": generation, "conditions": [ready]}}))
}

struct NoOp;

#[async_trait]
impl Reconciler for NoOp {
    type Resource = Widget;

    async fn reconcile(&self, widget: &Widget, _: &Attempt) -> Result<Progress, Failure> {
        println!("{}", widget.name_any());
        if widget.spec.fails {
            tokio::time::sleep(FAILING_ATTEMPT).await;
            return Err(Failure::new(Class::Quota, "the quota is used up"));
        }
        Ok(Progress::Ready)
    }
}

/// An operator with the defaults, and the peer's concurrency. Like the peer, it has no resync and no server.
pub fn operator() -> anyhow::Result<Operator> {
    Ok(Operator::new().listen(None).with_env()?.resync_period(Period::NEVER).concurrency(CONCURRENCY.into()))
}

pub async fn rearm() -> anyhow::Result<()> {
    Ok(operator()?.manage(NoOp).run().await?)
}

/// It writes only where the condition is missing, as a careful author would.
pub async fn plain() -> anyhow::Result<()> {
    let client = Client::try_default().await?;
    let reconcile = async |widget: Arc<Widget>, api: Arc<Api<Widget>>| {
        println!("{}", widget.name_any());
        if !widget.ready_is("True") {
            let patch = ready_patch(widget.metadata.generation);
            api.patch_status(&widget.name_any(), &Default::default(), &patch).await?;
        }
        Ok::<_, kube::Error>(Action::await_change())
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    Controller::new(Api::all(client.clone()), Default::default())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .run(reconcile, retry, Arc::new(Api::default_namespaced(client)))
        .for_each(async |_| ())
        .await;
    Ok(())
}
