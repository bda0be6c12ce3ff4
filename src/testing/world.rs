//! What outlives the operator in a simulation: the cluster, the author's fake cloud, and time.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, VecDeque},
    fmt,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::ledger::Ledger;
use crate::{
    engine::Clock,
    failure::Failure,
    lifecycle::{Period, time::after},
};

/// Each way, so that a crash can come between a call and its reply.
const LATENCY: Duration = Duration::from_millis(10);

/// Something that goes wrong with [`World::call`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// The next call fails, with no effect.
    Fail(Failure),
    /// Every call fails for this long, with no effect.
    Outage(Failure, Duration),
    /// The next call that passes takes effect, and its reply is lost.
    LoseReply,
    /// The next call never returns.
    Hang,
    /// This many calls pass first, and then the fault strikes.
    After(u32, Box<Fault>),
}

/// Give clones of it to your reconcilers, in the place of the real cloud and client.
#[derive(Clone)]
pub struct World {
    pub(super) clock: Clock,
    pub(super) calls: Arc<Mutex<Calls>>,
    pub(super) ledger: Arc<Mutex<Ledger>>,
    client: kube::Client,
    runtime: tokio::runtime::Handle,
    clouds: Arc<Mutex<BTreeMap<TypeId, Box<dyn Any + Send>>>>,
}

#[derive(Default)]
pub(super) struct Calls {
    pub faults: VecDeque<Fault>,
    pub outage: Option<(Failure, Timestamp)>,
    times: Vec<Timestamp>,
}

impl Calls {
    pub fn add(&mut self, fault: Fault, now: Timestamp) {
        match fault {
            Fault::Outage(failure, length) => self.outage = Some((failure, after(now, length))),
            Fault::After(0, fault) => self.add(*fault, now),
            fault => self.faults.push_back(fault),
        }
    }

    fn next(&mut self, now: Timestamp) -> Option<Fault> {
        self.times.push(now);
        if let Some((failure, _)) = self.outage.as_ref().filter(|(_, end)| now < *end) {
            return Some(Fault::Fail(failure.clone()));
        }
        match self.faults.pop_front()? {
            Fault::After(calls, fault) => {
                let later = std::mem::take(&mut self.faults);
                self.add(Fault::After(calls - 1, fault), now);
                self.faults.extend(later);
                None
            }
            fault => Some(fault),
        }
    }
}

impl World {
    pub(super) fn new(clock: Clock, client: kube::Client) -> Self {
        Self {
            clock,
            client,
            runtime: tokio::runtime::Handle::current(),
            calls: Arc::default(),
            ledger: Arc::default(),
            clouds: Arc::default(),
        }
    }

    /// Virtual time.
    pub fn now(&self) -> Timestamp {
        let _context = self.runtime.enter();
        self.clock.now()
    }

    /// A client on the objects in memory.
    ///
    /// It can get, list, create, replace, patch and delete, and it cannot watch. Apply and
    /// strategic patches act as merge patches, and selectors know no `in` or `notin`.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// One call to your fake cloud, which is any type with a `Default`. It takes 20 ms, and faults
    /// can strike it.
    pub async fn call<C: Default + Send + 'static, T>(
        &self,
        call: impl FnOnce(&mut C) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        tokio::time::sleep(LATENCY).await;
        let fault = self.calls.lock().next(self.now());
        let result = match fault {
            Some(Fault::Fail(failure)) => Err(failure),
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::LoseReply) => self.cloud(call).and(Err(Failure::unanswered("connection reset"))),
            _ => self.cloud(call),
        };
        tokio::time::sleep(LATENCY).await;
        result
    }

    /// Looks at or changes your fake cloud directly, as a test or a check does.
    pub fn cloud<C: Default + Send + 'static, T>(&self, look: impl FnOnce(&mut C) -> T) -> T {
        // Taken out while it is used, so that `look` may use the world too.
        let taken = self.clouds.lock().remove(&TypeId::of::<C>());
        let mut cloud: Box<C> = taken.and_then(|cloud| cloud.downcast().ok()).unwrap_or_default();
        let seen = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| look(&mut cloud)));
        self.clouds.lock().insert(TypeId::of::<C>(), cloud);
        seen.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// When each [`call`](Self::call) so far reached the cloud.
    pub fn calls(&self) -> Vec<Timestamp> {
        self.calls.lock().times.clone()
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("now", &self.now()).finish_non_exhaustive()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fail(failure) => write!(f, "the next call fails ({} {failure})", failure.class()),
            Self::Outage(failure, length) => {
                write!(f, "calls fail for {} ({} {failure})", Period::every(*length), failure.class())
            }
            Self::LoseReply => f.write_str("the next call takes effect, and its reply is lost"),
            Self::Hang => f.write_str("the next call never returns"),
            Self::After(0, fault) => fault.fmt(f),
            Self::After(calls, fault) => write!(f, "{calls} calls pass, then {fault}"),
        }
    }
}
