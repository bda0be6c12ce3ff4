//! `classify`: what the library makes of recorded replies.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use crate::{Failure, Redactor};
use anyhow::{Context, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::{json, value::RawValue};

use super::{
    args::{Flags, Format},
    exit::Exit,
    output::{describe, escaped, safe, table},
    streams::{print, say},
};

const MAX_LINE: u64 = 128 << 20;
const MAX_HEADERS: usize = 1 << 20;

/// Raw, since a tree takes many times the memory of its text.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// A file, or standard input.
pub fn input(file: Option<&Path>) -> anyhow::Result<Box<dyn Read>> {
    Ok(match file.filter(|file| *file != Path::new("-")) {
        Some(file) => Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?),
        None => Box::new(io::stdin()),
    })
}

/// A string's text, or any other JSON as it stands.
fn text(value: &RawValue) -> String {
    serde_json::from_str::<Option<String>>(value.get())
        .map_or_else(|_| value.get().into(), Option::unwrap_or_default)
}

fn fields(json: &str) -> anyhow::Result<Fields<'_>> {
    serde_json::from_str(json).map_err(|error| anyhow::anyhow!(error.to_string().replace("line 1 ", "")))
}

fn headers(given: &RawValue) -> anyhow::Result<HeaderMap> {
    ensure!(given.get().len() <= MAX_HEADERS, "the headers are over 1 MiB");
    let mut headers = HeaderMap::new();
    for (name, value) in fields(given.get()).context("the headers are no object of names and values")? {
        let bad = || format!("the header {name:.40} is not valid");
        let first =
            serde_json::from_str::<Vec<&RawValue>>(value.get()).ok().and_then(|all| all.first().copied());
        let value = HeaderValue::try_from(text(first.unwrap_or(value)).trim()).with_context(bad)?;
        headers.try_insert(HeaderName::try_from(name.trim()).with_context(bad)?, value)?;
    }
    Ok(headers)
}

fn read(line: &str) -> anyhow::Result<Failure> {
    ensure!(
        line.starts_with('{') && line != "{",
        "it takes one JSON object on each line, as `jq -c '.[]'` makes of an array"
    );
    let (mut known, mut other) = (Fields::new(), None);
    for (name, value) in fields(line)?.into_iter().filter(|(_, value)| value.get() != "null") {
        let key = name.trim().to_lowercase();
        if ["status", "headers", "body", "text"].contains(&&*key) {
            ensure!(known.insert(key, value).is_none(), "it has {name:?} twice, in two spellings");
        } else {
            other.get_or_insert(name);
        }
    }
    let status = match (known.get("status"), known.get("text"), known.get("body")) {
        (None, Some(given), None) => return Ok(Failure::from_text(text(given))),
        (_, Some(_), _) => bail!("it has a text and a reply: give one, with a reply's text as its body"),
        (None, ..) => bail!("it needs a status, or a text for an error with no reply"),
        (Some(status), _, body) => {
            if let (None, Some(other)) = (body, other) {
                say!("warning: a line has no body, and its key {:.40} is not read", format!("{other:?}"));
            }
            text(status)
        }
    };
    let status: StatusCode =
        status.trim().parse().ok().with_context(|| format!("{status:.20} is not an HTTP status"))?;
    let headers = known.get("headers").map(|given| headers(given)).transpose()?.unwrap_or_default();
    Ok(Failure::from_reply(status, &headers, known.get("body").map(|body| text(body)).unwrap_or_default()))
}

pub fn run(flags: &Flags, file: Option<&Path>) -> anyhow::Result<Exit> {
    let (mut input, redactor) = (BufReader::new(input(file)?), Redactor::default());
    let (mut rows, mut bad, mut bytes) = (Vec::new(), 0, Vec::new());
    for number in 1_u64.. {
        bytes.clear();
        match input.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes)? {
            0 => break,
            length => ensure!((length as u64) < MAX_LINE, "line {number}: it is over 128 MiB"),
        }
        let line = String::from_utf8_lossy(&bytes).replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
        let failure = match line.trim_start_matches('\u{feff}').trim() {
            "" => continue,
            line => read(line),
        };
        let Ok(failure) = failure.inspect_err(|error| say!("error: line {number}: {:.200}", describe(error)))
        else {
            bad += 1;
            continue;
        };
        let (code, id) =
            (failure.code().map(|c| redactor.redact(c)), failure.request_id().map(|id| redactor.redact(id)));
        let message = safe(redactor.redact(failure.message()));
        let hint = failure.retry_after(jiff::Timestamp::now()).map(|hint| hint.as_secs_f64());
        let data = json!({"line": number, "class": failure.class(), "code": code, "message": message, "requestId": id, "retryAfterSeconds": hint});
        match flags.output {
            Some(Format::Json) => print(&(escaped(&data.to_string()) + "\n"))?,
            Some(Format::Yaml) => flags.show(&[data], String::new)?,
            _ => {
                let code = flags.brief(code.as_deref().unwrap_or("-"), 32);
                rows.push(vec![
                    number.to_string(),
                    failure.class().to_string(),
                    code,
                    flags.brief(message, 70),
                ]);
            }
        }
    }
    if !rows.is_empty() {
        print(&table(&["LINE", "CLASS", "CODE", "MESSAGE"], rows))?;
    }
    if bad > 0 {
        bail!("{bad} of the lines could not be read");
    }
    Ok(Exit::Done)
}
