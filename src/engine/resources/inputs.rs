//! From what an object asks for to the machine's inputs, including the deletions that skip cleanup.

use super::draft::Draft;
use crate::{
    annotations::INHERITED,
    engine::model::change::{Activity, Notice, Resource},
    lifecycle::{Closure, Input},
    plan::DeletionPolicy,
};

/// Who can have run an object's cleanup, and so removed its finalizer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CleanupBy {
    /// Only this engine, so a cleanup that is not in its log has not run.
    OnlyThisEngine,
    /// Another replica or operator has managed the object too.
    PerhapsAnother,
}

impl CleanupBy {
    /// The answer for a resource that this engine has been watching.
    pub fn of(resource: &Resource) -> Self {
        if resource.has_other_writer { Self::PerhapsAnother } else { Self::OnlyThisEngine }
    }
}

/// How the log ends of an object that is deleted and does not have this operator's finalizer.
pub(super) fn closure_without_cleanup(resource: &Resource, cleanup_by: CleanupBy) -> Closure {
    let has_missed_cleanup = resource.needs_finalizer && cleanup_by == CleanupBy::OnlyThisEngine;
    if !has_missed_cleanup {
        Closure::Deleted
    } else if resource.parsed.abandons() {
        Closure::Abandoned
    } else {
        Closure::Orphaned
    }
}

/// Gives the machine all that the object asks for. The machine ignores whatever it knows already.
pub(super) fn follow_object(draft: &mut Draft, cleanup_by: CleanupBy) {
    let object = draft.resource.parsed.clone();
    if object.is_deleting() {
        draft.give(Input::Deleting(object.generation));
    } else {
        draft.give(Input::Generation(object.generation));
    }
    draft.give(Input::Paused(object.paused));
    if let Some(token) = &object.retry {
        draft.give(Input::Retry(token.clone()));
    }
    if let Some(code) = &object.approval {
        draft.give(Input::Approve(code.clone()));
    }
    if object.confirms_inheritance {
        confirm_inheritance(draft);
    }
    // With no finalizer, the object would not wait for a cleanup.
    let skips_cleanup = !object.has_finalizer || object.abandons();
    if object.is_deleting() && skips_cleanup {
        close_without_cleanup(draft, cleanup_by);
    }
}

fn confirm_inheritance(draft: &mut Draft) {
    let was_unconfirmed = draft.give(Input::Remember(INHERITED.into(), None));
    if was_unconfirmed {
        let message = "what an earlier object made is this object's, and will be deleted with it";
        draft.notify(Notice::normal("Confirmed", message));
    }
}

/// Closes the log of a deleted object whose finalizer has gone, or whose resource is to be abandoned.
fn close_without_cleanup(draft: &mut Draft, cleanup_by: CleanupBy) {
    // This ends any running attempt.
    draft.resource.activity = Activity::Idle;
    // The orphan is named by its seed. A lost store, or a release that gave the kind no identity, may have left
    // the log without it.
    if draft.resource.needs_finalizer {
        draft.remember_seed();
    }
    if !draft.resource.parsed.has_finalizer {
        let closure = closure_without_cleanup(&draft.resource, cleanup_by);
        draft.give(Input::Close(closure));
        return;
    }
    let was_open = draft.give(Input::Close(Closure::Abandoned));
    if was_open {
        let notice = abandon_notice(&draft.resource);
        draft.notices.push(notice);
    }
}

/// Says which of the two annotations has skipped the cleanup: the deletion policy, or `management: observe`.
fn abandon_notice(resource: &Resource) -> Notice {
    if resource.parsed.deletion_policy == DeletionPolicy::Abandon {
        return Notice::normal("Abandoned", "The deletion policy is abandon, so cleanup was skipped.");
    }
    let outside = resource.life.outside_id().unwrap_or("its resource");
    Notice::normal("LeftAlone", format!("{outside} is not deleted, since this object only observes"))
}
