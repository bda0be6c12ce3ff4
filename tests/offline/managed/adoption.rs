//! What is not an object's own, and objects that only observe.

use super::*;

fn annotated(name: &str, pairs: &[(&str, &str)]) -> Thing {
    let mut thing = thing(name);
    thing.metadata.annotations =
        Some(pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect());
    thing
}

/// Story 42.
#[test]
fn a_name_that_is_taken_is_a_conflict_and_is_never_touched() {
    let mut sim = managed::<NAME>();
    sim.model().tamper("a", json!({"size": 7, "zone": ""}));
    let (before, a) = (sim.model().contents(), sim.add(thing("a")));
    assert_has!(sim.trouble(&a), "Conflict NotOwned: a exists");
    sim.tell(&a, annotations::ADOPT, "a");
    assert_has!(sim.trouble(&a), "does not allow adoption");
    assert_eq!(sim.status(&a)["seen"], Value::Null);
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.model().contents()), (false, before));
}

#[test]
fn where_it_is_allowed_an_annotation_takes_it_over() {
    for (build, id) in [
        (adopting::<NAME> as fn(&World) -> Operator, "a"),
        (adopting::<TAG>, "x"),
        (adopting::<NOTHING>, "x"),
    ] {
        let mut sim = Simulator::new(0, build);
        let a = sim.add(annotated("a", &[(annotations::ADOPT, id)]));
        assert_has!(sim.trouble(&a), "cannot be found");
        sim.model().tamper(id, json!({"size": 7, "zone": "elsewhere"}));
        sim.advance(5 * SECOND);
        assert_has!(sim.trouble(&a), "not adopted", "zone");
        sim.model().tamper(id, json!({"zone": ""}));
        sim.then(Step::Retry((&a).into()));
        assert_eq!(
            (sim.state(&a), sim.sent("create"), &sim.model().contents()[0]["size"]),
            (State::Ready, 0, &json!(0))
        );
        assert_has!(sim.history(&a), "will be deleted with it");

        // The annotation that a backup carries finds it again, and confirms nothing.
        sim.then(Step::Move((&a).into()));
        assert_has!(sim.condition(&a, "Inherited"), id);
        sim.then(Step::Confirm((&a).into()));
        sim.remove_guarded(&a);
        assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
    }
}

#[test]
fn what_another_object_holds_or_is_adopting_is_never_taken() {
    for build in [adopting::<TAG> as fn(&World) -> Operator, adopting::<NOTHING>] {
        let mut sim = Simulator::new(0, build);
        sim.add(thing("maker"));
        sim.model().tamper("x", json!({"size": 0, "zone": ""}));
        sim.model().lag_reads(SECOND);
        sim.advance(SECOND);
        let all = [("a", "x"), ("b", "x"), ("c", "id-1")]
            .map(|(name, id)| annotated(name, &[(annotations::ADOPT, id)]));
        all.iter().for_each(|one| sim.apply(one));
        sim.advance(SECOND);
        sim.step(Step::LoseDisk);
        sim.advance(HOUR);
        let (won, lost): (Vec<_>, Vec<_>) = all.iter().partition(|one| sim.state(one) == State::Ready);
        assert_eq!(won.len(), 1);
        for one in lost {
            assert_has!(sim.trouble(one), "HeldByAnother");
            sim.remove(one);
        }
        assert_eq!(sim.ids(), ["id-1", "x"]);
        sim.check_promises().unwrap();
    }
}

#[test]
fn an_object_with_a_resource_adopts_no_second_one() {
    let mut sim = Simulator::new(0, adopting::<TAG>);
    let a = sim.add(thing("a"));
    sim.model().tamper("x", json!({"zone": ""}));
    sim.tell(&a, annotations::ADOPT, "x");
    assert_has!(sim.trouble(&a), "names x", "own resource is id-1");
    sim.tell(&a, annotations::ADOPT, &"x".repeat(3000));
    assert_has!(sim.trouble(&a), "over 2048 bytes");
    sim.tell(&a, annotations::ADOPT, "x");
    sim.remove(&a);
    assert_eq!(sim.ids(), ["x"]);
}

#[test]
fn observing_says_what_would_change_and_never_writes() {
    let mut sim = Simulator::new(0, adopting::<TAG>);
    let a = sim.add(thing("a"));
    sim.tell(&a, annotations::MANAGEMENT, " Observe ");
    assert_has!(sim.condition(&a, "Observing"), "InSync");
    sim.add(thing("a").size(3));
    assert_has!(sim.condition(&a, "Observing"), "WouldUpdate", "size is 0, not 3");
    assert_eq!(sim.state(&a), State::Ready);

    let observe = (annotations::MANAGEMENT, "observe");
    let missing = sim.add(annotated("missing", &[observe]));
    assert_has!(sim.condition(&missing, "Observing"), "WouldCreate");
    sim.model().tamper("x", json!({"size": 7, "zone": ""}));
    let guest = sim.add(annotated("guest", &[observe, (annotations::ADOPT, "x")]));
    assert_has!(sim.condition(&guest, "Observing"), "size is 7, not 0");

    let before = sim.model().contents();
    for one in [&a, &missing, &guest] {
        sim.remove(one);
        assert!(!sim.exists(one));
    }
    assert_eq!((sim.model().contents(), sim.quirks(|quirks| quirks.sent.clone())), (before, vec!["create"]));
    sim.check_promises().unwrap();
}

#[test]
fn an_unknown_management_does_nothing_to_the_cloud_and_says_so() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let calls = sim.world().calls().len();
    sim.tell(&a, annotations::MANAGEMENT, "observ");
    assert_has!(sim.condition(&a, "Stalled"), "not full, approve or observe");
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.world().calls().len()), (true, calls));
    sim.tell(&a, annotations::MANAGEMENT, "FULL");
    assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
}

#[test]
fn the_authors_test_says_what_may_be_adopted_or_observed_and_hides_whether_the_rest_exists() {
    for management in ["full", "observe"] {
        let mut sim = configured::<TAG>(|managed| {
            managed.allow_adoption_if(|thing, found| id(found).starts_with(&format!("{}-", thing.name())))
        });
        let mut adopt = |name: &str, id: &str, exists: bool| {
            if exists {
                sim.model().tamper(id, json!({"size": 0, "zone": ""}));
            }
            let one =
                sim.add(annotated(name, &[(annotations::ADOPT, id), (annotations::MANAGEMENT, management)]));
            (sim.state(&one) != State::Ready).then(|| sim.trouble(&one).replace(id, "ID"))
        };
        assert_eq!(adopt("a", "a-db", true), None);
        let refusal = adopt("b", "prod-db", true);
        assert_has!(refusal.clone().unwrap(), "AdoptionNotAllowed");
        assert_eq!(adopt("c", "other-db", false), refusal);
        assert_eq!((sim.sent("create"), &sim.model().contents()[1]["identity"]), (0, &Value::Null));
    }
}
