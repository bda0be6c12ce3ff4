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

// For a maintainer: `archiver` takes events from the store and puts them as a `segment`, at a path from `layout`. Each
// folder of segments gets an `index`. `reader` finds the few files that a question needs. Both go through `bucket`, whose
// client `address` makes from the URL and the `settings`.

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
