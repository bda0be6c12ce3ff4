//! Long-running operations.

use std::{future::Future, net::IpAddr, time::Duration};

use http::{HeaderMap, StatusCode, Uri};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attempt, Progress};
use crate::{
    failure::{Class, Failure},
    lifecycle::{Period, time::elapsed},
    text::clean,
};

const KEY: &str = "kube-rearm.io/operation";
/// For a service that names no interval.
const DEFAULT_POLL: Duration = Duration::from_secs(5);

/// What a service says about a long-running operation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Operation {
    /// It goes on. Made by [`Operation::running`].
    #[non_exhaustive]
    Running {
        /// What to poll. Empty keeps the handle that is remembered.
        handle: String,
        /// How long the service wants between polls.
        interval: Duration,
    },
    /// It ended well.
    Succeeded,
    /// It ended badly. A poll that itself fails is an `Err` instead.
    Failed(Failure),
}

impl Operation {
    /// It goes on under `handle`, and is to be polled after `interval`.
    pub fn running(handle: impl Into<String>, interval: Duration) -> Self {
        Self::Running { handle: handle.into(), interval }
    }

    /// Reads the reply to a write or to a poll, in Azure's protocol. The handle is the URL to
    /// poll, as the service gave it.
    pub fn from_azure_reply(
        status: StatusCode,
        headers: &HeaderMap,
        body: impl AsRef<[u8]>,
    ) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Poll {
            status: String,
        }
        let reply = Failure::from_reply(status, headers, &body);
        if !status.is_success() {
            return Err(reply);
        }
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let location = header("location").filter(|_| status != StatusCode::OK);
        let handle = header("azure-asyncoperation").or(location);
        let state = serde_json::from_slice(body.as_ref()).ok().map(|poll: Poll| poll.status.to_lowercase());
        let interval = match reply.0.hint {
            Some(crate::failure::Hint::After(interval)) => interval,
            _ => DEFAULT_POLL,
        };
        Ok(match state.as_deref().map(str::trim) {
            Some("failed" | "canceled") => Self::Failed(reply),
            Some("succeeded") => Self::Succeeded,
            None if handle.is_none() && status != StatusCode::ACCEPTED => Self::Succeeded,
            _ => Self::running(handle.unwrap_or_default(), interval),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Handle {
    handle: String,
    since: Timestamp,
    generation: i64,
}

/// Why it must not be polled. It comes from a reply or from status, and credentials go with a poll.
fn objection(handle: &str, hosts: &[String]) -> Option<String> {
    let is_url =
        ["http:", "https:"].iter().any(|scheme| handle.trim_start().to_lowercase().starts_with(scheme));
    if !is_url {
        return (!hosts.is_empty()).then(|| "it is no URL".into());
    }
    let url = handle.parse::<Uri>().ok();
    let Some(authority) = url.as_ref().and_then(Uri::authority) else {
        return Some("it is no valid URL".into());
    };
    let host = authority.host().to_lowercase();
    let is_link_local = match host.trim_matches(['[', ']']).parse().map(|ip: IpAddr| ip.to_canonical()) {
        Ok(IpAddr::V4(ip)) => ip.is_link_local(),
        Ok(IpAddr::V6(ip)) => ip.is_unicast_link_local(),
        Err(_) => false,
    };
    if authority.as_str().contains('@') {
        return Some("it holds a user's name".into());
    }
    let is_allowed = if hosts.is_empty() { !is_link_local } else { hosts.contains(&host) };
    (!is_allowed).then(|| format!("its host {} is not allowed", clean(&host, 256)))
}

impl Attempt {
    fn check_handle(&self, handle: &str) -> Result<(), Failure> {
        let Some(objection) = objection(handle, &self.host.options().operations.hosts) else { return Ok(()) };
        self.forget(KEY);
        let message = format!("the operation's handle is not polled: {objection}");
        Err(Failure::new(Class::Unknown, message).with_code("BadOperationHandle"))
    }

    /// Runs one long-running operation across attempts and restarts.
    ///
    /// It calls `start` if none is remembered, and otherwise `poll` with its handle. It gives
    /// [`Progress::Ready`] once the operation has succeeded. The handle is dropped when the
    /// operation ends or [times out](crate::KindOptions::operation_timeout), and kept when only a
    /// poll fails. One begun for an earlier generation is polled to its end, and then `start` is
    /// called.
    pub async fn operation<Started, Polled>(
        &self,
        start: impl FnOnce() -> Started,
        poll: impl FnOnce(String) -> Polled,
    ) -> Result<Progress, Failure>
    where
        Started: Future<Output = Result<Operation, Failure>>,
        Polled: Future<Output = Result<Operation, Failure>>,
    {
        let generation = self.lifecycle.generation;
        if let Some(known) = self.remembered(KEY).and_then(|json| serde_json::from_str::<Handle>(&json).ok())
        {
            self.check_handle(&known.handle)?;
            let limit = self.host.options().operations.timeout;
            // A start that is further ahead than that would never time out.
            let age = elapsed(known.since, self.now()).max(elapsed(self.now(), known.since));
            match poll(known.handle.clone()).await {
                Ok(Operation::Running { .. }) | Err(_) if age >= limit => {
                    self.forget(KEY);
                    let message = format!("the operation did not end within {}", Period::every(limit));
                    return Err(Failure::new(Class::Transient, message).with_code("OperationTimedOut"));
                }
                Ok(Operation::Succeeded | Operation::Failed(_)) if known.generation != generation => {
                    self.forget(KEY)
                }
                polled => return self.follow(polled?, known).await,
            }
        }
        let started = start().await?;
        self.follow(started, Handle { handle: String::new(), since: self.now(), generation }).await
    }

    async fn follow(&self, operation: Operation, mut known: Handle) -> Result<Progress, Failure> {
        let ended = match operation {
            Operation::Succeeded => Ok(Progress::Ready),
            Operation::Failed(failure) => Err(failure),
            Operation::Running { handle, .. } if handle.is_empty() && known.handle.is_empty() => {
                Err(Failure::new(Class::Unknown, "the service began an operation, but gave nothing to poll"))
            }
            Operation::Running { handle, interval } => {
                if !handle.is_empty() && handle != known.handle {
                    self.check_handle(&handle)?;
                    known.handle = handle;
                    self.remember(KEY, serde_json::to_string(&known)?).await?;
                }
                self.gathered.lock().unfinished += 1;
                return Ok(Progress::in_progress("OperationRunning", "an operation is running", interval));
            }
        };
        self.forget(KEY);
        ended
    }
}

#[cfg(test)]
mod tests {
    use super::objection;

    #[test]
    fn a_handle_is_polled_only_where_it_is_safe() {
        let own = ["cloud.test".to_owned()];
        for (handle, anywhere, confined) in [
            ("operation-7", true, false),
            ("https://Cloud.test:8443/op?sig=a%20b", true, true),
            ("https://other.test/op", true, false),
            ("https://cloud.test.other.test/op", true, false),
            ("https://cloud.test@other.test/op", false, false),
            ("https://other.test\\@cloud.test/op", false, false),
            (" HTTPS://cloud.test/op\r\nHost: x", false, false),
            ("http://169.254.0.1/op", false, false),
            ("http://[fe80::1]/op", false, false),
        ] {
            assert_eq!(
                [objection(handle, &[]).is_none(), objection(handle, &own).is_none()],
                [anywhere, confined],
                "{handle}"
            );
        }
    }
}
