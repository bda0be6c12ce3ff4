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

/// About how many lines are gathered before they are put.
const SEGMENT_LINES: usize = 5000;
/// A question reads at most this many segments for each part that has no index yet.
const PART_SEGMENTS: usize = 256;
/// And about this many events.
const PART_EVENTS: usize = 50_000;

/// Sends a store's events, when it is told to. Retention waits for it from then on.
#[doc(hidden)]
pub struct Archiver {
    backlog: Backlog,
    parts: Parts,
    shard: String,
    /// The terms whose end the archive has not been told of. Only the last can still go on.
    terms: Vec<Term>,
    /// The store's ticket when all was last sent. None if a term has begun or ended since.
    sent_ticket: Option<u64>,
    /// When this term last sent a `Standing` line for each resource that is in trouble.
    standing_sent_at: Option<Timestamp>,
    /// How many lost events the archive has been told of.
    lost_reported: u64,
}

/// The parts that are being filled.
struct Parts {
    archive: Archive,
    store_id: String,
    /// By the day of their events.
    open: BTreeMap<Date, OpenPart>,
}

struct OpenPart {
    part: Part,
    began: Timestamp,
    index: Index,
    /// The number of the last segment that was tried. A put that failed may have landed, so its number is not
    /// used again.
    last_number: u32,
    /// How many puts succeeded.
    segments: usize,
    /// How many events they had.
    events: usize,
}

impl Parts {
    /// Puts `segment` into the open part of `day`. Gives the state at the end of each of its runs.
    fn put(
        &mut self,
        day: Date,
        segment: &Segment,
        now: Timestamp,
    ) -> Result<Vec<Arc<Lifecycle>>, ArchiveError> {
        let is_full = |open: &OpenPart| open.segments >= PART_SEGMENTS || open.events >= PART_EVENTS;
        self.close_where(|_, open| is_full(open) || elapsed(open.began, now) >= PART_LIFE)?;
        let open = self.open.entry(day).or_insert_with(|| OpenPart {
            part: Part::begin(day, &self.store_id, now),
            began: now,
            index: Index::default(),
            last_number: 0,
            segments: 0,
            events: 0,
        });
        open.last_number += 1;
        self.archive.bucket.put(open.part.segment(open.last_number), segment.encode()?)?;
        open.segments += 1;
        open.events += segment.runs.iter().map(|run| run.records.len()).sum::<usize>();
        Ok(open.index.add(open.last_number, segment)?)
    }

    /// Writes the index of each part that `is_due`, which then gets no more segments.
    fn close_where(&mut self, is_due: impl Fn(Date, &OpenPart) -> bool) -> Result<(), ArchiveError> {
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
            Parts { archive: archive.clone(), store_id: backlog.store_id().into(), open: BTreeMap::new() };
        let mut archiver = Self {
            backlog,
            parts,
            shard: shard.into(),
            terms: Vec::new(),
            sent_ticket: None,
            standing_sent_at: None,
            lost_reported: 0,
        };
        if archiver.backlog.is_new {
            archiver.add_term_for_earlier_history(store);
        }
        archiver
    }

    /// What a store has from before it had an archive counts as one term, so that a reader trusts that span too.
    fn add_term_for_earlier_history(&mut self, store: &Store) {
        let spans = store.resources().map(|(id, life)| {
            let since = store.whole_since(&id.uid).or(life.first_seen).unwrap_or(life.updated_at);
            since..life.updated_at
        });
        if let Some(all) = spans.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)) {
            self.lead(all.start);
            self.stand_by(all.end.max(all.start));
        }
    }

    /// This store's replica has begun to lead. Terms tell a reader which spans the archive has whole.
    pub fn lead(&mut self, now: Timestamp) {
        self.stand_by(now);
        debug_assert!(self.terms.iter().all(|term| term.ended), "only one term goes on at a time");
        let now = whole(now);
        self.terms.push(Term {
            store: self.parts.store_id.clone(),
            shard: self.shard.clone(),
            since: now,
            through: now,
            ended: false,
            lost: 0,
        });
        self.sent_ticket = None;
        self.standing_sent_at = None;
    }

    /// This store's replica has stopped leading.
    pub fn stand_by(&mut self, now: Timestamp) {
        if let Some(term) = self.terms.last_mut()
            && !term.ended
        {
            term.through = whole(now);
            term.ended = true;
            self.sent_ticket = None;
        }
    }

    /// Whether to repeat the troubles that go on. Only a leader does, since only its store is up to date.
    fn is_standing_due(&self, now: Timestamp) -> bool {
        let is_leading = self.terms.last().is_some_and(|term| !term.ended);
        is_leading && self.standing_sent_at.is_none_or(|last| elapsed(last, now) >= PART_LIFE)
    }

    /// Whether [`send`](Self::send) has anything to do.
    pub(crate) fn has_news(&self, now: Timestamp) -> bool {
        self.sent_ticket != Some(self.backlog.ticket()) || self.is_standing_due(now)
    }

    /// How many events retention has dropped before they were sent.
    #[cfg(feature = "operator")]
    pub(crate) fn lost(&self) -> u64 {
        self.lost_reported + self.backlog.lost()
    }

    /// Sends all that is not sent yet, and gives the number of events. It blocks. After an error
    /// nothing is lost, and the next call goes on from there.
    pub fn send(&mut self, now: Timestamp) -> Result<u64, ArchiveError> {
        if !self.has_news(now) {
            return Ok(0);
        }
        let sent = self.send_backlog(now);
        // After an error too, since some segments may have been put before it.
        if let Err(error) = self.backlog.save() {
            tracing::warn!(%error, "could not note what is archived, so a restart sends it again");
        }
        sent
    }

    fn send_backlog(&mut self, now: Timestamp) -> Result<u64, ArchiveError> {
        // Records are read from the disk, and the term is about to vouch for all that were appended.
        let ticket = self.backlog.settle()?;
        let lost = self.backlog.lost();
        let is_standing_due = self.is_standing_due(now);
        // A trouble may go on for days with no event, and a question about one night must find it.
        let standing =
            is_standing_due.then(|| self.backlog.standing().filter(|run| is_in_trouble(&run.before)));

        let mut events = 0;
        let mut batch = Vec::new();
        let mut batch_lines = 0;
        for run in self.backlog.unsent(SEGMENT_LINES).chain(standing.into_iter().flatten().map(Ok)) {
            let run = run?;
            events += run.records.len() as u64;
            // A run with no record is one `Standing` line.
            batch_lines += run.records.len().max(1);
            batch.push(run);
            if batch_lines >= SEGMENT_LINES {
                self.put(std::mem::take(&mut batch), Vec::new(), now)?;
                batch_lines = 0;
            }
        }
        self.put_with_terms(batch, lost, now)?;
        self.sent_ticket = Some(ticket);

        self.parts.close_where(|part_day, _| part_day < day(now))?;
        if is_standing_due {
            self.standing_sent_at = Some(now);
            // This is no error of sending: it needs the right to read, and only makes questions quicker.
            if let Err(error) = self.parts.archive.index_abandoned_parts(now) {
                tracing::info!(%error, "could not index the archive");
            }
        }
        Ok(events)
    }

    /// Puts the last of the unsent runs, with the terms that vouch for them and tell of `lost` events.
    fn put_with_terms(&mut self, runs: Vec<Run>, lost: u64, now: Timestamp) -> Result<(), ArchiveError> {
        // A copy, so that after a failed put the next try does not add `lost` twice.
        let mut terms = self.terms.clone();
        if let Some(last) = terms.last_mut() {
            if !last.ended {
                last.through = whole(now);
            }
            last.lost += lost;
        }
        self.put(runs, terms.clone(), now)?;
        // With no term to carry it, the loss waits for the next.
        if !terms.is_empty() {
            self.backlog.note_lost_reported(lost);
            self.lost_reported += lost;
        }
        terms.retain(|term| !term.ended);
        self.terms = terms;
        Ok(())
    }

    /// Puts one segment for each day that `runs` touch, and then marks them as sent.
    fn put(&mut self, runs: Vec<Run>, terms: Vec<Term>, now: Timestamp) -> Result<(), ArchiveError> {
        let today = day(now);
        let mut by_day = segments_by_day(runs, today)?;
        // A term vouches for what was sent before it, so its segment goes last, even after a later day's.
        let mut last = by_day.remove(&today).unwrap_or_default();
        last.terms = terms;
        let mut segments = Vec::from_iter(by_day);
        if !last.runs.is_empty() || !last.terms.is_empty() {
            segments.push((today, last));
        }

        let mut marks = Vec::new();
        for (day, segment) in segments {
            let end_states = self.parts.put(day, &segment, now)?;
            debug_assert_eq!(end_states.len(), segment.runs.len(), "each run has its end state");
            for (run, life) in segment.runs.into_iter().zip(end_states) {
                // A `Standing` line sends no record, and its state may be ahead of those that were sent.
                if !run.records.is_empty() {
                    marks.push((run.id, life));
                }
            }
        }
        // A mark says that all before it was sent, and the order of days need not be that of a log. So marks
        // wait for the last put, and a resource's highest is set last.
        marks.sort_by_key(|(_, life)| life.sequence);
        for (id, life) in marks {
            self.backlog.mark(&id.uid, life);
        }
        Ok(())
    }
}

/// Whether a resource exists, and is failing or waiting.
fn is_in_trouble(life: &Lifecycle) -> bool {
    life.closed.is_none() && life.trouble_marks().iter().any(Option::is_some)
}

/// Cuts runs where the day changes, and gathers each day's. A run with no record is of `today`.
fn segments_by_day(runs: Vec<Run>, today: Date) -> Result<BTreeMap<Date, Segment>, ArchiveError> {
    let count_of_first_day =
        |records: &[Record]| records.chunk_by(|a, b| day(a.at) == day(b.at)).next().map_or(0, <[_]>::len);
    let mut segments = BTreeMap::<Date, Segment>::new();
    for run in runs {
        let pieces = if run.records.is_empty() { vec![run] } else { run.split(count_of_first_day)? };
        for piece in pieces {
            let its_day = piece.records.first().map_or(today, |first| day(first.at));
            segments.entry(its_day).or_default().runs.push(piece);
        }
    }
    Ok(segments)
}

impl fmt::Debug for Archiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archiver").field("archive", &self.parts.archive).finish_non_exhaustive()
    }
}
