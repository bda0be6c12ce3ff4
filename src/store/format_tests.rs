//! Format 1 is frozen. If one of these fails, an encoding has changed: undo that, or add a format.

use std::{fmt::Write, path::Path};

use proptest::prelude::*;

use super::*;
use crate::lifecycle::tests::{
    Rig,
    properties::{config, moves},
};

fn frozen(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations/format-1").join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(frozen(name)).unwrap()
}

fn export(store: &Store) -> String {
    let mut bytes = Vec::new();
    store.export(&mut bytes, |_, _| {}).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn hex(store: &Store) -> String {
    let mut text = String::new();
    for (id, _) in store.resources() {
        for (key, value) in
            store.shared.read(|log| log.entries(store.shared.number(&id.uid).unwrap())).unwrap()
        {
            let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
            writeln!(text, "{} {}", hex(&key), hex(&value)).unwrap();
        }
    }
    text
}

fn checkpoints(store: &Store) -> String {
    let records = store.records("everything").unwrap();
    let state = |end| serde_json::to_string(&Lifecycle::replay(&records[..end]).unwrap()).unwrap() + "\n";
    (1..=records.len()).map(state).collect()
}

#[test]
fn the_frozen_store_opens_whole() {
    let store = Store::open_copy(frozen("store")).unwrap();
    assert_eq!(export(&store), read("export.jsonl"));
    let names = store
        .resources()
        .flat_map(|(id, _)| store.records(&id.uid).unwrap())
        .map(|record| record.event.name());
    assert_eq!(names.collect::<std::collections::BTreeSet<_>>().len(), 16, "every kind of event");
}

#[test]
fn the_frozen_export_encodes_to_the_same_bytes() {
    let dir = tempfile::tempdir().unwrap();
    Store::import(&dir, read("export.jsonl").as_bytes()).unwrap();
    assert_eq!(format::CURRENT, 1, "freeze the new format beside this one");
    assert_eq!(hex(&Store::open(&dir).unwrap()), hex(&Store::open_copy(frozen("store")).unwrap()));
}

#[test]
fn the_frozen_checkpoints_are_the_fold_and_decode_whole() {
    assert_eq!(checkpoints(&Store::open_copy(frozen("store")).unwrap()), read("checkpoints.jsonl"));
    for line in read("checkpoints.jsonl").lines() {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Lifecycle>(line).unwrap()).unwrap(), line);
    }
}

#[test]
fn stored_digests_never_change() {
    assert_eq!(crate::text::digest(["a", "b"]), 6_955_969_838_111_864_200);
    assert_eq!(
        crate::failure::fingerprint(crate::Class::Quota, Some("OverQuota"), "it failed", &[]),
        "8f7c0ac887e2ca82"
    );
}

proptest! {
    #![proptest_config(config(64))]

    #[test]
    fn encodings_round_trip(moves in moves()) {
        let mut rig = Rig::new();
        moves.iter().for_each(|one| _ = rig.play(one));
        for record in &rig.log {
            let entries = codec::record_entries(1, record).unwrap();
            let payload: Vec<u8> = entries.iter().flat_map(|(key, value)| codec::unseal(key, value).unwrap()).copied().collect();
            prop_assert_eq!(&codec::record(record.sequence, &payload).unwrap(), record);
            prop_assert_eq!(&serde_json::from_str::<Record>(&serde_json::to_string(record).unwrap()).unwrap(), record);
        }
    }

    #[test]
    fn any_bytes_decode_or_are_refused(bytes in proptest::collection::vec(any::<u8>(), 0..64)) {
        if let Err(error) = codec::record(1, &bytes) {
            prop_assert!(matches!(error, StoreError::Damaged(_)));
        }
    }
}
