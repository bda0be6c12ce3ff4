//! The operator's own verbs and the real SDK, in the test kit.

use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region, retry::RetryConfig};
use kube_rearm::{
    Class, Failure, Operator,
    testing::{Cloud, Object, Scenario},
};
use serde_json::{Value, json};

use crate::{
    bed::Bed,
    queue::{Queue, Queues},
};

/// SQS's protocol, on the model cloud.
async fn fake(
    cloud: Cloud,
    request: axum::http::Request<Vec<u8>>,
) -> Result<axum::http::Response<Vec<u8>>, Failure> {
    let (body, action): (Value, _) =
        (serde_json::from_slice(request.body())?, &request.headers()["x-amz-target"]);
    let named = body["QueueName"].as_str().or(body["QueueUrl"].as_str()).unwrap_or_default();
    let name = named.rsplit('/').next().unwrap_or_default();
    let gone = || Failure::new(Class::Dependency, "it does not exist").with_code("QueueDoesNotExist");
    let mut reply = match action.to_str()?.trim_start_matches("AmazonSQS.") {
        "CreateQueue" => {
            cloud.create(json!({"id": name, "Attributes": body["Attributes"], "Tags": body["tags"]})).await?
        }
        "SetQueueAttributes" => cloud.update(name, json!({"Attributes": body["Attributes"]})).await?,
        "TagQueue" => cloud.update(name, json!({"Tags": body["Tags"]})).await?,
        "DeleteQueue" => cloud.delete(name).await.map(|()| json!({}))?,
        _ => cloud.get(name).await?.ok_or_else(gone)?,
    };
    reply["QueueUrl"] = format!("queues/{name}").into();
    Ok(axum::http::Response::new(reply.to_string().into()))
}

fn operator(url: String) -> Operator {
    let config = aws_sdk_sqs::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .http_client(aws_smithy_http_client::Builder::new().build_http())
        .credentials_provider(Credentials::new("test", "test", None, None, "test"))
        .retry_config(RetryConfig::disabled())
        .region(Region::new("us-east-1"))
        .endpoint_url(url);
    let never_called = aws_config::SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .http_client(aws_smithy_http_client::Builder::new().build_http());
    let account = crate::queue::Account::ask(&never_called.build());
    account.id.set("7".into()).unwrap();
    Operator::new().manage(Queues::managed(aws_sdk_sqs::Client::from_conf(config.build()), account))
}

fn queues() -> [Queue; 2] {
    let queue = |spec| serde_json::from_value(json!({"metadata": {"name": "jobs"}, "spec": spec})).unwrap();
    [
        queue(json!({"visibilityTimeout": 30, "messageRetentionPeriod": 600})),
        queue(json!({"visibilityTimeout": 60, "messageRetentionPeriod": 900})),
    ]
}

#[test]
fn it_keeps_every_rule_of_the_model_cloud() {
    let scenario = Scenario::new(|world| {
        let cloud = Cloud::of(world).kind("queue");
        operator(world.serve(move |request| fake(cloud.clone(), request)))
    });
    assert_eq!(queues().iter().fold(scenario, Scenario::object).cover().unwrap().gaps, [""; 0]);
}

#[test]
fn it_leaves_one_queue_or_none_in_moto_under_the_same_faults() {
    let bed = std::rc::Rc::new(Bed::new());
    let [url, emptied, counted] = [(); 3].map(|()| bed.clone());
    let scenario = Scenario::new(move |world| operator(world.proxy(&url.moto)))
        .given(move |_| emptied.delete_queues())
        .eventually("a queue for each object", move |sim| counted.queues() == sim.list::<Queue>().len());
    // moto is slow, so this leaves out the edits from the schema, which the test above has.
    let scenario = queues().iter().map(Object::from).fold(scenario, Scenario::object);
    assert!(scenario.aimed(32).cases(2).cover().unwrap().struck()["lost reply"] > 0);
}
