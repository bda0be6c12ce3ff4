//! History in a bucket or a folder, where it outlives every pod.
//!
//! An operator that has `REARM_ARCHIVE` sends and reads by itself. Use this module to ask an archive
//! with no cluster, or to fill one from a [`Store`](crate::store::Store) of your own.
//!
//! ```
//! use kube_rearm::archive::{Archive, Archiver};
//! use kube_rearm::query::{Criteria, Query};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (url, store) = (format!("file://{}/a", folder.path().display()), kube_rearm::store::Store::open(folder.path().join("s"))?);
//! let (archive, now) = (Archive::open(&url)?, kube_rearm::jiff::Timestamp::now());
//! let mut archiver = Archiver::new(&archive, &store, "my-shard");
//! archiver.lead(now);
//! archiver.send(now)?;
//! assert!(Query::from_archive(archive).outages(&Criteria::new())?.items.is_empty());
//! # Ok(()) }
//! ```

// For a maintainer. The archive's words, from the smallest:
//
// - A *run* is some records of one resource that follow one another, with the state before them.
// - A *term* is a replica's time as the leader. It vouches that all of its store's events in that time were sent.
// - A *segment* is one file of runs and terms. It never changes.
// - A *part* is a folder of segments, of one store and one day. Once it is closed, it gets an *index*.
//
// On the way out, `archiver` takes the unsent runs from the store's backlog, `segment` encodes them, and `layout`
// names the path. Only after the put are they marked as sent, so a crash sends an event twice rather than not at
// all. On the way back, `reader` lists the parts, asks each `index` which segments it needs, and decodes those.
// Both go through `bucket`, whose client `address` makes from the URL and the `settings`.
//
// Start with `Archiver::send_backlog`, and then `Reader::runs`.

mod action_index;
mod address;
mod archiver;
mod bucket;
mod error;
mod index;
mod layout;
mod reader;
mod segment;
mod settings;

pub use archiver::Archiver;
pub use error::ArchiveError;
pub use reader::Archive;
