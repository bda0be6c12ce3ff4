//! The state itself. Its JSON form is the snapshot in a log, so its field names are a stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Cause, Closure, Gated, Inputs, Note, OpenAction, RecentEpisodes, State, Target, WaitReason,
    episode::Episode, is_default, outside::Outside, sparse::Sparse,
};
use crate::{annotations::INHERITED, plan::Plan};

/// All that is known about one resource: the fold of its events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Lifecycle {
    pub(crate) state: State,
    /// When it entered `state`.
    pub(crate) since: Timestamp,
    pub(crate) updated_at: Timestamp,
    /// The number of the last record, or 0 while the log is empty.
    pub(crate) sequence: u64,
    pub(crate) generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) attempts: u64,
    /// The attempt under way. A check of a Ready resource is here only once its start is recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) running: Option<Running>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) next_attempt_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) deleting: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) paused: bool,
    /// How the log ended, if it has.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) closed: Option<Closure>,
    #[serde(flatten)]
    pub(crate) episode: Sparse<Episode>,
    #[serde(flatten)]
    pub(crate) inputs: Inputs,
    /// The required object that the last attempt could not have.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) waiting_for: Option<Box<Target>>,
    /// Why it is waiting or in progress.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) note: Option<Box<Note>>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) remembered: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) retry_token: Option<String>,
    /// How often the author wants a Ready resource checked.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) recheck_ms: Option<u64>,
    /// The end of the service's retry hint. If `throttled`, the whole scope waits for it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) held_until: Option<Timestamp>,
    /// The last attempt failed as Throttled.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) throttled: bool,
    /// The version of the operator that last failed.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) operator_version: Option<String>,
    /// The sequence number of the last outcome that changed the author's status.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) status_sequence: u64,
    /// The object has had the operator's finalizer, so its deletion needs a cleanup.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) finalizer: bool,
    /// The checkpoint last restored, so that it is not taken twice.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) restored_from: Option<Box<Origin>>,
    /// The generation that was last Ready. None while it is Ready, since that is then the present one.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) applied_generation: Option<i64>,
    /// Something that it reads has changed since an attempt last succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) inputs_changed: bool,
    /// The actions that have been recorded, and have not ended.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) open_actions: Vec<OpenAction>,
    /// What is known of its outside resource. None unless the managed layer has run on it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) outside: Option<Box<Outside>>,
    /// Children that earlier attempts applied, and the last one did not get as far as.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unreached_children: Vec<Target>,
    #[serde(flatten)]
    pub(crate) gated: Sparse<Gated>,
    /// When the object was first seen. None in what format 1 stored.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) first_seen: Option<Timestamp>,
    #[serde(flatten)]
    pub(crate) recent: Sparse<RecentEpisodes>,
}

/// Which store wrote a checkpoint, and at which sequence number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub store: String,
    pub sequence: u64,
}

/// What has happened to the object since its running attempt began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Running {
    /// The attempt works on a generation that has been replaced, or deletion has begun since.
    pub superseded: bool,
    /// A re-arm has come, so another attempt follows this one.
    pub rearmed: bool,
}

impl Lifecycle {
    /// Whether it is Ready with no failure. A Ready resource can have a blip: a Transient or Throttled
    /// failure that is tolerated for a while.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.state == State::Ready && self.root_cause().is_none()
    }

    /// The last generation on which an attempt succeeded, as far as that can be relied on.
    pub(crate) fn last_applied(&self) -> Option<i64> {
        if self.state == State::Ready { Some(self.generation) } else { self.applied_generation }
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        self.state
    }

    /// When it entered that state.
    pub fn since(&self) -> Timestamp {
        self.since
    }

    /// When its last event happened.
    pub fn updated_at(&self) -> Timestamp {
        self.updated_at
    }

    /// The generation that the state is about.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    /// The number of the last recorded attempt.
    pub fn attempts(&self) -> u64 {
        self.attempts
    }

    /// Whether that attempt is still under way.
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// When an attempt is due. A resync of a Ready resource is not shown here.
    pub fn next_attempt_at(&self) -> Option<Timestamp> {
        self.next_attempt_at
    }

    /// The first real failure of the current trouble.
    pub fn root_cause(&self) -> Option<&Cause> {
        self.episode.root_cause.as_deref()
    }

    /// The last failure of the current trouble.
    pub fn latest_failure(&self) -> Option<&Cause> {
        self.episode.latest_failure.as_deref()
    }

    /// Why it is waiting, or what is in progress.
    pub fn note(&self) -> Option<&str> {
        self.note.as_ref().map(|note| note.message.as_str())
    }

    /// Why what it waits for cannot be had, if it waits.
    pub(crate) fn wait_reason(&self) -> Option<WaitReason> {
        match (&self.waiting_for, &self.note) {
            (Some(_), Some(note)) => WaitReason::of(note),
            _ => None,
        }
    }

    /// A value that an attempt remembered.
    pub fn remembered(&self, key: &str) -> Option<&str> {
        self.remembered.get(key).map(String::as_str)
    }

    /// The id of its outside resource, under the managed layer, once a reply or a read has given it.
    pub fn outside_id(&self) -> Option<&str> {
        self.outside.as_ref()?.id()
    }

    /// What the annotation [`ADOPT`](crate::annotations::ADOPT) must name, if an earlier object made its
    /// resource and nobody has confirmed this one as its holder. That is the resource's id, or for a plain
    /// reconciler the object's own UID.
    pub fn inherited_id(&self) -> Option<&str> {
        match &self.outside {
            Some(outside) => outside.inherited_id(),
            None => self.remembered(INHERITED),
        }
    }

    /// The actions that the gate holds back, or that have been approved and are not done yet.
    pub fn plan(&self) -> Option<&Plan> {
        self.gated.plan.as_deref()
    }

    /// Its plan, if that waits for a person's decision.
    pub(crate) fn open_plan(&self) -> Option<&Plan> {
        self.plan().filter(|plan| plan.awaits_person() && self.closed.is_none())
    }

    /// Each child that it has applied, and may still want.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Target> {
        let reached = self.inputs.edges.iter().filter(|edge| edge.is_child()).map(|edge| &edge.target);
        reached.chain(&self.unreached_children)
    }

    /// The last value of the retry annotation that was taken up.
    pub(crate) fn retry_token(&self) -> Option<&str> {
        self.retry_token.as_deref()
    }

    /// Whether it is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// Whether it is paused.
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// How its log ended, if it has.
    pub fn closure(&self) -> Option<Closure> {
        self.closed
    }
}
