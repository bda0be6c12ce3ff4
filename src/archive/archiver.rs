//! Copies a store's events to the archive.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::{Timestamp, civil::Date};

use super::{
    Archive, ArchiveError,
    index::Index,
    layout::{PART_LIFE, Part, day},
    segment::Segment,
};
use crate::{
    history::Term,
    lifecycle::{
        Lifecycle, Record,
        time::{elapsed, whole},
    },
    store::{Backlog, Run, Store},
};

const SEGMENT_EVENTS: usize = 5000;
/// A question reads at most this many segments for each part that has no index yet.
const PART_SEGMENTS: usize = 256;

/// Sends a store's events, when it is told to. Retention waits for it from then on.
pub struct Archiver {
    backlog: Backlog,
    parts: Parts,
    shard: String,
    /// Those that the archive has not had the last word on.
    terms: Vec<Term>,
    /// The store's ticket when all was last sent, unless a term has begun or ended since.
    sent: Option<u64>,
    last_census: Option<Timestamp>,
    lost: u64,
}

/// The parts that are being filled, by the day of their events.
struct Parts {
    archive: Archive,
    store: String,
    open: BTreeMap<Date, OpenPart>,
}

struct OpenPart {
    part: Part,
    began: Timestamp,
    index: Index,
    /// A put that failed may have landed, so its number is not used again.
    tries: u32,
    segments: usize,
}

impl Parts {
    /// Gives the state at the end of each run.
    fn put(
        &mut self,
        day: Date,
        segment: &Segment,
        now: Timestamp,
    ) -> Result<Vec<Arc<Lifecycle>>, ArchiveError> {
        self.seal(|_, open| open.segments >= PART_SEGMENTS || elapsed(open.began, now) >= PART_LIFE)?;
        let open = self.open.entry(day).or_insert_with(|| OpenPart {
            part: Part::begin(day, &self.store, now),
            began: now,
            index: Index::default(),
            tries: 0,
            segments: 0,
        });
        open.tries += 1;
        self.archive.bucket.put(open.part.segment(open.tries), segment.encode()?)?;
        open.segments += 1;
        Ok(open.index.add(open.tries, segment)?)
    }

    fn seal(&mut self, is_due: impl Fn(Date, &OpenPart) -> bool) -> Result<(), ArchiveError> {
        while let Some((&day, open)) = self.open.iter().find(|(day, open)| is_due(**day, open)) {
            if open.segments > 0 {
                open.index.put(&self.archive.bucket, &open.part)?;
            }
            self.open.remove(&day);
        }
        Ok(())
    }
}

impl Archiver {
    /// Goes on from where this store last sent to this archive. Replicas that take over from each
    /// other give the same `shard`.
    pub fn new(archive: &Archive, store: &Store, shard: &str) -> Self {
        let backlog = store.backlog(&archive.url);
        let parts =
            Parts { archive: archive.clone(), store: backlog.store_id().into(), open: BTreeMap::new() };
        let mut archiver = Self {
            backlog,
            parts,
            shard: shard.into(),
            terms: Vec::new(),
            sent: None,
            last_census: None,
            lost: 0,
        };
        // What it holds from before it had an archive counts as one term.
        let spans = store.resources().filter(|_| archiver.backlog.is_new).map(|(id, life)| {
            (
                store.whole_since(&id.uid).or(life.recent.first_seen).unwrap_or(life.updated_at),
                life.updated_at,
            )
        });
        if let Some((since, through)) = spans.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))) {
            archiver.lead(since);
            archiver.stand_by(through.max(since));
        }
        archiver
    }

    /// This store's replica has begun to lead. Terms tell a reader which spans the archive has whole.
    pub fn lead(&mut self, now: Timestamp) {
        self.stand_by(now);
        let (store, shard, now) = (self.parts.store.clone(), self.shard.clone(), whole(now));
        self.terms.push(Term { store, shard, since: now, through: now, ended: false, lost: 0 });
        (self.sent, self.last_census) = (None, None);
    }

    /// It has stopped leading.
    pub fn stand_by(&mut self, now: Timestamp) {
        if let Some(term) = self.terms.last_mut().filter(|term| !term.ended) {
            (term.through, term.ended, self.sent) = (whole(now), true, None);
        }
    }

    fn is_census_due(&self, now: Timestamp) -> bool {
        self.terms.last().is_some_and(|term| !term.ended)
            && self.last_census.is_none_or(|last| elapsed(last, now) >= PART_LIFE)
    }

    pub(crate) fn has_news(&self, now: Timestamp) -> bool {
        self.sent != Some(self.backlog.ticket()) || self.is_census_due(now)
    }

    /// How many events retention has dropped before they were sent.
    #[cfg(feature = "operator")]
    pub(crate) fn lost(&self) -> u64 {
        self.lost + self.backlog.lost()
    }

    /// Sends all that is not sent yet, and gives the number of events. It blocks. After an error
    /// nothing is lost, and the next call goes on from there.
    pub fn send(&mut self, now: Timestamp) -> Result<u64, ArchiveError> {
        if !self.has_news(now) {
            return Ok(0);
        }
        let sent = self.drain(now);
        if let Err(error) = self.backlog.save() {
            tracing::warn!(%error, "could not note what is archived, so a restart sends it again");
        }
        sent
    }

    fn drain(&mut self, now: Timestamp) -> Result<u64, ArchiveError> {
        let (ticket, lost, is_census) =
            (self.backlog.settle()?, self.backlog.lost(), self.is_census_due(now));
        // A trouble may go on for days with no event, and a question about one night must find it.
        let troubled = self
            .backlog
            .standing()
            .filter(|run| run.before.closed.is_none() && run.before.trouble_marks() != [None; 4]);
        let census = is_census.then_some(troubled).into_iter().flatten();
        let (mut batch, mut size, mut events) = (Vec::new(), 0, 0);
        for run in self.backlog.unsent(SEGMENT_EVENTS).chain(census.map(Ok)) {
            let run = run?;
            (size, events) = (size + run.records.len().max(1), events + run.records.len() as u64);
            batch.push(run);
            if size >= SEGMENT_EVENTS {
                self.put(std::mem::take(&mut batch), Vec::new(), now)?;
                size = 0;
            }
        }
        let mut terms = self.terms.clone();
        if let Some(last) = terms.last_mut() {
            last.through = if last.ended { last.through } else { whole(now) };
            last.lost += lost;
        }
        self.put(batch, terms.clone(), now)?;
        if !terms.is_empty() {
            self.backlog.confess(lost);
            self.lost += lost;
        }
        terms.retain(|term| !term.ended);
        (self.terms, self.sent) = (terms, Some(ticket));
        self.parts.seal(|own, _| own < day(now))?;
        if is_census {
            self.last_census = Some(now);
            // It needs the right to read, and only makes questions quicker.
            self.parts
                .archive
                .tidy(now)
                .unwrap_or_else(|error| tracing::info!(%error, "could not index the archive"));
        }
        Ok(events)
    }

    fn put(&mut self, runs: Vec<Run>, terms: Vec<Term>, now: Timestamp) -> Result<(), ArchiveError> {
        let (mut days, mut ends) = (BTreeMap::<Date, Segment>::new(), Vec::new());
        let one_day =
            |records: &[Record]| records.chunk_by(|a, b| day(a.at) == day(b.at)).next().map_or(0, <[_]>::len);
        for run in runs {
            for run in if run.records.is_empty() { vec![run] } else { run.split(one_day)? } {
                days.entry(day(run.records.first().map_or(now, |first| first.at)))
                    .or_default()
                    .runs
                    .push(run);
            }
        }
        // A term vouches for what was sent before it, so it goes last.
        let mut last = days.remove(&day(now)).unwrap_or_default();
        last.terms = terms;
        let is_needed = !last.runs.is_empty() || !last.terms.is_empty();
        for (day, segment) in days.into_iter().chain(is_needed.then_some((day(now), last))) {
            let lives = self.parts.put(day, &segment, now)?;
            ends.extend(
                segment
                    .runs
                    .into_iter()
                    .zip(lives)
                    .filter(|(run, _)| !run.records.is_empty())
                    .map(|(run, life)| (run.id, life)),
            );
        }
        ends.sort_by_key(|(_, life)| life.sequence);
        ends.into_iter().for_each(|(id, life)| self.backlog.mark(&id.uid, life));
        Ok(())
    }
}

impl fmt::Debug for Archiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archiver").field("archive", &self.parts.archive).finish_non_exhaustive()
    }
}
