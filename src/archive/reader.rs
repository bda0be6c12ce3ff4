//! Finding and reading the few files that a question needs.
//!
//! Each question goes down the same way: from days to parts, then to each part's index, and last to segments.
//! A file that cannot be used is named in the [`Findings`] and skipped. Only a failed listing or a time-out fails
//! the whole question.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fmt,
    ops::RangeInclusive,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{Timestamp, ToSpan, civil::Date};
use object_store::path::Path;
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{
    ArchiveError,
    action_index::ActionIndex,
    address,
    bucket::{Bucket, FileRead, Listing},
    index::{self, ACTIONS, FAILURE_SPANS, Index, NAMES, Names},
    layout::{self, PART_LIFE, Part, VERSION},
    segment::Segment,
};
use crate::{
    history::{Elsewhere, FailureSpans, Findings, LooseEnds, NewestActions, Wanted},
    lifecycle::{Lifecycle, time::elapsed},
    store::{ResourceId, Run},
    text::clean,
};

/// After a failed question, others fail at once for this long, so that a page does not wait each time.
const FAIL_FAST: Duration = Duration::from_secs(10);
/// How many days back a replica searches for parts that were left without an index.
const INDEX_DAYS: i32 = 7;
/// How many segments of actions are read side by side, before it is asked whether more are needed.
const ACTION_SEGMENTS_AT_ONCE: usize = 16;

/// An archive. Clones share one client.
#[derive(Clone)]
pub struct Archive {
    pub(super) url: Arc<str>,
    pub(super) bucket: Arc<Bucket>,
    /// When a question last failed, and why.
    last_failure: Arc<Mutex<Option<(Instant, String)>>>,
}

/// The reading that one question does.
struct Reader<'a> {
    bucket: &'a Bucket,
    findings: &'a mut Findings,
    /// Days before this one are seldom written to, so their listings may be kept. [`Self::days`] sets it.
    first_recent_day: Date,
}

impl Archive {
    /// The one at `s3://BUCKET/PATH`, `gs://BUCKET/PATH`, `az://CONTAINER/PATH` or `file:///FOLDER`.
    /// Credentials come from the provider's usual environment variables, or from the same with
    /// `REARM_ARCHIVE_` before them. It makes no call yet.
    pub fn open(url: &str) -> Result<Self, ArchiveError> {
        let url = address::parse(url)?;
        let bucket = Arc::new(Bucket::new(address::connect(&url)?)?);
        Ok(Self { url: url.as_str().into(), bucket, last_failure: Arc::default() })
    }

    fn ask<T>(
        &self,
        findings: &mut Findings,
        question: impl FnOnce(Reader<'_>) -> Result<T, ArchiveError>,
    ) -> Result<T, String> {
        if let Some((at, why)) = &*self.last_failure.lock()
            && at.elapsed() < FAIL_FAST
        {
            return Err(why.clone());
        }
        question(Reader::new(&self.bucket, findings)).map_err(|error| {
            let why = format!("the archive at {self} cannot be read: {error}");
            *self.last_failure.lock() = Some((Instant::now(), why.clone()));
            why
        })
    }

    /// Indexes the parts that a replica left open when it stopped.
    pub(super) fn index_abandoned_parts(&self, now: Timestamp) -> Result<(), ArchiveError> {
        let mut findings = Findings::default();
        let mut reader = Reader::new(&self.bucket, &mut findings);
        for part in reader.abandoned_parts(now)? {
            if let Some(index) = reader.build_index(&part)? {
                index.put(&self.bucket, &part)?;
            }
        }
        Ok(())
    }
}

/// The steps that questions share.
impl<'a> Reader<'a> {
    fn new(bucket: &'a Bucket, findings: &'a mut Findings) -> Self {
        Self { bucket, findings, first_recent_day: Date::MIN }
    }

    fn skip(&mut self, path: &Path, why: &str) {
        self.findings.skipped.push(clean(&format!("{path}: {why}"), 1024));
    }

    fn list(&self, folders: Vec<Path>) -> Result<Vec<Listing>, ArchiveError> {
        self.bucket
            .list(folders, |folder| layout::day_of(folder).is_some_and(|day| day < self.first_recent_day))
    }

    /// The folder of each day.
    fn days(&mut self) -> Result<BTreeMap<Date, Path>, ArchiveError> {
        // The top is listed too, to tell of the folders of other formats.
        let listings = self.list(vec![Path::default(), layout::events()])?;
        let mut days = BTreeMap::<Date, Path>::new();
        for folder in listings.into_iter().flat_map(|listing| listing.folders) {
            if folder.filename().is_some_and(is_other_version) {
                self.skip(&folder, "it has a newer format than this release reads");
            }
            if let Some(day) = layout::value(&folder, "day").and_then(|day| day.parse().ok()) {
                days.insert(day, folder);
            }
        }
        self.first_recent_day =
            days.keys().next_back().map_or(Date::MIN, |last| last.saturating_sub(1.day()));
        self.findings.is_empty = days.is_empty() && self.findings.skipped.is_empty();
        Ok(days)
    }

    /// The parts of every store on the `wanted` days.
    fn parts(
        &self,
        days: &BTreeMap<Date, Path>,
        wanted: RangeInclusive<Date>,
    ) -> Result<Vec<Part>, ArchiveError> {
        // Each level is listed in one go, so that its calls run side by side.
        let days = Vec::from_iter(days.iter().filter(|(day, _)| wanted.contains(day)));
        let day_listings = self.list(days.iter().map(|&(_, folder)| folder.clone()).collect())?;
        let mut stores = Vec::new();
        for ((&day, _), listing) in days.into_iter().zip(day_listings) {
            stores.extend(listing.folders.into_iter().map(|folder| (day, folder)));
        }

        let store_listings = self.list(stores.iter().map(|(_, folder)| folder.clone()).collect())?;
        let mut parts = Vec::new();
        for ((day, store_folder), listing) in stores.into_iter().zip(store_listings) {
            let Some(store) = layout::value(&store_folder, "store") else { continue };
            let names = listing.folders.iter().filter_map(|folder| layout::value(folder, "part"));
            parts.extend(names.map(|name| Part { day, store: store.into(), name: name.into() }));
        }
        Ok(parts)
    }

    /// Hands `visit` the body of each part's index file with this extension. Gives the parts that have none to use.
    fn read_indexes<T: DeserializeOwned>(
        &mut self,
        parts: Vec<Part>,
        extension: &str,
        mut visit: impl FnMut(&Part, T),
    ) -> Result<Vec<Part>, ArchiveError> {
        let by_path: BTreeMap<_, _> = parts.into_iter().map(|part| (part.index(extension), part)).collect();
        let reads = self.bucket.read(&Vec::from_iter(by_path.keys().cloned()), |path, bytes| {
            let (terms, body) = index::decode(bytes)?;
            for term in terms {
                self.findings.terms.add(term);
            }
            self.findings.has_day(layout::day_of(path));
            if let Some(part) = by_path.get(path) {
                visit(part, body);
            }
            Ok(())
        })?;
        let mut unindexed = Vec::new();
        for ((path, part), read) in by_path.into_iter().zip(reads) {
            match read {
                FileRead::Done => {}
                // This is no fault: a part has no index while it is open.
                FileRead::Missing => unindexed.push(part),
                FileRead::Failed(why) => {
                    self.skip(&path, &format!("{why}, so its segments were read in its place"));
                    unindexed.push(part);
                }
            }
        }
        Ok(unindexed)
    }

    /// The path of every segment in these parts.
    fn segment_paths(&self, parts: &[Part]) -> Result<Vec<Path>, ArchiveError> {
        let listings = self.list(parts.iter().map(Part::folder).collect())?;
        Ok(listings.into_iter().flat_map(|listing| listing.files).collect())
    }

    /// Hands `visit` each segment that can be read.
    fn read_segments(
        &mut self,
        paths: &[Path],
        decode: impl Fn(&[u8]) -> Result<Segment, String>,
        mut visit: impl FnMut(&Path, Segment),
    ) -> Result<(), ArchiveError> {
        let reads = self.bucket.read(paths, |path, bytes| {
            let segment = decode(bytes)?;
            for term in &segment.terms {
                self.findings.terms.add(term.clone());
            }
            self.findings.has_day(layout::day_of(path));
            visit(path, segment);
            Ok(())
        })?;
        for (path, read) in paths.iter().zip(reads) {
            match read {
                FileRead::Done => {}
                FileRead::Missing => self.skip(path, "it is missing"),
                FileRead::Failed(why) => self.skip(path, &why),
            }
        }
        Ok(())
    }
}

/// The days from the last one before `since` to the one after `until`.
fn days_around(days: &BTreeMap<Date, Path>, since: Timestamp, until: Timestamp) -> RangeInclusive<Date> {
    let day_before = days.range(..layout::day(since)).next_back();
    day_before.map_or(Date::MIN, |(day, _)| *day)..=layout::day(until).saturating_add(1.day())
}

fn whole_segment(bytes: &[u8]) -> Result<Segment, String> {
    Segment::decode(bytes, None)
}

/// Whether a folder has a name like `v2`, and is not this release's.
fn is_other_version(name: &str) -> bool {
    name != VERSION && name.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Indexing what others have left.
impl Reader<'_> {
    /// The recent parts that nobody adds to, and that lack any file of their index.
    fn abandoned_parts(&mut self, now: Timestamp) -> Result<Vec<Part>, ArchiveError> {
        let days = self.days()?;
        let first_day = layout::day(now).saturating_sub(INDEX_DAYS.days());
        let mut parts = self.parts(&days, first_day..=Date::MAX)?;
        // An index would hide any segment that came after it, so this waits well past a part's life.
        parts.retain(|part| part.began().is_some_and(|began| elapsed(began, now) > 2 * PART_LIFE));
        let mut abandoned = Vec::new();
        for extension in [NAMES, FAILURE_SPANS, ACTIONS] {
            abandoned.extend(self.read_indexes(parts.clone(), extension, |_, _: IgnoredAny| ())?);
            parts.retain(|part| abandoned.iter().all(|other| other.folder() != part.folder()));
        }
        Ok(abandoned)
    }

    /// A part's index, from its segments. None unless all could be read, since an index would hide the others.
    fn build_index(&mut self, part: &Part) -> Result<Option<Index>, ArchiveError> {
        let skipped_before = self.findings.skipped.len();
        let mut index = Index::default();
        let mut all_added = true;
        let paths = self.segment_paths(std::slice::from_ref(part))?;
        self.read_segments(&paths, whole_segment, |path, segment| {
            all_added &=
                layout::segment_number(path).is_some_and(|number| index.add(number, &segment).is_ok());
        })?;
        let none_skipped = self.findings.skipped.len() == skipped_before;
        Ok((all_added && none_skipped).then_some(index))
    }
}

/// The questions of [`Elsewhere`].
impl Reader<'_> {
    /// One resource's runs, each with the id of the store that it came from.
    fn runs(mut self, wanted: Wanted<'_>) -> Result<Vec<(String, Run)>, ArchiveError> {
        let days = self.days()?;
        let parts = self.parts(&days, Date::MIN..=Date::MAX)?;
        let mut paths = Vec::new();
        let unindexed = self.read_indexes(parts, NAMES, |part, names: Names| {
            paths.extend(names.segments(wanted).into_iter().map(|number| part.segment(number)));
        })?;
        paths.extend(self.segment_paths(&unindexed)?);

        let (column, value) = match wanted {
            Wanted::Name(name) => ("name", name),
            Wanted::Uid(uid) => ("uid", uid),
        };
        let needle = format!(r#""{column}":{}"#, serde_json::json!(value));
        let is_wanted = |run: &Run| !run.records.is_empty() && (run.id.name == value || run.id.uid == value);
        let mut runs = Vec::new();
        self.read_segments(
            &paths,
            |bytes| Segment::decode(bytes, Some(&needle)),
            |path, segment| {
                let store = layout::store_of(path);
                runs.extend(segment.runs.into_iter().filter(is_wanted).map(|run| (store.clone(), run)));
            },
        )?;
        Ok(runs)
    }

    /// Hands `visit` the state at the end of each run since about `since`.
    fn states(
        mut self,
        since: Timestamp,
        visit: &mut dyn FnMut(&Arc<ResourceId>, &Lifecycle),
    ) -> Result<(), ArchiveError> {
        let days = self.days()?;
        // A part that began the day before can reach into this one.
        let first_day = layout::day(since).saturating_sub(1.day());
        let parts = self.parts(&days, first_day..=Date::MAX)?;
        let paths = self.segment_paths(&parts)?;
        self.read_segments(&paths, whole_segment, |_, segment| {
            for run in &segment.runs {
                // Decoding has replayed each run, so none fails here.
                if let Ok(life) = run.replay(|_, _| ()) {
                    visit(&run.id, &life);
                }
            }
        })
    }

    /// Adds at least the failure spans that overlap `since` to `until`.
    fn failure_spans(
        mut self,
        since: Timestamp,
        until: Timestamp,
        into: &mut FailureSpans,
    ) -> Result<(), ArchiveError> {
        let days = self.days()?;
        // Each day names every trouble that goes on, so the days around the span are enough.
        let around = days_around(&days, since, until);
        self.add_failure_spans(self.parts(&days, around.clone())?, into)?;
        self.note_older_days(&days, *around.start());

        let mut last = *around.end();
        // Later days are read only to learn how the spans that are still open ended.
        while let Some(&next) = days.keys().find(|day| **day > last)
            && into.any_open(until)
        {
            self.add_failure_spans(self.parts(&days, next..=next)?, into)?;
            last = next;
        }
        Ok(())
    }

    /// Notes whether the archive reaches back past `first`, which is the oldest day that was read.
    fn note_older_days(&mut self, days: &BTreeMap<Date, Path>, first: Date) {
        let has_older_days = days.range(..first).next().is_some();
        // In a folder, a day whose files have expired may still be listed. If the first day had no file to
        // read, the older ones are taken to have none either.
        self.findings.is_cut = has_older_days && self.findings.first_day == Some(first);
    }

    /// Adds the actions that have ended, reading the newest segments first, and no more than are needed.
    fn actions(mut self, into: &mut NewestActions<'_>) -> Result<LooseEnds, ArchiveError> {
        let days = self.days()?;
        let around = days_around(&days, into.filter.since, into.filter.until);
        let mut loose_ends = LooseEnds::default();
        let mut wanted = Vec::new();
        let unindexed =
            self.read_indexes(self.parts(&days, around.clone())?, ACTIONS, |part, index: ActionIndex| {
                loose_ends.merge(index.loose_ends);
                let segments = index.segments.iter().filter(|ended| ended.may_meet(&into.filter));
                wanted.extend(segments.map(|ended| (ended.newest, part.segment(ended.segment))));
            })?;
        for part in &unindexed {
            let mut paths = self.segment_paths(std::slice::from_ref(part))?;
            // A listing need not be in order, and an action's start must come before its end.
            paths.sort();
            let mut of_part = LooseEnds::default();
            self.read_segments(&paths, Segment::decode_actions, |_, segment| {
                segment.actions().for_each(|event| of_part.follow(&event));
                into.add_ended(segment.actions());
            })?;
            loose_ends.merge(of_part);
        }
        self.note_older_days(&days, *around.start());

        wanted.sort_by_key(|(newest, _)| Reverse(*newest));
        for batch in wanted.chunks(ACTION_SEGMENTS_AT_ONCE) {
            let needed = batch.iter().filter(|(newest, _)| into.could_take(*newest));
            let paths = Vec::from_iter(needed.map(|(_, path)| path.clone()));
            if paths.is_empty() {
                break;
            }
            self.read_segments(&paths, Segment::decode_actions, |_, segment| {
                into.add_ended(segment.actions())
            })?;
        }
        Ok(loose_ends)
    }

    fn add_failure_spans(&mut self, parts: Vec<Part>, into: &mut FailureSpans) -> Result<(), ArchiveError> {
        let unindexed =
            self.read_indexes(parts, FAILURE_SPANS, |part, spans| into.merge(spans, &part.store))?;
        let paths = self.segment_paths(&unindexed)?;
        self.read_segments(&paths, whole_segment, |path, segment| {
            let mut spans = FailureSpans::default();
            for run in &segment.runs {
                // Decoding has replayed each run, so none fails here.
                spans.add(run).ok();
            }
            into.merge(spans, &layout::store_of(path));
        })
    }
}

impl Elsewhere for Archive {
    fn runs(&self, wanted: Wanted<'_>, findings: &mut Findings) -> Result<Vec<(String, Run)>, String> {
        self.ask(findings, |reader| reader.runs(wanted))
    }

    fn states(
        &self,
        since: Timestamp,
        take: &mut dyn FnMut(&Arc<ResourceId>, &Lifecycle),
        findings: &mut Findings,
    ) -> Result<(), String> {
        self.ask(findings, |reader| reader.states(since, take))
    }

    fn actions(&self, into: &mut NewestActions<'_>, findings: &mut Findings) -> Result<LooseEnds, String> {
        self.ask(findings, |reader| reader.actions(into))
    }

    fn failure_spans(
        &self,
        since: Timestamp,
        until: Timestamp,
        into: &mut FailureSpans,
        findings: &mut Findings,
    ) -> Result<(), String> {
        self.ask(findings, |reader| reader.failure_spans(since, until, into))
    }
}

/// Its URL.
impl fmt::Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Archive").field(&self.url).finish()
    }
}
