//! What is known of the outside resource. Its JSON form is `status.lifecycle.outside`, and is part of
//! a snapshot in the log, so its names are a stored format.
//!
//! Every time in it is a moment in the past. Deadlines are worked out from those, with the settings
//! of the day.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{field_digests::FieldDigests, set_fields::SetFields};
use crate::{lifecycle::is_default, text::sha256};

/// All that is known about one object's outside resource: the fold of its events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outside {
    #[serde(flatten)]
    pub(super) state: State,
    /// None until the object has seen a resource of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) ownership: Option<Ownership>,
    /// How the object came to the layer. That matters only until there is an ownership.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) origin: Origin,
    /// The object had gone, and is back. A later object with its seed may have made something meanwhile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) came_back: bool,
    /// Where the resource was made or last seen. It binds only while something may be there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) place: Option<Place>,
    /// A digest of the generation and the wanted values, when the resource last matched them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) applied: Option<String>,
    /// A digest of each top-level field's wanted value at that time. It tells drift from what a release changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) applied_fields: FieldDigests,
    /// Since when an update or a delete has been in doubt. It may yet land, and undo a later call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) late_call: Option<Timestamp>,
    /// Since when one of several creates of one name has been in doubt. It may yet land, after the
    /// resource that another of them made has been deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) late_create: Option<Timestamp>,
    /// A create was accepted, and no read ever showed what it made. If that happens again, a person is asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lost_one: bool,
    /// A resource that has gone, and is not simply made again. It is kept until another is seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lost: Option<Box<Known>>,
    /// None until a create is sent, or the resource is compared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) fields: Option<SetFields>,
}

/// Whether the resource exists, as far as calls and reads have shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all_fields = "camelCase")]
pub(super) enum State {
    /// Nothing has been made or found.
    Absent {
        /// Since when reads have shown nothing, where an earlier object may have made something.
        #[serde(default, skip_serializing_if = "is_default")]
        absent_since: Option<Timestamp>,
        /// The token of the last create, if that was refused.
        #[serde(default, skip_serializing_if = "is_default")]
        refused: Option<Token>,
    },
    /// A create is recorded. It is unanswered, or accepted and not yet seen.
    Creating(Create),
    /// It was seen. An update may be waiting to show.
    Present {
        #[serde(flatten)]
        known: Known,
        #[serde(default, skip_serializing_if = "is_default")]
        update: Option<Box<Update>>,
    },
    /// It was Present, and reads have not shown it since this time.
    Missing {
        #[serde(flatten)]
        known: Known,
        absent_since: Timestamp,
    },
    /// A delete was sent, and its effect has not been seen.
    Deleting {
        #[serde(flatten)]
        known: Known,
        stage: Stage,
        /// An earlier delete was accepted, and had no effect.
        #[serde(default, skip_serializing_if = "is_default")]
        was_ignored: bool,
        /// The reply was "not found". That counts as accepted, but may lag as any read does.
        #[serde(default, skip_serializing_if = "is_default")]
        not_found: bool,
    },
}

/// A resource that a read has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Known {
    pub(super) id: String,
    /// When a read first showed it. Other reads may miss it for one read lag from then.
    pub(super) first_seen: Timestamp,
    /// The last read showed no identity on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lacks_identity: bool,
}

/// A create whose resource no read has shown yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Create {
    /// The resource's id, if a reply gave it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) id: Option<String>,
    pub(super) token: Token,
    /// The generation that it was sent with. Its token may be of an earlier one.
    pub(super) generation: i64,
    pub(super) stage: Stage,
    /// The store of the operator that recorded it. Empty where that is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) by: String,
    /// Since when an earlier create has been in doubt, if this one repeats it without waiting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) repeats: Option<Timestamp>,
    /// Since when reads have shown nothing, at the end of the wait for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) absent_since: Option<Timestamp>,
}

/// A create's idempotency token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Token {
    pub(super) value: String,
    /// The generation that it was first sent with.
    pub(super) generation: i64,
    pub(super) issued: Timestamp,
}

/// An update whose effect no comparison has shown yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Update {
    /// A digest of what it wanted.
    pub(super) wanted: String,
    pub(super) stage: Stage,
    /// The same update was accepted before, and had no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) was_ignored: bool,
    /// Each field that had drifted, with the message to post once it is seen to be corrected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) drift: Vec<(String, String)>,
    /// The fields that are set once it has landed, if those are other ones than before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) fields: Option<SetFields>,
    /// It has only the fields that do not wait for a release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) is_partial: bool,
}

/// How far a call has got. One that is refused leaves no trace here.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Stage {
    /// It is recorded, and may be under way.
    Sent,
    /// It was found at this time to have no clear answer. It was sent no later than that.
    InDoubt(Timestamp),
    /// Reads lag from this time: its reply, or the end of the work that it began.
    Accepted(Timestamp),
    /// Its operation failed at this time, and may have left something.
    Failed(Timestamp),
    /// It was accepted, and had no effect.
    Ignored,
}

/// What the object is to its resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Ownership {
    /// This object made it.
    Created,
    /// An earlier object made it, and may still exist. `holder` is the stamp that it had then.
    Inherited {
        #[serde(default, skip_serializing_if = "is_default")]
        holder: Option<String>,
    },
    /// Someone said at this time that it is this object's.
    Confirmed(Timestamp),
    /// Another object has been confirmed since.
    Superseded,
}

/// How the object came to the managed layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Origin {
    /// Other code may have run on it first, and made something that is on no record.
    #[default]
    Unknown,
    /// The layer has had it from its first attempt.
    New,
    /// Its record came with the backup of an earlier object.
    Backup,
}

/// An account, a region or a project. Its words may be redacted, so it is the digest that is compared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub words: String,
    pub digest: String,
}

impl Default for State {
    fn default() -> Self {
        Self::Absent { absent_since: None, refused: None }
    }
}

impl State {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Absent { .. } => "Absent",
            Self::Creating(_) => "Creating",
            Self::Present { .. } => "Present",
            Self::Missing { .. } => "Missing",
            Self::Deleting { .. } => "Deleting",
        }
    }

    /// The resource that a read has shown, until it is believed to be gone.
    pub fn known(&self) -> Option<&Known> {
        match self {
            Self::Present { known, .. } | Self::Missing { known, .. } | Self::Deleting { known, .. } => {
                Some(known)
            }
            Self::Absent { .. } | Self::Creating(_) => None,
        }
    }

    pub fn create(&self) -> Option<&Create> {
        match self {
            Self::Creating(create) => Some(create),
            _ => None,
        }
    }

    /// The stage of the create, update or delete whose effect has not been seen.
    pub fn stage(&self) -> Option<Stage> {
        match self {
            Self::Creating(Create { stage, .. }) | Self::Deleting { stage, .. } => Some(*stage),
            Self::Present { update, .. } => update.as_ref().map(|update| update.stage),
            Self::Absent { .. } | Self::Missing { .. } => None,
        }
    }
}

impl Create {
    /// A create that the operator with this store is about to send.
    pub(super) fn new(token: Token, store: &str) -> Self {
        let generation = token.generation;
        Self {
            id: None,
            token,
            generation,
            stage: Stage::Sent,
            by: store.into(),
            repeats: None,
            absent_since: None,
        }
    }
}

impl Outside {
    /// The record that stands for one which is missing or cannot be read, and may have spoken of a
    /// create. `about` is any text that stays the same, to make its token from.
    pub fn in_doubt(about: &str, id: Option<String>) -> Self {
        let token = Token { value: sha256(about), generation: 0, issued: Timestamp::UNIX_EPOCH };
        Self { state: State::Creating(Create { id, ..Create::new(token, "") }), ..Self::default() }
    }

    /// The resource's id, from a read or from the reply to its create.
    pub fn id(&self) -> Option<&str> {
        match &self.state {
            State::Creating(create) => create.id.as_deref(),
            state => state.known().map(|known| known.id.as_str()),
        }
    }

    pub fn place(&self) -> Option<&Place> {
        self.place.as_ref()
    }

    /// The id of what the object has inherited, until someone confirms it.
    pub fn inherited_id(&self) -> Option<&str> {
        match self.ownership {
            Some(Ownership::Inherited { .. }) => self.id(),
            _ => None,
        }
    }

    /// The id of a resource that has gone, and is not simply made again.
    pub fn lost_id(&self) -> Option<&str> {
        self.lost.as_ref().map(|lost| lost.id.as_str())
    }

    pub fn fields(&self) -> Option<&SetFields> {
        self.fields.as_ref()
    }

    /// Whether someone has said that the resource is this object's.
    pub fn is_confirmed(&self) -> bool {
        matches!(self.ownership, Some(Ownership::Confirmed(_)))
    }

    /// Whether the object has made the resource, or has been confirmed as its holder.
    pub(super) fn is_owned(&self) -> bool {
        self.ownership == Some(Ownership::Created) || self.is_confirmed()
    }

    /// Whether a resource may exist that no other object is known to own.
    pub fn may_own_resource(&self) -> bool {
        // The reads that lost a resource may have been wrong.
        let may_exist = !self.is_absent() || self.lost.is_some();
        may_exist && self.ownership != Some(Ownership::Superseded)
    }

    /// Whether the object had gone, and has neither seen nor made a resource since it came back.
    pub fn came_back(&self) -> bool {
        self.came_back
    }

    /// Whether no read has ever shown a resource of the object's own.
    pub fn has_never_seen_one(&self) -> bool {
        self.ownership.is_none() && self.lost.is_none()
    }

    /// Whether no create before the one that is being sent can have made anything.
    pub fn is_first_create(&self) -> bool {
        let may_have_twin = self.late_create.is_some() || self.lost_one || self.repeats_a_create();
        self.has_never_seen_one() && !may_have_twin
    }

    /// Whether the create that is being sent repeats one that may have taken effect.
    pub fn repeats_a_create(&self) -> bool {
        self.state.create().is_some_and(|create| create.repeats.is_some())
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self.state, State::Absent { .. })
    }

    pub(super) fn is_create_in_doubt(&self) -> bool {
        self.state.create().is_some_and(|create| matches!(create.stage, Stage::Sent | Stage::InDoubt(_)))
    }

    /// Every time that a wait counts from.
    pub(super) fn times_mut(&mut self) -> Vec<&mut Timestamp> {
        fn of_stage(stage: &mut Stage) -> Option<&mut Timestamp> {
            match stage {
                Stage::InDoubt(time) | Stage::Accepted(time) | Stage::Failed(time) => Some(time),
                Stage::Sent | Stage::Ignored => None,
            }
        }
        let mut times = vec![self.late_call.as_mut(), self.late_create.as_mut()];
        if let Some(Ownership::Confirmed(time)) = &mut self.ownership {
            times.push(Some(time));
        }
        match &mut self.state {
            State::Absent { absent_since, .. } => times.push(absent_since.as_mut()),
            // Not the token's: one from the future is of unknown age, and is not sent again.
            State::Creating(Create { stage, repeats, absent_since, .. }) => {
                times.extend([of_stage(stage), repeats.as_mut(), absent_since.as_mut()]);
            }
            State::Present { known, update } => {
                let stage = update.as_mut().and_then(|update| of_stage(&mut update.stage));
                times.extend([Some(&mut known.first_seen), stage]);
            }
            State::Missing { known, absent_since } => {
                times.extend([Some(&mut known.first_seen), Some(absent_since)]);
            }
            State::Deleting { known, stage, .. } => {
                times.extend([Some(&mut known.first_seen), of_stage(stage)])
            }
        }
        times.into_iter().flatten().collect()
    }
}

/// When a read first showed the present resource.
#[cfg(any(feature = "server", feature = "cli"))]
pub(crate) enum FirstSeen {
    /// This object had just made it.
    Made(Timestamp),
    /// It was made by an earlier object, or by someone else.
    Found(Timestamp),
}

#[cfg(any(feature = "server", feature = "cli"))]
impl Outside {
    pub(crate) fn first_seen(&self) -> Option<FirstSeen> {
        let (State::Present { known, .. } | State::Missing { known, .. } | State::Deleting { known, .. }) =
            &self.state
        else {
            return None;
        };
        // The record of an earlier release has no such time.
        let at = Some(known.first_seen).filter(|at| *at != Timestamp::UNIX_EPOCH)?;
        Some(if self.ownership == Some(Ownership::Created) {
            FirstSeen::Made(at)
        } else {
            FirstSeen::Found(at)
        })
    }
}
