//! The verbs that an author implements. `run` and `send` call them.

use std::{any::Any, pin::Pin, sync::Arc};

use async_trait::async_trait;
use kube::{Resource, core::object::HasStatus};
use serde::{Serialize, de::DeserializeOwned};

use super::{Comparison, Connection, Finds, Managing, Seen, WriteOnly};
use crate::{Failure, Operation};

/// Implement this to manage one kind of outside resource, and wrap it in [`Managed`](super::Managed). You
/// write the cloud's verbs, and the layer decides when each is safe to call.
#[async_trait]
pub trait External: Send + Sync + 'static {
    /// Name the custom resource whose objects stand for the outside resources.
    type Resource: Resource<DynamicType = (), Scope: 'static>
        + HasStatus<Status: Default + Serialize>
        + DeserializeOwned
        + Send
        + Sync
        + 'static;

    /// Name the type in which the cloud shows one outside resource.
    type Found: Send + Sync;

    /// Say what the cloud offers for finding a resource whose create got no answer. The default is a search.
    const FINDS: Finds = Finds::BySearch;

    /// Search the cloud for the object's resource, by its [identity](Managing::identity) or by a name that
    /// the spec gives. Return `None` only where the cloud says that there is none.
    ///
    /// Cleanup calls this too, so it must need nothing but credentials.
    async fn find(
        &self,
        resource: &Self::Resource,
        attempt: &Managing<'_>,
    ) -> Result<Option<Self::Found>, Failure>;

    /// Return every match, if your search can give more than one. Two resources with the object's identity
    /// are then a failure that names both.
    ///
    /// The layer searches through this method, and by default it calls [`find`](Self::find).
    async fn find_all(
        &self,
        resource: &Self::Resource,
        attempt: &Managing<'_>,
    ) -> Result<Vec<Self::Found>, Failure> {
        Ok(Vec::from_iter(self.find(resource, attempt).await?))
    }

    /// Tell the layer the id of a resource that you have found, and the identity that it carries.
    fn describe(&self, found: &Self::Found) -> Seen;

    /// Put what the spec wants beside what the cloud has, so that the layer can tell whether to update. This
    /// is also the place to [set the status](crate::Attempt::set_status).
    async fn compare(
        &self,
        resource: &Self::Resource,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<Comparison, Failure>;

    /// Create the resource, with its [identity](Managing::identity) on it, in one call. Leave any further
    /// call to `update`.
    async fn create(&self, resource: &Self::Resource, attempt: &Managing<'_>) -> Result<Created, Failure>;

    /// Send the [changes](Managing::changes) to the cloud.
    async fn update(
        &self,
        resource: &Self::Resource,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<(), Failure>;

    /// Ask the cloud to delete the resource. An error that says "not found" counts as done.
    async fn delete(
        &self,
        resource: &Self::Resource,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<(), Failure>;

    /// [Require](crate::Attempt::require) the objects that this one depends on, so that it waits for them
    /// before any call to the cloud. Cleanup does not call this. To hand a value such as a connection to the
    /// verbs, use [`once`](crate::Attempt::once).
    async fn prepare(&self, _resource: &Self::Resource, _attempt: &Managing<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Name the fields that the cloud takes and never gives back, such as a password, and leave them out of
    /// `compare`. Each is sent with the create, and in an update whenever its Secret changes. The object is not
    /// Ready until it has been.
    fn write_only(&self, _resource: &Self::Resource) -> Vec<WriteOnly> {
        Vec::new()
    }

    /// Say what an application needs to reach the resource, and the layer keeps that in a Secret. It is called
    /// once the resource is as the spec wants it.
    async fn connection(
        &self,
        _resource: &Self::Resource,
        _found: &Self::Found,
        _attempt: &Managing<'_>,
    ) -> Result<Option<Connection>, Failure> {
        Ok(None)
    }

    /// Say in words where the spec and the credentials point, such as `account 7 in eu-west-1`. The layer
    /// then notices if they come to point somewhere else than where the resource was made.
    ///
    /// The words are stored and compared, so if you change them, give the old ones to
    /// [`Managing::place_was_called`].
    async fn place(&self, _resource: &Self::Resource, _attempt: &Managing<'_>) -> Result<String, Failure> {
        Ok(String::new())
    }

    /// Name whatever shares a rate limit with this object, as in
    /// [`Reconciler::scope`](crate::Reconciler::scope).
    fn scope(&self, _resource: &Self::Resource) -> String {
        String::new()
    }

    /// Ask the cloud how an operation stands. You need this if a verb calls [`follow`](Managing::follow).
    async fn poll(
        &self,
        _resource: &Self::Resource,
        _handle: &str,
        _attempt: &Managing<'_>,
    ) -> Result<Operation, Failure> {
        Err(Failure::invalid("an operation was begun, and this kind has no `poll`").with_code("NoPoll"))
    }

    /// Read a resource by its id, so that the layer can find one that has lost its identity or is to be
    /// adopted. People type the id, so escape it.
    async fn find_by_id(
        &self,
        _resource: &Self::Resource,
        _id: &str,
        _attempt: &Managing<'_>,
    ) -> Result<Option<Self::Found>, Failure> {
        Ok(None)
    }

    /// Tag an existing resource with the [identity](Managing::identity), and with the
    /// [holder](Managing::holder) if there is one. Write it as an `async fn`, like the other verbs.
    // Written out as `Reconciler::cleanup` is, so that the default can be told from an override without
    // running either. No action is then recorded for a kind that has no `stamp`.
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
        *attempt.called_default_stamp.lock() = true;
        Box::pin(async { Ok(()) })
    }
}

/// Return this from [`External::create`] to say what the cloud has answered.
#[derive(Clone, Debug)]
pub struct Created {
    pub(super) id: Option<String>,
    pub(super) connection: Option<Connection>,
    /// An `External::Found`. Its type is erased, so that `Created` needs no parameter.
    pub(super) found: Option<Arc<dyn Any + Send + Sync>>,
}

impl Created {
    /// Report the id of the new resource, in the same form as [`External::describe`] will give it.
    pub fn id(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()).filter(|id| !id.is_empty()), connection: None, found: None }
    }

    /// Report that the cloud has accepted the create without giving an id. [`External::find`] will give that
    /// later.
    pub fn accepted() -> Self {
        Self { id: None, connection: None, found: None }
    }

    /// Pass on the new resource as your [`Found`](External::Found), if the reply shows all that a read would. That
    /// saves the read which otherwise follows a create, so the object can be Ready before reads show its resource.
    /// A value of any other type saves nothing.
    ///
    /// The resource then counts as seen, so the kind's `read_lag` must cover the time that a new one takes to be listed.
    #[must_use]
    pub fn found(mut self, found: impl Any + Send + Sync) -> Self {
        self.found = Some(Arc::new(found));
        self
    }

    /// Pass on values that only this reply holds, such as an access key. They are written to the Secret at once.
    /// Name them as [`kept`](Connection::kept) in [`External::connection`].
    #[must_use]
    pub fn connection(mut self, connection: Connection) -> Self {
        self.connection = Some(connection);
        self
    }
}
