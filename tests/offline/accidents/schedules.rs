//! Promise 10, over random schedules.

use kube_rearm::testing::{Object, Scenario, strategies};
use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::kit::seeded;

/// Objects are guarded almost at once, and two are a burst, so that a short schedule has many bursts.
fn guarded(world: &World) -> Operator {
    operator::<TAG>(world).deletion_guard_age(Period::every(2 * SECOND)).deletion_limit(1)
}

fn things() -> [Thing; 3] {
    [thing("a"), thing("b").needs("a"), thing("c")]
}

fn versions() -> Vec<Object> {
    things().into_iter().flat_map(|one| [Object::from(&one), Object::from(&one.size(1))]).collect()
}

thread_local! {
    // It learns once what each version's resource looks like.
    static SCENARIO: Scenario = versions().into_iter().fold(Scenario::new(guarded), Scenario::object);
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let objects = versions();
    let apply_all = Vec::from_iter(things().iter().map(|one| Step::Apply(one.into())));
    let apply_all = [apply_all, vec![Step::Advance(MINUTE)]].concat();

    let tamper = (select(objects.clone()), select(vec![Value::Null, json!({"size": 9})]));
    let one = prop_oneof![
        36 => strategies::step(&objects),
        22 => strategies::accident(&objects),
        8 => strategies::backup(&objects),
        8 => strategies::cluster_fault(&objects),
        4 => Just(Step::Snapshot),
        5 => tamper.prop_map(|(object, patch)| Step::Tamper(object, "resource".into(), patch)),
        10 => select(&[1, 12, 45]).prop_map(|seconds| Step::Advance(seconds * SECOND)),
    ];
    let edit_and_restore = select(objects).prop_map(|edit| {
        vec![Step::Snapshot, Step::Apply(edit), Step::Advance(SECOND), Step::Restore, Step::Advance(SECOND)]
    });
    let some = prop_oneof![
        30 => one.prop_map(|step| vec![step]),
        3 => Just(apply_all.clone()),
        1 => edit_and_restore,
    ];
    // Each of these loses the record of a create, so that must have landed: see docs/outside.md.
    let within_limits = |step: Step| match step {
        Step::Restore | Step::Move(_) => vec![Step::Sleep(5 * MINUTE), step],
        step => vec![step],
    };
    vec(some, 60).prop_map(move |all| {
        apply_all.iter().cloned().chain(all.into_iter().flatten().flat_map(within_limits)).collect()
    })
}

proptest! {
    // `PROPTEST_CASES=1600` makes it over 100,000 steps.
    #![proptest_config(seeded("accidents", 40))]

    #[test]
    fn promise_10_holds_through_uninstalls_bursts_drills_and_restores(steps in steps()) {
        SCENARIO.with(|scenario| scenario.replay(&steps)).unwrap();
    }
}
