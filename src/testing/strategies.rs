//! proptest strategies for failures, inputs, policies and whole fault schedules.

// A saved regression is only a seed. To change a weight, or the order of any choices, gives it another schedule.

use std::time::Duration;

use http::StatusCode;
use proptest::{collection::vec, prelude::*, sample::select, strategy::Union};

use super::{Fault, Object, Refused, Step};
use crate::{
    Backoff, Class, Failure, Period, Policy,
    lifecycle::{Input, Outcome, Reason},
};

/// From a millisecond to two hours, evenly over the orders of magnitude.
pub fn duration() -> impl Strategy<Value = Duration> + Clone {
    select(&[1, 15, 100, 1000, 3000, 20_000, 120_000, 900_000, 7_200_000]).prop_map(Duration::from_millis)
}

/// A failure of any class, with or without an answer, a request id and a retry hint. There are
/// few distinct causes, so that repeats happen.
pub fn failure() -> impl Strategy<Value = Failure> + Clone {
    let hint = proptest::option::weighted(0.2, prop_oneof![4 => duration(), 1 => Just(Duration::MAX)]);
    let answered =
        (select(Class::ALL), 0..2_u8, any::<u16>(), hint).prop_map(|(class, variant, id, hint)| {
            let failure = Failure::new(class, "injected")
                .with_code(format!("Fault{variant}"))
                .with_request_id(format!("req-{id}"));
            match hint {
                Some(wait) => failure.with_retry_after(wait),
                None => failure,
            }
        });
    prop_oneof![8 => answered, 1 => Just(Failure::unanswered("connection refused"))]
}

/// A failure whose class says that it clears by itself.
pub fn curable_failure() -> impl Strategy<Value = Failure> + Clone {
    failure().prop_map(|failure| match failure.class() {
        Class::Invalid | Class::Aftermath => failure.with_class(Class::Conflict),
        _ => failure,
    })
}

/// A policy under which every failure has a timer.
pub fn policy() -> impl Strategy<Value = Policy> {
    let period =
        || select(&[60, 600, 3600, 86_400]).prop_map(|seconds| Period::every(Duration::from_secs(seconds)));
    let resync = prop_oneof![period(), Just(Period::NEVER)];
    // With a cap of milliseconds, an outage of two hours would take a million attempts.
    let cap = duration().prop_map(|cap| cap.max(Duration::from_secs(20)));
    let backoff = (duration(), cap, duration())
        .prop_map(|(floor, cap, terminal)| Backoff::RETRY.floor(floor).cap(cap).terminal_after(terminal));
    (resync, proptest::option::of(period()), vec((select(Class::ALL), backoff), 0..3)).prop_map(
        |(resync, terminal, classes)| {
            let mut policy = Policy::default().resync_period(resync);
            if let Some(period) = terminal {
                policy = policy.terminal_period(period);
            }
            classes.into_iter().fold(policy, |policy, (class, backoff)| policy.backoff(class, backoff))
        },
    )
}

/// An input of the pure machine, for a resource whose last attempt has the number `attempt`.
///
/// Most results are that attempt's; some are late, or a check's. A failure is dated `now`.
pub fn input(attempt: u64, now: jiff::Timestamp) -> impl Strategy<Value = Input> {
    let outcome = prop_oneof![
        2 => Just(Outcome::ready()),
        1 => duration().prop_map(Outcome::in_progress),
        1 => Just(Outcome::waiting("Thing", "other")),
        6 => failure().prop_map(move |failure| Outcome::failed(&failure, now)),
    ];
    let number = prop_oneof![6 => Just(attempt), 2 => Just(attempt.saturating_add(1)), 1 => Just(attempt.saturating_sub(1))];
    let reasons = &[
        Reason::Dependency,
        Reason::Related,
        Reason::Metadata,
        Reason::Notified,
        Reason::Sibling,
        Reason::SharedCause,
        Reason::OperatorVersion,
        Reason::Release,
    ];
    prop_oneof![
        30 => Just(Input::Start),
        30 => (number, outcome).prop_map(|(number, outcome)| Input::Finish(number, outcome)),
        8 => select(reasons).prop_map(Input::Wake),
        4 => (1..4_i64).prop_map(Input::Generation),
        3 => (0..3_u8).prop_map(|token| Input::Retry(token.to_string())),
        3 => proptest::bool::weighted(0.3).prop_map(Input::Paused),
        3 => Just(Input::Restart),
        2 => proptest::option::of("[ab]").prop_map(|value| Input::Remember("id".into(), value)),
        1 => Just(Input::Deleting(9)),
    ]
}

/// A fault of the cloud that passes by itself.
pub fn fault() -> impl Strategy<Value = Fault> + Clone {
    let fault = prop_oneof![
        3 => Just(Fault::LoseReply),
        3 => curable_failure().prop_map(Fault::Fail),
        2 => (curable_failure(), duration()).prop_map(|(failure, length)| Fault::Outage(failure, length)),
        1 => Just(Fault::Hang),
    ];
    (0..3_u32, fault).prop_map(|(calls, fault)| Fault::After(calls, Box::new(fault)))
}

/// A fault after which the cloud's answer misleads: a 5xx for a call that took effect, or a write that
/// lands up to `latest` after it was sent. [`step`] has neither, since few plain reconcilers survive them.
pub fn misleading_fault(latest: Duration) -> impl Strategy<Value = Fault> + Clone {
    let reply = |status| Failure::from_reply(status, &Default::default(), "upstream connect error");
    let statuses =
        vec![StatusCode::INTERNAL_SERVER_ERROR, StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE];
    let fault = prop_oneof![
        select(statuses).prop_map(move |status| Fault::FailAfterEffect(reply(status))),
        select(&[1, 2, 10, 100]).prop_map(move |part| Fault::LandLate(latest / part)),
    ];
    (0..3_u32, fault).prop_map(|(calls, fault)| Fault::After(calls, Box::new(fault)))
}

/// One step on `objects`, among which several may be versions of one.
pub fn step(objects: &[Object]) -> BoxedStrategy<Step> {
    let mut choices = vec![
        (10, duration().prop_map(Step::Advance).boxed()),
        (6, fault().prop_map(Step::Fault).boxed()),
        (4, select(&[Step::Crash, Step::LoseDisk, Step::Failover]).boxed()),
        (1, (1..6_u32).prop_map(Step::FailStatusWrites).boxed()),
        (1, select(&[1, 500, 20_000]).prop_map(|ms| Step::DelayWatches(Duration::from_millis(ms))).boxed()),
        (1, duration().prop_map(Step::DropWatches).boxed()),
    ];
    if !objects.is_empty() {
        let object = || select(objects.to_vec());
        choices.extend([
            (10, object().prop_map(Step::Apply).boxed()),
            (2, object().prop_map(Step::Delete).boxed()),
            (1, object().prop_map(Step::Retry).boxed()),
            (1, (object(), any::<bool>()).prop_map(|(object, paused)| Step::Pause(object, paused)).boxed()),
        ]);
    }
    Union::new_weighted(choices).boxed()
}

/// A whole schedule of up to `steps` steps.
pub fn schedule(objects: &[Object], steps: usize) -> impl Strategy<Value = Vec<Step>> + use<> {
    vec(step(objects), 0..=steps)
}

/// One step in which the cluster goes backwards, refuses, falls silent or has an object that does not decode,
/// or in which the host sleeps.
pub fn cluster_fault(objects: &[Object]) -> BoxedStrategy<Step> {
    let refused = select(vec![Refused::AnyField, Refused::Status, Refused::Metadata, Refused::Throttled]);
    let mut choices = vec![
        (3, Just(Step::Snapshot).boxed()),
        (3, Just(Step::Restore).boxed()),
        (2, duration().prop_map(Step::DelayCommits).boxed()),
        (2, duration().prop_map(Step::FailWatches).boxed()),
        (3, (refused, duration()).prop_map(|(which, time)| Step::RefuseWrites(which, time)).boxed()),
        (2, proptest::bool::weighted(0.4).prop_map(Step::SecondOperator).boxed()),
        (1, duration().prop_map(Step::Sleep).boxed()),
        (1, Just(Step::SilenceWatches).boxed()),
    ];
    if !objects.is_empty() {
        let object = || select(objects.to_vec());
        let forbid = |(object, is_on): (Object, bool)| {
            Step::ForbidNamespace(object.target.namespace.unwrap_or_default(), is_on)
        };
        choices.extend([
            (2, object().prop_map(Step::Replace).boxed()),
            (2, object().prop_map(Step::Recreate).boxed()),
            (2, (object(), any::<bool>()).prop_map(|(object, is_on)| Step::Spoil(object, is_on)).boxed()),
            (2, (object(), any::<bool>()).prop_map(forbid).boxed()),
        ]);
    }
    Union::new_weighted(choices).boxed()
}

/// One step in which an object comes back from a backup or is copied, or someone confirms what it
/// has inherited. With no objects it only lets time pass.
pub fn backup(objects: &[Object]) -> BoxedStrategy<Step> {
    if objects.is_empty() {
        return duration().prop_map(Step::Advance).boxed();
    }
    let object = || select(objects.to_vec());
    let copy = |object: Object| {
        let name = format!("{}-copy", object.target.name.as_deref().unwrap_or_default());
        Step::Copy(object, name)
    };
    prop_oneof![
        2 => object().prop_map(Step::Recreate),
        2 => object().prop_map(Step::Move),
        1 => object().prop_map(copy),
        2 => object().prop_map(Step::Confirm),
    ]
    .boxed()
}

/// One accident that must take no data, or what a person does about one. With no objects it is a drill.
pub fn accident(objects: &[Object]) -> BoxedStrategy<Step> {
    let drill = proptest::bool::weighted(0.7).prop_map(Step::Drill);
    if objects.is_empty() {
        return drill.boxed();
    }
    let object = || select(objects.to_vec());
    prop_oneof![
        2 => drill,
        1 => object().prop_map(Step::Uninstall),
        2 => object().prop_map(Step::DeleteAll),
        3 => object().prop_map(Step::Approve),
        1 => object().prop_map(Step::Abandon),
    ]
    .boxed()
}
