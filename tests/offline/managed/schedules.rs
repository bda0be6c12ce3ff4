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

/// It looks before it creates, and tags by `key`.
async fn naive(world: &World, attempt: &kube_rearm::Attempt, key: String, forgets: bool) -> Outcome {
    let cloud = Model::of(world);
    match (cloud.find(|one| one["key"] == key).await?, attempt.lifecycle().is_deleting()) {
        (None, false) => drop(cloud.create(attempt, json!({"key": key})).await?),
        (Some(found), true) if !forgets => cloud.delete(attempt, id(&found)).await?,
        _ => {}
    }
    Ok(Progress::Ready)
}

#[test]
fn the_rule_catches_a_duplicate_a_leak_and_a_deletion_of_what_was_inherited() {
    let broken = |reconciler: fn(&World) -> Script<World>| {
        let build = move |world: &World| {
            Operator::new().manage_with(reconciler(world), KindOptions::new().with_identity())
        };
        Scenario::new(build).object(&thing("a")).backups().cases(200).check().unwrap_err().violation.rule
    };
    let by_uid = |world: &World| {
        script!(world, |world, _, attempt| naive(world, attempt, attempt.idempotency_key().into(), false)
            .await)
    };
    let trusting = |world: &World| {
        script!(world, |world, _, attempt| naive(world, attempt, attempt.identity().unwrap(), false).await)
    };
    let forgetful = |world: &World| {
        script!(world, |world, _, attempt| naive(world, attempt, attempt.identity().unwrap(), true).await)
    };
    assert_eq!(
        [broken(by_uid), broken(trusting), broken(forgetful)],
        ["nothing is made twice", "nothing foreign is touched", "nothing is left behind in silence"]
    );
}
