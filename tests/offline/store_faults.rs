//! The store through kills and damage, on a real disk.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use kube_rearm::store::{Store, StoreError};

use crate::{
    assert_has,
    common::{example, plugin::run, rounds},
};

pub fn export(store: &Store) -> String {
    let mut out = Vec::new();
    store.export(&mut out, |_, _| {}).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(
            |path| {
                if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
            },
        )
        .collect()
}

fn write(folder: &Path, commits: u32) {
    run(Command::new(example("store-writer")).arg(folder).arg(commits.to_string()), "").ok();
}

/// `KILLS=200` makes it the long run.
#[test]
fn no_acknowledged_event_is_lost_to_sigkill() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(0));
    let (mut acknowledged, mut count) = (BTreeMap::new(), 0);
    for _ in 0..rounds("KILLS", 20) {
        let mut writer =
            Command::new(example("store-writer")).arg(folder.path()).stdout(Stdio::piped()).spawn().unwrap();
        let (kill_at, mut lines) = (random.usize(1..3000), 0);
        for line in BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap) {
            let (uid, sequence) = line.split_once(' ').unwrap();
            acknowledged.insert(uid.to_owned(), sequence.parse::<u64>().unwrap());
            lines += 1;
            if lines == kill_at {
                // Moves the kill to any point of a commit.
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..8000)));
                writer.kill().unwrap();
            }
        }
        assert!(lines >= kill_at && writer.wait().unwrap().code().is_none());
        count += lines;
        let store = Store::open_copy(&folder).unwrap();
        for (uid, sequence) in &acknowledged {
            assert!(
                store.records(uid).unwrap().last().unwrap().sequence >= *sequence,
                "{uid} lost {sequence}"
            );
        }
    }
    println!("{count} acknowledged events");
}

/// Each task has one commit under way, so between two of its acknowledgements there must be a
/// write to the data file and then a sync of it.
#[test]
fn every_acknowledgement_follows_an_fdatasync() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace");
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-e", "trace=pwrite64,fdatasync,write", "-o"]).arg(&trace);
    run(strace.arg(example("store-writer")).arg(folder.path().join("store")).arg("30"), "").ok();

    let (mut last_write, mut syncing, mut synced, mut previous, mut count) = (0, 0, 0, BTreeMap::new(), 0);
    for (line, number) in fs::read_to_string(trace).unwrap().lines().zip(1..) {
        if line.contains("pwrite64(") && line.contains("/log/db>") {
            last_write = number;
        } else if line.contains("fdatasync(") && line.contains("/log/db>") {
            syncing = last_write;
        } else if let Some((_, text)) = line.split_once("\"uid-").filter(|_| line.contains("write(1<")) {
            let before = previous.insert(text.split(' ').next().unwrap().to_owned(), number).unwrap_or(0);
            assert!(synced > before, "nothing was written and synced before {line}");
            count += 1;
        }
        if line.contains("fdatasync") && line.ends_with("= 0") {
            synced = syncing;
        }
    }
    assert_eq!(count, 16 * 30);
}

#[test]
fn after_any_damage_history_is_whole_or_the_damage_is_reported_and_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (path, db) = (folder.path().join("store"), folder.path().join("store/log/db"));
    write(&path, 5);
    let older = fs::read(&db).unwrap();
    write(&path, 10);
    let (whole, original) = (export(&Store::open_copy(&path).unwrap()), files(&path));
    let (mut random, mut noticed) = (fastrand::Rng::with_seed(0), 0);
    for round in 0..rounds("DAMAGES", 100) {
        fs::remove_dir_all(&path).unwrap();
        fs::create_dir_all(path.join("log/blobs")).unwrap();
        original.iter().for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
        let any_file = random
            .choice(original.iter().filter(|(_, bytes)| !bytes.is_empty()).collect::<Vec<_>>())
            .unwrap()
            .0;
        let file = if round % 3 == 0 { any_file } else { &db };
        let mut bytes = original[file].clone();
        // Much of the data file is room that was never used.
        let at =
            random.choice((0..bytes.len()).filter(|at| bytes[*at] != 0).collect::<Vec<_>>()).unwrap_or(0);
        let end = bytes.len().min(at + 4096);
        match random.u8(..11) {
            0..=1 => bytes.truncate(at),
            2..=4 => bytes[at] ^= 1 << random.u8(..8),
            5..=6 => random.fill(&mut bytes[at..end]),
            7..=8 => bytes[at..end].fill(0),
            9 => bytes.clear(),
            _ => bytes.clone_from(&older),
        }
        fs::write(file, &bytes).unwrap();

        // In a process of its own, since sled can abort. A pod would be started again.
        let open = || run(Command::new(example("store-writer")).arg(&path).arg("0"), "");
        let opened = (0..4).map(|_| open()).find(|ran| ran.code != -1).expect("it never came back");
        let store = Store::open(&path).unwrap();
        if opened.code == 0 {
            assert!(export(&store) == whole, "round {round}: {} was damaged at {at}", file.display());
        } else {
            assert_has!(opened.err, "damaged: Some(");
            assert_eq!((store.resources().count(), path.join("damaged-1/log/db").exists()), (0, true));
            noticed += 1;
        }
    }
    println!("{noticed} damages were reported, and the others left history whole");
    assert!(noticed > 0);
}

#[test]
fn a_truncated_log_is_set_aside_as_it_was_found() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), 5);
    let bytes = fs::read(folder.path().join("log/db")).unwrap();
    fs::write(folder.path().join("log/db"), &bytes[..5000]).unwrap();
    let before = files(folder.path());
    assert!(matches!(Store::open_copy(&folder), Err(StoreError::Damaged(_))));
    assert!(files(folder.path()) == before);
    assert!(Store::open(&folder).unwrap().damage().is_some());
    assert!(fs::read(folder.path().join("damaged-1/log/db")).unwrap() == bytes[..5000]);
}

#[test]
fn a_locked_or_newer_store_is_refused_and_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), 2);
    let refusal = || {
        let before = files(folder.path());
        let error = Store::open(&folder).unwrap_err();
        assert!(files(folder.path()) == before);
        error
    };
    let held = Store::open(&folder).unwrap();
    assert_has!(refusal(), "locked by another process");
    assert_eq!(Store::open_copy(&folder).unwrap().resources().count(), 16);
    drop(held);
    fs::write(folder.path().join("FORMAT"), "kube-rearm store format 4\n").unwrap();
    assert_has!(refusal(), "has format 4", "newer release");
}

#[test]
fn no_flipped_bit_in_the_format_file_stops_the_start() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), 2);
    let (file, text) = (folder.path().join("FORMAT"), *b"kube-rearm store format 2\n");
    for bit in 0..8 {
        let mut flipped = text;
        flipped[text.len() - 2] ^= 1 << bit;
        fs::write(&file, flipped).unwrap();
        assert_eq!(Store::open(&folder).unwrap().resources().count(), 16);
        assert_eq!(fs::read(&file).unwrap(), text);
    }
}

#[test]
fn a_folder_with_someone_elses_files_under_the_stores_names_is_refused_untouched() {
    for name in ["log", "log.old", "log.new", "log.ready", "commits", "opening"] {
        let dir = tempfile::tempdir().unwrap();
        let theirs = dir.path().join(name).join("app.log");
        std::fs::create_dir(dir.path().join(name)).unwrap();
        std::fs::write(&theirs, "theirs").unwrap();
        let opened = [
            Store::open(&dir).err(),
            Store::compact(&dir, |_, _| {}).err(),
            Store::import(&dir, &b""[..]).err(),
        ];
        opened
            .iter()
            .for_each(|error| crate::assert_has!(error.as_ref().unwrap(), name, "a folder of its own"));
        assert!(theirs.exists() && dir.path().read_dir().unwrap().count() == 1);
    }
}
