//! What outlives the operator in a simulation: the cluster, the author's fake cloud, and time.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    Fault,
    fault::Faults,
    hazard::Hazard,
    ledger::{Access, Call, Ledger},
    pace::Pace,
    tripwire::{Counted, Tripwire},
};
use crate::{engine::Clock, failure::Failure, store::ResourceId};

/// Each way, so that a crash can come between a call and its reply.
const LATENCY: Duration = Duration::from_millis(10);

tokio::task_local! {
    /// The resource whose attempt this task works for.
    pub(super) static CALLER: Option<Arc<ResourceId>>;
}

/// Give clones of it to your reconcilers, in the place of the real cloud and client.
#[derive(Clone)]
pub struct World {
    pub(super) clock: Clock,
    pub(super) faults: Arc<Mutex<Faults>>,
    pub(super) ledger: Arc<Mutex<Ledger>>,
    pub(super) tripwire: Arc<Tripwire>,
    pub(super) pace: Pace,
    pub(super) runtime: tokio::runtime::Handle,
    client: kube::Client,
    clouds: Arc<Mutex<BTreeMap<TypeId, Box<dyn Any + Send>>>>,
}

impl World {
    pub(super) fn new(clock: Clock, client: kube::Client) -> Self {
        Self {
            clock,
            client,
            runtime: tokio::runtime::Handle::current(),
            faults: Arc::default(),
            ledger: Arc::default(),
            tripwire: Arc::default(),
            pace: Pace::default(),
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
        self.exchange(Access::Unknown, "a call".into(), async { self.cloud(call) }, |_| "ok".into()).await
    }

    /// Any call. `effect` runs unless a fault keeps it from the cloud, and `tell` puts its answer in words.
    pub(super) async fn exchange<T>(
        &self,
        access: Access,
        what: String,
        effect: impl Future<Output = Result<T, Failure>>,
        tell: impl FnOnce(&T) -> String,
    ) -> Result<T, Failure> {
        self.exchange_or_put_off(access, what, effect, tell, None).await
    }

    /// With `put_off`, a call can [land late](Fault::LandLate): that is then given the delay, in the
    /// place of running `effect`.
    pub(super) async fn exchange_or_put_off<T>(
        &self,
        access: Access,
        what: String,
        effect: impl Future<Output = Result<T, Failure>>,
        tell: impl FnOnce(&T) -> String,
        put_off: Option<&(dyn Fn(Duration) + Sync)>,
    ) -> Result<T, Failure> {
        let by = self.caller();
        self.pace.in_virtual_time(tokio::time::sleep(LATENCY)).await;
        let at = self.now();
        let fault = self.faults.lock().next(at);
        let no_answer = || Failure::unanswered("connection reset");
        let effect = CALLER.scope(by.clone(), effect);
        // The cloud's own answer if it gives one, and what the caller gets in the place of a success.
        let (result, lost, struck) = match (fault, put_off) {
            (None, _) => (Some(effect.await), None, None),
            (Some(Fault::Fail(failure)), _) => (Some(Err(failure)), None, Some(Hazard::FailedCall)),
            (Some(Fault::Hang), _) => (None, None, Some(Hazard::HungCall)),
            (Some(Fault::LandLate(delay)), Some(put_off)) => {
                put_off(delay);
                (Some(Err(no_answer())), None, Some(Hazard::LateCall))
            }
            (Some(Fault::FailAfterEffect(failure)), _) => {
                (Some(effect.await), Some(failure), Some(Hazard::LostReply))
            }
            (Some(_), _) => (Some(effect.await), Some(no_answer()), Some(Hazard::LostReply)),
        };
        let answer = match &result {
            Some(result) => result.as_ref().map_or_else(ToString::to_string, tell),
            None => "no answer".into(),
        };
        self.ledger.lock().called(Call { at, by, access, what, answer, struck });
        self.tripwire.pass(Counted::CloudCall);
        let Some(result) = result else { return self.pace.in_virtual_time(std::future::pending()).await };
        self.pace.in_virtual_time(tokio::time::sleep(LATENCY)).await;
        result.and_then(|reply| lost.map_or(Ok(reply), Err))
    }

    /// A task that an attempt has spawned is known only while no other attempt runs.
    pub(super) fn caller(&self) -> Option<Arc<ResourceId>> {
        CALLER.try_get().unwrap_or_else(|_| self.ledger.lock().only_running())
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

    /// When each call so far reached the cloud.
    pub fn calls(&self) -> Vec<Timestamp> {
        self.ledger.lock().calls.iter().map(|call| call.at).collect()
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("now", &self.now()).finish_non_exhaustive()
    }
}
