//! What an object asks for through its spec, labels, annotations and finalizers. They are parsed here and nowhere else.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};

use super::version::{content_version, spec_version, version_of};
use crate::{
    annotations::{
        ADOPT, APPROVE, DELETION_POLICY, IDENTITY, LAST_APPLIED, MANAGEMENT, PAUSED, RESYNC_PERIOD, RETRY,
    },
    author::Kind,
    engine::config::Config,
    lifecycle::Period,
    plan::{DeletionPolicy, Management},
    status::limits::MAX_SCOPE,
    text::cut,
};

/// The annotations that are left out of the metadata's version. Each has an effect of its own, or only
/// repeats the spec.
const NO_WAKE: [&str; 5] = [RETRY, PAUSED, APPROVE, RESYNC_PERIOD, LAST_APPLIED];

/// How many bytes of an annotation's value are read.
pub(in crate::engine) const MAX_ANNOTATION: usize = 256;

/// One version of an object, as far as the engine acts on it.
#[derive(Default)]
pub(in crate::engine) struct ParsedObject {
    /// 0 for a kind that has no generation.
    pub generation: i64,
    pub spec_version: u64,
    pub created_at: Option<Timestamp>,
    /// The `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
    /// Whether the object has this operator's finalizer.
    pub has_finalizer: bool,
    pub seed: SeedAnnotation,
    pub scope: Arc<str>,
    /// The token in the retry annotation. Each new token asks for one attempt.
    pub retry: Option<String>,
    /// Whether the annotation or the author's own test pauses the object.
    pub paused: bool,
    /// The object's own resync period.
    pub resync: Option<Period>,
    pub management: Management,
    /// Why the management annotation is not understood. It may be a misspelt `observe`, so this blocks
    /// every attempt.
    pub management_error: Option<String>,
    /// The code of the plan that may run.
    pub approval: Option<String>,
    /// Whether the `adopt` annotation names the object's own UID, which one that came with a backup cannot.
    /// For a plain reconciler, that confirms what the object has inherited.
    pub confirms_inheritance: bool,
    pub deletion_policy: DeletionPolicy,
    /// Why the deletion policy is not understood. It may be a misspelt `abandon`, so this blocks cleanup.
    pub deletion_policy_error: Option<String>,
    /// What is wrong with the annotations. Each becomes a `BadAnnotation` Event.
    pub complaints: Vec<String>,
    /// The version of the labels and annotations whose change wakes the resource.
    pub metadata_version: u64,
    /// The UIDs in the object's owner references.
    pub owners: Box<[Arc<str>]>,
}

/// What an object's identity annotation says.
#[derive(Default, PartialEq)]
pub(in crate::engine) enum SeedAnnotation {
    /// The kind has no identity, so the annotation is not read.
    #[default]
    NotUsed,
    Missing,
    /// The seed, in lower case.
    Given(String),
}

impl SeedAnnotation {
    fn of(object: &DynamicObject, kind: &Kind) -> Self {
        if !kind.options.has_identity() {
            return Self::NotUsed;
        }
        match annotation(object, IDENTITY) {
            Some(seed) => Self::Given(seed.to_lowercase()),
            None => Self::Missing,
        }
    }

    pub fn given(&self) -> Option<&str> {
        match self {
            Self::Given(seed) => Some(seed),
            Self::NotUsed | Self::Missing => None,
        }
    }
}

impl ParsedObject {
    pub fn of(object: &DynamicObject, kind: &Kind, config: &Config) -> Self {
        let metadata = &object.metadata;
        let scope = config.catching_panics("a scope function", || kind.driver.scope(object));
        let adopted_id = annotation(object, ADOPT).map(|id| id.to_lowercase());
        let mut parsed = Self {
            generation: metadata.generation.unwrap_or(0),
            spec_version: spec_version(object),
            created_at: metadata.creation_timestamp.as_ref().map(|time| time.0),
            deleted_at: metadata.deletion_timestamp.as_ref().map(|time| time.0),
            approval: annotation(object, APPROVE),
            confirms_inheritance: adopted_id.is_some() && adopted_id == metadata.uid,
            has_finalizer: object.finalizers().contains(&kind.options.finalizer),
            scope: cut(&scope, MAX_SCOPE).into(),
            owners: object.owner_references().iter().map(|owner| owner.uid.as_str().into()).collect(),
            retry: annotation(object, RETRY),
            seed: SeedAnnotation::of(object, kind),
            ..Self::default()
        };
        parsed.parse_pause(object, kind, config);
        parsed.parse_resync_period(object, config);
        parsed.parse_deletion_policy(object);
        parsed.parse_management(object, config);
        parsed.metadata_version = metadata_version(object, kind, config);
        parsed
    }

    /// Whether the library's part of the status and the `resourceVersion` play no part in [`Self::of`] for this kind.
    pub fn ignores_own_status(kind: &Kind) -> bool {
        // The author's pause test may look at a condition.
        !kind.is_wrapped && !kind.target.is_secret() && kind.options.is_paused.is_none()
    }

    /// Whether the object has a `deletionTimestamp`.
    pub fn is_deleting(&self) -> bool {
        self.deleted_at.is_some()
    }

    /// Whether a deletion removes the finalizer with no cleanup.
    pub fn abandons(&self) -> bool {
        self.deletion_policy == DeletionPolicy::Abandon || self.management == Management::Observe
    }

    fn parse_pause(&mut self, object: &DynamicObject, kind: &Kind, config: &Config) {
        match annotation(object, PAUSED).map(|text| text.to_lowercase()).as_deref() {
            Some("true" | "yes" | "on" | "1") => self.paused = true,
            Some("false" | "no" | "off" | "0") | None => {}
            Some(other) => {
                self.complaints
                    .push(format!("{PAUSED}: {other:?} is neither true nor false, and is ignored"));
            }
        }
        if let Some(test) = &kind.options.is_paused {
            self.paused |= config.catching_panics("a pause test", || test(object));
        }
    }

    fn parse_resync_period(&mut self, object: &DynamicObject, config: &Config) {
        let Some(text) = annotation(object, RESYNC_PERIOD) else { return };
        match text.parse::<Period>() {
            Ok(period) if period.duration().is_some_and(|length| length < config.resync_floor) => {
                let floor = Period::every(config.resync_floor);
                self.complaints.push(format!(
                    "{RESYNC_PERIOD}: {period} is under this operator's floor, so {floor} is used"
                ));
                self.resync = Some(floor);
            }
            Ok(period) => self.resync = Some(period),
            Err(error) => self.complaints.push(format!("{RESYNC_PERIOD}: {error}. The default is used")),
        }
    }

    fn parse_deletion_policy(&mut self, object: &DynamicObject) {
        let Some(text) = annotation(object, DELETION_POLICY) else { return };
        match text.parse::<DeletionPolicy>() {
            Ok(policy) => self.deletion_policy = policy,
            Err(error) => {
                // No attempt fails on this until the object is deleted, so an Event tells of it now.
                let complaint = format!("{DELETION_POLICY}: {error}, so cleanup is held");
                self.complaints.push(complaint.clone());
                self.deletion_policy_error = Some(complaint);
            }
        }
    }

    fn parse_management(&mut self, object: &DynamicObject, config: &Config) {
        let Some(text) = annotation(object, MANAGEMENT) else {
            self.management = config.management;
            return;
        };
        match text.parse::<Management>() {
            Ok(management) => self.management = management,
            Err(error) => self.management_error = Some(format!("{MANAGEMENT}: {error}, so nothing is done")),
        }
    }
}

/// An annotation's value, trimmed and bounded. A blank one counts as missing.
fn annotation(object: &DynamicObject, key: &str) -> Option<String> {
    let value = cut(object.annotations().get(key)?.trim(), MAX_ANNOTATION);
    (!value.is_empty()).then_some(value)
}

/// The version of the labels and annotations whose change wakes the resource.
fn metadata_version(object: &DynamicObject, kind: &Kind, config: &Config) -> u64 {
    let wakes = |key: &str| {
        // The operator writes the seed itself, and that write must not wake the resource.
        let is_seed = key == IDENTITY && kind.options.has_identity();
        if is_seed || NO_WAKE.contains(&key) {
            return false;
        }
        !config.catching_panics("a metadata filter", || (kind.options.ignores_key)(key))
    };
    let mut version = version_beyond_generation(object, kind, config);
    // `part` keeps a label apart from an annotation of the same key and value, which XOR would cancel.
    for (part, entries) in [("label", object.labels()), ("annotation", object.annotations())] {
        for (key, value) in entries {
            if wakes(key) {
                version ^= version_of([part, key.as_str(), value.as_str()]);
            }
        }
    }
    version
}

/// The version of what a reconciler acts on and no generation counts. It is 0 for an ordinary custom kind.
fn version_beyond_generation(object: &DynamicObject, kind: &Kind, config: &Config) -> u64 {
    if kind.target.is_secret() {
        // Its values are never seen here, so any change may be one of theirs.
        return version_of(&object.metadata.resource_version);
    }
    if config.is_metadata_only(&kind.target) {
        return 0;
    }
    match (kind.is_wrapped, object.metadata.generation) {
        // Someone else writes its status, which is so an input, such as the address of a Service.
        (true, _) => content_version(object, &[]),
        (false, None) => content_version(object, &["status"]),
        (false, Some(_)) => 0,
    }
}
