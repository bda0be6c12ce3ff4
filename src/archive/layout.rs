//! Where each file is. `docs/archive.md` describes it, and it is a stored format.

use std::time::Duration;

use jiff::{Timestamp, civil::Date, tz::Offset};
use object_store::path::Path;

use crate::lifecycle::time::HOUR;

/// The `format` column of each line.
pub(super) const FORMAT: u32 = 1;
/// The top folder. A new format gets a new one.
pub(super) const VERSION: &str = "v1";
/// A part gets no more segments after this long, so another replica can index what was left open.
pub(super) const PART_LIFE: Duration = HOUR.saturating_mul(6);

/// A folder of segments, which one index describes.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub day: Date,
    /// The store's id, as a path can have it.
    pub store: String,
    /// When the part was begun, in seconds, and a random number.
    pub name: String,
}

/// The day of `time`, in UTC.
pub(super) fn day(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// The folder that has a folder for each day.
pub(super) fn events() -> Path {
    Path::from_iter([VERSION, "events"])
}

/// The value in a folder's name, such as `day=2030-01-01`.
pub(super) fn value<'a>(folder: &'a Path, key: &str) -> Option<&'a str> {
    folder.filename()?.strip_prefix(key)?.strip_prefix('=')
}

impl Part {
    pub fn begin(day: Date, store: &str, now: Timestamp) -> Self {
        // An import can give a store any id.
        let store = store.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Self { day, store, name: format!("{}-{:08x}", now.as_second(), fastrand::u32(..)) }
    }

    /// When the part was begun. None if its name is not one that [`Self::begin`] makes.
    pub fn began(&self) -> Option<Timestamp> {
        let (seconds, _random) = self.name.rsplit_once('-')?;
        Timestamp::from_second(seconds.parse().ok()?).ok()
    }

    fn path(&self, tree: &str, last: &str) -> Path {
        Path::from_iter([VERSION, tree, &format!("day={}", self.day), &format!("store={}", self.store), last])
    }

    pub fn folder(&self) -> Path {
        self.path("events", &format!("part={}", self.name))
    }

    pub fn segment(&self, number: u32) -> Path {
        self.folder().join(format!("{number:06}.jsonl.gz"))
    }

    pub fn index(&self, extension: &str) -> Path {
        self.path("index", &format!("{}.{extension}", self.name))
    }
}

pub(super) fn segment_number(path: &Path) -> Option<u32> {
    path.filename()?.strip_suffix(".jsonl.gz")?.parse().ok()
}

/// The id of the store that sent a segment.
pub(super) fn store_of(segment: &Path) -> String {
    segment
        .parts()
        .find_map(|part| Some(part.as_ref().strip_prefix("store=")?.to_owned()))
        .unwrap_or_default()
}

/// The day of a file or folder, if it is within one.
pub(super) fn day_of(path: &Path) -> Option<Date> {
    path.parts().find_map(|part| part.as_ref().strip_prefix("day=")?.parse().ok())
}
