use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::*;
use crate::{
    KindOptions,
    author::{Packed, target_of},
    engine::{model::change::Occasion, tests::*},
    lifecycle::Input,
};

const DELETED: &str = "2030-01-01T00:00:00Z";

fn login(namespace: &str) -> Target {
    target_of::<Secret>().0.at(Some(namespace), Some("login"))
}

fn used_in(namespace: &str) -> (Secrets, Sample) {
    let mut secrets = Secrets::new(config_with(KindOptions::new().hold_secrets(), |_| {}));
    let mut user = Sample::new("a");
    secrets.follow(&user.give(Input::Remember(uses::key(&login(namespace)), Some(String::new()))));
    (secrets, user)
}

fn decide(secrets: &mut Secrets, metadata: Value, knows_users: bool, second: i64) -> Option<FinalizerEdit> {
    let objects = [Packed::new(&object("login", json!({"metadata": metadata})))].into();
    let reading = Reading::Found { objects, version: 0, ready: true };
    secrets.decide(&login("default"), &reading, knows_users, at(second))
}

fn protected(deleted: Option<&str>) -> Value {
    let name =
        format!("kube-rearm.io/used-by-widget-{:08x}", crate::text::digest(["example.io", "Widget"]) >> 32);
    json!({"finalizers": [name], "deletionTimestamp": deleted})
}

#[test]
fn it_is_protected_once_and_released_with_its_last_user_when_all_users_are_known() {
    let (mut secrets, mut user) = used_in("default");
    assert_eq!(secrets.next(at(0)), Some(login("default")));
    assert_eq!(decide(&mut secrets, json!({}), false, 0), Some(FinalizerEdit::Add));
    assert!(secrets.is_being_edited(&login("default")));
    secrets.answered(&login("default"), None, at(0));
    assert_eq!(decide(&mut secrets, json!({}), true, 0), None, "the watch has yet to show it");
    secrets.follow(&user.change(Occasion::Gone));
    assert_eq!(
        [false, true].map(|knows| decide(&mut secrets, protected(None), knows, 1)),
        [None, Some(FinalizerEdit::Remove)]
    );
    secrets.answered(&login("default"), None, at(1));
    assert_eq!((decide(&mut secrets, json!({}), true, 1), secrets.targets().count()), (None, 0));
}

#[test]
fn a_deleted_one_goes_after_the_grace_unless_a_user_is_going_too() {
    for (is_going, edit) in [(false, Some(FinalizerEdit::RemoveUnlessNamespaceIsDeleted)), (true, None)] {
        let (mut secrets, mut user) = used_in("default");
        assert_eq!(
            (decide(&mut secrets, protected(Some(DELETED)), true, 0), secrets.next_deadline()),
            (None, Some(at(5)))
        );
        user.edit(json!({"metadata": {"deletionTimestamp": is_going.then_some(DELETED)}}));
        secrets.follow(&user.change(Occasion::Seen));
        assert_eq!(decide(&mut secrets, protected(Some(DELETED)), true, 5), edit);
    }
}

#[test]
fn a_refusal_is_told_once_and_asked_again_later() {
    let (mut secrets, _) = used_in("default");
    let told = [0, 1].map(|second| {
        assert_eq!(decide(&mut secrets, json!({}), true, second), Some(FinalizerEdit::Add));
        let told = secrets.answered(&login("default"), Some(&reply(403, "")), at(second));
        assert_eq!(decide(&mut secrets, json!({}), true, second), None);
        told.map(|(_, notice)| notice.reason)
    });
    assert_eq!(told, [Some("SecretNotHeld".into()), None]);
}

#[test]
fn a_status_that_names_a_secret_of_another_namespace_protects_nothing() {
    assert_eq!(used_in("kube-system").0.targets().count(), 0);
}
