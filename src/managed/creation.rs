//! When absence can be believed, and the create that may follow.

use std::time::Duration;

use super::{
    External, Finds,
    record::{Create, ID, Record, Role, Stage, digest},
    run::{Run, Stop},
    wishes::NOTHING,
};
use crate::{Class, Failure};

/// Waiting for what is known to exist costs little, so that wait is never shorter.
const LISTING: Duration = Duration::from_secs(120);
const NEEDS_LEAVE: &str = ", which needs its identity on it or an operator that allows adoption";

/// Its seed is an earlier object's, which may have made a resource since any backup was taken.
fn is_stranger<E: External>(run: &Run<E>) -> bool {
    !run.is_first() && run.role().is_none() && run.record().pending().is_none()
}

/// What a person may have to answer for, after a look has found nothing: a resource that may exist,
/// and that no search can find.
pub(super) fn is_lost<E: External>(run: &Run<E>) -> bool {
    let (record, has_no_search) = (run.record(), E::FINDS != Finds::BySearch);
    match record.pending() {
        None => has_no_search && is_stranger(run),
        Some(Stage::Sent(_)) => has_no_search,
        Some(Stage::Accepted(_)) if record.lost_one => true,
        Some(_) => has_no_search && run.id().is_none(),
    }
}

/// Passes once someone has said that nothing was made.
fn ask<E: External>(run: &Run<E>, code: &str, what: &str) -> Result<(), Failure> {
    let create = run.record().create.filter(|create| create.stage != Stage::Refused);
    let about = create.as_ref().map_or(run.uid(), |create| &create.token);
    let answer = &digest(about)[..8];
    if run.wishes.nothing.as_deref() == Some(answer) {
        return run.edit(|record| (record.create, record.lost_one) = (None, false));
    }
    let leave = if create.is_some() || run.settings.allows_adoption { "" } else { NEEDS_LEAVE };
    let message = format!(
        "{what}. Look in the cloud. If it is there: {}{leave}. If nothing was made: {}",
        run.command(" --id ID"),
        run.command(&format!(" --id {NOTHING}{answer}"))
    );
    Err(Failure::new(Class::Conflict, message).with_code(code).terminal())
}

/// Returns once a read that has shown nothing means that there is nothing.
pub(super) fn believe_absence<E: External>(run: &Run<E>) -> Result<(), Stop> {
    let (record, life, now) = (run.record(), run.attempt.lifecycle(), run.attempt.now());
    let unlisted = |since| run.wait("Creating", "it has been made, and is not listed yet", since);
    match record.pending() {
        Some(Stage::Sent(since)) if E::FINDS == Finds::BySearch => {
            // The call may have been under way until now.
            let since = since.unwrap_or(now);
            run.edit(|record| record.set_stage(Stage::Sent(Some(since))))?;
            if run.is_recent(since) {
                return Err(run.wait(
                    "CreateUnanswered",
                    "a create had no answer, and may yet be listed",
                    since,
                ));
            }
        }
        Some(Stage::Sent(_)) => {
            let is_unedited = record.create.is_some_and(|create| create.generation == life.generation());
            if !(E::FINDS == Finds::ByToken && is_unedited && !life.is_deleting()) {
                ask(run, "OutcomeUnknown", "a create had no answer, so its outcome is unknown")?;
            }
        }
        Some(Stage::Accepted(at)) if run.is_recent(at) || run.age(at) < LISTING => return Err(unlisted(at)),
        Some(Stage::Failed(at)) if run.is_recent(at) => {
            return Err(run.wait("CreateFailed", "a create has failed, and may have left something", at));
        }
        Some(Stage::Accepted(_)) if is_lost(run) => {
            ask(run, "NeverListed", "a create was accepted, and `find` does not show what it made")?;
            run.attempt.forget(ID);
        }
        Some(Stage::Accepted(_)) => {
            let id = run.id().unwrap_or("a resource".into());
            run.attempt.note("NeverListed", &format!("{id} was made and never listed, so it counts as gone"));
            run.edit(|record| (record.create, record.lost_one) = (None, true))?;
            run.attempt.forget(ID);
        }
        Some(_) => {
            run.edit(|record| record.create = None)?;
            run.attempt.forget(ID);
        }
        None if is_lost(run) && !life.is_deleting() => {
            ask(
                run,
                "OutcomeUnknown",
                "it has an earlier object's identity, and no search can tell what that made",
            )?;
        }
        None => {
            if let Some(at) = record.made_at.filter(|at| run.is_recent(*at) && run.id().is_some()) {
                return Err(unlisted(at));
            } else if let Some(at) = run.newborn().filter(|_| is_stranger(run)) {
                return Err(run.wait("Searching", "an earlier object may just have made it", at));
            }
        }
    }
    Ok(())
}

/// Its intent is in the log and the status before the call is made.
pub(super) async fn create<E: External>(run: &Run<'_, E>) -> Result<(), Stop> {
    let (before, generation, now) = (run.record(), run.attempt.lifecycle().generation(), run.attempt.now());
    if let Some(id) = run.id().filter(|_| before.pending().is_none()) {
        run.attempt
            .note_mended("the resource", &format!("{id} had been deleted outside, so it is made anew"));
    }
    run.attempt.forget(ID);
    let was_pending = before.pending().is_some();
    let create = before.create.clone().filter(|last| was_pending || last.generation == generation);
    let create = create.unwrap_or_else(|| {
        let token =
            digest(&format!("{} {generation} {now} {}", run.uid(), run.attempt.lifecycle().attempts()));
        Create { token, generation, stage: Stage::Refused }
    });
    let mut managing = run.managing();
    managing.token.clone_from(&create.token);
    run.edit(|record| {
        // The object that a backup was taken of will find this resource too.
        let is_restored = !run.is_first() && record.is_anothers(run.uid());
        let first = if is_restored { Role::Heir(None) } else { Role::Maker };
        let role = record.role_of(run.uid()).cloned().unwrap_or(first);
        *record = Record {
            place: run.place.clone(),
            role: Some((run.uid().into(), role)),
            create: Some(Create { stage: Stage::Sent(None), ..create }),
            lost_one: record.lost_one,
            ..Record::default()
        };
    })?;
    let unsent = |record: &mut Record| {
        record.role.clone_from(&before.role);
        record.new.clone_from(&before.new);
        record.set_stage(Stage::Refused);
    };
    // With no search, a refusal of the second call says nothing of the first.
    let stays_in_doubt = was_pending && E::FINDS != Finds::BySearch;
    let call = async {
        let saved = Record::save(run.attempt).await.map_err(Failure::without_effect);
        let answer = match saved {
            Ok(()) => run.external.create(run.resource, &managing).await,
            Err(failure) => Err(failure),
        };
        match answer {
            Ok(created) => {
                created.id.map(|id| run.attempt.remember_soon(ID, id)).transpose()?;
                run.edit(|record| record.set_stage(Stage::Accepted(run.attempt.now())))
            }
            Err(failure) if failure.may_have_taken_effect() || stays_in_doubt => Err(failure),
            Err(failure) => run.edit(unsent).and(Err(failure)),
        }
    };
    run.send("create", &managing, call).await?;
    // A search would find it after a crash.
    if E::FINDS != Finds::BySearch {
        Record::save(run.attempt).await?;
    }
    Ok(())
}
