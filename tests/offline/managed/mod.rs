//! The managed layer, with Things on the model cloud.

mod adoption;
mod comparisons;
mod creation;
mod drift;
mod identity;
mod schedules;
mod secrets;
mod verbs;
mod wrong_replies;

pub use kube_rearm::testing::Cloud as Model;
use kube_rearm::{
    Operation, async_trait,
    managed::{Comparison, Created, External, Finds, Managed, Managing, Seen},
};

use crate::cloud::*;

/// What the cloud offers to find a resource by.
pub const TAG: u8 = 0;
pub const NAME: u8 = 1;
pub const TOKEN: u8 = 2;
pub const NOTHING: u8 = 3;
/// By a name that is the short identity.
pub const SHORT: u8 = 4;

/// How the cloud misbehaves, and what it has been sent.
#[derive(Default)]
pub struct Quirks {
    pub ignores_updates: bool,
    pub ignores_deletes: bool,
    pub drops_tags: bool,
    /// The reply to a create is passed on as the resource.
    pub shows_created: bool,
    /// Each write begins an operation, whose polls give these in turn.
    pub polls: Option<Vec<Operation>>,
    /// Of each operation, in the place of its verb.
    pub handle: Option<&'static str>,
    pub sent: Vec<&'static str>,
    pub tokens: Vec<String>,
    /// What the operator wants in the place of the spec's size, by name.
    pub sizes: std::collections::BTreeMap<String, u32>,
    pub place: Option<&'static str>,
    pub earlier_place: Option<&'static str>,
    /// `compare` goes for the layer's own state, and these are the codes that it gets.
    pub meddles: bool,
    pub refusals: Vec<String>,
}

/// `size` can change and `scope` cannot. The Secret's token names the account.
pub struct Things<const BY: u8>(pub World);

impl<const BY: u8> Things<BY> {
    async fn account(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<String, Failure> {
        let Some(name) = &thing.spec.secret else { return Ok(String::new()) };
        let token = attempt.require::<Secret>(name).await?.data.unwrap()["token"].0.clone();
        Ok(String::from_utf8(token).unwrap().split(':').next().unwrap().into())
    }

    fn send(&self, verb: &'static str, attempt: &Managing<'_>) {
        self.0.cloud(|quirks: &mut Quirks| {
            quirks.sent.push(verb);
            quirks
                .polls
                .iter()
                .for_each(|_| attempt.follow(Operation::running(quirks.handle.unwrap_or(verb), 10 * SECOND)));
        });
    }

    async fn meddle(&self, attempt: &Managing<'_>) {
        for key in ["identity", "id", "managed"] {
            attempt.forget(&format!("kube-rearm.io/{key}"));
        }
        let remembered = attempt.remember("kube-rearm.io/identity", "another").await.err();
        let running = async || Ok(Operation::running("its own", HOUR));
        let started = attempt.operation(running, |_| running()).await.err();
        let codes = [remembered, started]
            .map(|failure| failure.as_ref().and_then(Failure::code).unwrap_or("none").into());
        self.0.cloud(|quirks: &mut Quirks| quirks.refusals.extend(codes));
    }

    fn quirk(&self, which: fn(&mut Quirks) -> bool) -> bool {
        self.0.cloud(which)
    }
}

fn id(found: &Value) -> &str {
    found["id"].as_str().unwrap()
}

#[async_trait]
impl<const BY: u8> External for Things<BY> {
    type Resource = Thing;
    type Found = Value;
    const FINDS: Finds =
        [Finds::BySearch, Finds::BySearch, Finds::ByToken, Finds::ByIdOnly, Finds::BySearch][BY as usize];

    async fn prepare(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<(), Failure> {
        thing.require_all(attempt).await.map(drop)
    }

    async fn place(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<String, Failure> {
        let (place, earlier) = self.0.cloud(|quirks: &mut Quirks| (quirks.place, quirks.earlier_place));
        earlier.inspect(|words| attempt.place_was_called(*words));
        if let Some(words) = place {
            return Ok(words.into());
        }
        Ok(format!("account {}", self.account(thing, attempt).await?))
    }

    async fn find(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        Ok(self.find_all(thing, attempt).await?.pop())
    }

    async fn find_all(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<Vec<Value>, Failure> {
        let account = self.account(thing, attempt).await?;
        let is_match = |one: &Value| match BY {
            TAG => one["identity"] == attempt.identity() && one["account"] == account,
            NAME => one["id"] == thing.name(),
            _ => one["id"] == attempt.short_identity(),
        };
        if Self::FINDS != Finds::BySearch {
            return Ok(Vec::new());
        }
        Ok(Model::of(&self.0).list().await?.into_iter().filter(is_match).collect())
    }

    async fn find_by_id(&self, _: &Thing, id: &str, _: &Managing<'_>) -> Result<Option<Value>, Failure> {
        match self.quirk(|quirks| quirks.drops_tags) {
            true => Ok(None),
            false => Model::of(&self.0).find(|one| one["id"] == id).await,
        }
    }

    fn describe(&self, found: &Value) -> Seen {
        let seen = Seen::new(id(found));
        let seen = match BY {
            TAG | NAME => seen.identity(found["identity"].as_str()).holder(found["holder"].as_str()),
            SHORT => seen.identity(Some(id(found))),
            _ => seen,
        };
        match found["state"].as_str() {
            Some("broken") => seen.failed(Failure::new(Class::Aftermath, "it is broken")),
            Some(state) => seen.busy(state),
            None => seen,
        }
    }

    async fn compare(
        &self,
        thing: &Thing,
        found: &Value,
        attempt: &Managing<'_>,
    ) -> Result<Comparison, Failure> {
        attempt.set_status(seen(id(found)));
        if self.quirk(|quirks| quirks.meddles) {
            self.meddle(attempt).await;
        }
        let size = self.0.cloud(|quirks: &mut Quirks| quirks.sizes.get(thing.name()).copied());
        Ok(Comparison::of(&json!({"size": size.unwrap_or(thing.spec.size), "zone": thing.spec.scope}), found)
            .fixed(["zone"]))
    }

    async fn create(&self, thing: &Thing, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let (cloud, token) = (Model::of(&self.0), attempt.create_token());
        let mut fields = json!({"size": thing.spec.size, "zone": thing.spec.scope, "account": self.account(thing, attempt).await?});
        self.send("create", attempt);
        self.0.cloud(|quirks: &mut Quirks| quirks.tokens.push(token.into()));
        match BY {
            TAG if self.quirk(|quirks| quirks.drops_tags) => {}
            TAG => fields["identity"] = attempt.identity().into(),
            NAME => (fields["identity"], fields["id"]) = (attempt.identity().into(), thing.name().into()),
            TOKEN => match cloud.contents().iter().find(|one| one["token"] == token) {
                Some(made) => return Ok(Created::id(id(made))),
                None => fields["token"] = token.into(),
            },
            SHORT => {
                (fields["id"], fields["requestId"]) =
                    (attempt.short_identity().into(), attempt.create_token_uuid().into())
            }
            _ => {}
        }
        let made = cloud.create(fields).await?;
        let created = Created::id(id(&made));
        Ok(if self.quirk(|quirks| quirks.shows_created) { created.found(made) } else { created })
    }

    async fn update(&self, _: &Thing, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        self.send("update", attempt);
        let changes =
            if self.quirk(|quirks| quirks.ignores_updates) { json!({}) } else { json!(attempt.changes()) };
        Model::of(&self.0).update(id(found), changes).await.map(drop)
    }

    async fn delete(&self, _: &Thing, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        self.send("delete", attempt);
        match self.quirk(|quirks| quirks.ignores_deletes) {
            true => Ok(()),
            false => Model::of(&self.0).delete(id(found)).await,
        }
    }

    async fn stamp(&self, _: &Thing, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        let mut stamps =
            json!({"identity": attempt.identity(), "account": found["account"].as_str().unwrap_or_default()});
        attempt.holder().inspect(|holder| stamps["holder"] = (*holder).into());
        Model::of(&self.0).update(id(found), stamps).await.map(drop)
    }

    async fn poll(&self, _: &Thing, _: &str, _: &Managing<'_>) -> Result<Operation, Failure> {
        self.0.call(|quirks: &mut Quirks| Ok(quirks.polls.as_mut().unwrap().remove(0))).await
    }
}

pub fn operator<const BY: u8>(world: &World) -> Operator {
    Operator::new().manage(Managed::new(Things::<BY>(world.clone())))
}

pub fn adopting<const BY: u8>(world: &World) -> Operator {
    Operator::new().manage(Managed::new(Things::<BY>(world.clone())).allow_adoption(true))
}

pub fn managed<const BY: u8>() -> Simulator {
    Simulator::new(0, operator::<BY>)
}

pub fn configured<const BY: u8>(configure: fn(Managed<Things<BY>>) -> Managed<Things<BY>>) -> Simulator {
    Simulator::new(0, move |world| Operator::new().manage(configure(Managed::new(Things(world.clone())))))
}

pub trait Outside: Look {
    fn model(&self) -> Model {
        Model::of(self.sim().world())
    }

    fn ids(&self) -> Vec<String> {
        self.model().contents().iter().map(|one| id(one).into()).collect()
    }

    fn quirks<T>(&self, change: impl FnOnce(&mut Quirks) -> T) -> T {
        self.sim().world().cloud(change)
    }

    fn sent(&self, verb: &str) -> usize {
        self.quirks(|quirks| quirks.sent.iter().filter(|sent| **sent == verb).count())
    }

    /// The latest failure, as `Class Code: message`.
    #[track_caller]
    fn trouble(&self, thing: &Thing) -> String {
        let life = self.sim().lifecycle(thing);
        life.latest_failure().unwrap_or_else(|| panic!("no failure: {life:#?}")).to_string()
    }

    /// Sets an annotation, and lets a second pass.
    fn tell(&mut self, thing: &Thing, key: &str, value: &str) {
        self.sim_mut().annotate(thing, key, Some(value));
        self.sim_mut().advance(SECOND);
    }

    fn annotation(&self, thing: &Thing, key: &str) -> Option<String> {
        self.sim().get(thing)?.metadata.annotations?.remove(key)
    }

    fn remove(&mut self, thing: &Thing) {
        self.then(Step::Delete(thing.into()));
    }

    /// Deletes one that came by `adopt`, and so waits for the deletion guard.
    fn remove_guarded(&mut self, thing: &Thing) {
        self.remove(thing);
        self.sim_mut().advance(10 * SECOND);
    }

    fn exists(&self, thing: &Thing) -> bool {
        self.sim().get(thing).is_some()
    }
}

impl Outside for Simulator {}
