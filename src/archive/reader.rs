//! Finding and reading the few files that a question needs.

use std::{
    collections::BTreeMap,
    fmt,
    ops::RangeInclusive,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{Timestamp, ToSpan, civil::Date};
use object_store::path::Path;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{
    ArchiveError, address,
    bucket::{Bucket, Listing},
    index::{self, FAILURE_SPANS, Index, NAMES, Names},
    layout::{self, PART_LIFE, Part, VERSION},
    segment::Segment,
};
use crate::{
    history::{Elsewhere, FailureSpans, Findings, Wanted},
    lifecycle::{Lifecycle, time::elapsed},
    store::{ResourceId, Run},
    text::clean,
};

/// After a failed read, others fail at once for this long, so that a page does not wait each time.
const REST: Duration = Duration::from_secs(10);
/// How many days back a replica looks for parts that were left without an index.
const TIDY_DAYS: i32 = 7;

/// An archive. Clones share one client.
#[derive(Clone)]
pub struct Archive {
    pub(super) url: Arc<str>,
    pub(super) bucket: Arc<Bucket>,
    last_failure: Arc<Mutex<Option<(Instant, String)>>>,
}

/// One question's look into the archive.
struct Reader<'a> {
    bucket: &'a Bucket,
    findings: &'a mut Findings,
    /// Days before this one are seldom written to.
    recent: Date,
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
        if let Some((_, why)) = self.last_failure.lock().clone().filter(|(at, _)| at.elapsed() < REST) {
            return Err(why);
        }
        question(Reader { bucket: &self.bucket, findings, recent: Date::MIN }).map_err(|error| {
            let why = format!("the archive at {self} cannot be read: {error}");
            *self.last_failure.lock() = Some((Instant::now(), why.clone()));
            why
        })
    }

    /// Indexes the parts that a replica left open when it stopped.
    pub(super) fn tidy(&self, now: Timestamp) -> Result<(), ArchiveError> {
        let mut reader =
            Reader { bucket: &self.bucket, findings: &mut Findings::default(), recent: Date::MIN };
        let recent = reader.days()?.split_off(&layout::day(now).saturating_sub(TIDY_DAYS.days()));
        let mut parts = reader.parts(&recent, Date::MIN..=Date::MAX)?;
        parts.retain(|part| part.began().is_some_and(|began| elapsed(began, now) > 2 * PART_LIFE));
        let mut lacking = reader.indexes(parts.clone(), NAMES, |_, _: Names| ())?;
        parts.retain(|part| lacking.iter().all(|other| other.folder() != part.folder()));
        lacking.extend(reader.indexes(parts, FAILURE_SPANS, |_, _: FailureSpans| ())?);
        for part in lacking {
            let (mut index, mut is_whole, before) = (Index::default(), true, reader.findings.skipped.len());
            let files = reader.files(vec![part.clone()])?;
            reader.segments(&files, None, |path, segment| {
                is_whole &=
                    layout::segment_number(path).is_some_and(|number| index.add(number, &segment).is_ok());
            })?;
            if is_whole && reader.findings.skipped.len() == before {
                index.put(&self.bucket, &part)?;
            }
        }
        Ok(())
    }
}

impl Reader<'_> {
    fn skip(&mut self, path: &Path, why: &str) {
        self.findings.skipped.push(clean(&format!("{path}: {why}"), 1024));
    }

    fn list(&self, folders: Vec<Path>) -> Result<Vec<Listing>, ArchiveError> {
        self.bucket.list(folders, |folder| layout::day_of(folder).is_some_and(|day| day < self.recent))
    }

    /// The folder of each day.
    fn days(&mut self) -> Result<BTreeMap<Date, Path>, ArchiveError> {
        let mut days = BTreeMap::<Date, Path>::new();
        for folder in
            self.list(vec![Path::default(), layout::events()])?.into_iter().flat_map(|found| found.folders)
        {
            let is_version =
                |name: &str| name.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
            if folder.filename().is_some_and(|name| is_version(name) && name != VERSION) {
                self.skip(&folder, "it has a newer format than this release reads");
            }
            days.extend(
                layout::value(&folder, "day")
                    .and_then(|day| day.parse().ok())
                    .map(|day| (day, folder.clone())),
            );
        }
        self.recent = days.keys().next_back().map_or(Date::MIN, |last| last.saturating_sub(1.day()));
        self.findings.is_empty = days.is_empty() && self.findings.skipped.is_empty();
        Ok(days)
    }

    fn parts(
        &self,
        days: &BTreeMap<Date, Path>,
        wanted: RangeInclusive<Date>,
    ) -> Result<Vec<Part>, ArchiveError> {
        let (days, folders): (Vec<Date>, _) = days
            .iter()
            .filter(|(day, _)| wanted.contains(day))
            .map(|(day, folder)| (*day, folder.clone()))
            .unzip();
        let stores = days
            .into_iter()
            .zip(self.list(folders)?)
            .flat_map(|(day, found)| found.folders.into_iter().map(move |store| (day, store)));
        let stores = Vec::from_iter(stores);
        let mut parts = Vec::new();
        for ((day, store), found) in
            stores.iter().zip(self.list(stores.iter().map(|(_, store)| store.clone()).collect())?)
        {
            let part = |folder| {
                Some(Part {
                    day: *day,
                    store: layout::value(store, "store")?.into(),
                    name: layout::value(folder, "part")?.into(),
                })
            };
            parts.extend(found.folders.iter().filter_map(part));
        }
        Ok(parts)
    }

    /// Hands over each part's index, and gives the parts that have none to use.
    fn indexes<T: DeserializeOwned>(
        &mut self,
        parts: Vec<Part>,
        extension: &str,
        mut take: impl FnMut(&Part, T),
    ) -> Result<Vec<Part>, ArchiveError> {
        let by_path: BTreeMap<_, _> = parts.into_iter().map(|part| (part.index(extension), part)).collect();
        let read = self.bucket.read(&Vec::from_iter(by_path.keys().cloned()), |path, bytes| {
            let (terms, body) = index::decode(bytes)?;
            terms.into_iter().for_each(|term| self.findings.terms.add(term));
            self.findings.has_day(layout::day_of(path));
            Ok(by_path.get(path).map(|part| take(part, body)))
        })?;
        let mut bare = Vec::new();
        for ((path, part), read) in by_path.into_iter().zip(read) {
            match read {
                Some(Ok(_)) => continue,
                Some(Err(why)) => self.skip(&path, &format!("{why}, so its segments were read in its place")),
                None => {}
            }
            bare.push(part);
        }
        Ok(bare)
    }

    fn files(&self, parts: Vec<Part>) -> Result<Vec<Path>, ArchiveError> {
        Ok(self
            .list(parts.iter().map(Part::folder).collect())?
            .into_iter()
            .flat_map(|found| found.files)
            .collect())
    }

    fn segments(
        &mut self,
        paths: &[Path],
        word: Option<&str>,
        mut take: impl FnMut(&Path, Segment),
    ) -> Result<(), ArchiveError> {
        let read = self.bucket.read(paths, |path, bytes| {
            let segment = Segment::decode(bytes, word)?;
            segment.terms.iter().for_each(|term| self.findings.terms.add(term.clone()));
            self.findings.has_day(layout::day_of(path));
            take(path, segment);
            Ok(())
        })?;
        for (path, read) in paths.iter().zip(read) {
            if let Err(why) = read.unwrap_or(Err("it is missing".into())) {
                self.skip(path, &why);
            }
        }
        Ok(())
    }

    fn runs(mut self, wanted: Wanted<'_>) -> Result<Vec<(String, Run)>, ArchiveError> {
        let (days, mut paths, mut runs) = (self.days()?, Vec::new(), Vec::new());
        let bare = self.indexes(self.parts(&days, Date::MIN..=Date::MAX)?, NAMES, |part, names: Names| {
            paths.extend(names.segments(wanted).into_iter().map(|number| part.segment(number)));
        })?;
        paths.extend(self.files(bare)?);
        let (column, value) = match wanted {
            Wanted::Name(name) => ("name", name),
            Wanted::Uid(uid) => ("uid", uid),
        };
        self.segments(
            &paths,
            Some(&format!(r#""{column}":{}"#, serde_json::json!(value))),
            |path, segment| {
                let store = layout::store_of(path);
                let is_wanted = |run: &Run| {
                    !run.records.is_empty() && [&run.id.name, &run.id.uid].iter().any(|own| *own == value)
                };
                runs.extend(segment.runs.into_iter().filter(is_wanted).map(|run| (store.clone(), run)));
            },
        )?;
        Ok(runs)
    }

    fn states(
        mut self,
        since: Timestamp,
        take: &mut dyn FnMut(&Arc<ResourceId>, &Lifecycle),
    ) -> Result<(), ArchiveError> {
        let days = self.days()?;
        // A part that began the day before can reach into this one.
        let files = self.files(self.parts(&days, layout::day(since).saturating_sub(1.day())..=Date::MAX)?)?;
        self.segments(&files, None, |_, segment| {
            for run in &segment.runs {
                // Decoding has replayed each run, so none fails here.
                run.replay(|_, _| ()).iter().for_each(|life| take(&run.id, life));
            }
        })
    }

    fn failure_spans_of(&mut self, parts: Vec<Part>, into: &mut FailureSpans) -> Result<(), ArchiveError> {
        let bare =
            self.indexes(parts, FAILURE_SPANS, |part, failure_spans| into.merge(failure_spans, &part.store))?;
        self.segments(&self.files(bare)?, None, |path, segment| {
            let mut failure_spans = FailureSpans::default();
            // Decoding has replayed each run, so none fails here.
            segment.runs.iter().for_each(|run| drop(failure_spans.add(run)));
            into.merge(failure_spans, &layout::store_of(path));
        })
    }

    /// Each day names every trouble that goes on, so those around the span are enough.
    fn failure_spans(
        mut self,
        since: Timestamp,
        until: Timestamp,
        into: &mut FailureSpans,
    ) -> Result<(), ArchiveError> {
        let (days, mut last) = (self.days()?, layout::day(until).saturating_add(1.day()));
        let earlier = days.range(..layout::day(since)).next_back();
        let first = earlier.map_or(Date::MIN, |(day, _)| *day);
        self.failure_spans_of(self.parts(&days, first..=last)?, into)?;
        // In a folder, a day whose files have expired may still be listed.
        self.findings.is_cut = days.range(..first).next().is_some() && self.findings.first_day == Some(first);
        while let Some(&next) = days.keys().find(|day| **day > last).filter(|_| into.any_open(until)) {
            self.failure_spans_of(self.parts(&days, next..=next)?, into)?;
            last = next;
        }
        Ok(())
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
