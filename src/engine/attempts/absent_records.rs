//! Which ConfigMaps of orphans' records were found not to exist, so that a wave of new objects reads each once.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::lifecycle::{Target, time::elapsed};

/// Someone can put a record back by hand, as from a backup, so an answer is not used for longer than this.
const MAX_AGE: Duration = Duration::from_secs(10);
/// The log rounds the time at which an object was first seen down to this.
const PRECISION: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct AbsentRecords {
    /// When each read that found no ConfigMap was sent.
    asked_at: BTreeMap<Target, Timestamp>,
    /// When this operator last wrote a record.
    written_at: Option<Timestamp>,
}

impl AbsentRecords {
    pub fn note_absent(&mut self, config_map: Target, asked_at: Timestamp) {
        self.asked_at.retain(|_, earlier| elapsed(*earlier, asked_at) < MAX_AGE);
        self.asked_at.insert(config_map, asked_at);
    }

    pub fn note_written(&mut self, now: Timestamp) {
        self.written_at = Some(now);
    }

    /// Whether `config_map` can have no record for an object that was `first_seen` then.
    ///
    /// An earlier object of its name had gone by that time. Its record was written before it went, or else
    /// afterwards by this operator. So a read that was sent after both would have shown it.
    pub fn is_absent(&self, config_map: &Target, first_seen: Timestamp, now: Timestamp) -> bool {
        let Some(&asked_at) = self.asked_at.get(config_map) else { return false };
        let last_news = self.written_at.map_or(first_seen, |written_at| written_at.max(first_seen));
        elapsed(last_news, asked_at) > PRECISION && elapsed(asked_at, now) < MAX_AGE
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::{at, target};

    #[test]
    fn a_read_serves_only_objects_seen_before_it_until_a_record_is_written_or_it_is_old() {
        let mut records = AbsentRecords::default();
        let map = target("records");
        records.note_absent(map.clone(), at(5));
        assert!(records.is_absent(&map, at(4), at(14)));
        assert!(!records.is_absent(&map, at(5), at(6)) && !records.is_absent(&map, at(4), at(15)));
        assert!(!records.is_absent(&target("others"), at(4), at(6)));
        // The read was under way while the record was written.
        records.note_written(at(7));
        records.note_absent(map.clone(), at(6));
        assert!(!records.is_absent(&map, at(4), at(8)));
    }
}
