//! Leader election by Lease.
//!
//! It is written here because `kube-lease-manager` keeps reporting that it leads while the API
//! server is unreachable. As in client-go, expiry is judged by how long the Lease has stayed the
//! same on this replica's own clock, so skew between nodes does not matter.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Client, ResourceExt, api::PostParams};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{Handle, request};
use crate::{
    author::{decode, target_of},
    engine::{Fence, PATIENCE},
    failure::Failure,
    lifecycle::{
        Target,
        time::{MINUTE, after, elapsed},
    },
    text::clean,
};

/// The annotation that names the pod and port where the holder serves history.
const HISTORY: &str = "kube-rearm.io/history";
/// The annotation that names the store of the last holder. It stays when the Lease is released.
const STORE: &str = "kube-rearm.io/store";
/// How often a replica that stands by reads the Lease, which bounds a hand-over.
const POLL: Duration = Duration::from_millis(500);
const WHEN_REFUSED: &str = ". Nothing runs until the operator may get, create and update it. For one replica only, set REARM_LEASE=off";

/// One unbroken time as the leader.
#[derive(Clone)]
pub(super) struct Term {
    pub fence: Fence,
    /// The address of the Lease, if there is one. Status points to that and not to the leader's pod, so that a
    /// failover need not write.
    pub lease: Option<String>,
    pub predecessor: Predecessor,
}

/// Who led before a term.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Predecessor {
    /// A replica with this same store, or nobody.
    ThisStore,
    AnotherStore,
    /// Another store, and then nobody for over a minute. No failover takes that long, but a restored Lease
    /// looks so. With no log to compare with, nothing else shows the restore.
    AnotherStoreLongAgo,
}

/// A time by both clocks, which has come once either says so. The monotonic one stands still while the host
/// sleeps, and the wall can be set back.
#[derive(Clone, Copy)]
struct Deadline {
    monotonic: Instant,
    wall: Timestamp,
}

impl Deadline {
    fn after(time: Duration) -> Self {
        Self { monotonic: Instant::now() + time, wall: after(Timestamp::now(), time) }
    }

    fn left(self) -> Duration {
        self.monotonic.saturating_duration_since(Instant::now()).min(elapsed(Timestamp::now(), self.wall))
    }
}

/// The present term, and when it ends unless the Lease is renewed.
struct Tenure {
    term: Term,
    /// The term's fence reads it too, and so closes on time even if the elector's task does not run.
    until: Arc<Mutex<Deadline>>,
}

impl Tenure {
    fn new(lease: String, predecessor: Predecessor, until: Deadline) -> Self {
        let until = Arc::new(Mutex::new(until));
        let for_fence = until.clone();
        let fence = Fence::new(move || !for_fence.lock().left().is_zero());
        Self { term: Term { fence, lease: Some(lease), predecessor }, until }
    }
}

/// Shortens `wait`, so that it does not outlast the term.
fn within_term(tenure: Option<&Tenure>, wait: Duration) -> Duration {
    tenure.map_or(wait, |tenure| tenure.until.lock().left().min(wait))
}

/// How one try to take or renew the Lease went.
enum Claim {
    Won(Predecessor),
    Lost,
}

/// What this replica brings to an election.
pub(super) struct Candidate {
    /// `NAME` or `NAMESPACE/NAME`.
    pub lease: String,
    pub duration: Duration,
    /// The id of its store.
    pub store: String,
    /// Where it serves history.
    pub pod: Option<String>,
}

/// The Lease as another replica holds it.
struct Observed {
    spec: LeaseSpec,
    /// When this replica first read it so.
    since: Instant,
}

pub(super) struct Elector {
    client: Client,
    target: Target,
    namespace: String,
    name: String,
    /// Its `holderIdentity`: the host, the store and a number that each process draws.
    identity: String,
    candidate: Candidate,
    /// None while the Lease is free, or this replica's.
    observed: Option<Observed>,
    /// It has read the Lease, and has won or lost.
    has_taken_part: bool,
    /// The last `renewTime` that it has read.
    renewed_at: Option<Timestamp>,
    /// It has seen that time go forward, and not back since. So the holder was alive, wherever its clock stands.
    has_seen_renewal: bool,
}

/// Who holds a Lease. An empty name is nobody.
fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Elector {
    pub fn new(client: &Client, candidate: Candidate) -> Self {
        let (namespace, name) =
            candidate.lease.split_once('/').unwrap_or((client.default_namespace(), &candidate.lease));
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "kube-rearm".into());
        Self {
            client: client.clone(),
            target: target_of::<Lease>().0.at(Some(namespace), Some(name)),
            namespace: namespace.into(),
            name: name.into(),
            identity: format!("{host}_{}_{:08x}", candidate.store, fastrand::u32(..)),
            candidate,
            observed: None,
            has_taken_part: false,
            renewed_at: None,
            has_seen_renewal: false,
        }
    }

    fn address(&self) -> String {
        format!("lease/{}/{}", self.namespace, self.name)
    }

    /// Tries for ever to take the Lease and to keep it, and sends each term to `terms`. It leads for at most two
    /// thirds of the Lease's duration after the last renewal was sent, so it stops well before another can start.
    pub async fn campaign(&mut self, terms: &watch::Sender<Option<Term>>, handle: &Handle) -> Infallible {
        let duration = self.candidate.duration;
        let term_length = duration * 2 / 3;
        let renew_every = duration * 2 / 15;
        let mut tenure: Option<Tenure> = None;
        let mut failing_since: Option<Instant> = None;
        loop {
            // This counts from before the request, since the others may see the renewal long before its answer comes.
            let until = Deadline::after(term_length);
            let time_to_answer = within_term(tenure.as_ref(), duration / 3);
            let claim = timeout(time_to_answer, self.claim()).await;
            let claim = claim.unwrap_or_else(|_| Err(Failure::unanswered("no answer")));

            let was_leading = tenure.is_some();
            let is_lost = matches!(claim, Ok(Claim::Lost));
            // A term that ran out is never extended, since its engine has missed what happened since.
            if let Some(ended) = tenure.take_if(|tenure| !tenure.term.fence.is_open() || is_lost) {
                ended.term.fence.close();
            }
            let mut pause = POLL;
            if let Ok(Claim::Won(predecessor)) = claim {
                let tenure = tenure.get_or_insert_with(|| Tenure::new(self.address(), predecessor, until));
                *tenure.until.lock() = until;
                pause = renew_every;
            }
            let is_leading = tenure.is_some();

            let trouble = match claim {
                Ok(_) => {
                    self.has_taken_part = true;
                    failing_since = None;
                    None
                }
                Err(failure) => self.report_failure(&failure, &mut failing_since, is_leading),
            };
            handle.live.lock().lease_trouble = trouble;
            terms.send_replace(tenure.as_ref().map(|tenure| tenure.term.clone()));
            if was_leading != is_leading {
                tracing::info!(
                    lease = self.address(),
                    identity = self.identity,
                    leading = is_leading,
                    "leadership changed"
                );
            }
            let pause = within_term(tenure.as_ref(), pause);
            sleep(pause).await;
        }
    }

    /// Logs the first of a run of failures. Gives why `/readyz` is to fail, if it is.
    fn report_failure(
        &self,
        failure: &Failure,
        failing_since: &mut Option<Instant>,
        is_leading: bool,
    ) -> Option<String> {
        let is_refused = matches!(failure.http_status(), Some(403 | 404));
        let why = format!(
            "the Lease {}/{} cannot be used: {}{}",
            self.namespace,
            self.name,
            clean(failure.message(), 512),
            if is_refused { WHEN_REFUSED } else { "" }
        );
        if failing_since.is_none() {
            tracing::warn!("{why}");
        }
        let has_lasted = failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
        // A refusal will not pass by itself, so it counts as soon as nothing runs.
        let is_shut_out = is_refused && !is_leading;
        (is_shut_out || has_lasted).then_some(why)
    }

    async fn read(&self) -> Result<Option<Lease>, Failure> {
        let found = request::get(&self.client, &self.target).await?;
        Ok(found.map(|found| decode(&found)).transpose()?)
    }

    /// Creates or replaces the Lease. That fails with status 409 if it has been written since it was read.
    async fn write(&self, lease: &Lease) -> Result<(), Failure> {
        let leases = request::to(&self.target);
        let params = PostParams::default();
        let body = serde_json::to_vec(lease)?;
        let request = match lease.metadata.resource_version {
            Some(_) => leases.replace(&self.name, &params, body)?,
            None => leases.create(&params, body)?,
        };
        request::send(&self.client, request).await.map(drop)
    }

    /// Reads the Lease, and takes or renews it if it may.
    async fn claim(&mut self) -> Result<Claim, Failure> {
        let found = self.read().await?;
        let exists = found.is_some();
        let lease = found.unwrap_or_default();
        let spec = lease.spec.clone().unwrap_or_default();
        self.note_renewal(&spec);
        // A Lease that was deleted under its holder is waited out too, as it was last seen.
        if exists {
            self.observe(&lease, &spec);
        }
        if self.is_held_by_another() {
            return Ok(Claim::Lost);
        }

        let predecessor = if !exists || self.was_held_with_own_store(&lease, &spec) {
            Predecessor::ThisStore
        } else if self.was_long_unrenewed() {
            Predecessor::AnotherStoreLongAgo
        } else {
            Predecessor::AnotherStore
        };
        let is_renewal = self.is_holder(&spec);
        let claimed = self.claimed(lease, spec);
        match self.write(&claimed).await {
            Ok(()) => Ok(Claim::Won(predecessor)),
            // Another candidate was faster. A conflict over a renewal ends no term: the next read tells who holds it.
            Err(failure) if failure.http_status() == Some(409) && !is_renewal => Ok(Claim::Lost),
            Err(failure) => Err(failure),
        }
    }

    fn is_holder(&self, spec: &LeaseSpec) -> bool {
        holder(spec) == Some(self.identity.as_str())
    }

    /// Whether the holder has this replica's store, or the last one had if the Lease is released.
    fn was_held_with_own_store(&self, lease: &Lease, spec: &LeaseSpec) -> bool {
        match holder(spec) {
            Some(holder) => holder.contains(&format!("_{}_", self.candidate.store)),
            None => lease.annotations().get(STORE) == Some(&self.candidate.store),
        }
    }

    fn note_renewal(&mut self, spec: &LeaseSpec) {
        let renewed_at = spec.renew_time.as_ref().map(|time| time.0);
        if self.renewed_at.is_some() && renewed_at != self.renewed_at {
            self.has_seen_renewal = renewed_at > self.renewed_at;
        }
        self.renewed_at = renewed_at;
    }

    /// Begins the wait for the Lease to run out anew, if another replica holds it and has changed it.
    fn observe(&mut self, lease: &Lease, spec: &LeaseSpec) {
        if self.observed.as_ref().is_some_and(|observed| observed.spec == *spec) {
            return;
        }
        // A store is locked, so whoever held the Lease with this one has died. Later on it
        // would be someone with a copy of it.
        let is_left_by_own_crash = !self.has_taken_part && self.was_held_with_own_store(lease, spec);
        if holder(spec).is_none() || self.is_holder(spec) || is_left_by_own_crash {
            self.observed = None;
            return;
        }
        if self.observed.is_none() {
            tracing::info!(
                lease = self.address(),
                holder = spec.holder_identity,
                "standing back: another operator holds the Lease"
            );
        }
        self.observed = Some(Observed { spec: spec.clone(), since: Instant::now() });
    }

    /// Whether another replica's Lease has yet to run out, by the duration that its holder has set.
    fn is_held_by_another(&self) -> bool {
        let Some(Observed { spec, since }) = &self.observed else { return false };
        let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        since.elapsed() < seconds.map_or(self.candidate.duration, Duration::from_secs)
    }

    /// Whether nobody had renewed the Lease for over a minute when this replica first saw it so.
    fn was_long_unrenewed(&self) -> bool {
        let Some(renewed_at) = self.renewed_at else { return false };
        // The time that this replica has waited for the Lease to run out is part of any failover.
        let waited = self.observed.as_ref().map(|observed| observed.since.elapsed()).unwrap_or_default();
        !self.has_seen_renewal && elapsed(renewed_at, Timestamp::now() - waited) > MINUTE
    }

    /// `lease` with this replica as its holder from this moment. `before` is its spec as it was read.
    fn claimed(&self, mut lease: Lease, before: LeaseSpec) -> Lease {
        lease.metadata.name = Some(self.name.clone());
        let annotations = lease.annotations_mut();
        match &self.candidate.pod {
            Some(pod) => annotations.insert(HISTORY.into(), pod.clone()),
            None => annotations.remove(HISTORY),
        };
        annotations.insert(STORE.into(), self.candidate.store.clone());

        let is_renewal = self.is_holder(&before);
        let transitions = match before.lease_transitions {
            None => 0,
            Some(count) if is_renewal => count,
            Some(count) => count.saturating_add(1),
        };
        let now = Some(MicroTime(Timestamp::now()));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.candidate.duration.as_secs().try_into().ok(),
            acquire_time: if is_renewal { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        });
        lease
    }

    /// Releases the Lease, which lets the next replica in at once. Every attempt must have ended.
    pub async fn resign(self) {
        let release = async || {
            let mut lease = self.read().await?.unwrap_or_default();
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.take_if(|holder| *holder == self.identity).is_some() {
                self.write(&lease).await?;
            }
            Ok::<_, Failure>(())
        };
        // A renewal that was under way can still land, and beat the first try.
        let twice = async { release().await.is_ok() || release().await.is_ok() };
        if self.has_taken_part && timeout(self.candidate.duration / 3, twice).await != Ok(true) {
            tracing::warn!(lease = self.address(), "could not release the Lease: it will run out");
        }
    }
}
