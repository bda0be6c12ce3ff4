//! The runner, proved with steps that exist only here.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::*;
use crate::store::folder::copy_database;

const ADD_A: Step = |_, bytes| Ok([bytes, b"A"].concat());
const ADD_B: Step = |_, bytes| Ok([bytes, b"B"].concat());

fn format_one() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    copy_database("migrations/format-1/store".as_ref(), dir.path()).unwrap();
    dir
}

/// The format, and every payload.
fn migrate(dir: &tempfile::TempDir, steps: &[Step]) -> Result<(u32, Vec<Vec<u8>>), StoreError> {
    let folder = Folder::lock(dir.path())?;
    let (database, mut payloads) = (run(&folder, Database::open(&folder.database())?, steps)?, Vec::new());
    database.each(|_, payload| {
        payloads.push(payload.to_vec());
        Ok(())
    })?;
    Ok((database.meta()?.unwrap().format, payloads))
}

fn with_suffix(payloads: &[Vec<u8>], suffix: &[u8]) -> Vec<Vec<u8>> {
    payloads.iter().map(|payload| [payload, suffix].concat()).collect()
}

#[test]
fn steps_run_in_order_and_once() {
    let dir = format_one();
    let (_, before) = migrate(&dir, &[]).unwrap();
    for _ in 0..2 {
        assert_eq!(migrate(&dir, &[ADD_A, ADD_B]).unwrap(), (3, with_suffix(&before, b"AB")));
    }
    assert!(matches!(crate::store::Store::open(&dir), Err(StoreError::NewerFormat(3))));
    assert!(matches!(migrate(&dir, &[ADD_A]), Err(StoreError::NewerFormat(3))));
}

#[test]
fn a_step_that_is_cut_short_leaves_the_format_before_it() {
    static BROKEN: AtomicBool = AtomicBool::new(true);
    let flaky: Step = |sequence, bytes| {
        if sequence == 9 && BROKEN.swap(false, Relaxed) { panic!("cut short") } else { ADD_B(0, bytes) }
    };
    let dir = format_one();
    let (_, before) = migrate(&dir, &[]).unwrap();
    assert!(migrate(&dir, &[ADD_A, flaky]).is_err());
    assert_eq!(migrate(&dir, &[ADD_A]).unwrap(), (2, with_suffix(&before, b"A")));
    assert_eq!(migrate(&dir, &[ADD_A, flaky]).unwrap(), (3, with_suffix(&before, b"AB")));
}

#[test]
fn a_crash_between_any_two_renames_of_the_swap_is_recovered() {
    let renames = [("log.new", "log.ready"), ("log", "log.old"), ("log.ready", "log")];
    for done in 0..=renames.len() {
        let dir = format_one();
        let (_, before) = migrate(&dir, &[]).unwrap();
        let folder = Folder::lock(dir.path()).unwrap();
        let database = Database::open(&folder.database()).unwrap();
        copy(&folder, &database, &Meta { format: 2, ..database.meta().unwrap().unwrap() }, ADD_A).unwrap();
        drop((database, folder));
        renames[..done]
            .iter()
            .for_each(|(from, to)| std::fs::rename(dir.path().join(from), dir.path().join(to)).unwrap());
        assert_eq!(migrate(&dir, &[ADD_A]).unwrap(), (2, with_suffix(&before, b"A")), "after {done} renames");
    }
}
