//! When a read that shows nothing means that there is nothing.
//!
//! A read can lag behind a write, a call in doubt can land late, and a sick service can answer with
//! an empty list. So absence must last: it is believed once every write has had time to show, and
//! two reads some way apart agree. Where no search exists, a person is asked.
//!
//! `confirm_absence` is the way in. What it waits for depends on the state:
//!
//! | State | Waits for |
//! |---|---|
//! | Present, Missing | One read lag since the resource was first seen, and two reads |
//! | Deleting | The same, or one read once the cloud has accepted the delete |
//! | Creating | The time that `window_of` gives, with two reads at its end |
//! | Absent | Two reads, if something may have been made that is on no record |

use std::time::Duration;

use jiff::Timestamp;

use super::{
    candidate::Permission,
    context::{Adoption, NOTHING},
    decision::{Check, Draft, Notice, OWNERSHIP, PRESENCE, Step, conflict, fail_in},
    event::Event,
    seen::Seen,
    state::{Create, Known, Origin, Stage, State},
};
use crate::{
    failure::{Class, Failure},
    text::sha256,
};

/// The shortest wait for an accepted create to be listed. Waiting for what is known to exist costs little.
const MIN_LISTING_WAIT: Duration = Duration::from_secs(120);

/// A time in which a write may still show, and what status says meanwhile.
struct Window {
    since: Timestamp,
    length: Duration,
    reason: &'static str,
    message: &'static str,
}

impl Draft<'_> {
    /// A read has not shown the object's resource. Passes once the state is Absent, and that can be relied on.
    pub(super) fn confirm_absence(&mut self, namesake: Option<&Seen>) -> Check {
        match self.outside.state.clone() {
            // The cloud has said that it deletes it, so one read is enough.
            State::Deleting { stage: Stage::Accepted(_), not_found: false, .. } => self.record_gone()?,
            // This is the first of the two reads.
            State::Present { known, .. } | State::Deleting { known, .. } => {
                self.record(Event::NotSeen);
                return Err(self.wait_for_missing(&known, self.context.settings.between_reads()));
            }
            State::Missing { known, absent_since } => {
                let lag_left = self.context.left_of(self.context.settings.read_lag, known.first_seen);
                let until_second_read =
                    self.context.left_of(self.context.settings.between_reads(), absent_since);
                let left = lag_left.max(until_second_read);
                if !left.is_zero() {
                    return Err(self.wait_for_missing(&known, left));
                }
                self.record_gone()?;
            }
            State::Creating(create) => return self.confirm_nothing_was_made(&create, namesake),
            State::Absent { .. } => {}
        }
        self.notify(Notice::Passed(PRESENCE));
        self.confirm_nothing_is_inherited(namesake)
    }

    /// Records that the resource which the object knew is gone.
    fn record_gone(&mut self) -> Check {
        debug_assert!(matches!(self.outside.state, State::Missing { .. } | State::Deleting { .. }));
        // With its id forgotten, the next attempt would take the other match for its own, and delete it.
        if self.context.is_deleting() && self.own_matches().next().is_some() {
            return Err(self.leave_other_matches());
        }
        let has_vanished = matches!(self.outside.state, State::Missing { .. });
        // Any other is remembered as lost, so that the gate asks a person before it is replaced.
        let may_be_made_again = !self.context.settings.holds_data && self.outside.is_owned();
        self.record(if has_vanished && !may_be_made_again { Event::Lost } else { Event::Gone });
        Ok(())
    }

    /// The step that reads `known` again. Its absence is believed once `left` has passed.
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
        // As a blip, so that one wrong reply takes Ready from neither the object nor its dependents.
        let blip = Failure::new(Class::Transient, message).with_code("Missing").without_effect();
        fail_in(PRESENCE, blip.with_retry_after(left))
    }

    /// Passes once this create is believed to have made nothing that is still there. Another create
    /// before then could make a second resource: even after a 503, the first may land, or be listed, late.
    fn confirm_nothing_was_made(&mut self, create: &Create, namesake: Option<&Seen>) -> Check {
        debug_assert_eq!(self.outside.state.create(), Some(create));
        if let Some(seen) = namesake
            && self.may_have_made(create, seen)
        {
            return self.offer_for_adoption(create, seen);
        }
        self.wait_for_unpolled_operation()?;
        let is_in_doubt = self.outside.is_create_in_doubt();
        if is_in_doubt {
            self.repeat_if_safe(create, namesake)?;
        }
        // With no search, only the id from this create's own reply can show what it made.
        let has_id_from_reply = create.id.is_some() && !is_in_doubt;
        let can_be_found = self.context.settings.can_search() || has_id_from_reply;
        if is_in_doubt && !can_be_found {
            return self.ask_about(
                create,
                "OutcomeUnknown",
                "a create had no clear answer, so its outcome is unknown",
            );
        }

        self.wait_out(self.window_of(create), create.absent_since)?;
        match create.stage {
            // If this happens twice, or nothing could find the resource, each further create would be lost too.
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

    /// Whether `create` may have made `namesake`. A create that takes two calls may have been cut short
    /// before the one that tags the resource.
    fn may_have_made(&self, create: &Create, namesake: &Seen) -> bool {
        let is_untagged = namesake.identity.value().is_none();
        // After an edit the name may be another, and an offer would hand over someone else's resource.
        // A deletion raises the generation too, and is no edit.
        let last_unedited = create.generation.saturating_add(self.context.is_deleting().into());
        let is_same_name = (create.generation..=last_unedited).contains(&self.context.object.generation);
        create.id.is_none() && is_untagged && is_same_name
    }

    /// The time in which what `create` made may still come to show.
    fn window_of(&self, create: &Create) -> Window {
        let settings = self.context.settings;
        match create.stage {
            Stage::Accepted(since) => Window {
                since,
                length: settings.read_lag.max(MIN_LISTING_WAIT),
                reason: "Creating",
                message: "it has been made, and is not listed yet",
            },
            Stage::Failed(since) => Window {
                since,
                length: settings.read_lag,
                reason: "CreateFailed",
                message: "a create has failed, and may have left something",
            },
            // This is the wait after a 503 or a time-out: the call may still land, and reads may then lag.
            Stage::InDoubt(since) => Window {
                since,
                length: settings.doubt_window(),
                reason: "CreateUnanswered",
                message: "a create had no clear answer, and may yet be listed",
            },
            // Neither is expected: an attempt begins by putting a sent call in doubt, and no create is ignored.
            Stage::Sent | Stage::Ignored => Window {
                since: self.context.now,
                length: settings.doubt_window(),
                reason: "CreateUnanswered",
                message: "a create may be under way",
            },
        }
    }

    /// Passes once the window has closed, and an earlier read at its end has shown nothing either.
    /// `absent_since` is the time of that read, if it has been made.
    fn wait_out(&mut self, window: Window, absent_since: Option<Timestamp>) -> Check {
        let between_reads = self.context.settings.between_reads();
        let window_left = self.context.left_of(window.length, window.since);
        let left = match absent_since {
            Some(first_read) => window_left.max(self.context.left_of(between_reads, first_read)),
            // The first of the two reads is timed so that the second falls on the window's end.
            None if window_left > between_reads => window_left - between_reads,
            // This is that first read.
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

    /// Asks a person whether `create` made `seen`, for as long as that is there. Passes if they say no.
    fn offer_for_adoption(&mut self, create: &Create, seen: &Seen) -> Check {
        let what = format!("a create may have made {}, which has its name and no identity", seen.id);
        if self.context.fresh_request().is_some_and(|adopt| adopt.names(&seen.id)) {
            return Err(self.adopt(seen.clone()));
        }
        if self.is_told_nothing_was_made(&create.token.value) {
            self.record(Event::Gone);
            return Ok(());
        }
        let message = self.question(&what, &create.token.value);
        let window = self.window_of(create);
        let left = self.context.left_of(window.length, window.since);
        if !left.is_zero() {
            // The identity may only be slow to show, so this is no failure yet.
            return Err(self.wait_at_most(left, window.reason, message, window.since));
        }
        Err(fail_in(OWNERSHIP, conflict("OutcomeUnknown", message).terminal()))
    }

    /// Asks a person what `create` made, since no read can tell. Passes once they say that it made nothing.
    fn ask_about(&mut self, create: &Create, code: &str, what: &str) -> Check {
        if self.is_told_nothing_was_made(&create.token.value) {
            self.record(Event::Gone);
            return Ok(());
        }
        if let Some(adopt) = self.context.fresh_request() {
            let seen = self.candidate(adopt, Permission::CreateOnRecord)?;
            return Err(self.adopt(seen));
        }
        Err(fail_in(OWNERSHIP, conflict(code, self.question(what, &create.token.value)).terminal()))
    }

    /// Whether something may have been made under its identity that is on no record: by another
    /// object, or by the code that ran before the layer did.
    pub(super) fn may_have_unrecorded_resource(&self) -> bool {
        let object = &self.context.object;
        // The first object takes an orphan if etcd brings it back after a successor with its seed has left one.
        let has_shared_seed = !object.is_first || object.has_taken_orphan;
        let has_unknown_past = has_shared_seed || self.outside.origin == Origin::Unknown;
        // Most objects that come back have had no successor. A second read is cheap, but with no search a person
        // must answer, and is asked only if a successor has left an orphan.
        let is_worth_checking = self.context.settings.can_search() || object.has_taken_orphan;
        let may_have_had_successor = self.outside.came_back && is_worth_checking;
        (has_unknown_past && self.outside.ownership.is_none()) || may_have_had_successor
    }

    /// Passes once nothing is believed to exist that was made for this identity and is on no record.
    fn confirm_nothing_is_inherited(&mut self, namesake: Option<&Seen>) -> Check {
        let State::Absent { absent_since, refused } = self.outside.state.clone() else { return Ok(()) };
        // A refused create shows that this check has passed before, since none is sent until then.
        if refused.is_some() || !self.may_have_unrecorded_resource() {
            return Ok(());
        }
        if self.context.settings.can_search() {
            // A search that shows something else is no empty reply, and no create follows it.
            if namesake.is_some() {
                return Ok(());
            }
            // No call is known to wait for, so the window is empty, and only the two reads are left.
            let window = Window {
                since: absent_since.unwrap_or(self.context.now),
                length: Duration::ZERO,
                reason: "Searching",
                message: "another object with its seed may just have made it",
            };
            return self.wait_out(window, absent_since);
        }

        // With no search, only a person can tell. A deletion makes nothing, and says what may be left.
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

    /// Whether a person has answered the [question](Self::question) about this token or UID with "nothing".
    fn is_told_nothing_was_made(&self, about: &str) -> bool {
        self.context.requests.nothing.as_deref() == Some(&answer_code(about))
    }

    /// `what`, and the two commands with which a person can answer. `about` is a create's token or the UID.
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
