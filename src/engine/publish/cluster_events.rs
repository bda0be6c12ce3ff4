//! Kubernetes Events. They are a courtesy: one that cannot be posted changes nothing else.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    engine::{
        cluster::{ClusterEvent, Source},
        model::change::{Change, Notice, Occasion},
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

pub(super) fn cluster_event(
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

/// For a plan that has begun to wait for a person.
pub(super) fn plan(change: &Change, now: Timestamp) -> Option<ClusterEvent> {
    let notice = Notice::warning("AwaitingApproval", &change.new_plan()?.message);
    Some(cluster_event(&change.resource.id, &change.resource.source, &notice, now))
}

/// For an attempt that failed, or that recovered.
pub(super) fn outcome(change: &Change, now: Timestamp) -> Option<ClusterEvent> {
    let (id, source, life) = (&change.resource.id, &change.resource.source, &change.resource.life);
    let has_failed = change.has(|fact| matches!(fact, Fact::Finished { ending: Ending::Failed { .. }, .. }));
    match (life.latest_failure(), change.before.root_cause()) {
        (Some(latest), _) if has_failed => Some(ClusterEvent {
            key: digest([&id.uid, &latest.fingerprint, &latest.first_seen.to_string()]),
            cause: digest([&latest.fingerprint]),
            reason: latest.class.to_string(),
            count: latest.count,
            first: latest.first_seen,
            ..cluster_event(id, source, &Notice::warning("", causes(life, MAX_CAUSE)), now)
        }),
        (None, Some(root))
            if life.state == State::Ready && matches!(change.occasion, Occasion::Ended { .. }) =>
        {
            tracing::debug!("recovered from {root}");
            let message = format!("Recovered from {}", cut(&root.to_string(), MAX_CAUSE));
            Some(cluster_event(id, source, &Notice::normal("Recovered", message), now))
        }
        _ => None,
    }
}
