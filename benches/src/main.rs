//! Each benchmark beside its peer, in one run. `testbed/run bench [NAME...]` runs them, and
//! docs/benchmarks.md gives the method and the figures.

mod appends;
mod archive;
mod compaction;
mod fleet;
mod kit;
mod latency;
mod measure;
mod on_call;
mod operators;
mod readers;
mod recovery;
mod running;
mod scale;
mod server;
mod startup;

use anyhow::{Result, bail};

const ALL: [&str; 16] = [
    "startup",
    "large",
    "kopf",
    "fleet",
    "storm",
    "churn",
    "compaction",
    "dependency",
    "edit",
    "appends",
    "scale",
    "readers",
    "recovery",
    "kit",
    "archive",
    "on-call",
];

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let runtime = tokio::runtime::Runtime::new()?;
    // What is measured for memory runs as a child, in one of these roles.
    match words[..] {
        ["--rearm"] => return runtime.block_on(operators::rearm()),
        ["--plain"] => return runtime.block_on(operators::plain(None)),
        ["--floor", status] => return runtime.block_on(operators::plain(Some(status.parse()?))),
        ["--fill", folder, count] => return runtime.block_on(scale::fill(folder, count.parse()?)),
        ["--reopen", folder, count] => return scale::reopen(folder, count.parse()?),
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
            "kopf" => runtime.block_on(startup::kopf()),
            "fleet" => runtime.block_on(fleet::fleet()),
            "storm" => runtime.block_on(fleet::storm()),
            "churn" => runtime.block_on(fleet::churn()),
            "compaction" => runtime.block_on(compaction::run()),
            "dependency" => runtime.block_on(latency::dependency()),
            "edit" => runtime.block_on(latency::edit()),
            "appends" => runtime.block_on(appends::run()),
            "readers" => readers::run(),
            "archive" => archive::run(),
            "on-call" => runtime.block_on(on_call::run()),
            "kit" => kit::run(),
            "scale" => scale::run(),
            _ => recovery::run(),
        }?;
    }
    Ok(())
}
