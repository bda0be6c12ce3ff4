//! Sending a create.
//!
//! # Why a create waits after a 503
//!
//! A create that has failed may have taken effect all the same: a 503 can come from a proxy that had
//! passed the call on. Such a create is *in doubt*. A search that shows nothing does not settle that, since
//! the call may land late and reads lag behind writes. A second create could then make a second resource.
//!
//! 1. The attempt fails, and `call_failed` in `decide.rs` records the doubt. A refusal, such as a 400, a
//!    quota or a throttle, leaves none, and the next attempt creates with no such wait.
//! 2. Each later attempt searches first. If the resource shows, the wait is over.
//! 3. If the cloud itself prevents a duplicate, by a token or by unique names, `repeat_if_safe` sends the
//!    create again with no wait.
//! 4. Otherwise `confirm_nothing_was_made` in `absence.rs` waits, with the reason `CreateUnanswered`, for
//!    the call time-out and then the read lag: ten minutes by default. With no search, it asks a person.
//! 5. Only then does `create_anew` send another.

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
    /// Sends a create, now that nothing is there and nothing can land. `before` is the state before that
    /// was established.
    pub(super) fn create_anew(&mut self, before: &State) -> Next {
        // An object that only observes skips the wait for absence, since the gate stops its create.
        debug_assert!(self.outside.is_absent() || self.context.requests.observe);
        debug_assert!(!self.context.is_deleting());
        // To make a disposable resource again corrects drift. To replace a lost one is a person's decision.
        if let State::Missing { known, .. } = before
            && self.outside.lost_id().is_none()
        {
            let message = format!("{} had been deleted outside, so it is made anew", known.id);
            self.notify(Notice::Corrected { field: "the resource".into(), message });
        }
        let token = self.token_after(before);
        let generation = self.context.object.generation;
        Err(self.send_create(Create { generation, ..Create::new(token, &self.context.store) }, None))
    }

    /// The token for a create that follows the state `before`.
    ///
    /// A cloud recognises a repeated create by its token, and refuses an old token with new parameters.
    /// So keep the token after a create that was in doubt, or while the spec is the same.
    fn token_after(&self, before: &State) -> Token {
        let generation = self.context.object.generation;
        match before {
            // With no search, a person has ended the doubt. Their answer names the token, and must not
            // count for the next create too.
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
        }
    }

    /// Sends a create that is in doubt again at once, where the cloud itself keeps that from making a
    /// second resource. Passes where it does not.
    pub(super) fn repeat_if_safe(&self, last: &Create, namesake: Option<&Seen>) -> Check {
        let context = self.context;
        let settings = context.settings;
        let Stage::InDoubt(since) = last.stage else { return Ok(()) };
        // After an edit, the name or the parameters may be other ones.
        let is_same_call = last.token.generation == context.object.generation;
        let may_create = !context.is_deleting() && namesake.is_none();
        if !is_same_call || !may_create {
            return Ok(());
        }
        let repeat = Create { repeats: Some(since), ..Create::new(last.token.clone(), &context.store) };
        let expires = after(last.token.issued, settings.token_life);
        // A token that was issued in the future is of unknown age.
        let is_token_alive = (last.token.issued..expires).contains(&context.now);
        // Once the doubt has run out, the create is given up as any other is.
        let may_still_show = !context.left_of(settings.doubt_window(), since).is_zero();
        match settings.finds {
            Finds::ByToken if is_token_alive => Err(self.send_create(repeat, Some(expires))),
            Finds::BySearch if settings.has_unique_names && may_still_show => {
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
        let purpose = match self.outside.lost_id() {
            Some(id) => Purpose::Replace(id.into()),
            None => Purpose::Resource,
        };
        Step::Send(self.propose(action, purpose, ""), Some(event), call)
    }
}
