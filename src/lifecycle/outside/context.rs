//! What the machine is told beside its input: the kind's settings, the object, and what this attempt
//! has found so far.

use std::time::Duration;

use jiff::Timestamp;

use super::{seen::Seen, state::Place};
use crate::{lifecycle::time::elapsed, plan::Circumstances};

/// The prefix with which the `adopt` annotation says that a create made nothing. A code follows it, so that it
/// answers for one create and no later one.
pub(crate) const NOTHING: &str = "nothing:";

/// Two reads that show nothing are this far apart, unless the read lag is shorter.
const BETWEEN_READS: Duration = Duration::from_secs(30);

/// What a cloud offers to find a resource by, when its id is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(
    not(feature = "operator"),
    expect(clippy::enum_variant_names, reason = "`managed` exports these names")
)]
pub enum Finds {
    /// [`find`](crate::managed::External::find) searches by a tag or a name.
    BySearch,
    /// There is no search, but a create with the same [token](crate::managed::Managing::create_token)
    /// gives the same resource. It needs [`find_by_id`](crate::managed::External::find_by_id).
    ByToken,
    /// Nothing. After a create with no answer a person must look. It needs
    /// [`find_by_id`](crate::managed::External::find_by_id).
    ByIdOnly,
}

/// What the author has said of the cloud.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub finds: Finds,
    /// How long a read may miss a write.
    pub read_lag: Duration,
    /// How long a call can be under way.
    pub call_timeout: Duration,
    /// How long the cloud remembers a token.
    pub token_life: Duration,
    /// The cloud refuses a second resource of one name.
    pub has_unique_names: bool,
    pub adoption: Adoption,
    /// A resource that has gone cannot simply be made again.
    pub holds_data: bool,
}

/// Which resources an annotation may take over, of those that no object has made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Adoption {
    None,
    /// Those that pass the author's test.
    Tested,
    All,
}

/// The object, as far as the machine cares.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object {
    /// Its kind in lower case, which names the resource in an action.
    pub kind: String,
    /// `network/a -n default`, as the plugin takes it.
    pub argument: String,
    pub uid: String,
    pub identity: String,
    /// The identity in the form that fits a name.
    pub short_identity: String,
    /// Its seed is its own UID, so no object before it can have had its identity.
    pub is_first: bool,
    /// It has found an orphan's record with its seed.
    pub has_taken_orphan: bool,
    pub generation: i64,
    /// When the object was created in the cluster.
    pub created: Option<Timestamp>,
    /// This attempt is a check, and the object is Ready meanwhile.
    pub is_ready: bool,
    /// A release has changed it already, so none of its updates waits for a slot.
    pub is_in_release: bool,
    /// Since when it has been Provisioning, if it is.
    pub provisioning_since: Option<Timestamp>,
}

/// What people ask for by annotation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Requests {
    /// The object only observes, so the gate stops every call.
    pub observe: bool,
    pub adopt: Option<Adopt>,
    /// The code of a create that someone says has made nothing.
    pub nothing: Option<String>,
}

/// A request to adopt the resource with this id.
#[derive(Clone, Debug)]
pub(crate) struct Adopt {
    pub id: String,
    /// No operator has acted on it yet, here or before a backup.
    pub is_fresh: bool,
}

/// What one search has shown, with the reads by id that followed it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub matches: Vec<Seen>,
    /// Each id that was asked for, with its answer.
    pub by_id: Vec<(String, Option<Seen>)>,
}

/// Where the spec and the credentials point now.
#[derive(Clone, Debug, Default)]
pub(crate) struct Located {
    /// None for a kind that names no place.
    pub place: Option<Place>,
    /// The digests of what earlier releases of the operator called that place.
    pub earlier: Vec<String>,
}

/// All that a decision may read, beside the record. The attempt updates it between steps.
#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub settings: Settings,
    pub object: Object,
    pub requests: Requests,
    /// The id of this operator's store.
    pub store: String,
    /// A token that no create has used.
    pub new_token: String,

    pub now: Timestamp,
    pub circumstances: Circumstances,
    pub located: Located,
    /// What the latest search, and any read by id since, have shown.
    pub reading: Reading,
    /// The handle of a long-running operation is remembered.
    pub has_operation: bool,
    /// When an operation began that may not be polled, and has not timed out.
    pub unpolled_since: Option<Timestamp>,
    /// This attempt has sent an update already.
    pub has_updated: bool,
}

impl Adopt {
    pub fn names(&self, id: &str) -> bool {
        self.id.eq_ignore_ascii_case(id)
    }
}

impl Located {
    /// Whether this is `place`, under its present name or one that an earlier release gave it.
    pub(super) fn is_at(&self, place: &Place) -> bool {
        let has_same_name = self.place.as_ref().is_some_and(|present| present.digest == place.digest);
        has_same_name || self.earlier.contains(&place.digest)
    }
}

impl Settings {
    /// How long a call in doubt may take to show in a read: the time to land, and then the read lag.
    pub(super) fn doubt_window(&self) -> Duration {
        self.call_timeout.saturating_add(self.read_lag)
    }

    /// How far apart the two reads are that absence takes.
    pub(super) fn between_reads(&self) -> Duration {
        self.read_lag.min(BETWEEN_READS)
    }

    pub(super) fn may_adopt(&self, seen: &Seen) -> bool {
        self.adoption == Adoption::All || (self.adoption == Adoption::Tested && seen.passes_adoption_test)
    }

    pub(super) fn can_search(&self) -> bool {
        self.finds == Finds::BySearch
    }
}

impl Context {
    pub(super) fn is_deleting(&self) -> bool {
        self.circumstances.is_deleting
    }

    /// What is left of a wait of this length that began at `since`.
    pub(super) fn left_of(&self, length: Duration, since: Timestamp) -> Duration {
        length.saturating_sub(elapsed(since, self.now))
    }

    /// Whether a read may not show yet what was done at `time`.
    pub(super) fn is_recent(&self, time: Timestamp) -> bool {
        !self.left_of(self.settings.read_lag, time).is_zero()
    }

    /// A request to adopt that nobody has acted on.
    pub(super) fn fresh_request(&self) -> Option<&Adopt> {
        self.requests.adopt.as_ref().filter(|adopt| adopt.is_fresh)
    }

    /// The plugin's command that sets the `adopt` annotation on this object.
    pub(super) fn adopt_command(&self, id: Option<&str>) -> String {
        let flag = id.map(|id| format!(" --id {id}")).unwrap_or_default();
        format!("`kubectl rearm adopt {}{flag}`", self.object.argument)
    }
}

impl Object {
    /// Whether a resource with this stamp is the object's. The UID counts for what was tagged before its kind had
    /// an identity. A seed never does, since anyone can copy one.
    pub(super) fn is_identified_by(&self, stamp: &str) -> bool {
        [&self.identity, &self.short_identity, &self.uid].iter().any(|own| *own == stamp)
    }
}
