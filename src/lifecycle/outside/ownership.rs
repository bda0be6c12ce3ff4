//! Who may change or delete a resource, and how one becomes an object's own.
//!
//! An object may change what it has created, or what a person has confirmed as its own. What it has only
//! inherited waits at the gate, and what another object has been confirmed for is left alone.
//!
//! An adoption takes five steps, and a crash between any two leaves the request to be handled again:
//!
//! 1. `candidate.rs` finds the resource that the annotation names, if the object may have it.
//! 2. It is compared with the spec, and refused if it could never match.
//! 3. It is claimed, which fails if another object of this operator has it.
//! 4. It is stamped with the identity, and with this object as its holder.
//! 5. The request is acknowledged.

use super::{
    candidate::Permission,
    decision::{Call, Check, Draft, Next, Notice, OWNERSHIP, PRESENCE, Step, conflict, fail_in},
    differences::Differences,
    event::Event,
    reading::Shown,
    seen::{Seen, Stamp},
    state::{Origin, Ownership, Stage, State},
};
use crate::{
    annotations::ADOPT,
    failure::Failure,
    plan::{FieldChange, Hold, Purpose, Verb, Wanted},
};

/// Which stamps a resource is to have.
#[derive(Clone, Copy, PartialEq)]
enum Stamps {
    Identity,
    /// The holder is the UID of the object that a person has confirmed.
    IdentityAndHolder,
}

impl Draft<'_> {
    /// A read shows the object's own resource.
    pub(super) fn found_own(&mut self, seen: Seen) -> Next {
        self.notify(Notice::Passed(PRESENCE));
        self.notify(Notice::Passed(Hold::MISSING_STEP));
        self.wait_for_delete_of_restored_object(&seen)?;
        self.record_seen(&seen, self.ownership_of(&seen));
        match self.context.fresh_request() {
            Some(adopt) if adopt.names(&seen.id) => return self.confirm(seen),
            Some(adopt) if !self.context.is_deleting() => {
                let message =
                    format!("{ADOPT} names {}, and this object's own resource is {}", adopt.id, seen.id);
                return Err(fail_in(OWNERSHIP, conflict("BadAdoption", message)));
            }
            _ => self.notify(Notice::Passed(OWNERSHIP)),
        }
        self.work_on(seen)
    }

    /// Passes unless the object is back after its deletion, and the read may be from before the delete.
    fn wait_for_delete_of_restored_object(&self, seen: &Seen) -> Check {
        let State::Deleting { stage: Stage::Accepted(at), .. } = self.outside.state else { return Ok(()) };
        let may_yet_go = self.context.is_recent(at) || seen.busy.is_some();
        if !self.context.is_deleting() && may_yet_go {
            return Err(self.wait_for_delete_to_show(seen, at));
        }
        Ok(())
    }

    fn seen_event(&self, seen: &Seen, ownership: Ownership) -> Event {
        let lacks_identity = seen.identity.value().is_none();
        Event::Seen {
            id: seen.id.clone(),
            ownership,
            lacks_identity,
            place: self.context.located.place.clone(),
        }
    }

    fn record_seen(&mut self, seen: &Seen, ownership: Ownership) {
        // To see the resource is the effect that a create waits for.
        if self.outside.state.create().is_some() {
            self.end_unpolled_operation();
        }
        // `Seen` would make the state Present, and so forget the delete. Only a new ownership is worth that.
        let is_deleting = matches!(self.outside.state, State::Deleting { .. }) && self.context.is_deleting();
        let is_new_ownership = self.outside.ownership.as_ref() != Some(&ownership);
        if !is_deleting || is_new_ownership {
            self.record(self.seen_event(seen, ownership));
        }
    }

    /// What the object is to its own resource, now that this is what a read shows.
    fn ownership_of(&self, seen: &Seen) -> Ownership {
        let object = &self.context.object;
        let Some(before) = self.outside.ownership.clone() else { return self.first_ownership(seen) };
        match (before, seen.holder.value()) {
            (before, None) => before,
            // This also keeps a confirmation that was cut short after its stamp, to be made again.
            (before, Some(holder)) if holder == object.uid => before,
            // The read may be from before its own stamp.
            (Ownership::Confirmed(at), Some(_)) if self.context.is_recent(at) => Ownership::Confirmed(at),
            // It still names the holder that it had when it was inherited.
            (Ownership::Inherited { holder: known }, Some(holder)) if known.as_deref() == Some(holder) => {
                Ownership::Inherited { holder: known }
            }
            // Another object has stamped itself as the holder since.
            (_, Some(_)) => Ownership::Superseded,
        }
    }

    /// The ownership of an object that sees a resource of its own for the first time.
    fn first_ownership(&self, seen: &Seen) -> Ownership {
        let object = &self.context.object;
        // A create that no operator is known to have sent may only stand in for a lost record.
        let has_sent_create = self.outside.state.create().is_some_and(|create| !create.by.is_empty());
        // What a restored object makes, the object that the backup was taken of will find too.
        let has_made_it = has_sent_create && self.outside.origin != Origin::Backup;
        let is_tagged_with_own_uid = seen.identity.value() == Some(&object.uid);
        let is_creator = object.is_first || has_made_it || is_tagged_with_own_uid;
        match seen.holder.value() {
            Some(holder) if holder == object.uid => Ownership::Confirmed(self.context.now),
            Some(_) if is_creator => Ownership::Superseded,
            None if is_creator => Ownership::Created,
            holder => Ownership::Inherited { holder: holder.map(Into::into) },
        }
    }

    /// Passes unless another object has been confirmed as the holder.
    pub(super) fn check_may_change(&self) -> Check {
        if self.outside.ownership != Some(Ownership::Superseded) {
            return Ok(());
        }
        let message = format!(
            "another object, as in another cluster, has been confirmed as the holder of {}, so this one leaves it alone. To take it back: {}",
            self.outside.id().unwrap_or("its resource"),
            self.context.adopt_command(Some("ID"))
        );
        Err(fail_in(OWNERSHIP, conflict("HeldElsewhere", message).terminal()))
    }

    /// The object has no resource. This passes unless it is to adopt one, or may not make one.
    pub(super) fn check_before_create(&mut self, namesake: Option<&Seen>) -> Check {
        self.follow_request_to_adopt(Permission::None)?;
        if let Some(namesake) = namesake {
            return Err(self.not_owned(namesake));
        }
        self.check_may_change()?;
        self.notify(Notice::Passed(OWNERSHIP));
        Ok(())
    }

    /// The failure for a namesake that stands where the object's resource would be.
    fn not_owned(&self, seen: &Seen) -> Step {
        let whose = match seen.identity.value() {
            Some(_) => "is another object's".into(),
            None if self.context.settings.may_adopt(seen) => {
                format!("is not this object's: to take it over, {}", self.context.adopt_command(Some("ID")))
            }
            None => "is not this object's".into(),
        };
        fail_in(OWNERSHIP, conflict("NotOwned", format!("{} exists, and {whose}", seen.id)))
    }

    // Adoption.

    /// The first step in adopting a candidate.
    pub(super) fn adopt(&self, seen: Seen) -> Step {
        // Cleanup does not call `compare`, which may need what has gone.
        if self.context.is_deleting() { self.claim(seen) } else { Step::Compare(seen) }
    }

    /// Claims a candidate, unless it differs in a field that cannot change. One that could never match is
    /// most likely the wrong one, and deleting the object would delete it.
    pub(super) fn claim_if_it_fits(&self, seen: Seen, differences: &Differences) -> Next {
        let Some(fixed) = differences.fixed_in_words() else { return Err(self.claim(seen)) };
        let message = format!("{} is not adopted, since this cannot change: {fixed}", seen.id);
        Err(fail_in(OWNERSHIP, Failure::invalid(message).with_code("BadAdoption")))
    }

    fn claim(&self, seen: Seen) -> Step {
        let event = self.seen_event(&seen, self.ownership_of(&seen));
        Step::Claim(seen, event)
    }

    /// The claim has been answered. It is refused where another object has the resource.
    pub(super) fn claimed(&mut self, seen: Seen, is_granted: bool) -> Next {
        if is_granted {
            return self.found_own(seen);
        }
        if self.context.fresh_request().is_none() {
            // The request came with a copy, so go on as if there were none.
            return Err(Step::DropRequest);
        }
        let message = format!("another object holds {}, or is adopting it", seen.id);
        Err(fail_in(OWNERSHIP, conflict("HeldByAnother", message)))
    }

    /// Someone has said that the resource is this object's, so it is stamped as that.
    fn confirm(&mut self, seen: Seen) -> Next {
        self.stamp(&seen, Stamps::IdentityAndHolder)?;
        self.confirmed(seen)
    }

    /// The resource has its stamps, so the confirmation is recorded and the request acknowledged.
    fn confirmed(&mut self, seen: Seen) -> Next {
        let reason = match self.outside.ownership {
            Some(Ownership::Confirmed(_)) => None,
            Some(Ownership::Inherited { .. } | Ownership::Superseded) => Some("Confirmed"),
            Some(Ownership::Created) | None => Some("Adopted"),
        };
        if let Some(reason) = reason {
            self.note(reason, format!("{} is this object's, and will be deleted with it", seen.id));
        }
        self.record_seen(&seen, Ownership::Confirmed(self.context.now));
        self.notify(Notice::Passed(OWNERSHIP));
        Err(Step::Acknowledge(seen))
    }

    // Stamps.

    /// Puts back a stamp that is missing, and replaces an identity that is only the UID. Passes if there is
    /// nothing to do.
    pub(super) fn restore_stamps(&self, seen: &Seen) -> Check {
        match self.outside.ownership {
            // The read may be from before its own stamp.
            Some(Ownership::Confirmed(at)) if self.context.is_recent(at) => Ok(()),
            Some(Ownership::Confirmed(_)) => self.stamp(seen, Stamps::IdentityAndHolder),
            _ => self.stamp(seen, Stamps::Identity),
        }
    }

    /// Passes if the resource has each of `stamps` that the cloud has a place for.
    fn stamp(&self, seen: &Seen, stamps: Stamps) -> Check {
        let object = &self.context.object;
        let as_holder = stamps == Stamps::IdentityAndHolder;
        let has_short_identity = seen.identity.value() == Some(&object.short_identity);
        let identity = if has_short_identity {
            None
        } else {
            stamp_change("identity", &seen.identity, &object.identity)
        };
        let holder = if as_holder { stamp_change("holder", &seen.holder, &object.uid) } else { None };
        if identity.is_none() && holder.is_none() {
            return Ok(());
        }
        // A request asks for something new. With none, a stamp that differs has drifted.
        let wanted = if self.context.fresh_request().is_some() { Wanted::Different } else { Wanted::Same };
        let action =
            self.action(Verb::Update, Some(&seen.id), wanted).with_fields(identity.into_iter().chain(holder));
        let mut proposal = self.propose(action, Purpose::Resource, "stamp");
        if as_holder {
            // This stamp is how a person's confirmation is carried out, so it cannot wait for one.
            proposal.is_inherited = false;
        }
        Err(Step::Send(proposal, None, Call::Stamp { seen: seen.clone(), as_holder }))
    }

    /// A stamp has been written, for an adoption or to put one back.
    pub(super) fn stamped(&mut self, seen: Seen) -> Next {
        match self.context.fresh_request() {
            Some(adopt) if adopt.names(&seen.id) => self.confirmed(seen),
            _ => Err(Step::Compare(seen)),
        }
    }

    /// Picks the resource to compare, for an object that only observes. To read what is not its own needs
    /// the same permission as to take it.
    pub(super) fn observe(&mut self, shown: Shown) -> Next {
        let seen = match (shown, &self.context.requests.adopt) {
            (Shown::Own(seen), _) => {
                self.record_seen(&seen, self.ownership_of(&seen));
                seen
            }
            (_, Some(adopt)) => self.candidate(adopt, Permission::None)?,
            (Shown::Several, None) => return self.choose_among_matches(),
            (Shown::Foreign(seen), None) if self.context.settings.may_adopt(&seen) => seen,
            (Shown::Foreign(seen), None) => return Err(self.not_owned(&seen)),
            // The gate stops the create, and status then says what would be made.
            (Shown::Nothing, None) => return self.create_anew(&State::default()),
        };
        Err(Step::Compare(seen))
    }
}

/// The change that gives `stamp` the value `wanted`. None if it has that, or the cloud has no place for it.
fn stamp_change(path: &str, stamp: &Stamp, wanted: &str) -> Option<FieldChange> {
    if *stamp == Stamp::Unsupported || stamp.value() == Some(wanted) {
        return None;
    }
    let old = stamp.value().map(|old| format!("{old:?}"));
    Some(FieldChange { path: path.into(), old, new: Some(format!("{wanted:?}")) })
}
