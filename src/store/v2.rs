//! The stored types of format 2, which are frozen as those of format 1 are.
//!
//! It has room for more: a number about an attempt is a new tag, and any other new event or field
//! is stored by name. Neither needs another format.

use bincode::{Decode, Encode};
use jiff::Timestamp;

use super::{StoreError, v1};
use crate::lifecycle::{self as live, Fact};

// The tags of the numbers about an attempt.
const SPEC_VERSION: u8 = 0;
const FINALIZER: u8 = 1;

#[derive(Encode, Decode)]
#[expect(clippy::large_enum_variant, reason = "it lives only while it is encoded or decoded")]
pub(super) enum Record {
    /// The common events, with tagged numbers. A number that is left out is 0, and a tag that is
    /// not known is passed over.
    Compact(v1::Record, Vec<(u8, u64)>),
    /// Milliseconds since 1970, and the event as an export shows it.
    Named(i64, String),
}

impl Record {
    /// The compact form where format 1 can express the event, and else the named one.
    pub fn store(record: &live::Record) -> Option<Self> {
        let Some(compact) = v1::Record::store(record) else {
            return Some(Self::Named(record.at.as_millisecond(), serde_json::to_string(&record.event).ok()?));
        };
        let mut numbers = match &record.event.0 {
            Fact::Finished { report, .. } => {
                vec![(SPEC_VERSION, report.inputs.spec_version), (FINALIZER, report.finalizer.into())]
            }
            _ => Vec::new(),
        };
        numbers.retain(|(_, number)| *number != 0);
        Some(Self::Compact(compact, numbers))
    }

    pub fn load(self, sequence: u64) -> Result<live::Record, StoreError> {
        let impossible = || StoreError::Damaged("an event holds an impossible value".into());
        match self {
            Self::Compact(compact, numbers) => {
                let mut record = compact.load(sequence).ok_or_else(impossible)?;
                let number =
                    |tag| numbers.iter().find(|(own, _)| *own == tag).map_or(0, |(_, number)| *number);
                if let Fact::Finished { report, .. } = &mut record.event.0 {
                    report.inputs.spec_version = number(SPEC_VERSION);
                    report.finalizer = number(FINALIZER) != 0;
                }
                Ok(record)
            }
            Self::Named(at, json) => {
                let json: serde_json::Map<_, _> = serde_json::from_str(&json).map_err(|_| impossible())?;
                // Sound JSON that matches its checksum is no damage, so the store must not be set aside for it.
                let event = serde_json::from_value(json.into()).map_err(|_| {
                    StoreError::Unavailable(
                        "it holds an event of a later release: use that, or another folder".into(),
                    )
                })?;
                Ok(live::Record {
                    sequence,
                    at: Timestamp::from_millisecond(at).map_err(|_| impossible())?,
                    event,
                })
            }
        }
    }
}
