//! Opening a store, and telling a whole one from a damaged one.

use std::{fs, path::Path};

use super::{
    StoreError,
    codec::{Meta, Totals},
    disk::Disk,
    error::contained,
    folder::{self, Counter, Folder},
    format::CURRENT,
    index::Index,
    log::{Change, Log},
    migrate::{self, STEPS},
    shared::Shared,
    writer::Writer,
};

/// Some damage aborts the process inside sled, where no panic can be caught.
const MAX_UNFINISHED_OPENS: u64 = 3;
/// A copy of a store that is being written can be torn.
const COPY_TRIES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnDamage {
    SetAside,
    Refuse,
}

pub(super) fn new_meta(id: String) -> Meta {
    Meta { format: CURRENT, id, commits: 1, totals: Totals::default() }
}

/// Refuses a newer format, or someone else's files, before anything is touched.
pub(super) fn check_format(path: &Path) -> Result<(), StoreError> {
    folder::check_is_ours(path)?;
    let Some(said) = folder::read_format(path).filter(|format| *format > CURRENT) else { return Ok(()) };
    // One flipped bit makes a 3 of a 2, so the log is asked too. That is done on a copy, since opening
    // writes. A later release that was cut short in its migration has left the old log beside a new one.
    let format_in_log = || {
        let copy = tempfile::Builder::new().prefix("kube-rearm-").tempdir()?;
        folder::copy_log(path, copy.path())?;
        Ok(Log::open(&Folder::lock(copy.path())?.log())?.meta()?.map(|meta| meta.format))
    };
    let is_one_bit_off = |format: u32| said < 10 && (said ^ format).is_power_of_two();
    match contained(format_in_log) {
        Ok(Some(format))
            if format <= CURRENT && is_one_bit_off(format) && !folder::is_being_swapped(path) =>
        {
            tracing::warn!("the store's FORMAT file says {said}, and is wrong: its log has format {format}");
            Ok(())
        }
        _ => Err(StoreError::NewerFormat(said)),
    }
}

pub(super) fn live(path: &Path, on_damage: OnDamage) -> Result<Writer, StoreError> {
    check_format(path)?;
    if on_damage == OnDamage::Refuse && !folder::holds_store(path) {
        return Err(StoreError::NotFound(path.into()));
    }
    let mut folder = Folder::lock(path)?;
    let loaded = match folder.begin_open()? {
        MAX_UNFINISHED_OPENS.. => Err(StoreError::Damaged("the process died each time it opened it".into())),
        _ => load_in_place(&folder, on_damage),
    };
    folder.end_open()?;
    let ((log, meta, index), damage) = match loaded {
        Err(StoreError::Damaged(damage)) if on_damage == OnDamage::SetAside => {
            let aside = folder.set_aside()?;
            tracing::error!(
                damage, moved_to = %aside.display(),
                "the store is damaged: going on with an empty one, from the checkpoints in status"
            );
            (load(&folder, Counter::default())?, Some(damage))
        }
        loaded => (loaded?, None),
    };
    folder.write_format(CURRENT)?;
    folder.write_counter(Counter { commits: meta.commits, size: log.size() })?;
    let shared = Shared::new(log, index, Disk::new(meta, Some(folder)), damage);
    Writer::thread(shared)
}

/// Opening destroys what is left of a damaged log, so a suspect one is tried on a copy first.
fn load_in_place(folder: &Folder, on_damage: OnDamage) -> Result<(Log, Meta, Index), StoreError> {
    let counter = folder::read_counter(&folder.path);
    let size = fs::metadata(folder.log().join("db")).map_or(0, |meta| meta.len());
    if size == 0 && counter.commits > 0 {
        return Err(StoreError::Damaged("its data file is empty or missing".into()));
    }
    if size < counter.size || on_damage == OnDamage::Refuse {
        let trial = folder.begin_swap()?;
        let tried = folder::copy_log(&folder.path, &trial)
            .map_err(StoreError::from)
            .and_then(|()| load(&Folder::lock(&trial)?, counter).map(drop));
        folder.discard_swap()?;
        tried?;
    }
    load(folder, counter)
}

fn load(folder: &Folder, counter: Counter) -> Result<(Log, Meta, Index), StoreError> {
    contained(|| {
        let log = Log::open(&folder.log())?;
        let commits = log.meta()?.map_or(0, |meta| meta.commits);
        if commits < counter.commits {
            let expected = counter.commits;
            return Err(StoreError::Damaged(format!("it ends at commit {commits} of {expected}")));
        }
        let log = migrate::run(folder, log, STEPS)?;
        let index = log.scan()?;
        let meta = log.meta()?.unwrap_or_else(|| new_meta(format!("{:016x}", fastrand::u64(..))));
        if commits == 0 {
            log.write(&Change::default(), &meta)?;
        }
        // What a killed process wrote may be in the page cache only.
        log.sync()?;
        Ok((log, meta, index))
    })
}

pub(super) fn copy(path: &Path) -> Result<Writer, StoreError> {
    check_format(path)?;
    if !folder::holds_store(path) {
        return Err(StoreError::NotFound(path.into()));
    }
    for _ in 0..COPY_TRIES {
        match copy_once(path) {
            Err(StoreError::Damaged(_)) if folder::is_locked(path) => {}
            opened => return opened,
        }
    }
    Err(StoreError::Locked(path.into()))
}

fn copy_once(path: &Path) -> Result<Writer, StoreError> {
    let temporary = tempfile::Builder::new().prefix("kube-rearm-").tempdir()?;
    let counter = folder::read_counter(path);
    folder::copy_log(path, temporary.path())?;
    let (log, meta, index) = load(&Folder::lock(temporary.path())?, counter)?;
    let shared = Shared::new(log, index, Disk::new(meta, None), None);
    Ok(Writer::read_only(shared, temporary))
}

#[cfg(any(test, feature = "testing"))]
pub(super) fn scratch(id: String) -> Result<Writer, StoreError> {
    let shared = Shared::new(Log::scratch()?, Index::default(), Disk::new(new_meta(id), None), None);
    Ok(Writer::inline(shared))
}
