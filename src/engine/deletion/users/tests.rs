use serde_json::json;

use super::*;
use crate::{
    KindOptions,
    engine::{model::change::Occasion, tests::*},
    lifecycle::Input,
};

fn users() -> Users {
    Users::new(config_with(KindOptions::new().wait_for_users(), |_| {}))
}

fn using(users: &mut Users, name: &str, used: &str) -> Sample {
    let mut sample = Sample::new(name);
    users.follow(&sample.give(Input::Remember(uses::key(&target(used)), Some(String::new()))));
    sample
}

fn delete(users: &mut Users, sample: &mut Sample) -> Resource {
    users.follow(&sample.give(Input::Deleting(2)));
    sample.resource()
}

#[test]
fn three_users_are_named_and_each_that_goes_relieves_the_deleted_one() {
    let mut users = users();
    let mut all = ["a", "b", "c", "d", "e"].map(|name| using(&mut users, name, "base"));
    let base = delete(&mut users, &mut Sample::new("base"));
    assert_eq!(
        users.describe(&base).unwrap(),
        "it is in use by Widget default/a, Widget default/b, Widget default/c, 2 more"
    );
    for user in &mut all {
        assert!(users.is_in_use(&base) && users.next_relieved().is_none());
        users.follow(&user.change(Occasion::Gone));
        assert_eq!(users.next_relieved(), Some(base.uid.clone()));
    }
    assert_eq!((users.describe(&base), users.nodes.len(), users.edges.len()), (None, 0, 0));
}

#[test]
fn a_user_that_could_only_go_afterwards_blocks_nothing() {
    let mut users = users();
    let mut child = using(&mut users, "child", "parent");
    let owner = json!({"apiVersion": "v1", "kind": "K", "name": "parent", "uid": "parent"});
    child.edit(json!({"metadata": {"ownerReferences": [owner]}}));
    users.follow(&child.change(Occasion::Seen));
    let parent = delete(&mut users, &mut Sample::new("parent"));
    let [mut a, ..] = [("a", "b"), ("b", "c"), ("c", "a")].map(|(name, used)| using(&mut users, name, used));
    let a = delete(&mut users, &mut a);
    assert!(!users.is_in_use(&parent) && !users.is_in_use(&a));
}

#[test]
fn a_kind_with_no_cleanup_that_has_not_asked_waits_for_nobody() {
    let config = config();
    config.kinds[0].options.has_cleanup.set(false).unwrap();
    let mut users = Users::new(config);
    using(&mut users, "a", "base");
    let base = delete(&mut users, &mut Sample::new("base"));
    assert!(!users.waits(&base) && users.nodes.is_empty());
}
