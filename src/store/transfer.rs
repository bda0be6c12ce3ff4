//! A store as JSON Lines: a head line, a line for each event, and a line that counts them.

use std::{
    io::{self, BufRead, Read, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    ResourceId, Store, StoreError,
    codec::{Meta, Totals},
    folder::{self, Counter, Folder},
    format::CURRENT,
    index::Index,
    log::Log,
    migrate, open,
};
use crate::lifecycle::Record;

const VERSION: u32 = 1;
const MAX_LINE: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    kube_rearm_export: u32,
    store: String,
}

#[derive(Serialize, Deserialize)]
struct Line {
    resource: ResourceId,
    #[serde(flatten)]
    record: Record,
}

/// Without it, an export that was cut short would import as a shorter history.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tail {
    events: u64,
}

fn write_line(out: &mut impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.write_all(b"\n")
}

impl Store {
    /// Writes every event as JSON Lines, and gives their number. `progress` is told how many
    /// resources are done, and of how many.
    pub fn export(&self, mut out: impl Write, mut progress: impl FnMut(u64, u64)) -> Result<u64, StoreError> {
        write_line(&mut out, &Head { kube_rearm_export: VERSION, store: self.id().into() })?;
        let (mut events, total) = (0, self.resources().count() as u64);
        for ((id, _), done) in self.resources().zip(1..) {
            for record in self.records(&id.uid)? {
                write_line(&mut out, &Line { resource: ResourceId::clone(&id), record })?;
                events += 1;
            }
            progress(done, total);
        }
        write_line(&mut out, &Tail { events })?;
        out.flush()?;
        Ok(events)
    }

    /// Makes a store in `folder` from an export, and gives the number of events.
    ///
    /// A bad line, or one over 4 MiB, is refused by its number, and then nothing is imported.
    pub fn import(folder: impl AsRef<Path>, input: impl BufRead) -> Result<u64, StoreError> {
        let path = folder.as_ref();
        open::check_format(path)?;
        let mut folder = Folder::lock(path)?;
        if folder::holds_store(path) {
            return Err(StoreError::AlreadyExists(path.into()));
        }
        let mut import = Import::default();
        migrate::build(&folder, |log, totals| import.read(input, log, totals))?;
        folder.write_format(CURRENT)?;
        folder.write_counter(Counter::default())?;
        folder.swap()?;
        folder.write_counter(Counter { commits: 1, size: 0 })?;
        Ok(import.events)
    }
}

#[derive(Default)]
struct Import {
    index: Index,
    store: Option<String>,
    events: u64,
    ended: bool,
}

impl Import {
    fn read(&mut self, mut input: impl BufRead, log: &Log, totals: &mut Totals) -> Result<Meta, StoreError> {
        let (mut number, mut line) = (0, String::new());
        loop {
            number += 1;
            line.clear();
            let bad = |problem: String| {
                StoreError::BadLine(number, crate::text::one_line(&crate::text::cut(&problem, 300)))
            };
            match input
                .by_ref()
                .take(MAX_LINE)
                .read_line(&mut line)
                .map_err(|error| bad(error.to_string()))?
            {
                0 => {
                    let store = self.store.take().filter(|_| self.ended);
                    let short = || bad("the export ends early: its last line counts the events".into());
                    return store.map(open::new_meta).ok_or_else(short);
                }
                length if length as u64 == MAX_LINE => return Err(bad("it is over 4 MiB".into())),
                _ => log.fill(self.line(line.trim_start_matches('\u{feff}').trim()).map_err(bad)?, totals)?,
            }
        }
    }

    fn line(&mut self, text: &str) -> Result<Vec<super::codec::Entry>, String> {
        if text.is_empty() {
        } else if self.ended {
            return Err("it comes after the line that ends the export".into());
        } else if self.store.is_none() {
            let head: Head = serde_json::from_str(text).map_err(|_| "it is not the head of an export")?;
            if head.kube_rearm_export != VERSION || head.store.len() > 64 {
                return Err(format!("this release reads exports of version {VERSION}"));
            }
            self.store = Some(head.store);
        } else if let Ok(Tail { events }) = serde_json::from_str(text) {
            if events != self.events {
                return Err(format!("it counts {events} events, but {} came before it", self.events));
            }
            self.ended = true;
        } else {
            let without_place = |error: serde_json::Error| error.to_string().replace("line 1 ", "");
            let Line { resource, record } = serde_json::from_str(text).map_err(without_place)?;
            let (entries, head) =
                self.index.append(&resource, &[record]).map_err(|error| error.to_string())?;
            if *head.id != resource {
                return Err(format!("an earlier line gave this UID to {}", head.id));
            }
            self.events += 1;
            return Ok(entries);
        }
        Ok(Vec::new())
    }
}
