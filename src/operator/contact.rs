//! Whether the API server answers. A watch cannot tell: a connection that is cut looks like a quiet one.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use kube::Client;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::Handle;
use crate::{engine::PATIENCE, failure::Failure, lifecycle::time::elapsed, text::clean};

const EVERY: Duration = Duration::from_secs(4);

/// Any answer will do but a server's error, so it needs no rights.
async fn ping(client: &Client) -> Result<(), String> {
    match timeout(EVERY, client.apiserver_version()).await {
        Ok(Err(kube::Error::Api(status))) if status.code < 500 => Ok(()),
        Ok(Err(kube::Error::SerdeError(_)) | Ok(_)) => Ok(()),
        Ok(Err(error)) => Err(clean(&Failure::from(error).to_string(), 512)),
        Err(_) => Err("no answer".into()),
    }
}

/// Tells `back` each time that contact returns, since the cluster may have been restored meanwhile.
pub(super) async fn keep(client: Client, handle: Handle, back: watch::Sender<()>) -> Infallible {
    let (mut answered, mut answered_by_wall, mut misses) = (Instant::now(), Timestamp::now(), 0);
    loop {
        sleep(EVERY).await;
        let Err(error) = ping(&client).await else {
            // One slow answer is no reason to list everything again. A freeze or a sleep is.
            if misses > 1 || elapsed(answered_by_wall, Timestamp::now()) > PATIENCE {
                back.send_replace(());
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
