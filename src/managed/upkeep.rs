//! Bringing a resource that exists to what the spec wants.

use std::time::Duration;

use super::{
    Comparison, External,
    comparison::{Difference, in_words},
    custody::{self, Look},
    record::Sent,
    run::{Run, Sight, Stop},
};
use crate::{Class, Failure};

/// A resource that is busy for longer is failing.
const PATIENCE: Duration = Duration::from_secs(86_400);
/// How many drifted fields of one update are told.
const MAX_DRIFT: usize = 8;
/// The condition of an object that only observes.
pub(super) const OBSERVING: &str = "Observing";

async fn compare<E: External>(run: &Run<'_, E>, sight: &Sight<E>) -> Result<Comparison, Failure> {
    run.attempt.step("compare", run.external.compare(run.resource, &sight.found, &run.managing())).await
}

pub(super) fn wait_while_busy<E: External>(run: &Run<E>, sight: &Sight<E>) -> Result<(), Stop> {
    let Some(state) = &sight.seen.busy else { return Ok(()) };
    let (life, message) = (run.attempt.lifecycle(), format!("{} is {state}", sight.seen.id));
    let since = if life.state() == crate::State::Provisioning { life.since() } else { run.attempt.now() };
    if run.age(since) > PATIENCE {
        return Err(Failure::new(Class::Transient, format!("{message}, after a day"))
            .with_code("StillBusy")
            .into());
    }
    // Reads lag behind the end of the work.
    run.edit(|record| record.sent.iter_mut().for_each(|sent| sent.at = run.attempt.now()))?;
    Err(run.wait("Busy", message, since))
}

/// What is to be sent, or none where it is as wanted.
async fn judge<E: External>(
    run: &Run<'_, E>,
    sight: &Sight<E>,
) -> Result<Option<(Comparison, Vec<Difference>)>, Stop> {
    let comparison = compare(run, sight).await?;
    wait_while_busy(run, sight)?;
    let differences = comparison.differences(run.attempt);
    let fixed = in_words(differences.iter().filter(|one| one.is_fixed));
    let check = async {
        let message =
            format!("{fixed}, and that cannot change: put the spec back, or delete this and make it anew");
        if fixed.is_empty() { Ok(()) } else { Err(Failure::invalid(message).with_code("Immutable")) }
    };
    run.attempt.step("fixed fields", check).await?;
    if !differences.is_empty() {
        return Ok(Some((comparison, differences)));
    }
    for (field, story) in run.record().sent.into_iter().flat_map(|sent| sent.drift) {
        run.attempt.note_mended(&field, &story);
    }
    run.edit(|record| (record.applied, record.sent) = (Some(comparison.wanted_digest(run.attempt)), None))?;
    sight.seen.failure.clone().map_or(Ok(None), |failure| Err(failure.into()))
}

pub(super) async fn mend<E: External>(run: &Run<'_, E>, sight: &Sight<E>) -> Result<(), Stop> {
    let Some((comparison, differences)) = judge(run, sight).await? else { return Ok(()) };
    let (record, what) = (run.record(), comparison.wanted_digest(run.attempt));
    if let Some(sent) = record.sent.as_ref().filter(|sent| sent.what == what && !sent.ignored) {
        return Err(unchanged(run, sight, sent, &differences));
    }
    let story = |one: &Difference| {
        (one.path.clone(), format!("{} had drifted to {}, and is {} again", one.path, one.found, one.wanted))
    };
    let has_drifted = record.applied.as_ref() == Some(&what);
    let mut sent = Sent {
        ignored: record.sent.is_some_and(|sent| sent.what == what),
        drift: differences.iter().filter(|_| has_drifted).take(MAX_DRIFT).map(story).collect(),
        at: run.attempt.now(),
        what,
    };
    let mut managing = run.managing();
    managing.changes = comparison.changes();
    let call = async {
        let answer = run.external.update(run.resource, &sight.found, &managing).await;
        sent.at = run.attempt.now();
        // With no answer it is sent again at once, unless the next read shows that it has landed.
        let what = if answer.is_ok() { sent.what.clone() } else { String::new() };
        if answer.as_ref().err().is_none_or(Failure::may_have_taken_effect) {
            run.edit(|record| record.sent = Some(Sent { what, ..sent.clone() }))?;
        }
        answer
    };
    run.send("update", &managing, call).await?;
    let Look::Own(sight) = custody::look(run).await? else {
        return Err(run.wait("Updating", "it was updated, and is not listed", sent.at));
    };
    judge(run, &sight).await?.map_or(Ok(()), |(_, left)| Err(unchanged(run, &sight, &sent, &left)))
}

/// An update was accepted, and a read shows nothing of it.
fn unchanged<E: External>(run: &Run<E>, sight: &Sight<E>, sent: &Sent, left: &[Difference]) -> Stop {
    if !sent.ignored && run.is_recent(sent.at) {
        return run.wait(
            "Updating",
            format!("an update was accepted, and still {}", in_words(left)),
            sent.at,
        );
    }
    let message = format!("the cloud accepts the update and keeps its own value: {}", in_words(left));
    let ignored = Failure::new(Class::Conflict, message).with_code("UpdateIgnored");
    let noted = run.edit(|record| record.sent.iter_mut().for_each(|sent| sent.ignored = true));
    noted.err().or(sight.seen.failure.clone()).unwrap_or(ignored).into()
}

/// Reads and reports.
pub(super) async fn observe<E: External>(run: &Run<'_, E>, sight: Option<&Sight<E>>) -> Result<(), Stop> {
    let Some(sight) = sight else {
        let message = "it does not exist, and would be made if this object did not only observe";
        run.attempt.set_condition(OBSERVING, "WouldCreate", message);
        return Err(Failure::new(Class::Dependency, message).with_code("NotObserved").into());
    };
    match in_words(&compare(run, sight).await?.differences(run.attempt)) {
        same if same.is_empty() => run.attempt.set_condition(OBSERVING, "InSync", "nothing would change"),
        differences => run.attempt.set_condition(OBSERVING, "WouldUpdate", &differences),
    }
    wait_while_busy(run, sight)?;
    sight.seen.failure.clone().map_or(Ok(()), |failure| Err(failure.into()))
}
