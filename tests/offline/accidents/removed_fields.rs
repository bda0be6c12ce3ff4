//! Story 52: a field that has left the spec.

use kube_rearm::{
    async_trait,
    managed::{Comparison, Created, External, Managing, Seen},
};

use super::*;

/// Its wanted fields are the JSON in `scope`. A new one gets an MTU of 1500, and at most 9000.
struct Links(World, fn(Comparison) -> Comparison);

fn link(fields: Value) -> Thing {
    let mut link = thing("a");
    link.spec.scope = fields.to_string();
    link
}

#[async_trait]
impl External for Links {
    type Resource = Thing;
    type Found = Value;

    async fn find(&self, _: &Thing, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        Model::of(&self.0).find(|one| one["tag"] == attempt.identity()).await
    }

    fn describe(&self, found: &Value) -> Seen {
        Seen::new("id-1").identity(found["tag"].as_str())
    }

    async fn compare(&self, link: &Thing, found: &Value, _: &Managing<'_>) -> Result<Comparison, Failure> {
        Ok(self.1(Comparison::of(&link.spec.scope.parse::<Value>()?, found)))
    }

    async fn create(&self, link: &Thing, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let mut fields: Value = link.spec.scope.parse()?;
        fields["tag"] = attempt.identity().into();
        fields["mtu"] = fields["mtu"].as_u64().unwrap_or(1500).into();
        Model::of(&self.0).create(fields).await.map(|_| Created::accepted())
    }

    async fn update(&self, _: &Thing, _: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        let changes = json!(attempt.changes());
        if changes["mtu"].as_u64() > Some(9000) {
            return Err(Failure::invalid("too big"));
        }
        let is_ignored = self.0.cloud(|quirks: &mut Quirks| quirks.ignores_updates);
        Model::of(&self.0).update("id-1", if is_ignored { json!({}) } else { changes }).await.map(drop)
    }

    async fn delete(&self, _: &Thing, _: &Value, _: &Managing<'_>) -> Result<(), Failure> {
        Model::of(&self.0).delete("id-1").await
    }
}

fn links(declare: fn(Comparison) -> Comparison) -> Simulator {
    Simulator::new(0, move |world| Operator::new().manage(Managed::new(Links(world.clone(), declare))))
}

fn found(sim: &Simulator) -> Value {
    sim.model().contents().remove(0)
}

#[test]
fn with_no_word_from_the_kind_it_says_what_stays_and_the_rest_of_the_edit_goes_ahead() {
    for is_approved in [true, false] {
        let mut sim = links(|comparison| comparison);
        let a = sim.add(link(json!({"mtu": 1300, "name": "old"})));
        sim.step(Step::LoseDisk);
        sim.add(link(json!({"name": "new"})));
        sim.add(link(json!({"name": "newer"})));
        sim.advance(2 * HOUR);
        assert_has!(sim.condition(&a, "Ready"), "False", "FieldRemoved", "mtu stays 1300");
        assert_eq!((&found(&sim)["mtu"], &found(&sim)["name"]), (&json!(1300), &json!("newer")));

        if is_approved {
            sim.approve(&a);
            sim.add(link(json!({"name": "newest"})));
        } else {
            sim.add(link(json!({"name": "newer", "mtu": 1300})));
        }
        assert_eq!((sim.state(&a), sim.plan(&a), &found(&sim)["mtu"]), (State::Ready, None, &json!(1300)));
    }
}

#[test]
fn with_a_default_it_is_reset_once_and_is_then_the_clouds_to_choose() {
    let mut sim = links(|comparison| comparison.when_removed("mtu", 1500));
    let a = sim.add(link(json!({"mtu": 1300})));
    sim.add(link(json!({})));
    assert_eq!((sim.state(&a), &found(&sim)["mtu"]), (State::Ready, &json!(1500)));
    assert_has!(sim.history(&a), "done: update thing id-1 (edit): mtu 1300 -> 1500");
    sim.model().tamper("id-1", json!({"mtu": 1400}));
    sim.advance(2 * HOUR);
    assert_eq!(found(&sim)["mtu"], 1400);
}

#[test]
fn a_reset_that_has_no_effect_is_not_ready() {
    let mut sim = links(|comparison| comparison.when_removed("mtu", 1500));
    let a = sim.add(link(json!({"mtu": 1300})));
    sim.quirks(|quirks| quirks.ignores_updates = true);
    sim.add(link(json!({})));
    sim.advance(HOUR);
    assert_has!(sim.trouble(&a), "UpdateIgnored", "mtu is 1300, not 1500");
}

#[test]
fn a_key_of_a_map_is_unset_though_it_has_dots_and_one_that_was_never_in_the_spec_stays() {
    let mut sim = links(|comparison| comparison.when_removed("tags", None::<()>));
    let a = sim.add(link(json!({"tags": {"example.io/team": "a", "kept": "b"}})));
    sim.model().tamper("id-1", json!({"tags": {"the-clouds": "c"}}));
    sim.add(link(json!({"tags": {"kept": "b"}})));
    assert_eq!(
        (sim.state(&a), &found(&sim)["tags"]),
        (State::Ready, &json!({"kept": "b", "the-clouds": "c"}))
    );
}

#[test]
fn nobody_is_asked_about_a_field_that_is_left_or_ignored_or_was_never_set() {
    for declare in [|one: Comparison| one.left_when_removed(["mtu"]), |one: Comparison| one.ignore(["mtu"])] {
        let mut sim = links(declare);
        let a = sim.add(link(json!({"mtu": 1300})));
        sim.add(link(json!({})));
        assert_eq!((sim.state(&a), &found(&sim)["mtu"]), (State::Ready, &json!(1300)));
    }
    let mut sim = links(|comparison| comparison);
    let a = sim.add(link(json!({})));
    sim.add(link(json!({"mtu": 99_999})));
    assert_has!(sim.trouble(&a), "too big");
    sim.add(link(json!({})));
    assert_eq!(sim.state(&a), State::Ready);
}

#[test]
fn a_field_whose_update_no_read_has_shown_yet_counts_as_set() {
    let mut sim = links(|comparison| comparison);
    let a = sim.add(link(json!({})));
    sim.advance(HOUR);
    sim.model().lag_reads(MINUTE);
    sim.add(link(json!({"mtu": 1300})));
    sim.add(link(json!({})));
    sim.advance(HOUR);
    assert_has!(sim.condition(&a, "Ready"), "FieldRemoved", "mtu stays 1300");
}

#[test]
fn a_secret_that_has_left_the_spec_is_not_shown() {
    let mut sim = links(|comparison| comparison);
    let a = sim.add(link(json!({"adminPassword": "hunter2-hunter2"})));
    sim.add(link(json!({})));
    assert_eq!(sim.hold(&a), Some(Hold::FieldRemoved));
    assert!(!(sim.status(&a).to_string() + &sim.history(&a)).contains("hunter2"));
}

#[test]
fn a_field_that_the_spec_still_has_and_that_is_never_compared_raises_no_question() {
    let mut sim = links(|comparison| comparison);
    sim.model().lag_reads(20 * SECOND);
    let a = link(json!({"name": "old"})).size(3);
    sim.apply(&a);
    sim.advance(SECOND);
    sim.model().tamper("id-1", json!({"size": 3}));
    sim.apply(&link(json!({"name": "new"})).size(3));
    sim.ready_within(10 * MINUTE, &a);
    assert_eq!(found(&sim)["name"], "new");
}
