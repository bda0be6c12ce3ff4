//! History as people read it.

use kube_rearm::query::Criteria;

use crate::{cloud::*, scripted};

/// An episode of two incidents that ends Ready, and then one that is still open.
fn two_episodes(configure: fn(Operator) -> Operator) -> (Simulator, String) {
    let mut sim = simulate(configure);
    sim.fail("a", quota());
    let a = sim.add(thing("a"));
    sim.then(Step::Pause((&a).into(), true));
    sim.advance(6 * MINUTE);
    sim.then(Step::Pause((&a).into(), false));
    sim.mend("a");
    sim.ready_within(5 * MINUTE, &a);
    sim.fail("a", Failure::invalid("bad"));
    let a = sim.add(a.size(2));
    let uid = sim.get(&a).unwrap().metadata.uid.unwrap();
    (sim, uid)
}

fn shape(sim: &Simulator, uid: &str, criteria: Criteria) -> Vec<(Class, usize, Option<String>)> {
    let episodes = sim.query().errors(uid, &criteria).unwrap().unwrap().episodes;
    episodes.into_iter().map(|one| (one.root_cause.class, one.incidents.len(), one.ended_by)).collect()
}

#[test]
fn errors_come_by_episode_and_incident_and_can_be_filtered() {
    let (sim, uid) = two_episodes(|operator| operator);
    let (open, ended) = ((Class::Invalid, 1, None), (Class::Quota, 2, Some("succeeded".into())));
    assert_eq!(shape(&sim, &uid, Criteria::new()), [open.clone(), ended.clone()]);
    assert_eq!(shape(&sim, &uid, Criteria::new().class(Class::Quota)), vec![ended.clone()]);
    assert_eq!(shape(&sim, &uid, Criteria::new().until(sim.now() - 5 * SECOND)), [ended]);
    assert_eq!(shape(&sim, &uid, Criteria::new().state(State::TerminalFailed)), vec![open.clone()]);
    assert_eq!(shape(&sim, &uid, Criteria::new().since(sim.now())).len(), 1);
    assert!(sim.query().errors("unknown", &Criteria::new()).unwrap().is_none());

    let (sim, uid) = two_episodes(|operator| operator.incident_gap(10 * MINUTE));
    assert_eq!(shape(&sim, &uid, Criteria::new())[1].1, 1);
}

#[test]
fn status_and_errors_both_end_an_episode_whose_cure_is_followed_by_a_wait() {
    let mut sim = scripted!(|world, _, attempt| {
        attempt.step("create", world.call(|(): &mut ()| Ok(()))).await?;
        attempt.require::<Thing>("absent").await?;
        Ok(Progress::Ready)
    });
    sim.fault(Fault::Fail(quota()));
    let a = sim.add(thing("a"));
    sim.advance(MINUTE);
    assert_eq!(sim.state(&a), State::AwaitingDependency);

    let uid = sim.get(&a).unwrap().metadata.uid.unwrap();
    let episodes = sim.query().errors(&uid, &Criteria::new()).unwrap().unwrap().episodes;
    let in_status = sim.status(&a)["lifecycle"]["past"].as_array().unwrap().clone();
    assert_eq!((episodes.len(), in_status.len()), (1, 1));
    let ended: kube_rearm::jiff::Timestamp = in_status[0]["ended"].as_str().unwrap().parse().unwrap();
    assert_eq!(episodes[0].ended.map(|at| at.as_second()), Some(ended.as_second()));
}

#[test]
fn pages_add_up_to_the_whole() {
    let (mut sim, uid) = two_episodes(|operator| operator);
    for n in 0..6 {
        sim.fail(&format!("t{n}"), Failure::invalid(format!("cause {n}")));
        sim.add(thing(&format!("t{n}")));
    }
    let query = sim.query();
    let ask = |route: &str, criteria: &Criteria| match route {
        "entries" => json!(query.history(&uid, criteria).unwrap()),
        "episodes" => json!(query.errors(&uid, criteria).unwrap()),
        "resources" => json!(query.resources(criteria)),
        _ => json!(query.causes(criteria)),
    };
    for (route, list) in
        [("entries", "entries"), ("episodes", "episodes"), ("resources", "items"), ("causes", "items")]
    {
        let (mut all, mut page) = (Vec::new(), ask(route, &Criteria::new().limit(1)));
        while let Some(next) = page["next"].as_str() {
            all.push(page[list][0].clone());
            page = ask(route, &Criteria::new().limit(1).after(next));
        }
        all.push(page[list][0].clone());
        assert!(all.len() > 1);
        assert_eq!(json!(all), ask(route, &Criteria::new())[list]);
    }
}

#[test]
fn the_fleet_is_grouped_by_root_cause_with_what_waits_behind_it() {
    let mut sim = simulate(|operator| operator);
    sim.fail("*", quota());
    sim.fail("odd", Failure::invalid("bad"));
    for one in [thing("odd"), thing("a"), thing("b"), thing("c").needs("a"), thing("d").needs("c")] {
        sim.add(one);
    }
    let groups = sim.query().causes(&Criteria::new()).items;
    let counts: Vec<_> =
        groups.iter().map(|group| (group.cause.class, group.failing, group.waiting)).collect();
    assert_eq!(counts, [(Class::Quota, 2, 2), (Class::Invalid, 1, 0)]);
    let found = |criteria: Criteria| sim.query().resources(&criteria).items.len();
    assert_eq!(found(Criteria::new().cause(&groups[0].cause.fingerprint[..6])), 2);
    assert_eq!(found(Criteria::new().state(State::AwaitingDependency).kind("THINGS.test")), 2);
    assert_eq!(found(Criteria::new().kind("thin")) + found(Criteria::new().namespace("other")), 0);
}
