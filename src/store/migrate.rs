//! Rewrites a log to the next format.

#[path = "../../migrations/steps.rs"]
mod steps;

pub(super) use steps::STEPS;
use steps::Step;

use super::{
    StoreError,
    codec::{self, Meta, Totals},
    folder::Folder,
    format::CURRENT,
    log::{Change, Log},
};

const _: () = assert!(format_after(STEPS) == CURRENT, "each format needs a step to it");

pub(super) const fn format_after(steps: &[Step]) -> u32 {
    steps.len() as u32 + 1
}

/// Brings `log` up to the last format, one step at a time. Each step is atomic.
pub(super) fn run(folder: &Folder, mut log: Log, steps: &[Step]) -> Result<Log, StoreError> {
    while let Some(meta) = log.meta()? {
        if meta.format > format_after(steps) {
            return Err(StoreError::NewerFormat(meta.format));
        }
        let Some(step) = steps.get((meta.format as usize).wrapping_sub(1)) else { break };
        let next = Meta { format: meta.format + 1, ..meta };
        tracing::info!(format = next.format, "migrating the store");
        copy(folder, &log, &next, step)?;
        // First, so that an older release never opens what it cannot read.
        folder.write_format(next.format)?;
        drop(log);
        folder.swap()?;
        log = Log::open(&folder.log())?;
    }
    Ok(log)
}

/// Writes a whole, synced replacement for `log`, ready to be swapped in.
fn copy(
    folder: &Folder,
    log: &Log,
    meta: &Meta,
    mut step: impl FnMut(u64, &[u8]) -> Result<Vec<u8>, StoreError>,
) -> Result<(), StoreError> {
    build(folder, |new, totals| {
        log.each(|number, sequence, payload| {
            new.fill(codec::split(number, sequence, &step(sequence, payload)?), totals)
        })?;
        Ok(meta.clone())
    })
}

/// Writes a replacement with `fill`, or leaves nothing behind.
pub(super) fn build(
    folder: &Folder,
    fill: impl FnOnce(&Log, &mut Totals) -> Result<Meta, StoreError>,
) -> Result<(), StoreError> {
    let built = super::error::contained(|| {
        let (new, mut totals) = (Log::open(&folder.begin_swap()?)?, Totals::default());
        let meta = fill(&new, &mut totals)?;
        new.write(&Change::default(), &Meta { totals, ..meta })?;
        new.sync()
    });
    built.or_else(|error| {
        folder.discard_swap()?;
        Err(error)
    })
}

#[cfg(test)]
mod tests;
