//! The order of the verbs.

use std::time::Duration;

use async_trait::async_trait;

use super::{
    External,
    creation::{believe_absence, create, is_lost},
    custody::{self, Look},
    record::{Record, Role},
    removal::{leave, remove},
    run::{Run, Settings, Sight, Stop},
    upkeep::{OBSERVING, mend, observe},
};
use crate::{Attempt, Class, Failure, KindOptions, Progress, Reconciler, annotations::ADOPTED};

/// Makes a [`Reconciler`] of an [`External`].
///
/// Its kind gets an [identity](KindOptions::with_identity), [waits for its
/// users](KindOptions::wait_for_users) and [holds its Secrets](KindOptions::hold_secrets).
#[derive(Debug)]
#[must_use]
pub struct Managed<E> {
    external: E,
    settings: Settings,
    waits_for_users: bool,
    holds_secrets: bool,
}

impl<E: External> Managed<E> {
    /// With the defaults.
    pub fn new(external: E) -> Self {
        let settings = Settings { read_lag: Duration::from_secs(30), allows_adoption: false };
        Self { external, settings, waits_for_users: true, holds_secrets: true }
    }

    /// Sets how long a read may miss a write. The default is 30 s.
    pub fn read_lag(mut self, lag: Duration) -> Self {
        self.settings.read_lag = lag;
        self
    }

    /// Whether an annotation may take over a resource that no object has made. The default is
    /// false, since any tenant could then take and delete whatever the credentials reach.
    pub fn allow_adoption(mut self, allowed: bool) -> Self {
        self.settings.allows_adoption = allowed;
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
}

fn outcome(result: Result<(), Stop>) -> Result<Progress, Failure> {
    match result {
        Ok(()) => Ok(Progress::Ready),
        Err(Stop::Wait(progress)) => Ok(progress),
        Err(Stop::Fail(failure)) => Err(failure),
    }
}

fn is_locked_out(failure: &Failure) -> bool {
    matches!(failure.class(), Class::Auth | Class::Dependency)
}

#[async_trait]
impl<E: External> Reconciler for Managed<E> {
    type Resource = E::Resource;

    async fn reconcile(&self, resource: &E::Resource, attempt: &Attempt) -> Result<Progress, Failure> {
        let mut run = Run::new(&self.external, resource, attempt, self.settings)?;
        if run.wishes.has_stale_echo {
            attempt.annotate(ADOPTED, None).await?;
        }
        if attempt.lifecycle().attempts() == 1 && run.is_first() && run.record() == Record::default() {
            run.edit(|record| record.new = Some(run.uid().into()))?;
        }
        self.external.prepare(resource, &run.managing()).await?;
        run.check_place().await?;
        outcome(if run.wishes.observe { watch(&run).await } else { manage(&run).await })
    }

    async fn cleanup(&self, resource: &E::Resource, attempt: &Attempt) -> Result<Progress, Failure> {
        let mut run = Run::new(&self.external, resource, attempt, self.settings)?;
        if run.wishes.observe {
            leave(&run, &run.id().unwrap_or("its resource".into()), "this object only observes");
            return Ok(Progress::Ready);
        }
        let result = match run.check_place().await {
            Ok(()) => outcome(remove(&run).await),
            Err(failure) => Err(failure),
        };
        match result {
            // Or a mistyped name of a Secret would hold the object for ever.
            Err(failure) if is_locked_out(&failure) && run.record().new.as_deref() == Some(run.uid()) => {
                attempt.note(
                    "NothingMade",
                    &format!("it is let go with no look, since it has made nothing: {failure}"),
                );
                Ok(Progress::Ready)
            }
            result => result,
        }
    }

    fn scope(&self, resource: &E::Resource) -> String {
        self.external.scope(resource)
    }

    fn configure(&self, options: KindOptions<E::Resource>) -> KindOptions<E::Resource> {
        let options = if self.waits_for_users { options.wait_for_users() } else { options };
        if self.holds_secrets { options.hold_secrets() } else { options }.with_identity()
    }
}

async fn manage<E: External>(run: &Run<'_, E>) -> Result<(), Stop> {
    run.attempt.remove_condition(OBSERVING);
    run.finish_operation().await?;
    let (sight, role) = match hold(run).await? {
        Some(held) => held,
        None => {
            believe_absence(run)?;
            create(run).await?;
            let Look::Own(sight) = custody::look(run).await? else {
                return Err(run.wait(
                    "Creating",
                    "it has been made, and is not listed yet",
                    run.attempt.now(),
                ));
            };
            let role = custody::settle(run, &sight.seen)?;
            (sight, role)
        }
    };
    if role == Role::Displaced {
        return Err(custody::displaced(run).into());
    }
    custody::restamp(run, &sight, &role).await?;
    mend(run, &sight).await?;
    // The read may show what the earlier object has just deleted.
    if role != Role::Maker && !run.is_first() && run.newborn().is_some() {
        return Err(Stop::Wait(Progress::ReadyFor(run.settings.read_lag)));
    }
    Ok(())
}

/// The resource that it has, or may take. None where it is to make one.
async fn hold<E: External>(run: &Run<'_, E>) -> Result<Option<(Sight<E>, Role)>, Stop> {
    let near = match custody::look(run).await? {
        Look::Own(sight) => {
            let role = run.attempt.step(CUSTODY, custody::confirm(run, &sight)).await?;
            return Ok(Some((sight, role)));
        }
        Look::Foreign(sight) => Some(sight),
        Look::Nothing => None,
    };
    let (taken, is_lost) = (near.as_ref().map(|near| custody::foreign(run, &near.seen)), is_lost(run));
    let adopt = run
        .wishes
        .adopt
        .as_ref()
        .filter(|adopt| adopt.is_fresh || (run.role().is_none() && run.id().is_none()));
    if adopt.is_some() && !is_lost && (run.id().is_some() || run.record().pending().is_some()) {
        believe_absence(run)?;
    }
    let decide = async {
        if let Some(adopt) = adopt {
            match custody::candidate(run, adopt, near, is_lost).await {
                Ok(sight) => return custody::adopt(run, adopt, &sight).await.map(|role| Some((sight, role))),
                // A copy, or a backup of what has gone since, makes its own.
                Err(failure)
                    if !adopt.is_fresh && failure.code().is_some_and(|code| NO_USE.contains(&code)) => {}
                Err(failure) => return Err(failure),
            }
        }
        let displaced = (run.role() == Some(Role::Displaced)).then(|| custody::displaced(run));
        taken.or(displaced).map_or(Ok(None), Err)
    };
    Ok(run.attempt.step(CUSTODY, decide).await?)
}

const CUSTODY: &str = "custody";
const NO_USE: [&str; 3] = ["AdoptionNotAllowed", "AdoptionNotFound", "HeldByAnother"];

/// Reading what is not its own needs the same leave as taking it.
async fn watch<E: External>(run: &Run<'_, E>) -> Result<(), Stop> {
    let sight = match (custody::look(run).await?, &run.wishes.adopt) {
        (Look::Own(sight), _) => custody::settle(run, &sight.seen).map(|_| Some(sight))?,
        (Look::Foreign(sight), None) if run.settings.allows_adoption => Some(sight),
        (Look::Foreign(sight), None) => return Err(custody::foreign(run, &sight.seen).into()),
        (Look::Foreign(sight), Some(adopt)) => {
            Some(custody::candidate(run, adopt, Some(sight), false).await?)
        }
        (Look::Nothing, Some(adopt)) => Some(custody::candidate(run, adopt, None, false).await?),
        (Look::Nothing, None) => None,
    };
    observe(run, sight.as_ref()).await
}
