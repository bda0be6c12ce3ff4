//! Whether the API server answers. A watch cannot tell: a connection that is cut looks like a quiet one.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::Client;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, timeout};

use super::{Handle, objects, request, restores::Restores};
use crate::{engine::PATIENCE, lifecycle::time::elapsed, text::clean};

/// The time between two pings, and the time that each has for its answer.
const EVERY: Duration = Duration::from_secs(4);

/// Asks whether the API server is there. Any answer will do but a server's error, so it needs no rights.
async fn ping(client: &Client) -> Result<(), String> {
    match timeout(EVERY, request::get_path::<IgnoredAny>(client, "/version")).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(failure)) if failure.http_status().is_some_and(|status| status < 500) => Ok(()),
        Ok(Err(failure)) if failure.code() == Some(objects::BAD_REPLY) => Ok(()),
        Ok(Err(failure)) => Err(clean(&failure.to_string(), 512)),
        Err(_) => Err("no answer".into()),
    }
}

/// If this replica leads, notes that its history is whole for the `last` while.
pub(super) async fn note_uptime(handle: &Handle, last: Duration) {
    let store = {
        let live = handle.live.lock();
        live.store.clone().filter(|_| live.engine.is_some())
    };
    if let Some(store) = store {
        let now = Timestamp::now();
        let since = now.checked_sub(last).unwrap_or(now);
        tokio::task::spawn_blocking(move || store.note_uptime(since, now)).await.ok();
    }
}

/// Takes an answer to a ping.
async fn note_contact(handle: &Handle) {
    {
        let mut live = handle.live.lock();
        live.unreachable = None;
        live.missed_ping = None;
    }
    // The ping was sent, and the last one answered, within this time.
    note_uptime(handle, EVERY).await;
}

/// Pings for ever, and fails readiness while there is no contact. Each time that contact returns, every
/// watch lists again, since the cluster may have been restored meanwhile.
pub(super) async fn keep_pinging(client: Client, handle: Handle, restores: Arc<Restores>) -> Infallible {
    let mut answered = Instant::now();
    // The monotonic clock stands still while the host sleeps.
    let mut answered_by_wall = Timestamp::now();
    let mut misses = 0;
    loop {
        sleep(EVERY).await;
        match ping(&client).await {
            Ok(()) => {
                // One slow answer is no reason to list everything again. A freeze or a sleep is.
                if misses > 1 || elapsed(answered_by_wall, Timestamp::now()) > PATIENCE {
                    restores.relist();
                }
                answered = Instant::now();
                answered_by_wall = Timestamp::now();
                misses = 0;
                note_contact(&handle).await;
            }
            Err(error) => {
                misses += 1;
                let why = format!("the API server cannot be reached: {error}");
                handle.live.lock().missed_ping = Some(why.clone());
                if answered.elapsed() >= PATIENCE {
                    let is_news = handle.live.lock().unreachable.replace(why.clone()).is_none();
                    if is_news {
                        tracing::error!("{why}");
                    }
                }
            }
        }
    }
}
