//! The archive, in a folder.

use std::{fs, io::Write, path::PathBuf, time::Duration};

use kube_rearm::{
    archive::{Archive, Archiver},
    lifecycle::{Closure, Input, Outcome},
    query::{Criteria, Outage, Query},
    store::{ResourceId, Retention, Store},
    testing::strategies,
};
use proptest::prelude::*;

use crate::{
    cloud::*,
    common::plugin::{PROGRAM, run},
    kit::seeded,
    plugin::rearm,
};

const DAY: Duration = Duration::from_secs(86_400);

fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

pub struct Bench {
    folder: tempfile::TempDir,
    pub now: Timestamp,
}

impl Bench {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), now: "2030-01-01T00:00:00Z".parse().unwrap() }
    }

    fn url(&self) -> String {
        format!("file://{}/archive", self.folder.path().display())
    }

    pub fn archive(&self) -> Archive {
        Archive::open(&self.url()).unwrap()
    }

    pub fn query(&self) -> Query {
        Query::from_archive(self.archive())
    }

    pub fn lead(&self, store: &Store) -> Archiver {
        let mut archiver = Archiver::new(&self.archive(), store, "shard");
        archiver.lead(self.now);
        archiver
    }

    fn store(&self) -> Store {
        Store::open(self.folder.path().join("store")).unwrap()
    }

    fn files(&self, ending: &str) -> Vec<PathBuf> {
        let found = run(
            std::process::Command::new("find").arg(self.folder.path().join("archive")).args(["-type", "f"]),
            "",
        )
        .ok();
        let mut files =
            Vec::from_iter(found.lines().filter(|file| file.ends_with(ending)).map(PathBuf::from));
        files.sort();
        files
    }

    fn give(&mut self, store: &Store, name: &str, input: Input) {
        self.now += SECOND;
        let records =
            store.lifecycle(name).unwrap_or_default().decide(input, &Policy::default(), self.now, 0);
        let commit =
            store.append(&ResourceId::new("test", "Thing", Some("default"), name, name), &records).unwrap();
        wait(commit.durable()).unwrap();
    }

    /// One attempt, which fails with this request id or succeeds.
    fn attempt(&mut self, store: &Store, name: &str, request: Option<&str>) {
        let token = self.now.to_string();
        [Input::Generation(1), Input::Retry(token), Input::Start]
            .into_iter()
            .for_each(|input| self.give(store, name, input));
        let outcome =
            request.map_or(Outcome::ready(), |id| Outcome::failed(&quota().with_request_id(id), self.now));
        self.give(store, name, Input::Finish(store.lifecycle(name).unwrap().attempts(), outcome));
    }

    pub fn rearm(&self, arguments: &str) -> crate::common::plugin::Ran {
        rearm(&format!("{arguments} --archive {}", self.url()), "")
    }
}

/// The outages without what is said of the present, which an archive alone does not know.
fn past_of(query: &Query) -> Vec<Outage> {
    let mut outages = query.outages(&Criteria::new().limit(1000)).unwrap().items;
    outages.iter_mut().for_each(|outage| (outage.problem, outage.next_step) = (None, None));
    outages
}

fn request_ids(query: &Query, uid: &str) -> Vec<String> {
    let entries = query.history(uid, &Criteria::new().limit(1000)).unwrap().unwrap().entries;
    entries.into_iter().filter_map(|entry| entry.failure?.request_id).collect()
}

/// The leader's logs, in a store on disk with the same id.
pub fn leaders_store(sim: &Simulator, bench: &Bench) -> Store {
    let folder = bench.folder.path().join(fastrand::u64(..).to_string());
    let (mut own, mut lines) = (Value::Null, Vec::new());
    for one in sim.list::<Thing>() {
        let uid = one.metadata.uid.as_ref().unwrap();
        own = json!(sim.query().history(uid, &Criteria::new()).unwrap().unwrap().entries.remove(0).store);
        for record in sim.records(&one) {
            let mut line = json!(record);
            line["resource"] =
                json!(ResourceId::new("test", "Thing", one.metadata.namespace.as_deref(), one.name(), uid));
            lines.push(format!("{line}\n"));
        }
    }
    let head = json!({"kubeRearmExport": 1, "store": own});
    let export = format!("{head}\n{}{}", lines.concat(), json!({"events": lines.len()}));
    Store::import(&folder, export.as_bytes()).unwrap();
    Store::open(folder).unwrap()
}

#[test]
fn an_action_is_in_the_archive_with_columns_of_its_own_and_reads_back_whole() {
    let (mut sim, bench) = (crate::managed::managed::<{ crate::managed::TAG }>(), Bench::new());
    sim.add(thing("a"));
    let a = sim.add(thing("a").size(2));
    let store = leaders_store(&sim, &bench);
    bench.lead(&store).send(sim.now()).unwrap();

    let lines = run(std::process::Command::new("gzip").arg("-dc").args(bench.files(".jsonl.gz")), "").ok();
    let mut rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let update = rows.rfind(|row| row["outcome"] == "done").unwrap();
    let columns = ["verb", "target", "targetId", "trigger"].map(|column| update[column].as_str().unwrap());
    assert_eq!(columns, ["update", "thing", "id-1", "edit"]);

    let uid = sim.get(&a).unwrap().metadata.uid.unwrap();
    let summaries = |query: &Query| {
        let entries = query.history(&uid, &Criteria::new()).unwrap().unwrap().entries;
        Vec::from_iter(entries.into_iter().map(|entry| entry.summary))
    };
    assert_eq!(summaries(&bench.query()), summaries(&sim.query()));
    assert_has!(summaries(&bench.query()).join("\n"), "done: update thing id-1 (edit): size 0 -> 2");
}

#[test]
fn history_is_one_across_replicas_and_marks_what_a_killed_one_had_not_sent() {
    let (mut sim, mut bench) = (simulate(|operator| operator), Bench::new());
    sim.fail("a", quota());
    let uid = {
        let a = sim.add(thing("a"));
        sim.get(&a).unwrap().metadata.uid.unwrap()
    };
    let (mut sent, mut gap) = (Vec::new(), None);
    for term in 0..3 {
        sim.advance(MINUTE);
        if term == 2 {
            sim.mend("a");
            sim.advance(HOUR);
        }
        let store = leaders_store(&sim, &bench);
        let mut archiver = bench.lead(&store);
        sent.extend(request_ids(&Query::new(store.clone()), &uid));
        if term != 1 {
            archiver.stand_by(sim.now());
        }
        archiver.send(sim.now()).unwrap();
        if term == 1 {
            let from = sim.now();
            sim.advance(10 * MINUTE);
            gap = Some((from, sim.now()));
        }
        bench.now = sim.now();
        sim.step(Step::LoseDisk);
        sim.advance(Duration::from_millis(1));
    }
    let (query, (from, to)) = (bench.query(), gap.unwrap());
    assert_eq!(request_ids(&query, &uid), sent);
    let history = query.history(&uid, &Criteria::new()).unwrap().unwrap();
    let [gap] = &history.coverage.gaps[..] else { panic!("{}", history.coverage) };
    assert!(gap.from <= Some(from) && between(to, gap.to) < SECOND && history.coverage.has_gaps());
    assert_eq!(query.errors(&uid, &Criteria::new()).unwrap().unwrap().episodes.len(), 1);
    let outages = query.outages(&Criteria::new()).unwrap();
    assert_eq!((outages.items.len(), outages.items[0].ended_by.as_deref()), (1, Some("succeeded")));
    assert_eq!(
        Vec::from_iter(outages.coverage.gaps.iter().map(|gap| (gap.from, gap.to))),
        [(Some(from), to)]
    );
    assert_has!(bench.rearm("history thing/a").ok(), "partial", "Gap from", "(gap)", "from the archive");
}

#[test]
fn what_the_next_leader_does_not_find_was_deleted_in_the_gap() {
    let mut bench = Bench::new();
    let [first, other_shard, second] =
        ["1", "2", "3"].map(|name| Store::open(bench.folder.path().join(name)).unwrap());
    let (mut killed, mut neighbour) =
        (bench.lead(&first), Archiver::new(&bench.archive(), &other_shard, "other"));
    neighbour.lead(bench.now);
    bench.attempt(&first, "gone", Some("req-1"));
    bench.attempt(&other_shard, "elsewhere", Some("req-2"));
    [&mut killed, &mut neighbour].into_iter().for_each(|archiver| _ = archiver.send(bench.now).unwrap());
    bench.now += MINUTE;
    bench.lead(&second).send(bench.now).unwrap();
    for query in [bench.query(), Query::new(second).with_archive(bench.archive())] {
        let members = query.outages(&Criteria::new()).unwrap().items.remove(0).resources;
        assert_eq!(
            Vec::from_iter(members.iter().map(|one| (one.deleted, one.ended.is_some()))),
            [(false, false), (true, true)]
        );
        let errors = query.errors("gone", &Criteria::new()).unwrap().unwrap();
        assert!(errors.episodes[0].ended.is_some() && errors.coverage.to_string().contains("it was deleted"));
    }
    assert_has!(bench.rearm("why thing/gone").ok(), "has gone");
    let why = bench.rearm("why thing/elsewhere");
    assert_has!(why.err, "how it stood at 2030");
    assert_has!(why.out, "RetryBackoff");
    assert_has!(bench.rearm("outages thng").err, "none with a resource of the kind thng");
}

#[test]
fn a_segment_sent_twice_is_read_once_and_a_bad_one_is_named_and_skipped() {
    let mut bench = Bench::new();
    let store = bench.store();
    let mut archiver = bench.lead(&store);
    for n in 0..6 {
        bench.attempt(&store, "a", Some(&format!("req-{n}")));
        archiver.send(bench.now).unwrap();
    }
    assert_eq!(archiver.send(bench.now).unwrap(), 0);
    let files = bench.files(".jsonl.gz");
    assert_eq!(files.len(), 6, "none without news");
    fs::copy(&files[0], files[0].with_file_name("000099.jsonl.gz")).unwrap();
    let mut bytes = fs::read(&files[1]).unwrap();
    bytes[60] ^= 1;
    fs::write(&files[1], &bytes).unwrap();
    fs::File::options().write(true).open(&files[2]).unwrap().set_len(100).unwrap();
    let mut newer = flate2::write::GzEncoder::new(fs::File::create(&files[3]).unwrap(), Default::default());
    writeln!(newer, r#"{{"format": 2, "news": true}}"#).unwrap();
    drop(newer);
    fs::create_dir_all(bench.folder.path().join("archive/v2/events")).unwrap();

    assert_eq!(request_ids(&bench.query(), "a"), ["req-0", "req-4", "req-5"]);
    for command in ["history thing/a", "errors thing/a", "outages"] {
        let out = bench.rearm(command).ok().replace('\n', " ");
        assert_has!(
            out,
            "000002.jsonl.gz: it is damaged",
            "000003.jsonl.gz: it is damaged",
            "000004.jsonl.gz: it has format 2",
            "v2: it has a newer format",
            "OverQuota"
        );
    }
    assert_eq!(
        request_ids(&Query::new(store).with_archive(bench.archive()), "a").len(),
        6,
        "the store has the rest"
    );
}

#[test]
fn a_question_reads_only_what_it_needs_and_does_without_an_index() {
    let mut bench = Bench::new();
    let (store, start) = (bench.store(), bench.now);
    let mut archiver = bench.lead(&store);
    bench.give(&store, "stuck", Input::Generation(1));
    bench.give(&store, "stuck", Input::Start);
    bench.give(&store, "stuck", Input::Finish(1, Outcome::failed(&Failure::invalid("bad"), bench.now)));
    for day in 0..10 {
        bench.attempt(&store, &format!("t{day}"), Some("req"));
        bench.attempt(&store, &format!("t{day}"), None);
        archiver.send(bench.now).unwrap();
        bench.now += DAY;
    }
    let night = Criteria::new().since(start + 5 * DAY).until(start + 5 * DAY + HOUR);
    let answers = |bench: &Bench| {
        let (outages, history) = (
            bench.query().outages(&night).unwrap(),
            bench.query().history("t5", &Criteria::new()).unwrap().unwrap(),
        );
        assert_eq!(
            Vec::from_iter(outages.items.iter().map(|one| &*one.resources[0].id.name)),
            ["stuck", "t5"]
        );
        (history.entries.len(), outages.coverage.skipped.len() + history.coverage.skipped.len())
    };
    assert_eq!(answers(&bench), (7, 0));
    bench
        .files(".names")
        .iter()
        .chain(&bench.files(".spells"))
        .for_each(|index| fs::remove_file(index).unwrap());
    assert_eq!(answers(&bench), (7, 0));

    // The next leader indexes the last week's parts again.
    bench.lead(&store).send(bench.now).unwrap();
    assert_eq!(bench.files(".names").len(), 7);
    let unneeded = bench.files(".jsonl.gz").into_iter().filter(|file| {
        ["01-04", "01-05", "01-07", "01-09"].iter().any(|day| file.to_string_lossy().contains(day))
    });
    unneeded.for_each(|file| fs::write(file, "").unwrap());
    assert_eq!(answers(&bench), (7, 0));
    fs::write(&bench.files(".names")[2], "").unwrap();
    assert_eq!(answers(&bench), (7, 1));
}

/// One outage on each of ten days, and when the first began.
fn ten_days(bench: &mut Bench, store: &Store) -> Timestamp {
    let (start, mut archiver) = (bench.now, bench.lead(store));
    for day in 0..10 {
        bench.attempt(store, &format!("t{day}"), Some("req"));
        bench.attempt(store, &format!("t{day}"), None);
        archiver.send(bench.now).unwrap();
        bench.now += DAY;
    }
    start
}

#[test]
fn outages_vouches_for_no_day_that_the_bucket_has_expired() {
    let mut bench = Bench::new();
    let store = bench.store();
    let start = ten_days(&mut bench, &store);
    let is_expired =
        |file: &PathBuf| (1..=4).any(|day| file.to_string_lossy().contains(&format!("-01-0{day}")));
    bench.files("").into_iter().filter(is_expired).for_each(|file| fs::remove_file(file).unwrap());
    let coverage =
        |since| bench.query().outages(&Criteria::new().since(start + since * DAY)).unwrap().coverage;
    for since in [0, 2] {
        assert_eq!(coverage(since).since, Some(start + 4 * DAY));
        assert_has!(coverage(since).to_string(), "no longer has the days before");
    }
    assert_eq!((coverage(7).since, coverage(7).gaps), (Some(start + 7 * DAY), vec![]));
}

#[test]
fn outages_vouches_for_nothing_that_retention_has_dropped_since_the_store_was_opened() {
    for (retention, why) in [
        (Retention::default().max_events(8), "only their last episodes"),
        (Retention::default().max_deleted(1), "resources that were deleted"),
    ] {
        let mut bench = Bench::new();
        let store = bench.store();
        store.set_retention(retention);
        (0..10).for_each(|n| bench.attempt(&store, "a", Some("req").filter(|_| n % 2 == 0)));
        for name in ["first", "second"] {
            bench.attempt(&store, name, Some("req"));
            bench.give(&store, name, Input::Close(Closure::Deleted));
        }
        wait(store.sweep(bench.now).unwrap().durable()).unwrap();
        assert_has!(Query::new(store).outages(&Criteria::new()).unwrap().coverage.to_string(), why);
    }
}

#[test]
fn an_index_that_cannot_be_written_stops_no_archiving() {
    let mut bench = Bench::new();
    let store = bench.store();
    fs::create_dir_all(bench.folder.path().join("archive/v1")).unwrap();
    fs::write(bench.folder.path().join("archive/v1/index"), "").unwrap();
    ten_days(&mut bench, &store);
    assert_eq!(request_ids(&bench.query(), "t9"), ["req"]);
}

#[test]
fn a_second_question_lists_only_the_last_days_again() {
    let mut bench = Bench::new();
    let store = bench.store();
    ten_days(&mut bench, &store);
    let query = bench.query();
    assert_eq!(request_ids(&query, "t2"), ["req"]);
    // Only a listing that was kept can lead to this day's files now.
    let day = bench.folder.path().join("archive/v1/events/day=2030-01-03");
    fs::remove_dir_all(&day).unwrap();
    fs::create_dir(&day).unwrap();
    bench.attempt(&store, "t2", Some("new"));
    bench.lead(&store).send(bench.now).unwrap();
    assert_eq!(request_ids(&query, "t2"), ["req", "new"]);
    assert_eq!(request_ids(&bench.query(), "t2"), ["new"]);
}

#[test]
fn retention_waits_for_the_archive_up_to_a_size_and_a_loss_past_it_is_recorded() {
    for (limit, is_lost) in [(u64::MAX, false), (0, true)] {
        let mut bench = Bench::new();
        let store = bench.store();
        store.set_retention(Retention::default().max_events(8).deleted_age(SECOND).max_unarchived(limit));
        let mut archiver = bench.lead(&store);
        let blocker = bench.folder.path().join("archive");
        fs::write(&blocker, "").unwrap();
        (0..10).for_each(|n| bench.attempt(&store, "a", Some(&format!("req-{n}"))));
        bench.attempt(&store, "gone", Some("req-gone"));
        bench.give(&store, "gone", Input::Close(Closure::Deleted));
        let sweep = |store: &Store| wait(store.sweep(bench.now + HOUR).unwrap().durable()).unwrap();
        sweep(&store);
        archiver.send(bench.now).unwrap_err();
        drop((archiver, store));

        fs::remove_file(blocker).unwrap();
        let store = bench.store();
        store.set_retention(Retention::default().max_events(8).deleted_age(SECOND));
        bench.lead(&store).send(bench.now).unwrap();
        let (query, coverage) =
            (bench.query(), bench.query().outages(&Criteria::new()).unwrap().coverage.to_string());
        assert_eq!(
            [request_ids(&query, "a").len() < 10, coverage.contains("before they could be archived")],
            [is_lost; 2],
            "{coverage}"
        );
        if !is_lost {
            assert_has!(bench.rearm("outages").ok(), "Thing default/gone (deleted)");
            assert_has!(bench.rearm("errors thing/gone").ok(), "req-gone");
        }
        sweep(&store);
        assert!(store.lifecycle("gone").is_none());
        assert_eq!(bench.lead(&store).send(bench.now).unwrap(), 0, "it goes on from where it was");
    }
}

#[test]
fn the_history_of_each_stored_format_is_archived_whole() {
    for frozen in ["format-1", "format-1/operator", "format-2"] {
        let (bench, store) = (Bench::new(), Store::open_copy(format!("migrations/{frozen}/store")).unwrap());
        assert!(Archiver::new(&bench.archive(), &store, "shard").send(bench.now).unwrap() > 10);
        for (id, _) in store.resources() {
            let [own, archived] = [Query::new(store.clone()), bench.query()]
                .map(|query| query.history(&id.uid, &Criteria::new().limit(1000)).unwrap().unwrap());
            assert_eq!(json!([archived.entries]), json!([own.entries]));
        }
    }
}

#[test]
fn a_frozen_archive_reads_as_the_store_that_it_came_from() {
    let store = Store::open_copy("migrations/format-1/operator/store").unwrap();
    let archive =
        Archive::open(&format!("file://{}/migrations/archive-1", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let [own, archived] = [Query::new(store.clone()), Query::from_archive(archive)].map(|query| {
        let histories = store
            .resources()
            .map(|(id, _)| query.history(&id.uid, &Criteria::new()).unwrap().unwrap().entries);
        let outages = query.outages(&Criteria::new()).unwrap();
        json!([Vec::from_iter(histories), past_of(&query), outages.coverage.skipped])
    });
    assert_eq!(archived, own);
}

#[test]
fn times_are_read_as_people_type_them_and_the_zone_is_named() {
    let bench = Bench::new();
    assert_has!(bench.rearm("outages").refused(1), "there is no archive there");
    bench.lead(&bench.store()).send(bench.now).unwrap();
    assert_has!(bench.rearm("outages thing/a").refused(2), "a KIND at most");
    let ask = |flag: &str, time: &str| {
        run(
            std::process::Command::new(PROGRAM).env("TZ", "CET-1CEST,M3.5.0,M10.5.0/3").args([
                "outages",
                "--archive",
                &bench.url(),
                flag,
                time,
            ]),
            "",
        )
    };
    for (flag, typed, read) in [
        ("--since", "2026-12-25", "2026-12-24T23:00:00Z, which is 2026-12-25 00:00 in CET"),
        ("--until", "2026-12-25", "2026-12-25T22:59:59Z"),
        ("--since", " 2026-12-25   03:00 ", "2026-12-25T02:00:00Z"),
        ("--since", "2026-12-25t03:00:00z", "2026-12-25T03:00:00Z"),
        ("--since", "2026-12-25 03:00 utc", "2026-12-25T03:00:00Z"),
        ("--since", "2026-12-25T03:00:00-05:00", "2026-12-25T08:00:00Z"),
        ("--since", "8H", "in CE"),
    ] {
        assert_has!(ask(flag, typed).ok(), read);
    }
    assert_has!(ask("--since", "2026-10-25 02:30").refused(2), "clocks changed");
    assert_has!(ask("--since", "25/12/2026").refused(2), "such as");
    assert_has!(bench.rearm("outages --since 1h --until 2h").refused(2), "after --until");
}

#[test]
fn an_address_is_read_as_people_type_it_and_a_bad_one_is_refused_without_being_shown() {
    assert_eq!(Archive::open(" FILE:///a//b/ ").unwrap().to_string(), "file:///a/b");
    for (url, advice) in [
        ("/var/archive", "file:///FOLDER"),
        ("file://archive", "three slashes"),
        ("ftp://a/b", "s3://BUCKET"),
        ("s3://key:hunter@b", "environment"),
        ("s3://", "s3://BUCKET"),
    ] {
        let error = Archive::open(url).unwrap_err().to_string();
        assert!(error.contains(advice) && !error.contains("hunter"), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded("archive", 24))]

    #[test]
    fn the_archive_answers_as_the_store_does_however_the_log_is_cut_into_segments(seed: u64) {
        use proptest::{strategy::ValueTree, test_runner::{RngSeed, TestRunner}};
        let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(seed), ..ProptestConfig::default() });
        let (mut bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(seed));
        let store = bench.store();
        let mut archiver = bench.lead(&store);
        ["a", "b"].iter().for_each(|name| bench.give(&store, name, Input::Generation(1)));
        for _ in 0..150 {
            let name = ["a", "b"][random.usize(..2)];
            let input = strategies::input(store.lifecycle(name).unwrap().attempts(), bench.now).new_tree(&mut runner).unwrap().current();
            bench.give(&store, name, input);
            bench.now += HOUR * u32::from(random.u8(..4) == 0) * 3;
            if random.u8(..12) == 0 {
                archiver.send(bench.now).unwrap();
            }
        }
        // So that both end at the same time.
        bench.give(&store, "last", Input::Generation(1));
        archiver.send(bench.now).unwrap();
        let [own, archived] = [Query::new(store), bench.query()].map(|query| {
            let all = Criteria::new().limit(1000);
            json!([past_of(&query), query.history("a", &all).unwrap().unwrap().entries, query.errors("b", &all).unwrap().unwrap().episodes])
        });
        prop_assert_eq!(archived, own);
    }
}
