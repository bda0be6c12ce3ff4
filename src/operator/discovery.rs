//! Whether a custom kind has a status subresource. If it has, an object with no status is not Ready yet.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::Client;

use super::{request, watching::POLL};
use crate::{
    engine::WatchEvent,
    failure::{Class, Failure},
    lifecycle::Target,
};

/// A watch whose first list waits for the answer of discovery.
struct Discovering {
    client: Client,
    kind: Target,
    events: BoxStream<'static, WatchEvent>,
    /// An event that is passed on once the answer has been.
    postponed: Option<WatchEvent>,
    has_answer: bool,
    /// The last request failed, so the next waits a while.
    has_failed: bool,
}

/// Puts [`WatchEvent::Discovered`] before the first list. The answer is needed even for an empty one,
/// since the reply to an apply is judged before any watch brings it.
pub(super) fn with_discovery(
    client: Client,
    kind: Target,
    events: BoxStream<'static, WatchEvent>,
) -> BoxStream<'static, WatchEvent> {
    let state = Discovering { client, kind, events, postponed: None, has_answer: false, has_failed: false };
    stream::unfold(state, |mut state| async move { Some((state.next().await?, state)) }).boxed()
}

impl Discovering {
    async fn next(&mut self) -> Option<WatchEvent> {
        let event = match self.postponed.take() {
            Some(postponed) => postponed,
            None => self.events.next().await?,
        };
        let is_part_of_list = matches!(event, WatchEvent::Page(_) | WatchEvent::Listed(_));
        if self.has_answer || !is_part_of_list {
            return Some(event);
        }
        self.postponed = Some(event);
        if self.has_failed {
            tokio::time::sleep(POLL).await;
        }
        match has_status(&self.client, &self.kind).await {
            Ok(has_status) => {
                self.has_answer = true;
                Some(WatchEvent::Discovered { has_status })
            }
            Err(failure) => {
                self.has_failed = true;
                Some(WatchEvent::Failed(failure))
            }
        }
    }
}

/// All that discovery lists in the group and version of a custom kind.
pub(super) async fn resources_beside(client: &Client, kind: &Target) -> Result<Vec<APIResource>, Failure> {
    Ok(request::get_path::<APIResourceList>(client, &format!("/apis/{}", kind.api_version)).await?.resources)
}

async fn has_status(client: &Client, kind: &Target) -> Result<bool, Failure> {
    let plural = &kind.plural;
    let listed = match resources_beside(client, kind).await {
        // Every account may ask, unless a cluster has taken that away. The safe guess is then that it
        // has one, since an object with no status is waited for.
        Err(failure) if failure.http_status() == Some(403) => return Ok(true),
        answer => answer?,
    };
    let is_listed = |name: &str| listed.iter().any(|resource| resource.name == name);
    // Discovery learns of a new CRD a moment after its objects are served.
    if !is_listed(plural) {
        return Err(Failure::new(Class::Transient, format!("discovery does not list {plural} yet")));
    }
    Ok(is_listed(&format!("{plural}/status")))
}
