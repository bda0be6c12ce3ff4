//! Sending a create.
//!
//! A create that has failed may have taken effect all the same: a 503 can come from a proxy that had
//! passed the call on. Such a create is in doubt. Unless `repeat_if_safe` sends it again,
//! `confirm_nothing_was_made` in `absence.rs` waits for it to show, or asks a person.

use jiff::Timestamp;

use super::{
    context::Finds,
    decision::{Call, Check, Draft, Next, Notice, Step},
    event::Event,
    seen::Seen,
    state::{Create, Stage, State, Token},
};
use crate::{
    lifecycle::time::after,
    plan::{Purpose, Verb, Wanted},
};

impl Draft<'_> {
    /// Nothing is there, and nothing can land. `before` is the state before that was established.
    pub(super) fn create_anew(&mut self, before: &State) -> Next {
        debug_assert!(
            (self.outside.is_absent() || self.context.requests.observe) && !self.context.is_deleting()
        );
        if let (State::Missing { known, .. }, None) = (before, self.outside.lost_id()) {
            let message = format!("{} had been deleted outside, so it is made anew", known.id);
            self.tell(Notice::Corrected { field: "the resource".into(), message });
        }
        // A cloud recognises a repeated create by its token, and refuses an old token with new
        // parameters. So keep the token after a create that was in doubt, or while the spec is the same.
        let generation = self.context.object.generation;
        let token = match before {
            State::Creating(Create { token, stage: Stage::InDoubt(_), .. })
                if self.context.settings.can_search() =>
            {
                token.clone()
            }
            State::Absent { refused: Some(token), .. } if token.generation == generation => {
                // The cloud has made nothing under it, so its life has not begun.
                Token { issued: self.context.now, ..token.clone() }
            }
            _ => Token { value: self.context.new_token.clone(), generation, issued: self.context.now },
        };
        Err(self.send_create(Create { generation, ..Create::new(token, &self.context.store) }, None))
    }

    /// Sends a create that is in doubt again at once, where the cloud itself keeps that from making a
    /// second resource.
    pub(super) fn repeat_if_safe(&self, last: &Create, namesake: Option<&Seen>) -> Check {
        let (context, settings) = (self.context, self.context.settings);
        let Stage::InDoubt(since) = last.stage else { return Ok(()) };
        // After an edit, the name or the parameters may be other ones.
        let is_same_call = last.token.generation == context.object.generation;
        if !is_same_call || context.is_deleting() || namesake.is_some() {
            return Ok(());
        }
        let repeat = Create { repeats: Some(since), ..Create::new(last.token.clone(), &context.store) };
        let expires = after(last.token.issued, settings.token_life);
        match settings.finds {
            Finds::ByToken if (last.token.issued..expires).contains(&context.now) => {
                Err(self.send_create(repeat, Some(expires)))
            }
            // Once the doubt has run out, the create is given up as any other is.
            Finds::BySearch
                if settings.has_unique_names && !context.left_of(settings.doubt(), since).is_zero() =>
            {
                Err(self.send_create(repeat, None))
            }
            _ => Ok(()),
        }
    }

    fn send_create(&self, create: Create, expires: Option<Timestamp>) -> Step {
        let call = Call::Create { token: create.token.value.clone(), expires };
        let event = Event::CreateSent { create: Box::new(create), place: self.context.located.place.clone() };
        // With nothing to compare, a create under an applied generation can only put back what has gone.
        let action = self.action(Verb::Create, None, Wanted::Same);
        let purpose = self.outside.lost_id().map_or(Purpose::Resource, |id| Purpose::Replace(id.into()));
        Step::Send(self.propose(action, purpose, ""), Some(event), call)
    }
}
