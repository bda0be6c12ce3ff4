//! The readers of replies: a fuzz run, and their time on hostile input of two sizes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube_rearm::{
    Failure, Operation,
    http::{HeaderMap, HeaderValue, StatusCode},
};

use crate::measure::{Spread, rounds};

const SEEDS: &[&str] = &[
    r#"{"error":{"code":"Outer","details":[{"code":"Conflict","message":"{\"code\":\"In\u00e9\",\"message\":\"retry in 5s\"}"}]}}"#,
    r#"{"errors":[{"field":"a","reason":"can't be blank","extensions":{"code":1004}}],"message":{"name":["is taken"]}}"#,
    r#"{"status":"DONE","done":true,"properties":{"provisioningState":"Failed"},"error":{"code":8,"retryDelay":"1.5s"}}"#,
    "<?xml version=\"1.0\"?><Response><Error><Code>A.B</Code><Message>wait 60 seconds &amp; é</Message></Error></Response>",
    "<html><title>x</title><body><h1>502</h1></body></html>",
    "rpc error: code = Unavailable desc = ERROR 1213 (40001): retry after 2030-01-01 00:00:00 UTC (SQLSTATE 40P01)",
    "\"burst\";r=0;t=60, limit=1, remaining=0, reset=1893456060",
];
/// Each is repeated to fill a body.
const HOSTILE: &[&str] = &[
    "[",
    "{\"error\":",
    "{\"a\":[0],",
    "{",
    "<a>",
    "<a b=\"c\" ",
    "\\",
    "\"",
    "quota limit ",
    "retry in 1m",
    "code = ",
    "é\u{a0}",
];
const HEADERS: &[&str] =
    &["retry-after", "ratelimit", "x-ratelimit-reset", "date", "location", "x-amzn-errortype"];

fn read(status: StatusCode, headers: &HeaderMap, body: &[u8]) {
    Failure::from_reply(status, headers, body);
    Failure::from_text(String::from_utf8_lossy(body));
    drop((
        Operation::from_azure_reply(status, headers, body),
        Operation::from_google_reply(status, headers, body),
    ));
}

fn mutant(random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = SEEDS[random.usize(..SEEDS.len())].as_bytes().to_vec();
    for _ in 0..random.usize(1..6) {
        let (at, other) = (random.usize(..=bytes.len()), SEEDS[random.usize(..SEEDS.len())].as_bytes());
        let (end, from) = (bytes.len().min(at + random.usize(..8)), random.usize(..other.len()));
        match random.u8(..4) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, random.u8(..)),
            2 => drop(bytes.splice(at..end, other[from..].iter().copied().take(random.usize(..40)))),
            _ => drop(bytes.splice(at..end, random.u128(..).to_string().bytes().take(random.usize(..30)))),
        }
    }
    bytes
}

fn time(unit: &str, size: usize) -> Duration {
    let body = unit.repeat(size / unit.len());
    let once = |_| {
        let began = Instant::now();
        read(StatusCode::BAD_REQUEST, &HeaderMap::new(), body.as_bytes());
        began.elapsed()
    };
    (0..5).map(once).min().unwrap_or_default()
}

/// A panic ends the run, and `FUZZ` is the number of inputs.
pub fn run() -> Result<()> {
    let inputs = std::env::var("FUZZ").map_or(Ok(200_000), |text| text.trim().parse().context("FUZZ"))?;
    for seed in 0..inputs {
        let (mut random, mut headers) = (fastrand::Rng::with_seed(seed), HeaderMap::new());
        if let Ok(value) = HeaderValue::from_bytes(&mutant(&mut random)) {
            headers.insert(HEADERS[random.usize(..HEADERS.len())], value);
        }
        let status = [200, 202, 400, 409, 429, 500][random.usize(..6)].try_into()?;
        read(status, &headers, &mutant(&mut random));
    }
    println!("  {inputs} inputs, and no panic");
    let (mut slowest, mut growths) = (Vec::new(), Vec::new());
    for _ in 0..rounds(7)? {
        let times = Vec::from_iter(HOSTILE.iter().map(|unit| (time(unit, 128 << 10), time(unit, 2 << 20))));
        slowest.push(times.iter().map(|(_, large)| large.as_secs_f64()).fold(0.0, f64::max));
        growths.push(times.iter().map(|(small, large)| large.div_duration_f64(*small)).fold(0.0, f64::max));
    }
    println!("  {} s for 2 MiB, at worst", Spread::of(slowest));
    Spread::of(growths).goal("times the time at worst for 16 times the size", 20.0);
    Ok(())
}
