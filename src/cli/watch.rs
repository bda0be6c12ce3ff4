//! Showing something once, or with `-w` again whenever it changes.

use std::time::{Duration, Instant};

use crate::store::ResourceId;
use serde_json::Value;

use super::{
    args::{Flags, Format, Watch},
    exit::Exit,
    output::{describe, time},
    streams::{print, say, unless_reader_has_left},
};

/// Polling needs no right but the one that the first look needed.
const POLL: Duration = Duration::from_secs(1);

pub struct View {
    pub data: Value,
    pub text: String,
    pub ids: Vec<std::sync::Arc<ResourceId>>,
    pub is_ready: bool,
    /// It differs when there is news, and not when only time has passed.
    pub gist: String,
}

pub async fn show(
    flags: &Flags,
    mode: &Watch,
    look: impl AsyncFn() -> anyhow::Result<View>,
) -> anyhow::Result<Exit> {
    let mut last = None;
    loop {
        let began = Instant::now();
        match look().await {
            Ok(view) if last.as_ref() != Some(&view.gist) => {
                match flags.output {
                    _ if last.is_none() => {}
                    Some(Format::Yaml) => print("---\n")?,
                    None | Some(Format::Wide) => print(&format!("\n--- {}\n", time(jiff::Timestamp::now())))?,
                    _ => {}
                }
                let printed = flags.show_named(&view.data, view.ids.iter().map(|id| &**id), || view.text);
                if !mode.watch {
                    unless_reader_has_left(printed)?;
                    return Ok(if mode.exit_code && !view.is_ready { Exit::NotReady } else { Exit::Done });
                }
                printed?;
                last = Some(view.gist);
            }
            Ok(_) => {}
            Err(error) if last.is_none() => return Err(error),
            Err(error) => {
                let why = describe(&error);
                if last.replace(why.clone()).as_ref() != Some(&why) {
                    say!("warning: {why}");
                }
            }
        }
        // A large fleet is asked less often.
        tokio::time::sleep(POLL.max(10 * began.elapsed().min(Duration::from_secs(3)))).await;
    }
}
