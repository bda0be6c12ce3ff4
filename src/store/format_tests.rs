//! Each format is frozen. If one of these fails, an encoding has changed: undo that, or add a format.

use std::{fmt::Write, path::Path};

use proptest::prelude::*;

use super::*;
use crate::lifecycle::tests::{
    Rig,
    properties::{config, moves},
};

fn frozen(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations").join(name)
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
            store.shared.read(|database| database.entries(store.shared.log_number(&id.uid).unwrap())).unwrap()
        {
            let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
            writeln!(text, "{} {}", hex(&key), hex(&value)).unwrap();
        }
    }
    text
}

fn checkpoints(store: &Store) -> String {
    let records = store.records("everything").unwrap();
    // Format 1 had none of these, which the fold now works out from the same events.
    let as_released = |life| Lifecycle {
        first_seen: None,
        recent: Default::default(),
        applied_generation: None,
        inputs_changed: false,
        ..life
    };
    let state = |end| {
        serde_json::to_string(&as_released(Lifecycle::replay(&records[..end]).unwrap())).unwrap() + "\n"
    };
    (1..=records.len()).map(state).collect()
}

#[test]
fn each_frozen_store_opens_whole() {
    let mut names = std::collections::BTreeSet::new();
    for folder in ["format-1", "format-1/operator", "format-1/in-flight", "format-2", "format-2/in-flight"] {
        let store = Store::open_copy(frozen(folder).join("store")).unwrap();
        assert_eq!(export(&store), read(&format!("{folder}/export.jsonl")));
        let records = store.resources().flat_map(|(id, _)| store.records(&id.uid).unwrap());
        names.extend(records.map(|record| record.event.name()));
    }
    assert_eq!(names.len(), 19, "every kind of event but those of actions");
}

#[test]
fn the_frozen_events_of_actions_the_outside_resource_and_the_gate_are_stored_whole() {
    for name in ["format-2/actions.jsonl", "format-2/gate.jsonl"] {
        let (dir, frozen) = (tempfile::tempdir().unwrap(), read(name));
        Store::import(&dir, frozen.as_bytes()).unwrap();
        let json =
            |text: &str| Vec::from_iter(text.lines().map(|line| line.parse::<serde_json::Value>().unwrap()));
        assert_eq!(json(&export(&Store::open(&dir).unwrap())), json(&frozen));
    }
}

#[test]
fn a_store_of_format_1_is_migrated_in_place_and_goes_on() {
    let dir = tempfile::tempdir().unwrap();
    folder::copy_database(&frozen("format-1/store"), dir.path()).unwrap();
    std::fs::write(dir.path().join("FORMAT"), read("format-1/store/FORMAT")).unwrap();
    let store = Store::open(&dir).unwrap();
    assert_eq!((store.damage(), export(&store)), (None, read("format-1/export.jsonl")));
    assert_eq!(std::fs::read_to_string(dir.path().join("FORMAT")).unwrap(), "kube-rearm store format 2\n");

    let (id, life) = store.resource("everything").unwrap();
    let more = life.contradict(crate::lifecycle::Contradiction::Undeleted, 1, life.updated_at);
    drop((store.append(&id, &more).unwrap(), store));
    assert_eq!(Store::open(&dir).unwrap().records("everything").unwrap().last(), more.last());
}

#[test]
fn each_frozen_export_encodes_to_the_bytes_of_its_store() {
    assert_eq!(format::CURRENT, 2, "freeze the new format beside these");
    for folder in ["format-1", "format-2"] {
        let dir = tempfile::tempdir().unwrap();
        Store::import(&dir, read(&format!("{folder}/export.jsonl")).as_bytes()).unwrap();
        let frozen = Store::open_copy(frozen(folder).join("store")).unwrap();
        assert_eq!(hex(&Store::open(&dir).unwrap()), hex(&frozen));
    }
}

#[test]
fn the_frozen_checkpoints_are_the_fold_and_decode_whole() {
    let lines = read("format-1/checkpoints.jsonl");
    assert_eq!(checkpoints(&Store::open_copy(frozen("format-1/store")).unwrap()), lines);
    for line in lines.lines() {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Lifecycle>(line).unwrap()).unwrap(), line);
    }
}

#[test]
fn an_event_of_a_later_release_is_no_damage_and_a_tag_of_one_is_passed_over() {
    let load = |stored: v2::Record| codec::record(1, &codec::encode(&stored).unwrap());
    let later = load(v2::Record::Named(0, r#"{"type": "Teleported"}"#.into())).unwrap_err();
    assert!(matches!(&later, StoreError::Unavailable(why) if why.contains("later release")), "{later}");
    let first = Rig::new().log.remove(0);
    assert_eq!(load(v2::Record::Compact(v1::Record::store(&first).unwrap(), vec![(200, 7)])).unwrap(), first);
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
