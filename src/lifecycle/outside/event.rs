//! The events of the outside resource. These names are a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    field_digests::FieldDigests,
    set_fields::SetFields,
    state::{Create, Outside, Ownership, Place, Update},
};
use crate::lifecycle::is_default;

/// One transition. Its time is that of its record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase", deny_unknown_fields)]
pub(crate) enum Event {
    /// The layer has the object from its first attempt.
    Begun,
    /// The whole record was taken from another operator, a backup or an earlier format.
    Replaced {
        with: Box<Outside>,
    },
    /// Times in the record lay in the future, and count from now.
    ClockWentBack,

    /// A read showed the object's own resource, and something about it was news.
    Seen {
        id: String,
        ownership: Ownership,
        #[serde(default, skip_serializing_if = "is_default")]
        lacks_identity: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        place: Option<Place>,
    },
    /// A read showed nothing, where there was or may be something.
    NotSeen,
    /// Absence has lasted, or a person has vouched for it.
    Gone,
    /// As `Gone`, of a resource that is not simply made again.
    Lost,
    /// As `Gone`, of what an accepted create made and no read ever showed.
    NeverListed,

    // Each of these three is recorded before its call is sent.
    CreateSent {
        create: Box<Create>,
        #[serde(default, skip_serializing_if = "is_default")]
        place: Option<Place>,
    },
    UpdateSent {
        update: Box<Update>,
    },
    DeleteSent,
    /// The call that was sent last has ended.
    Answered {
        answer: Answer,
    },
    /// The work that an accepted call began has ended, or was seen to go on. Reads lag from now.
    WorkedOn,
    /// The operation that an accepted call began has failed, and may have done part of its work.
    OperationFailed,
    /// Nobody will learn how the operation ended, so its call is in doubt.
    OperationLost,
    /// An accepted update or delete has had no effect.
    Ignored,

    /// The resource has the wanted values, of which this is the digest.
    Applied {
        wanted: String,
        #[serde(default, skip_serializing_if = "is_default")]
        fields: FieldDigests,
    },
    /// These are the fields that the layer has set on the resource.
    FieldsSet {
        fields: SetFields,
    },
    /// No call that was in doubt can land any more.
    DoubtEnded,
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Answer {
    /// With the id that the reply to a create gave.
    Accepted(Option<String>),
    /// The call is known to have changed nothing.
    Refused,
    /// The call failed or was cut short, and may have taken effect all the same.
    InDoubt,
    /// The reply to a delete says that there is nothing to delete.
    NotFound,
}

impl Event {
    /// Whether history shows it. The others repeat an action, or only keep a wait's time.
    pub fn is_shown_in_history(&self) -> bool {
        matches!(self, Self::Seen { .. } | Self::NotSeen | Self::Gone | Self::Lost | Self::Ignored)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begun => f.write_str("nothing has been made for it yet"),
            Self::Replaced { with } => write!(f, "its resource was taken over as {}", with.state.name()),
            Self::ClockWentBack => f.write_str("the clock went back, so waits for the cloud begin again"),
            Self::Seen { id, ownership, .. } => write!(f, "found {id}{}", ownership.as_clause()),
            Self::NotSeen => f.write_str("a read shows no resource"),
            Self::Gone | Self::Lost => f.write_str("the resource is not there"),
            Self::NeverListed => f.write_str("what was made was never listed"),
            Self::CreateSent { .. } => f.write_str("a create is sent"),
            Self::UpdateSent { .. } => f.write_str("an update is sent"),
            Self::DeleteSent => f.write_str("a delete is sent"),
            Self::Answered { answer: Answer::Accepted(_) } => f.write_str("the call was accepted"),
            Self::Answered { answer: Answer::Refused } => f.write_str("the call was refused"),
            Self::Answered { answer: Answer::InDoubt } => f.write_str("the call is in doubt"),
            Self::Answered { answer: Answer::NotFound } => f.write_str("the delete found nothing"),
            Self::WorkedOn => f.write_str("the cloud has been at work on it"),
            Self::OperationFailed => f.write_str("the operation failed"),
            Self::OperationLost => f.write_str("the operation's end is not known"),
            Self::Ignored => f.write_str("the cloud accepted the call, and nothing changed"),
            Self::Applied { .. } => f.write_str("the resource is as it is wanted"),
            Self::FieldsSet { fields } => write!(f, "it sets {}", fields.paths.join(", ")),
            Self::DoubtEnded => f.write_str("no earlier call can land any more"),
        }
    }
}

impl Ownership {
    fn as_clause(&self) -> &'static str {
        match self {
            Self::Created => "",
            Self::Inherited { .. } => ", which it inherits from an earlier object",
            Self::Confirmed(_) => ", which is confirmed as its own",
            Self::Superseded => ", which another object holds now",
        }
    }
}
