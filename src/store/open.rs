//! Opening a store, which is also its recovery from a crash, and telling a whole one from a damaged one.
//!
//! [`live`] is the whole sequence. A store is damaged if any of these checks fails:
//!
//! | Check | Finds | Is in |
//! |---|---|---|
//! | Fewer than three opens in a row were left unfinished | Damage that aborts the process | [`live`] |
//! | The database has each commit that the [`Counter`] beside it has | A truncated or older file | [`load_in_place`], [`load`] |
//! | Each value matches its checksum | Changed bytes | [`Database::scan`] |
//! | Each record follows from the one before it | A gap in a log | [`Database::scan`] |
//! | The entries add up to the totals of the last commit | A lost key | [`Database::scan`] |
//!
//! A crash between commits or within one fails none of them: a commit is one atomic batch with its totals, and
//! is counted only once it is synced.

use std::{fs, path::Path};

use super::{
    StoreError,
    codec::{Meta, Totals},
    database::{Change, Database},
    disk::Disk,
    error::catch_panic,
    folder::{self, Counter, Folder},
    format::CURRENT,
    index::Index,
    migrate::{self, STEPS},
    shared::Shared,
    uptime::Uptime,
    writer::Writer,
};

/// Some damage aborts the process inside sled, where no panic can be caught.
const MAX_UNFINISHED_OPENS: u64 = 3;
/// A copy of a store that is being written can be torn.
const COPY_TRIES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnDamage {
    /// Move the damaged store aside, and begin an empty one.
    SetAside,
    /// Fail, and leave the store as it is. A folder with no store is refused too.
    Refuse,
}

/// A database that has passed every check, with what was read from it.
struct Loaded {
    database: Database,
    meta: Meta,
    index: Index,
}

/// The meta record of a new store. Writing it is the first commit.
pub(super) fn new_meta(id: String) -> Meta {
    Meta { format: CURRENT, id, commits: 1, totals: Totals::default() }
}

/// Opens the store at `path` for writing.
pub(super) fn live(path: &Path, on_damage: OnDamage) -> Result<Writer, StoreError> {
    check_format(path)?;
    if on_damage == OnDamage::Refuse && !folder::has_store(path) {
        return Err(StoreError::NotFound(path.into()));
    }
    // Locking also finishes or discards any swap of the database that a crash cut short.
    let mut folder = Folder::lock(path)?;

    let unfinished_opens = folder.begin_open()?;
    let loaded = if unfinished_opens >= MAX_UNFINISHED_OPENS {
        Err(StoreError::Damaged("the process died each time it opened it".into()))
    } else {
        load_in_place(&folder, on_damage)
    };
    // An error ends the open too. Only the death of the process is to be counted.
    folder.end_open()?;

    let mut found_damage = None;
    let Loaded { database, meta, index } = match loaded {
        Err(StoreError::Damaged(damage)) if on_damage == OnDamage::SetAside => {
            let aside = folder.set_aside()?;
            tracing::error!(
                damage, moved_to = %aside.display(),
                "the store is damaged: going on with an empty one, from the checkpoints in status"
            );
            found_damage = Some(damage);
            load(&folder, Counter::default())?
        }
        loaded => loaded?,
    };
    folder.write_format(CURRENT)?;
    // A crash may have left the counter behind the database.
    folder.write_counter(Counter { commits: meta.commits, size: database.size() })?;
    Writer::thread(Shared::new(database, index, Disk::new(meta, Some(folder)), found_damage))
}

/// Refuses a newer format, or someone else's files, before anything is touched.
pub(super) fn check_format(path: &Path) -> Result<(), StoreError> {
    folder::check_is_ours(path)?;
    let in_file = match folder::read_format(path) {
        Some(format) if format > CURRENT => format,
        _ => return Ok(()),
    };
    // The file has no checksum, and one flipped bit makes a 3 of a 2. So the database is asked too.
    let Ok(Some(format)) = catch_panic(|| format_in_database(path)) else {
        return Err(StoreError::NewerFormat(in_file));
    };
    // Only for a single digit is one bit of the text also one bit of the number.
    let is_one_bit_off = in_file < 10 && (in_file ^ format).is_power_of_two();
    // A later release that was cut short in its migration has left the old database beside a new one. Then
    // the two disagree, and the file is right.
    let is_file_wrong = format <= CURRENT && is_one_bit_off && !folder::is_being_swapped(path);
    if !is_file_wrong {
        return Err(StoreError::NewerFormat(in_file));
    }
    tracing::warn!("the store's FORMAT file says {in_file}, and is wrong: its log has format {format}");
    Ok(())
}

/// The format in the meta record. It is read from a copy, since sled writes when it opens.
fn format_in_database(path: &Path) -> Result<Option<u32>, StoreError> {
    let copy = temporary_folder()?;
    folder::copy_database(path, copy.path())?;
    let folder = Folder::lock(copy.path())?;
    let database = Database::open(&folder.database())?;
    Ok(database.meta()?.map(|meta| meta.format))
}

/// Loads the store's own database. Opening destroys what is left of a truncated one, so one that is
/// suspect, or must be left as it is, is tried on a copy first.
fn load_in_place(folder: &Folder, on_damage: OnDamage) -> Result<Loaded, StoreError> {
    let counter = folder::read_counter(&folder.path);
    let size = fs::metadata(folder.database().join("db")).map_or(0, |metadata| metadata.len());
    if size == 0 && counter.commits > 0 {
        return Err(StoreError::Damaged("its data file is empty or missing".into()));
    }
    let has_shrunk = size < counter.size;
    if has_shrunk || on_damage == OnDamage::Refuse {
        // The copy goes where a replacement would, so that the next open removes it after a crash.
        let trial = folder.begin_swap()?;
        let tried = load_trial_copy(folder, &trial, counter);
        folder.discard_swap()?;
        tried?;
    }
    load(folder, counter)
}

fn load_trial_copy(folder: &Folder, trial: &Path, counter: Counter) -> Result<(), StoreError> {
    folder::copy_database(&folder.path, trial)?;
    load(&Folder::lock(trial)?, counter).map(drop)
}

/// Opens the database in `folder`, or makes one. Checks it against `counter`, migrates it and replays it.
fn load(folder: &Folder, counter: Counter) -> Result<Loaded, StoreError> {
    catch_panic(|| {
        let database = Database::open(&folder.database())?;
        let commits = database.meta()?.map_or(0, |meta| meta.commits);
        // More commits than were counted are no damage, since the counter may lag.
        if commits < counter.commits {
            let expected = counter.commits;
            return Err(StoreError::Damaged(format!("it ends at commit {commits} of {expected}")));
        }
        let database = migrate::run(folder, database, STEPS)?;
        let index = database.scan()?;
        let meta = database.meta()?.unwrap_or_else(|| new_meta(format!("{:016x}", fastrand::u64(..))));
        if commits == 0 {
            // Checkpoints will name the new store's id, so it must outlast a crash.
            database.write(&Change::default(), &meta)?;
        }
        // What a killed process wrote may be in the page cache only, and is about to be acted on.
        database.sync()?;
        Ok(Loaded { database, meta, index })
    })
}

/// Opens a read-only copy of the store at `path`, which an operator may be writing to.
pub(super) fn copy(path: &Path) -> Result<Writer, StoreError> {
    check_format(path)?;
    if !folder::has_store(path) {
        return Err(StoreError::NotFound(path.into()));
    }
    for _ in 0..COPY_TRIES {
        match copy_once(path) {
            // The copy may only be torn, so this says nothing of the original.
            Err(StoreError::Damaged(_)) if folder::is_locked(path) => {}
            opened => return opened,
        }
    }
    Err(StoreError::Locked(path.into()))
}

fn copy_once(path: &Path) -> Result<Writer, StoreError> {
    let temporary = temporary_folder()?;
    // The counter is read first, so that a commit in between cannot put it ahead of the copy.
    let counter = folder::read_counter(path);
    folder::copy_database(path, temporary.path())?;
    let Loaded { database, meta, index } = load(&Folder::lock(temporary.path())?, counter)?;
    let shared = Shared::new(database, index, Disk::new(meta, None), None);
    *shared.uptime.lock() = Uptime::load(path);
    Ok(Writer::read_only(shared, temporary))
}

fn temporary_folder() -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("kube-rearm-").tempdir()
}

#[cfg(any(test, feature = "testing"))]
pub(super) fn scratch(id: String) -> Result<Writer, StoreError> {
    let shared = Shared::new(Database::scratch()?, Index::default(), Disk::new(new_meta(id), None), None);
    Ok(Writer::inline(shared))
}
