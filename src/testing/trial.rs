//! One attempt at a time, with no engine, for unit tests.

use std::{collections::BTreeMap, fmt, marker::PhantomData, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Resource, ResourceExt,
    api::DynamicObject,
    core::{Selector, SelectorExt},
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    Object,
    objects::{Objects, Refusal},
    simulator::START,
};
use crate::{
    Attempt, Failure, KindOptions, Progress, Reconciler, Redactor,
    annotations::IDENTITY,
    author::{Earlier, Found, Host, Kind, Need, News, Options, Packed, decode},
    engine::{Clock, Config, Part, Source, why_unready},
    lifecycle::{Edge, Fact, Lifecycle, State, Target, outside, time::after},
    plan::{self, Action},
    status::patch::fields,
    store::ResourceId,
};

/// Runs a reconciler on one object, an attempt at a time, in any async test.
///
/// What an attempt remembers, sets and applies is there for the next. Nothing else happens by
/// itself: there is no engine, no store and no timer.
#[must_use]
pub struct Trial<K> {
    target: Target,
    bench: Arc<Bench>,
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

struct Bench {
    config: Config,
    objects: Mutex<Objects>,
    now: Mutex<Timestamp>,
    done: Mutex<Done>,
}

#[derive(Default)]
struct Done {
    read: Vec<String>,
    applied: Vec<Value>,
    notes: Vec<(String, String)>,
    work: Vec<Fact>,
    needs_finalizer: bool,
}

impl<K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned> Trial<K> {
    /// On `object`, which is given a UID and keeps any status that it has.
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
        let bench = Arc::new(Bench { config, objects, now: Mutex::new(START), done: Mutex::default() });
        let (target, life) = (Object::from(object).target, Lifecycle::default());
        let mut trial = Self { target, bench, life, earlier: Earlier::default(), kind: PhantomData };
        trial.given(object);
        trial
    }

    /// Puts an object into the cluster, with its status, or edits one that is there.
    pub fn given(&mut self, object: impl Into<Object>) -> &mut Self {
        self.bench.objects.lock().upsert(&object.into());
        self
    }

    /// As if an earlier attempt had remembered this.
    pub fn remembering(&mut self, key: &str, value: &str) -> &mut Self {
        self.life.remembered.insert(key.into(), value.into());
        self
    }

    /// Moves [`Attempt::now`] on.
    pub fn later(&mut self, time: Duration) -> &mut Self {
        let now = after(self.bench.now(), time);
        *self.bench.now.lock() = now;
        self
    }

    /// Runs `reconcile` once.
    pub async fn reconcile(&mut self) -> Outcome<K> {
        self.attempt(false).await
    }

    /// Runs `cleanup` once.
    pub async fn cleanup(&mut self) -> Outcome<K> {
        self.attempt(true).await
    }

    #[expect(clippy::expect_used, reason = "this runs in tests, and the object is the test's own")]
    async fn attempt(&mut self, deleting: bool) -> Outcome<K> {
        let (bench, target, life) = (&self.bench, &self.target, &mut self.life);
        let current = || bench.objects.lock().get(target).cloned().expect("an object that serializes");
        let mut object = current();
        let uid = object.uid().unwrap_or_default();
        object.metadata.deletion_timestamp = deleting.then(|| bench.now().into());
        if bench.options().has_outside_resource && life.attempts == 0 {
            life.follow_work(&Fact::Outside { event: outside::Event::Begun }, bench.now());
        }
        (life.state, life.since, life.deleting) = (State::Provisioning, bench.now(), deleting);
        (life.generation, life.attempts) = (object.metadata.generation.unwrap_or(0), life.attempts + 1);
        let id = ResourceId::new(
            target.group(),
            &target.kind,
            target.namespace.as_deref(),
            &object.name_any(),
            &uid,
        );
        let (id, earlier) = (Arc::new(id), self.earlier);
        let packed = Packed::new(&object, None);
        let begin = |life: &Lifecycle| {
            Attempt::new(id.clone(), packed.clone(), Arc::new(life.clone()), earlier, bench.clone())
        };
        if let Some(has_cleanup) = bench.managed().driver.has_cleanup(&object, &begin(life)) {
            bench.options().has_cleanup.get_or_init(|| has_cleanup);
        }
        if bench.options().has_identity() {
            let seed = object.annotations().get(IDENTITY).unwrap_or(&uid);
            life.remembered.entry(IDENTITY.into()).or_insert_with(|| seed.clone());
        }
        let attempt = begin(life);
        let result = bench.managed().driver.drive(&object, &attempt).await;
        self.earlier.follow(&result, attempt.gathered().lock().held.reason().is_some());
        if result.as_ref().is_ok_and(Progress::is_ready) {
            life.applied_generation = Some(life.generation);
        }

        let (gathered, done, mut object) =
            (attempt.gathered(), std::mem::take(&mut *bench.done.lock()), current());
        let mut status = bench.managed().default_status.clone();
        status.extend(fields(&object.data["status"]));
        gathered.lock().take_status().apply(&mut status);
        life.remembered.clone_from(&gathered.lock().remembered);
        object.data["status"] = status.into();
        let (finalizer, is_clean) = (&bench.options().finalizer, deleting && result == Ok(Progress::Ready));
        let keeps = (done.needs_finalizer || object.finalizers().contains(finalizer)) && !is_clean;
        object.finalizers_mut().retain(|name| name != finalizer);
        object.finalizers_mut().extend(keeps.then(|| finalizer.clone()));
        bench.objects.lock().upsert(&Object { target: target.clone(), json: json!(object) });
        let Done { read, applied, notes, work, .. } = done;
        let mut actions = Vec::new();
        for fact in work {
            life.follow_work(&fact, bench.now());
            if let Fact::ActionEnded { action, outcome, .. } = fact {
                actions.push((action, outcome));
            }
        }
        let object = decode(&current()).expect("a status that its own type can read");
        Outcome { result, read, remembered: life.remembered.clone(), object, applied, actions, notes }
    }
}

impl Bench {
    fn managed(&self) -> &Kind {
        &self.config.kinds[0]
    }

    fn is_ready(&self, kind: &Target, object: &DynamicObject) -> bool {
        why_unready(&self.config, kind, object).is_none()
    }
}

#[async_trait]
impl Host for Bench {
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

    async fn read(&self, Edge { target, .. }: Edge) -> Result<Found, Failure> {
        let selector = target.selector.as_deref().map(serde_json::from_str::<LabelSelector>).transpose()?;
        let selector = selector.map(Selector::try_from).transpose()?.unwrap_or_default();
        let mut all = self.objects.lock().list(&Source { target: target.clone(), labels: None });
        all.retain(|one| {
            (target.name.is_none() || one.metadata.name == target.name) && selector.matches(one.labels())
        });
        let (name, read) = (target.to_string(), &mut self.done.lock().read);
        if !read.contains(&name) {
            read.push(name);
        }
        let (ready, objects) =
            (all.iter().all(|one| self.is_ready(&target, one)), all.iter().map(|one| Packed::new(one, None)));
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
            News::Note { reason, message } => done.notes.push((reason, message)),
            News::Mended { message, .. } => done.notes.push(("DriftMended".into(), message)),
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

    async fn patch(&self, target: &Target, patch: &Value) -> Result<(), Failure> {
        self.objects.lock().patch(target, Part::Metadata, patch).map(drop).map_err(Refusal::failure)
    }

    async fn apply(
        &self,
        Edge { target, .. }: Edge,
        child: &Value,
    ) -> Result<(DynamicObject, bool), Failure> {
        let object = self.objects.lock().apply(&target, child).map_err(Refusal::failure)?;
        self.done.lock().applied.push(json!(object));
        let is_ready = self.is_ready(&target, &object);
        Ok((object, is_ready))
    }
}

impl<K> fmt::Debug for Trial<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trial").field("object", &self.target.to_string()).finish_non_exhaustive()
    }
}
