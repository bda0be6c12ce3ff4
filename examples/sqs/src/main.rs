//! An operator for SQS queues. `--crd` prints its CRD. It finds its account as the AWS CLI does.

mod queue;

use aws_config::retry::RetryConfig;
use aws_smithy_http_client::{
    Builder,
    tls::{Provider, rustls_provider::CryptoMode},
};
use kube_rearm::{Operator, managed::Managed};
use queue::{Queue, Queues};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::args().any(|word| word == "--crd") {
        println!("{}", serde_json::to_string_pretty(&kube_rearm::crd::<Queue>())?);
        return Ok(());
    }
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let http = Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    // The operator retries, and holds the whole account on a throttle.
    let aws = aws_config::from_env().http_client(http).retry_config(RetryConfig::disabled()).load().await;
    anyhow::ensure!(aws.region().is_some(), "no region is known: set AWS_REGION");
    Ok(Operator::from_env()?.manage(Managed::new(Queues(aws_sdk_sqs::Client::new(&aws)))).run().await?)
}
