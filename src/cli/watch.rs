//! Showing something once, or with `-w` again whenever it changes.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::store::ResourceId;
use serde_json::Value;

use super::{
    args::{Flags, Format, Watch},
    exit::Exit,
    output::{describe, time},
    streams::{print, say, unless_reader_has_left},
};

/// The shortest pause between readings. A watch would need more rights than the first reading did.
const POLL: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(30);

/// The answer of one reading.
pub struct View {
    /// For `-o json` and `-o yaml`.
    pub data: Value,
    pub text: String,
    /// For `-o name`.
    pub ids: Vec<Arc<ResourceId>>,
    /// For `--exit-code`.
    pub is_ready: bool,
    /// A summary that differs when there is news, and not when only time has passed. It is never printed.
    pub gist: String,
}

/// Prints what `read` gives. With `-w` it goes on reading, and prints each change.
pub async fn show(
    flags: &Flags,
    mode: &Watch,
    read: impl AsyncFn() -> anyhow::Result<View>,
) -> anyhow::Result<Exit> {
    // The gist or the warning that was shown last. After a warning, even an unchanged view is shown again.
    let mut last_shown: Option<String> = None;
    loop {
        let began = Instant::now();
        match read().await {
            Ok(view) if last_shown.as_ref() == Some(&view.gist) => {}
            Ok(view) => {
                if last_shown.is_some() {
                    print_separator(flags)?;
                }
                let printed = flags.show_named(&view.data, view.ids.iter().map(|id| &**id), || view.text);
                if !mode.watch {
                    unless_reader_has_left(printed)?;
                    return Ok(if mode.exit_code && !view.is_ready { Exit::NotReady } else { Exit::Done });
                }
                printed?;
                last_shown = Some(view.gist);
            }
            // Only the first reading has to succeed.
            Err(error) if last_shown.is_none() => return Err(error),
            Err(error) => {
                let why = describe(&error);
                if last_shown.as_ref() != Some(&why) {
                    say!("warning: {why}");
                    last_shown = Some(why);
                }
            }
        }
        // A large fleet takes long to read, and so is read less often.
        tokio::time::sleep((10 * began.elapsed()).clamp(POLL, LONGEST_POLL)).await;
    }
}

fn print_separator(flags: &Flags) -> io::Result<()> {
    match flags.output {
        Some(Format::Yaml) => print("---\n"),
        None | Some(Format::Wide) => print(&format!("\n--- {}\n", time(jiff::Timestamp::now()))),
        Some(Format::Json | Format::Name) => Ok(()),
    }
}
