//! Stops time at a call or a write, after its effect and before its reply.

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counted {
    CloudCall,
    ClusterWrite,
}

#[derive(Default)]
pub(super) struct Tripwire {
    left: Mutex<Option<(Counted, u32)>>,
    bell: Notify,
}

impl Tripwire {
    pub fn set(&self, wire: Option<(Counted, u32)>) {
        *self.left.lock() = wire;
    }

    /// Whether this is the one that was waited for.
    pub fn pass(&self, what: Counted) -> bool {
        let mut wire = self.left.lock();
        let Some((_, left)) = wire.as_mut().filter(|(counted, left)| *counted == what && *left > 0) else {
            return false;
        };
        *left -= 1;
        self.bell.notify_one();
        *left == 0
    }

    pub async fn tripped(&self) {
        while !matches!(*self.left.lock(), Some((_, 0))) {
            self.bell.notified().await;
        }
    }
}
