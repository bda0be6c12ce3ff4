//! A copy of the database into less space, made a step at a time while commits go on.
//!
//! Entries are copied in order of key. A commit meanwhile goes to the old database, and is repeated in the new
//! one as far as the copy has got. The old one stays the truth until `disk` swaps the two, so a crash costs only
//! the copy.

use super::{
    StoreError,
    codec::{self, Entry, HEADER_SEQUENCE, META_KEY, Meta, Totals},
    database::{Change, Database},
    folder::Folder,
};

pub(super) struct Compaction {
    new: Database,
    /// The new database has what the old one does, up to and with this key.
    cursor: Vec<u8>,
    /// The totals of the new database.
    totals: Totals,
    /// How many resources the copy has come to.
    pub resources_done: u64,
}

impl Compaction {
    pub fn begin(folder: &Folder) -> Result<Self, StoreError> {
        let new = Database::open(&folder.begin_swap()?)?;
        Ok(Self { new, cursor: META_KEY.into(), totals: Totals::default(), resources_done: 0 })
    }

    /// Repeats the part of a commit that lies behind the cursor. Later steps will come to the rest.
    pub fn mirror(&mut self, change: &Change) -> Result<(), StoreError> {
        let behind = |entries: &[Entry]| -> Vec<_> {
            entries.iter().filter(|(key, _)| *key <= self.cursor).cloned().collect()
        };
        self.new.erase(behind(&change.remove), &mut self.totals)?;
        self.new.fill(behind(&change.insert), &mut self.totals)
    }

    /// Copies up to `count` entries, and tells whether the new database is then whole and on disk.
    pub fn step(&mut self, old: &Database, meta: &Meta, count: usize) -> Result<bool, StoreError> {
        debug_assert!(count > 0, "a step of no entries would never find the end");
        let entries = old.entries_after(&self.cursor, count)?;
        for (key, value) in &entries {
            // The old database is about to be deleted, so damage must stop the copy.
            codec::unseal(key, value)?;
            if codec::position(key)?.sequence == HEADER_SEQUENCE {
                self.resources_done += 1;
            }
            self.cursor.clone_from(key);
        }
        let is_last = entries.len() < count;
        self.new.fill(entries, &mut self.totals)?;
        if is_last {
            self.totals.check(meta.totals)?;
            self.new.write(&Change::default(), meta)?;
        }
        // Each step syncs, so that the last has little left to write.
        self.new.sync()?;
        Ok(is_last)
    }

    pub fn into_database(self) -> Database {
        self.new
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{disk::Disk, open::new_meta};

    #[test]
    fn commits_on_both_sides_of_the_cursor_are_in_the_new_log_and_so_are_those_after_the_swap() {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::lock(place.path()).unwrap();
        let (path, slot) = (folder.database(), Some(Database::open(&folder.database()).unwrap()).into());
        let (mut disk, mut kept) = (Disk::new(new_meta("id".into()), Some(folder)), Vec::<Entry>::new());
        let (mut random, mut sequence) = (fastrand::Rng::with_seed(0), 0);
        let mut commit = |disk: &mut Disk, count: usize| {
            let gone = (!kept.is_empty()).then(|| kept.swap_remove(random.usize(..kept.len())));
            let mut change = Change { remove: Vec::from_iter(gone), insert: Vec::new() };
            for _ in 0..count {
                sequence += 1;
                change.insert.extend(codec::split(random.u64(1..50), sequence, &[7; 3000]));
            }
            kept.extend(change.insert.clone());
            disk.commit(&slot, &change).unwrap();
        };
        commit(&mut disk, 200);
        let mut steps = 0;
        while disk.compact(&slot, 10).unwrap().is_some() {
            steps += 1;
            commit(&mut disk, 2);
        }
        commit(&mut disk, 2000);
        disk.close();
        drop(slot);
        kept.sort();
        assert!(
            steps > 20 && Database::open(&path).unwrap().entries_after(META_KEY, usize::MAX).unwrap() == kept
        );
        assert_eq!(std::fs::read_dir(place.path()).unwrap().count(), 3, "the log, the lock and the counter");
    }
}
