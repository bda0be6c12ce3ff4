//! Whose resource this is.

use super::{
    External, Seen,
    comparison::in_words,
    record::{ID, Record, Role, Stage},
    run::{Run, Sight},
    wishes::Adopt,
};
use crate::{
    Class, Failure,
    annotations::{ADOPT, ADOPTED},
};

/// The condition of an object that may not delete what it manages.
const INHERITED: &str = "Inherited";

/// What a look has found.
pub(super) enum Look<E: External> {
    Own(Sight<E>),
    Foreign(Sight<E>),
    Nothing,
}

fn conflict(code: &str, message: String) -> Failure {
    Failure::new(Class::Conflict, message).with_code(code)
}

/// The UID counts for what was tagged before its kind had an identity. A seed never does, since
/// anyone can copy one.
fn is_own<E: External>(run: &Run<E>, seen: &Seen) -> bool {
    match seen.stamped_identity() {
        Some(stamp) => stamp == run.identity || stamp == run.uid(),
        None => run.id().as_ref() == Some(&seen.id),
    }
}

pub(super) async fn look<E: External>(run: &Run<'_, E>) -> Result<Look<E>, Failure> {
    let mut sight = run.find().await?;
    // Where the id is a name, what has it and lacks the identity may be someone else's.
    let is_namesake = |seen: &Seen| seen.stamped_identity().is_none() && run.id().as_ref() == Some(&seen.id);
    if let Some(namesake) = sight.take_if(|sight| run.record().stamped && is_namesake(&sight.seen)) {
        return Ok(Look::Foreign(namesake));
    }
    if let Some(id) = run.id().filter(|id| sight.as_ref().is_none_or(|sight| sight.seen.id != *id)) {
        match run.find_by_id(&id).await? {
            Some(known) if is_own(run, &known.seen) || sight.is_none() => sight = Some(known),
            // A read that lags can still show the one before.
            _ if matches!(run.record().pending(), Some(Stage::Accepted(at)) if run.is_recent(at)) => {
                sight = None
            }
            _ => {}
        }
    }
    Ok(match sight {
        Some(sight) if is_own(run, &sight.seen) => Look::Own(sight),
        Some(sight) => Look::Foreign(sight),
        None => Look::Nothing,
    })
}

fn role<E: External>(run: &Run<E>, seen: &Seen) -> Role {
    let is_first = run.is_first() || seen.stamped_identity() == Some(run.uid());
    match (run.role(), seen.stamped_holder()) {
        (Some(Role::Confirmed(at)), Some(holder)) if holder == run.uid() || run.is_recent(at) => {
            Role::Confirmed(at)
        }
        (None, Some(holder)) if holder == run.uid() => Role::Confirmed(run.attempt.now()),
        // Its confirmation was cut short, and is made again.
        (Some(role), Some(holder)) if holder == run.uid() => role,
        (Some(Role::Heir(known)), Some(holder)) if known.as_deref() == Some(holder) => Role::Heir(known),
        (None, holder) if !is_first => Role::Heir(holder.map(Into::into)),
        (_, Some(_)) => Role::Displaced,
        (role, None) => role.unwrap_or(Role::Maker),
    }
}

/// Records that its own resource is there, and gives what this object is to it.
pub(super) fn settle<E: External>(run: &Run<E>, seen: &Seen) -> Result<Role, Failure> {
    let role = role(run, seen);
    keep(run, seen, role.clone())?;
    Ok(role)
}

fn keep<E: External>(run: &Run<E>, seen: &Seen, role: Role) -> Result<(), Failure> {
    match role {
        Role::Heir(_) => run.attempt.set_condition(INHERITED, "Unconfirmed", &unconfirmed(run, seen)),
        _ => run.attempt.remove_condition(INHERITED),
    }
    run.attempt.remember_soon(ID, &seen.id)?;
    run.edit(|record| {
        if record.pending().is_some() || record.made_at.is_none() {
            record.made_at = Some(run.attempt.now());
        }
        (record.create, record.new, record.lost_one) = (None, None, false);
        record.stamped = seen.stamped_identity().is_some();
        (record.place, record.role) = (run.place.clone(), Some((run.uid().into(), role)));
    })
}

pub(super) fn unconfirmed<E: External>(run: &Run<E>, seen: &Seen) -> String {
    format!(
        "{} was made for an earlier object, which may still exist, so deleting this one waits. Confirm that it is this one's with {}, or abandon it",
        seen.id,
        run.command("")
    )
}

pub(super) fn displaced<E: External>(run: &Run<E>) -> Failure {
    let id = run.id().unwrap_or_default();
    let message = format!(
        "another object, as in another cluster, has been confirmed as the holder of {id}, so this one leaves it alone. To take it back: {}",
        run.command(" --id ID")
    );
    conflict("HeldElsewhere", message).terminal()
}

pub(super) fn foreign<E: External>(run: &Run<E>, seen: &Seen) -> Failure {
    let way = match seen.stamped_identity() {
        Some(_) => "is another object's".into(),
        None if run.settings.allows_adoption => {
            format!("is not this object's: to take it over, {}", run.command(" --id ID"))
        }
        None => "is not this object's".into(),
    };
    conflict("NotOwned", format!("{} exists, and {way}", seen.id))
}

/// Acts on a request to adopt that has come for its own resource, and gives its role after that.
pub(super) async fn confirm<E: External>(run: &Run<'_, E>, sight: &Sight<E>) -> Result<Role, Failure> {
    let role = settle(run, &sight.seen)?;
    match run.wishes.adopt.as_ref().filter(|adopt| adopt.is_fresh) {
        Some(adopt) if adopt.names(&sight.seen.id) => take(run, sight, adopt, "Confirmed").await,
        Some(adopt) if !run.attempt.lifecycle().is_deleting() => {
            let message =
                format!("{ADOPT} names {}, and this object's own resource is {}", adopt.id, sight.seen.id);
            Err(conflict("BadAdoption", message))
        }
        _ => Ok(role),
    }
}

async fn take<E: External>(
    run: &Run<'_, E>,
    sight: &Sight<E>,
    adopt: &Adopt,
    reason: &str,
) -> Result<Role, Failure> {
    let (role, is_news) =
        (Role::Confirmed(run.attempt.now()), !matches!(run.role(), Some(Role::Confirmed(_))));
    stamp(run, sight, true).await?;
    keep(run, &sight.seen, role.clone())?;
    if is_news {
        run.attempt.note(reason, &format!("{} is this object's, and will be deleted with it", sight.seen.id));
    }
    Record::save(run.attempt).await?;
    run.attempt.annotate(ADOPTED, Some(&adopt.id)).await?;
    Ok(role)
}

async fn stamp<E: External>(run: &Run<'_, E>, sight: &Sight<E>, holds: bool) -> Result<(), Failure> {
    let (seen, mut managing) = (&sight.seen, run.managing());
    managing.holds = holds;
    let lacks = |stamp: &Option<Option<String>>, own: &str| {
        stamp.as_ref().is_some_and(|has| has.as_deref() != Some(own))
    };
    if lacks(&seen.identity, &run.identity) || (holds && lacks(&seen.holder, run.uid())) {
        run.attempt.step("stamp", run.external.stamp(run.resource, &sight.found, &managing)).await?;
    }
    Ok(())
}

/// Puts back a stamp that is missing, or is the UID's.
pub(super) async fn restamp<E: External>(
    run: &Run<'_, E>,
    sight: &Sight<E>,
    role: &Role,
) -> Result<(), Failure> {
    match role {
        Role::Confirmed(at) if run.is_recent(*at) => Ok(()),
        _ => stamp(run, sight, matches!(role, Role::Confirmed(_))).await,
    }
}

/// The resource that a request names. `is_lost` says that one of its own may be out there unseen.
pub(super) async fn candidate<E: External>(
    run: &Run<'_, E>,
    adopt: &Adopt,
    near: Option<Sight<E>>,
    is_lost: bool,
) -> Result<Sight<E>, Failure> {
    let refusal = || {
        let message = format!(
            "{ADOPT} names {}, which is not this object's, and this operator does not allow adoption",
            adopt.id
        );
        conflict("AdoptionNotAllowed", message)
    };
    if !run.settings.allows_adoption && !is_lost {
        return Err(refusal());
    }
    let sight = match near.filter(|near| adopt.names(&near.seen.id)) {
        None => run.find_by_id(&adopt.id).await?,
        near => near,
    };
    // Anyone can write a seed, so only a create on record or the identity stands in for leave.
    let is_stamped = |sight: &Sight<E>| sight.seen.stamped_identity() == Some(&run.identity);
    if !run.settings.allows_adoption
        && run.record().pending().is_none()
        && !sight.as_ref().is_some_and(is_stamped)
    {
        return Err(refusal());
    }
    let missing =
        || Failure::new(Class::Dependency, format!("{ADOPT} names {}, which cannot be found", adopt.id));
    let sight = sight.ok_or_else(|| missing().with_code("AdoptionNotFound"))?;
    if sight.seen.stamped_identity().is_some() && !is_own(run, &sight.seen) {
        let message = format!(
            "{} carries another object's identity. If that object is gone, remove the identity in the cloud",
            sight.seen.id
        );
        return Err(conflict("HeldByAnother", message));
    }
    Ok(sight)
}

/// A request that came with a backup leads to the resource, and confirms nothing.
pub(super) async fn adopt<E: External>(
    run: &Run<'_, E>,
    adopt: &Adopt,
    sight: &Sight<E>,
) -> Result<Role, Failure> {
    let id = &sight.seen.id;
    // One that could never match is most likely the wrong one, and deleting the object would take it.
    if !run.attempt.lifecycle().is_deleting() {
        let comparison = run.external.compare(run.resource, &sight.found, &run.managing()).await?;
        let fixed = in_words(comparison.differences(run.attempt).iter().filter(|one| one.is_fixed));
        if !fixed.is_empty() {
            let message = format!("{id} is not adopted, since this cannot change: {fixed}");
            return Err(Failure::invalid(message).with_code("BadAdoption"));
        }
    }
    if !run.attempt.claim(ID, id).await? {
        return Err(conflict("HeldByAnother", format!("another object holds {id}, or is adopting it")));
    }
    if adopt.is_fresh { take(run, sight, adopt, "Adopted").await } else { settle(run, &sight.seen) }
}
