//! What the page says of outages and actions.

use kube_rearm::query::Criteria;

use super::{Browser, Server, fleet};
use crate::{
    archive::{Bench, leaders_store},
    cloud::*,
    fleet_actions::busy_night,
    managed::{Outside, TAG, managed},
};

#[test]
fn the_front_page_and_the_search_show_what_the_operator_did() {
    let (sim, mut browser) = (busy_night(), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.open(&server.url);
    assert_has!(
        browser.text("table.actions tbody tr:first-child"),
        "Thing shop/b",
        "update thing id-2",
        "drift",
        "done",
        "size 9 → 0"
    );
    assert_has!(browser.text(".acted"), "4 actions");
    assert_eq!(browser.count(".acted .track .Work"), 3, "the two creates share a mark");

    browser.follow("All actions, with filters");
    assert_eq!(browser.text("h1"), "4 actions");
    browser.run("await page.selectOption('[name=trigger]', 'drift'); await Promise.all([page.waitForEvent('load'), page.click('#filters button')])");
    assert_eq!(browser.text("h1"), "1 action");
    assert_has!(browser.follow("Thing shop/b"), "Outside id\nid-2", "Made", "Last change");

    for (typed, rows) in [("ID-2", 1), ("size", 2), ("colour", 0)] {
        browser.open(&format!("{}?search={typed}", server.url));
        assert_eq!(browser.count("table:not(.actions) tbody tr"), rows, "{typed}");
    }
}

#[test]
fn since_takes_what_the_plugin_takes_and_no_outage_reaches_into_the_future() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    for (since, has_the_first_outage) in [
        ("8h", true),
        ("+2H+", false),
        ("2030-01-01", true),
        ("2030-01-01+03:00", false),
        ("2030-01-01T02:10:00Z", true),
    ] {
        let page = browser.open(&format!("{}?since={since}", server.url));
        assert_eq!(
            (page.contains("maintenance"), page.contains("goes on")),
            (has_the_first_outage, true),
            "{since}"
        );
    }
    assert_has!(browser.open(&format!("{}?until=2030-01-02", server.url)), "goes on after 1h 13m");
}

#[test]
fn a_live_outage_has_a_next_step_and_leads_to_its_cause_and_the_largest_comes_first() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.open(&server.url);
    assert_has!(browser.text(".outage").lines().next().unwrap(), "Quota OverQuota");
    assert_has!(browser.follow("Quota OverQuota: Quota exceeded"), "It goes on", "Raise the quota");
    assert_has!(browser.follow("See its cause"), "Thing default/subnet-00", "Raise the quota");
}

#[test]
fn two_short_failures_with_healthy_minutes_between_are_two_outages() {
    let mut sim = simulate(|operator| operator);
    for size in [1, 2] {
        sim.fail("a", quota());
        let a = sim.add(thing("a").size(size));
        sim.mend("a");
        sim.then(Step::Retry((&a).into()));
        sim.advance(2 * MINUTE);
    }
    let outages = sim.query().outages(&Criteria::new()).unwrap().items;
    let is_short = |one: &kube_rearm::query::Outage| between(one.began, one.ended.unwrap()) < 2 * SECOND;
    assert_eq!(Vec::from_iter(outages.iter().map(is_short)), [true, true]);
}

#[test]
fn an_archive_of_several_days_shows_what_a_new_leader_never_saw() {
    let (mut sim, mut bench, mut browser) = (managed::<TAG>(), Bench::new(), Browser::new());
    sim.add(thing("a"));
    // More episodes than a status keeps.
    for day in 1..=5 {
        sim.fault(Fault::Fail(quota().with_code(format!("Day{day}"))));
        sim.add(thing("a").size(day));
        sim.advance(24 * HOUR);
    }
    bench.lead(&leaders_store(&sim, &bench)).send(sim.now()).unwrap();
    sim.advance(HOUR);
    sim.then(Step::LoseDisk);
    sim.model().tamper("id-1", json!({"size": 9}));
    bench.now = sim.now();
    sim.advance(2 * HOUR);
    bench.lead(&leaders_store(&sim, &bench)).send(sim.now()).unwrap();

    let server = Server::new(sim.query().with_archive(bench.archive()), None);
    assert!(!browser.open(&server.url).contains("Day1"));
    assert_has!(browser.follow("7d"), "size 0 → 1", "size 9 → 5", "Missing from history",);
    assert_has!(browser.run("return page.content()"), "a replica stopped without sending");
    assert_eq!(browser.count(".outage"), 5);
    assert_has!(browser.follow("Day1"), "Outage of 1 resource", "2030-01-01 00:00");
    assert_has!(browser.follow("Thing default/a"), "Day1", "Day5");
    browser.open(&format!("{}?since=2030-01-02&until=2030-01-02", server.url));
    assert_eq!([browser.count(".outage"), browser.count("table.actions tbody tr")], [1, 1]);
    assert_has!(browser.text(".outage"), "Day2");
}
