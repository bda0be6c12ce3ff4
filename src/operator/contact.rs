//! Whether the API server answers. A watch cannot tell: a connection that is cut looks like a quiet one.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::Client;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, timeout};

use super::{Handle, objects, request, restores::Restores};
use crate::{engine::PATIENCE, lifecycle::time::elapsed, text::clean};

const EVERY: Duration = Duration::from_secs(4);

/// Any answer will do but a server's error, so it needs no rights.
async fn ping(client: &Client) -> Result<(), String> {
    match timeout(EVERY, request::get_path::<IgnoredAny>(client, "/version")).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(failure)) if failure.http_status().is_some_and(|status| status < 500) => Ok(()),
        Ok(Err(failure)) if failure.code() == Some(objects::BAD_REPLY) => Ok(()),
        Ok(Err(failure)) => Err(clean(&failure.to_string(), 512)),
        Err(_) => Err("no answer".into()),
    }
}

/// Has every watch list again each time that contact returns, since the cluster may have been restored meanwhile.
pub(super) async fn keep(client: Client, handle: Handle, restores: Arc<Restores>) -> Infallible {
    let (mut answered, mut answered_by_wall, mut misses) = (Instant::now(), Timestamp::now(), 0);
    loop {
        sleep(EVERY).await;
        let Err(error) = ping(&client).await else {
            // One slow answer is no reason to list everything again. A freeze or a sleep is.
            if misses > 1 || elapsed(answered_by_wall, Timestamp::now()) > PATIENCE {
                restores.relist();
            }
            (answered, answered_by_wall, misses) = (Instant::now(), Timestamp::now(), 0);
            handle.live.lock().unreachable = None;
            continue;
        };
        misses += 1;
        if answered.elapsed() >= PATIENCE {
            let why = format!("the API server cannot be reached: {error}");
            if handle.live.lock().unreachable.replace(why.clone()).is_none() {
                tracing::error!("{why}");
            }
        }
    }
}
