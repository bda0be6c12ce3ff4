//! One attempt of the layer, and the calls that each part of it makes.

use std::{
    future::Future,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use jiff::Timestamp;
use kube::{Resource, ResourceExt};

use super::{
    External, Managing, Seen,
    comparison::shorten,
    record::{ID, Place, Record, Role, Stage, digest},
    wishes::Wishes,
};
use crate::{Attempt, Failure, Operation, Progress, annotations::IDENTITY};

const FIRST_POLL: Duration = Duration::from_secs(1);
const LAST_POLL: Duration = Duration::from_secs(60);

/// Why an attempt goes no further.
pub(super) enum Stop {
    Wait(Progress),
    Fail(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Fail(failure)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub read_lag: Duration,
    pub allows_adoption: bool,
}

/// A resource that a read has shown.
pub(super) struct Sight<E: External> {
    pub found: E::Found,
    pub seen: Seen,
}

pub(super) struct Run<'a, E: External> {
    pub external: &'a E,
    pub resource: &'a E::Resource,
    pub attempt: &'a Attempt,
    pub settings: Settings,
    pub wishes: Wishes,
    pub identity: String,
    /// Where the spec and the credentials point now.
    pub place: Option<Place>,
}

impl<'a, E: External> Run<'a, E> {
    pub fn new(
        external: &'a E,
        resource: &'a E::Resource,
        attempt: &'a Attempt,
        settings: Settings,
    ) -> Result<Self, Failure> {
        let identity = attempt.identity().ok_or_else(|| {
            Failure::invalid("a reconciler that wraps `Managed` must pass on `configure`")
                .with_code("NoIdentity")
        })?;
        Ok(Self {
            external,
            resource,
            attempt,
            settings,
            wishes: Wishes::of(resource)?,
            identity,
            place: None,
        })
    }

    pub fn managing(&self) -> Managing<'_> {
        Managing::new(self.attempt, &self.identity)
    }

    pub fn uid(&self) -> &str {
        self.attempt.idempotency_key()
    }

    /// No other object can have had its identity before it.
    pub fn is_first(&self) -> bool {
        self.attempt.remembered(IDENTITY).as_deref() == Some(self.uid())
    }

    pub fn id(&self) -> Option<String> {
        self.attempt.remembered(ID)
    }

    pub fn record(&self) -> Record {
        Record::of(self.attempt)
    }

    pub fn role(&self) -> Option<Role> {
        self.record().role_of(self.uid()).cloned()
    }

    pub fn edit(&self, change: impl FnOnce(&mut Record)) -> Result<(), Failure> {
        Record::edit(self.attempt, change)
    }

    /// Either way, so that a time from a clock that ran ahead holds nothing up for long.
    pub fn age(&self, time: Timestamp) -> Duration {
        self.attempt.now().duration_since(time).unsigned_abs()
    }

    /// Whether a read may not show yet what was done at `time`.
    pub fn is_recent(&self, time: Timestamp) -> bool {
        self.age(time) < self.settings.read_lag
    }

    /// When the object was made, if a read may not show yet what an earlier one did just before.
    pub fn newborn(&self) -> Option<Timestamp> {
        self.resource.meta().creation_timestamp.as_ref().map(|time| time.0).filter(|at| self.is_recent(*at))
    }

    /// Looks again after a quarter of the time since `since`.
    pub fn wait(&self, reason: &str, message: impl Into<String>, since: Timestamp) -> Stop {
        Stop::Wait(Progress::in_progress(reason, message, (self.age(since) / 4).clamp(FIRST_POLL, LAST_POLL)))
    }

    /// The plugin's command that sets the `adopt` annotation on this object.
    pub fn command(&self, id: &str) -> String {
        let namespace =
            self.resource.namespace().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
        let (kind, name) = (E::Resource::kind(&()).to_lowercase(), self.resource.name_any());
        format!("`kubectl rearm adopt {kind}/{name}{namespace}{id}`")
    }

    /// Absence counts only where the resource was made.
    pub async fn check_place(&mut self) -> Result<(), Failure> {
        let check = async {
            let text = self.external.place(self.resource, &self.managing()).await?;
            let (text, record) = (text.trim(), self.record());
            let place =
                Place { words: shorten(self.attempt.redacted(text)), digest: digest(text)[..16].into() };
            let may_exist = self.id().is_some() || record.pending().is_some();
            let Some(made) = record.place.filter(|made| may_exist && made.digest != place.digest) else {
                return Ok((!text.is_empty()).then_some(place));
            };
            let message = format!(
                "it was made in {}, and the spec or the credentials now point to {}: point them back, or abandon it",
                made.words, place.words
            );
            Err(Failure::invalid(message).with_code("PlaceChanged"))
        };
        self.place = self.attempt.step("place", check).await?;
        Ok(())
    }

    fn sight(&self, found: Option<E::Found>) -> Option<Sight<E>> {
        found.map(|found| Sight { seen: self.external.describe(&found), found })
    }

    pub async fn find(&self) -> Result<Option<Sight<E>>, Failure> {
        Ok(self.sight(self.attempt.step("find", self.external.find(self.resource, &self.managing())).await?))
    }

    pub async fn find_by_id(&self, id: &str) -> Result<Option<Sight<E>>, Failure> {
        let managing = self.managing();
        Ok(self
            .sight(self.attempt.step("find", self.external.find_by_id(self.resource, id, &managing)).await?))
    }

    /// Makes a call that changes something, and follows any operation that it begins.
    pub async fn send(
        &self,
        verb: &str,
        managing: &Managing<'_>,
        call: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Stop> {
        let start = || async {
            call.await?;
            Ok(managing.take_operation())
        };
        self.step(Some(verb), start).await
    }

    /// Nothing else is done while an operation runs.
    pub async fn finish_operation(&self) -> Result<(), Stop> {
        self.step(None, || async { Ok(Operation::Succeeded) }).await
    }

    async fn step<Started>(&self, verb: Option<&str>, start: impl FnOnce() -> Started) -> Result<(), Stop>
    where
        Started: Future<Output = Result<Operation, Failure>>,
    {
        let has_failed = AtomicBool::new(false);
        let note = |operation: Operation| {
            has_failed.fetch_or(matches!(operation, Operation::Failed(_)), Relaxed);
            operation
        };
        let poll = |handle: String| async move {
            let operation = self.external.poll(self.resource, &handle, &self.managing()).await?;
            if matches!(operation, Operation::Succeeded) {
                self.edit(|record| record.operation_succeeded(self.attempt.now()))?;
            }
            Ok(note(operation))
        };
        let work = self.attempt.operation(|| async { start().await.map(note) }, poll);
        let result = match verb {
            Some(verb) => self.attempt.step(verb, work).await,
            None => work.await,
        };
        if has_failed.load(Relaxed) {
            self.edit(|record| {
                record.sent = None;
                if record.pending().is_some() {
                    record.set_stage(Stage::Failed(self.attempt.now()));
                }
            })?;
        }
        // It may still make something.
        if result.as_ref().is_err_and(|failure| failure.code() == Some("OperationTimedOut"))
            && self.record().pending().is_some()
        {
            self.edit(|record| record.set_stage(Stage::Sent(None)))?;
        }
        match result? {
            Progress::Ready => Ok(()),
            progress => Err(Stop::Wait(progress)),
        }
    }
}
