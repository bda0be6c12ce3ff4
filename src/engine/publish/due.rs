//! Which writes a resource needs. These rules keep no state.

use jiff::Timestamp;

use crate::{
    engine::model::change::{Change, Occasion, Resource},
    lifecycle::{Fact, State},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FinalizerChange {
    /// Add it, with the seed's annotation if that is missing.
    Add,
    Remove,
}

/// Whether the status is to be written after `change`. It is not while an attempt is about to have more to say.
pub(super) fn is_worth_showing(change: &Change, is_throttled: bool, now: Timestamp) -> bool {
    if change.has(is_news) {
        return true;
    }
    let life = &change.resource.life;
    // Pending is published only where no attempt can start, which would otherwise be a long silence.
    let stays_pending = life.state == State::Pending && (life.paused || is_throttled);
    match change.occasion {
        Occasion::TakenUp { unpublished } => {
            let attempt_is_coming = unpublished || life.has_pending_attempt(now);
            stays_pending || !attempt_is_coming
        }
        Occasion::Seen => stays_pending,
        Occasion::Overwritten { .. } | Occasion::TakenBack | Occasion::Ended { .. } => true,
        _ => false,
    }
}

/// Whether `fact` is shown by itself, and not with the outcome of an attempt.
fn is_news(fact: &Fact) -> bool {
    let is_part_of_attempt = matches!(
        fact,
        Fact::Remembered { .. }
            | Fact::ActionStarted { .. }
            | Fact::ActionRunning { .. }
            | Fact::ActionEnded { .. }
            | Fact::Outside { .. }
            | Fact::Planned { .. }
            | Fact::SlotTaken { .. }
    );
    let leads_to_attempt = matches!(
        fact,
        Fact::Observed { .. }
            | Fact::Rearmed { .. }
            | Fact::DeletionRequested { .. }
            | Fact::Started { .. }
            | Fact::Interrupted { .. }
            | Fact::Restored { .. }
            | Fact::Approved { .. }
    );
    !is_part_of_attempt && !leads_to_attempt
}

/// What is to be done about the finalizer, even if no attempt asks.
pub(super) fn finalizer_change(resource: &Resource) -> Option<FinalizerChange> {
    if resource.parsed.is_deleting() {
        let may_go = resource.life.closed.is_some() && !resource.awaits_handover();
        return (may_go && resource.parsed.has_finalizer).then_some(FinalizerChange::Remove);
    }
    let lacks_seed = resource.needs_finalizer && resource.unwritten_seed().is_some();
    (lacks_seed || resource.lacks_finalizer()).then_some(FinalizerChange::Add)
}
