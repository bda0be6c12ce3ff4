//! What the operator has changed across the fleet, from each source.

use kube_rearm::query::{Criteria, Query};

use crate::{
    archive::{Bench, leaders_store},
    cloud::*,
    http::Server,
    managed::{Outside, TAG, managed},
    plugin::rearm,
};

/// Two are made, `a` is edited an hour later, and then the size of `b`, in the namespace `shop`, drifts and is put back.
pub fn busy_night() -> Simulator {
    let mut sim = managed::<TAG>();
    let mut b = thing("b");
    b.metadata.namespace = Some("shop".into());
    sim.add(thing("a"));
    sim.add(b);
    sim.advance(HOUR);
    sim.add(thing("a").size(2));
    sim.model().tamper("id-2", json!({"size": 9}));
    sim.advance(2 * HOUR);
    sim
}

fn in_words(query: &Query, criteria: &Criteria) -> Vec<String> {
    let found = query.actions(criteria).unwrap().items;
    let outcome = |entry: &kube_rearm::query::ActionEntry| json!(entry.outcome).to_string();
    found.iter().map(|entry| format!("{} {} {}", entry.resource.name, entry.action, outcome(entry))).collect()
}

#[test]
fn each_filter_gives_the_same_from_the_store_the_archive_and_both() {
    let (sim, bench) = (busy_night(), Bench::new());
    let store = leaders_store(&sim, &bench);
    bench.lead(&store).send(sim.now()).unwrap();
    let all = [
        r#"b update thing id-2 (drift): size 9 -> 0 "done""#,
        r#"a update thing id-1 (edit): size 0 -> 2 "done""#,
        r#"b create thing id-2 (edit) "done""#,
        r#"a create thing id-1 (edit) "done""#,
    ];
    let half_past = bench.now + 30 * MINUTE;
    let filters: [(Value, &[usize]); 9] = [
        (json!({}), &[0, 1, 2, 3]),
        (json!({"verb": " Update"}), &[0, 1]),
        (json!({"trigger": "DRIFT"}), &[0]),
        (json!({"namespace": "shop"}), &[0, 2]),
        (json!({"kind": "things", "since": half_past}), &[0, 1]),
        (json!({"kind": "other"}), &[]),
        (json!({"until": half_past}), &[2, 3]),
        (json!({"search": "SIZE"}), &[0, 1]),
        (json!({"search": "id-1"}), &[1, 3]),
    ];
    for query in [sim.query(), bench.query(), sim.query().with_archive(bench.archive())] {
        for (filter, wanted) in &filters {
            let criteria = serde_json::from_value(filter.clone()).unwrap();
            assert_eq!(
                in_words(&query, &criteria),
                Vec::from_iter(wanted.iter().map(|n| all[*n])),
                "{filter}"
            );
        }
        let first = Criteria::new().limit(3);
        let rest = first.clone().after(query.actions(&first).unwrap().next.unwrap());
        assert_eq!([in_words(&query, &first), in_words(&query, &rest)].concat(), all);
    }
}

#[test]
fn an_action_with_no_end_is_shown_once_and_then_with_its_outcome() {
    let (mut sim, bench) = (managed::<TAG>(), Bench::new());
    sim.add(thing("a"));
    sim.apply(&thing("a").size(2));
    // A read, and then the update, whose reply is on its way.
    sim.step(Step::AdvanceCalls(2));
    bench.lead(&leaders_store(&sim, &bench)).send(sim.now()).unwrap();
    let updates: Criteria = serde_json::from_value(json!({"verb": "update"})).unwrap();
    let with_outcome = |outcome: &str| [format!("a update thing id-1 (edit): size 0 -> 2 {outcome}")];
    for query in [sim.query(), bench.query(), sim.query().with_archive(bench.archive())] {
        assert_eq!(in_words(&query, &updates), with_outcome("null"));
    }
    sim.advance(SECOND);
    assert_eq!(in_words(&sim.query().with_archive(bench.archive()), &updates), with_outcome(r#""done""#));
}

#[test]
fn the_plugin_and_the_route_list_them_and_refuse_a_filter_that_means_nothing() {
    let (sim, bench) = (busy_night(), Bench::new());
    bench.lead(&leaders_store(&sim, &bench)).send(sim.now()).unwrap();
    let server = Server::new(sim.query(), None);
    let actions = |arguments: &str| rearm(&format!("actions {arguments} --server {}", server.url), "");
    let window = "--since 2030-01-01 --until 2030-01-02";
    insta::assert_snapshot!(actions(window).ok());
    let drift = format!("things --trigger Drift -n shop -o json {window}");
    let from_route: Value = server.get("/api/v1/actions?trigger=drift").1.parse().unwrap();
    assert_eq!(actions(&drift).json()["items"], from_route["items"]);
    assert_eq!(from_route["items"][0]["action"]["fields"], json!([{"path": "size", "old": "9", "new": "0"}]));
    assert_has!(
        bench.rearm(&format!("actions --limit 1 {window}")).ok(),
        "size 9 -> 0",
        "These are the newest 1"
    );
    assert_has!(actions(&format!("--verb delete {window}")).ok(), "No such actions");

    assert_eq!(actions("--verb mend").code, 2);
    assert_has!(actions("thing/a").refused(2), "use `history`");
    assert_eq!(server.get("/api/v1/actions?trigger=whim").0, 400);
}

#[test]
fn why_gives_the_outside_id_when_it_was_made_and_the_last_change_after_a_lost_disk_too() {
    let mut sim = busy_night();
    sim.then(Step::LoseDisk);
    let server = Server::new(sim.query(), None);
    let why = rearm(&format!("why thing/b -n shop --server {}", server.url), "").ok();
    assert_has!(why, "Outside id", "id-2", "Made", "Last change", "update thing id-2 (drift): size 9 -> 0");
}
