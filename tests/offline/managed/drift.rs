//! Updates, and changes behind the operator's back.

use super::*;

fn mended(sim: &Simulator, thing: &Thing) -> Vec<String> {
    sim.events(thing)
        .into_iter()
        .filter(|event| event.reason == "DriftMended")
        .map(|event| event.message)
        .collect()
}

/// Story 40.
#[test]
fn drift_and_a_deletion_are_mended_and_told_and_an_edit_is_not_drift() {
    for lag in [0, 20] {
        let mut sim = managed::<TAG>();
        sim.model().lag_reads(SECOND * lag);
        let a = sim.add(thing("a"));
        sim.ready_within(MINUTE, &a);
        sim.add(thing("a").size(2));
        for change in [json!({"size": 9}), Value::Null] {
            sim.advance(2 * HOUR);
            sim.model().tamper("id-1", change);
        }
        sim.advance(2 * HOUR);
        let told =
            ["size had drifted to 9, and is 2 again", "id-1 had been deleted outside, so it is made anew"];
        assert_eq!(
            (mended(&sim, &a), sim.sent("update"), sim.ids()),
            (told.map(String::from).into(), 2, vec!["id-2".into()])
        );
        assert_has!(sim.history(&a), told[0], told[1]);
    }
}

#[test]
fn a_check_that_finds_nothing_is_one_read_and_no_write() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let counts = |sim: &Simulator| {
        (sim.status_writes(), sim.records(&a).len(), sim.world().calls().len() - sim.tries(&a))
    };
    let before = counts(&sim);
    sim.advance(5 * HOUR);
    assert_eq!((counts(&sim), sim.tries(&a), before.0), (before, 6, 2));
}

/// Story 39.
#[test]
fn an_update_that_is_accepted_and_ignored_names_the_field_and_backs_off() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    sim.quirks(|quirks| quirks.ignores_updates = true);
    sim.add(thing("a").size(2));
    assert_has!(sim.condition(&a, "Ready"), "False", "size is 0, not 2");
    sim.advance(2 * HOUR);
    assert_has!(sim.condition(&a, "Stalled"), "UpdateIgnored", "size is 0, not 2");
    assert!((20..50).contains(&sim.sent("update")) && mended(&sim, &a).is_empty(), "{}", sim.sent("update"));
    sim.quirks(|quirks| quirks.ignores_updates = false);
    sim.ready_within(15 * MINUTE, &a);
}

#[test]
fn a_field_that_cannot_change_stops_the_whole_update() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let mut moved = thing("a").size(1);
    moved.spec.scope = "west".into();
    sim.add(moved);
    assert_has!(sim.trouble(&a), r#"Invalid Immutable: zone is "", not "west""#);
    assert_eq!(sim.sent("update"), 0);
}

#[test]
fn mending_the_same_drift_again_and_again_is_reported() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    for size in 1..=3 {
        assert!(!sim.warnings(&a).contains(&"DriftLoop".into()));
        sim.model().tamper("id-1", json!({"size": size}));
        sim.advance(HOUR);
    }
    assert!(sim.warnings(&a).contains(&"DriftLoop".into()));
    assert_has!(sim.metrics(), "rearm_loops_total{kind=\"Thing\",loop=\"Drift\"} 1");
}

/// It wants whatever the test says, of what was made by hand.
struct Compares(World, fn(&Value) -> Comparison);

#[async_trait]
impl External for Compares {
    type Resource = Thing;
    type Found = Value;

    async fn find(&self, _: &Thing, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        attempt.redact("opensesame");
        Ok(Model::of(&self.0).contents().pop().map(|found| json!([found, attempt.identity()])))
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

/// What status says is different, and all that is stored or published.
fn differences(found: Value, compare: fn(&Value) -> Comparison) -> (String, String) {
    let mut sim = Simulator::new(0, move |world| {
        Operator::new().manage(Managed::new(Compares(world.clone(), compare)))
    });
    sim.model().tamper("x", found);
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
