//! Who may change or delete a resource, and how one is adopted.

use super::{
    context::{Adopt, Adoption},
    decision::{Call, Check, Draft, Next, Notice, OWNERSHIP, PRESENCE, Step, conflict, fail_in},
    event::Event,
    reading::Shown,
    seen::{Seen, Stamp},
    state::{Origin, Ownership, Stage, State},
    update::Differences,
};
use crate::{
    annotations::ADOPT,
    failure::{Class, Failure},
    plan::{FieldChange, Hold, Purpose, Verb, Wanted},
};

/// What can stand in for an operator that allows adoption.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Permission {
    None,
    /// The resource has the object's identity. Anyone can write a seed, so having one is not enough.
    IfStamped,
    /// The object has sent a create, and nobody knows what that made.
    CreateOnRecord,
}

impl Draft<'_> {
    /// A read shows the object's own resource.
    pub(super) fn found_own(&mut self, seen: Seen) -> Next {
        self.tell(Notice::Passed(PRESENCE));
        self.tell(Notice::Passed(Hold::MISSING_STEP));
        // The object is back after its deletion, and the read may be from before the delete.
        if let State::Deleting { stage: Stage::Accepted(at), .. } = self.outside.state
            && !self.context.is_deleting()
            && (self.context.is_recent(at) || seen.busy.is_some())
        {
            return Err(self.wait(
                "Deleting",
                format!("{} has been deleted, and is still listed", seen.id),
                at,
            ));
        }
        self.record_seen(&seen, self.ownership_of(&seen));
        match self.context.fresh_request() {
            Some(adopt) if adopt.names(&seen.id) => return self.confirm(seen),
            Some(adopt) if !self.context.is_deleting() => {
                let message =
                    format!("{ADOPT} names {}, and this object's own resource is {}", adopt.id, seen.id);
                return Err(fail_in(OWNERSHIP, conflict("BadAdoption", message)));
            }
            _ => self.tell(Notice::Passed(OWNERSHIP)),
        }
        self.work_on(seen)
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
        if self.outside.state.create().is_some() {
            self.end_unpolled_operation();
        }
        // To see what it is deleting is no news, and must not make it forget the delete.
        let is_deleting = matches!(self.outside.state, State::Deleting { .. }) && self.context.is_deleting();
        if !is_deleting || self.outside.ownership.as_ref() != Some(&ownership) {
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
            (Ownership::Inherited { holder: known }, Some(holder)) if known.as_deref() == Some(holder) => {
                Ownership::Inherited { holder: known }
            }
            (_, Some(_)) => Ownership::Superseded,
        }
    }

    fn first_ownership(&self, seen: &Seen) -> Ownership {
        let object = &self.context.object;
        // What a restored object makes, the object that the backup was taken of will find too.
        // And a create that no operator is known to have sent may only stand in for a lost record.
        let has_sent_create = self.outside.state.create().is_some_and(|create| !create.by.is_empty());
        let has_made_it = has_sent_create && self.outside.origin != Origin::Backup;
        let is_creator = object.is_first || has_made_it || seen.identity.value() == Some(&object.uid);
        match seen.holder.value() {
            Some(holder) if holder == object.uid => Ownership::Confirmed(self.context.now),
            Some(_) if is_creator => Ownership::Superseded,
            None if is_creator => Ownership::Created,
            holder => Ownership::Inherited { holder: holder.map(Into::into) },
        }
    }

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
        self.tell(Notice::Passed(OWNERSHIP));
        Ok(())
    }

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

    // Two matches.

    pub(super) fn check_no_other_match(&self) -> Check {
        if self.own_matches().next().is_none() {
            return Ok(());
        }
        let own = self.outside.id().unwrap_or_default();
        Err(self.two_matches(&format!(
            "It keeps to {own}. If that one has the data, remove the identity from the other"
        )))
    }

    pub(super) fn choose_among_matches(&mut self) -> Next {
        let adopt = self.context.requests.adopt.as_ref();
        match self.own_matches().find(|seen| adopt.is_some_and(|adopt| adopt.names(&seen.id))) {
            Some(chosen) => self.found_own(chosen.clone()),
            None => Err(self
                .two_matches(&format!("Say which is its own: {}", self.context.adopt_command(Some("ID"))))),
        }
    }

    fn two_matches(&self, advice: &str) -> Step {
        let others = self.own_matches().map(|seen| seen.id.as_str());
        let ids = Vec::from_iter(self.outside.id().into_iter().chain(others)).join(" and ");
        Step::Fail(conflict("TwoMatches", format!("{ids} have this object's identity. {advice}")))
    }

    // Adoption: candidate, compare, claim, stamp, acknowledge.

    /// Passes if there is no request, or none that is of use.
    pub(super) fn follow_request_to_adopt(&mut self, permission: Permission) -> Check {
        let Some(adopt) = &self.context.requests.adopt else { return Ok(()) };
        // A request that came with a backup leads to the resource, for an object that has had none.
        if !adopt.is_fresh && self.outside.ownership.is_some() {
            return Ok(());
        }
        match self.candidate(adopt, permission) {
            Ok(seen) => self.adopt(seen).map(drop),
            // A copy, or a backup of what has gone since, makes its own.
            Err(Step::Fail(_)) if !adopt.is_fresh => Ok(()),
            Err(step) => Err(step),
        }
    }

    /// The resource that a request names, if the object may have it.
    pub(super) fn candidate(&self, adopt: &Adopt, permission: Permission) -> Check<Seen> {
        let not_allowed = || {
            let message = format!(
                "{ADOPT} names {}, which is not this object's, and this operator does not allow adoption of it",
                adopt.id
            );
            fail_in(OWNERSHIP, conflict("AdoptionNotAllowed", message))
        };
        let settings = self.context.settings;
        // Before any look, which would tell a tenant whether that id exists.
        if settings.adoption == Adoption::None && permission == Permission::None {
            return Err(not_allowed());
        }
        let found = match self.context.reading.matches.iter().find(|seen| adopt.names(&seen.id)) {
            Some(listed) => Some(listed.clone()),
            None => self.by_id(&adopt.id)?,
        };
        let is_stamped = found.as_ref().is_some_and(|seen| self.has_own_identity(seen));
        let is_allowed = settings.adoption == Adoption::All
            || found.as_ref().is_some_and(|seen| settings.may_adopt(seen))
            || permission == Permission::CreateOnRecord
            || (permission == Permission::IfStamped && is_stamped);
        // One that fails the author's test gets the same answer as one that does not exist.
        if !is_allowed {
            return Err(not_allowed());
        }
        let Some(seen) = found else {
            let missing =
                Failure::new(Class::Dependency, format!("{ADOPT} names {}, which cannot be found", adopt.id));
            return Err(fail_in(OWNERSHIP, missing.with_code("AdoptionNotFound")));
        };
        if seen.identity.value().is_some() && !is_stamped {
            let message = format!(
                "{} carries another object's identity. If that object is gone, remove the identity in the cloud",
                seen.id
            );
            return Err(fail_in(OWNERSHIP, conflict("HeldByAnother", message)));
        }
        Ok(seen)
    }

    pub(super) fn adopt(&self, seen: Seen) -> Next {
        // Cleanup does not call `compare`, which may need what has gone.
        Err(if self.context.is_deleting() { self.claim(seen) } else { Step::Compare(seen) })
    }

    /// One that could never match is most likely the wrong one, and deleting the object would take it.
    pub(super) fn claim_if_it_fits(&self, seen: Seen, differences: &Differences) -> Next {
        let Some(fixed) = differences.fixed_in_words() else { return Err(self.claim(seen)) };
        let message = format!("{} is not adopted, since this cannot change: {fixed}", seen.id);
        Err(fail_in(OWNERSHIP, Failure::invalid(message).with_code("BadAdoption")))
    }

    fn claim(&self, seen: Seen) -> Step {
        let event = self.seen_event(&seen, self.ownership_of(&seen));
        Step::Claim(seen, event)
    }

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

    /// Someone has said that the resource is this object's.
    fn confirm(&mut self, seen: Seen) -> Next {
        self.stamp(&seen, true)?;
        self.confirmed(seen)
    }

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
        self.tell(Notice::Passed(OWNERSHIP));
        Err(Step::Acknowledge(seen))
    }

    // Stamps.

    /// Puts back a stamp that is missing, or is the UID's.
    pub(super) fn restore_stamps(&self, seen: &Seen) -> Check {
        match self.outside.ownership {
            // The read may be from before its own stamp.
            Some(Ownership::Confirmed(at)) if self.context.is_recent(at) => Ok(()),
            Some(Ownership::Confirmed(_)) => self.stamp(seen, true),
            _ => self.stamp(seen, false),
        }
    }

    /// Passes if the resource has every stamp that it can have.
    fn stamp(&self, seen: &Seen, as_holder: bool) -> Check {
        let object = &self.context.object;
        let change = |path: &str, stamp: &Stamp, own: &[&String]| {
            let is_right = *stamp == Stamp::Unsupported || own.iter().any(|own| stamp.value() == Some(own));
            let (old, new) = (stamp.value().map(|old| format!("{old:?}")), Some(format!("{:?}", own[0])));
            (!is_right).then(|| FieldChange { path: path.into(), old, new })
        };
        let identity = change("identity", &seen.identity, &[&object.identity, &object.short_identity]);
        let holder = change("holder", &seen.holder, &[&object.uid]).filter(|_| as_holder);
        if identity.is_none() && holder.is_none() {
            return Ok(());
        }
        let wanted = if self.context.fresh_request().is_some() { Wanted::Different } else { Wanted::Same };
        let action =
            self.action(Verb::Update, Some(&seen.id), wanted).with_fields(identity.into_iter().chain(holder));
        let mut proposal = self.propose(action, Purpose::Resource, "stamp");
        // This stamp is how a person's confirmation is carried out.
        proposal.is_inherited &= !as_holder;
        Err(Step::Send(proposal, None, Call::Stamp { seen: seen.clone(), as_holder }))
    }

    pub(super) fn stamped(&mut self, seen: Seen) -> Next {
        match self.context.fresh_request() {
            Some(adopt) if adopt.names(&seen.id) => self.confirmed(seen),
            _ => Err(Step::Compare(seen)),
        }
    }

    /// Reading what is not its own needs the same permission as taking it.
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
            // The gate holds it back.
            (Shown::Nothing, None) => return self.create_anew(&State::default()),
        };
        Err(Step::Compare(seen))
    }
}
