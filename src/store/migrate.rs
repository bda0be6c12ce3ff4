//! Rewrites a database to the next format.
//!
//! Each step builds a new database and swaps it in, so a crash leaves the format before it or the one after.

#[path = "../../migrations/steps.rs"]
mod steps;

pub(super) use steps::STEPS;
use steps::Step;

use super::{
    StoreError,
    codec::{self, Meta, Position, Totals},
    database::{Change, Database},
    error::catch_panic,
    folder::Folder,
    format::CURRENT,
};

const _: () = assert!(format_after(STEPS) == CURRENT, "each format needs a step to it");

/// The format that `steps` lead to, from format 1.
pub(super) const fn format_after(steps: &[Step]) -> u32 {
    steps.len() as u32 + 1
}

/// Brings `database` up to the last format, one step at a time.
pub(super) fn run(folder: &Folder, mut database: Database, steps: &[Step]) -> Result<Database, StoreError> {
    while let Some(meta) = database.meta()? {
        if meta.format > format_after(steps) {
            return Err(StoreError::NewerFormat(meta.format));
        }
        // The step from format N is at index N - 1, and the last format has none.
        let Some(step) = steps.get((meta.format as usize).wrapping_sub(1)) else { break };
        let next = Meta { format: meta.format + 1, ..meta };
        tracing::info!(format = next.format, "migrating the store");
        copy(folder, &database, &next, step)?;
        // Before the swap, so that an older release never opens what it cannot read.
        folder.write_format(next.format)?;
        drop(database);
        folder.swap()?;
        database = Database::open(&folder.database())?;
    }
    Ok(database)
}

/// Builds a replacement for `old`, with each payload passed through `step`.
fn copy(
    folder: &Folder,
    old: &Database,
    meta: &Meta,
    mut step: impl FnMut(u64, &[u8]) -> Result<Vec<u8>, StoreError>,
) -> Result<(), StoreError> {
    build_replacement(folder, |new, totals| {
        old.each(|Position { log, sequence }, payload| {
            new.fill(codec::split(log, sequence, &step(sequence, payload)?), totals)
        })?;
        Ok(meta.clone())
    })
}

/// Writes a whole, synced database that is ready to be swapped in, or leaves nothing behind.
///
/// `fill` writes the entries and gives the meta record, whose totals are then replaced by those of the entries.
pub(super) fn build_replacement(
    folder: &Folder,
    fill: impl FnOnce(&Database, &mut Totals) -> Result<Meta, StoreError>,
) -> Result<(), StoreError> {
    let built = catch_panic(|| {
        let new = Database::open(&folder.begin_swap()?)?;
        let mut totals = Totals::default();
        let meta = fill(&new, &mut totals)?;
        new.write(&Change::default(), &Meta { totals, ..meta })?;
        new.sync()
    });
    if built.is_err() {
        folder.discard_swap()?;
    }
    built
}

#[cfg(test)]
mod tests;
