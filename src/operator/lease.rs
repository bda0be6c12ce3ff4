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

const HISTORY: &str = "kube-rearm.io/history";
/// The store of the last holder, which stays when the Lease is released.
const STORE: &str = "kube-rearm.io/store";
/// How often a replica that stands by looks, which bounds a hand-over.
const POLL: Duration = Duration::from_millis(500);
const WHEN_REFUSED: &str = ". Nothing runs until the operator may get, create and update it. For one replica only, set REARM_LEASE=off";

/// One unbroken time as the leader.
#[derive(Clone)]
pub(super) struct Term {
    pub fence: Fence,
    /// The address of the Lease, where someone has named one. Status then points to it, so that a
    /// failover need not write.
    pub lease: Option<String>,
    pub before: Before,
}

/// Who led before a term.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Before {
    /// A replica with this same store, or nobody.
    ThisStore,
    AnotherStore,
    /// Another store, and then nobody for over a minute. No failover takes that long, but a restored Lease
    /// looks so. With no log to compare with, nothing else shows the restore.
    AnotherStoreLongAgo,
}

/// By both clocks. The monotonic one stands still while the host sleeps, and the wall can be set back.
#[derive(Clone, Copy)]
struct Deadline(Instant, Timestamp);

impl Deadline {
    fn after(time: Duration) -> Self {
        Self(Instant::now() + time, after(Timestamp::now(), time))
    }

    fn left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now()).min(elapsed(Timestamp::now(), self.1))
    }
}

/// A term, and when it ends.
struct Tenure {
    term: Term,
    until: Arc<Mutex<Deadline>>,
}

impl Tenure {
    fn new(lease: Option<String>, before: Before, until: Deadline) -> Self {
        let until = Arc::new(Mutex::new(until));
        let own = until.clone();
        let fence = Fence::new(move || !own.lock().left().is_zero());
        Self { term: Term { fence, lease, before }, until }
    }
}

enum Claim {
    Won(Before),
    Lost,
}

pub(super) struct Candidate {
    /// `NAME` or `NAMESPACE/NAME`.
    pub lease: String,
    /// Nobody has named this Lease, so its name can change with a release.
    pub is_default: bool,
    pub duration: Duration,
    pub store: String,
    pub pod: Option<String>,
}

pub(super) struct Elector {
    client: Client,
    target: Target,
    namespace: String,
    name: String,
    identity: String,
    candidate: Candidate,
    /// The Lease as another replica holds it, and since when it has been so.
    seen: Option<(LeaseSpec, Instant)>,
    /// It has read the Lease, and has won or lost.
    has_voted: bool,
    /// The last renewal that it has read.
    renewed_at: Option<Timestamp>,
    /// It has seen that time go forward, and not back since. The holder's clock may be anywhere.
    has_seen_renewal: bool,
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
            seen: None,
            has_voted: false,
            renewed_at: None,
            has_seen_renewal: false,
        }
    }

    fn address(&self) -> String {
        format!("lease/{}/{}", self.namespace, self.name)
    }

    /// Leads for at most two thirds of the Lease after the last renewal was sent.
    pub async fn campaign(&mut self, terms: &watch::Sender<Option<Term>>, handle: &Handle) -> Infallible {
        let duration = self.candidate.duration;
        let (mut tenure, mut failing_since) = (None::<Tenure>, None);
        // No wait may outlast the term.
        let within = |tenure: &Option<Tenure>, wait: Duration| {
            tenure.as_ref().map_or(wait, |tenure| tenure.until.lock().left().min(wait))
        };
        loop {
            let until = Deadline::after(duration * 2 / 3);
            let claim = timeout(within(&tenure, duration / 3), self.claim()).await;
            let claim = claim.unwrap_or_else(|_| Err(Failure::unanswered("no answer")));
            let was_leading = tenure.is_some();
            // One that ran out is never extended, since its engine has missed what happened since.
            let has_ended =
                tenure.take_if(|tenure| !tenure.term.fence.is_open() || matches!(claim, Ok(Claim::Lost)));
            has_ended.inspect(|ended| ended.term.fence.close());
            let (mut pause, mut trouble) = (POLL, None);
            match claim {
                Ok(claim) => {
                    (self.has_voted, failing_since) = (true, None);
                    if let Claim::Won(before) = claim {
                        let lease = (!self.candidate.is_default).then(|| self.address());
                        let tenure = tenure.get_or_insert_with(|| Tenure::new(lease, before, until));
                        *tenure.until.lock() = until;
                        pause = duration * 2 / 15;
                    }
                }
                Err(failure) => {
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
                    let failing = failing_since.get_or_insert_with(Instant::now).elapsed();
                    trouble = ((is_refused && tenure.is_none()) || failing >= PATIENCE).then_some(why);
                }
            }
            handle.live.lock().lease_trouble = trouble;
            terms.send_replace(tenure.as_ref().map(|tenure| tenure.term.clone()));
            if was_leading != tenure.is_some() {
                tracing::info!(
                    lease = self.address(),
                    identity = self.identity,
                    leading = tenure.is_some(),
                    "leadership changed"
                );
            }
            sleep(within(&tenure, pause)).await;
        }
    }

    async fn read(&self) -> Result<Option<Lease>, Failure> {
        let found = request::get(&self.client, &self.target).await?;
        Ok(found.map(|found| decode(&found)).transpose()?)
    }

    /// It fails with status 409 if the Lease has been written since it was read.
    async fn write(&self, lease: &Lease) -> Result<(), Failure> {
        let (leases, params, body) =
            (request::to(&self.target), PostParams::default(), serde_json::to_vec(lease)?);
        let request = match lease.metadata.resource_version {
            Some(_) => leases.replace(&self.name, &params, body)?,
            None => leases.create(&params, body)?,
        };
        request::send(&self.client, request).await.map(drop)
    }

    async fn claim(&mut self) -> Result<Claim, Failure> {
        let found = self.read().await?;
        let mut lease = found.clone().unwrap_or_default();
        let before = lease.spec.clone().unwrap_or_default();
        let renewed_at = before.renew_time.as_ref().map(|time| time.0);
        if self.renewed_at.is_some() && renewed_at != self.renewed_at {
            self.has_seen_renewal = renewed_at > self.renewed_at;
        }
        self.renewed_at = renewed_at;
        let is_ours = before.holder_identity.as_ref() == Some(&self.identity);
        let has_our_store = match before.holder_identity.as_deref().filter(|holder| !holder.is_empty()) {
            Some(holder) => holder.contains(&format!("_{}_", self.candidate.store)),
            None => lease.annotations().get(STORE) == Some(&self.candidate.store),
        };
        if found.is_some() && self.seen.as_ref().is_none_or(|(spec, _)| *spec != before) {
            // A store is locked, so whoever held the Lease with this one has died. Later on it
            // would be someone with a copy of it.
            let is_free = is_ours
                || (has_our_store && !self.has_voted)
                || before.holder_identity.as_ref().is_none_or(String::is_empty);
            if !is_free && self.seen.is_none() {
                tracing::info!(
                    lease = self.address(),
                    holder = before.holder_identity,
                    "standing back: another operator holds the Lease"
                );
            }
            self.seen = (!is_free).then(|| (before.clone(), Instant::now()));
        }
        // A Lease that was deleted under its holder is waited out too.
        if let Some((spec, since)) = &self.seen {
            let lasts = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            if since.elapsed() < lasts.map_or(self.candidate.duration, Duration::from_secs) {
                return Ok(Claim::Lost);
            }
        }

        // The time that this replica has waited for the Lease to run out is part of any failover.
        let first_seen =
            Timestamp::now() - self.seen.as_ref().map(|(_, since)| since.elapsed()).unwrap_or_default();
        let led = match renewed_at {
            _ if found.is_none() || has_our_store => Before::ThisStore,
            Some(at) if !self.has_seen_renewal && elapsed(at, first_seen) > MINUTE => {
                Before::AnotherStoreLongAgo
            }
            _ => Before::AnotherStore,
        };
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(self.name.clone());
        lease.annotations_mut().remove(HISTORY);
        lease.annotations_mut().extend(self.candidate.pod.clone().map(|pod| (HISTORY.into(), pod)));
        lease.annotations_mut().insert(STORE.into(), self.candidate.store.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.candidate.duration.as_secs().try_into().ok(),
            acquire_time: if is_ours { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                before.lease_transitions.map_or(0, |n| n.saturating_add(i32::from(!is_ours))),
            ),
            ..LeaseSpec::default()
        });
        match self.write(&lease).await {
            Err(failure) if failure.http_status() == Some(409) && !is_ours => Ok(Claim::Lost),
            written => written.map(|()| Claim::Won(led)),
        }
    }

    /// Lets the next replica in at once. Every attempt must have ended.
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
        if self.has_voted && timeout(self.candidate.duration / 3, twice).await != Ok(true) {
            tracing::warn!(lease = self.address(), "could not release the Lease: it will run out");
        }
    }
}
