//! Deleting, until the resource is seen to be gone.

use super::{
    External,
    creation::{believe_absence, is_lost},
    custody::{self, Look},
    record::{Role, Sent},
    run::{Run, Sight, Stop},
    upkeep::wait_while_busy,
};
use crate::{Class, Failure};

/// Says why a resource stays behind.
pub(super) fn leave<E: External>(run: &Run<E>, what: &str, why: &str) {
    run.attempt.note("LeftAlone", &format!("{what} is not deleted, since {why}"));
}

pub(super) async fn remove<E: External>(run: &Run<'_, E>) -> Result<(), Stop> {
    run.finish_operation().await?;
    let Some((sight, role)) = own(run).await? else { return Ok(()) };
    match role {
        Role::Maker | Role::Confirmed(_) => {}
        Role::Displaced => {
            leave(run, &sight.seen.id, "another object holds it");
            return Ok(());
        }
        Role::Heir(_) => {
            let message = custody::unconfirmed(run, &sight.seen);
            return Err(Failure::new(Class::Conflict, message).with_code("Inherited").terminal().into());
        }
    }
    let last = last_delete(run, &sight);
    if let Some(sent) = last.as_ref().filter(|sent| !sent.ignored || sight.seen.busy.is_some()) {
        return Err(still_there(run, &sight, sent));
    }
    let managing = run.managing();
    let call = async {
        match run.external.delete(run.resource, &sight.found, &managing).await {
            Err(failure) if failure.http_status() != Some(404) => return Err(failure),
            _ => {}
        }
        let (what, at) = (sight.seen.id.clone(), run.attempt.now());
        run.edit(|record| {
            record.sent = Some(Sent { what, at, ignored: last.is_some(), drift: Vec::new() });
            record.made_at = None;
        })
    };
    run.send("delete", &managing, call).await?;
    let Some((left, _)) = own(run).await? else { return Ok(()) };
    Err(match last_delete(run, &left) {
        Some(sent) => still_there(run, &left, &sent),
        None => run.wait("Deleting", format!("{} has its identity too", left.seen.id), run.attempt.now()),
    })
}

/// Its resource, or none once there is known to be none.
async fn own<E: External>(run: &Run<'_, E>) -> Result<Option<(Sight<E>, Role)>, Stop> {
    let foreign = match custody::look(run).await? {
        Look::Own(sight) => {
            return Ok(custody::confirm(run, &sight).await.map(|role| Some((sight, role)))?);
        }
        Look::Foreign(sight) => Some(sight.seen.id),
        Look::Nothing => None,
    };
    if let Some(adopt) = run
        .wishes
        .adopt
        .as_ref()
        .filter(|adopt| adopt.is_fresh && is_lost(run) && run.record().pending().is_some())
    {
        let sight = custody::candidate(run, adopt, None, true).await?;
        return Ok(custody::adopt(run, adopt, &sight).await.map(|role| Some((sight, role)))?);
    }
    // What it has deleted itself is not missed by a read that lags.
    if run.record().sent.map(|sent| sent.what).is_none_or(|deleted| Some(deleted) != run.id()) {
        believe_absence(run)?;
    }
    if is_lost(run) && run.record().pending().is_none() {
        run.attempt.note(
            "MayBeLeft",
            "anything that an earlier object made is not deleted, since no search can find it",
        );
    }
    foreign.inspect(|id| leave(run, id, "it is not this object's"));
    Ok(None)
}

fn last_delete<E: External>(run: &Run<E>, sight: &Sight<E>) -> Option<Sent> {
    run.record().sent.filter(|sent| sent.what == sight.seen.id)
}

fn still_there<E: External>(run: &Run<E>, sight: &Sight<E>, sent: &Sent) -> Stop {
    let id = &sight.seen.id;
    if let Err(busy) = wait_while_busy(run, sight) {
        return busy;
    }
    if !sent.ignored && run.is_recent(sent.at) {
        return run.wait("Deleting", format!("{id} has been deleted, and is still listed"), sent.at);
    }
    let ignored = Failure::new(Class::Conflict, format!("the cloud accepts the delete, and {id} stays"));
    let noted = run.edit(|record| record.sent.iter_mut().for_each(|sent| sent.ignored = true));
    noted.err().or(sight.seen.failure.clone()).unwrap_or(ignored.with_code("DeleteIgnored")).into()
}
