//! The transition table. Live work and replay both go through it.
//!
//! `next_state` moves the [`State`], and `next_stage` the call that it waits for. What stands beside the
//! state, such as the ownership, changes in `apply_beside_state`.

use jiff::Timestamp;

use super::{
    event::{Answer, Event},
    state::{Create, Known, Origin, Outside, Stage, State},
};

impl Outside {
    /// Folds in one event. One that does not fit the state changes nothing: the state may have been
    /// taken from a status that anyone edited, and a log must replay all the same.
    pub fn apply(&mut self, event: &Event, at: Timestamp) {
        // The first two read the state as it was before the event.
        if let Event::Answered { answer } = event {
            self.take_fields_of_update(answer);
        }
        self.apply_beside_state(event, at);
        self.state = next_state(std::mem::take(&mut self.state), event, at);
    }

    /// Counts the fields of an update as set, once it may have landed. Those of one that was refused are
    /// still the cloud's to choose.
    fn take_fields_of_update(&mut self, answer: &Answer) {
        if *answer != Answer::Refused
            && let State::Present { update: Some(update), .. } = &mut self.state
            && let Some(fields) = update.fields.take()
        {
            self.fields = Some(fields);
        }
    }

    fn apply_beside_state(&mut self, event: &Event, at: Timestamp) {
        match event {
            Event::Begun => self.origin = Origin::New,
            Event::Replaced { with } => self.clone_from(with),
            Event::ClockWentBack => {
                for time in self.times_mut() {
                    *time = at.min(*time);
                }
            }
            Event::Seen { ownership, place, .. } => {
                // A create that was repeated while in doubt has a twin, which may still be on its way.
                if self.state.create().is_some_and(|create| create.repeats.is_some()) {
                    self.late_create = Some(at);
                }
                self.ownership = Some(ownership.clone());
                // The origin matters only until there is an ownership, and its default is not stored.
                self.origin = Origin::default();
                self.came_back = false;
                self.place.clone_from(place);
                self.lost_one = false;
                self.lost = None;
            }
            Event::Lost => self.lost = self.state.known().cloned().map(Box::new),
            Event::FieldsSet { fields } => self.fields = Some(fields.clone()),
            Event::Gone => self.lost_one = false,
            Event::NeverListed => self.lost_one = true,
            Event::CreateSent { place, .. } => {
                self.came_back = false;
                self.place.clone_from(place);
                self.applied = None;
                self.applied_fields = Default::default();
            }
            // With a known resource the call is an update or a delete. A create keeps its doubt in its stage.
            Event::Answered { answer: Answer::InDoubt } | Event::OperationLost
                if self.state.known().is_some() =>
            {
                self.late_call = Some(at);
            }
            Event::Applied { wanted, fields } => {
                self.applied = Some(wanted.clone());
                self.applied_fields.clone_from(fields);
            }
            Event::DoubtEnded => {
                self.late_call = None;
                self.late_create = None;
            }
            _ => {}
        }
    }
}

fn next_state(state: State, event: &Event, at: Timestamp) -> State {
    use State::{Absent, Creating, Deleting, Missing, Present};
    match (state, event) {
        (state, Event::Seen { id, lacks_identity, .. }) => present_after(state, id, *lacks_identity, at),

        (Absent { refused, .. }, Event::NotSeen) => Absent { absent_since: Some(at), refused },
        (Creating(create), Event::NotSeen) => Creating(Create { absent_since: Some(at), ..create }),
        (Present { known, .. } | Deleting { known, .. }, Event::NotSeen) => {
            Missing { known, absent_since: at }
        }

        // The reads that showed this also show that no earlier object has left anything.
        (Missing { absent_since, .. }, Event::Gone | Event::Lost) => {
            Absent { absent_since: Some(absent_since), refused: None }
        }
        (Creating(create), Event::Gone | Event::NeverListed) => {
            Absent { absent_since: create.absent_since, refused: None }
        }
        (Deleting { .. }, Event::Gone) => State::default(),

        (Absent { .. } | Creating(_), Event::CreateSent { create, .. }) => Creating(Create::clone(create)),
        (Present { known, .. }, Event::UpdateSent { update }) => {
            Present { known, update: Some(update.clone()) }
        }
        (Present { known, .. }, Event::DeleteSent) => {
            Deleting { known, stage: Stage::Sent, was_ignored: false, not_found: false }
        }
        (Deleting { known, stage, was_ignored, .. }, Event::DeleteSent) => {
            let was_ignored = was_ignored || stage == Stage::Ignored;
            Deleting { known, stage: Stage::Sent, was_ignored, not_found: false }
        }
        (Deleting { known, was_ignored, .. }, Event::Answered { answer: Answer::NotFound }) => {
            Deleting { known, stage: Stage::Accepted(at), was_ignored, not_found: true }
        }

        (Creating(create), Event::Answered { answer: Answer::Refused }) => match create.repeats {
            // A later refusal settles nothing about the earlier call.
            Some(since) => Creating(Create { stage: Stage::InDoubt(since), ..create }),
            None => Absent { absent_since: None, refused: Some(create.token) },
        },
        (Present { known, .. } | Deleting { known, .. }, Event::Answered { answer: Answer::Refused }) => {
            Present { known, update: None }
        }
        (Creating(create), Event::Answered { answer: Answer::Accepted(id) }) => {
            Creating(Create { id: id.clone(), stage: Stage::Accepted(at), ..create })
        }

        // Any other event can change only the stage of the call.
        (Creating(create), _) => Creating(Create { stage: next_stage(create.stage, event, at), ..create }),
        (Present { known, update: Some(mut update) }, _) => {
            update.stage = next_stage(update.stage, event, at);
            let has_shown = matches!(event, Event::Applied { .. });
            Present { known, update: (!has_shown).then_some(update) }
        }
        (Deleting { known, stage, was_ignored, not_found }, _) => {
            Deleting { known, stage: next_stage(stage, event, at), was_ignored, not_found }
        }
        (state, _) => state,
    }
}

/// The state once a read has shown the resource `id`. What was known of the same resource is kept.
fn present_after(state: State, id: &str, lacks_identity: bool, at: Timestamp) -> State {
    let first_seen = match state.known() {
        Some(known) if known.id == id => known.first_seen,
        _ => at,
    };
    let known = Known { id: id.into(), first_seen, lacks_identity };
    let update = match state {
        State::Present { known: before, update } if before.id == id => update,
        _ => None,
    };
    State::Present { known, update }
}

fn next_stage(stage: Stage, event: &Event, at: Timestamp) -> Stage {
    match (stage, event) {
        (Stage::Sent, Event::Answered { answer: Answer::Accepted(_) }) => Stage::Accepted(at),
        (Stage::Sent, Event::Answered { answer: Answer::InDoubt }) => Stage::InDoubt(at),
        (Stage::Accepted(_), Event::WorkedOn) => Stage::Accepted(at),
        // After a crash, the operation may be that of the call before, so it settles no doubt.
        (Stage::InDoubt(_), Event::WorkedOn | Event::OperationFailed | Event::OperationLost) => {
            Stage::InDoubt(at)
        }
        (Stage::Accepted(_), Event::OperationFailed) => Stage::Failed(at),
        (Stage::Accepted(_), Event::OperationLost) => Stage::InDoubt(at),
        (Stage::Accepted(_), Event::Ignored) => Stage::Ignored,
        _ => stage,
    }
}
