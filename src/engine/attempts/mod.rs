//! The attempts that run: their tasks, their time-outs, and what they have read.
//!
//! Each attempt is a task, which is in `task`. It cannot touch the engine's state, so it sends a `Request` to the
//! loop and waits for the reply. This file keeps what the loop knows of each task. When one ends, `conclude` turns
//! its result into an outcome for the lifecycle. `inherit` runs before a new object's first attempt, and looks for an orphan.

mod conclude;
mod inherit;
mod task;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use conclude::Conclusion;
use jiff::Timestamp;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use task::Line;
pub(super) use task::{Message, Reply, Request};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    cluster::Cluster,
    config::{Config, KindId},
    model::{
        change::{Activity, Change, Resource, Uid},
        reading::{Reading, UNAVAILABLE},
        uses,
    },
    runtime::{clock::Clock, fence::Fence, timers::Timers},
};
use crate::{
    author::{Attempt, Earlier, Found, Gathered, Packed, Progress, wait},
    failure::Failure,
    lifecycle::{AttemptResult, Edge, Fact, Inputs, Outcome, Period, Report, Target, time::after},
    status::{limits::MAX_EDGES, patch::StatusChange},
    store::ResourceId,
};

struct Running {
    token: u64,
    number: u64,
    timeout: Duration,
    _task: AbortOnDropHandle<()>,
    gathered: Arc<Mutex<Gathered>>,
    span: tracing::Span,
    inputs: Inputs,
    /// The keys of the uses that it has had.
    used: BTreeSet<String>,
    status_changed: bool,
    /// Reads that wait for a watch's first list.
    parked: Vec<(Edge, Reply<Found>)>,
    /// What it asks before the reconciler runs, while there is no answer.
    postponed: Option<Request>,
}

/// How an attempt ended.
pub(super) struct Ended {
    pub number: u64,
    pub outcome: Outcome,
    pub status: StatusChange,
    pub span: tracing::Span,
}

/// Dropping it ends every attempt at once, which is what losing the lead needs.
pub(super) struct Attempts {
    config: Arc<Config>,
    cluster: Arc<dyn Cluster>,
    clock: Clock,
    fence: Fence,
    outbox: mpsc::UnboundedSender<Message>,
    running: BTreeMap<Uid, Running>,
    started: u64,
    timeouts: Timers<Uid>,
    store_id: Arc<str>,
    earlier: BTreeMap<Uid, Earlier>,
}

fn position(edges: &[Edge], edge: &Edge) -> Option<usize> {
    edges.iter().position(|known| known.is_same_read(edge))
}

impl Attempts {
    /// With the messages that its tasks will send.
    pub fn new(
        config: Arc<Config>,
        cluster: Arc<dyn Cluster>,
        clock: Clock,
        fence: Fence,
        store_id: &str,
    ) -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (outbox, messages) = mpsc::unbounded_channel();
        let attempts = Self {
            config,
            cluster,
            clock,
            fence,
            outbox,
            running: BTreeMap::new(),
            started: 0,
            timeouts: Timers::default(),
            store_id: store_id.into(),
            earlier: BTreeMap::new(),
        };
        (attempts, messages)
    }

    pub fn follow(&mut self, change: &Change) {
        let uid = &change.resource.uid;
        let is_cut_short = (change.is_no_longer_ours() || change.resource.activity == Activity::Idle)
            && self.stop(uid).is_some();
        if is_cut_short
            || change.is_no_longer_ours()
            || change.has(|fact| matches!(fact, Fact::Contradicted { .. }))
        {
            self.earlier.remove(uid);
        }
    }

    fn stop(&mut self, uid: &Uid) -> Option<Running> {
        self.timeouts.clear(uid);
        self.running.remove(uid)
    }

    fn line(&self, uid: Uid, kind: KindId, token: u64) -> Line {
        Line {
            uid,
            token,
            kind,
            has_finalizer: false,
            store_id: self.store_id.clone(),
            config: self.config.clone(),
            cluster: self.cluster.clone(),
            clock: self.clock.clone(),
            outbox: self.outbox.clone(),
        }
    }

    fn prepare(&self, resource: &Resource, token: u64) -> (Arc<Line>, Attempt) {
        let has_finalizer = resource.parsed.has_finalizer && resource.unwritten_seed().is_none();
        let line = Arc::new(Line { has_finalizer, ..self.line(resource.uid.clone(), resource.kind, token) });
        let earlier = self.earlier.get(&resource.uid).copied().unwrap_or_default();
        let mut attempt = Attempt::new(
            resource.id.clone(),
            resource.object.clone(),
            resource.life.clone(),
            earlier,
            line.clone(),
        );
        attempt.situation.management = resource.parsed.management;
        attempt.situation.deletion_policy = resource.parsed.deletion_policy;
        (line, attempt)
    }

    /// Finds out from `object` whether its kind has a cleanup, and tells whether that is news.
    pub fn learn_of_cleanup(&self, id: KindId, object: &DynamicObject) -> bool {
        let kind = self.config.kind(id);
        if kind.options.has_cleanup.get().is_some() {
            return false;
        }
        // No code of the author's runs with this attempt, so it need not be the object's.
        let nobody = Arc::new(ResourceId::new("", "", None, "", ""));
        let line = Arc::new(self.line(Uid::default(), id, 0));
        let attempt =
            Attempt::new(nobody, Packed::new(object, None), Arc::default(), Earlier::default(), line);
        let answer = self.config.guarded("a reconciler", || kind.driver.has_cleanup(object, &attempt));
        answer.is_some_and(|has_cleanup| kind.options.has_cleanup.set(has_cleanup).is_ok())
    }

    /// Whether an attempt on it would begin by adding the finalizer, for its cleanup.
    pub fn adds_finalizer(&self, resource: &Resource) -> bool {
        let options = &self.config.kind(resource.kind).options;
        !options.manual_finalizer && options.has_cleanup()
    }

    pub fn start(&mut self, resource: &Resource, object: DynamicObject, related_version: u64) {
        let Resource { id, life, parsed, .. } = resource;
        // A check has not been counted yet.
        let number = life.attempts.saturating_add(u64::from(!life.is_running()));
        let span = tracing::info_span!(
            "attempt",
            kind = id.kind,
            namespace = id.namespace,
            name = id.name,
            generation = life.generation,
            number
        );
        self.started += 1;
        let (line, attempt) = self.prepare(resource, self.started);
        let gathered = attempt.gathered();
        let run = self.fence.clone().guard(task::run(line, attempt, resource.clone(), object));
        let running = Running {
            token: self.started,
            number,
            timeout: self.config.timeout_of(resource.kind),
            _task: AbortOnDropHandle::new(tokio::spawn(run.instrument(span.clone()))),
            gathered,
            span,
            inputs: Inputs {
                edges: Vec::new(),
                spec_version: parsed.spec_version,
                metadata_version: resource.metadata_version(),
                related_version,
                scope: parsed.scope.to_string(),
            },
            used: BTreeSet::new(),
            status_changed: false,
            parked: Vec::new(),
            postponed: None,
        };
        self.running.insert(resource.uid.clone(), running);
    }

    /// What a message asks, unless its attempt has been ended.
    pub fn open(
        &mut self,
        Message { uid, token, request }: Message,
        now: Timestamp,
    ) -> Option<(Uid, Request)> {
        let running = self.running.get(&uid).filter(|running| running.token == token)?;
        if matches!(request, Request::Begun) {
            self.timeouts.set(uid.clone(), after(now, running.timeout));
        }
        Some((uid, request))
    }

    /// Answers a read and records its edge, or parks it until there is an answer.
    pub fn answer(
        &mut self,
        uid: &Uid,
        mut edge: Edge,
        reading: Reading,
        used: Option<String>,
        reply: Reply<Found>,
    ) {
        let Some(running) = self.running.get_mut(uid) else { return };
        let edges = &mut running.inputs.edges;
        // Read twice, it keeps the first version, so that a change in between is not lost.
        let index = position(edges, &edge).unwrap_or(edges.len());
        if index >= MAX_EDGES {
            let message = format!("an attempt may read {MAX_EDGES} objects by name: use `list` for more");
            return drop(reply.send(Err(Failure::invalid(message).with_code("TooManyReads"))));
        }
        edge.version = reading.version().unwrap_or(UNAVAILABLE);
        let answer = match reading {
            Reading::Pending => return running.parked.push((edge, reply)),
            Reading::Unreachable(failure) => Err(failure),
            Reading::Unavailable(reason, message) => Err(wait(index, reason, message)),
            Reading::Found { objects, ready, version } => {
                running.used.extend(used.clone());
                Ok(Found { edge: index, objects, ready, version, used })
            }
        };
        edges.extend((index == edges.len()).then_some(edge));
        reply.send(answer).ok();
    }

    /// Moves an edge on to what the attempt itself has written.
    pub fn wrote(&mut self, uid: &Uid, edge: &Edge, reading: &Reading) {
        let Some(edges) = self.running.get_mut(uid).map(|running| &mut running.inputs.edges) else { return };
        if let Some((index, version)) = position(edges, edge).zip(reading.version()) {
            edges[index].version = version;
        }
    }

    /// Keeps a request that cannot be answered yet, until [`Self::take_parked`].
    pub fn postpone(&mut self, uid: &Uid, request: Request) {
        if let Some(running) = self.running.get_mut(uid) {
            running.postponed = Some(request);
        }
    }

    pub fn take_parked(&mut self) -> Vec<(Uid, Request)> {
        let mut all = Vec::new();
        for (uid, running) in &mut self.running {
            let reads = running.parked.drain(..).map(|(edge, reply)| Request::Read(edge, reply));
            all.extend(reads.chain(running.postponed.take()).map(|request| (uid.clone(), request)));
        }
        all
    }

    /// What running attempts have read, or wait to.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        let edges = self.running.values().flat_map(|running| {
            running.inputs.edges.iter().chain(running.parked.iter().map(|(edge, _)| edge))
        });
        edges.map(|edge| &edge.target)
    }

    /// What the author has changed in status since this was last asked.
    pub fn take_status(&mut self, uid: &Uid) -> StatusChange {
        let Some(running) = self.running.get_mut(uid) else { return StatusChange::default() };
        let status = running.gathered.lock().take_status();
        running.status_changed |= !status.is_empty();
        status
    }

    pub fn end(
        &mut self,
        resource: &Resource,
        result: Result<Progress, Failure>,
        now: Timestamp,
    ) -> Option<Ended> {
        let status = self.take_status(&resource.uid);
        let Running { number, gathered, span, inputs, used, status_changed, .. } =
            self.stop(&resource.uid)?;
        let mut gathered = gathered.lock();
        let conclusion = Conclusion {
            config: &self.config,
            resource,
            secrets: &gathered.secrets,
            edges: &inputs.edges,
            now,
        };
        let has_plan = gathered.held.reason().is_some();
        self.earlier.entry(resource.uid.clone()).or_default().follow(&result, has_plan);
        let result = span.in_scope(|| conclusion.of(result));
        // One that has stopped at the gate may not have got as far as all that it uses.
        if matches!(result, AttemptResult::Ready { .. }) && !resource.life.deleting && !has_plan {
            gathered.forgotten.extend(uses::keys(&resource.life).filter(|key| !used.contains(*key)).cloned());
        }
        let (passed, forgotten) =
            (std::mem::take(&mut gathered.passed), std::mem::take(&mut gathered.forgotten));
        let report = Box::new(Report { inputs, passed, forgotten, status_changed, finalizer: false });
        Some(Ended { number, outcome: Outcome { result, report }, status, span })
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timeouts.next()
    }

    /// Kept here and not in the attempt's task, so that it also ends one that blocks its thread.
    pub fn next_timed_out(&mut self, now: Timestamp) -> Option<(Uid, Request)> {
        let uid = self.timeouts.pop(now)?;
        let message =
            format!("the attempt did not end within {}", Period::every(self.running.get(&uid)?.timeout));
        Some((uid, Request::Ended(Err(Failure::unanswered(message).with_code("AttemptTimedOut")))))
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }
}

#[cfg(test)]
mod tests;
