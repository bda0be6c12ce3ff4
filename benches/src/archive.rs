//! Questions to an archive of a month.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use kube_rearm::{
    Class, Failure, Policy,
    archive::{Archive, Archiver},
    jiff::Timestamp,
    lifecycle::{Input, Lifecycle, Outcome, Record},
    query::{Criteria, Query},
    store::{ResourceId, Store},
};
use serde_json::json;

use crate::measure::{self, Spread};

const RESOURCES: usize = 10_000;
const SEND: Duration = Duration::from_secs(45);
const SENDS_A_DAY: usize = 1920;
/// It ends just before its last part would be indexed, which is the most that a question reads.
const SENDS: usize = 30 * SENDS_A_DAY + 500;
const HOUR: Duration = Duration::from_secs(3600);

/// Adds the two events of an action, which only the engine can otherwise make.
fn update(life: &mut Lifecycle, records: &mut Vec<Record>, now: Timestamp) -> Result<()> {
    let fields = json!([{"path": "mtu", "old": "1400", "new": "1300"}]);
    let action =
        json!({"verb": "update", "target": "widget", "id": "w-1", "trigger": "edit", "fields": fields});
    let started = json!({"type": "ActionStarted", "number": 1, "action": action});
    let ended = json!({"type": "ActionEnded", "number": 1, "action": action, "outcome": "done"});
    for event in [started, ended] {
        let sequence = records.last().context("no attempt has begun")?.sequence + 1;
        let record = serde_json::from_value(json!({"sequence": sequence, "at": now, "event": event}))?;
        life.apply(&record)?;
        records.push(record);
    }
    Ok(())
}

fn attempt(store: &Store, number: usize, is_edit: bool, outcome: Outcome, now: Timestamp) -> Result<()> {
    let id =
        ResourceId::new("bench", "Widget", Some("default"), &format!("w{number}"), &format!("{number:036}"));
    let (mut life, mut records) = ((*store.lifecycle(&id.uid).unwrap_or_default()).clone(), Vec::new());
    let first =
        if is_edit { Input::Generation(life.generation() + 1) } else { Input::Retry(now.to_string()) };
    for input in [first, Input::Start, Input::Finish(life.attempts() + 1, outcome)] {
        if is_edit && matches!(input, Input::Finish(..)) {
            update(&mut life, &mut records, now)?;
        }
        records.extend(life.step(input, &Policy::default(), now, 0)?);
    }
    Ok(store.append(&id, &records).map(drop)?)
}

/// Edits all day, and each night an hour in which a quota fails 400 resources. Gives the end.
fn fill(store: &Store, archive: &Archive) -> Result<Timestamp> {
    // It ends about now, since the page and the plugin count back from the present.
    let mut now = Timestamp::now() - SEND * SENDS as u32;
    let mut random = fastrand::Rng::with_seed(0);
    let (mut archiver, mut events) = (Archiver::new(archive, store, "bench"), 0);
    archiver.lead(now);
    (0..RESOURCES).try_for_each(|number| attempt(store, number, true, Outcome::ready(), now))?;
    for send in 0..SENDS {
        now += SEND;
        let (struck, step) = (send / SENDS_A_DAY % 25 * 400, (send % SENDS_A_DAY).wrapping_sub(160));
        for number in (struck..struck + 400).filter(|number| step < 88 && number % 8 == step % 8) {
            let quota = Failure::new(Class::Quota, "the quota is used up")
                .with_request_id(format!("req-{:032x}", random.u128(..)));
            attempt(
                store,
                number,
                false,
                if step < 80 { Outcome::failed(&quota, now) } else { Outcome::ready() },
                now,
            )?;
        }
        for _ in 0..3 + usize::from(send % 2 == 0) {
            attempt(
                store,
                (struck + 400 + random.usize(..RESOURCES - 400)) % RESOURCES,
                true,
                Outcome::ready(),
                now,
            )?;
        }
        events += archiver.send(now)?;
    }
    println!("  {events} events of {RESOURCES} resources");
    ensure!(events >= 1_000_000);
    Ok(now)
}

/// Each with a new client, which has nothing in its cache.
fn time(what: &str, query: &dyn Fn() -> Result<Query>, ask: impl Fn(&Query) -> Result<usize>) -> Result<()> {
    let (mut times, mut found) = (Vec::new(), 0);
    for _ in 0..measure::rounds(7)? {
        let began = Instant::now();
        found = ask(&query()?)?;
        times.push(began.elapsed().as_secs_f64());
    }
    ensure!(found > 0, "{what} found nothing");
    Spread::of(times).goal(&format!("s for {what} ({found} found)"), 1.0);
    Ok(())
}

pub fn run() -> Result<()> {
    let folder = measure::folder()?;
    let (store, url) =
        (Store::open(folder.path().join("store"))?, format!("file://{}/archive", folder.path().display()));
    let end = fill(&store, &Archive::open(&url)?)?;
    let outages = |query: &Query, criteria| Ok(query.outages(&criteria)?.items.len());
    let alone = || Ok(Query::from_archive(Archive::open(&url)?));
    let merged = || Ok(Query::new(store.clone()).with_archive(Archive::open(&url)?));
    for (source, query) in
        [("the archive", &alone as &dyn Fn() -> Result<Query>), ("it and the store", &merged)]
    {
        println!("  from {source}:");
        time("last night's outages", query, |query| outages(query, Criteria::new().since(end - 8 * HOUR)))?;
        time("last night's actions", query, |query| {
            Ok(query.actions(&Criteria::new().since(end - 8 * HOUR))?.items.len())
        })?;
        time("a resource's history, by name", query, |query| {
            let found = query
                .resources(&Criteria::new().name("w4242").with_deleted())
                .items
                .pop()
                .context("no resource")?;
            Ok(query
                .history(&found.id.uid, &Criteria::new().limit(1000))?
                .context("no history")?
                .entries
                .len())
        })?;
    }
    time_what_people_use(merged()?, &url)
}

fn time_what_people_use(query: Query, archive: &str) -> Result<()> {
    let plugin = measure::plugin()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?.to_string();
    runtime.spawn(axum::serve(listener, query.router(None)).into_future());
    let page = measure::command(Command::new("curl").args(["-s", &address]), "1400")?;
    page.goal("s for the front page", 1.0);
    for [flag, source] in [["--server", &address], ["--archive", archive]] {
        let time = measure::command(
            Command::new(&plugin).args(["actions", "--since", "8h", flag, source]),
            "mtu 1400",
        )?;
        time.goal(&format!("s for `actions --since 8h {flag}`"), 1.0);
    }
    Ok(())
}
