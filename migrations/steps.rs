//! The steps from each store format to the next, in order. README.md says how to add one.

use crate::store::{StoreError, codec, v2};

/// Given a sequence number and the bytes stored there, gives the bytes of the next format.
pub(in crate::store) type Step = fn(u64, &[u8]) -> Result<Vec<u8>, StoreError>;

/// The first step leads from format 1 to format 2.
pub(in crate::store) const STEPS: &[Step] = &[to_format_2];

fn to_format_2(sequence: u64, payload: &[u8]) -> Result<Vec<u8>, StoreError> {
    match sequence {
        0 => Ok(payload.to_vec()),
        _ => codec::encode(&v2::Record::Compact(codec::decode(payload)?, Vec::new())),
    }
}
