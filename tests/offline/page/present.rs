//! What the front page says of pauses, failing checks, plans and filters.

use std::collections::BTreeSet;

use kube_rearm::query::Criteria;

use super::{Browser, Server, fleet, in_scope, uid};
use crate::{
    cloud::*,
    managed::{Outside, TAG, managed},
};

fn front(sim: &Simulator, browser: &mut Browser) -> String {
    let server = Server::new(sim.query(), None);
    browser.open(&server.url)
}

#[test]
fn the_paused_card_counts_the_paused_names_each_and_includes_one_that_fails() {
    let (mut sim, mut browser) = (simulate(|operator| operator), Browser::new());
    sim.fail("*", quota());
    for name in ["a", "b", "c"] {
        sim.add(thing(name));
        sim.then(Step::Pause((&thing(name)).into(), true));
    }
    sim.add(thing("user-1").needs("a"));
    sim.add(thing("user-2").needs("user-1"));
    assert_has!(
        front(&sim, &mut browser),
        "Not Ready: 5 of 5 resources, for 1 cause",
        "3 paused, 2 waiting behind",
        "kubectl rearm resume thing/a thing/b thing/c -n default",
        "for 3: Quota OverQuota"
    );
}

#[test]
fn those_that_are_ready_with_a_failing_check_are_not_counted_as_not_ready() {
    let (mut sim, mut browser) = (simulate(|operator| operator), Browser::new());
    let all = ["a", "b", "c"].map(|name| sim.add(thing(name)));
    sim.fail("*", Failure::new(Class::Transient, "try again"));
    all.iter().for_each(|one| sim.then(Step::Retry(one.into())));
    assert!(all.iter().all(|one| sim.state(one) == State::Ready));
    assert_has!(
        front(&sim, &mut browser),
        "Ready: 3 resources. Ready with a failing check: 3",
        "3 still Ready"
    );
}

#[test]
fn a_cause_that_has_given_way_has_no_card_and_its_outage_is_over() {
    let (mut sim, mut browser) = (simulate(|operator| operator), Browser::new());
    sim.fail("a", quota());
    sim.add(thing("a"));
    sim.advance(10 * MINUTE);
    sim.fail("a", Failure::new(Class::Auth, "the key has expired").with_code("Expired"));
    sim.advance(HOUR);
    assert_has!(front(&sim, &mut browser), "Fix the credentials", "Root cause\nfor 1: Quota OverQuota");
    assert_eq!(browser.text(".card h2"), "Auth Expired");
    let outages = sim.query().outages(&Criteria::new()).unwrap().items;
    let ends =
        Vec::from_iter(outages.iter().map(|one| (one.cause.as_ref().unwrap().class, one.ended.is_some())));
    assert_eq!(ends, [(Class::Auth, false), (Class::Quota, true)]);

    sim.fail("a", Failure::new(Class::Transient, "try again").with_code("Busy"));
    sim.then(Step::Retry((&thing("a")).into()));
    front(&sim, &mut browser);
    assert_eq!(browser.text(".card h2"), "Transient Busy", "the quota has not come back");
}

#[test]
fn the_retry_on_a_card_keeps_to_its_scope() {
    let mut sim = simulate(|operator| operator);
    sim.fail("*", quota());
    for (name, scope) in [("a", "east"), ("b", "east"), ("c", "west")] {
        sim.add(in_scope(name, scope));
    }
    let query = sim.query();
    let east = query.overview(&Criteria::new()).problems.remove(0);
    let reached = query.resources(&Criteria::new().problem(&east.id)).items;
    assert_eq!(BTreeSet::from_iter(reached.iter().map(|one| one.id.name.as_str())), ["a", "b"].into());
    assert_has!(json!(east.next_step), "kubectl rearm retry thing/a -n default --same-cause");
}

#[test]
fn what_is_missing_what_awaits_approval_and_orphans_each_have_a_card_with_commands() {
    let (mut sim, mut browser) = (managed::<TAG>(), Browser::new());
    let [_, careful, left] = ["lost", "careful", "left"].map(|name| sim.add(thing(name)));
    sim.model().tamper("id-1", Value::Null);
    sim.tell(&careful, annotations::MANAGEMENT, "approve");
    sim.add(thing("careful").size(2));
    sim.step(Step::Abandon((&left).into()));
    sim.remove(&left);
    sim.advance(2 * HOUR);
    front(&sim, &mut browser);
    assert_has!(
        browser.text("section.card"),
        "Missing from the cloud",
        "kubectl rearm approve thing/lost",
        "Awaiting approval",
        "size 0 -> 2",
        "kubectl rearm approve thing/careful",
        "Orphans",
        "id-3",
        "kubectl rearm orphans -A"
    );
    assert_eq!(browser.count("main button, main form"), 0);
}

#[test]
fn a_filter_is_named_in_the_headline() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.open(&format!("{}?kind=things&namespace=default", server.url));
    assert_has!(browser.text("h1"), "60 of 150 resources", "(only kind things, namespace default)");
    browser.open(&format!("{}?kind=network", server.url));
    assert_eq!(browser.text("h1"), "There are no resources here (only kind network)");
    assert_has!(browser.follow("Show everything"), "60 of 150 resources");
}

#[test]
fn a_list_has_pages_that_say_where_they_are_and_lead_back() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    assert_has!(browser.open(&format!("{}?search=thing", server.url)), "1 to 100 of 150");
    assert_has!(browser.follow("Next page"), "101 to 150 of 150");
    assert_has!(browser.follow("Previous page"), "1 to 100 of 150");
}

#[test]
fn many_small_causes_are_folded_away_and_long_names_keep_their_ends() {
    let (mut sim, mut browser) = (simulate(|operator| operator), Browser::new());
    for n in 0..12 {
        sim.apply(&thing(&format!("t{n}")).needs(&format!("{}-{n}", "very-long-name-".repeat(15) + "of")));
    }
    sim.advance(MINUTE);
    assert_has!(front(&sim, &mut browser), "for 12 causes", "7 smaller causes, with 7 resources");
    assert_eq!(browser.count("section.card"), 5);
    let server = Server::new(sim.query(), None);
    browser.open(&format!("{}?uid={}", server.url, uid(&sim, "t11")));
    assert_has!(browser.run("return page.locator('svg text').allTextContents()"), "of-11");
}

#[test]
fn a_list_is_named_in_the_graph_and_the_deleted_are_never_ready() {
    let mut sim = crate::scripted!(|_, _, attempt| attempt
        .list::<ConfigMap>(kube_rearm::Selection::all())
        .await
        .map(|_| Progress::Ready));
    let a = sim.add(thing("a"));
    let (address, mut browser) = (format!("?uid={}", uid(&sim, "a")), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.open(&format!("{}{address}", server.url));
    let boxes = browser.run("return page.locator('svg text').allTextContents()").to_string();
    assert!(boxes.contains("ConfigMap") && !boxes.contains('*'), "{boxes}");

    sim.then(Step::Delete((&a).into()));
    let server = Server::new(sim.query(), None);
    browser.open(&format!("{}{address}", server.url));
    assert_eq!(browser.text("h1 .state"), "Deleted");
    assert_has!(browser.text("tbody tr:first-child"), "Deleted");
    browser.open(&format!("{}?name=a&deleted=true", server.url));
    assert_eq!(browser.text("tbody .state"), "Deleted");
}

#[test]
fn a_refresh_goes_on_after_a_click_on_a_command_and_keeps_the_place_among_outages() {
    let (mut sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.run("await page.clock.install()");
    browser.open(&server.url);
    let mut refresh_with = |browser: &mut Browser, name: &str, total: u32| {
        sim.add(thing(name));
        browser.run(&format!(
            "await page.clock.runFor(5000); await page.getByText('of {total} resources').waitFor()"
        ));
    };
    let selection = "return page.evaluate(() => String(getSelection()).trim())";
    browser.run("await page.locator('.command').first().click()");
    let command = browser.run(selection);
    assert_has!(command, "kubectl rearm");
    refresh_with(&mut browser, "another", 151);
    assert_eq!(browser.run(selection), command);

    let focused = "return page.evaluate(() => document.activeElement.textContent)";
    browser.run("await page.locator('.outage a', {hasText: 'maintenance'}).focus()");
    refresh_with(&mut browser, "one-more", 152);
    assert_has!(browser.run(focused), "maintenance");
}
