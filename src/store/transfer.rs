//! A store as JSON Lines: a head line, a line for each event, and a line that counts them.
//!
//! The field names of [`Head`], [`Line`] and [`Tail`] are a stored format.

use std::{
    io::{self, BufRead, Read, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    ResourceId, Store, StoreError,
    codec::{Entry, Meta, Totals},
    database::Database,
    folder::{self, Counter, Folder},
    format::CURRENT,
    index::{Appended, Index},
    migrate, open,
};
use crate::{
    lifecycle::Record,
    text::{cut, one_line},
};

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

/// The last line. Without it, an export that was cut short would import as a shorter history.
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
        let total = self.resources().count() as u64;
        let mut events = 0;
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
        if folder::has_store(path) {
            return Err(StoreError::AlreadyExists(path.into()));
        }
        let mut import = Import::default();
        migrate::build_replacement(&folder, |database, totals| import.read(input, database, totals))?;
        folder.write_format(CURRENT)?;
        // A counter that an earlier store left here would be ahead of the new database, which reads as damage.
        folder.write_counter(Counter::default())?;
        folder.swap()?;
        folder.write_counter(Counter { commits: 1, size: 0 })?;
        Ok(import.events)
    }
}

/// An import, as far as it has read.
#[derive(Default)]
struct Import {
    /// The fold of the events so far, which refuses one that does not follow.
    index: Index,
    /// The store's id, once the head line has been read.
    store_id: Option<String>,
    events: u64,
    /// The tail line has been read.
    has_ended: bool,
}

impl Import {
    /// Fills `database` from an export, and gives its meta record.
    fn read(
        &mut self,
        mut input: impl BufRead,
        database: &Database,
        totals: &mut Totals,
    ) -> Result<Meta, StoreError> {
        let mut number = 0;
        let mut line = String::new();
        loop {
            number += 1;
            line.clear();
            let bad = |problem: String| StoreError::BadLine(number, one_line(&cut(&problem, 300)));
            let length =
                input.by_ref().take(MAX_LINE).read_line(&mut line).map_err(|error| bad(error.to_string()))?;
            if length == 0 {
                return match self.store_id.take() {
                    Some(id) if self.has_ended => Ok(open::new_meta(id)),
                    _ => Err(bad("the export ends early: its last line counts the events".into())),
                };
            }
            if length as u64 == MAX_LINE {
                return Err(bad("it is over 4 MiB".into()));
            }
            let without_byte_order_mark = line.trim_start_matches('\u{feff}');
            let entries = self.read_line(without_byte_order_mark.trim()).map_err(bad)?;
            database.fill(entries, totals)?;
        }
    }

    /// Gives the entries to store for one line, or what is wrong with it.
    fn read_line(&mut self, text: &str) -> Result<Vec<Entry>, String> {
        if text.is_empty() {
            return Ok(Vec::new());
        }
        if self.has_ended {
            return Err("it comes after the line that ends the export".into());
        }
        if self.store_id.is_none() {
            self.read_head(text)?;
            return Ok(Vec::new());
        }
        let Ok(Tail { events }) = serde_json::from_str(text) else { return self.read_event(text) };
        if events != self.events {
            return Err(format!("it counts {events} events, but {} came before it", self.events));
        }
        self.has_ended = true;
        Ok(Vec::new())
    }

    fn read_head(&mut self, text: &str) -> Result<(), String> {
        let head: Head = serde_json::from_str(text).map_err(|_| "it is not the head of an export")?;
        if head.kube_rearm_export != VERSION || head.store.len() > 64 {
            return Err(format!("this release reads exports of version {VERSION}"));
        }
        self.store_id = Some(head.store);
        Ok(())
    }

    fn read_event(&mut self, text: &str) -> Result<Vec<Entry>, String> {
        // serde sees one line at a time, so its own line number is always 1.
        let without_line_number = |error: serde_json::Error| error.to_string().replace("line 1 ", "");
        let Line { resource, record } = serde_json::from_str(text).map_err(without_line_number)?;
        let Appended { entries, head } =
            self.index.append(&resource, &[record]).map_err(|error| error.to_string())?;
        if *head.id != resource {
            return Err(format!("an earlier line gave this UID to {}", head.id));
        }
        self.events += 1;
        Ok(entries)
    }
}
