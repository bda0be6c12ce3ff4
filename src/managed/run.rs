//! One attempt of the layer. It asks the machine for a step, takes it, and gives back the result.

use std::collections::BTreeMap;

use kube::{Resource, ResourceExt};

use super::{
    External, Managing, Seen, adoption::AdoptionRule, requests, shared::Layer, write_only::WriteOnlyFields,
};
use crate::{
    Attempt, Failure, Progress, State,
    annotations::{ADOPTED, IDENTITY, ORPHAN},
    author::short_identity,
    lifecycle::{
        Fact,
        outside::{
            Context, Decision, Event, Input, Located, Notice, Object, Outside, Place, Reading, Settings, Step,
        },
    },
    plan::{MAX_ID, MAX_VALUE, Outcome},
    text::{clean, sha256},
};

/// One attempt of the layer on one object.
pub(super) struct Run<'a, E: External> {
    pub layer: &'a Layer<E>,
    pub resource: &'a E::Resource,
    pub attempt: &'a Attempt,
    /// What the machine is told beside each input. The steps keep it up to date.
    pub context: Context,
    pub write_only: WriteOnlyFields,
    /// The log's record of the outside resource, with the events of this attempt applied.
    pub outside: Outside,
    /// This attempt has sent a delete.
    pub has_sent_delete: bool,
    /// The resource as the reply to its create has shown it, which stands in for the next search.
    pub created: Option<E::Found>,
    adoption: Option<&'a AdoptionRule>,
    /// The resources of the latest reading, by id. The machine knows each as a `Seen`, and the verbs take
    /// these.
    found: BTreeMap<String, E::Found>,
}

/// What a step leads to.
pub(super) enum Then {
    /// The machine is given this, and names the next step.
    Input(Input),
    /// The attempt ends so.
    End(Result<Progress, Failure>),
}

/// What the machine is told of the object.
fn object_of<K: Resource<DynamicType = ()>>(resource: &K, attempt: &Attempt) -> Result<Object, Failure> {
    let identity = match attempt.identity() {
        Some(identity) if attempt.has_outside_resource() => identity,
        // `Managed::configure` sets both, so it has not been called.
        _ => {
            let message = "a reconciler that wraps `Managed` must pass on `configure`";
            return Err(Failure::invalid(message).with_code("NoIdentity"));
        }
    };
    let life = attempt.lifecycle();
    let uid = attempt.resource().uid.as_str();
    Ok(Object {
        argument: attempt.resource().argument(),
        kind: K::kind(&()).to_lowercase(),
        uid: uid.into(),
        short_identity: short_identity(&identity),
        identity,
        is_first: life.remembered(IDENTITY) == Some(uid),
        has_taken_orphan: life.remembered(ORPHAN).is_some(),
        generation: life.generation(),
        created: resource.creation_timestamp().map(|time| time.0),
        is_ready: life.state() == State::Ready,
        is_in_release: life.is_in_release(),
        provisioning_since: (life.state() == State::Provisioning).then(|| life.since()),
    })
}

/// What places are compared by, since their words are stored redacted and cut. It is stored too, so the way
/// that it is made never changes.
fn place_digest(words: &str) -> String {
    sha256(words.trim())[..16].to_owned()
}

impl<'a, E: External> Run<'a, E> {
    pub fn new(
        layer: &'a Layer<E>,
        adoption: Option<&'a AdoptionRule>,
        resource: &'a E::Resource,
        attempt: &'a Attempt,
        settings: Settings,
    ) -> Result<Self, Failure> {
        let life = attempt.lifecycle();
        let now = attempt.now();
        let object = object_of(resource, attempt)?;
        let context = Context {
            settings,
            requests: requests::parse(resource, attempt)?,
            store: attempt.store_id().into(),
            new_token: sha256(&format!("{} {} {now} {}", object.uid, object.generation, life.attempts())),
            object,
            now,
            circumstances: attempt.circumstances(),
            located: Located::default(),
            reading: Reading::default(),
            has_operation: attempt.operation_slot().has_handle(),
            unpolled_since: None,
            has_updated: false,
        };
        let outside = life.outside.as_deref().cloned().unwrap_or_default();
        Ok(Self {
            layer,
            resource,
            attempt,
            context,
            write_only: WriteOnlyFields::default(),
            outside,
            has_sent_delete: false,
            created: None,
            adoption,
            found: BTreeMap::new(),
        })
    }

    /// Takes the steps that the machine names, until one ends the attempt.
    pub async fn take_steps(mut self) -> Result<Progress, Failure> {
        if !self.context.has_operation {
            // If an action is still open, its operation's handle has been lost, as from a status that was
            // edited. Nobody will learn how it ended.
            self.attempt.end_operation_actions(Outcome::Unknown);
        }
        // Where the handle may not be polled, the machine reads the resource until the effect shows.
        if let Some(since) = self.attempt.operation_slot().unpolled_since() {
            self.context.has_operation = false;
            self.context.unpolled_since = Some(since);
        }
        // A resource that exists may already depend on what the attempt is about to read.
        if !self.outside.may_own_resource() {
            self.attempt.defer_uses();
        }
        let mut input = Input::Begin;
        loop {
            let step = self.decide(input);
            input = match self.take(step).await {
                Ok(Then::Input(input)) => input,
                // A failure goes to the machine too, since not every one ends the attempt as a failure.
                Err(failure) => Input::Failed(failure),
                Ok(Then::End(result)) => {
                    self.attempt.show_inherited(self.outside.inherited_id());
                    return result;
                }
            };
        }
    }

    /// Records what the machine makes of `input`, and gives the step that it names.
    pub fn decide(&mut self, input: Input) -> Step {
        // The last step has taken time, and its verb may have read something that has changed.
        self.context.now = self.attempt.now();
        self.context.circumstances = self.attempt.circumstances();
        let Decision { events, notices, step } = self.outside.decide(input, &self.context);
        self.record(events);
        for notice in notices {
            self.act_on(notice);
        }
        step
    }

    /// Sends events to the log, and applies them to this attempt's copy of the record.
    fn record(&mut self, events: Vec<Event>) {
        for event in &events {
            self.apply(event);
        }
        self.attempt.record(events.into_iter().map(|event| Fact::Outside { event }).collect());
    }

    fn act_on(&mut self, notice: Notice) {
        match notice {
            Notice::Note { reason, message } => self.attempt.note(reason, &message),
            Notice::Corrected { field, message } => self.attempt.note_corrected_drift(&field, &message),
            Notice::Passed(check) => self.attempt.mark_step_passed(check),
            Notice::OperationEnded => {
                self.attempt.operation_slot().clear();
                // A poll ends its operation's action. One that was never polled has no known outcome.
                let was_unpolled = self.context.unpolled_since.take().is_some();
                if was_unpolled {
                    self.attempt.end_operation_actions(Outcome::Unknown);
                }
            }
        }
    }

    /// Keeps this attempt's copy of the record in step with an event that the log gets.
    pub fn apply(&mut self, event: &Event) {
        self.outside.apply(event, self.context.now);
    }

    /// Carries out one step.
    async fn take(&mut self, step: Step) -> Result<Then, Failure> {
        let input = match step {
            Step::Locate => self.locate().await?,
            Step::Poll => return self.poll().await,
            Step::Search => self.search().await?,
            Step::PublishAndSearch => {
                self.attempt.publish_checkpoint().await?;
                self.search().await?
            }
            Step::ReadById(id) => self.read_by_id(id).await?,
            Step::Compare(seen) => self.compare(seen).await?,
            Step::Claim(seen, event) => self.claim(seen, event).await?,
            Step::Acknowledge(seen) => self.acknowledge(seen).await?,
            Step::DropRequest => {
                self.context.requests.adopt = None;
                Input::Read
            }
            Step::Send(proposal, event, call) => return self.send(*proposal, event, call).await,
            Step::LeaveFields(proposal, event, seen) => {
                // It needs a person's approval, but sends no call, and so is logged as no action.
                self.attempt.pass_gate(*proposal).await?;
                self.record(vec![event]);
                Input::FieldsLeft(seen)
            }
            Step::Done(recheck) => {
                self.finish().await?;
                return Ok(Then::End(Ok(recheck.map_or(Progress::Ready, Progress::ReadyFor))));
            }
            Step::Wait { reason, message, poll } => {
                return Ok(Then::End(Ok(Progress::in_progress(reason, message, poll))));
            }
            Step::FailAtGate(proposal, failure) => {
                self.attempt.pass_gate(*proposal).await?;
                self.attempt.mark_step_failed(&failure);
                return Ok(Then::End(Err(failure)));
            }
            Step::Fail(failure) => {
                self.attempt.mark_step_failed(&failure);
                return Ok(Then::End(Err(failure)));
            }
        };
        Ok(Then::Input(input))
    }

    pub fn managing(&self) -> Managing<'_> {
        Managing::new(self.attempt, &self.context.object, &self.write_only)
    }

    /// The resource that `seen` describes, as the verbs take it.
    pub fn found(&self, seen: &Seen) -> Result<&E::Found, Failure> {
        debug_assert!(self.found.contains_key(&seen.id), "the machine names only what was last read");
        self.found
            .get(&seen.id)
            .ok_or_else(|| Failure::from("the resource has not been read").without_effect())
    }

    /// Waits for what the object depends on, and asks where its spec and credentials point.
    async fn locate(&mut self) -> Result<Input, Failure> {
        // A cleanup must not wait for what may be being deleted too.
        if !self.attempt.lifecycle().is_deleting() {
            // This goes before anything that can fail, since it has the only copy of its values.
            self.layer.unpublished.publish(self.attempt).await?;
            self.layer.external.prepare(self.resource, &self.managing()).await?;
            // An object that only observes sends nothing, and need not be given a password.
            if !self.context.requests.observe {
                let declared = self.layer.external.write_only(self.resource);
                self.write_only = WriteOnlyFields::read(declared, self.attempt).await?;
            }
        }
        let managing = self.managing();
        let words = self.attempt.step("place", self.layer.external.place(self.resource, &managing)).await?;
        let place = if words.trim().is_empty() {
            None
        } else {
            Some(Place {
                words: clean(&self.attempt.redacted(&words), MAX_VALUE),
                digest: place_digest(&words),
            })
        };
        let earlier = managing.earlier_places.into_inner().iter().map(|words| place_digest(words)).collect();
        self.context.located = Located { place, earlier };
        Ok(Input::Located)
    }

    async fn search(&mut self) -> Result<Input, Failure> {
        let all = match self.created.take() {
            Some(created) => vec![created],
            None => {
                self.attempt
                    .step("find", self.layer.external.find_all(self.resource, &self.managing()))
                    .await?
            }
        };
        // A search begins a new reading, so nothing that was read before it counts.
        self.found.clear();
        let mut matches: Vec<Seen> = Vec::new();
        for found in all {
            let seen = self.describe_and_keep(found)?;
            // A list that is read in pages can show one twice.
            if matches.iter().all(|other| other.id != seen.id) {
                matches.push(seen);
            }
        }
        self.context.reading = Reading { matches, by_id: Vec::new() };
        Ok(Input::Read)
    }

    async fn read_by_id(&mut self, id: String) -> Result<Input, Failure> {
        let found = self
            .attempt
            .step("find", self.layer.external.find_by_id(self.resource, &id, &self.managing()))
            .await?;
        let seen = found.map(|found| self.describe_and_keep(found)).transpose()?;
        self.context.reading.by_id.push((id, seen));
        Ok(Input::Read)
    }

    /// Describes a resource for the machine, and keeps it for the verbs.
    fn describe_and_keep(&mut self, found: E::Found) -> Result<Seen, Failure> {
        let mut seen = self.layer.external.describe(&found);
        seen.passes_adoption_test = self.adoption.is_some_and(|rule| rule.passes_test(self.resource, &found));
        if seen.id.len() > MAX_ID {
            return Err(
                Failure::invalid(format!("`describe` gave an id of over {MAX_ID} bytes")).with_code("BadId")
            );
        }
        self.found.insert(seen.id.clone(), found);
        Ok(seen)
    }

    async fn compare(&self, seen: Seen) -> Result<Input, Failure> {
        let compare = async {
            let comparison =
                self.layer.external.compare(self.resource, self.found(&seen)?, &self.managing()).await?;
            let mut differences =
                comparison.differences(self.attempt, &self.layer.warned, self.outside.fields())?;
            // Any other resource is compared only as a candidate for adoption.
            if self.outside.id() == Some(&seen.id) {
                self.write_only.check_none_is_lost(self.attempt)?;
                self.write_only.add_to(&mut differences, &self.write_only.unsent(self.attempt, &seen.id)?);
            }
            Ok::<_, Failure>(differences)
        };
        let differences = self.attempt.step("compare", compare).await?;
        Ok(Input::Compared(seen, Box::new(differences)))
    }

    /// Does what comes last in an attempt that succeeds.
    async fn finish(&self) -> Result<(), Failure> {
        let life = self.attempt.lifecycle();
        if !life.is_deleting() {
            // Only now, so that the Secret never has a password that the resource has not.
            return self.publish_connection().await;
        }
        let has_deleted = self.has_sent_delete || life.gated.cleanup_begun;
        let never_had_one = self.context.object.is_first && self.outside.has_never_seen_one();
        self.attempt.gathered().lock().leaves_resource = !has_deleted && !never_had_one;
        Ok(())
    }

    /// Writes the connection Secret of the resource that was last read, if the kind has one.
    pub async fn publish_connection(&self) -> Result<(), Failure> {
        let Some(found) = self.outside.id().and_then(|id| self.found.get(id)) else { return Ok(()) };
        if self.context.requests.observe {
            return Ok(());
        }
        let publish = async {
            self.layer.unpublished.publish(self.attempt).await?;
            match self.layer.external.connection(self.resource, found, &self.managing()).await? {
                Some(connection) => connection.publish(self.attempt).await,
                None => Ok(()),
            }
        };
        self.attempt.step("connection", publish).await
    }

    /// Reads the resource `id` without the machine, and gives it if it is beyond doubt the object's to change.
    pub async fn read_own_resource(&mut self, id: &str) -> Result<Option<Seen>, Failure> {
        self.locate().await?;
        self.search().await?;
        if !self.found.contains_key(id) {
            self.read_by_id(id.into()).await?;
        }
        Ok(self.outside.undisputed(&self.context))
    }

    /// Records `event`, unless another object of the kind owns the resource.
    async fn claim(&mut self, seen: Seen, event: Event) -> Result<Input, Failure> {
        let is_granted = self.attempt.claim(event.clone()).await?;
        if is_granted {
            self.apply(&event);
            // Status must have the claim, or a lost disk would free the resource for another object after
            // this one has stamped it.
            self.attempt.publish_checkpoint().await?;
        }
        Ok(Input::Claimed(seen, is_granted))
    }

    /// Marks the request to adopt as handled, by echoing its id in an annotation.
    async fn acknowledge(&mut self, seen: Seen) -> Result<Input, Failure> {
        // The echo comes last, so that a crash before it leaves the request to be handled again.
        self.attempt.publish_checkpoint().await?;
        if let Some(adopt) = &mut self.context.requests.adopt {
            self.attempt.annotate(ADOPTED, Some(&adopt.id)).await?;
            adopt.is_fresh = false;
        }
        Ok(Input::Acknowledged(seen))
    }
}
