//! When this store's replica led and could reach the cluster. At other times, a log with no events shows nothing.
//!
//! It is kept in a file beside the database, as the JSON `[[from, through], …]`. That is never synced, and without it
//! no time counts as down.

use std::{fs, path::Path, time::Duration};

use jiff::Timestamp;

use crate::lifecycle::time::elapsed;

pub(super) const FILE: &str = "uptime";
/// A replica reports every few seconds, so a silence of up to this long is no gap.
const SLACK: Duration = Duration::from_secs(15);
/// How often the file is written. After a crash, a gap can seem to begin this much too early.
#[cfg(feature = "operator")]
const SAVE_EVERY: Duration = Duration::from_secs(30);
/// How many spans are kept. Past that the oldest is forgotten, and all time before the others counts as down.
#[cfg(feature = "operator")]
const MAX_SPANS: usize = 1000;

#[derive(Clone, Default)]
pub(super) struct Uptime {
    /// Oldest first.
    spans: Vec<(Timestamp, Timestamp)>,
    #[cfg(feature = "operator")]
    saved_through: Timestamp,
}

impl Uptime {
    /// Empty if the file is missing or damaged.
    pub fn load(folder: &Path) -> Self {
        let mut uptime = Self::default();
        if let Ok(Ok(spans)) = fs::read(folder.join(FILE)).map(|bytes| serde_json::from_slice(&bytes)) {
            uptime.spans = spans;
        }
        uptime
    }

    /// Adds a span, and tells whether the file is due to be written.
    #[cfg(feature = "operator")]
    pub fn add(&mut self, from: Timestamp, through: Timestamp) -> bool {
        match self.spans.last_mut() {
            Some((_, last)) if elapsed(*last, from) <= SLACK => *last = through.max(*last),
            _ => self.spans.push((from, through)),
        }
        if self.spans.len() > MAX_SPANS {
            self.spans.remove(0);
            self.spans[0] = (Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
        }
        let is_due = elapsed(self.saved_through, through) >= SAVE_EVERY;
        if is_due {
            self.saved_through = through;
        }
        is_due
    }

    #[cfg(feature = "operator")]
    pub fn save(&self, folder: &Path) -> std::io::Result<()> {
        // By way of a rename, so that a write that is cut short leaves the earlier spans.
        let new = folder.join("uptime.new");
        fs::write(&new, serde_json::to_vec(&self.spans)?)?;
        fs::rename(new, folder.join(FILE))
    }

    /// The times between the spans, and after the last until `now`.
    pub fn gaps(&self, now: Timestamp) -> Vec<(Timestamp, Timestamp)> {
        let next_starts = self.spans.iter().skip(1).map(|(from, _)| *from).chain([now]);
        let between = self.spans.iter().map(|(_, through)| *through).zip(next_starts);
        between.filter(|(from, to)| elapsed(*from, *to) > SLACK).collect()
    }
}

#[cfg(feature = "operator")]
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silence_is_a_gap_and_the_file_keeps_it() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut uptime = Uptime::default();
        let saves = [100, 104, 112, 124, 136, 500].map(|second| uptime.add(at(second), at(second)));
        assert_eq!(saves, [true, false, false, false, true, true]);
        let folder = tempfile::tempdir().unwrap();
        uptime.save(folder.path()).unwrap();
        let loaded = Uptime::load(folder.path());
        assert_eq!(loaded.gaps(at(510)), [(at(136), at(500))]);
        assert_eq!(loaded.gaps(at(600)), [(at(136), at(500)), (at(500), at(600))]);
        fs::write(folder.path().join(FILE), "[[").unwrap();
        assert_eq!(Uptime::load(folder.path()).gaps(at(600)), []);
    }
}
