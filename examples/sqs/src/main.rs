//! An operator for SQS queues. It finds its credentials as the AWS CLI does.

mod queue;

use std::process::ExitCode;

use aws_config::{Region, retry::RetryConfig};
use aws_smithy_http_client::{
    Builder,
    tls::{Provider, rustls_provider::CryptoMode},
};
use kube_rearm::Program;
use queue::{Account, Queue, Queues};

#[tokio::main]
async fn main() -> ExitCode {
    let program = Program::new("sqs-operator", env!("CARGO_PKG_VERSION")).crd::<Queue>();
    program
        .run(async |operator, settings| {
            let region: String = settings.required("AWS_REGION", "us-east-1", "The region of the queues")?;
            let http = Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
            let aws = aws_config::from_env().region(Region::new(region)).http_client(http);
            // The SDK's own retries would hide a throttle, and a create that landed before a later refusal.
            let aws = aws.retry_config(RetryConfig::disabled()).load().await;
            Ok(operator.manage(Queues::managed(aws_sdk_sqs::Client::new(&aws), Account::ask(&aws))))
        })
        .await
}
