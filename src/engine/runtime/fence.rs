//! Stops every task that acts, once this replica has lost the lead.

use std::{pin::pin, sync::Arc, task::Poll};

use tokio_util::sync::CancellationToken;

/// Whether this replica still leads, asked before each step of anything that acts.
///
/// After a freeze, tasks wake in any order, so waiting to be dropped would let them run first.
#[derive(Clone)]
pub(crate) struct Fence {
    leads: Arc<dyn Fn() -> bool + Send + Sync>,
    closed: CancellationToken,
}

impl Fence {
    pub fn new(leads: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { leads: Arc::new(leads), closed: CancellationToken::new() }
    }

    /// Whether work may go on. A fence that has closed stays closed, since another replica may have led in between.
    pub fn is_open(&self) -> bool {
        if !(self.leads)() {
            self.close();
        }
        !self.closed.is_cancelled()
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Waits until the fence closes. It does not ask `leads`, so only `close` or `is_open` can end the wait.
    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Runs `work`, and drops it if the fence is closed when it is next to be polled.
    pub async fn guard(self, work: impl Future<Output = ()>) {
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            if !self.is_open() {
                return Poll::Ready(());
            }
            work.as_mut().poll(context)
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;

    #[tokio::test]
    async fn no_step_follows_the_loss_of_the_lead_even_if_that_is_won_again() {
        static LEADS: AtomicBool = AtomicBool::new(true);
        let (fence, mut steps) = (Fence::new(|| LEADS.load(Relaxed)), 0);
        let work = async {
            while steps < 5 {
                steps += 1;
                LEADS.store(steps != 2, Relaxed);
                tokio::task::yield_now().await;
            }
        };
        fence.clone().guard(work).await;
        LEADS.store(true, Relaxed);
        assert_eq!((steps, fence.is_open()), (2, false));
        fence.closed().await;
    }
}
