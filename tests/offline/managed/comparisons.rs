//! What counts as a difference, and what is shown of one.

use super::*;

/// It wants whatever the test says, of what was made by hand.
struct Compares(World, fn(&Value) -> Comparison);

#[async_trait]
impl External for Compares {
    type Resource = Thing;
    type Found = Value;

    async fn find(&self, _: &Thing, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        attempt.redact("opensesame");
        let tag = |found: &Value| {
            if found["byUid"] == true { attempt.idempotency_key() } else { attempt.identity() }
        };
        Ok(Model::of(&self.0).contents().pop().map(|found| json!([found, tag(&found)])))
    }

    fn describe(&self, found: &Value) -> Seen {
        Seen::new("x").identity(found[1].as_str())
    }

    async fn compare(&self, _: &Thing, found: &Value, _: &Managing<'_>) -> Result<Comparison, Failure> {
        Ok(self.1(&found[0]))
    }

    async fn create(&self, _: &Thing, _: &Managing<'_>) -> Result<Created, Failure> {
        unreachable!()
    }

    async fn update(&self, _: &Thing, _: &Value, _: &Managing<'_>) -> Result<(), Failure> {
        Ok(())
    }

    async fn delete(&self, _: &Thing, _: &Value, _: &Managing<'_>) -> Result<(), Failure> {
        unreachable!()
    }
}

fn comparing(found: Value, compare: fn(&Value) -> Comparison) -> Simulator {
    let sim = Simulator::new(0, move |world| {
        Operator::new().manage(Managed::new(Compares(world.clone(), compare)))
    });
    sim.model().tamper("x", found);
    sim
}

/// What status says is different, and all that is stored or published.
fn differences(found: Value, compare: fn(&Value) -> Comparison) -> (String, String) {
    let mut sim = comparing(found, compare);
    let a = sim.add(thing("a"));
    let said = sim.lifecycle(&a).note().unwrap_or_default().replace("an update was accepted, and still ", "");
    sim.advance(MINUTE);
    (said, format!("{} {:?} {:?}", sim.status(&a), sim.records(&a), sim.events(&a)))
}

#[test]
fn only_what_is_wanted_is_compared_at_any_depth() {
    let found = json!({"n": 1.0, "tags": {"a": "1", "b": "2"}, "ips": [{"ip": "x", "net": 1}, {"ip": "y"}], "more": 1});
    let same = |found: &Value| {
        let wanted = json!({"n": 1, "tags": {"a": "1"}, "ips": [{"ip": "y"}], "more": null, "none": []});
        Comparison::of(&wanted, found).at_least(["ips"])
    };
    assert_eq!(differences(found.clone(), same).0, "");
    let other = |found: &Value| {
        Comparison::of(&json!({"tags": {"a": "1", "c": "3"}}), found).field("ips", ["y"], ["x", "y"])
    };
    assert_eq!(differences(found, other).0, r#"tags.c is unset, not "3"; ips is ["x","y"], not ["y"]"#);
}

#[test]
fn neither_value_of_a_secret_field_is_shown_or_stored() {
    let found = json!({"admin_password": "old-one", "key": "old-two", "auth": "old-three", "url": "db://a:old-four@b"});
    let (said, everything) = differences(found, |found| {
        let long = format!("{}opensesame", "-".repeat(113));
        Comparison::of(
            &json!({"admin_password": "new-one", "key": "new-two", "auth": long, "url": "none"}),
            found,
        )
        .secret(["key"])
    });
    assert_has!(
        said,
        "admin_password is [redacted], not [redacted]",
        "key is",
        "auth is",
        "db://a:[redacted]@b"
    );
    assert!(!["old-", "new-", "opense"].iter().any(|part| everything.contains(part)), "{everything}");
}

#[test]
fn a_secret_is_hidden_at_any_depth() {
    let fields =
        |age: &str| json!({"users": [{"password": age}], "hosts": [{"key": age}], "auth": {"key": age}});
    let (said, everything) = differences(fields("old-one"), |found| {
        let new = json!({"users": [{"password": "new-one"}], "hosts": [{"key": "new-one"}], "auth": {"key": "new-one"}});
        Comparison::of(&new, found).secret(["auth.key", "hosts.key"])
    });
    assert_has!(said, "users is [redacted]", "hosts is [redacted]", "auth.key is [redacted]");
    assert!(!everything.contains("-one"), "{everything}");
}

/// The failure that this comparison ends in, if any.
fn failure_of(compare: fn(&Value) -> Comparison) -> Option<String> {
    let mut sim =
        comparing(json!({"diskSize": 1, "ipv4": "a", "boot": {"zone": "a"}, "label": "x"}), compare);
    let a = sim.add(thing("a"));
    sim.lifecycle(&a).root_cause().map(ToString::to_string)
}

#[test]
fn a_spec_that_does_not_serialise_is_a_failure_and_no_match() {
    let failure = failure_of(|found| Comparison::of(&std::collections::BTreeMap::from([((1, 2), 3)]), found));
    assert_has!(failure.unwrap(), "Invalid BadComparison", "key must be a string");
}

fn of_disk(found: &Value) -> Comparison {
    Comparison::of(&json!({"diskSize": 1, "ipv4": "a", "boot": {"zone": "a"}, "extra": null}), found)
}

#[test]
fn a_near_miss_of_a_fields_name_is_a_failure_and_any_other_name_is_passed_over() {
    type Compare = fn(&Value) -> Comparison;
    let misses: [(Compare, &str); 3] = [
        (|found| of_disk(found).fixed(["disk_size"]), "diskSize"),
        (|found| of_disk(found).secret(["diskSzie"]), "diskSize"),
        (|found| of_disk(found).fixed(["boot.zones"]), "boot.zone"),
    ];
    for (compare, field) in misses {
        assert_has!(failure_of(compare).unwrap(), "BadComparison", format!("did you mean {field:?}"));
    }
    assert_eq!(failure_of(|found| of_disk(found).fixed(["cidr", "ipv6", "label", "extra.zone"])), None);
}

#[test]
fn a_name_that_matches_no_field_is_warned_of_once() {
    let log = crate::common::logged(|| {
        let mut sim = comparing(json!({}), |found| Comparison::of(&json!({}), found).fixed(["cidr"]));
        sim.add(thing("a"));
        sim.advance(3 * HOUR);
    });
    assert_eq!(log.matches(r#"names the field "cidr""#).count(), 1, "{log}");
}

#[test]
fn a_list_can_be_compared_in_any_order_and_a_field_can_be_ignored() {
    let found =
        json!({"rules": [{"port": 80, "to": "a"}, {"port": 80, "to": "b"}], "tags": {"a.b/at": "1"}, "n": 1});
    fn wanted(found: &Value, rules: Value) -> Comparison {
        let wanted = json!({"rules": rules, "tags": {"a.b/at": "2"}, "n": 2});
        Comparison::of(&wanted, found).unordered(["rules"]).ignore(["n", "tags.a.b/at", "rules.note"])
    }
    // The first wanted item fits both, and must leave the second its only one.
    let same = |found: &Value| wanted(found, json!([{"port": 80, "note": "x"}, {"to": "a"}]));
    assert_eq!(differences(found.clone(), same).0, "");
    let others: [fn(&Value) -> Comparison; 2] = [
        |found| wanted(found, json!([{"to": "a"}, {"to": "a"}])),
        |found| wanted(found, json!([{"to": "a"}])),
    ];
    for other in others {
        assert!(differences(found.clone(), other).0.starts_with("rules is "));
    }
}

#[test]
fn a_field_inside_the_items_of_a_list_can_be_fixed() {
    type Compare = fn(&Value) -> Comparison;
    fn disks(found: &Value, disks: Value) -> Comparison {
        Comparison::of(&json!({"disks": disks}), found).fixed(["disks.zone"])
    }
    let cases: [(Compare, bool); 5] = [
        (|found| disks(found, json!([{"zone": "a", "size": 2}, {"zone": "b"}])), false),
        (|found| disks(found, json!([{"zone": "a", "size": 1}, {"zone": "c"}])), true),
        (|found| disks(found, json!([{"zone": "b"}])), false),
        (|found| disks(found, json!([{"zone": "c"}])), true),
        (|found| disks(found, json!([{"zone": "a"}, {"zone": "b"}, {"zone": "c"}])), false),
    ];
    for (compare, is_refused) in cases {
        let found = json!({"disks": [{"zone": "a", "size": 1}, {"zone": "b", "size": 1}]});
        assert_eq!(differences(found, compare).1.contains("Immutable"), is_refused);
    }
}

#[test]
fn a_kind_with_no_stamp_verb_records_no_stamp() {
    let mut sim = comparing(json!({"byUid": true}), |found| Comparison::of(&json!({}), found));
    let a = sim.add(thing("a"));
    sim.advance(3 * HOUR);
    assert_eq!(sim.state(&a), State::Ready);
    assert!(!sim.history(&a).contains("update"), "{}", sim.history(&a));
}
