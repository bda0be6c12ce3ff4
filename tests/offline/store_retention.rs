//! History is bounded, and what is left of it still replays.

use std::os::unix::fs::MetadataExt;

use kube_rearm::{
    lifecycle::{Closure, Input, Lifecycle, Outcome},
    query::Criteria,
    store::{ResourceId, Retention, Store},
    testing::strategies,
};
use proptest::prelude::*;

use crate::{cloud::*, kit::seeded};

fn give(store: &Store, uid: &str, input: Input, now: Timestamp) {
    let records = store.lifecycle(uid).unwrap_or_default().decide(input, &Policy::default(), now, 0);
    drop(store.append(&ResourceId::new("test", "Thing", None, uid, uid), &records).unwrap());
}

#[test]
fn endless_failures_keep_a_short_log_and_the_root_cause() {
    for retention in [Retention::default().max_events(20), Retention::default().max_age(2 * HOUR)] {
        let mut sim = simulate(move |operator| operator.retention(retention));
        sim.fail("a", quota());
        let a = sim.add(thing("a"));
        sim.fail("a", Failure::new(Class::Conflict, "later"));
        sim.advance(72 * HOUR);
        sim.then(Step::Crash);
        let (records, uid) = (sim.records(&a), sim.get(&a).unwrap().metadata.uid.unwrap());
        assert!(records.len() < 50 && records[0].event.name() == "Trimmed", "{}", records.len());
        let errors = sim.query().errors(&uid, &Criteria::new()).unwrap().unwrap();
        assert_eq!(errors.episodes[0].root_cause.request_id.as_deref(), Some("req-1"));
        assert_has!(errors.coverage.to_string(), "retention");
        sim.check_promises().unwrap();
    }
}

#[test]
fn a_deleted_resources_history_stays_for_seven_days() {
    let mut sim = simulate(|operator| operator);
    let a = sim.add(thing("a"));
    sim.delete(&a);
    let kept = [167, 2].map(|hours| {
        sim.advance(hours * HOUR);
        sim.query().resources(&Criteria::new().with_deleted()).items.len()
    });
    assert_eq!(kept, [1, 0]);
}

#[tokio::test]
async fn the_disk_levels_off_under_churn_and_failures_with_no_help() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder).unwrap();
    store.set_retention(Retention::default().max_deleted(100).max_events(50));
    let (mut now, mut largest) = (Timestamp::UNIX_EPOCH, 0);
    let outcome = Outcome::failed(&Failure::new(Class::Quota, "x".repeat(2000)), now);
    // About 100 MB of events in all.
    for round in 0..24_000_u64 {
        now += HOUR;
        for (uid, attempt) in [("stays".to_owned(), round + 1), (format!("goes-{round}"), 1)] {
            for input in [Input::Generation(1), Input::Start, Input::Finish(attempt, outcome.clone())] {
                give(&store, &uid, input, now);
            }
        }
        give(&store, &format!("goes-{round}"), Input::Close(Closure::Deleted), now);
        if round % 50 == 0 {
            store.append(&ResourceId::new("", "", None, "", "stays"), &[]).unwrap().durable().await.unwrap();
            largest = largest.max(files_size(folder.path()));
        }
    }
    println!("at most {} MiB on disk", largest >> 20);
    assert!(largest < 32 << 20, "{largest}");
    drop(store);
    assert_eq!(Store::open(&folder).unwrap().lifecycle("stays").unwrap().root_cause().unwrap().count, 24_000);
}

#[tokio::test]
async fn a_large_store_that_is_mostly_waste_is_replaced_by_a_copy_with_no_help() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder).unwrap();
    store.set_retention(Retention::default().max_deleted(20_000));
    let first_file = std::fs::File::open(folder.path().join("log/db")).unwrap();
    let now = Timestamp::UNIX_EPOCH;
    let outcome = Outcome::failed(&Failure::new(Class::Quota, "x".repeat(2000)), now);
    // The one that stays is last in the file, so that sled cannot simply cut the file short.
    for uid in (0..15_000).map(|number| format!("goes-{number}")).chain(["stays".to_owned()]) {
        for input in [Input::Generation(1), Input::Start, Input::Finish(1, outcome.clone())] {
            give(&store, &uid, input, now);
        }
        if uid != "stays" {
            give(&store, &uid, Input::Close(Closure::Deleted), now);
        }
    }
    store.sweep(now + 8 * 24 * HOUR).unwrap().durable().await.unwrap();

    let is_deleted = async {
        while first_file.metadata().unwrap().nlink() > 0 {
            tokio::time::sleep(SECOND / 20).await;
        }
    };
    tokio::time::timeout(2 * MINUTE, is_deleted).await.expect("the store was not compacted");
    assert_eq!((store.resources().count(), store.records("stays").unwrap().len()), (1, 3));
}

/// Files come and go while it looks.
fn files_size(folder: &std::path::Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| files_size(&entry.path()) + entry.metadata().map_or(0, |meta| meta.len())).sum()
}

proptest! {
    #![proptest_config(seeded("retention", 24))]

    #[test]
    fn replay_from_any_cut_equals_the_live_state_before_and_after_retention(
        inputs in proptest::collection::vec((strategies::duration(), strategies::input(1, Timestamp::UNIX_EPOCH)), 1..150),
        max_events in 0..40_u64,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder).unwrap();
        store.set_retention(Retention::default().max_events(max_events).max_age(3 * HOUR));
        let (mut live, mut states, mut now) = (Lifecycle::default(), vec![Lifecycle::default()], Timestamp::UNIX_EPOCH);
        for (wait, input) in [(SECOND, Input::Generation(1))].into_iter().chain(inputs) {
            now += wait;
            let input = if let Input::Finish(_, outcome) = input { Input::Finish(live.attempts(), outcome) } else { input };
            for record in live.decide(input.clone(), &Policy::default(), now, 0) {
                live.apply(&record).unwrap();
                states.push(live.clone());
            }
            give(&store, "a", input, now);
        }
        drop(store.sweep(now).unwrap());
        drop(store);
        let records = Store::open(&folder).unwrap().records("a").unwrap();
        prop_assert_eq!(&Lifecycle::replay(&records).unwrap(), &live);
        for (cut, record) in records.iter().enumerate() {
            prop_assert_eq!(&Lifecycle::replay(&records[..=cut]).unwrap(), &states[record.sequence as usize]);
        }
    }
}
