//! The attempts that run: their tasks, their time-outs, and what they have read.
//!
//! An attempt is a task, which cannot touch the engine's state. It sends each `link::Request` to the loop, and waits for
//! the reply. This file keeps what the loop knows of each task, so start here. One attempt goes like this:
//!
//! 1. `Attempts::start` spawns `task::run`. On a new object, `inherit` first looks for an orphan to take over.
//! 2. The task runs the author's code. `Attempts::answer_read` replies to each read, and records it as an edge.
//! 3. The task sends its result, or its time-out comes. `Attempts::end` has `conclude` make an outcome of that.

mod absent_records;
mod conclude;
mod inherit;
mod link;
mod task;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use absent_records::AbsentRecords;
use conclude::Conclusion;
use jiff::Timestamp;
use kube::api::DynamicObject;
use link::EngineLink;
pub(super) use link::{Message, Reply, Request};
use parking_lot::Mutex;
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
    runtime::{clock::Clock, fence::Fence, table::Table, timers::Timers},
};
use crate::{
    author::{Attempt, Earlier, Found, Gathered, Packed, Progress, wait},
    failure::Failure,
    lifecycle::{AttemptResult, Edge, Fact, Inputs, Outcome, Period, Report, Target, time::after},
    status::{limits::MAX_EDGES, patch::StatusChange},
    store::ResourceId,
};

/// What the loop knows of one running attempt.
struct Running {
    /// Tells this task's messages from those of an earlier task on the same resource.
    token: u64,
    /// The attempt's number in the resource's log.
    number: u64,
    timeout: Duration,
    _task: AbortOnDropHandle<()>,
    /// What the author's code has set so far. It is shared, so it survives a task that is aborted.
    gathered: Arc<Mutex<Gathered>>,
    span: tracing::Span,
    /// The versions of all that the attempt has seen.
    inputs: Inputs,
    /// The keys of the uses that the attempt's reads have amounted to.
    used: BTreeSet<String>,
    /// Whether the author's code has changed the status at any time in this attempt.
    status_changed: bool,
    /// It has required an object that was only applying an edit.
    found_dependency_in_edit: bool,
    /// The reads that cannot be answered yet, as before a watch's first list.
    parked_reads: Vec<(Edge, Reply<Found>)>,
    /// The request that the task makes before the author's code runs, while that cannot be answered.
    parked_request: Option<Request>,
}

/// How an attempt ended.
pub(super) struct Ended {
    pub number: u64,
    pub outcome: Outcome,
    /// The author's changes to status that `publish` has not been given yet.
    pub status: StatusChange,
    /// It has required an object that was only applying an edit.
    pub found_dependency_in_edit: bool,
    pub span: tracing::Span,
}

/// The running attempts. Dropping this ends them all at once, which is what losing the lead needs.
pub(super) struct Attempts {
    config: Arc<Config>,
    cluster: Arc<dyn Cluster>,
    clock: Clock,
    fence: Fence,
    outbox: mpsc::UnboundedSender<Message>,
    running: BTreeMap<Uid, Running>,
    /// The token of the attempt that started last. No attempt has the token 0.
    last_token: u64,
    timeouts: Timers<Uid>,
    store_id: Arc<str>,
    absent_records: Arc<Mutex<AbsentRecords>>,
    /// What each resource's earlier attempts have left in doubt. With no entry, everything is.
    earlier: Table<Uid, Earlier>,
}

/// The index of the edge that is the same read as `edge`.
fn position(edges: &[Edge], edge: &Edge) -> Option<usize> {
    edges.iter().position(|known| known.is_same_read(edge))
}

impl Attempts {
    /// Gives the owner, and the inbox to which its tasks send their messages.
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
            last_token: 0,
            timeouts: Timers::default(),
            store_id: store_id.into(),
            absent_records: Arc::default(),
            earlier: Table::default(),
        };
        (attempts, messages)
    }

    pub fn follow(&mut self, change: &Change) {
        let uid = &change.resource.uid;
        // An attempt that has ended by itself is no longer in `running`. So if one is there and the resource
        // is idle, `resources` has interrupted it.
        let must_stop = change.is_no_longer_ours() || change.resource.activity == Activity::Idle;
        let is_cut_short = must_stop && self.stop(uid).is_some();
        let is_contradicted = change.has(|fact| matches!(fact, Fact::Contradicted { .. }));
        // In each of these cases a call may have taken effect unseen, so the next attempt starts in doubt.
        let is_in_doubt = is_cut_short || is_contradicted || change.is_no_longer_ours();
        if is_in_doubt {
            self.earlier.remove(uid);
        }
    }

    /// Takes out the resource's running attempt, whose task is aborted when that is dropped.
    fn stop(&mut self, uid: &Uid) -> Option<Running> {
        self.timeouts.clear(uid);
        self.running.remove(uid)
    }

    fn link(&self, uid: Uid, kind: KindId, token: u64) -> EngineLink {
        EngineLink {
            uid,
            token,
            kind,
            is_finalizer_written: false,
            store_id: self.store_id.clone(),
            config: self.config.clone(),
            cluster: self.cluster.clone(),
            absent_records: self.absent_records.clone(),
            clock: self.clock.clone(),
            outbox: self.outbox.clone(),
        }
    }

    /// The `Attempt` that the author's code is given.
    fn new_attempt(&self, resource: &Resource, link: Arc<EngineLink>) -> Attempt {
        let earlier = self.earlier.get(&resource.uid).copied().unwrap_or_default();
        let mut attempt =
            Attempt::new(resource.id.clone(), resource.object.clone(), resource.life.clone(), earlier, link);
        attempt.situation.management = resource.parsed.management;
        attempt.situation.deletion_policy = resource.parsed.deletion_policy;
        attempt
    }

    /// Finds out whether a kind has a cleanup, which takes one of its objects that decodes.
    /// True if this call has settled the question, either way.
    pub fn learn_of_cleanup(&self, id: KindId, object: &Packed) -> bool {
        let kind = self.config.kind(id);
        if kind.options.has_cleanup.get().is_some() {
            return false;
        }
        // No code of the author's runs with this attempt, so it need not be the object's.
        let nobody = Arc::new(ResourceId::new("", "", None, "", ""));
        let link = Arc::new(self.link(Uid::default(), id, 0));
        let attempt = Attempt::new(nobody, object.clone(), Arc::default(), Earlier::default(), link);
        let answer = self
            .config
            .catching_panics("a reconciler", || kind.driver.has_cleanup(&object.whole(), &attempt));
        let Some(has_cleanup) = answer else { return false };
        kind.options.has_cleanup.set(has_cleanup).is_ok()
    }

    /// Notes that an orphan's record may have been written, which no earlier read can have shown.
    pub fn note_record_written(&self, now: Timestamp) {
        self.absent_records.lock().note_written(now);
    }

    /// Whether an attempt on `resource` would begin by adding the finalizer, for its cleanup.
    pub fn adds_finalizer(&self, resource: &Resource) -> bool {
        let options = &self.config.kind(resource.kind).options;
        !options.manual_finalizer && options.has_cleanup()
    }

    /// Spawns an attempt. `object` is the resource's object, with any status that is not published yet.
    pub fn start(&mut self, resource: &Resource, object: DynamicObject, related_version: u64) {
        debug_assert_eq!(resource.activity, Activity::Attempting, "the next change would stop this attempt");
        let Resource { id, life, parsed, .. } = resource;
        // A check of a Ready resource starts with no event, so the log has not counted it yet.
        let number = if life.is_running() { life.attempts } else { life.attempts.saturating_add(1) };
        let span = tracing::info_span!(
            "attempt",
            kind = id.kind,
            namespace = id.namespace,
            name = id.name,
            generation = life.generation,
            number
        );
        self.last_token += 1;
        let token = self.last_token;
        let link = Arc::new(EngineLink {
            // The seed goes out in the same write as the finalizer, so that write is due if either is missing.
            is_finalizer_written: parsed.has_finalizer && resource.unwritten_seed().is_none(),
            ..self.link(resource.uid.clone(), resource.kind, token)
        });
        let attempt = self.new_attempt(resource, link.clone());
        let gathered = attempt.gathered();
        let run = self.fence.clone().guard(task::run(link, attempt, resource.clone(), object));
        let running = Running {
            token,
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
            found_dependency_in_edit: false,
            parked_reads: Vec::new(),
            parked_request: None,
        };
        self.running.insert(resource.uid.clone(), running);
    }

    /// The request in a message, and whose it is. None if the attempt that sent it has been ended since.
    pub fn accept(&mut self, message: Message, now: Timestamp) -> Option<(Uid, Request)> {
        let Message { uid, token, request } = message;
        let running = self.running.get(&uid).filter(|running| running.token == token)?;
        // The time-out starts only here, so that a slow disk does not count against the author's code.
        if matches!(request, Request::Begun) {
            self.timeouts.set(uid.clone(), after(now, running.timeout));
        }
        Some((uid, request))
    }

    /// Replies to a read and records its edge, or parks the read while the reading is pending.
    /// `used` is the key of the use that the read amounts to, if any.
    pub fn answer_read(
        &mut self,
        uid: &Uid,
        mut edge: Edge,
        reading: Reading,
        used: Option<String>,
        reply: Reply<Found>,
    ) {
        let Some(running) = self.running.get_mut(uid) else { return };
        let edges = &mut running.inputs.edges;
        let known = position(edges, &edge);
        let index = known.unwrap_or(edges.len());
        if index >= MAX_EDGES {
            let message = format!("an attempt may read {MAX_EDGES} objects by name: use `list` for more");
            reply.send(Err(Failure::invalid(message).with_code("TooManyReads"))).ok();
            return;
        }
        // A read that fails is an edge too, so that the resource is woken once the target can be read.
        edge.version = reading.version().unwrap_or(UNAVAILABLE);
        let answer = match reading {
            Reading::Pending => {
                running.parked_reads.push((edge, reply));
                return;
            }
            Reading::Unreachable(failure) => Err(failure),
            Reading::Unavailable(reason, message) => Err(wait(index, reason, message)),
            Reading::Found { objects, ready, version } => {
                running.used.extend(used.clone());
                Ok(Found { edge: index, objects, ready, version, used })
            }
        };
        // What is read twice keeps its first version, so that a change in between is not lost.
        if known.is_none() {
            edges.push(edge);
        }
        debug_assert!(edges.len() <= MAX_EDGES, "the checkpoint has no room for more edges");
        reply.send(answer).ok();
    }

    /// Notes that the attempt requires an object that is only applying an edit.
    pub fn note_dependency_in_edit(&mut self, uid: &Uid) {
        if let Some(running) = self.running.get_mut(uid) {
            running.found_dependency_in_edit = true;
        }
    }

    /// Moves an edge on to the version that the attempt itself has written, so that the write does not wake it.
    pub fn advance_edge(&mut self, uid: &Uid, edge: &Edge, written: &Reading) {
        let Some(running) = self.running.get_mut(uid) else { return };
        let edges = &mut running.inputs.edges;
        if let Some(index) = position(edges, edge)
            && let Some(version) = written.version()
        {
            edges[index].version = version;
        }
    }

    /// Keeps a request that cannot be answered yet, until [`Self::take_parked`].
    pub fn park(&mut self, uid: &Uid, request: Request) {
        if let Some(running) = self.running.get_mut(uid) {
            debug_assert!(running.parked_request.is_none(), "a task awaits each reply before it asks again");
            running.parked_request = Some(request);
        }
    }

    /// Takes out every parked read and request, for the loop to serve again.
    pub fn take_parked(&mut self) -> Vec<(Uid, Request)> {
        let mut all = Vec::new();
        for (uid, running) in &mut self.running {
            let reads = running.parked_reads.drain(..).map(|(edge, reply)| Request::Read(edge, reply));
            all.extend(reads.chain(running.parked_request.take()).map(|request| (uid.clone(), request)));
        }
        all
    }

    /// What running attempts have read, or wait to read.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        let edges = self.running.values().flat_map(|running| {
            running.inputs.edges.iter().chain(running.parked_reads.iter().map(|(edge, _)| edge))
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

    /// Ends the resource's attempt with `result`, and gives what is to be recorded. None if none is running.
    pub fn end(
        &mut self,
        resource: &Resource,
        result: Result<Progress, Failure>,
        now: Timestamp,
    ) -> Option<Ended> {
        let status = self.take_status(&resource.uid);
        let Running {
            number, gathered, span, inputs, used, status_changed, found_dependency_in_edit, ..
        } = self.stop(&resource.uid)?;
        let mut gathered = gathered.lock();
        let has_plan = gathered.held.reason().is_some();
        self.earlier.entry(resource.uid.clone()).or_default().record_outcome(&result, &gathered);

        let conclusion = Conclusion {
            config: &self.config,
            resource,
            secrets: &gathered.secrets,
            edges: &inputs.edges,
            now,
        };
        let result = span.in_scope(|| conclusion.of(result));

        // A use ends when its user succeeds without it. But an attempt that has stopped at the gate may not
        // have got as far as all that it uses, and the uses of a deleted object last until it is released.
        let is_ready = matches!(result, AttemptResult::Ready { .. });
        let has_shown_all_uses = is_ready && !has_plan && !resource.life.deleting;
        if has_shown_all_uses {
            let unused = uses::keys(&resource.life).filter(|key| !used.contains(*key));
            gathered.forgotten.extend(unused.cloned());
        }
        let report = Box::new(Report {
            inputs,
            passed: std::mem::take(&mut gathered.passed),
            forgotten: std::mem::take(&mut gathered.forgotten),
            status_changed,
            // `Resources::finish` fills this in.
            finalizer: false,
        });
        Some(Ended { number, outcome: Outcome { result, report }, status, found_dependency_in_edit, span })
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.timeouts.next()
    }

    /// The next attempt that has run out of time, with the request that ends it.
    ///
    /// The time-out is kept here and not in the task, so that it also ends an attempt that blocks its thread.
    pub fn next_timed_out(&mut self, now: Timestamp) -> Option<(Uid, Request)> {
        let uid = self.timeouts.pop(now)?;
        let timeout = Period::every(self.running.get(&uid)?.timeout);
        let failure = Failure::unanswered(format!("the attempt did not end within {timeout}"));
        Some((uid, Request::Ended(Err(failure.with_code("AttemptTimedOut")))))
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }
}

#[cfg(test)]
mod tests;
