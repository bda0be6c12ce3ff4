//! What history says that an attempt did, and why.

use k8s_openapi::api::apps::v1::Deployment;
use kube_rearm::{Attempt, Operation, Verb, query::Criteria, testing::Trial};

use crate::{
    cloud::*,
    managed::{Outside, TAG, managed},
    scripted,
};

/// How each action on the object with this UID ended.
fn ends(sim: &Simulator, uid: &str) -> Vec<String> {
    let history = sim.query().history(uid, &Criteria::new()).unwrap().unwrap();
    history.entries.into_iter().filter(|entry| entry.outcome.is_some()).map(|entry| entry.summary).collect()
}

fn uid(sim: &Simulator, thing: &Thing) -> String {
    sim.get(thing).unwrap().metadata.uid.unwrap()
}

fn last(sim: &Simulator, thing: &Thing) -> String {
    ends(sim, &uid(sim, thing)).pop().unwrap()
}

#[test]
fn a_managed_kinds_actions_have_their_outcomes_and_triggers() {
    let mut sim = managed::<TAG>();
    let fail = |sim: &mut Simulator, fault| sim.fault(Fault::After(1, Box::new(fault)));
    fail(&mut sim, Fault::Fail(quota()));
    let a = sim.add(thing("a"));
    let uid = uid(&sim, &a);
    sim.ready_within(MINUTE, &a);
    fail(&mut sim, Fault::Hang);
    sim.add(thing("a").size(1));
    sim.then(Step::Crash);
    sim.model().tamper("id-1", json!({"size": 9}));
    sim.advance(2 * HOUR);
    sim.model().tamper("id-1", Value::Null);
    sim.advance(2 * HOUR);
    sim.then(Step::Approve((&a).into()));
    sim.remove(&a);
    assert_eq!(
        ends(&sim, &uid),
        [
            "refused: create thing (edit)",
            "done: create thing id-1 (edit)",
            "outcome unknown: update thing id-1 (edit)",
            "done: update thing id-1 (edit): size 0 -> 1",
            "done: update thing id-1 (drift): size 9 -> 1",
            "done: create thing id-2 (drift)",
            "done: delete thing id-2 (deletion)",
        ]
    );
}

#[test]
fn a_new_value_of_the_same_spec_is_a_release_unless_a_dependency_explains_it() {
    let mut sim = managed::<TAG>();
    sim.add(thing("base"));
    let a = sim.add(thing("a").needs("base"));
    let want = |sim: &Simulator, size| sim.quirks(|quirks| quirks.sizes = [("a".into(), size)].into());

    want(&sim, 1);
    sim.add(thing("base").size(5));
    assert_eq!(last(&sim, &a), "done: update thing id-2 (dependency): size 0 -> 1");

    // Nothing that it reads has changed.
    want(&sim, 2);
    sim.then(Step::Retry((&a).into()));
    assert_eq!(last(&sim, &a), "done: update thing id-2 (release): size 1 -> 2");

    // A change that comes before a new process has found it in order does not hide the release.
    want(&sim, 3);
    sim.step(Step::LoseDisk);
    sim.add(thing("base").size(6));
    assert_eq!(last(&sim, &a), "done: update thing id-2 (release): size 2 -> 3");

    // The trigger lasts through retries.
    want(&sim, 4);
    sim.quirks(|quirks| quirks.ignores_updates = true);
    sim.then(Step::Apply((&thing("base").size(6).needs("none")).into()));
    sim.add(thing("base").size(6));
    sim.advance(10 * MINUTE);
    assert_eq!(last(&sim, &a), "done: update thing id-2 (dependency): size 3 -> 4");
    assert!(!sim.warnings(&a).contains(&"DriftMended".into()));
}

#[test]
fn an_action_that_begins_an_operation_ends_with_it_even_on_another_store() {
    for (end, outcome) in [(Operation::Succeeded, "done"), (Operation::Failed(quota()), "outcome unknown")] {
        let mut sim = managed::<TAG>();
        sim.quirks(|quirks| quirks.polls = Some(vec![Operation::running("", 10 * SECOND), end]));
        let a = sim.add(thing("a"));
        assert_has!(sim.history(&a), "running: create thing id-1 (edit)");
        assert_eq!(ends(&sim, &uid(&sim, &a)), [""; 0]);
        sim.step(Step::LoseDisk);
        sim.advance(MINUTE);
        assert_eq!(ends(&sim, &uid(&sim, &a)), [format!("{outcome}: create thing id-1 (edit)")]);
    }
}

#[test]
fn no_call_is_sent_before_its_action_is_on_disk() {
    let mut sim = managed::<TAG>();
    sim.add(thing("a"));
    sim.apply(&thing("a").size(1));
    sim.step(Step::AdvanceCalls(1));
    sim.step(Step::DelayCommits(MINUTE));
    sim.advance(59 * SECOND);
    assert_eq!(sim.sent("update"), 0);
    sim.advance(2 * SECOND);
    assert_eq!(sim.sent("update"), 1);
}

async fn children(thing: &Thing, attempt: &Attempt) -> Outcome {
    if attempt.lifecycle().is_deleting() {
        return Ok(Progress::Ready);
    }
    let size = thing.spec.size;
    let source: ConfigMap = attempt.require("source").await?;
    let env = json!([{"name": "DB_PASSWORD", "value": format!("hunter-{size}")}]);
    let container = json!({"name": "web", "image": source.data.unwrap()["value"], "env": env});
    let paused = (size == 0).then_some(true);
    let spec = json!({"selector": {}, "paused": paused, "template": {"spec": {"containers": [container]}}});
    attempt
        .apply::<Deployment>(&serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec}))?)
        .await?;
    attempt.apply(&secret("login", &format!("{size}"))).await?;
    Ok(Progress::Ready)
}

#[test]
fn each_write_of_a_child_is_an_action_with_its_fields_and_no_secret() {
    let mut sim = scripted!(|_, thing, attempt| children(thing, attempt).await);
    sim.apply(&config_map("source", "web:1"));
    let a = sim.add(thing("a"));
    sim.add(thing("a").size(1));
    sim.then(Step::Apply((&config_map("source", "web:2")).into()));
    sim.advance(MINUTE);
    let mut web = sim.list::<Deployment>().remove(0);
    web.spec.as_mut().unwrap().template.spec.as_mut().unwrap().containers[0].image = Some("web:0".into());
    sim.then(Step::Apply((&web).into()));
    sim.advance(MINUTE);
    sim.then(Step::Delete((&secret("login", "")).into()));
    sim.advance(3 * HOUR);
    let container = "spec.template.spec.containers[0]";
    assert_eq!(
        ends(&sim, &uid(&sim, &a)),
        [
            "done: create Deployment default/web (edit)".to_owned(),
            "done: create Secret default/login (edit)".into(),
            format!(
                "done: update Deployment default/web (edit): spec.paused true -> unset, {container}.env[0].value [redacted] -> [redacted]"
            ),
            "done: update Secret default/login (edit): data.token [redacted] -> [redacted]".into(),
            format!(
                r#"done: update Deployment default/web (dependency): {container}.image "web:1" -> "web:2""#
            ),
            format!(r#"done: update Deployment default/web (drift): {container}.image "web:0" -> "web:2""#),
            "done: create Secret default/login (drift)".into(),
        ]
    );
    assert!(!format!("{:?}", sim.records(&a)).contains("hunter"));
    sim.check_promises().unwrap();
}

async fn copying(thing: &Thing, attempt: &Attempt) -> Outcome {
    let value = match thing.spec.size {
        0 => Some(
            String::from_utf8(attempt.require::<Secret>("login").await?.data.unwrap()["token"].0.clone())
                .unwrap(),
        ),
        1 => Some("trial".into()),
        _ => None,
    };
    let data = value.map_or(json!({"other": "1"}), |value| json!({"licence": value}));
    attempt
        .apply::<ConfigMap>(&serde_json::from_value(json!({"metadata": {"name": "web"}, "data": data}))?)
        .await?;
    Ok(Progress::Ready)
}

#[test]
fn an_old_value_that_came_from_a_secret_which_is_no_longer_read_is_hidden() {
    for (size, change) in
        [(1, r#"data.licence [redacted] -> "trial""#), (2, "data.licence [redacted] -> unset")]
    {
        let mut sim = scripted!(|_, thing, attempt| copying(thing, attempt).await);
        sim.apply(&secret("login", "opensesame"));
        let a = sim.add(thing("a"));
        sim.add(thing("a").size(size));
        assert_has!(last(&sim, &a), change);
        assert!(!format!("{:?}", sim.records(&a)).contains("opensesame"));
    }
}

#[test]
fn a_cleanup_that_is_in_progress_is_not_done_yet() {
    let mut sim = scripted!(|world, thing, attempt| wrapping(world, thing, attempt).await);
    let a = sim.add(thing("a"));
    let uid = uid(&sim, &a);
    sim.fault(Fault::After(1, Box::new(Fault::Fail(quota()))));
    sim.delete(&a);
    sim.advance(2 * SECOND);
    assert_has!(sim.history(&a), "running: delete what it made");
    assert_eq!(ends(&sim, &uid)[1..], [""; 0]);
    sim.advance(HOUR);
    assert_eq!(ends(&sim, &uid)[1..], ["done: delete what it made (deletion)"]);
}

async fn wrapping(world: &World, thing: &Thing, attempt: &Attempt) -> Outcome {
    if attempt.lifecycle().is_deleting() {
        let polls = world.call(|polls: &mut u32| Ok(std::mem::replace(polls, *polls + 1))).await?;
        return Ok(if polls < 3 { Progress::in_progress("Deleting", "", SECOND) } else { Progress::Ready });
    }
    attempt.redact("opensesame");
    let call = world.call(|(): &mut ()| Ok("bucket-7"));
    match thing.spec.size {
        0 => attempt.action(Verb::Create, "bucket").send_for_id(call, |id| Some(*id)).await?,
        size => {
            let action =
                attempt.action(Verb::Update, "bucket").id("bucket-7").field("days", None::<u32>, size);
            action.field("key", "old-one", "opensesame").send(call).await?
        }
    };
    Ok(Progress::Ready)
}

#[test]
fn a_plain_reconciler_wraps_its_own_calls_and_its_cleanup_is_one_delete() {
    let mut sim = scripted!(|world, thing, attempt| wrapping(world, thing, attempt).await);
    sim.fault(Fault::LoseReply);
    let a = sim.add(thing("a"));
    let uid = uid(&sim, &a);
    sim.ready_within(MINUTE, &a);
    sim.add(thing("a").size(30));
    sim.fault(Fault::Fail(quota()));
    sim.delete(&a);
    sim.advance(MINUTE);
    assert_eq!(
        ends(&sim, &uid),
        [
            "outcome unknown: create bucket (edit)",
            "done: create bucket bucket-7 (edit)",
            "done: update bucket bucket-7 (edit): days unset -> 30, key [redacted] -> [redacted]",
            "refused: delete what it made (deletion)",
            "done: delete what it made (deletion)",
        ]
    );
}

#[tokio::test]
async fn a_trial_gives_the_actions_and_knows_the_same_doubt_as_the_engine() {
    let reconciler = script!((), |_, thing, attempt| {
        let reply = Failure::from_reply((thing.spec.size as u16).try_into()?, &Default::default(), "");
        attempt.set_status(seen(attempt.may_have_taken_effect()));
        let call = async { if thing.spec.size == 200 { Ok(Progress::Ready) } else { Err(reply) } };
        attempt.action(Verb::Update, "bucket").send(call).await
    });
    let mut trial = Trial::new(reconciler, &thing("a"));
    let mut said = Vec::new();
    for status in [200, 400, 500, 409, 200, 200] {
        let outcome = trial.given(&thing("a").size(status)).reconcile().await;
        let (action, ended) = &outcome.actions[0];
        said.push(format!("{} {} {ended}", outcome.object.status.unwrap().seen.unwrap(), action.trigger));
    }
    let wanted =
        ["true edit done", "false edit refused", "false edit unknown", "true edit refused", "true edit done"];
    assert_eq!(said, [&wanted[..], &["false drift done"]].concat());
}
