//! Why an action is taken.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What triggered an action: the first of these that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Trigger {
    /// The object is being deleted.
    Deletion,
    /// The generation is not the one that was last applied. The first create is an edit.
    Edit,
    /// The operator wants something else of the same generation, and nothing that it read explains that.
    Release,
    /// It wants something else, and something that it read has changed, such as a rotated Secret.
    Dependency,
    /// It wants what it last applied, and finds something else.
    Drift,
}

/// What is known of the object when an action is planned.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Circumstances {
    pub is_deleting: bool,
    /// The generation is not the one that was last applied.
    pub is_edited: bool,
    /// Something that the object reads has changed since an attempt last succeeded.
    pub inputs_changed: bool,
    /// An attempt on the object has succeeded in this process, so this release agrees with what was applied.
    pub has_succeeded_in_process: bool,
}

/// How what the operator wants now compares with what it last applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wanted {
    Same,
    Different,
    /// The values that can be compared are the same, but a secret one differs in the cloud. No
    /// digest of a secret is kept, so it may have been rotated, or may have drifted.
    SameButForSecrets,
    /// Nothing is kept of what was wanted, as for a call of a plain reconciler.
    NotKnown,
}

impl Circumstances {
    /// The trigger of an action, given how what it wants compares with what was last applied.
    pub fn trigger(self, wanted: Wanted) -> Trigger {
        let wants_something_else = match wanted {
            Wanted::Same => false,
            Wanted::Different => true,
            // A secret is taken to have been rotated only if something that the object reads has changed.
            Wanted::SameButForSecrets => self.inputs_changed,
            // The same code wants the same of the same spec and inputs.
            Wanted::NotKnown => self.inputs_changed || !self.has_succeeded_in_process,
        };
        if self.is_deleting {
            Trigger::Deletion
        } else if self.is_edited {
            Trigger::Edit
        } else if !wants_something_else {
            Trigger::Drift
        } else if self.inputs_changed && self.has_succeeded_in_process {
            Trigger::Dependency
        } else {
            // A changed input must not hide a new release, so it counts only once this process has
            // agreed with what was applied.
            Trigger::Release
        }
    }
}

impl Trigger {
    pub(crate) const ALL: [Self; 5] =
        [Self::Edit, Self::Drift, Self::Dependency, Self::Release, Self::Deletion];
}

/// In any letter case.
impl std::str::FromStr for Trigger {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        crate::text::one_of(Self::ALL, text)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Deletion => "deletion",
            Self::Edit => "edit",
            Self::Release => "release",
            Self::Dependency => "dependency",
            Self::Drift => "drift",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Trigger::*, *};

    #[test]
    fn the_first_trigger_that_fits_is_taken() {
        let all = [Wanted::Same, Wanted::Different, Wanted::SameButForSecrets, Wanted::NotKnown];
        let started = Circumstances::default();
        let settled = Circumstances { has_succeeded_in_process: true, ..started };
        for (circumstances, triggers) in [
            (Circumstances { is_deleting: true, is_edited: true, ..settled }, [Deletion; 4]),
            (Circumstances { is_edited: true, inputs_changed: true, ..settled }, [Edit; 4]),
            (started, [Drift, Release, Drift, Release]),
            (Circumstances { inputs_changed: true, ..started }, [Drift, Release, Release, Release]),
            (settled, [Drift, Release, Drift, Drift]),
            (Circumstances { inputs_changed: true, ..settled }, [Drift, Dependency, Dependency, Dependency]),
        ] {
            assert_eq!(all.map(|wanted| circumstances.trigger(wanted)), triggers, "{circumstances:?}");
        }
    }
}
