//! `store verify|export|import|compact`. Progress goes to standard error, on a terminal only.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter},
    path::Path,
    time::Duration,
};

use crate::store::Store;
use anyhow::Context;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish};
use serde_json::json;

use super::{
    args::{Flags, StoreCommand},
    exit::Exit,
    streams,
};

/// Opens a copy of the store, because sled locks its folder and has no read-only mode.
fn open(folder: &Path) -> anyhow::Result<Store> {
    let spinner =
        ProgressBar::new_spinner().with_message("checking a copy").with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    Ok(Store::open_copy(folder)?)
}

pub fn run(flags: &Flags, command: &StoreCommand) -> anyhow::Result<Exit> {
    let folder = flags.store.as_deref().context("name the store's folder with --store DIR")?;
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    let progress = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let (data, text) = match command {
        StoreCommand::Verify => {
            let store = open(folder)?;
            // An export reads every event, which is the check.
            let events = store.export(io::sink(), progress)?;
            let resources = store.resources().count();
            let text = format!("whole: {events} events of {resources} resources");
            (json!({"events": events, "resources": resources}), text)
        }
        StoreCommand::Export { file: Some(file) } if file != Path::new("-") => {
            let store = open(folder)?;
            let out = File::create_new(file).with_context(|| format!("cannot create {}", file.display()))?;
            let events = store.export(BufWriter::new(out), progress)?;
            (json!({"events": events}), format!("exported {events} events"))
        }
        StoreCommand::Export { .. } => {
            // The export is the output, so no summary follows it.
            open(folder)?.export(BufWriter::new(streams::Raw), progress)?;
            return Ok(Exit::Done);
        }
        StoreCommand::Import { file } => {
            if let Some(file) = file
                && let Ok(metadata) = file.metadata()
            {
                bar.set_length(metadata.len());
            }
            let input = bar.wrap_read(streams::input(file.as_deref())?);
            let events = Store::import(folder, BufReader::new(input))?;
            (json!({"events": events}), format!("imported {events} events"))
        }
        StoreCommand::Compact => {
            let bytes = Store::compact(folder, progress)?;
            (json!({"bytes": bytes}), format!("compacted to {}", HumanBytes(bytes)))
        }
    };
    bar.finish_and_clear();
    flags.show(&data, || text + "\n")?;
    Ok(Exit::Done)
}
