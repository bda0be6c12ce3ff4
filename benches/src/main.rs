//! Each benchmark beside its peer, in one run. `testbed/run bench [NAME...]` runs them, and
//! docs/benchmarks.md gives the method and the figures.

mod archive;
mod fleet;
mod kit;
mod managed;
mod measure;
mod on_call;
mod operators;
mod readers;
mod recovery;
mod running;
mod server;
mod startup;

use anyhow::{Result, bail};

const ALL: [&str; 12] = [
    "startup", "large", "failover", "managed", "fleet", "storm", "churn", "readers", "recovery", "kit",
    "archive", "on-call",
];

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let runtime = tokio::runtime::Runtime::new()?;
    // What is measured for memory runs as a child, in one of these roles.
    match words[..] {
        ["--rearm"] => return runtime.block_on(operators::rearm()),
        ["--plain"] => return runtime.block_on(operators::plain()),
        ["--rearm-managed"] => return runtime.block_on(managed::rearm()),
        ["--plain-managed"] => return runtime.block_on(managed::plain()),
        ["--check"] => return kit::check(),
        _ => {}
    }
    if let Some(unknown) = words.iter().find(|word| !ALL.contains(word)) {
        bail!("there is no benchmark {unknown:?}: choose from {}", ALL.join(", "));
    }
    for name in ALL.into_iter().filter(|name| words.is_empty() || words.contains(name)) {
        println!("\n{name}");
        match name {
            "startup" => runtime.block_on(startup::plain()),
            "large" => runtime.block_on(startup::large()),
            "failover" => runtime.block_on(startup::failover()),
            "managed" => runtime.block_on(managed::run()),
            "fleet" => runtime.block_on(fleet::fleet()),
            "storm" => runtime.block_on(fleet::storm()),
            "churn" => runtime.block_on(fleet::churn()),
            "readers" => readers::run(),
            "archive" => archive::run(),
            "on-call" => runtime.block_on(on_call::run()),
            "kit" => kit::run(),
            _ => recovery::run(),
        }?;
    }
    Ok(())
}
