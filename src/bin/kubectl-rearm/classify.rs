//! `classify`: what the library makes of recorded replies.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use kube_rearm::{Failure, Redactor};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    args::{Flags, Format},
    exit::Exit,
    output::{describe, escaped, print, safe, table},
};

const MAX_LINE: u64 = 128 << 20;

#[derive(Deserialize)]
struct Reply {
    status: Value,
    #[serde(default)]
    headers: Option<BTreeMap<String, Value>>,
    /// The text of the body, or JSON in its place.
    #[serde(default)]
    body: Value,
}

/// A file, or standard input.
pub fn input(file: Option<&Path>) -> anyhow::Result<Box<dyn Read>> {
    Ok(match file.filter(|file| *file != Path::new("-")) {
        Some(file) => Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?),
        None => Box::new(io::stdin()),
    })
}

fn text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn read(line: &str) -> anyhow::Result<Failure> {
    let reply: Reply = serde_json::from_str(line)
        .map_err(|error| anyhow::anyhow!(error.to_string().replace("line 1 ", "")))?;
    let status = text(reply.status);
    let status: StatusCode =
        status.trim().parse().ok().with_context(|| format!("{status:.20} is not an HTTP status"))?;
    let mut headers = HeaderMap::new();
    for (name, value) in reply.headers.unwrap_or_default() {
        let bad = || format!("the header {name:.40} is not valid");
        let value = text(value.get(0).cloned().unwrap_or(value));
        let value = HeaderValue::try_from(value.trim()).with_context(bad)?;
        headers.try_insert(HeaderName::try_from(name.trim()).with_context(bad)?, value)?;
    }
    Ok(Failure::from_reply(status, &headers, text(reply.body)))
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
        let line = String::from_utf8_lossy(&bytes);
        let failure = match line.trim_start_matches('\u{feff}').trim() {
            "" => continue,
            line => read(line),
        };
        let Ok(failure) =
            failure.inspect_err(|error| eprintln!("error: line {number}: {:.200}", describe(error)))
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
