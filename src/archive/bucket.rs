//! Blocking calls to object storage. They run on a thread of their own, so any thread may make them,
//! and a bucket that hangs holds up nothing else.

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

const AT_ONCE: usize = 32;
const LIST_TIME: Duration = Duration::from_secs(5);
const TRANSFER_TIME: Duration = Duration::from_secs(20);
const MAX_FILE: u64 = 256 << 20;
/// Files never change, and a page that refreshes asks for the same ones again.
const CACHE: usize = 16 << 20;
/// How long the listing of an old day's folder is kept. A replica that was cut off can still add to it.
const LISTING_LIFE: Duration = Duration::from_secs(600);

pub(super) struct Client {
    /// Or why no call can be made.
    pub objects: Result<Arc<dyn ObjectStore>, String>,
    /// What to say first if a list or a put fails.
    pub likely_cause: Option<&'static str>,
}

pub(super) struct Bucket {
    client: Client,
    listings: Mutex<HashMap<Path, (Instant, Listing)>>,
    runtime: runtime::Handle,
    cache: Mutex<Cache>,
    _stop: oneshot::Sender<()>,
}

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

fn unavailable(error: impl std::error::Error + 'static) -> ArchiveError {
    ArchiveError::Unavailable(describe(&error))
}

impl Bucket {
    pub fn new(client: Client) -> Result<Self, ArchiveError> {
        let own = runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("rearm-bucket")
            .build()
            .map_err(unavailable)?;
        let (runtime, (_stop, stopped)) = (own.handle().clone(), oneshot::channel::<()>());
        let run = move || {
            own.block_on(stopped).ok();
            own.shutdown_background();
        };
        std::thread::Builder::new().name("rearm-bucket".into()).spawn(run).map_err(unavailable)?;
        Ok(Self { client, listings: Mutex::default(), runtime, cache: Mutex::default(), _stop })
    }

    /// Makes one call for each path, and gives the answers in order. One that takes too long ends them all.
    fn each<T, F>(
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
        let (count, (send, answers)) = (paths.len(), mpsc::channel());
        let calls =
            stream::iter(paths).map(move |path| tokio::time::timeout(limit, call(objects.clone(), path)));
        self.runtime.spawn(async move {
            let mut calls = calls.buffered(AT_ONCE);
            while let Some(Ok(answer)) = calls.next().await {
                send.send(answer).ok();
            }
        });
        let answers = Some(Vec::from_iter(answers)).filter(|answers| answers.len() == count);
        answers.ok_or_else(|| ArchiveError::Unavailable(format!("it did not answer within {limit:?}")))
    }

    fn explained<T>(&self, result: Result<T, ArchiveError>) -> Result<T, ArchiveError> {
        result.map_err(|error| match self.client.likely_cause {
            Some(cause) => ArchiveError::Unavailable(format!("{cause} ({error})")),
            None => error,
        })
    }

    /// A folder that `is_old` seldom changes, so it is listed only now and then.
    pub fn list(
        &self,
        folders: Vec<Path>,
        is_old: impl Fn(&Path) -> bool,
    ) -> Result<Vec<Listing>, ArchiveError> {
        let mut listings = self.listings.lock();
        listings.retain(|_, (at, _)| at.elapsed() < LISTING_LIFE);
        let known = Vec::from_iter(folders.iter().map(|folder| Some(listings.get(folder)?.1.clone())));
        drop(listings);
        let unknown = folders.iter().zip(&known).filter(|(_, known)| known.is_none());
        let mut fresh =
            self.explained(self.list_now(unknown.map(|(folder, _)| folder.clone()).collect()))?.into_iter();
        let mut all = Vec::new();
        for (folder, known) in folders.into_iter().zip(known) {
            let is_fresh = known.is_none();
            let Some(listing) = known.or_else(|| fresh.next()) else { break };
            if is_fresh && is_old(&folder) {
                self.listings.lock().insert(folder, (Instant::now(), listing.clone()));
            }
            all.push(listing);
        }
        Ok(all)
    }

    fn list_now(&self, folders: Vec<Path>) -> Result<Vec<Listing>, ArchiveError> {
        let list = |objects: Arc<dyn ObjectStore>, folder| async move {
            let found = objects.list_with_delimiter(Some(&folder)).await.map_err(unavailable)?;
            let (mut folders, mut files) =
                (found.common_prefixes, Vec::from_iter(found.objects.into_iter().map(|file| file.location)));
            folders.sort();
            files.sort();
            Ok(Listing { folders, files })
        };
        self.each(folders, LIST_TIME, list)?.into_iter().collect()
    }

    pub fn put(&self, path: Path, bytes: Vec<u8>) -> Result<(), ArchiveError> {
        let payload = object_store::PutPayload::from(bytes);
        let put = move |objects: Arc<dyn ObjectStore>, path| {
            let payload = payload.clone();
            async move { objects.put(&path, payload).await.map(drop).map_err(unavailable) }
        };
        let result =
            self.each(vec![path.clone()], TRANSFER_TIME, put).and_then(|all| all.into_iter().collect());
        self.listings.lock().retain(|folder, _| !path.prefix_matches(folder));
        self.explained(result)
    }

    /// Hands each file that exists to `take`. It gives what `take` made of each, or why it could not be read.
    pub fn read<T>(
        &self,
        paths: &[Path],
        mut take: impl FnMut(&Path, &[u8]) -> Result<T, String>,
    ) -> Result<Vec<Option<Result<T, String>>>, ArchiveError> {
        let get = |objects: Arc<dyn ObjectStore>, path| async move {
            let found = match objects.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                found => found.map_err(|error| describe(&error))?,
            };
            if found.meta.size > MAX_FILE {
                return Err("it is over 256 MiB".into());
            }
            Ok(Some(Arc::from(&*found.bytes().await.map_err(|error| describe(&error))?)))
        };
        let mut results = Vec::new();
        for paths in paths.chunks(8 * AT_ONCE) {
            let cached = Vec::from_iter(paths.iter().map(|path| self.cache.lock().files.get(path).cloned()));
            let missing =
                paths.iter().zip(&cached).filter(|(_, bytes)| bytes.is_none()).map(|(path, _)| path.clone());
            let mut fetched = self.each(missing.collect(), TRANSFER_TIME, get)?.into_iter();
            for (path, cached) in paths.iter().zip(cached) {
                let bytes = cached.map(Ok).or_else(|| fetched.next()?.transpose());
                results.push(bytes.map(|bytes| {
                    bytes.and_then(|bytes| take(path, &bytes).inspect(|_| self.remember(path, bytes)))
                }));
            }
        }
        Ok(results)
    }

    fn remember(&self, path: &Path, bytes: Arc<[u8]>) {
        let mut cache = self.cache.lock();
        if cache.size > CACHE {
            *cache = Default::default();
        }
        let size = bytes.len();
        cache.size += if cache.files.insert(path.clone(), bytes).is_none() { size } else { 0 };
    }
}
