//! Promises 8 and 9, over random schedules.

use std::time::Duration;

use kube_rearm::testing::{Object, Scenario, strategies};
use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::kit::seeded;

const LAG: Duration = Duration::from_secs(20);
/// The default time-out of an attempt, which no call outlasts.
const LATEST: Duration = Duration::from_secs(300);

fn lagging<const BY: u8>(world: &World) -> Operator {
    Model::of(world).lag_reads(LAG);
    operator::<BY>(world)
}

fn login() -> Step {
    Step::Apply((&secret("login", "one:password")).into())
}

/// Keeps a step within the limits that docs/outside.md states.
fn within_limits(step: Step) -> Vec<Step> {
    match step {
        // Each loses the record of a create, so that must have landed. The restore can also take the
        // Secret away, without which no cleanup can end.
        Step::Restore => vec![Step::Sleep(LATEST + LAG), step, login()],
        Step::Move(_) => vec![Step::Sleep(LATEST), step],
        step => vec![step],
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let mut user = thing("b").needs("a");
    user.spec.secret = Some("login".into());
    let things: [Object; 5] = [thing("a"), thing("a").size(1), user.clone(), user.size(1), thing("a-copy")]
        .map(|one| (&one).into());
    let one = prop_oneof![
        64 => strategies::step(&things),
        14 => strategies::backup(&things),
        10 => strategies::misleading_fault(LATEST).prop_map(Step::Fault),
        8 => select(&[5, 15, 25, 35, 55]).prop_map(|ms| Step::Advance(Duration::from_millis(ms))),
        11 => strategies::cluster_fault(&things),
        2 => Just(Step::SecondOperator(true)),
    ];
    // One burst, since two that strike both of two reads in a row are believed.
    (vec(one, 60), select(&[0, 3, 25]), 0..60_usize).prop_map(|(mut all, seconds, place)| {
        // A restore and a lost store together leave only a read to show a create, so it must be right.
        // Beside a burst, a schedule therefore has either the one or the other.
        let has_restores = place % 2 == 0;
        let is_past_limit = |step: &Step| match step {
            Step::Restore => !has_restores,
            Step::LoseDisk | Step::Failover | Step::SecondOperator(_) => has_restores,
            _ => false,
        };
        all.iter_mut().filter(|step| seconds > 0 && is_past_limit(step)).for_each(|step| *step = Step::Crash);
        all.insert(place, Step::Fault(Fault::EmptyReads(SECOND * seconds)));
        [login()].into_iter().chain(all.into_iter().flat_map(within_limits)).collect()
    })
}

#[test]
fn an_object_that_went_with_no_finalizer_and_came_back_with_etcd_has_leaked_nothing() {
    let a = || (&thing("a")).into();
    let steps = [Step::Apply(a()), Step::Snapshot, Step::Delete(a()), Step::Advance(MINUTE), Step::Restore];
    Scenario::new(lagging::<TAG>).replay(&steps).unwrap();
}

proptest! {
    // `PROPTEST_CASES=850` makes it 100,000 steps in all.
    #![proptest_config(seeded("managed", 40))]

    #[test]
    fn promises_8_and_9_hold_in_a_cloud_that_is_searched_by_tag(steps in steps()) {
        Scenario::new(lagging::<TAG>).replay(&steps).unwrap();
    }

    #[test]
    fn promises_8_and_9_hold_in_a_cloud_that_has_nothing_to_search_by(steps in steps()) {
        // With the disk lost too, a restore of etcd leaves no trace of a create anywhere.
        let steps: Vec<_> = steps.into_iter().filter(|step| !matches!(step, Step::Restore)).collect();
        Scenario::new(lagging::<NOTHING>).replay(&steps).unwrap();
    }
}
