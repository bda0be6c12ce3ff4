//! What was wanted of each field, in few enough bytes for a checkpoint.

use serde::{Deserialize, Serialize};

/// The hexadecimal digits of one field's digest.
pub(crate) const FIELD_DIGEST_LENGTH: usize = 8;
/// Any further field counts as one that a release has changed.
const MAX_FIELDS: usize = 128;

/// A set of digests, each of one field's name and wanted value. They are stored as one string.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct FieldDigests(String);

impl FieldDigests {
    pub fn new<'a>(digests: impl Iterator<Item = &'a String>) -> Self {
        Self(digests.take(MAX_FIELDS).map(String::as_str).collect())
    }

    pub fn contains(&self, digest: &str) -> bool {
        debug_assert_eq!(digest.len(), FIELD_DIGEST_LENGTH);
        self.0.as_bytes().chunks(FIELD_DIGEST_LENGTH).any(|known| known == digest.as_bytes())
    }
}
