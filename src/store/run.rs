//! A stretch of one log, which is how history passes from the store to the archive and to queries.

use std::sync::Arc;

use super::{ResourceId, StoreError};
use crate::lifecycle::{Lifecycle, Record};

/// Records of one log that follow one another, with the state before them. With no record, it
/// says only how the resource stood.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub id: Arc<ResourceId>,
    pub before: Arc<Lifecycle>,
    pub records: Vec<Record>,
}

impl Run {
    /// Shows each record with the state that it led to, and gives the last state.
    pub fn replay(&self, mut visit: impl FnMut(&Record, &Lifecycle)) -> Result<Arc<Lifecycle>, StoreError> {
        let mut life = self.before.clone();
        for record in &self.records {
            Arc::make_mut(&mut life).apply(record)?;
            visit(record, &life);
        }
        Ok(life)
    }

    /// Cuts the run into shorter ones. `next_length` says how many of the remaining records go into the next.
    #[cfg(feature = "archive")]
    pub fn split(mut self, next_length: impl Fn(&[Record]) -> usize) -> Result<Vec<Self>, StoreError> {
        let mut runs = Vec::new();
        while !self.records.is_empty() {
            let length = next_length(&self.records).clamp(1, self.records.len());
            let records = self.records.split_off(length);
            // An empty rest ends the loop and is not kept, so it is not worth a replay.
            let before = if records.is_empty() { self.before.clone() } else { self.replay(|_, _| ())? };
            let rest = Self { id: self.id.clone(), before, records };
            runs.push(std::mem::replace(&mut self, rest));
        }
        Ok(runs)
    }
}
