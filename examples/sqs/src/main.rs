//! An operator for SQS queues. `--crd` prints its CRD. It finds its account as the AWS CLI does.

mod queue;

use anyhow::Context;
use aws_config::retry::RetryConfig;
use aws_smithy_http_client::{
    Builder,
    tls::{Provider, rustls_provider::CryptoMode},
};
use kube_rearm::Operator;
use queue::{Queue, Queues};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::args().any(|word| word == "--crd") {
        println!("{}", serde_json::to_string_pretty(&kube_rearm::crd::<Queue>())?);
        return Ok(());
    }
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let http = Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    // The SDK's own retries would hide a throttle, and a create that landed before a later refusal.
    let aws = aws_config::from_env().http_client(http).retry_config(RetryConfig::disabled()).load().await;
    anyhow::ensure!(aws.region().is_some(), "no region is known: set AWS_REGION");
    let caller = aws_sdk_sts::Client::new(&aws).get_caller_identity().send().await;
    let account = caller
        .context("cannot ask STS whose the credentials are")?
        .account
        .context("STS named no account")?;
    Ok(Operator::from_env()?.manage(Queues::managed(aws_sdk_sqs::Client::new(&aws), account)).run().await?)
}
