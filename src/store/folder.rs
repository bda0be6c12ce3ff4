//! The files around sled: the lock, the format, the commit counter, and swaps of the whole log.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
};

use super::{StoreError, codec, format::CURRENT};

pub(super) const LOG: &str = "log";
const FORMAT: &str = "FORMAT";
const FORMAT_PREFIX: &str = "kube-rearm store format ";
const LOCK: &str = "lock";
const COUNTER: &str = "commits";
const OPENING: &str = "opening";
/// A replacement for the log while it is written, once it is whole, and the log that it replaced.
const NEW: &str = "log.new";
const READY: &str = "log.ready";
const OLD: &str = "log.old";

/// Kept outside sled, which reads a truncated file as a shorter history. It is written after each
/// sync and never synced itself, so it may lag but is never ahead.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counter {
    pub commits: u64,
    pub size: u64,
}

/// A store's folder, locked for as long as this lives.
pub(super) struct Folder {
    pub path: PathBuf,
    counter: Option<File>,
    lock: File,
}

pub(super) fn holds_store(path: &Path) -> bool {
    [LOG, READY].iter().any(|name| path.join(name).exists())
}

/// Refuses someone else's files, before anything is touched.
pub(super) fn check_is_ours(path: &Path) -> Result<(), StoreError> {
    let is_ours = [FORMAT, LOCK].iter().any(|name| path.join(name).exists());
    let mut replaced = [LOG, NEW, READY, OLD, COUNTER, OPENING].iter().map(|name| path.join(name));
    match replaced.find(|file| !is_ours && file.exists()) {
        Some(foreign) => Err(StoreError::ForeignFile(foreign)),
        None => Ok(()),
    }
}

/// What the file beside the log says. It has no checksum, so the log's own word counts for more.
pub(super) fn read_format(path: &Path) -> Option<u32> {
    fs::read_to_string(path.join(FORMAT)).ok()?.trim().strip_prefix(FORMAT_PREFIX)?.parse().ok()
}

/// Whether a replacement for the log waits to take its place.
pub(super) fn is_being_swapped(path: &Path) -> bool {
    [NEW, READY, OLD].iter().any(|name| path.join(name).exists())
}

/// A missing or torn counter reads as zero: the log's own checksums still hold.
pub(super) fn read_counter(path: &Path) -> Counter {
    let bytes = fs::read(path.join(COUNTER)).unwrap_or_default();
    let payload = codec::unseal(COUNTER.as_bytes(), &bytes).ok();
    let numbers = payload.and_then(|payload| codec::decode::<([u8; 8], [u8; 8])>(payload).ok());
    let (commits, size) = numbers.unwrap_or_default();
    Counter { commits: u64::from_be_bytes(commits), size: u64::from_be_bytes(size) }
}

pub(super) fn is_locked(path: &Path) -> bool {
    File::open(path.join(LOCK)).is_ok_and(|file| {
        let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        file.unlock().ok();
        is_locked
    })
}

/// Copies the newest whole log of the store in `from` to the folder `to`.
pub(super) fn copy_log(from: &Path, to: &Path) -> io::Result<()> {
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
    copy(&from.join(if from.join(READY).exists() { READY } else { LOG }), &to.join(LOG))
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// A little at a time, since the file system holds up every sync while it frees a large file.
pub(super) fn remove_gently(log: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(log.join("db"))?;
    for length in (0..file.metadata()?.len() >> 21).rev() {
        file.set_len(length << 21)?;
        file.sync_data()?;
    }
    remove(log)
}

fn remove(log: &Path) -> io::Result<()> {
    ignore_missing(fs::remove_dir_all(log))
}

/// To close the file is not enough: a child that another thread is starting shares it until it execs.
impl Drop for Folder {
    fn drop(&mut self) {
        self.lock.unlock().ok();
    }
}

impl Folder {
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

    pub fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }

    pub fn write_format(&self, format: u32) -> io::Result<()> {
        let text = format!("{FORMAT_PREFIX}{format}\n");
        if fs::read(self.path.join(FORMAT)).ok().as_deref() != Some(text.as_bytes()) {
            let mut file = File::create(self.path.join(FORMAT))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
        }
        self.sync()
    }

    pub fn write_counter(&mut self, counter: Counter) -> Result<(), StoreError> {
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

    /// Moves the log out of the way, and never deletes it.
    pub fn set_aside(&mut self) -> io::Result<PathBuf> {
        let free = (1..).map(|n| self.path.join(format!("damaged-{n}"))).find(|path| !path.exists());
        let aside = free.unwrap_or_default();
        fs::create_dir(&aside)?;
        self.counter = None;
        for name in [LOG, COUNTER, FORMAT] {
            ignore_missing(fs::rename(self.path.join(name), aside.join(name)))?;
        }
        self.write_format(CURRENT)?;
        Ok(aside)
    }

    /// Where to write a replacement for the log.
    pub fn begin_swap(&self) -> io::Result<PathBuf> {
        self.discard_swap()?;
        Ok(self.path.join(NEW))
    }

    pub fn discard_swap(&self) -> io::Result<()> {
        remove(&self.path.join(NEW))
    }

    pub fn swap(&self) -> io::Result<()> {
        remove(&self.exchange()?)
    }

    /// The first rename decides it: a crash before leaves the old log, and one after the new.
    /// Gives the old log's folder, to be removed.
    pub fn exchange(&self) -> io::Result<PathBuf> {
        fs::rename(self.path.join(NEW), self.path.join(READY))?;
        self.sync()?;
        self.put_in_place()
    }

    fn put_in_place(&self) -> io::Result<PathBuf> {
        if self.path.join(READY).exists() {
            ignore_missing(fs::rename(self.log(), self.path.join(OLD)))?;
            fs::rename(self.path.join(READY), self.log())?;
            self.sync()?;
        }
        Ok(self.path.join(OLD))
    }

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
