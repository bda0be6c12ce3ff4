//! A whole operator with an archive over 10,000 objects: what archiving costs it, and how soon a person
//! gets an answer.

use std::{collections::BTreeMap, process::Command, time::Duration};

use anyhow::Result;
use kube_rearm::{
    archive::Archive,
    query::{Criteria, Query},
};

use crate::{
    measure::{self, Spread},
    operators::WidgetSpec,
    running::{Program, Running},
    server::Server,
};

const COUNT: usize = 10_000;

/// In clock ticks, by thread. Some of them end, so it is read again and again.
fn note_archive_threads(pid: u32, threads: &mut BTreeMap<i32, u64>) -> Result<()> {
    let stats = procfs::process::Process::new(pid.cast_signed())?
        .tasks()?
        .flatten()
        .filter_map(|task| task.stat().ok());
    threads.extend(
        stats
            .filter(|stat| ["rearm-archive", "rearm-bucket"].contains(&&*stat.comm))
            .map(|stat| (stat.pid, stat.utime + stat.stime)),
    );
    Ok(())
}

/// An operator that has brought every object to Ready or to its failure, and has archived all of that.
struct Archiving {
    server: Server,
    address: String,
    /// The percentage of its CPU that went to archiving.
    share: f64,
    _running: Running,
    _folder: tempfile::TempDir,
}

async fn archive_all() -> Result<Archiving> {
    let server =
        Server::with(COUNT, |number| WidgetSpec { fails: number % 10 == 1, ..WidgetSpec::default() }).await?;
    let (folder, address) =
        (measure::folder()?, std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string());
    let url = format!("file://{}/archive", folder.path().display());
    let settings = [("REARM_ARCHIVE", &*url), ("REARM_LISTEN", &*address)];
    let all_ready = server.until_ready_is("True", COUNT / 10 * 9).await?;
    let running = Running::with(Program::Rearm, &server, &folder.path().join("store"), &settings)?;
    all_ready.await?;
    let (ready, query, mut threads) =
        (kube_rearm::jiff::Timestamp::now(), Query::from_archive(Archive::open(&url)?), BTreeMap::new());
    while query.outages(&Criteria::new())?.coverage.until < Some(ready) {
        tokio::time::sleep(Duration::from_secs(3)).await;
        note_archive_threads(running.pid()?, &mut threads)?;
    }
    let (own, all) = (
        threads.values().sum::<u64>() as f64 / procfs::ticks_per_second() as f64,
        measure::cpu_time(running.pid()?)?,
    );
    println!("  {own:.2} s of {all:.1?} of CPU went to archiving");
    let share = 100.0 * own / all.as_secs_f64();
    Ok(Archiving { server, address, share, _running: running, _folder: folder })
}

pub async fn run() -> Result<()> {
    let plugin = measure::plugin()?;
    let mut shares = Vec::new();
    for _ in 1..measure::rounds(7)? {
        shares.push(archive_all().await?.share);
    }
    // The last one stays, to be asked.
    let Archiving { server, address, share, .. } = &archive_all().await?;
    shares.push(*share);
    Spread::of(shares).goal("% of the operator's CPU for archiving", 5.0);

    let page = measure::command(Command::new("curl").args(["-s", address]), "1000 failing")?;
    page.goal("s for the front page", 1.0);
    let mut list = Command::new(plugin);
    let from_cluster =
        measure::command(list.env("KUBECONFIG", &server.kubeconfig).arg("list"), "1000 failing")?;
    from_cluster.goal("s for `list`", 1.0);
    let from_operator = measure::command(list.args(["--server", address]), "1000 failing")?;
    from_operator.goal("s for `list --server`", 1.0);
    let raw = ["get", "--raw", "/apis/bench.kube-rearm.io/v1/widgets"];
    println!(
        "  {} s for kubectl to fetch the same objects",
        measure::command(
            Command::new("kubectl").env("KUBECONFIG", &server.kubeconfig).args(raw),
            "WidgetList"
        )?
    );
    Ok(())
}
