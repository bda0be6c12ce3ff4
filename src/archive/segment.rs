//! One file of events: gzip around JSON Lines. `docs/archive.md` describes each column.
//!
//! A line is an event, a `Standing` line for a run with no record, or a `Sent` line for a term. The first line
//! of a run carries the state before it, so a segment can be replayed without any other.

use std::{
    borrow::Cow,
    io::{self, BufWriter, Read, Write},
    sync::Arc,
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::layout::FORMAT;
use crate::{
    failure::Class,
    history::{ActionEvent, Term},
    lifecycle::{Lifecycle, Record, State},
    plan::{Outcome, Trigger, Verb},
    store::{ResourceId, Run, StoreError},
};

/// The most bytes that a file may unpack to.
const MAX_TEXT: u64 = 512 << 20;
/// The `event` of a line that repeats how a resource stands.
const STANDING: &str = "Standing";
/// The `event` of a line that carries a term.
const SENT: &str = "Sent";

#[derive(Default)]
pub(super) struct Segment {
    pub runs: Vec<Run>,
    pub terms: Vec<Term>,
}

/// A line as it is written. Its field names are a stored format, and [`Segment::decode`] counts on `format`
/// being the first.
///
/// Every line has every column, and none is nested, so that any SQL engine takes them as they are.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    format: u32,
    time: Timestamp,
    event: &'a str,
    api_group: Option<&'a str>,
    kind: Option<&'a str>,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
    uid: Option<&'a str>,
    sequence: Option<u64>,
    state: Option<State>,
    scope: Option<&'a str>,
    message: Option<Cow<'a, str>>,
    class: Option<Class>,
    code: Option<&'a str>,
    request_id: Option<&'a str>,
    fingerprint: Option<&'a str>,
    verb: Option<Verb>,
    target: Option<&'a str>,
    target_id: Option<&'a str>,
    trigger: Option<Trigger>,
    outcome: Option<Outcome>,
    data: Option<String>,
    prior: Option<String>,
}

/// A line as it is read: only the columns that the others are derived from.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    time: Timestamp,
    event: String,
    api_group: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    sequence: Option<u64>,
    data: Option<String>,
    prior: Option<String>,
}

/// What `write` writes, as gzip.
pub(super) fn pack(
    write: impl FnOnce(&mut BufWriter<GzEncoder<Vec<u8>>>) -> Result<(), StoreError>,
) -> Result<Vec<u8>, StoreError> {
    let mut out = BufWriter::with_capacity(64 << 10, GzEncoder::new(Vec::new(), Compression::fast()));
    write(&mut out)?;
    Ok(out.into_inner().map_err(io::Error::from)?.finish()?)
}

/// The text in a gzip file, or why it cannot be had. gzip's own length and checksum show any damage.
pub(super) fn unpack(bytes: &[u8]) -> Result<String, String> {
    let mut text = String::new();
    match MultiGzDecoder::new(bytes).take(MAX_TEXT).read_to_string(&mut text) {
        Ok(0) => Err("it is empty".into()),
        Ok(length) if length as u64 == MAX_TEXT => Err("it unpacks to over 512 MiB".into()),
        Ok(_) => Ok(text),
        Err(error) => Err(format!("it is damaged or cut short ({error})")),
    }
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

impl<'a> Row<'a> {
    /// The columns of a resource in the state `life`.
    fn about(id: &'a ResourceId, life: &'a Lifecycle) -> Self {
        Self {
            api_group: Some(&id.group),
            kind: Some(&id.kind),
            namespace: id.namespace.as_deref(),
            name: Some(&id.name),
            uid: Some(&id.uid),
            state: Some(life.state),
            scope: Some(&life.inputs.scope),
            ..Self::default()
        }
    }

    /// The line of a record, which led to the state `life`.
    fn event(id: &'a ResourceId, record: &'a Record, life: &'a Lifecycle) -> Self {
        let failure = record.event.failure();
        let action = record.event.action();
        let message = match failure {
            Some(cause) => Cow::from(&cause.message),
            None => Cow::from(record.event.to_string()),
        };
        Self {
            time: record.at,
            event: record.event.name(),
            sequence: Some(record.sequence),
            message: Some(message),
            class: failure.map(|cause| cause.class),
            code: failure.and_then(|cause| cause.code.as_deref()),
            request_id: failure.and_then(|cause| cause.request_id.as_deref()),
            fingerprint: failure.map(|cause| cause.fingerprint.as_str()),
            verb: action.map(|action| action.verb),
            target: action.map(|action| action.target.as_str()),
            target_id: action.and_then(|action| action.id.as_deref()),
            trigger: action.map(|action| action.trigger),
            outcome: record.event.outcome(),
            data: json(&record.event),
            ..Self::about(id, life)
        }
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, &Self { format: FORMAT, ..self })?;
        out.write_all(b"\n")
    }
}

fn write_run(run: &Run, out: &mut impl Write) -> Result<(), StoreError> {
    let Run { id, before, records } = run;
    // Only the first line takes this. At the start of a log there is no state to give.
    let mut prior = if before.sequence > 0 { json(before) } else { None };
    if records.is_empty() {
        Row { time: before.updated_at, event: STANDING, prior, ..Row::about(id, before) }.write(out)?;
        return Ok(());
    }
    let mut written = Ok(());
    run.replay(|record, life| {
        if written.is_ok() {
            written = Row { prior: prior.take(), ..Row::event(id, record, life) }.write(out);
        }
    })?;
    Ok(written?)
}

impl Segment {
    pub fn encode(&self) -> Result<Vec<u8>, StoreError> {
        pack(|out| {
            for run in &self.runs {
                write_run(run, out)?;
            }
            for term in &self.terms {
                Row { time: term.through, event: SENT, data: json(term), ..Row::default() }.write(out)?;
            }
            Ok(())
        })
    }

    /// Reads a segment, or says why it cannot be used. One bad line refuses all of it.
    ///
    /// With `needle`, a line that is no term and does not contain that text may be passed over unparsed. So the
    /// caller may get runs that it does not want, and must check them.
    pub fn decode(bytes: &[u8], needle: Option<&str>) -> Result<Self, String> {
        let segment = Self::decode_lines(bytes, needle)?;
        // A run that does not replay is refused here, so that no caller has to handle one.
        for run in &segment.runs {
            run.replay(|_, _| ()).map_err(|error| error.to_string())?;
        }
        Ok(segment)
    }

    /// Reads only the terms and the events about actions. The runs so lack events, and cannot be replayed.
    pub fn decode_actions(bytes: &[u8]) -> Result<Self, String> {
        Self::decode_lines(bytes, Some(r#""event":"Action"#))
    }

    /// The starts and the ends of actions, each log's in order.
    pub fn actions(&self) -> impl Iterator<Item = ActionEvent> {
        self.runs
            .iter()
            .flat_map(|run| run.records.iter().filter_map(|record| ActionEvent::of(&run.id, record)))
    }

    fn decode_lines(bytes: &[u8], needle: Option<&str>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let text = unpack(bytes)?;
        let usual_start = format!(r#"{{"format":{FORMAT},"#);
        let sent_column = format!(r#""event":"{SENT}""#);
        let is_wanted =
            |line: &str| needle.is_none_or(|needle| line.contains(needle) || line.contains(&sent_column));

        let mut segment = Self::default();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let refuse = |error: serde_json::Error| format!("line {number} is not understood ({error})");
            if line.starts_with(&usual_start) {
                if !is_wanted(line) {
                    continue;
                }
            } else {
                // This release did not write the line, so its text cannot be searched, and its format must be asked.
                let Format { format } = serde_json::from_str(line).map_err(refuse)?;
                if format != FORMAT {
                    return Err(format!("it has format {format}, and this release reads format {FORMAT}"));
                }
            }
            serde_json::from_str(line).and_then(|line| segment.add_line(line)).map_err(refuse)?;
        }
        Ok(segment)
    }

    fn add_line(&mut self, line: Line) -> serde_json::Result<()> {
        let data = line.data.unwrap_or_default();
        if line.event == SENT {
            self.terms.push(serde_json::from_str(&data)?);
            return Ok(());
        }
        let record = match line.sequence {
            Some(sequence) => Some(Record { sequence, at: line.time, event: serde_json::from_str(&data)? }),
            // A `Standing` line.
            None => None,
        };
        let uid = line.uid.unwrap_or_default();
        if let Some(run) = self.runs.last_mut() {
            let next_sequence = run.records.last().and_then(|last| last.sequence.checked_add(1));
            let continues_run = line.prior.is_none() && run.id.uid == uid && line.sequence == next_sequence;
            if continues_run {
                run.records.extend(record);
                return Ok(());
            }
        }
        let id = ResourceId {
            group: line.api_group.unwrap_or_default(),
            kind: line.kind.unwrap_or_default(),
            namespace: line.namespace,
            name: line.name.unwrap_or_default(),
            uid,
        };
        let before = match &line.prior {
            Some(prior) => serde_json::from_str(prior)?,
            None => Arc::default(),
        };
        self.runs.push(Run { id: Arc::new(id), before, records: Vec::from_iter(record) });
        Ok(())
    }
}
