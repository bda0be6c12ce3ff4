//! What an object asks for through its spec, labels, annotations and finalizers. They are parsed here and nowhere else.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use super::version::{spec_version, version_of};
use crate::{
    annotations::{ADOPT, APPROVE, DELETION_POLICY, IDENTITY, MANAGEMENT, PAUSED, RESYNC_PERIOD, RETRY},
    author::Kind,
    engine::{cluster::LAST_APPLIED, config::Config},
    lifecycle::Period,
    plan::{DeletionPolicy, Management},
    status::limits::MAX_SCOPE,
    text::cut,
};

/// Annotations that have a meaning of their own, or that only repeat the spec.
const NO_WAKE: [&str; 5] = [RETRY, PAUSED, APPROVE, RESYNC_PERIOD, LAST_APPLIED];

/// The bytes of an annotation's value that are read.
pub(in crate::engine) const MAX_ANNOTATION: usize = 256;

#[derive(Default)]
pub(in crate::engine) struct ParsedObject {
    pub generation: i64,
    pub spec_version: u64,
    pub created_at: Option<Timestamp>,
    pub deleted_at: Option<Timestamp>,
    pub deleting: bool,
    pub has_finalizer: bool,
    /// For a kind with an identity, its annotation.
    pub seed: Option<Option<String>>,
    pub scope: Arc<str>,
    pub retry: Option<String>,
    pub paused: bool,
    pub resync: Option<Period>,
    pub management: Management,
    /// A management that is not understood may be a misspelt `observe`, so it holds everything.
    pub unclear_management: Option<String>,
    /// The code of the plan that may run.
    pub approval: Option<String>,
    /// Its `adopt` annotation names its own UID, which that of a backup cannot. For a plain reconciler,
    /// that confirms what the object has inherited.
    pub confirms_itself: bool,
    pub deletion_policy: DeletionPolicy,
    /// A deletion policy that is not understood may be a misspelt `abandon`, so it holds cleanup.
    pub unclear_deletion: Option<String>,
    pub complaints: Vec<String>,
    pub metadata_version: u64,
    /// The UIDs of its owners.
    pub owners: Box<[Arc<str>]>,
}

impl ParsedObject {
    /// Whether a deletion lets the object go with no cleanup.
    pub fn abandons(&self) -> bool {
        self.deletion_policy == DeletionPolicy::Abandon || self.management == Management::Observe
    }

    pub fn of(object: &DynamicObject, kind: &Kind, config: &Config) -> Self {
        let value = |key| {
            object.annotations().get(key).map(|v| cut(v.trim(), MAX_ANNOTATION)).filter(|v| !v.is_empty())
        };
        let mut parsed = Self {
            generation: object.metadata.generation.unwrap_or(0),
            spec_version: spec_version(object),
            created_at: object.metadata.creation_timestamp.as_ref().map(|time| time.0),
            deleted_at: object.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            deleting: object.metadata.deletion_timestamp.is_some(),
            approval: value(APPROVE),
            confirms_itself: value(ADOPT).is_some_and(|id| Some(id.to_lowercase()) == object.metadata.uid),
            has_finalizer: object.finalizers().contains(&kind.options.finalizer),
            scope: cut(&config.guarded("a scope function", || kind.driver.scope(object)), MAX_SCOPE).into(),
            owners: object.owner_references().iter().map(|owner| owner.uid.as_str().into()).collect(),
            retry: value(RETRY),
            seed: kind.options.has_identity().then(|| value(IDENTITY).map(|seed| seed.to_lowercase())),
            ..Self::default()
        };

        match value(PAUSED).map(|v| v.to_lowercase()).as_deref() {
            Some("true" | "yes" | "on" | "1") => parsed.paused = true,
            Some("false" | "no" | "off" | "0") | None => {}
            Some(other) => parsed
                .complaints
                .push(format!("{PAUSED}: {other:?} is neither true nor false, and is ignored")),
        }
        parsed.paused |= kind
            .options
            .is_paused
            .as_ref()
            .is_some_and(|test| config.guarded("a pause test", || test(object)));

        match value(RESYNC_PERIOD).map(|v| v.parse::<Period>()) {
            Some(Ok(period)) if period.duration().is_some_and(|d| d < config.resync_floor) => {
                let floor = Period::every(config.resync_floor);
                parsed.complaints.push(format!(
                    "{RESYNC_PERIOD}: {period} is under this operator's floor, so {floor} is used"
                ));
                parsed.resync = Some(floor);
            }
            Some(Ok(period)) => parsed.resync = Some(period),
            Some(Err(error)) => {
                parsed.complaints.push(format!("{RESYNC_PERIOD}: {error}. The default is used"))
            }
            None => {}
        }

        match value(DELETION_POLICY).map(|text| text.parse()) {
            Some(Ok(policy)) => parsed.deletion_policy = policy,
            Some(Err(error)) => {
                let complaint = format!("{DELETION_POLICY}: {error}, so cleanup is held");
                parsed.complaints.push(complaint.clone());
                parsed.unclear_deletion = Some(complaint);
            }
            None => {}
        }

        match value(MANAGEMENT).map_or(Ok(config.management), |text| text.parse()) {
            Ok(management) => parsed.management = management,
            Err(error) => {
                parsed.unclear_management = Some(format!("{MANAGEMENT}: {error}, so nothing is done"))
            }
        }

        let wakes = |key: &str| {
            let is_own = NO_WAKE.contains(&key) || (key == IDENTITY && kind.options.has_identity());
            !is_own && !config.guarded("a metadata filter", || (kind.options.ignores_key)(key))
        };
        let labels = object.labels().iter().map(|pair| ("label", pair));
        let pairs = labels.chain(object.annotations().iter().map(|pair| ("annotation", pair)));
        let waking = pairs.filter(|(_, (key, _))| wakes(key));
        parsed.metadata_version =
            waking.fold(0, |all, (part, (key, value))| all ^ version_of([part, key, value]));
        parsed
    }
}
