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
    objects::Objects,
    pace::Pace,
    tripwire::{Counted, Tripwire},
};
use crate::{engine::Clock, failure::Failure, store::ResourceId};

/// How long a call takes each way, so that a crash can come between a call and its reply.
const LATENCY: Duration = Duration::from_millis(10);

tokio::task_local! {
    /// The resource whose attempt this task works for.
    pub(super) static CALLER: Option<Arc<ResourceId>>;
}

/// What became of a call that was sent.
enum Fate<T> {
    /// The caller gets this.
    Returned(Result<T, Failure>),
    /// The call had its effect, but the caller gets `failure` in the place of a success.
    ReplyLost {
        result: Result<T, Failure>,
        failure: Failure,
    },
    Hung,
}

/// The cloud, the cluster and the time of a simulation. Give clones of it to your reconcilers, in the
/// place of the real cloud and client.
#[derive(Clone)]
pub struct World {
    pub(super) clock: Clock,
    pub(super) faults: Arc<Mutex<Faults>>,
    pub(super) ledger: Arc<Mutex<Ledger>>,
    pub(super) tripwire: Arc<Tripwire>,
    pub(super) pace: Pace,
    pub(super) runtime: tokio::runtime::Handle,
    pub(super) objects: Arc<Mutex<Objects>>,
    /// One value of each type that [`cloud`](Self::cloud) has been asked for.
    clouds: Arc<Mutex<BTreeMap<TypeId, Box<dyn Any + Send>>>>,
}

impl World {
    pub(super) fn new(clock: Clock, objects: Arc<Mutex<Objects>>) -> Self {
        Self {
            clock,
            objects,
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

    /// One call to your fake cloud, which is any type with a `Default`. It takes 20 ms, and faults
    /// can strike it.
    pub async fn call<C: Default + Send + 'static, T>(
        &self,
        call: impl FnOnce(&mut C) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.exchange(Access::Unknown, "a call".into(), async { self.cloud(call) }, |_| "ok".into()).await
    }

    /// Makes a call of any sort. `effect` runs unless a fault keeps the call from the cloud, and `describe`
    /// puts its answer in words.
    pub(super) async fn exchange<T>(
        &self,
        access: Access,
        what: String,
        effect: impl Future<Output = Result<T, Failure>>,
        describe: impl FnOnce(&T) -> String,
    ) -> Result<T, Failure> {
        self.exchange_or_land_late(access, what, effect, describe, None).await
    }

    /// [`exchange`](Self::exchange), for a call that can [land late](Fault::LandLate). When it does,
    /// `land_late` is given the delay, and `effect` does not run.
    pub(super) async fn exchange_or_land_late<T>(
        &self,
        access: Access,
        what: String,
        effect: impl Future<Output = Result<T, Failure>>,
        describe: impl FnOnce(&T) -> String,
        land_late: Option<&(dyn Fn(Duration) + Sync)>,
    ) -> Result<T, Failure> {
        // Asked at once, since another attempt may begin while the call is on its way.
        let by = self.caller();
        self.travel().await;

        let at = self.now();
        let fault = self.faults.lock().next(at);
        let no_answer = || Failure::unanswered("connection reset");
        let effect = CALLER.scope(by.clone(), effect);
        let (fate, struck) = match (fault, land_late) {
            (None, _) => (Fate::Returned(effect.await), None),
            (Some(Fault::Fail(failure)), _) => (Fate::Returned(Err(failure)), Some(Hazard::FailedCall)),
            (Some(Fault::Hang), _) => (Fate::Hung, Some(Hazard::HungCall)),
            (Some(Fault::LandLate(delay)), Some(land_late)) => {
                land_late(delay);
                (Fate::Returned(Err(no_answer())), Some(Hazard::LateCall))
            }
            (Some(Fault::FailAfterEffect(failure)), _) => {
                (Fate::ReplyLost { result: effect.await, failure }, Some(Hazard::LostReply))
            }
            // `LoseReply`, or `LandLate` for a call that cannot. `Faults::next` gives no others.
            (Some(_), _) => {
                (Fate::ReplyLost { result: effect.await, failure: no_answer() }, Some(Hazard::LostReply))
            }
        };
        let answer = match &fate {
            Fate::Returned(result) | Fate::ReplyLost { result, .. } => {
                result.as_ref().map_or_else(ToString::to_string, describe)
            }
            Fate::Hung => "no answer".into(),
        };
        self.ledger.lock().record_call(Call { at, by, access, what, answer, struck });
        self.tripwire.pass(Counted::CloudCall);

        match fate {
            Fate::Returned(result) => {
                self.travel().await;
                result
            }
            Fate::ReplyLost { result, failure } => {
                self.travel().await;
                result.and(Err(failure))
            }
            Fate::Hung => self.pace.in_virtual_time(std::future::pending()).await,
        }
    }

    /// Waits while a request or a reply is on its way.
    async fn travel(&self) {
        self.pace.in_virtual_time(tokio::time::sleep(LATENCY)).await;
    }

    /// The object whose attempt makes the present call. In a task that an attempt has spawned, that is known
    /// only while no other attempt runs.
    pub(super) fn caller(&self) -> Option<Arc<ResourceId>> {
        CALLER.try_get().unwrap_or_else(|_| self.ledger.lock().only_running())
    }

    /// Reads or changes your fake cloud directly, as a test or a check does.
    pub fn cloud<C: Default + Send + 'static, T>(&self, look: impl FnOnce(&mut C) -> T) -> T {
        // Taken out while it is used, so that `look` may use the world too.
        let taken = self.clouds.lock().remove(&TypeId::of::<C>());
        let mut cloud: Box<C> = taken.and_then(|cloud| cloud.downcast().ok()).unwrap_or_default();
        // The cloud is put back after a panic too, since the engine survives a reconciler's.
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| look(&mut cloud)));
        self.clouds.lock().insert(TypeId::of::<C>(), cloud);
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// When each call so far reached the cloud.
    pub fn calls(&self) -> Vec<Timestamp> {
        let ledger = self.ledger.lock();
        ledger.calls.iter().filter(|call| call.access.is_to_cloud()).map(|call| call.at).collect()
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("now", &self.now()).finish_non_exhaustive()
    }
}
