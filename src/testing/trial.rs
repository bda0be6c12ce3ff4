//! One attempt at a time, with no engine, for unit tests.

use std::{collections::BTreeMap, fmt, marker::PhantomData, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use kube::{Resource, ResourceExt, api::DynamicObject};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Object,
    objects::{Objects, resource_id},
    refusal::Refusal,
    simulator::START,
};
use crate::{
    Attempt, Failure, KindOptions, Progress, Reconciler, Redactor,
    annotations::IDENTITY,
    author::{Applier, Earlier, Found, Host, Kind, Need, News, Options, Packed, Slot, decode},
    engine::{Clock, Config, Part, Source, Unchanged, why_unready},
    lifecycle::{Edge, Fact, Lifecycle, State, Target, outside, time::after},
    plan::{self, Action},
    status::{patch::fields, selector::Selector},
};

/// Runs a reconciler on one object, an attempt at a time, in any async test.
///
/// What an attempt remembers, sets and applies is there for the next. Nothing else happens by
/// itself: there is no engine, no store and no timer.
///
/// ```rust
/// # use kube_rearm::{Attempt, Failure, Progress, Reconciler, Status, async_trait};
/// # use k8s_openapi::api::core::v1::Secret;
/// # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # #[kube(group = "example.io", version = "v1", kind = "Bucket", namespaced, status = "Status")]
/// # struct BucketSpec {}
/// # struct Buckets;
/// # #[async_trait]
/// # impl Reconciler for Buckets {
/// #     type Resource = Bucket;
/// #     async fn reconcile(&self, _: &Bucket, attempt: &Attempt) -> Result<Progress, Failure> {
/// #         attempt.require::<Secret>("login").await.map(|_| Progress::Ready)
/// #     }
/// # }
/// # tokio::runtime::Runtime::new().unwrap().block_on(async {
/// let mut trial = kube_rearm::testing::Trial::new(Buckets, &Bucket::new("photos", BucketSpec {}));
/// let outcome = trial.reconcile().await;
/// assert_eq!(outcome.result.unwrap_err().class(), kube_rearm::Class::Dependency);
/// assert_eq!(outcome.read, ["Secret default/login"]);
/// # });
/// ```
#[must_use]
pub struct Trial<K> {
    target: Target,
    host: Arc<TrialHost>,
    life: Lifecycle,
    earlier: Earlier,
    kind: PhantomData<fn(K)>,
}

/// What one attempt did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome<K> {
    /// What it returned. A `require` that has to wait gives a failure of class Dependency.
    pub result: Result<Progress, Failure>,
    /// What it read, and so would be woken by, such as `Secret default/login`. A list has `*` for a name.
    pub read: Vec<String>,
    /// All that is remembered now.
    pub remembered: BTreeMap<String, String>,
    /// The object, with the status, conditions, annotations and finalizer that it now has.
    pub object: K,
    /// The children that it wrote.
    pub applied: Vec<Value>,
    /// Each action that it ended, with how.
    pub actions: Vec<(Action, plan::Outcome)>,
    /// The reason and the message of each note.
    pub notes: Vec<(String, String)>,
}

/// Which of the reconciler's methods an attempt runs.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    Reconcile,
    Cleanup,
}

/// What an attempt talks to in the place of the engine.
struct TrialHost {
    config: Config,
    objects: Mutex<Objects>,
    now: Mutex<Timestamp>,
    done: Mutex<Done>,
}

/// What the present attempt has told its host.
#[derive(Default)]
struct Done {
    read: Vec<String>,
    applied: Vec<Value>,
    notes: Vec<(String, String)>,
    /// The events about actions and the outside resource, which the engine would log.
    work: Vec<Fact>,
    needs_finalizer: bool,
}

impl<K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned> Trial<K> {
    /// A trial on `object`, which is given a UID and keeps any status that it has.
    pub fn new(reconciler: impl Reconciler<Resource = K>, object: &K) -> Self {
        Self::with_options(reconciler, KindOptions::default(), object)
    }

    /// As [`Operator::manage_with`](crate::Operator::manage_with).
    pub fn with_options(
        reconciler: impl Reconciler<Resource = K>,
        options: KindOptions<K>,
        object: &K,
    ) -> Self {
        let config = Config { kinds: vec![Kind::new(reconciler, options)], ..Config::default() };
        let objects = Mutex::new(Objects::new(0, Clock::starting_at(START)));
        let host = Arc::new(TrialHost { config, objects, now: Mutex::new(START), done: Mutex::default() });
        let target = Object::from(object).target;
        let mut trial =
            Self { target, host, life: Lifecycle::default(), earlier: Earlier::default(), kind: PhantomData };
        trial.given(object);
        trial
    }

    /// Puts an object into the cluster, with its status, or edits one that is there.
    pub fn given(&mut self, object: impl Into<Object>) -> &mut Self {
        self.host.objects.lock().upsert(&object.into());
        self
    }

    /// As if an earlier attempt had remembered this.
    pub fn remembering(&mut self, key: &str, value: &str) -> &mut Self {
        self.life.remembered.insert(key.into(), value.into());
        self
    }

    /// Moves [`Attempt::now`] on.
    pub fn later(&mut self, time: Duration) -> &mut Self {
        let now = after(self.host.now(), time);
        *self.host.now.lock() = now;
        self
    }

    /// Runs `reconcile` once.
    pub async fn reconcile(&mut self) -> Outcome<K> {
        self.attempt(Method::Reconcile).await
    }

    /// Runs `cleanup` once.
    pub async fn cleanup(&mut self) -> Outcome<K> {
        self.attempt(Method::Cleanup).await
    }

    async fn attempt(&mut self, method: Method) -> Outcome<K> {
        let is_cleanup = method == Method::Cleanup;
        let mut object = self.stored_object();
        // Only the attempt's copy is marked, so the object stays for the next attempt.
        object.metadata.deletion_timestamp = is_cleanup.then(|| self.host.now().into());
        self.start_lifecycle(&object);
        let attempt = self.new_attempt(&object);

        let result = self.host.managed().driver.drive(&object, &attempt).await;

        self.earlier.record_outcome(&result, &attempt.gathered().lock());
        if result.as_ref().is_ok_and(Progress::is_ready) {
            self.life.applied_generation = Some(self.life.generation);
        }
        self.life.remembered.clone_from(&attempt.gathered().lock().remembered);

        let done = std::mem::take(&mut *self.host.done.lock());
        let mut object = self.stored_object();
        self.set_status(&mut object, &attempt);
        let finalizer = &self.host.options().finalizer;
        let has_finalizer = done.needs_finalizer || object.finalizers().contains(finalizer);
        let is_cleaned_up = is_cleanup && result == Ok(Progress::Ready);
        object.finalizers_mut().retain(|name| name != finalizer);
        if has_finalizer && !is_cleaned_up {
            object.finalizers_mut().push(finalizer.clone());
        }
        self.host.objects.lock().upsert(&Object { target: self.target.clone(), json: json!(object) });
        self.outcome(result, done)
    }

    #[expect(clippy::expect_used, reason = "this runs in tests, and the object is the test's own")]
    fn stored_object(&self) -> DynamicObject {
        self.host.objects.lock().get(&self.target).cloned().expect("an object that serializes")
    }

    /// Changes the lifecycle as the engine's start of an attempt would.
    fn start_lifecycle(&mut self, object: &DynamicObject) {
        let now = self.host.now();
        let life = &mut self.life;
        if self.host.options().has_outside_resource && life.attempts == 0 {
            life.follow_work(&Fact::Outside { event: outside::Event::Begun }, now);
        }
        life.state = State::Provisioning;
        life.since = now;
        life.deleting = object.metadata.deletion_timestamp.is_some();
        life.generation = object.metadata.generation.unwrap_or(0);
        life.attempts += 1;
    }

    fn new_attempt(&mut self, object: &DynamicObject) -> Attempt {
        let host = &self.host;
        let earlier = self.earlier;
        let id = Arc::new(resource_id(&self.target, object));
        let packed = Packed::new(object);
        let attempt_on = |life: &Lifecycle| {
            Attempt::new(id.clone(), packed.clone(), Arc::new(life.clone()), earlier, host.clone())
        };
        // This comes first, with an attempt that never runs, since a kind with a cleanup has an identity.
        if let Some(has_cleanup) = host.managed().driver.has_cleanup(object, &attempt_on(&self.life)) {
            host.options().has_cleanup.get_or_init(|| has_cleanup);
        }
        if host.options().has_identity() {
            let seed = object.annotations().get(IDENTITY).unwrap_or(&id.uid);
            self.life.remembered.entry(IDENTITY.into()).or_insert_with(|| seed.clone());
        }
        attempt_on(&self.life)
    }

    /// Lays what the attempt has set over the object's status, and that over the kind's default.
    fn set_status(&self, object: &mut DynamicObject, attempt: &Attempt) {
        let mut status = self.host.managed().default_status.clone();
        status.extend(fields(&object.data["status"]));
        attempt.gathered().lock().take_status().apply(&mut status);
        object.data["status"] = status.into();
    }

    /// Folds the attempt's work into the lifecycle for the next attempt, and reports it.
    #[expect(clippy::expect_used, reason = "this runs in tests, and the object is the test's own")]
    fn outcome(&mut self, result: Result<Progress, Failure>, done: Done) -> Outcome<K> {
        let Done { read, applied, notes, work, .. } = done;
        let mut actions = Vec::new();
        for fact in work {
            self.life.follow_work(&fact, self.host.now());
            if let Fact::ActionEnded { action, outcome, .. } = fact {
                actions.push((action, outcome));
            }
        }
        let object = decode(&self.stored_object()).expect("a status that its own type can read");
        Outcome { result, read, remembered: self.life.remembered.clone(), object, applied, actions, notes }
    }
}

impl TrialHost {
    /// The one kind of a trial.
    fn managed(&self) -> &Kind {
        &self.config.kinds[0]
    }

    fn is_ready(&self, kind: &Target, object: &DynamicObject) -> bool {
        why_unready(&self.config, kind, object).is_none()
    }
}

#[async_trait]
impl Host for TrialHost {
    fn now(&self) -> Timestamp {
        *self.now.lock()
    }

    fn options(&self) -> &Options {
        &self.managed().options
    }

    fn kind(&self) -> &Target {
        &self.managed().target
    }

    fn redactor(&self) -> &Redactor {
        &self.config.redactor
    }

    fn timeout(&self) -> Duration {
        self.options().attempt_timeout.unwrap_or(self.config.attempt_timeout)
    }

    fn store_id(&self) -> &str {
        "trial"
    }

    fn is_metadata_only(&self, kind: &Target) -> bool {
        self.config.is_metadata_only(kind)
    }

    async fn read(&self, Edge { target, .. }: Edge) -> Result<Found, Failure> {
        let selector = Selector::of(&target).unwrap_or_default();
        let selects = selector.matcher();
        let mut all = self.objects.lock().list(&Source { target: target.clone(), labels: None });
        all.retain(|one| (target.name.is_none() || one.metadata.name == target.name) && selects(one));
        let name = target.to_string();
        let read = &mut self.done.lock().read;
        if !read.contains(&name) {
            read.push(name);
        }
        let ready = all.iter().all(|one| self.is_ready(&target, one));
        let objects = all.iter().map(Packed::new);
        Ok(Found { edge: 0, objects: objects.collect(), ready, version: 0, used: None })
    }

    async fn fetch(&self, target: &Target) -> Result<Option<DynamicObject>, Failure> {
        Ok(self.objects.lock().get(target).cloned())
    }

    async fn write(&self, need: Need) -> Result<(), Failure> {
        self.done.lock().needs_finalizer |= need == Need::Finalizer;
        Ok(())
    }

    fn tell(&self, news: News) {
        let mut done = self.done.lock();
        match news {
            News::Note { reason, message } | News::Warning { reason, message } => {
                done.notes.push((reason, message))
            }
            News::DriftCorrected { message, .. } => done.notes.push(("DriftMended".into(), message)),
            News::Work(facts) => done.work.extend(facts),
            News::Remembered { .. } => {}
        }
    }

    async fn log(&self, facts: Vec<Fact>) -> Result<(), Failure> {
        self.tell(News::Work(facts));
        Ok(())
    }

    async fn claim(&self, seen: outside::Event) -> Result<bool, Failure> {
        self.tell(News::Work(vec![Fact::Outside { event: seen }]));
        Ok(true)
    }

    async fn take_slot(&self, _is_approved: bool) -> Result<Slot, Failure> {
        Ok(Slot::NotNeeded)
    }

    async fn patch(&self, target: &Target, patch: &Value) -> Result<(), Failure> {
        self.objects.lock().patch(target, Part::Metadata, patch).map(drop).map_err(Refusal::failure)
    }

    async fn apply(
        &self,
        Edge { target, .. }: Edge,
        child: &Value,
        applier: Applier,
    ) -> Result<(DynamicObject, bool), Failure> {
        let object = self
            .objects
            .lock()
            .apply(&target, Part::Metadata, child, &(&applier).into())
            .map_err(Refusal::failure)?;
        self.done.lock().applied.push(json!(object));
        let is_ready = self.is_ready(&target, &object);
        Ok((object, is_ready))
    }

    async fn delete(&self, target: &Target, uid: &str) -> Result<(), Failure> {
        self.objects.lock().delete_if(target, Unchanged::Uid(uid)).map_err(Refusal::failure)
    }
}

impl<K> fmt::Debug for Trial<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trial").field("object", &self.target.to_string()).finish_non_exhaustive()
    }
}
