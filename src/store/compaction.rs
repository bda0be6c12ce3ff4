//! A copy of the log into less space, made a step at a time while commits go on.

use super::{
    StoreError,
    codec::{self, Entry, META_KEY, Meta, Totals},
    folder::Folder,
    log::{Change, Log},
};

pub(super) struct Compaction {
    new: Log,
    /// The new log holds what the old one does, up to and with this key.
    cursor: Vec<u8>,
    totals: Totals,
    /// How many resources it has come to.
    pub done: u64,
}

impl Compaction {
    pub fn begin(folder: &Folder) -> Result<Self, StoreError> {
        let new = Log::open(&folder.begin_swap()?)?;
        Ok(Self { new, cursor: META_KEY.into(), totals: Totals::default(), done: 0 })
    }

    /// Repeats the part of a commit that lies behind the cursor.
    pub fn mirror(&mut self, change: &Change) -> Result<(), StoreError> {
        let behind = |entries: &[Entry]| -> Vec<_> {
            entries.iter().filter(|(key, _)| *key <= self.cursor).cloned().collect()
        };
        self.new.erase(behind(&change.remove), &mut self.totals)?;
        self.new.fill(behind(&change.insert), &mut self.totals)
    }

    /// Copies up to `count` entries, and tells whether the new log is then whole and on disk.
    /// Each step syncs, so that the last has little left to write.
    pub fn step(&mut self, old: &Log, meta: &Meta, count: usize) -> Result<bool, StoreError> {
        let entries = old.after(&self.cursor, count)?;
        for (key, value) in &entries {
            codec::unseal(key, value)?;
            self.done += u64::from(codec::split_key(key)?.1 == 0);
            self.cursor.clone_from(key);
        }
        let is_last = entries.len() < count;
        self.new.fill(entries, &mut self.totals)?;
        if is_last {
            self.totals.check(meta.totals)?;
            self.new.write(&Change::default(), meta)?;
        }
        self.new.sync().map(|()| is_last)
    }

    pub fn into_log(self) -> Log {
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
        let (path, slot) = (folder.log(), Some(Log::open(&folder.log()).unwrap()).into());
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
        assert!(steps > 20 && Log::open(&path).unwrap().after(META_KEY, usize::MAX).unwrap() == kept);
        assert_eq!(std::fs::read_dir(place.path()).unwrap().count(), 3, "the log, the lock and the counter");
    }
}
