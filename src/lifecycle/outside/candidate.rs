//! Which resource a request to adopt may take. `ownership.rs` has the steps that follow.
//!
//! Whoever can annotate an object can name any id, and the operator's credentials reach further than theirs.
//! So a request needs a permission, and a refusal does not show whether the id exists.

use super::{
    context::{Adopt, Adoption},
    decision::{Check, Draft, OWNERSHIP, Step, conflict, fail_in},
    seen::Seen,
};
use crate::{
    annotations::ADOPT,
    failure::{Class, Failure},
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
    /// Begins the adoption that the annotation asks for. Passes if there is no request, or none that is of use.
    pub(super) fn follow_request_to_adopt(&mut self, permission: Permission) -> Check {
        let Some(adopt) = &self.context.requests.adopt else { return Ok(()) };
        // A request that has been handled is of use only to an object that has had no resource: it came
        // with a backup, and leads to the resource.
        if !adopt.is_fresh && self.outside.ownership.is_some() {
            return Ok(());
        }
        match self.candidate(adopt, permission) {
            Ok(seen) => Err(self.adopt(seen)),
            // A copy, or a backup of what has gone since, makes its own.
            Err(Step::Fail(_)) if !adopt.is_fresh => Ok(()),
            Err(step) => Err(step),
        }
    }

    /// The resource that a request names, if the object may have it.
    pub(super) fn candidate(&self, adopt: &Adopt, permission: Permission) -> Check<Seen> {
        // This comes before any read, which would tell a tenant whether that id exists.
        if self.context.settings.adoption == Adoption::None && permission == Permission::None {
            return Err(not_allowed(adopt));
        }
        let found = match self.context.reading.matches.iter().find(|seen| adopt.names(&seen.id)) {
            Some(listed) => Some(listed.clone()),
            None => self.by_id(&adopt.id)?,
        };
        // One that fails the author's test gets the same answer as one that does not exist.
        if !self.is_adoption_allowed(found.as_ref(), permission) {
            return Err(not_allowed(adopt));
        }
        let Some(seen) = found else {
            let missing =
                Failure::new(Class::Dependency, format!("{ADOPT} names {}, which cannot be found", adopt.id));
            return Err(fail_in(OWNERSHIP, missing.with_code("AdoptionNotFound")));
        };
        if seen.identity.value().is_some() && !self.has_own_identity(&seen) {
            let message = format!(
                "{} carries another object's identity. If that object is gone, remove the identity in the cloud",
                seen.id
            );
            return Err(fail_in(OWNERSHIP, conflict("HeldByAnother", message)));
        }
        Ok(seen)
    }

    /// Whether the object may adopt `found`, or with none may learn that there is no such resource.
    fn is_adoption_allowed(&self, found: Option<&Seen>, permission: Permission) -> bool {
        let settings = self.context.settings;
        let is_allowed_by_operator = match found {
            Some(seen) => settings.may_adopt(seen),
            None => settings.adoption == Adoption::All,
        };
        let has_permission = match permission {
            Permission::None => false,
            Permission::IfStamped => found.is_some_and(|seen| self.has_own_identity(seen)),
            Permission::CreateOnRecord => true,
        };
        is_allowed_by_operator || has_permission
    }
}

fn not_allowed(adopt: &Adopt) -> Step {
    let message = format!(
        "{ADOPT} names {}, which is not this object's, and this operator does not allow adoption of it",
        adopt.id
    );
    fail_in(OWNERSHIP, conflict("AdoptionNotAllowed", message))
}
