use serde_json::json;

use super::*;
use crate::{
    Class, Failure,
    engine::tests::*,
    lifecycle::{Input, Outcome},
};

fn requiring(mut outcome: Outcome, needs: Option<&str>) -> Outcome {
    outcome.report.inputs.edges.extend(needs.map(|name| edge(name, true)));
    outcome
}

fn failed(wakes: &mut Wakes, name: &str, code: &str, needs: Option<&str>) -> Sample {
    let mut sample = Sample::new(name);
    wakes.follow(&sample.start(), at(0));
    let outcome = Outcome::failed(&Failure::new(Class::Quota, "no").with_code(code), at(0));
    wakes.follow(&sample.end(requiring(outcome, needs)), at(0));
    sample
}

fn succeed(wakes: &mut Wakes, sample: &mut Sample, needs: Option<&str>) {
    wakes.follow(&sample.start(), at(0));
    wakes.follow(&sample.end(requiring(Outcome::ready(), needs)), at(0));
}

fn woken(wakes: &mut Wakes, second: i64) -> Vec<String> {
    std::iter::from_fn(|| wakes.next(at(second))).map(|(uid, reason)| format!("{uid} {reason}")).collect()
}

fn unchecked(wakes: &mut Wakes) -> String {
    std::iter::from_fn(|| wakes.next_unchecked()).map(|uid| uid.to_string()).collect()
}

#[test]
fn only_readers_are_checked_and_not_while_they_run_or_once_they_have_gone() {
    let mut wakes = Wakes::new(config());
    let [mut a, mut b, _, _] = [("a", Some("x")), ("b", Some("x")), ("c", Some("y")), ("d", None)]
        .map(|(name, needs)| failed(&mut wakes, name, "Q", needs));
    assert_eq!(unchecked(&mut wakes), "abcd");
    wakes.check_readers(&source().target, &(Some("default".into()), "x".into()), &[Terms::new()]);
    assert_eq!(unchecked(&mut wakes), "ab");
    wakes.check_readers_within(&source().target);
    assert_eq!(unchecked(&mut wakes), "abc");
    wakes.follow(&a.start(), at(0));
    wakes.follow(&b.change(Occasion::Gone), at(0));
    wakes.check_all();
    assert_eq!(unchecked(&mut wakes), "cd");
}

#[test]
fn a_recovery_wakes_its_siblings_and_two_more_with_its_cause_from_its_own_place_on() {
    let mut wakes = Wakes::new(config());
    let all = [
        ("a", "Q", None),
        ("b", "Q", None),
        ("c", "Q", Some("x")),
        ("d", "Q", Some("x")),
        ("e", "Q", None),
        ("f", "Other", None),
        ("g", "Q", Some("x")),
    ];
    let mut all = all.map(|(name, code, needs)| failed(&mut wakes, name, code, needs));
    wakes.follow(&all[6].give(Input::Paused(true)), at(0));
    succeed(&mut wakes, &mut all[2], Some("x"));
    assert_eq!(woken(&mut wakes, 0), ["d sibling", "e shared cause", "a shared cause"]);
}

#[test]
fn children_of_one_owner_are_siblings_and_a_check_wakes_none() {
    let mut wakes = Wakes::new(config());
    let owned = |uid: &str| json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "K", "name": "n", "uid": uid}]}});
    for name in ["own", "other"] {
        let mut sample = failed(&mut wakes, name, "Q", None);
        sample.edit(owned(name));
        wakes.follow(&sample.change(Occasion::Seen), at(0));
    }
    let mut child = Sample::new("child");
    child.edit(owned("own"));
    for expected in [vec!["own sibling"], vec![]] {
        succeed(&mut wakes, &mut child, None);
        assert_eq!(woken(&mut wakes, 0), expected);
    }
}

#[test]
fn a_wake_past_the_limit_or_during_an_attempt_is_put_off_and_keeps_its_strongest_reason() {
    let mut wakes = Wakes::new(config());
    let mut a = failed(&mut wakes, "a", "Q", None);
    [Reason::Notified; 6]
        .into_iter()
        .chain([Reason::Related, Reason::Metadata])
        .for_each(|reason| wakes.ask(a.uid(), reason));
    assert_eq!((woken(&mut wakes, 0).len(), wakes.next_deadline()), (5, Some(at(1))));
    assert_eq!((woken(&mut wakes, 1), wakes.next_deadline()), (vec!["a related object".into()], None));

    wakes.follow(&a.start(), at(100));
    wakes.ask(a.uid(), Reason::Notified);
    assert_eq!(woken(&mut wakes, 100), [""; 0]);
    wakes.follow(&a.end(Outcome::ready()), at(100));
    assert_eq!(woken(&mut wakes, 100), ["a notified"]);
}

#[test]
fn only_in_a_crowd_do_the_gaps_between_sibling_wakes_outlast_the_limits() {
    for (siblings, wakes_each) in [(CROWD, 10), (CROWD + 1, 6)] {
        let mut wakes = Wakes::new(config());
        (0..siblings).for_each(|n| drop(failed(&mut wakes, &n.to_string(), "Q", Some("x"))));
        let mut count = 0;
        for round in 0..10 {
            let (mut other, now) = (Sample::new("other"), at(round * 60));
            wakes.follow(&other.start(), now);
            wakes.follow(&other.end(requiring(Outcome::ready(), Some("x"))), now);
            count += woken(&mut wakes, round * 60).len();
        }
        assert_eq!(count, siblings * wakes_each);
    }
}

#[test]
fn a_write_by_another_store_wakes_only_if_it_changed_the_authors_part() {
    let mut wakes = Wakes::new(config());
    let mut a = Sample::new("a");
    succeed(&mut wakes, &mut a, None);
    [false, true]
        .into_iter()
        .for_each(|authored| wakes.follow(&a.change(Occasion::Overwritten { authored }), at(0)));
    assert_eq!(woken(&mut wakes, 0), ["a unpublished outcome"]);
}

#[test]
fn a_reader_of_a_list_is_checked_only_for_an_object_that_has_or_had_its_labels() {
    let mut wakes = Wakes::new(config());
    let labels =
        |words: &str| Terms::from_iter(words.split_whitespace().map(|key| (key.into(), "yes".into())));
    for (name, wanted) in [("a", ""), ("b", "app x"), ("c", "app y"), ("d", "x")] {
        let (mut sample, mut outcome) = (Sample::new(name), Outcome::ready());
        let selector = Some(json!({"matchLabels": BTreeMap::from_iter(labels(wanted))}).to_string());
        let target = Target { name: None, selector, ..target("") };
        outcome.report.inputs.edges.push(crate::lifecycle::Edge { target, ..Default::default() });
        wakes.follow(&sample.start(), at(0));
        wakes.follow(&sample.end(outcome), at(0));
    }
    unchecked(&mut wakes);
    for (before, after, checked) in [("", "app", "a"), ("", "app more x", "abd"), ("app y", "x", "acd")] {
        wakes.check_readers(
            &source().target,
            &(Some("default".into()), "x".into()),
            &[before, after].map(labels),
        );
        assert_eq!(unchecked(&mut wakes), checked);
    }
    for (namespace, checked) in [("other", ""), ("default", "abcd")] {
        wakes.check_readers_within(&source().target.at(Some(namespace), None));
        assert_eq!(unchecked(&mut wakes), checked);
    }
}
