//! The files around sled: the lock, the format, the commit counter, and swaps of the whole database.
//!
//! A compaction, a migration or an import builds a new database, and *swaps* it in by three renames. Each lock
//! of the folder first puts right what a crash between them has left:
//!
//! | After | The folder has | The next lock |
//! |---|---|---|
//! | No rename | `log`, `log.new` | deletes `log.new`, so the old database counts |
//! | The first | `log`, `log.ready` | does the other two, so the new one counts |
//! | The second | `log.old`, `log.ready` | does the third |
//! | The third | `log.old`, `log` | deletes `log.old` |

use std::{
    fs::{self, File, TryLockError},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
};

use super::{StoreError, codec, format::CURRENT};

/// sled's own folder.
pub(super) const DATABASE: &str = "log";
const FORMAT: &str = "FORMAT";
const FORMAT_PREFIX: &str = "kube-rearm store format ";
const LOCK: &str = "lock";
const COUNTER: &str = "commits";
/// A file with one byte for each open that has not ended.
const OPENING: &str = "opening";
/// A replacement for the database, while it is written.
const NEW: &str = "log.new";
/// A replacement that is whole and synced.
const READY: &str = "log.ready";
/// The database that was replaced.
const OLD: &str = "log.old";

/// How far the database had got, kept outside sled, which reads a truncated file as a shorter history.
///
/// It is written after each sync and never synced itself, so it may lag but is never ahead.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counter {
    pub commits: u64,
    /// The length of sled's data file.
    pub size: u64,
}

/// A store's folder, locked for as long as this lives.
pub(super) struct Folder {
    pub path: PathBuf,
    /// The counter's file, kept open since every commit writes it.
    counter: Option<File>,
    lock: File,
}

fn has_any(path: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| path.join(name).exists())
}

pub(super) fn has_store(path: &Path) -> bool {
    has_any(path, &[DATABASE, READY])
}

/// Refuses someone else's files, before anything is touched.
pub(super) fn check_is_ours(path: &Path) -> Result<(), StoreError> {
    if has_any(path, &[FORMAT, LOCK]) {
        return Ok(());
    }
    let would_replace = [DATABASE, NEW, READY, OLD, COUNTER, OPENING, super::uptime::FILE];
    match would_replace.iter().map(|name| path.join(name)).find(|file| file.exists()) {
        Some(foreign) => Err(StoreError::ForeignFile(foreign)),
        None => Ok(()),
    }
}

/// The format that the `FORMAT` file names. That has no checksum, so the database's own record counts for more.
pub(super) fn read_format(path: &Path) -> Option<u32> {
    fs::read_to_string(path.join(FORMAT)).ok()?.trim().strip_prefix(FORMAT_PREFIX)?.parse().ok()
}

/// Whether a swap of the database has begun and not ended.
pub(super) fn is_being_swapped(path: &Path) -> bool {
    has_any(path, &[NEW, READY, OLD])
}

/// The counter. One that is missing or torn reads as zero, which leaves the database's own checks.
pub(super) fn read_counter(path: &Path) -> Counter {
    let bytes = fs::read(path.join(COUNTER)).unwrap_or_default();
    let payload = codec::unseal(COUNTER.as_bytes(), &bytes).ok();
    let numbers = payload.and_then(|payload| codec::decode::<([u8; 8], [u8; 8])>(payload).ok());
    let (commits, size) = numbers.unwrap_or_default();
    Counter { commits: u64::from_be_bytes(commits), size: u64::from_be_bytes(size) }
}

/// Whether the store is open, in this process or another.
pub(super) fn is_locked(path: &Path) -> bool {
    File::open(path.join(LOCK)).is_ok_and(|file| {
        let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        file.unlock().ok();
        is_locked
    })
}

/// Copies the newest whole database of the store in `from` to the folder `to`.
pub(super) fn copy_database(from: &Path, to: &Path) -> io::Result<()> {
    fn copy(from: &Path, to: &Path) -> io::Result<()> {
        fs::create_dir_all(to)?;
        fs::read_dir(from)?.try_for_each(|entry| {
            let entry = entry?;
            let target = to.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                return copy(&entry.path(), &target);
            }
            // Not `fs::copy`, which would carry over a backup's read-only mode.
            io::copy(&mut File::open(entry.path())?, &mut File::create(target)?).map(drop)
        })
    }
    let newest = if from.join(READY).exists() { READY } else { DATABASE };
    copy(&from.join(newest), &to.join(DATABASE))
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Deletes a database a little at a time, since the file system delays every sync while it frees a large file.
pub(super) fn remove_gently(database: &Path) -> io::Result<()> {
    const STEP: u64 = 2 << 20;
    let file = File::options().write(true).open(database.join("db"))?;
    for steps_left in (0..file.metadata()?.len() / STEP).rev() {
        file.set_len(steps_left * STEP)?;
        file.sync_data()?;
    }
    remove(database)
}

fn remove(database: &Path) -> io::Result<()> {
    ignore_missing(fs::remove_dir_all(database))
}

impl Drop for Folder {
    fn drop(&mut self) {
        // To close the file is not enough: a child that another thread is starting shares it until it execs.
        self.lock.unlock().ok();
    }
}

impl Folder {
    /// Makes the folder if need be, locks it, and ends any swap that a crash cut short.
    pub fn lock(path: &Path) -> Result<Self, StoreError> {
        fs::create_dir_all(path)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StoreError::Locked(path.into())),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let folder = Self { path: path.into(), counter: None, lock };
        folder.finish_swap()?;
        Ok(folder)
    }

    /// Where the database is.
    pub fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    /// Makes the folder's own entries durable: what was created or renamed in it.
    fn sync(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }

    pub fn write_format(&self, format: u32) -> io::Result<()> {
        let text = format!("{FORMAT_PREFIX}{format}\n");
        let is_written = fs::read(self.path.join(FORMAT)).is_ok_and(|found| found == text.as_bytes());
        if !is_written {
            let mut file = File::create(self.path.join(FORMAT))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
        }
        self.sync()
    }

    pub fn write_counter(&mut self, counter: Counter) -> Result<(), StoreError> {
        // As arrays, since bincode writes a number in as few bytes as it can, and the file is overwritten in place.
        let payload = codec::encode(&(counter.commits.to_be_bytes(), counter.size.to_be_bytes()))?;
        let sealed = codec::seal(COUNTER.as_bytes(), &payload);
        let file = match &mut self.counter {
            Some(file) => file,
            none => {
                let file =
                    File::options().create(true).write(true).truncate(false).open(self.path.join(COUNTER))?;
                file.set_len(sealed.len() as u64)?;
                none.insert(file)
            }
        };
        file.rewind()?;
        Ok(file.write_all(&sealed)?)
    }

    /// Notes that an open has begun, and tells how many before it never ended.
    pub fn begin_open(&self) -> io::Result<u64> {
        let file = File::options().create(true).append(true).open(self.path.join(OPENING))?;
        let unfinished = file.metadata()?.len();
        file.set_len(unfinished + 1)?;
        Ok(unfinished)
    }

    pub fn end_open(&self) -> io::Result<()> {
        ignore_missing(fs::remove_file(self.path.join(OPENING)))
    }

    /// Moves a damaged database out of the way, and never deletes it. Gives where it went.
    pub fn set_aside(&mut self) -> io::Result<PathBuf> {
        let free = (1..).map(|n| self.path.join(format!("damaged-{n}"))).find(|path| !path.exists());
        let aside = free.unwrap_or_default();
        fs::create_dir(&aside)?;
        // The open file would follow the rename.
        self.counter = None;
        for name in [DATABASE, COUNTER, FORMAT] {
            ignore_missing(fs::rename(self.path.join(name), aside.join(name)))?;
        }
        self.write_format(CURRENT)?;
        Ok(aside)
    }

    /// Clears the place for a replacement of the database, and gives its path.
    pub fn begin_swap(&self) -> io::Result<PathBuf> {
        self.discard_swap()?;
        Ok(self.path.join(NEW))
    }

    /// Deletes a replacement that has not been swapped in.
    pub fn discard_swap(&self) -> io::Result<()> {
        remove(&self.path.join(NEW))
    }

    /// Swaps the replacement in, and deletes the old database.
    pub fn swap(&self) -> io::Result<()> {
        remove(&self.exchange()?)
    }

    /// Swaps the replacement in, which must be whole and synced. Gives the old database's path, to be removed.
    pub fn exchange(&self) -> io::Result<PathBuf> {
        // This rename decides it: a crash before leaves the old database, and one after the new.
        fs::rename(self.path.join(NEW), self.path.join(READY))?;
        self.sync()?;
        self.put_in_place()
    }

    /// Does the renames that are left once a replacement is ready. Gives the old database's path.
    fn put_in_place(&self) -> io::Result<PathBuf> {
        if self.path.join(READY).exists() {
            // There is no old database after a crash between these two, or before an import.
            ignore_missing(fs::rename(self.database(), self.path.join(OLD)))?;
            fs::rename(self.path.join(READY), self.database())?;
            self.sync()?;
        }
        Ok(self.path.join(OLD))
    }

    /// Completes a swap that was cut short after its first rename, and undoes one that was cut short before.
    pub fn finish_swap(&self) -> io::Result<()> {
        remove(&self.put_in_place()?)?;
        self.discard_swap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_store_is_free_while_a_new_child_process_still_has_its_files() {
        let path = tempfile::tempdir().unwrap();
        let folder = Folder::lock(path.path()).unwrap();
        let _inherited = folder.lock.try_clone().unwrap();
        assert!(is_locked(path.path()));
        drop(folder);
        assert!(Folder::lock(path.path()).is_ok());
    }
}
