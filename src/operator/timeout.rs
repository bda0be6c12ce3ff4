//! A time-out for each request to the API server.

use std::time::Duration;

use crate::failure::Failure;

/// kube's client has no read time-out of its own.
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn timed<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let answer = tokio::time::timeout(TIMEOUT, call).await;
    Ok(answer.map_err(|_| Failure::unanswered("the API server did not answer within 30s"))??)
}
