use kube::api::ObjectMeta;
use serde_json::json;

use super::*;
use crate::{Class, State, lifecycle::tests::backwards::all_of_it};

fn released() -> Vec<Value> {
    let objects = include_str!("../../migrations/format-1/operator/objects.jsonl").lines();
    objects.map(|line| line.parse::<Value>().unwrap()["status"]["lifecycle"].take()).collect()
}

/// The checkpoint of a Network that a quota blocks, with `more` over it.
fn blocked(more: Value) -> Checkpoint {
    let mut json = released().remove(0);
    crate::engine::tests::merge(&mut json, more);
    Checkpoint(json)
}

#[test]
fn what_the_first_release_wrote_is_read_whole_and_written_the_same() {
    for (index, mut json) in released().into_iter().enumerate() {
        let mut read = stored::read(&json).unwrap();
        assert_eq!(
            read.lifecycle.known_since(),
            read.lifecycle.updated_at,
            "it says nothing of what came before"
        );
        read.lifecycle.recent = Default::default();
        // This one alone has not changed since it turned Ready, so `since` stands for its `updatedAt`.
        if index == 1 {
            assert_eq!(json!(read.lifecycle.updated_at), json["updatedAt"]);
            json.as_object_mut().unwrap().remove("updatedAt");
        }
        assert_eq!(Value::from(stored::write(&read)), json);
    }
}

#[test]
fn every_state_of_a_log_comes_back_from_its_checkpoint() {
    let log = all_of_it().log;
    let frozen = include_str!("../../migrations/format-1/checkpoints.jsonl").lines();
    let frozen = frozen.map(|line| {
        serde_json::from_str::<Lifecycle>(&line.replace(
            r#""apiVersion":"","kind":"Network","plural":"""#,
            r#""apiVersion":"v1","kind":"Network","plural":"networks""#,
        ))
        .unwrap()
    });
    for life in (1..=log.len()).map(|end| Lifecycle::replay(&log[..end]).unwrap()).chain(frozen) {
        let mut lifecycle = Lifecycle { closed: None, ..life };
        lifecycle.fill_recent();
        let published =
            Published { lifecycle, store: "s".into(), uid: Some("u".into()), ..Published::default() };
        assert_eq!(stored::read(&stored::write(&published).into()).unwrap(), published);
    }
}

#[test]
fn of_a_later_releases_checkpoint_only_what_is_unknown_is_left_out() {
    let whole = blocked(json!({})).lifecycle().unwrap();
    assert_eq!(
        blocked(json!({"mood": "new", "closed": "Exiled", "chainReason": "Shy"})).lifecycle().unwrap(),
        whole
    );

    let life = blocked(json!({"rootCause": {"class": "Cosmic", "handling": "Later"}})).lifecycle().unwrap();
    let root = life.root_cause().unwrap();
    assert_eq!(
        (root.class, root.code.as_deref(), life.next_attempt_at),
        (Class::Unknown, Some("OverQuota"), whole.next_attempt_at)
    );

    let life = blocked(json!({"state": "Hibernating", "remembered": {"id": "1"}})).lifecycle().unwrap();
    assert_eq!(
        (life.state, life.root_cause(), life.remembered("id")),
        (State::Pending, whole.root_cause(), Some("1"))
    );
    assert_eq!(life.next_attempt_at, Some(life.updated_at));

    let life = blocked(json!({"rootCause": {"message": 7}, "earlier": [7]})).lifecycle().unwrap();
    assert_eq!(life.root_cause(), whole.latest_failure());
    for garbled in [json!({"store": 7}), json!({"sequence": null}), json!({"earlier": vec![7; 33]})] {
        assert_eq!(blocked(garbled).lifecycle(), None);
    }
}

#[test]
fn an_edge_or_a_value_past_its_bounds_is_left_out_and_an_attempt_is_due() {
    let edge = |more: Value| {
        let mut edge = json!({"apiVersion": "apps/v1", "kind": "Deployment", "plural": "deployments", "name": "a", "version": 1});
        crate::engine::tests::merge(&mut edge, more);
        edge
    };
    let kept = |more: Value| {
        let life = blocked(more).lifecycle().unwrap();
        (life.inputs.edges.len() + life.remembered.len(), life.next_attempt_at == Some(life.updated_at))
    };
    assert_eq!(
        kept(
            json!({"edges": [edge(json!({"fields": ["x".repeat(8191)]})), edge(json!({"selector": "{}"}))]})
        ),
        (2, false)
    );
    for bad in [
        json!({"name": "../a"}),
        json!({"namespace": "a?b"}),
        json!({"apiVersion": "apps/v1/x"}),
        json!({"plural": ""}),
        json!({"selector": "7"}),
        json!({"fields": ["x".repeat(8192)]}),
    ] {
        assert_eq!(kept(json!({"edges": [edge(bad), edge(json!({}))]})), (1, true));
    }
    assert_eq!(kept(json!({"edges": vec![edge(json!({})); 257]})), (256, true));
    assert_eq!(kept(json!({"remembered": {"a": "x".repeat(32 * 1024 - 1)}})), (1, false));
    assert_eq!(kept(json!({"remembered": {"a": "x".repeat(32 * 1024), "b": "1"}})), (1, true));
}

#[test]
fn a_chain_ends_in_a_link_and_a_reason() {
    let end = |checkpoint: Checkpoint| {
        checkpoint.chain_end().map(|(link, reason)| (link.namespace, link.name, reason))
    };
    let in_default = |name: &str, reason| Some((Some("default".to_owned()), name.to_owned(), reason));
    let waiting: Vec<_> = released().into_iter().filter_map(|json| end(Checkpoint(json))).map(Some).collect();
    assert_eq!(
        waiting,
        [in_default("blocked", WaitReason::NotReady), in_default("missing", WaitReason::NotFound)]
    );
    assert_eq!(
        end(blocked(json!({"chain": ["A default/a", "Node b"], "cycle": true}))),
        Some((None, "b".into(), WaitReason::Cycle))
    );

    let long = blocked(
        json!({"chain": vec!["A \u{1b}"; 99], "chainCause": "why\n", "scopeHeldUntil": "2030-01-01T00:00:00Z"}),
    );
    let long = long.published().unwrap();
    assert_eq!(
        (long.chain.names(), long.chain.cause),
        (vec!["A \\u{1b}".to_owned(); 16], Some("why".into()))
    );
    assert_eq!(long.scope_held_until, "2030-01-01T00:00:00Z".parse().ok());
    assert_eq!(long.operator.unwrap(), "pod/default/operator-0:39717");
}

#[test]
fn a_checkpoint_is_about_the_object_that_it_names() {
    let object = ObjectMeta { uid: Some("u".into()), ..ObjectMeta::default() };
    assert_eq!(
        [json!("u"), json!("other"), Value::Null]
            .map(|uid| blocked(json!({"uid": uid})).published().unwrap().is_about(&object)),
        [true, false, true]
    );
}

#[test]
fn conditions_say_what_is_going_on() {
    use crate::lifecycle::{Input, Outcome, tests::Rig};
    let say = |rig: &Rig, links: &[&str]| {
        let links = links.iter().filter_map(|link| Link::read(link, None)).collect();
        let published = Published {
            lifecycle: rig.life.clone(),
            chain: chain::Chain { links, ..Default::default() },
            ..Published::default()
        };
        let ready = conditions::conditions(&published, rig.now).remove(0);
        format!("{}: {}", ready.reason, ready.message)
    };
    let mut rig = Rig::new();
    assert_eq!(say(&rig, &[]), "Pending: an attempt is due");
    rig.start();
    assert_eq!(say(&rig, &[]), "Provisioning: an attempt is under way");
    rig.end(Outcome::waiting("A", "a"));
    assert_eq!(say(&rig, &["A a"]), "DependencyNotReady: A a is not Ready");
    assert_eq!(say(&rig, &["A a", "B b"]), "DependencyNotReady: A a is not Ready: it waits for B b");
    (0..2).for_each(|_| rig.fail(crate::Failure::new(Class::Quota, "no").with_code("over-quota")));
    assert_eq!(say(&rig, &[]), "Overquota: Quota over-quota: no");
    rig.give(Input::Deleting(2));
    assert_eq!(say(&rig, &[]), "Deleting: cleanup has not finished");
}

#[test]
fn a_change_removes_only_what_was_dropped_and_a_refusal_names_whole_fields() {
    use patch::{StatusChange, fields};
    let condition = |kind: &str| json!({"type": kind, "status": "True"});
    let before = fields(&json!({"dropped": 1, "conditions": [condition("Theirs"), condition("Removed")]}));
    let after = fields(
        &json!({"id": {"set": 1, "unset": null}, "ids": 2, "lifecycle": {}, "conditions": [condition("New")]}),
    );
    let change = StatusChange::between(&before, after, &["Removed".into()]);
    let applied = |change: &StatusChange| {
        let mut status = before.clone();
        change.apply(&mut status);
        Value::from(status)
    };
    assert_eq!(
        applied(&change),
        json!({"id": {"set": 1}, "ids": 2, "conditions": [condition("Theirs"), condition("New")]})
    );
    let rest =
        change.without_named("status.ids[0]: too long, status.conditions[1].reason: required").unwrap();
    assert_eq!(applied(&rest), json!({"id": {"set": 1}, "conditions": before["conditions"]}));
    assert_eq!(change.without_named("status.idle: unknown"), None);
}

#[test]
fn a_crd_gets_three_columns_a_default_status_and_room_for_any_checkpoint() {
    let version = json!(crd::<crate::engine::tests::Widget>())["spec"]["versions"][0].take();
    let columns = version["additionalPrinterColumns"].as_array().unwrap();
    assert_eq!(
        (columns.len(), &columns[0]),
        (3, &json!({"name": "State", "type": "string", "jsonPath": ".status.lifecycle.state"}))
    );
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    assert_eq!(status["default"], json!({"observedGeneration": -1}));
    assert_eq!(status["properties"]["lifecycle"]["x-kubernetes-preserve-unknown-fields"], true);
}

#[test]
fn a_status_decodes_with_whatever_conditions_an_earlier_operator_has_left() {
    let conditions = serde_json::json!([
        {"type": "Ready", "status": "True"},
        {"type": "Synced", "status": "False", "lastTransitionTime": null, "message": null},
        {"type": "Odd", "status": true},
        "Ready",
    ]);
    let status: super::Status =
        serde_json::from_value(serde_json::json!({"conditions": conditions})).unwrap();
    assert_eq!(Vec::from_iter(status.conditions.iter().map(|one| &*one.type_)), ["Ready", "Synced"]);
}
