//! Durable appends from many tasks, each of which waits for its own event before the next.

use std::{
    fs::File,
    io::Write,
    path::Path,
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::Result;
use kube_rearm::{lifecycle::Record, store::Store};
use tokio::{sync::oneshot, task::JoinSet};

use crate::{
    measure::{self, goal},
    scale::{events, id},
};

/// Each resource gets ten events, and then its task goes on to a new one.
const EVENTS: usize = 10;
const LENGTH: Duration = Duration::from_secs(3);

struct Row {
    uid: String,
    sequence: i64,
    done: oneshot::Sender<()>,
}

#[derive(Clone)]
enum Log {
    Ours(Store),
    Peer(mpsc::Sender<Row>),
}

/// Group commit, as the store does it: one thread takes all that waits, and syncs once.
fn peer(mut commit: impl FnMut(&[Row]) -> Result<()> + Send + 'static) -> Log {
    let (sender, receiver) = mpsc::channel::<Row>();
    std::thread::spawn(move || {
        while let Ok(first) = receiver.recv() {
            let batch: Vec<_> = [first].into_iter().chain(receiver.try_iter()).collect();
            commit(&batch)?;
            batch.into_iter().for_each(|row| _ = row.done.send(()));
        }
        anyhow::Ok(())
    });
    Log::Peer(sender)
}

/// The peers encode nothing. Their value has about the mean size of ours.
const VALUE: [u8; 64] = [7; 64];

fn sqlite(folder: &Path) -> Result<Log> {
    let mut db = rusqlite::Connection::open(folder.join("db"))?;
    db.execute_batch(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;
         CREATE TABLE events (uid TEXT, sequence INTEGER, value BLOB, PRIMARY KEY (uid, sequence)) WITHOUT ROWID",
    )?;
    Ok(peer(move |batch| {
        let transaction = db.transaction()?;
        for row in batch {
            let mut insert = transaction.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?;
            insert.execute((&row.uid, row.sequence, VALUE))?;
        }
        Ok(transaction.commit()?)
    }))
}

fn file(folder: &Path) -> Result<Log> {
    let mut file = File::create(folder.join("log"))?;
    Ok(peer(move |batch| {
        let rows = batch.iter().map(|row| [row.uid.as_bytes(), &row.sequence.to_be_bytes(), &VALUE].concat());
        file.write_all(&rows.flatten().collect::<Vec<_>>())?;
        Ok(file.sync_data()?)
    }))
}

async fn append_until(end: Instant, log: Log, records: Vec<Record>, first: u64) -> Result<usize> {
    let mut count = 0;
    for id in (first..).map(id) {
        for (sequence, record) in (1..).zip(records.chunks(1)) {
            if Instant::now() >= end {
                return Ok(count);
            }
            match &log {
                Log::Ours(store) => store.append(&id, record)?.durable().await?,
                Log::Peer(sender) => {
                    let (done, durable) = oneshot::channel();
                    sender.send(Row { uid: id.uid.clone(), sequence, done }).ok();
                    durable.await?;
                }
            }
            count += 1;
        }
    }
    Ok(count)
}

async fn rate(open: fn(&Path) -> Result<Log>, tasks: u64) -> Result<f64> {
    let folder = measure::folder()?;
    let (log, records, began) = (open(folder.path())?, events(EVENTS)?, Instant::now());
    let task = |task: u64| append_until(began + LENGTH, log.clone(), records.clone(), task << 32);
    let counts = (0..tasks).map(task).collect::<JoinSet<_>>().join_all().await;
    Ok(counts.into_iter().sum::<Result<usize>>()? as f64 / began.elapsed().as_secs_f64())
}

pub async fn run() -> Result<()> {
    let logs: [fn(&Path) -> Result<Log>; 3] = [|folder| Ok(Log::Ours(Store::open(folder)?)), sqlite, file];
    for tasks in [16, 256] {
        let mut best = [0.0_f64; 3];
        for _ in 0..measure::rounds(3)? {
            for (open, best) in logs.into_iter().zip(&mut best) {
                *best = best.max(rate(open, tasks).await?);
            }
        }
        let [ours, sqlite, file] = best;
        println!(
            "  {tasks} tasks, appends a second: kube-rearm {ours:.0}, SQLite {sqlite:.0}, file {file:.0}"
        );
        goal("times SQLite, for a goal of 1.5", ours / sqlite, ours >= 1.5 * sqlite);
        if tasks == 16 {
            goal("of the file, for a goal of 0.4", ours / file, ours >= 0.4 * file);
        }
    }
    Ok(())
}
