//! Blocking calls to object storage. They run on a thread of their own, so any thread may make them,
//! and a bucket that hangs delays nothing else.

use std::{
    collections::HashMap,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, path::Path};
use parking_lot::Mutex;
use tokio::{runtime, sync::oneshot};

use super::{ArchiveError, error::describe};

const CALLS_AT_ONCE: usize = 32;
/// How many files a read fetches before it hands them over, which bounds its memory.
const FILES_AT_ONCE: usize = 8 * CALLS_AT_ONCE;
const LIST_TIME: Duration = Duration::from_secs(5);
const TRANSFER_TIME: Duration = Duration::from_secs(20);
const MAX_FILE: u64 = 256 << 20;
/// Past this size the cache of files is emptied.
const CACHE_BYTES: usize = 16 << 20;
/// How long the listing of an old day's folder is kept. A replica that was cut off can still add to it.
const LISTING_LIFE: Duration = Duration::from_secs(600);

pub(super) struct Client {
    /// The provider's client, or why no call can be made.
    pub objects: Result<Arc<dyn ObjectStore>, String>,
    /// What to say first if a list or a put fails.
    pub likely_cause: Option<&'static str>,
}

pub(super) struct Bucket {
    client: Client,
    /// The listings of old folders, each with when it was made.
    listings: Mutex<HashMap<Path, (Instant, Listing)>>,
    runtime: runtime::Handle,
    cache: Mutex<Cache>,
    /// Dropping this ends the runtime's thread.
    _stop: oneshot::Sender<()>,
}

/// Files that were read. They never change, and a page that refreshes asks for the same ones again.
#[derive(Default)]
struct Cache {
    files: HashMap<Path, Arc<[u8]>>,
    size: usize,
}

/// What is directly in a folder, in order.
#[derive(Clone)]
pub(super) struct Listing {
    pub folders: Vec<Path>,
    pub files: Vec<Path>,
}

/// How the reading of one file went.
pub(super) enum FileRead {
    Done,
    Missing,
    /// It could not be fetched or understood, for this reason.
    Failed(String),
}

fn unavailable(error: impl std::error::Error + 'static) -> ArchiveError {
    ArchiveError::Unavailable(describe(&error))
}

async fn list_folder(objects: Arc<dyn ObjectStore>, folder: Path) -> Result<Listing, ArchiveError> {
    let found = objects.list_with_delimiter(Some(&folder)).await.map_err(unavailable)?;
    let mut folders = found.common_prefixes;
    let mut files = Vec::from_iter(found.objects.into_iter().map(|file| file.location));
    folders.sort();
    files.sort();
    Ok(Listing { folders, files })
}

/// A file's bytes. None if it does not exist.
async fn get_file(objects: Arc<dyn ObjectStore>, path: Path) -> Result<Option<Arc<[u8]>>, String> {
    let found = match objects.get(&path).await {
        Err(object_store::Error::NotFound { .. }) => return Ok(None),
        found => found.map_err(|error| describe(&error))?,
    };
    if found.meta.size > MAX_FILE {
        return Err("it is over 256 MiB".into());
    }
    let bytes = found.bytes().await.map_err(|error| describe(&error))?;
    Ok(Some(Arc::from(&*bytes)))
}

impl Bucket {
    pub fn new(client: Client) -> Result<Self, ArchiveError> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("rearm-bucket")
            .build()
            .map_err(unavailable)?;
        let handle = runtime.handle().clone();
        let (_stop, stopped) = oneshot::channel::<()>();
        let run = move || {
            // A runtime of one thread runs its tasks only while something blocks on it.
            runtime.block_on(stopped).ok();
            runtime.shutdown_background();
        };
        std::thread::Builder::new().name("rearm-bucket".into()).spawn(run).map_err(unavailable)?;
        Ok(Self { client, listings: Mutex::default(), runtime: handle, cache: Mutex::default(), _stop })
    }

    /// Makes one call for each path, and gives the answers in order. One that takes too long ends them all.
    fn call_each<T, F>(
        &self,
        paths: Vec<Path>,
        limit: Duration,
        call: impl Fn(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
    ) -> Result<Vec<T>, ArchiveError>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let objects = self.client.objects.clone().map_err(ArchiveError::Unavailable)?;
        let count = paths.len();
        let (sender, receiver) = mpsc::channel();
        let calls =
            stream::iter(paths).map(move |path| tokio::time::timeout(limit, call(objects.clone(), path)));
        self.runtime.spawn(async move {
            let mut calls = calls.buffered(CALLS_AT_ONCE);
            while let Some(Ok(answer)) = calls.next().await {
                sender.send(answer).ok();
            }
        });
        // This blocks until the task drops its sender: after the last answer, or at the first time-out.
        let answers = Vec::from_iter(receiver);
        if answers.len() != count {
            return Err(ArchiveError::Unavailable(format!("it did not answer within {limit:?}")));
        }
        Ok(answers)
    }

    fn with_likely_cause(&self, error: ArchiveError) -> ArchiveError {
        match self.client.likely_cause {
            Some(cause) => ArchiveError::Unavailable(format!("{cause} ({error})")),
            None => error,
        }
    }

    /// Lists each folder, in order. One that `is_old` seldom changes, so its listing is kept for a while.
    pub fn list(
        &self,
        folders: Vec<Path>,
        is_old: impl Fn(&Path) -> bool,
    ) -> Result<Vec<Listing>, ArchiveError> {
        let kept = self.kept_listings(&folders);
        let mut fresh = self
            .list_now(uncached(&folders, &kept))
            .map_err(|error| self.with_likely_cause(error))?
            .into_iter();
        let mut all = Vec::new();
        for (folder, kept) in folders.into_iter().zip(kept) {
            if let Some(listing) = kept {
                all.push(listing);
            } else if let Some(listing) = fresh.next() {
                if is_old(&folder) {
                    self.listings.lock().insert(folder, (Instant::now(), listing.clone()));
                }
                all.push(listing);
            }
        }
        Ok(all)
    }

    /// For each folder, its kept listing, if that has not expired.
    fn kept_listings(&self, folders: &[Path]) -> Vec<Option<Listing>> {
        let mut listings = self.listings.lock();
        listings.retain(|_, (at, _)| at.elapsed() < LISTING_LIFE);
        folders.iter().map(|folder| listings.get(folder).map(|(_, listing)| listing.clone())).collect()
    }

    fn list_now(&self, folders: Vec<Path>) -> Result<Vec<Listing>, ArchiveError> {
        self.call_each(folders, LIST_TIME, list_folder)?.into_iter().collect()
    }

    pub fn put(&self, path: Path, bytes: Vec<u8>) -> Result<(), ArchiveError> {
        let payload = object_store::PutPayload::from(bytes);
        let put = move |objects: Arc<dyn ObjectStore>, path| {
            let payload = payload.clone();
            async move { objects.put(&path, payload).await.map(drop).map_err(unavailable) }
        };
        let result: Result<(), _> =
            self.call_each(vec![path.clone()], TRANSFER_TIME, put).and_then(|all| all.into_iter().collect());
        // Even a put that failed may have landed, so the listings above it are stale either way.
        self.listings.lock().retain(|folder, _| !path.prefix_matches(folder));
        result.map_err(|error| self.with_likely_cause(error))
    }

    /// Hands each file that exists to `visit`, and tells for each path how that went.
    pub fn read(
        &self,
        paths: &[Path],
        mut visit: impl FnMut(&Path, &[u8]) -> Result<(), String>,
    ) -> Result<Vec<FileRead>, ArchiveError> {
        let mut reads = Vec::new();
        for paths in paths.chunks(FILES_AT_ONCE) {
            let cached = Vec::from_iter(paths.iter().map(|path| self.cache.lock().files.get(path).cloned()));
            let mut fetched = self.call_each(uncached(paths, &cached), TRANSFER_TIME, get_file)?.into_iter();
            for (path, cached) in paths.iter().zip(cached) {
                let found = match cached {
                    Some(bytes) => Ok(Some(bytes)),
                    None => fetched.next().unwrap_or(Ok(None)),
                };
                reads.push(match found {
                    Ok(Some(bytes)) => match visit(path, &bytes) {
                        Ok(()) => {
                            // Only a sound file is cached, so that a damaged one is fetched again.
                            self.add_to_cache(path, bytes);
                            FileRead::Done
                        }
                        Err(why) => FileRead::Failed(why),
                    },
                    Ok(None) => FileRead::Missing,
                    Err(why) => FileRead::Failed(why),
                });
            }
        }
        Ok(reads)
    }

    fn add_to_cache(&self, path: &Path, bytes: Arc<[u8]>) {
        let mut cache = self.cache.lock();
        if cache.size > CACHE_BYTES {
            *cache = Cache::default();
        }
        let size = bytes.len();
        if cache.files.insert(path.clone(), bytes).is_none() {
            cache.size += size;
        }
    }
}

/// The paths for which `cached`, in the same order, has nothing.
fn uncached<T>(paths: &[Path], cached: &[Option<T>]) -> Vec<Path> {
    debug_assert_eq!(paths.len(), cached.len());
    paths.iter().zip(cached).filter(|(_, found)| found.is_none()).map(|(path, _)| path.clone()).collect()
}
