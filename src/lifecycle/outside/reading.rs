//! Which resource a read shows, and whether it is this object's.

use super::{
    decision::{Check, Draft, Step},
    seen::Seen,
};

/// What a reading amounts to.
pub(super) enum Shown {
    Own(Seen),
    /// More than one has the object's identity, and it knows none of them.
    Several,
    /// Nothing of its own, but something else under its name or its id.
    Foreign(Seen),
    Nothing,
}

impl<'a> Draft<'a> {
    /// The UID counts for what was tagged before its kind had an identity. A seed never does, since
    /// anyone can copy one.
    pub(super) fn has_own_identity(&self, seen: &Seen) -> bool {
        let object = &self.context.object;
        let own = [&object.identity, &object.short_identity, &object.uid];
        seen.identity.value().is_some_and(|stamp| own.iter().any(|one| *one == stamp))
    }

    /// The search's matches that have the object's identity, but for the one that it knows.
    pub(super) fn own_matches(&self) -> impl Iterator<Item = &'a Seen> + use<'a> {
        let is_other = |seen: &&Seen| self.has_own_identity(seen) && self.outside.id() != Some(&seen.id);
        Vec::from_iter(self.context.reading.matches.iter().filter(is_other)).into_iter()
    }

    /// The answer to a look by this id, or the step that gets it.
    pub(super) fn by_id(&self, id: &str) -> Check<Option<Seen>> {
        let asked = self.context.reading.by_id.iter().find(|(asked, _)| asked == id);
        asked.map(|(_, answer)| answer.clone()).ok_or_else(|| Step::ReadById(id.into()))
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

    pub(super) fn shown(&self) -> Check<Shown> {
        let matches = &self.context.reading.matches;
        // One that was lost may have been restored.
        let lost = self.outside.lost.as_deref().filter(|_| self.outside.is_absent());
        let Some(id) = self.outside.id().or(lost.map(|lost| lost.id.as_str())) else {
            return Ok(self.shown_by_search());
        };

        // It keeps to the resource that it knows, whatever else has its identity.
        let Some(listed) = matches.iter().find(|seen| seen.id == id) else {
            return Ok(match self.by_id(id)? {
                // One that has lost its tag is missed by the search, and is still the same one.
                Some(seen) if seen.identity.value().is_none() || self.has_own_identity(&seen) => {
                    Shown::Own(seen)
                }
                Some(seen) => Shown::Foreign(seen),
                // After a create in doubt, the id may be that of the resource before.
                None if self.outside.is_create_in_doubt() || lost.is_some() => self.shown_by_search(),
                None => self.nothing_of_its_own(),
            });
        };
        let is_own = match listed.identity.value() {
            Some(_) => self.has_own_identity(listed),
            // A search that finds what has no identity goes by name. So if it had one before, this
            // may be someone else's, under a name that had come free.
            None => self.outside.state.known().or(lost).is_none_or(|known| known.lacks_identity),
        };
        Ok(if is_own { Shown::Own(listed.clone()) } else { Shown::Foreign(listed.clone()) })
    }
}
