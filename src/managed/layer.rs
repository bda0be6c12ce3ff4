//! The reconciler that an [`External`] becomes, and its options.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    External,
    adoption::AdoptionRule,
    connection::Unpublished,
    field_names::Warned,
    requests,
    rotation::Rotation,
    run::Run,
    shared::{Cloud, Layer},
};
use crate::{
    Attempt, Failure, KindOptions, Progress, Reconciler, annotations::ADOPTED, lifecycle::time::MINUTE,
};

/// Wrap your [`External`] in this to get a [`Reconciler`], and give that to
/// [`Operator::manage`](crate::Operator::manage).
///
/// The kind then gets an [identity](KindOptions::with_identity), [waits for its
/// users](KindOptions::wait_for_users) and [protects its Secrets](KindOptions::hold_secrets).
#[derive(Debug)]
#[must_use]
pub struct Managed<E> {
    layer: Arc<Layer<E>>,
    cloud: Cloud,
    adoption: AdoptionRule,
    waits_for_users: bool,
    protects_secrets: bool,
    is_disposable: bool,
}

impl<E: External> Managed<E> {
    /// Wrap `external`, with the default settings.
    pub fn new(external: E) -> Self {
        Self {
            layer: Arc::new(Layer {
                external,
                warned: Warned::default(),
                unpublished: Unpublished::default(),
            }),
            cloud: Cloud {
                read_lag: 5 * MINUTE,
                call_timeout: None,
                token_life: 5 * MINUTE,
                has_unique_names: false,
            },
            adoption: AdoptionRule::None,
            waits_for_users: true,
            protects_secrets: true,
            is_disposable: false,
        }
    }

    /// Tell the layer how long the cloud's reads may miss a write. The default is 5 min. Each wait for that
    /// ends as soon as a read shows the write, so a cloud that is prompt pays nothing for it.
    pub fn read_lag(mut self, lag: Duration) -> Self {
        self.cloud.read_lag = lag;
        self
    }

    /// Tell the layer how long a call can be under way, which is your client's time-out. A call with no clear
    /// answer may still take effect for that long. The default is the attempt's time-out.
    pub fn call_timeout(mut self, timeout: Duration) -> Self {
        self.cloud.call_timeout = Some(timeout);
        self
    }

    /// Tell the layer how long the cloud remembers a create's token, for a kind that finds [by
    /// token](super::Finds::ByToken). The default is 5 min.
    pub fn token_life(mut self, life: Duration) -> Self {
        self.cloud.token_life = life;
        self
    }

    /// Declare that the cloud refuses a second resource of one name, and that `create` always sends the same
    /// name for the same spec. A create with no clear answer is then sent again at once.
    pub fn unique_names(mut self) -> Self {
        self.cloud.has_unique_names = true;
        self
    }

    /// Choose whether an annotation may take over a resource that no object has made. It is off by default,
    /// since any tenant could then take and delete whatever the operator's credentials reach.
    pub fn allow_adoption(mut self, allowed: bool) -> Self {
        self.adoption = if allowed { AdoptionRule::All } else { AdoptionRule::None };
        self
    }

    /// Let an object adopt or observe only the resources for which `test` is true, such as those whose name
    /// begins with the object's namespace.
    pub fn allow_adoption_if(
        mut self,
        test: impl Fn(&E::Resource, &E::Found) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.adoption = AdoptionRule::tested(test);
        self
    }

    /// Declare that the resource holds no data, so that it is deleted, made again and rolled back without
    /// asking anyone. See [`KindOptions::disposable`].
    pub fn disposable(mut self) -> Self {
        self.is_disposable = true;
        self
    }

    /// Delete the resource as soon as its object is deleted, even while other objects use that one.
    pub fn ignore_users(mut self) -> Self {
        self.waits_for_users = false;
        self
    }

    /// Keep the layer from putting a finalizer on the Secrets that your verbs read.
    pub fn leave_secrets(mut self) -> Self {
        self.protects_secrets = false;
        self
    }

    async fn run(&self, resource: &E::Resource, attempt: &Attempt) -> Result<Progress, Failure> {
        let adoption = Some(&self.adoption);
        let settings = self.cloud.settings::<E>(attempt, adoption);
        Run::new(&self.layer, adoption, resource, attempt, settings)?.take_steps().await
    }
}

#[async_trait]
impl<E: External> Reconciler for Managed<E> {
    type Resource = E::Resource;

    async fn reconcile(&self, resource: &E::Resource, attempt: &Attempt) -> Result<Progress, Failure> {
        if requests::has_stale_echo(resource) {
            attempt.annotate(ADOPTED, None).await?;
        }
        self.run(resource, attempt).await
    }

    async fn cleanup(&self, resource: &E::Resource, attempt: &Attempt) -> Result<Progress, Failure> {
        self.layer.unpublished.forget(attempt);
        // The run is the same, since the machine is told that the object is being deleted.
        self.run(resource, attempt).await
    }

    fn scope(&self, resource: &E::Resource) -> String {
        self.layer.external.scope(resource)
    }

    fn configure(&self, mut options: KindOptions<E::Resource>) -> KindOptions<E::Resource> {
        options = if self.waits_for_users {
            options.wait_for_users_unless_ignored()
        } else {
            options.ignore_users()
        };
        if self.protects_secrets {
            options = options.hold_secrets();
        }
        if self.is_disposable {
            options = options.disposable();
        }
        let rotation = Rotation { layer: self.layer.clone(), cloud: self.cloud };
        options.with_identity().with_outside_resource().with_upkeep(rotation)
    }
}
