//! When a read that shows nothing means that there is nothing.
//!
//! A read can lag behind a write, a call in doubt can land late, and a sick service can answer with
//! an empty list. So absence must last: it is believed once every write has had time to show, and
//! two reads some way apart agree. Where no search exists, a person is asked.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    context::{Adoption, NOTHING},
    decision::{Check, Draft, Notice, OWNERSHIP, PRESENCE, Step, conflict, fail_in},
    event::Event,
    ownership::Permission,
    seen::Seen,
    state::{Create, Known, Origin, Stage, State},
};
use crate::{
    failure::{Class, Failure},
    text::sha256,
};

/// Waiting for what is known to exist costs little, so that wait is never shorter than this.
const LISTING: Duration = Duration::from_secs(120);

/// A time in which a write may still show, and what status says meanwhile.
struct Window {
    since: Timestamp,
    length: Duration,
    reason: &'static str,
    message: String,
}

impl Draft<'_> {
    /// Passes once the state is Absent, and that can be relied on.
    pub(super) fn confirm_absence(&mut self, namesake: Option<&Seen>) -> Check {
        match self.outside.state.clone() {
            // The cloud has said that it deletes it, so one read is enough.
            State::Deleting { stage: Stage::Accepted(_), not_found: false, .. } => self.record_gone()?,
            State::Present { known, .. } | State::Deleting { known, .. } => {
                self.record(Event::NotSeen);
                return Err(self.wait_for_missing(&known, self.context.settings.between_reads()));
            }
            State::Missing { known, absent_since } => {
                let left = Duration::max(
                    self.context.left_of(self.context.settings.read_lag, known.first_seen),
                    self.context.left_of(self.context.settings.between_reads(), absent_since),
                );
                if !left.is_zero() {
                    return Err(self.wait_for_missing(&known, left));
                }
                self.record_gone()?;
            }
            State::Creating(create) => return self.confirm_nothing_was_made(&create, namesake),
            State::Absent { .. } => {}
        }
        self.tell(Notice::Passed(PRESENCE));
        self.confirm_nothing_is_inherited(namesake)
    }

    fn record_gone(&mut self) -> Check {
        // With its id forgotten, the next attempt would take the other match for its own, and delete it.
        if self.context.is_deleting() && self.own_matches().next().is_some() {
            return self.leave_other_matches().map(drop);
        }
        let has_vanished = matches!(self.outside.state, State::Missing { .. });
        let is_made_again = !self.context.settings.holds_data && self.outside.is_owned();
        self.record(if has_vanished && !is_made_again { Event::Lost } else { Event::Gone });
        Ok(())
    }

    fn wait_for_missing(&self, known: &Known, left: Duration) -> Step {
        let message =
            format!("a read does not show {}, so it is read again before that is believed", known.id);
        let left = left.min(self.context.settings.between_reads());
        if !self.context.object.is_ready {
            let since = match self.outside.state {
                State::Missing { absent_since, .. } => absent_since,
                _ => self.context.now,
            };
            return self.wait_at_most(left, "Missing", message, since);
        }
        // As a blip, so that one wrong reply takes Ready from neither it nor its dependents.
        let blip = Failure::new(Class::Transient, message).with_code("Missing").without_effect();
        fail_in(PRESENCE, blip.with_retry_after(left))
    }

    /// Passes once this create is believed to have made nothing that is still there. Another create
    /// before then could make a second resource: even after a 503, the first may land, or be listed, late.
    fn confirm_nothing_was_made(&mut self, create: &Create, namesake: Option<&Seen>) -> Check {
        let settings = self.context.settings;
        // A create that takes two calls may have been cut short before the one that tags it.
        let untagged = namesake.filter(|seen| create.id.is_none() && seen.identity.value().is_none());
        // After an edit the name may be another, and an offer would hand over a stranger's resource.
        // A deletion raises the generation too.
        let unedited = create.generation.saturating_add(self.context.is_deleting().into());
        let is_same_name = (create.generation..=unedited).contains(&self.context.object.generation);
        if let Some(seen) = untagged.filter(|_| is_same_name) {
            return self.offer(create, seen);
        }
        self.wait_for_unpolled_operation()?;
        let is_in_doubt = self.outside.is_create_in_doubt();
        if is_in_doubt {
            self.repeat_if_safe(create, namesake)?;
        }
        let can_be_found = settings.can_search() || (create.id.is_some() && !is_in_doubt);
        if is_in_doubt && !can_be_found {
            return self.ask_about(
                create,
                "OutcomeUnknown",
                "a create had no clear answer, so its outcome is unknown",
            );
        }

        self.wait_out(self.window_of(create), create.absent_since)?;
        match create.stage {
            // Twice is a `find` that is wrong, and each further create would be lost too.
            Stage::Accepted(_) if self.outside.lost_one || !can_be_found => {
                let what = "a create was accepted, and `find` does not show what it made";
                return self.ask_about(create, "NeverListed", what);
            }
            Stage::Accepted(_) => {
                let id = create.id.as_deref().unwrap_or("a resource");
                self.note("NeverListed", format!("{id} was made and never listed, so it counts as gone"));
                self.record(Event::NeverListed);
            }
            _ => self.record(Event::Gone),
        }
        Ok(())
    }

    fn window_of(&self, create: &Create) -> Window {
        let settings = self.context.settings;
        let (since, length, reason, message) = match create.stage {
            Stage::Accepted(at) => {
                (at, settings.read_lag.max(LISTING), "Creating", "it has been made, and is not listed yet")
            }
            Stage::Failed(at) => {
                (at, settings.read_lag, "CreateFailed", "a create has failed, and may have left something")
            }
            Stage::InDoubt(since) => (
                since,
                settings.doubt(),
                "CreateUnanswered",
                "a create had no clear answer, and may yet be listed",
            ),
            // An attempt begins by putting the first in doubt, and no create is ever ignored.
            Stage::Sent | Stage::Ignored => {
                (self.context.now, settings.doubt(), "CreateUnanswered", "a create may be under way")
            }
        };
        Window { since, length, reason, message: message.into() }
    }

    /// Passes once the window has closed, and an earlier read at its end has shown nothing either.
    fn wait_out(&mut self, window: Window, absent_since: Option<Timestamp>) -> Check {
        let between_reads = self.context.settings.between_reads();
        let window_left = self.context.left_of(window.length, window.since);
        let left = match absent_since {
            Some(first_read) => window_left.max(self.context.left_of(between_reads, first_read)),
            // The first of the two reads is timed so that the second falls on the window's end.
            None if window_left > between_reads => window_left - between_reads,
            None => {
                self.record(Event::NotSeen);
                return Err(self.wait_at_most(between_reads, window.reason, window.message, window.since));
            }
        };
        if left.is_zero() {
            return Ok(());
        }
        Err(self.wait_at_most(left, window.reason, window.message, window.since))
    }

    /// Status offers the resource for `adopt`, for as long as it is there.
    fn offer(&mut self, create: &Create, seen: &Seen) -> Check {
        let what = format!("a create may have made {}, which has its name and no identity", seen.id);
        if self.context.fresh_request().is_some_and(|adopt| adopt.names(&seen.id)) {
            return self.adopt(seen.clone()).map(drop);
        }
        if self.is_told_nothing_was_made(&create.token.value) {
            self.record(Event::Gone);
            return Ok(());
        }
        // The identity may only be slow to show, so it is no failure yet.
        let Window { since, length, reason, .. } = self.window_of(create);
        let (left, message) =
            (self.context.left_of(length, since), self.question(&what, &create.token.value));
        Err(if left.is_zero() {
            fail_in(OWNERSHIP, conflict("OutcomeUnknown", message).terminal())
        } else {
            self.wait_at_most(left, reason, message, since)
        })
    }

    /// Passes once someone has said that this create made nothing.
    fn ask_about(&mut self, create: &Create, code: &str, what: &str) -> Check {
        if self.is_told_nothing_was_made(&create.token.value) {
            self.record(Event::Gone);
            return Ok(());
        }
        if let Some(adopt) = self.context.fresh_request() {
            let seen = self.candidate(adopt, Permission::CreateOnRecord)?;
            return self.adopt(seen).map(drop);
        }
        Err(fail_in(OWNERSHIP, conflict(code, self.question(what, &create.token.value)).terminal()))
    }

    /// Whether something may have been made under its identity that is on no record: by an earlier
    /// object, or by the code that ran before the layer did.
    pub(super) fn may_have_unrecorded_resource(&self) -> bool {
        let has_unknown_past = !self.context.object.is_first || self.outside.origin == Origin::Unknown;
        has_unknown_past && self.outside.ownership.is_none()
    }

    fn confirm_nothing_is_inherited(&mut self, namesake: Option<&Seen>) -> Check {
        let State::Absent { absent_since, refused } = self.outside.state.clone() else { return Ok(()) };
        // A create was sent only once this had passed.
        if refused.is_some() || !self.may_have_unrecorded_resource() {
            return Ok(());
        }
        if self.context.settings.can_search() {
            // A search that shows something else is no empty reply, and no create follows it.
            if namesake.is_some() {
                return Ok(());
            }
            let since = absent_since.unwrap_or(self.context.now);
            let message = "an earlier object may just have made it".into();
            return self.wait_out(
                Window { since, length: Duration::ZERO, reason: "Searching", message },
                absent_since,
            );
        }

        let uid = &self.context.object.uid;
        if self.context.is_deleting() || self.is_told_nothing_was_made(uid) {
            return Ok(());
        }
        self.follow_request_to_adopt(Permission::IfStamped)?;
        let what = "something may have been made for it before, and no search can tell";
        let mut message = self.question(what, uid);
        if self.context.settings.adoption == Adoption::None {
            message += ". To be adopted, it needs its identity on it or an operator that allows adoption";
        }
        Err(fail_in(OWNERSHIP, conflict("OutcomeUnknown", message).terminal()))
    }

    fn is_told_nothing_was_made(&self, about: &str) -> bool {
        self.context.requests.nothing.as_deref() == Some(&answer_code(about))
    }

    fn question(&self, what: &str, about: &str) -> String {
        format!(
            "{what}. Look in the cloud. If it is there: {}. If nothing was made: {}",
            self.context.adopt_command(Some("ID")),
            self.context.adopt_command(Some(&format!("{NOTHING}{}", answer_code(about))))
        )
    }
}

/// What follows `nothing:` in the answer about this token or UID.
fn answer_code(about: &str) -> String {
    sha256(about)[..8].into()
}
