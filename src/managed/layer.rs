//! The reconciler that an [`External`] becomes, and its options.

use std::time::Duration;

use async_trait::async_trait;

use super::{External, adoption::AdoptionRule, field_names::Warned, requests, run::Run};
use crate::{
    Attempt, Failure, KindOptions, Progress, Reconciler,
    annotations::ADOPTED,
    lifecycle::{outside::Settings, time::MINUTE},
};

/// Makes a [`Reconciler`] of an [`External`].
///
/// Its kind gets an [identity](KindOptions::with_identity), [waits for its
/// users](KindOptions::wait_for_users) and [holds its Secrets](KindOptions::hold_secrets).
#[derive(Debug)]
#[must_use]
pub struct Managed<E> {
    external: E,
    warned: Warned,
    read_lag: Duration,
    call_timeout: Option<Duration>,
    token_life: Duration,
    has_unique_names: bool,
    adoption: AdoptionRule,
    waits_for_users: bool,
    holds_secrets: bool,
    is_disposable: bool,
}

impl<E: External> Managed<E> {
    /// With the defaults.
    pub fn new(external: E) -> Self {
        Self {
            external,
            warned: Warned::default(),
            read_lag: 5 * MINUTE,
            call_timeout: None,
            token_life: 5 * MINUTE,
            has_unique_names: false,
            adoption: AdoptionRule::None,
            waits_for_users: true,
            holds_secrets: true,
            is_disposable: false,
        }
    }

    /// Sets how long a read may miss a write. The default is 5 min. Each wait for it ends as soon as
    /// a read shows the write, so a cloud that is prompt pays nothing for it.
    pub fn read_lag(mut self, lag: Duration) -> Self {
        self.read_lag = lag;
        self
    }

    /// Sets how long a call can be under way, which is your client's time-out. A call with no clear
    /// answer may land for that long. The default is the attempt's time-out.
    pub fn call_timeout(mut self, timeout: Duration) -> Self {
        self.call_timeout = Some(timeout);
        self
    }

    /// Sets how long a cloud that finds [by token](super::Finds::ByToken) remembers one. The default is 5 min.
    pub fn token_life(mut self, life: Duration) -> Self {
        self.token_life = life;
        self
    }

    /// Says that the cloud refuses a second resource of one name, and that `create` always sends the
    /// same name for the same spec. A create with no clear answer is then sent again at once.
    pub fn unique_names(mut self) -> Self {
        self.has_unique_names = true;
        self
    }

    /// Whether an annotation may take over a resource that no object has made. The default is
    /// false, since any tenant could then take and delete whatever the credentials reach.
    pub fn allow_adoption(mut self, allowed: bool) -> Self {
        self.adoption = if allowed { AdoptionRule::All } else { AdoptionRule::None };
        self
    }

    /// Allows an object to adopt, or to observe, only a resource for which `test` holds, such as one
    /// whose name begins with the object's namespace.
    pub fn allow_adoption_if(
        mut self,
        test: impl Fn(&E::Resource, &E::Found) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.adoption = AdoptionRule::tested(test);
        self
    }

    /// Says that the resource holds no data: see [`KindOptions::disposable`].
    pub fn disposable(mut self) -> Self {
        self.is_disposable = true;
        self
    }

    /// Deletes at once, whatever uses the object.
    pub fn ignore_users(mut self) -> Self {
        self.waits_for_users = false;
        self
    }

    /// Puts no finalizer on the Secrets that it reads.
    pub fn leave_secrets(mut self) -> Self {
        self.holds_secrets = false;
        self
    }

    fn settings(&self, attempt: &Attempt) -> Settings {
        Settings {
            finds: E::FINDS,
            read_lag: self.read_lag,
            call_timeout: self.call_timeout.unwrap_or(attempt.timeout()),
            token_life: self.token_life,
            has_unique_names: self.has_unique_names,
            adoption: self.adoption.setting(),
            holds_data: attempt.holds_data(),
        }
    }

    async fn run(&self, resource: &E::Resource, attempt: &Attempt) -> Result<Progress, Failure> {
        Run::new(&self.external, &self.warned, &self.adoption, resource, attempt, self.settings(attempt))?
            .go()
            .await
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
        self.run(resource, attempt).await
    }

    fn scope(&self, resource: &E::Resource) -> String {
        self.external.scope(resource)
    }

    fn configure(&self, mut options: KindOptions<E::Resource>) -> KindOptions<E::Resource> {
        options = if self.waits_for_users {
            options.wait_for_users_unless_ignored()
        } else {
            options.ignore_users()
        };
        if self.holds_secrets {
            options = options.hold_secrets();
        }
        if self.is_disposable {
            options = options.disposable();
        }
        options.with_identity().with_outside_resource()
    }
}
