//! Notices that the cluster has gone back, as after a restore of etcd, and has every watch list again.
//!
//! Behind a proxy, a restore may break no connection. So the cluster's version is asked for every few
//! seconds. That is one small request, however many objects and watches there are.

use std::{convert::Infallible, sync::Arc, time::Duration};

use kube::{Client, api::ListParams, core::ListMeta};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    objects::parse,
    request::{self, Request},
};
use crate::{failure::Failure, lifecycle::Target};

/// How often the version is asked for. A restored cluster counts on from its old version, and once it has
/// caught up nothing shows any more.
const EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Restores {
    newest: Mutex<Option<Newest>>,
    relist: watch::Sender<()>,
}

/// The highest version that any watch has had.
#[derive(Clone)]
struct Newest {
    /// What that watch covers. Versions of two kinds need not compare, so it is this kind which is asked.
    kind: Target,
    version: u128,
}

/// A list that gives the cluster's present version, and next to nothing else.
pub(super) fn version_request(kind: &Target) -> Result<Request, Failure> {
    Ok(request::to(kind).list_metadata(&ListParams::default().limit(1))?)
}

/// The version in the reply to a [`version_request`].
pub(super) fn version_in(list: &[u8]) -> Result<String, Failure> {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMeta,
    }
    Ok(parse::<List>(list)?.metadata.resource_version.unwrap_or_default())
}

/// Whether version `one` is older than `other`. Versions that are no numbers have no order.
pub(super) fn is_before(one: &str, other: &str) -> bool {
    matches!((one.parse::<u128>(), other.parse::<u128>()), (Ok(one), Ok(other)) if one < other)
}

impl Restores {
    /// A channel that changes when every watch is to list again.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.relist.subscribe()
    }

    /// Has every watch list again.
    pub fn relist(&self) {
        // After a restore the old highest version would show the same restore again.
        *self.newest.lock() = None;
        self.relist.send_replace(());
    }

    /// Notes a version that the cluster has given for `kind`.
    pub fn note_version(&self, kind: &Target, version: &str) {
        let Ok(version) = version.parse::<u128>() else { return };
        match &mut *self.newest.lock() {
            Some(newest) if newest.version >= version => {}
            // This saves a copy of the target at most events.
            Some(newest) if newest.kind == *kind => newest.version = version,
            newest => *newest = Some(Newest { kind: kind.clone(), version }),
        }
    }

    pub async fn keep_checking(self: Arc<Self>, client: Client) -> Infallible {
        loop {
            sleep(EVERY).await;
            // This is read before the request, so that the answer of a sound cluster cannot be older.
            let Some(Newest { kind, version: newest }) = self.newest.lock().clone() else { continue };
            let ask = async { version_in(&request::send(&client, version_request(&kind)?).await?) };
            let current = match timeout(EVERY, ask).await {
                Ok(Ok(current)) => current,
                // A restore can take the kind away, or the right to it. Another kind must then be asked.
                Ok(Err(failure)) if matches!(failure.http_status(), Some(403 | 404)) => {
                    self.relist();
                    continue;
                }
                // Whether the API server answers at all is `contact`'s concern.
                _ => continue,
            };
            if is_before(&current, &newest.to_string()) {
                tracing::warn!(
                    "the cluster has gone back from version {newest} to {current}: listing everything again"
                );
                self.relist();
            } else {
                self.note_version(&kind, &current);
            }
        }
    }
}
