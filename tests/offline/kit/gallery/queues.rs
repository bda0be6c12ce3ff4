//! A plain reconciler on a cloud that uses names. It does not delete a queue that holds messages.

use std::time::Duration;

use kube::ResourceExt;
use kube_rearm::{
    Attempt, Class, Failure, KindOptions, Operator, Progress, Reconciler, Status, async_trait,
    testing::{Cloud, Scenario, Simulator, Step},
};
use serde_json::{Value, json};

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "test.kube-rearm.io", version = "v1", kind = "Queue", namespaced, status = "Status")]
pub struct QueueSpec {
    timeout: u32,
    retention: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    DeletesANamesake,
    TakesOverANamesake,
    ComparesOneFieldOfTwo,
    GivesUpOnAFailedCreate,
    HoldsAnEmptyQueue,
}

struct Queues(Cloud, Option<Bug>);

fn has_messages(queue: &Value) -> bool {
    queue["messages"].as_u64() > Some(0)
}

#[async_trait]
impl Reconciler for Queues {
    type Resource = Queue;

    async fn reconcile(&self, queue: &Queue, attempt: &Attempt) -> Result<Progress, Failure> {
        let (Self(cloud, bug), name, owner) = (self, queue.name_any(), json!(attempt.identity()));
        let QueueSpec { timeout, retention } = queue.spec;
        let Some(found) = cloud.get(&name).await? else {
            let fields = json!({"id": name, "owner": owner, "timeout": timeout, "retention": retention});
            return match cloud.create(fields).await {
                Err(failure) if *bug == Some(Bug::GivesUpOnAFailedCreate) => Err(failure.until_edited()),
                made => made.map(|_| Progress::Ready),
            };
        };
        if found["owner"] != owner && *bug != Some(Bug::TakesOverANamesake) {
            return Err(Failure::new(Class::Conflict, format!("{name} is someone else's")));
        }
        let ignores_retention = *bug == Some(Bug::ComparesOneFieldOfTwo);
        if found["timeout"] != timeout || (found["retention"] != retention && !ignores_retention) {
            cloud.update(&name, json!(queue.spec)).await?;
        }
        Ok(Progress::Ready)
    }

    async fn cleanup(&self, queue: &Queue, attempt: &Attempt) -> Result<Progress, Failure> {
        let (Self(cloud, bug), name, owner) = (self, queue.name_any(), json!(attempt.identity()));
        let is_own = |found: &Value| found["owner"] == owner || *bug == Some(Bug::DeletesANamesake);
        let Some(found) = cloud.get(&name).await?.filter(is_own) else { return Ok(Progress::Ready) };
        if has_messages(&found) || (*bug == Some(Bug::HoldsAnEmptyQueue) && found["messages"].is_u64()) {
            return Ok(Progress::held("NotEmpty", "it holds messages", Duration::from_secs(600)));
        }
        cloud.delete(&name).await.map(|()| Progress::Ready)
    }
}

pub fn scenario(bug: Option<Bug>) -> Scenario {
    let queue = |timeout, retention| Queue::new("jobs", QueueSpec { timeout, retention });
    let messages = move |count: u32| {
        move |sim: &mut Simulator| {
            sim.step(Step::Tamper((&queue(30, 1)).into(), "queue".into(), json!({"messages": count})));
        }
    };
    Scenario::new(move |world| {
        let queues = Queues(Cloud::of(world).kind("queue"), bug);
        Operator::new().manage_with(queues, KindOptions::new().with_identity())
    })
    .object(&queue(30, 1))
    .object(&queue(60, 7))
    .step("messages arrive", messages(3))
    .step("the messages are consumed", messages(0))
    .expect_block("NotEmpty", |sim, queue| sim.resources(queue).iter().any(has_messages))
}
