//! The kind, and SQS's verbs.

use std::{collections::HashMap, time::Duration};

use aws_sdk_sqs::{Client, types::QueueAttributeName as Attribute};
use kube::ResourceExt;
use kube_rearm::{
    Failure, async_trait,
    managed::{Comparison, Created, External, Managed, Managing, Seen},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

const IDENTITY: &str = "kube-rearm.io/identity";
const HOLDER: &str = "kube-rearm.io/holder";

/// An SQS queue. What is left out is SQS's to choose.
#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sqs.kube-rearm.io", version = "v1alpha1", kind = "Queue", namespaced, status = "QueueStatus")]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    /// Its name in the account, by default the object's. It cannot change.
    name: Option<String>,
    /// For how many seconds a message that was received stays hidden.
    visibility_timeout: Option<u32>,
    /// For how many seconds a message is kept.
    message_retention_period: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueStatus {
    url: Option<String>,
    arn: Option<String>,
    #[serde(flatten)]
    rearm: kube_rearm::Status,
}

pub struct Found {
    url: String,
    attributes: HashMap<Attribute, String>,
    tags: HashMap<String, String>,
}

impl Queue {
    fn queue_name(&self) -> String {
        self.spec.name.as_deref().map_or(self.name_any(), |name| name.trim().into())
    }

    fn attributes(&self) -> HashMap<Attribute, String> {
        let all = [
            (Attribute::VisibilityTimeout, self.spec.visibility_timeout),
            (Attribute::MessageRetentionPeriod, self.spec.message_retention_period),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?.to_string()))).collect()
    }
}

/// A queue can go between any two calls.
fn unless_gone<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(failure)
            if matches!(
                failure.code(),
                Some("AWS.SimpleQueueService.NonExistentQueue" | "QueueDoesNotExist")
            ) =>
        {
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

/// The account that the credentials are for. STS is asked once, by the first attempt that needs it.
pub struct Account {
    sts: aws_sdk_sts::Client,
    pub id: OnceCell<String>,
}

impl Account {
    pub fn ask(aws: &aws_config::SdkConfig) -> Self {
        Self { sts: aws_sdk_sts::Client::new(aws), id: OnceCell::new() }
    }

    async fn id(&self) -> Result<&String, Failure> {
        let ask = async || {
            let caller = self.sts.get_caller_identity().send().await.map_err(Failure::from_aws)?;
            caller.account.ok_or_else(|| Failure::from("STS named no account"))
        };
        self.id.get_or_try_init(ask).await
    }
}

pub struct Queues {
    client: Client,
    account: Account,
}

impl Queues {
    pub fn managed(client: Client, account: Account) -> Managed<Self> {
        // SQS documents up to 15 min for a new retention period to show, and 60 s for the rest.
        let read_lag = Duration::from_secs(15 * 60);
        Managed::new(Self { client, account }).read_lag(read_lag).unique_names()
    }

    async fn read(&self, url: &str) -> Result<Found, Failure> {
        let all = self.client.get_queue_attributes().queue_url(url).attribute_names(Attribute::All).send();
        let attributes = all.await.map_err(Failure::from_aws)?.attributes.unwrap_or_default();
        let tags = self.client.list_queue_tags().queue_url(url).send().await.map_err(Failure::from_aws)?.tags;
        Ok(Found { url: url.into(), attributes, tags: tags.unwrap_or_default() })
    }
}

#[async_trait]
impl External for Queues {
    type Resource = Queue;
    type Found = Found;

    async fn find(&self, queue: &Queue, attempt: &Managing<'_>) -> Result<Option<Found>, Failure> {
        self.find_by_id(queue, &queue.queue_name(), attempt).await
    }

    /// The name is the id. So an edit of it finds the queue that was made, and `compare` objects.
    async fn find_by_id(&self, _: &Queue, name: &str, _: &Managing<'_>) -> Result<Option<Found>, Failure> {
        let find = async {
            let found =
                self.client.get_queue_url().queue_name(name).send().await.map_err(Failure::from_aws)?;
            self.read(found.queue_url().unwrap_or_default()).await
        };
        unless_gone(find.await)
    }

    fn describe(&self, found: &Found) -> Seen {
        let tag = |key| found.tags.get(key).map(String::as_str);
        Seen::new(found.url.rsplit('/').next().unwrap_or_default())
            .identity(tag(IDENTITY))
            .holder(tag(HOLDER))
    }

    async fn compare(
        &self,
        queue: &Queue,
        found: &Found,
        attempt: &Managing<'_>,
    ) -> Result<Comparison, Failure> {
        let arn = found.attributes.get(&Attribute::QueueArn).cloned();
        attempt.set_status(QueueStatus { url: Some(found.url.clone()), arn, ..QueueStatus::default() });
        let number = |name| found.attributes.get(&name).and_then(|text| text.parse().ok());
        let actual = QueueSpec {
            name: found.url.rsplit('/').next().map(Into::into),
            visibility_timeout: number(Attribute::VisibilityTimeout),
            message_retention_period: number(Attribute::MessageRetentionPeriod),
        };
        Ok(Comparison::of(&QueueSpec { name: Some(queue.queue_name()), ..queue.spec.clone() }, &actual)
            .fixed(["name"]))
    }

    async fn create(&self, queue: &Queue, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let attributes = Some(queue.attributes()).filter(|all| !all.is_empty());
        let create = self.client.create_queue().queue_name(queue.queue_name()).set_attributes(attributes);
        create.tags(IDENTITY, attempt.identity()).send().await.map_err(Failure::from_aws)?;
        Ok(Created::id(queue.queue_name()))
    }

    async fn update(&self, queue: &Queue, found: &Found, _: &Managing<'_>) -> Result<(), Failure> {
        let update =
            self.client.set_queue_attributes().queue_url(&found.url).set_attributes(Some(queue.attributes()));
        update.send().await.map(drop).map_err(Failure::from_aws)
    }

    async fn delete(&self, _: &Queue, found: &Found, _: &Managing<'_>) -> Result<(), Failure> {
        self.client.delete_queue().queue_url(&found.url).send().await.map(drop).map_err(Failure::from_aws)
    }

    async fn stamp(&self, _: &Queue, found: &Found, attempt: &Managing<'_>) -> Result<(), Failure> {
        let tags = [(IDENTITY, Some(attempt.identity())), (HOLDER, attempt.holder())];
        let tags = tags.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect();
        self.client
            .tag_queue()
            .queue_url(&found.url)
            .set_tags(Some(tags))
            .send()
            .await
            .map(drop)
            .map_err(Failure::from_aws)
    }

    /// Another account's credentials would see none of this one's queues.
    async fn place(&self, _: &Queue, attempt: &Managing<'_>) -> Result<String, Failure> {
        let region = self.client.config().region().map(ToString::to_string).unwrap_or_default();
        // Objects that an earlier release made have the region alone on record.
        attempt.place_was_called(&region);
        Ok(format!("account {} in {region}", self.account.id().await?))
    }
}
