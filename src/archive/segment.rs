//! One file of events: gzip around JSON Lines. `docs/archive.md` describes each column.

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
    history::Term,
    lifecycle::{Lifecycle, Record, State},
    plan::{Outcome, Trigger, Verb},
    store::{ResourceId, Run, StoreError},
};

const MAX_TEXT: u64 = 512 << 20;
const STANDING: &str = "Standing";
const SENT: &str = "Sent";

#[derive(Default)]
pub(super) struct Segment {
    pub runs: Vec<Run>,
    pub terms: Vec<Term>,
}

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

/// The columns that the others are derived from.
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

pub(super) fn pack(
    write: impl FnOnce(&mut BufWriter<GzEncoder<Vec<u8>>>) -> Result<(), StoreError>,
) -> Result<Vec<u8>, StoreError> {
    let mut out = BufWriter::with_capacity(64 << 10, GzEncoder::new(Vec::new(), Compression::fast()));
    write(&mut out)?;
    Ok(out.into_inner().map_err(io::Error::from)?.finish()?)
}

/// gzip's own length and checksum show any damage.
pub(super) fn unpack(bytes: &[u8]) -> Result<String, String> {
    let mut text = String::new();
    match MultiGzDecoder::new(bytes).take(MAX_TEXT).read_to_string(&mut text) {
        Ok(0) => Err("it is empty".into()),
        Ok(length) if length as u64 == MAX_TEXT => Err("it unpacks to over 512 MiB".into()),
        Ok(_) => Ok(text),
        Err(error) => Err(format!("it is damaged or cut short ({error})")),
    }
}

fn text(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

impl<'a> Row<'a> {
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

    fn event(id: &'a ResourceId, record: &'a Record, life: &'a Lifecycle) -> Self {
        let failure = record.event.failure();
        let action = record.event.action();
        Self {
            time: record.at,
            event: record.event.name(),
            sequence: Some(record.sequence),
            message: Some(
                failure.map_or_else(|| record.event.to_string().into(), |cause| Cow::from(&cause.message)),
            ),
            class: failure.map(|cause| cause.class),
            code: failure.and_then(|cause| cause.code.as_deref()),
            request_id: failure.and_then(|cause| cause.request_id.as_deref()),
            fingerprint: failure.map(|cause| cause.fingerprint.as_str()),
            verb: action.map(|action| action.verb),
            target: action.map(|action| action.target.as_str()),
            target_id: action.and_then(|action| action.id.as_deref()),
            trigger: action.map(|action| action.trigger),
            outcome: record.event.outcome(),
            data: text(&record.event),
            ..Self::about(id, life)
        }
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, &Self { format: FORMAT, ..self })?;
        out.write_all(b"\n")
    }
}

impl Segment {
    pub fn encode(&self) -> Result<Vec<u8>, StoreError> {
        pack(|out| {
            for run @ Run { id, before, records } in &self.runs {
                let (mut prior, mut written) =
                    (Some(before).filter(|life| life.sequence > 0).and_then(text), Ok(()));
                if records.is_empty() {
                    Row {
                        time: before.updated_at,
                        event: STANDING,
                        prior: prior.take(),
                        ..Row::about(id, before)
                    }
                    .write(out)?;
                }
                run.replay(|record, life| {
                    if written.is_ok() {
                        written = Row { prior: prior.take(), ..Row::event(id, record, life) }.write(out);
                    }
                })?;
                written?;
            }
            let sent =
                |term: &Term| Row { time: term.through, event: SENT, data: text(term), ..Row::default() };
            Ok(self.terms.iter().try_for_each(|term| sent(term).write(out))?)
        })
    }

    /// With `word`, only the runs whose lines hold it. It is all read, or none of it.
    pub fn decode(bytes: &[u8], word: Option<&str>) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let (mut segment, text, own) = (Self::default(), unpack(bytes)?, format!(r#"{{"format":{FORMAT},"#));
        let sent = format!(r#""event":"{SENT}""#);
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let refuse = |error: serde_json::Error| format!("line {number} is not understood ({error})");
            if !line.starts_with(&own) {
                let Format { format } = serde_json::from_str(line).map_err(refuse)?;
                if format != FORMAT {
                    return Err(format!("it has format {format}, and this release reads format {FORMAT}"));
                }
            } else if word.is_some_and(|word| !line.contains(word) && !line.contains(&sent)) {
                continue;
            }
            serde_json::from_str(line).and_then(|line| segment.take(line)).map_err(refuse)?;
        }
        segment
            .runs
            .iter()
            .try_for_each(|run| run.replay(|_, _| ()).map(drop))
            .map_err(|error| error.to_string())?;
        Ok(segment)
    }

    fn take(&mut self, line: Line) -> serde_json::Result<()> {
        let data = line.data.unwrap_or_default();
        if line.event == SENT {
            self.terms.push(serde_json::from_str(&data)?);
            return Ok(());
        }
        let [group, kind, name, uid] =
            [line.api_group, line.kind, line.name, line.uid].map(Option::unwrap_or_default);
        let record = line
            .sequence
            .map(|sequence| {
                serde_json::from_str(&data).map(|event| Record { sequence, at: line.time, event })
            })
            .transpose()?;
        let follows = |run: &&mut Run| {
            run.id.uid == uid
                && run.records.last().and_then(|last| last.sequence.checked_add(1)) == line.sequence
        };
        match self.runs.last_mut().filter(|run| line.prior.is_none() && follows(run)) {
            Some(run) => run.records.extend(record),
            None => self.runs.push(Run {
                id: Arc::new(ResourceId { group, kind, namespace: line.namespace, name, uid }),
                before: line.prior.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default(),
                records: Vec::from_iter(record),
            }),
        }
        Ok(())
    }
}
