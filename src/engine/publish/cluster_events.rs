//! Kubernetes Events. They are a courtesy: one that cannot be posted changes nothing else.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    engine::{
        cluster::{ClusterEvent, Source},
        model::change::{Change, Notice, Occasion, Resource},
    },
    lifecycle::{Ending, Fact, State},
    status::conditions::causes,
    store::ResourceId,
    text::{clean, cut, digest},
};

/// The API server's limit on a note.
const MAX_NOTE: usize = 1024;
/// Leaves room for two causes and their request ids.
const MAX_CAUSE: usize = 390;

/// All the Events that `change` calls for.
pub(super) fn of_change(change: &Change, now: Timestamp) -> impl Iterator<Item = ClusterEvent> {
    let resource = &change.resource;
    let notices =
        change.notices.iter().map(move |notice| of_notice(&resource.id, &resource.source, notice, now));
    notices.chain(of_new_plan(change, now)).chain(of_outcome(change, now))
}

/// The Event that says `notice` for the first time.
pub(super) fn of_notice(
    about: &Arc<ResourceId>,
    source: &Source,
    notice: &Notice,
    now: Timestamp,
) -> ClusterEvent {
    ClusterEvent {
        about: about.clone(),
        api_version: source.target.api_version.clone(),
        key: digest([&about.uid, &notice.reason, &notice.message]),
        cause: digest([&notice.reason]),
        warning: notice.warning,
        reason: notice.reason.clone(),
        message: clean(&notice.message, MAX_NOTE),
        count: 1,
        first: now,
        last: now,
    }
}

/// The Event for a plan that has begun to wait for a person.
fn of_new_plan(change: &Change, now: Timestamp) -> Option<ClusterEvent> {
    let notice = Notice::warning("AwaitingApproval", &change.new_plan()?.message);
    Some(of_notice(&change.resource.id, &change.resource.source, &notice, now))
}

/// The Event for an attempt that failed, or that recovered.
fn of_outcome(change: &Change, now: Timestamp) -> Option<ClusterEvent> {
    let Resource { id, source, life, .. } = &change.resource;
    let has_failed = change.has(|fact| matches!(fact, Fact::Finished { ending: Ending::Failed { .. }, .. }));
    let has_succeeded = life.state == State::Ready && matches!(change.occasion, Occasion::Ended { .. });
    match (life.latest_failure(), change.before.root_cause()) {
        (Some(latest), _) if has_failed => {
            let warning = Notice::warning(&latest.class.to_string(), causes(life, MAX_CAUSE));
            Some(ClusterEvent {
                // The message changes with each request id. So the key is made from the cause, and
                // each repeat raises the count of one Event.
                key: digest([&id.uid, &latest.fingerprint, &latest.first_seen.to_string()]),
                cause: digest([&latest.fingerprint]),
                count: latest.count,
                first: latest.first_seen,
                ..of_notice(id, source, &warning, now)
            })
        }
        (None, Some(root)) if has_succeeded => {
            tracing::debug!("recovered from {root}");
            let message = format!("Recovered from {}", cut(&root.to_string(), MAX_CAUSE));
            Some(of_notice(id, source, &Notice::normal("Recovered", message), now))
        }
        _ => None,
    }
}
