//! Why an action waits.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why the gate holds an action back. Where several apply, the first of these is given.
///
/// It prints as the reason that conditions and metrics show. These names are a stored format.
// The order matters: a plan whose actions wait for several reasons shows the one that is listed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Hold {
    /// The object only observes.
    Observing,
    /// An earlier object made the resource, and nobody has confirmed this one as its holder.
    Inherited,
    /// The cluster was restored, and the action would undo what has been done since.
    Rollback,
    /// The resource held data, and has gone. The action would make an empty one in its place.
    ResourceMissing,
    /// A field has left the spec, and the kind does not say what that means.
    FieldRemoved,
    /// Many objects that hold data were deleted at once.
    MassDeletion,
    /// The object's deletion policy is `confirm`.
    ConfirmDeletion,
    /// The object's management is `approve`.
    ApprovalRequired,
    /// A new release of the operator wants the change, and other objects of the kind have every slot.
    StagedRelease,
}

impl Hold {
    /// The holds that last until a person decides.
    pub(crate) const AWAITING_PERSON: [Self; 7] = [
        Self::Inherited,
        Self::Rollback,
        Self::ResourceMissing,
        Self::FieldRemoved,
        Self::MassDeletion,
        Self::ConfirmDeletion,
        Self::ApprovalRequired,
    ];

    /// The step that the failure `ResourceMissing` comes from, so that it is cured once the resource is back.
    pub(crate) const MISSING_STEP: &str = "existence";

    /// Whether an approval ends it. `Observing` ends when the object's management changes, and `Inherited` when it is adopted.
    pub(crate) fn can_be_approved(self) -> bool {
        !matches!(self, Self::Observing | Self::Inherited)
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
