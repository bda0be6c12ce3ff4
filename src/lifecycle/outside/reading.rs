//! Which resource a read shows, and whether it is this object's.

use super::{
    decision::{Check, Draft, Step},
    seen::Seen,
    state::Known,
};

/// What a reading amounts to.
pub(super) enum Shown {
    /// The object's own resource.
    Own(Seen),
    /// More than one resource has the object's identity, and the object knows none of them.
    Several,
    /// Nothing of the object's own, but a *namesake*: something else under its name or its id.
    Foreign(Seen),
    Nothing,
}

impl<'a> Draft<'a> {
    /// Whether `seen` is stamped with this object's identity.
    pub(super) fn has_own_identity(&self, seen: &Seen) -> bool {
        seen.identity.value().is_some_and(|stamp| self.context.object.is_identified_by(stamp))
    }

    /// The search's matches that have the object's identity, but for the resource that it knows already.
    pub(super) fn own_matches(&self) -> impl Iterator<Item = &'a Seen> + use<'a> {
        let is_other = |seen: &&Seen| self.has_own_identity(seen) && self.outside.id() != Some(&seen.id);
        // Collected, so that the iterator does not borrow the draft, which a caller may change meanwhile.
        Vec::from_iter(self.context.reading.matches.iter().filter(is_other)).into_iter()
    }

    /// The answer to a read by this id, or the step that gets it. After that step the rules run again from
    /// the start, and find the answer here.
    pub(super) fn by_id(&self, id: &str) -> Check<Option<Seen>> {
        match self.context.reading.by_id.iter().find(|(asked, _)| asked == id) {
            Some((_, answer)) => Ok(answer.clone()),
            None => Err(Step::ReadById(id.into())),
        }
    }

    fn nothing_of_its_own(&self) -> Shown {
        let namesake = self.context.reading.matches.iter().find(|seen| !self.has_own_identity(seen));
        namesake.cloned().map_or(Shown::Nothing, Shown::Foreign)
    }

    fn shown_by_search(&self) -> Shown {
        match Vec::from_iter(self.own_matches())[..] {
            [] => self.nothing_of_its_own(),
            [only] => Shown::Own(only.clone()),
            _ => Shown::Several,
        }
    }

    /// What the latest reading amounts to, or the step that completes it.
    pub(super) fn shown(&self) -> Check<Shown> {
        // A resource that was lost may have been restored, so its id is still asked for.
        let lost_id = self.lost_with_no_successor().map(|lost| lost.id.as_str());
        let Some(id) = self.outside.id().or(lost_id) else {
            return Ok(self.shown_by_search());
        };
        // The object keeps to the resource that it knows, whatever else has its identity.
        match self.context.reading.matches.iter().find(|seen| seen.id == id) {
            Some(listed) if self.is_still_own(listed) => Ok(Shown::Own(listed.clone())),
            Some(listed) => Ok(Shown::Foreign(listed.clone())),
            None => self.shown_by_id(id),
        }
    }

    /// The resource that was lost, while nothing has been made in its place.
    fn lost_with_no_successor(&self) -> Option<&Known> {
        if self.outside.is_absent() { self.outside.lost.as_deref() } else { None }
    }

    /// Whether what the search lists under the known id is the resource that the object knows.
    fn is_still_own(&self, listed: &Seen) -> bool {
        if listed.identity.value().is_some() {
            return self.has_own_identity(listed);
        }
        // A search that finds what has no identity goes by name. So if the resource had one before,
        // this may be someone else's, under a name that had come free.
        let before = self.outside.state.known().or(self.lost_with_no_successor());
        before.is_none_or(|known| known.lacks_identity)
    }

    /// What the reading amounts to, where the search has not listed the known `id`.
    fn shown_by_id(&self, id: &str) -> Check<Shown> {
        // After a create in doubt or a loss, the id may be that of the resource before.
        let may_have_other_id = self.outside.is_create_in_doubt() || self.lost_with_no_successor().is_some();
        Ok(match self.by_id(id)? {
            // One that has lost its tag is missed by the search, and is still the same one.
            Some(seen) if seen.identity.value().is_none() || self.has_own_identity(&seen) => Shown::Own(seen),
            Some(seen) => Shown::Foreign(seen),
            None if may_have_other_id => self.shown_by_search(),
            None => self.nothing_of_its_own(),
        })
    }
}
