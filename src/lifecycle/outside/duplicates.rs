//! Several resources that have one object's identity.
//!
//! Any of them may have the data, so the machine neither picks nor deletes one: it fails, and asks a person.

use super::decision::{Check, Draft, Next, Step, conflict};

impl Draft<'_> {
    /// Passes unless another resource has the identity, beside the one that the object knows.
    pub(super) fn check_no_other_match(&self) -> Check {
        if self.own_matches().next().is_none() {
            return Ok(());
        }
        let own = self.outside.id().unwrap_or_default();
        let advice =
            format!("It keeps to {own}. If that one has the data, remove the identity from the other");
        Err(self.two_matches(&advice))
    }

    /// The object knows none of the matches. It goes on with the one that `adopt` names, if any.
    pub(super) fn choose_among_matches(&mut self) -> Next {
        if let Some(adopt) = &self.context.requests.adopt
            && let Some(chosen) = self.own_matches().find(|seen| adopt.names(&seen.id))
        {
            return self.found_own(chosen.clone());
        }
        let advice = format!("Say which is its own: {}", self.context.adopt_command(Some("ID")));
        Err(self.two_matches(&advice))
    }

    fn two_matches(&self, advice: &str) -> Step {
        let others = self.own_matches().map(|seen| seen.id.as_str());
        let ids = Vec::from_iter(self.outside.id().into_iter().chain(others)).join(" and ");
        Step::Fail(conflict("TwoMatches", format!("{ids} have this object's identity. {advice}")))
    }
}
