//! `classify`: what the library makes of recorded replies.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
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
    streams::{self, print, say},
};

const MAX_LINE: u64 = 128 << 20;
const MAX_HEADERS: usize = 1 << 20;

/// The fields of a JSON object. They stay raw, since a decoded tree takes many times the memory of its text.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// A string's text, nothing for a null, or any other JSON as it stands.
fn text(value: &RawValue) -> String {
    match serde_json::from_str::<Option<String>>(value.get()) {
        Ok(string) => string.unwrap_or_default(),
        Err(_) => value.get().into(),
    }
}

fn fields(json: &str) -> anyhow::Result<Fields<'_>> {
    // serde sees one line, and its "line 1" would contradict the line's number in the file.
    serde_json::from_str(json).map_err(|error| anyhow::anyhow!(error.to_string().replace("line 1 ", "")))
}

fn headers(given: &RawValue) -> anyhow::Result<HeaderMap> {
    ensure!(given.get().len() <= MAX_HEADERS, "the headers are over 1 MiB");
    let mut headers = HeaderMap::new();
    for (name, value) in fields(given.get()).context("the headers are no object of names and values")? {
        let invalid = || format!("the header {name:.40} is not valid");
        // A header may be recorded as a list of values, and then the first is used.
        let list = serde_json::from_str::<Vec<&RawValue>>(value.get()).unwrap_or_default();
        let first = list.first().copied().unwrap_or(value);
        let value = HeaderValue::try_from(text(first).trim()).with_context(invalid)?;
        headers.try_insert(HeaderName::try_from(name.trim()).with_context(invalid)?, value)?;
    }
    Ok(headers)
}

/// The failure that one line of input records.
fn read(line: &str) -> anyhow::Result<Failure> {
    // A lone brace is the first line of pretty-printed JSON.
    ensure!(
        line.starts_with('{') && line != "{",
        "it takes one JSON object on each line, as `jq -c '.[]'` makes of an array"
    );
    let mut known = Fields::new();
    let mut first_unknown = None;
    for (name, value) in fields(line)?.into_iter().filter(|(_, value)| value.get() != "null") {
        let key = name.trim().to_lowercase();
        if ["status", "headers", "body", "text"].contains(&&*key) {
            ensure!(known.insert(key, value).is_none(), "it has {name:?} twice, in two spellings");
        } else {
            first_unknown.get_or_insert(name);
        }
    }

    let body = known.get("body");
    if let Some(given) = known.get("text") {
        let has_reply = known.contains_key("status") || body.is_some();
        ensure!(!has_reply, "it has a text and a reply: give one, with a reply's text as its body");
        return Ok(Failure::from_text(text(given)));
    }
    let Some(status) = known.get("status") else {
        bail!("it needs a status, or a text for an error with no reply");
    };
    // The unknown key may be the body under another name.
    if body.is_none()
        && let Some(key) = first_unknown
    {
        say!("warning: a line has no body, and its key {:.40} is not read", format!("{key:?}"));
    }
    let status = text(status);
    let Ok(status) = status.trim().parse::<StatusCode>() else { bail!("{status:.20} is not an HTTP status") };
    let headers = match known.get("headers") {
        Some(given) => headers(given)?,
        None => HeaderMap::new(),
    };
    Ok(Failure::from_reply(status, &headers, body.map(|body| text(body)).unwrap_or_default()))
}

/// A line as text, without the byte order mark and the no-break spaces that editors and web pages add.
fn normalise(bytes: &[u8]) -> String {
    let line = String::from_utf8_lossy(bytes).replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
    line.trim_start_matches('\u{feff}').trim().into()
}

pub fn run(flags: &Flags, file: Option<&Path>) -> anyhow::Result<Exit> {
    let mut input = BufReader::new(streams::input(file)?);
    let redactor = Redactor::default();
    let mut rows = Vec::new();
    let mut unreadable = 0;
    let mut bytes = Vec::new();
    for number in 1_u64.. {
        bytes.clear();
        let length = input.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes)?;
        if length == 0 {
            break;
        }
        ensure!((length as u64) < MAX_LINE, "line {number}: it is over 128 MiB");
        let line = normalise(&bytes);
        if line.is_empty() {
            continue;
        }
        let failure = match read(&line) {
            Ok(failure) => failure,
            Err(error) => {
                say!("error: line {number}: {:.200}", describe(&error));
                unreadable += 1;
                continue;
            }
        };

        let code = failure.code().map(|code| redactor.redact(code));
        let request_id = failure.request_id().map(|id| redactor.redact(id));
        let message = safe(redactor.redact(failure.message()));
        let retry_after = failure.retry_after(jiff::Timestamp::now()).map(|delay| delay.as_secs_f64());
        let data = json!({
            "line": number, "class": failure.class(), "code": code, "message": message,
            "requestId": request_id, "retryAfterSeconds": retry_after,
        });
        // Data is printed as each line is read, and a table needs all its rows first.
        match flags.output {
            Some(Format::Json) => print(&(escaped(&data.to_string()) + "\n"))?,
            // Lists of one item, printed one after another, are one YAML list.
            Some(Format::Yaml) => flags.show(&[data], String::new)?,
            _ => rows.push(vec![
                number.to_string(),
                failure.class().to_string(),
                flags.brief(code.as_deref().unwrap_or("-"), 32),
                flags.brief(message, 70),
            ]),
        }
    }
    if !rows.is_empty() {
        print(&table(&["LINE", "CLASS", "CODE", "MESSAGE"], rows))?;
    }
    ensure!(unreadable == 0, "{unreadable} of the lines could not be read");
    Ok(Exit::Done)
}
