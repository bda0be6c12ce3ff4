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

/// A restored cluster counts on from its old version, and once it has caught up nothing shows any more.
const EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Restores {
    /// The highest version that a watch has heard of, with what that watch covers. Versions of two kinds
    /// need not compare, so it is that kind which is asked.
    newest: Mutex<Option<(Target, u128)>>,
    relist: watch::Sender<()>,
}

/// A list that gives the cluster's present version, and next to nothing else.
pub(super) fn version_request(kind: &Target) -> Result<Request, Failure> {
    Ok(request::to(kind).list_metadata(&ListParams::default().limit(1))?)
}

pub(super) fn version_in(list: &[u8]) -> Result<String, Failure> {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMeta,
    }
    Ok(parse::<List>(list)?.metadata.resource_version.unwrap_or_default())
}

/// Versions that are no numbers have no order.
pub(super) fn is_before(one: &str, other: &str) -> bool {
    matches!((one.parse::<u128>(), other.parse::<u128>()), (Ok(one), Ok(other)) if one < other)
}

impl Restores {
    /// It changes when every watch is to list again.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.relist.subscribe()
    }

    pub fn relist(&self) {
        *self.newest.lock() = None;
        self.relist.send_replace(());
    }

    pub fn heard(&self, kind: &Target, version: &str) {
        let Ok(version) = version.parse() else { return };
        match &mut *self.newest.lock() {
            Some((_, newest)) if *newest >= version => {}
            Some((known, newest)) if known == kind => *newest = version,
            newest => *newest = Some((kind.clone(), version)),
        }
    }

    pub async fn keep_checking(self: Arc<Self>, client: Client) -> Infallible {
        loop {
            sleep(EVERY).await;
            // It is read before the request, so that the answer of a sound cluster cannot be older.
            let Some((kind, newest)) = self.newest.lock().clone() else { continue };
            let ask = async { version_in(&request::send(&client, version_request(&kind)?).await?) };
            let now = match timeout(EVERY, ask).await {
                Ok(Ok(now)) => now,
                // A restore can take the kind away, or the right to it. Another kind must then be asked.
                Ok(Err(failure)) if matches!(failure.http_status(), Some(403 | 404)) => {
                    self.relist();
                    continue;
                }
                // Whether the API server answers at all is `contact`'s concern.
                _ => continue,
            };
            if is_before(&now, &newest.to_string()) {
                tracing::warn!(
                    "the cluster has gone back from version {newest} to {now}: listing everything again"
                );
                self.relist();
            } else {
                self.heard(&kind, &now);
            }
        }
    }
}
