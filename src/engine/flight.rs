//! Starting an attempt, serving it while it runs, and recording how it ended.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use tokio::{sync::oneshot, task::AbortHandle};
use tracing::Instrument;

use super::{
    Alarm, Attempt, Engine, Progress,
    attempt::Local,
    cache::Listing,
    name_of,
    reading::Found,
    scheduler::{Job, Lane},
    slot::{Slot, Uid},
};
use crate::{
    failure::{Class, Failure},
    lifecycle::{
        AttemptResult, Cause, Edge, Input, Inputs, Note, Outcome, Period, Report, State,
        time::{after, elapsed},
    },
    status::conditions::reason_from,
    text,
};

/// An attempt that ends sooner publishes only its outcome.
const SHOW_AFTER: Duration = Duration::from_secs(1);
/// Edges are kept in the object's status, which has to stay small.
const MAX_EDGES: usize = 256;

pub(super) struct Flight {
    /// Lets the result of an attempt that was ended be dropped.
    token: u64,
    number: u64,
    scope: Arc<str>,
    task: AbortHandle,
    local: Arc<Mutex<Local>>,
    span: tracing::Span,
    pub inputs: Inputs,
    /// The sibling groups in which someone has turned Ready since it began.
    pub heard: std::collections::BTreeSet<u64>,
    status_changed: bool,
}

pub(super) enum Request {
    /// Its start is on disk, and the author's code is about to run.
    Begun,
    Patched(Box<DynamicObject>),
    Read(Edge, oneshot::Sender<Result<Found, Failure>>),
    /// Perhaps with a value to remember.
    Publish(Option<(String, String)>, oneshot::Sender<()>),
    Ended(Result<Progress, Failure>),
}

impl Engine {
    /// Tells whether one was due, and had a worker.
    pub(super) fn start_next_attempt(&mut self) -> bool {
        let Some((uid, job)) = self.scheduler.pop(self.now) else { return false };
        if self.start(&uid, &job).is_none() {
            self.scheduler.release(&job.scope);
        }
        true
    }

    fn start(&mut self, uid: &Uid, job: &Job) -> Option<()> {
        // This attempt serves a wake that was put off, and the log should still name it.
        if let Some(reason) = self.slots.get_mut(uid)?.deferred.take() {
            self.alarms.clear(&(uid.clone(), Alarm::Wake));
            self.step(uid, Input::Wake(reason));
        }
        // A check of a Ready resource is recorded only if it finds something.
        let is_check = self.slots.get(uid)?.life.state == State::Ready;
        if !is_check && !self.step(uid, Input::Start) {
            return None;
        }
        self.flights += 1;
        let (parts, slot) = (&self.parts, self.slots.get_mut(uid)?);
        parts.metrics.started(&slot.id.kind, elapsed(job.due, self.now));
        let (life, id) = (&slot.life, &slot.id);
        let number = life.attempts.saturating_add(u64::from(is_check));
        let span = tracing::info_span!(
            "attempt",
            kind = id.kind,
            namespace = id.namespace,
            name = id.name,
            generation = life.generation,
            number
        );
        let local = Arc::new(Mutex::new(Local::default()));
        local.lock().remembered = life.remembered.clone();
        let attempt = Attempt {
            id: id.clone(),
            uid: uid.clone(),
            object: slot.object_as_written(&parts.config.kinds[slot.kind]),
            flight: self.flights,
            lifecycle: life.clone(),
            deleting: life.deleting,
            in_doubt: slot.in_doubt,
            local: local.clone(),
            kind: slot.kind,
            config: parts.config.clone(),
            cluster: parts.cluster.clone(),
            clock: parts.clock,
            outbox: self.outbox.clone(),
        };
        let commit = parts.store.commit();
        let refusal = slot.controls.unclear_deletion.clone().filter(|_| life.deleting);
        let run = async move {
            if commit.durable().await.is_ok() {
                attempt.tell(Request::Begun);
                let result = match refusal {
                    Some(message) => Err(Failure::invalid(message).with_code("BadDeletionPolicy")),
                    None => fly(&attempt).await,
                };
                attempt.tell(Request::Ended(result));
            }
        };
        let inputs = Inputs {
            edges: Vec::new(),
            spec_version: 0,
            metadata_version: slot.controls.metadata_version,
            related_version: self
                .cache
                .related
                .get(&(slot.kind, name_of(&slot.object)))
                .copied()
                .unwrap_or(0),
            scope: job.scope.to_string(),
        };
        slot.flight = Some(Box::new(Flight {
            token: self.flights,
            number,
            scope: job.scope.clone(),
            task: self.tasks.spawn(run.instrument(span.clone())),
            local,
            span,
            inputs,
            heard: Default::default(),
            status_changed: false,
        }));
        slot.lane = Lane::Timer;
        self.flying.insert(uid.clone());
        self.refresh(uid);
        Some(())
    }

    pub(super) fn on_request(&mut self, uid: &Uid, token: u64, request: Request) {
        let Some(slot) = self.slots.get_mut(uid) else { return };
        let Some(flight) = slot.flight.as_mut().filter(|flight| flight.token == token) else { return };
        match request {
            Request::Begun => {
                let timeout = self.timeout(uid);
                self.alarms.set((uid.clone(), Alarm::TimeOut), after(self.now, timeout));
                self.publish_at(uid, after(self.now, SHOW_AFTER));
            }
            Request::Patched(object) => self.absorb(uid, *object),
            Request::Read(_, reply) if flight.inputs.edges.len() >= MAX_EDGES => {
                let message = format!("an attempt may read {MAX_EDGES} objects by name: use `list` for more");
                reply.send(Err(Failure::invalid(message).with_code("TooManyReads"))).ok();
            }
            Request::Read(edge, reply) => _ = self.read(uid, token, edge, reply),
            Request::Publish(remember, reply) => {
                flight.status_changed |= slot.publication.add(flight.local.lock().take_status());
                slot.publication.waiting.push(reply);
                if let Some((key, value)) = remember {
                    self.step(uid, Input::Remember(key, Some(value)));
                }
                self.publish(uid);
            }
            Request::Ended(result) => _ = self.land(uid, result),
        }
    }

    fn read(
        &mut self,
        uid: &Uid,
        token: u64,
        edge: Edge,
        reply: oneshot::Sender<Result<Found, Failure>>,
    ) -> Option<()> {
        let watch = self.watch_for(&edge.target)?;
        if matches!(watch.listing, Listing::Pending) {
            watch.parked.push((uid.clone(), token, Request::Read(edge, reply)));
            return None;
        }
        let mut edges = std::mem::take(&mut self.slots.get_mut(uid)?.flight.as_mut()?.inputs.edges);
        reply.send(self.answer(edge, &mut edges)).ok();
        self.slots.get_mut(uid)?.flight.as_mut()?.inputs.edges = edges;
        Some(())
    }

    fn timeout(&self, uid: &Uid) -> Duration {
        let config = &self.parts.config;
        let own = self.slots.get(uid).and_then(|slot| config.kinds[slot.kind].options.attempt_timeout);
        own.unwrap_or(config.attempt_timeout)
    }

    /// Kept here and not in the attempt's task, so that it also ends one that blocks its thread.
    pub(super) fn time_out(&mut self, uid: &Uid) {
        let message = format!("the attempt did not end within {}", Period::every(self.timeout(uid)));
        self.land(uid, Err(Failure::unanswered(message).with_code("AttemptTimedOut")));
    }

    /// Ends a running attempt, and frees its worker.
    pub(super) fn ground(&mut self, uid: &Uid) -> Option<Box<Flight>> {
        let flight = self.slots.get_mut(uid)?.flight.take()?;
        flight.task.abort();
        self.scheduler.release(&flight.scope);
        self.alarms.clear(&(uid.clone(), Alarm::TimeOut));
        self.flying.remove(uid);
        Some(flight)
    }

    fn land(&mut self, uid: &Uid, result: Result<Progress, Failure>) -> Option<()> {
        let flight = *self.ground(uid)?;
        let _span = flight.span.clone().entered();
        let result = self.conclude(uid, &flight, result)?;
        let mut local = flight.local.lock();
        let slot = self.slots.get_mut(uid)?;
        let status_changed = slot.publication.add(local.take_status()) || flight.status_changed;
        let (passed, forgotten) = (std::mem::take(&mut local.passed), std::mem::take(&mut local.forgotten));
        let recheck = match &result {
            AttemptResult::Ready { recheck } => recheck.map(|wait| after(self.now, wait.max(SHOW_AFTER))),
            _ => None,
        };
        let failed = matches!(result, AttemptResult::Failed { .. });
        slot.check_at = slot.next_check(self.now, false).into_iter().chain(recheck).min();
        let before = slot.life.clone();

        let report =
            Box::new(Report { inputs: flight.inputs, passed, forgotten, status_changed, finalizer: false });
        self.step(uid, Input::Finish(flight.number, Outcome { result, report }));
        self.refresh(uid);
        self.publish(uid);
        self.report_outcome(uid, &before, failed);
        self.wake_after(uid, &before, &flight.heard);
        Some(())
    }

    /// Classifies and redacts, and tells the scope.
    fn conclude(
        &mut self,
        uid: &Uid,
        flight: &Flight,
        result: Result<Progress, Failure>,
    ) -> Option<AttemptResult> {
        let (config, slot) = (&self.parts.config, self.slots.get_mut(uid)?);
        let secrets = flight.local.lock().secrets.clone();
        let redact = |raw: &str| config.redactor.redact_with(&secrets, raw);
        let note = |reason: &str, message: &str| Note {
            reason: reason_from(&redact(reason)).unwrap_or_else(|| "InProgress".into()),
            message: text::cut(&text::one_line(&redact(&text::cut(message, 32 * 1024))), 1024),
        };
        let gate = self.scheduler.gate(&flight.scope);
        let failure = match result {
            Ok(progress) => {
                gate.succeed();
                slot.in_doubt = false;
                return Some(match progress {
                    Progress::Ready => AttemptResult::Ready { recheck: None },
                    Progress::ReadyFor(wait) => AttemptResult::Ready { recheck: Some(wait) },
                    Progress::InProgress { reason, message, poll } => {
                        AttemptResult::InProgress { note: note(&reason, &message), poll }
                    }
                });
            }
            Err(failure) => failure,
        };
        if let Some(edge) = failure
            .0
            .waits_on
            .and_then(|index| flight.inputs.edges.get(index))
            .filter(|_| !slot.life.deleting)
        {
            let note = note(failure.code().unwrap_or_default(), failure.message());
            return Some(AttemptResult::Waiting { on: Box::new(edge.target.clone()), note });
        }
        let failure = failure.with_rules(config.kinds[slot.kind].options.rules.iter().chain(&config.rules));
        slot.in_doubt = doubt_after(&failure, slot.in_doubt);
        let mut hint = failure.retry_after(self.now);
        if failure.class() == Class::Throttled {
            hint = Some(gate.throttle(self.now, hint));
        }
        let cause = Box::new(Cause::new(&failure, self.now, &slot.own_names(), redact));
        tracing::warn!(class = %cause.class, code = cause.code, request_id = cause.request_id, "failed: {}", cause.message);
        Some(AttemptResult::Failed { cause, hint, operator_version: config.version.clone() })
    }
}

impl Slot {
    /// Its name, its UID, and the external ids that it remembers.
    fn own_names(&self) -> Vec<&str> {
        let ids = self.life.remembered.values().map(String::as_str).filter(|value| value.len() >= 8);
        ids.chain([self.id.uid.as_str(), &self.id.name]).collect()
    }
}

/// A 503 on the next look-up does not settle whether the create before it went through.
fn doubt_after(failure: &Failure, before: bool) -> bool {
    match failure.class() {
        _ if !failure.0.answered => true,
        Class::Unknown => before || failure.http_status().is_none(),
        Class::Transient | Class::Throttled | Class::Auth => before,
        _ => false,
    }
}

async fn fly(attempt: &Attempt) -> Result<Progress, Failure> {
    #[cfg(feature = "testing")]
    attempt.config.on_attempt.iter().for_each(|note| note(&attempt.id));
    AssertUnwindSafe(attempt.kind().driver.drive(&attempt.object, attempt))
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| {
            let message = format!("the reconciler panicked: {}", text::panic_message(&*panic));
            Err(Failure::new(Class::Unknown, message).with_code("Panicked"))
        })
}
