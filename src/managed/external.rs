//! What an author writes.

use std::pin::Pin;

use async_trait::async_trait;
use kube::{Resource, core::object::HasStatus};
use serde::{Serialize, de::DeserializeOwned};

use super::{Comparison, Finds, Managing, Seen};
use crate::{Failure, Operation};

/// The verbs of one kind of outside resource. None of them decides whether it is safe to run.
#[async_trait]
pub trait External: Send + Sync + 'static {
    /// The custom resource.
    type Resource: Resource<DynamicType = (), Scope: 'static>
        + HasStatus<Status: Default + Serialize>
        + DeserializeOwned
        + Send
        + Sync
        + 'static;

    /// The resource as the cloud shows it.
    type Found: Send + Sync;

    /// What leads back to a resource whose create got no answer.
    const FINDS: Finds = Finds::BySearch;

    /// Looks for it by [identity](Managing::identity), or by a name that the spec gives. Cleanup
    /// calls it too, so it must need nothing but credentials.
    async fn find(
        &self,
        resource: &Self::Resource,
        attempt: &Managing<'_>,
    ) -> Result<Option<Self::Found>, Failure>;

    /// Every match, where a search can give more than one. Two with the identity are then a failure
    /// that names both. The layer calls this, and by default it calls [`find`](Self::find).
    async fn find_all(
        &self,
        resource: &Self::Resource,
        attempt: &Managing<'_>,
    ) -> Result<Vec<Self::Found>, Failure> {
        Ok(Vec::from_iter(self.find(resource, attempt).await?))
    }

    /// Its id, and the identity that it carries.
    fn describe(&self, found: &Self::Found) -> Seen;

    /// What the spec wants, beside what is there. This is the place to
    /// [set the status](crate::Attempt::set_status).
    async fn compare(
        &self,
        resource: &Self::Resource,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<Comparison, Failure>;

    /// Makes it, with its identity, in one call. Leave any further call to `update`.
    async fn create(&self, resource: &Self::Resource, attempt: &Managing<'_>) -> Result<Created, Failure>;

    /// Sends the [changes](Managing::changes).
    async fn update(
        &self,
        resource: &Self::Resource,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<(), Failure>;

    /// Asks for it to go. An error that says "not found" counts as done.
    async fn delete(
        &self,
        resource: &Self::Resource,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<(), Failure>;

    /// [Requires](crate::Attempt::require) what it depends on, so that it waits with no call to the
    /// cloud. Cleanup does not call it.
    async fn prepare(&self, _resource: &Self::Resource, _attempt: &Managing<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Where the spec and the credentials point, in words, such as `account 7 in eu-west-1`. It is
    /// stored and compared, so a new wording needs [`Managing::place_was_called`].
    async fn place(&self, _resource: &Self::Resource, _attempt: &Managing<'_>) -> Result<String, Failure> {
        Ok(String::new())
    }

    /// As [`Reconciler::scope`](crate::Reconciler::scope).
    fn scope(&self, _resource: &Self::Resource) -> String {
        String::new()
    }

    /// Asks after an operation that a verb has [begun](Managing::follow).
    async fn poll(
        &self,
        _resource: &Self::Resource,
        _handle: &str,
        _attempt: &Managing<'_>,
    ) -> Result<Operation, Failure> {
        Err(Failure::invalid("an operation was begun, and this kind has no `poll`").with_code("NoPoll"))
    }

    /// Finds one that has lost its identity, or is to be adopted. People type the id, so escape it.
    async fn find_by_id(
        &self,
        _resource: &Self::Resource,
        _id: &str,
        _attempt: &Managing<'_>,
    ) -> Result<Option<Self::Found>, Failure> {
        Ok(None)
    }

    /// Writes the [identity](Managing::identity) on it, and the [holder](Managing::holder) if there
    /// is one. Write it as an `async fn`, like the other verbs.
    // Written out as `Reconciler::cleanup` is, so that no action is recorded for a kind that has none.
    fn stamp<'life0, 'life1, 'life2, 'life3, 'life4, 'async_trait>(
        &'life0 self,
        _resource: &'life1 Self::Resource,
        _found: &'life2 Self::Found,
        attempt: &'life3 Managing<'life4>,
    ) -> Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'async_trait>>
    where
        'life0: 'async_trait,
        'life1: 'async_trait,
        'life2: 'async_trait,
        'life3: 'async_trait,
        'life4: 'async_trait,
        Self: 'async_trait,
    {
        *attempt.lacks_stamp.lock() = true;
        Box::pin(async { Ok(()) })
    }
}

/// The answer to a create.
#[derive(Clone, Debug)]
pub struct Created {
    pub(super) id: Option<String>,
}

impl Created {
    /// It has this id, as [`External::describe`] will give it.
    pub fn id(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()).filter(|id| !id.is_empty()) }
    }

    /// The cloud has accepted it, and [`External::find`] will give its id.
    pub fn accepted() -> Self {
        Self { id: None }
    }
}
