//! The page in a real browser, on a fleet with several causes at once.

mod counts;
mod past;
mod present;

use kube_rearm::{
    query::Query,
    store::{ResourceId, Store},
};

use crate::{
    cloud::*,
    common::browser::Browser,
    five_stories::on_azure,
    http::{Server, failing},
    managed::{Outside, TAG, managed},
    plugin::{rearm, saved},
};

fn in_scope(name: &str, scope: &str) -> Thing {
    let mut one = thing(name);
    one.spec.scope = scope.into();
    one
}

/// 150 resources. An outage is over, four causes hold up 60, one is paused and one is gone.
pub fn fleet() -> Simulator {
    let mut sim = simulate(|operator| operator);
    let each = |stem: &'static str, count| (0..count).map(move |n| format!("{stem}-{n:02}"));
    each("web", 89).chain(["frozen".into(), "gone".into()]).for_each(|name| sim.apply(&thing(&name)));
    sim.advance(2 * HOUR);
    sim.fail(
        "*",
        Failure::new(Class::Transient, "The service is down for maintenance.")
            .with_code("ServiceUnavailable"),
    );
    each("web", 9).for_each(|name| sim.apply(&thing(&name).size(1)));
    sim.advance(25 * MINUTE);
    sim.mend("*");
    sim.advance(3 * HOUR);
    let full =
        Failure::new(Class::Quota, "Quota exceeded for resources: ['network'].").with_code("OverQuota");
    for name in each("net", 12) {
        sim.fail(&name, full.clone());
        sim.apply(&in_scope(&name, "team-a"));
    }
    each("subnet", 6).for_each(|name| sim.apply(&thing(&name).needs("net-00")));
    each("port", 3).for_each(|name| sim.apply(&thing(&name).needs("subnet-00").needs("web-01")));
    sim.advance(50 * MINUTE);
    for name in each("db", 38) {
        let mut one = thing(&name);
        one.spec.secret = Some("db-login".into());
        sim.apply(&one);
    }
    sim.advance(20 * MINUTE);
    sim.fail(
        "net-11",
        Failure::new(Class::Auth, "Policy does not allow create_network.").with_code("PolicyNotAuthorized"),
    );
    sim.step(Step::Retry((&thing("net-11")).into()));
    sim.fail("typo", Failure::invalid("'10.0.0/33' is not a valid IP subnet.").with_code("InvalidInput"));
    sim.apply(&thing("typo"));
    sim.step(Step::Pause((&thing("frozen")).into(), true));
    sim.delete(&thing("gone"));
    sim.advance(4 * MINUTE);
    sim
}

fn uid(sim: &Simulator, name: &str) -> String {
    sim.get(&thing(name)).unwrap().metadata.uid.unwrap()
}

#[test]
fn the_front_page_says_what_is_wrong_how_much_it_holds_up_since_when_and_what_to_do() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    let front = browser.open(&server.url);
    assert_has!(front, "Not Ready: 60 of 150 resources, for 4 causes");
    let cards = browser.text("section.card");
    let order =
        ["Secret default/db-login does not exist", "Quota OverQuota", "Invalid InvalidInput", "Paused"]
            .map(|title| cards.find(title).unwrap());
    assert!(order.is_sorted(), "{cards}");
    assert_has!(
        cards,
        "38 resources for 24m",
        "Create what it waits for",
        "20 resources for 1h 13m: 11 failing, 9 waiting behind",
        "--same-cause"
    );
    assert_has!(cards, "Policy does not allow", "Root cause\nfor 1: Quota OverQuota");

    assert_has!(browser.follow("Quota OverQuota"), "20 resources");
    assert_eq!(browser.text("th"), "Resource\nState\nFor\nWhy");
    let rows = browser.text("td:first-child");
    assert!(rows.rfind("Thing default/net-") < rows.find("Thing default/subnet-00"), "{rows}");
    let (list, chips) = (browser.run("return page.url()"), browser.text(".chips a"));
    assert_has!(chips, "All 20", "Failing 11", "AwaitingDependency 9");
    for (label, count) in chips.lines().skip(1).map(|chip| chip.split_once(' ').unwrap()) {
        browser.open(list.as_str().unwrap());
        browser.follow(&format!("{label} {count}"));
        assert_eq!(browser.count("tbody tr").to_string(), count, "{label}");
    }

    browser.open(&server.url);
    browser.follow("Paused 1");
    assert_has!(browser.text("tbody"), "Thing default/frozen", "Paused");
    assert_eq!(browser.count("tbody tr"), 1);

    browser.open(&server.url);
    assert_has!(browser.text(".outage"), "down for maintenance", "over after 27m", "goes on");
    assert_has!(
        browser.follow("down for maintenance"),
        "Outage of",
        "after 27m: succeeded",
        "Thing default/web-08",
        "req-"
    );
    browser.open(&server.url);
    assert!(!browser.follow("1h").contains("maintenance"));
}

#[test]
fn the_page_the_routes_and_the_plugin_agree() {
    let sim = fleet();
    let server = Server::new(sim.query(), None);
    let get = |path: &str| server.get(&format!("/api/v1/{path}")).1.parse::<Value>().unwrap();
    let (overview, list) =
        (get("overview"), rearm(&format!("list -o json --server {}", server.url), "").json());
    assert_eq!(
        (&overview["total"], &list["total"], &list["notReady"], &list["paused"]),
        (&json!(150), &json!(150), &json!(60), &json!(1))
    );
    let length = |all: &Value| all.as_array().unwrap().len();
    assert_eq!([length(&overview["problems"]), length(&list["groups"])], [5; 2]);
    for (problem, group) in
        overview["problems"].as_array().unwrap().iter().zip(list["groups"].as_array().unwrap())
    {
        let members = get(&format!("resources?problem={}", problem["id"].as_str().unwrap()));
        assert_eq!(
            [length(&members["items"]), length(&group["resources"])],
            [problem["size"].as_u64().unwrap() as usize; 2]
        );
    }
    let open = get("outages")["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["scope"] == "team-a" && one["failed"] == 12)
        .cloned();
    assert_eq!(open.unwrap()["waited"], 9);

    let text = rearm(&format!("list --server {}", server.url), "").ok();
    assert_has!(
        text,
        "60 of 150 not Ready. 1 paused.",
        "11 failing, 9 waiting behind",
        "Next step",
        "thing/net-11",
        "thing/frozen",
        "28 more, none of them failing"
    );
    let tree = rearm(&format!("tree thing/subnet-00 secret/none --server {}", server.url), "");
    assert_has!(tree.refused(1), "secret/none");
    insta::assert_snapshot!(
        rearm(&format!("tree thing/subnet-00 thing/port-01 --server {}", server.url), "").ok()
    );
}

#[test]
fn a_search_finds_a_part_of_a_name_a_cause_or_a_request_id_and_what_is_deleted_says_so() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.open(&server.url);
    let ids = Vec::from_iter(
        sim.records(&thing("net-00")).iter().filter_map(|record| record.event.failure()?.request_id.clone()),
    );
    for (typed, rows) in [("SUBNET-0", 9), (" overquota ", 12), (&ids[2], 1), ("nothing", 0), ("gone", 1)] {
        browser.run(&format!("await page.fill('[type=search]', {typed:?}); await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')])"));
        assert_eq!(browser.count("tbody tr"), rows, "{typed}");
    }
    assert_has!(browser.text("tbody"), "Deleted", "2030-01-01 06:35");
    assert_has!(browser.follow("Thing default/gone"), "Gone since", "2030-01-01 06:35");
    assert_eq!(browser.text("h1 .state"), "Deleted");
}

#[test]
fn a_resource_shows_its_trouble_from_the_start_and_a_graph_with_the_root_cause() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    let page = browser.open(&format!("{}?uid={}", server.url, uid(&sim, "subnet-00")));
    assert_has!(
        page,
        "1h 14m ago",
        "Thing default/net-00 is not Ready\nBecause\nQuota OverQuota",
        "kubectl rearm why thing/net-00 -n default"
    );
    assert_eq!(
        [
            browser.count("svg a.AwaitingDependency"),
            browser.count("svg path.waits"),
            browser.count("svg .mark")
        ],
        [3, 4, 1]
    );
    assert_has!(
        browser.open(&format!("{}?uid={}", server.url, uid(&sim, "net-11"))),
        "Quota exceeded",
        "Fix the credentials"
    );
    browser.run("await page.goBack()");
    assert_has!(browser.follow("root cause"), "Thing default/net-00", "1h 13m ago", "Raise the quota");

    let mut sim = on_azure(|operator| operator);
    sim.add(thing("account"));
    sim.advance(16 * MINUTE);
    let server = Server::new(sim.query(), None);
    let page = browser.open(&format!("{}?uid={}", server.url, uid(&sim, "account")));
    assert!(page.find("high demand").unwrap() < page.find("failed provisioning").unwrap());
    assert_has!(browser.run("return page.content()"), "Incident from");
}

#[test]
fn a_resource_has_the_same_details_on_its_page_as_in_why_with_its_plan() {
    let mut sim = managed::<TAG>();
    sim.add(thing("a"));
    sim.model().tamper("id-1", Value::Null);
    sim.advance(2 * HOUR);
    let (server, mut browser) = (Server::new(sim.query(), None), Browser::new());
    let page = browser.open(&format!("{}?uid={}", server.url, uid(&sim, "a")));
    let folder = saved(&sim);
    let why = rearm(&format!("why thing/a --store {}", folder.path().display()), "").ok();
    let action = sim.lifecycle(&thing("a")).plan().unwrap().actions[0].to_string();
    for said in [page, why] {
        assert_has!(said, "Root cause", "ResourceMissing", "Plan", &action, "Next attempt", "Runbook");
    }
}

#[test]
fn every_episode_and_event_can_be_reached() {
    let (mut sim, mut browser) = (simulate(|operator| operator), Browser::new());
    for size in 0..23 {
        sim.fail("a", Failure::invalid(format!("size {size} is bad")));
        sim.add(thing("a").size(size));
    }
    let server = Server::new(sim.query(), None);
    // History leaves out the seed of its identity.
    let events = sim.records(&thing("a")).len() - 1;
    for (link, selector, all) in
        [("Older episodes", "section.card", 23), ("Older events", "tbody tr", events)]
    {
        let (mut page, mut seen) =
            (browser.open(&format!("{}?uid={}", server.url, uid(&sim, "a"))), browser.count(selector));
        while page.contains(link) {
            page = browser.follow(link);
            seen += browser.count(selector);
        }
        assert_eq!(seen as usize, all);
    }
}

#[test]
fn each_view_is_readable_wide_and_narrow_light_and_dark_and_has_no_serious_barrier() {
    let (sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.open(&server.url);
    browser.follow("down for maintenance");
    let outage = browser.run("return new URL(page.url()).search");
    let views = [
        ("front", ""),
        ("list", "?failing=true"),
        ("resource", &format!("?uid={}", uid(&sim, "subnet-00"))),
        ("outage", outage.as_str().unwrap()),
        ("actions", "?actions=true"),
        ("refusal", "?state=x"),
    ];
    for ((name, path), (width, scheme)) in
        views.iter().flat_map(|view| [(view, (1100, "light")), (view, (390, "dark"))])
    {
        browser.width(width);
        browser.run(&format!("await page.emulateMedia({{colorScheme: {scheme:?}}})"));
        browser.open(&format!("{}{path}", server.url));
        browser.screenshot(&format!("{name}-{width}"));
        let squeezed = "return page.evaluate(() => [document.documentElement.scrollWidth > innerWidth, [...document.querySelectorAll('td, dd')].filter((cell) => cell.innerText.length > 20 && cell.offsetWidth < 120).length])";
        assert_eq!(browser.run(squeezed), json!([false, 0]), "{name} at {width}");
        let barriers = "await page.evaluate(axe.source); return (await page.evaluate(() => axe.run())).violations.map((one) => [one.impact, one.id, one.nodes[0].html])";
        assert_eq!(browser.run(barriers), json!([]), "{name} at {width}");
    }
    browser.open(&server.url);
    let by_keys = "while (!(await page.evaluate(() => document.activeElement.matches('h2 a')))) await page.keyboard.press('Tab'); await Promise.all([page.waitForEvent('load'), page.keyboard.press('Enter')])";
    browser.run(by_keys);
    assert_eq!(browser.text("h1"), "38 resources");
}

#[test]
fn it_refreshes_keeps_its_place_and_says_when_it_is_stale() {
    let (mut sim, mut browser) = (fleet(), Browser::new());
    let server = Server::new(sim.query(), None);
    browser.run("await page.clock.install()");
    browser.open(&server.url);
    let place = "return page.evaluate(() => [scrollY, document.activeElement.textContent])";
    browser.run("await page.locator('h2 a', {hasText: 'Invalid'}).focus(); await page.evaluate(() => scrollTo(0, 200))");
    let before = browser.run(place);
    sim.add(thing("another"));
    browser.run("await page.clock.runFor(5000); await page.getByText('of 151 resources').waitFor()");
    assert_eq!((browser.run(place), browser.text("#stale")), (before, String::new()));
    drop(server);
    browser.run("await page.clock.runFor(5000); await page.getByText('Stale').waitFor()");
    assert_has!(browser.text("body"), "The operator does not answer", "of 151 resources");
}

#[test]
fn a_strange_address_gets_a_page_and_markup_in_an_error_stays_text() {
    let ((sim, uid), mut browser) = (failing(), Browser::new());
    let server = Server::new(sim.query(), None);
    for (path, wanted) in [
        ("?utm_source=x&fbclid", "for 1 cause"),
        ("?state=broken", "\"state\" is not understood"),
        ("?since=%3Cimg+src%3Dx%3E", "\"since\" is not understood"),
        ("?last=0", "\"last\" is not understood"),
        ("?last=never&until=0001-01-01T00:00:00Z", "Nothing is known of outages"),
        ("?uid=none", "no resource with that UID"),
        ("?problem=0", "holds up nothing now"),
        ("", "<script>"),
        (&format!("?uid={uid}"), "<script>"),
        ("?name=a&deleted=TRUE", "<script>"),
        ("?search=%3Cimg+src", "<img src"),
    ] {
        assert_has!(browser.open(&format!("{}{path}", server.url)), wanted);
        assert_eq!(browser.count("body script, img, link"), 0);
        assert_has!(browser.run("return page.title()"), "· kube-rearm");
    }
}

#[test]
fn the_page_is_no_larger_for_a_hundred_thousand_resources() {
    let (sim, uid) = failing();
    let folder = saved(&sim);
    let (store, records) = (Store::open(&folder).unwrap(), sim.records(&thing("a")));
    for n in 1..100_000 {
        let id = ResourceId::new("test", "Thing", None, &format!("t{n}"), &format!("{uid}-{n:06}"));
        drop(store.append(&id, &records).unwrap());
    }
    let server = Server::new(Query::new(store), None);
    let [front, list] = ["", "?state=TerminalFailed"].map(|path| server.get(path).1);
    assert_has!(front, "100000 failing");
    assert!(front.len().max(list.len()) < 64 << 10);
}
