//! Promise 8, over random schedules.

use std::time::Duration;

use kube_rearm::testing::{Scenario, strategies};
use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::kit::seeded;

const LAG: Duration = Duration::from_secs(20);

fn lagging<const BY: u8>(world: &World) -> Operator {
    Model::of(world).lag_reads(LAG);
    operator::<BY>(world)
}

fn login() -> Step {
    Step::Apply((&secret("login", "one:password")).into())
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let mut user = thing("b").needs("a");
    user.spec.secret = Some("login".into());
    let things = [thing("a"), thing("a").size(1), user.clone(), user.size(1), thing("a-copy")]
        .map(|one| (&one).into());
    let fault =
        strategies::cluster_fault(&things).prop_filter_map(
            "two operators can both create",
            |step| match step {
                Step::SecondOperator(_) => None,
                // A restore of etcd takes longer than a read lags. It also undoes the record of a create.
                // It can take the Secret away, without which no cleanup can end.
                Step::Restore => Some(vec![Step::Sleep(LAG), step, login()]),
                step => Some(vec![step]),
            },
        );
    let one = prop_oneof![8 => strategies::step(&things), 2 => strategies::backup(&things), 1 => select(&[5, 15, 25, 35, 55]).prop_map(|ms| Step::Advance(Duration::from_millis(ms)))];
    vec(prop_oneof![8 => one.prop_map(|step| vec![step]), 1 => fault], 60)
        .prop_map(move |all| [vec![login()], all.concat()].concat())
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
    fn promise_8_holds_in_a_cloud_that_is_searched_by_tag(steps in steps()) {
        Scenario::new(lagging::<TAG>).replay(&steps).unwrap();
    }

    #[test]
    fn promise_8_holds_in_a_cloud_that_has_nothing_to_search_by(steps in steps()) {
        // With the disk lost too, a restore of etcd leaves no trace of a create anywhere.
        let steps: Vec<_> = steps.into_iter().filter(|step| !matches!(step, Step::Restore)).collect();
        Scenario::new(lagging::<NOTHING>).replay(&steps).unwrap();
    }
}
