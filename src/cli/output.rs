//! Text for a terminal. Whatever comes from a cluster or a store goes through [`safe`].

use std::{
    fmt::{Display, Write as _},
    io,
    time::Duration,
};

use crate::{
    Cause, Period, State,
    query::{Coverage, NextStep},
    store::ResourceId,
};
use anstyle::{AnsiColor, Style};
use comfy_table::{Table, presets};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    args::{Flags, Format},
    exit::Usage,
    streams::{aside, print},
};

const WIDTH: usize = 100;
const LABEL: usize = 16;
/// How many lines one message may take, unless the output is wide.
const LINES: usize = 5;

fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line, with escapes shown and not obeyed.
pub fn safe(text: impl Display) -> String {
    let line = text.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    line.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

pub fn describe(error: &anyhow::Error) -> String {
    let mut line = String::new();
    for link in error.chain().map(ToString::to_string) {
        if !line.contains(&link) {
            line += if line.is_empty() { "" } else { ": " };
            line += &link;
        }
    }
    safe(line)
}

/// JSON and YAML let some control characters through, and both read this escape in quotes.
pub fn escaped(data: &str) -> String {
    data.chars()
        .map(|c| if is_active(c) && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
        .collect()
}

impl Flags {
    pub fn is_wide(&self) -> bool {
        self.output == Some(Format::Wide)
    }

    /// Prints `data` as JSON or YAML if that was asked for, and otherwise `text`.
    pub fn show(&self, data: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        Ok(print(&match self.output {
            Some(Format::Json) => escaped(&serde_json::to_string_pretty(data)?) + "\n",
            Some(Format::Yaml) => escaped(&serde_saphyr::to_string(data)?),
            Some(Format::Name) => anyhow::bail!(Usage("this command has no names to print".into())),
            _ => text(),
        })?)
    }

    /// As [`show`](Self::show), for an answer about these resources.
    pub fn show_named<'a>(
        &self,
        data: &impl Serialize,
        ids: impl IntoIterator<Item = &'a ResourceId>,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        if self.output != Some(Format::Name) {
            return self.show(data, text);
        }
        let mut seen = std::collections::HashSet::new();
        let line = |id: &ResourceId| {
            let dot = if id.group.is_empty() { "" } else { "." };
            safe(format!("{}{dot}{}/{}", id.kind.to_lowercase(), id.group, id.name)) + "\n"
        };
        Ok(print(&ids.into_iter().filter(|id| seen.insert(*id)).map(line).collect::<String>())?)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.output, None | Some(Format::Wide))
    }

    /// Words that belong to an answer. They go beside one that a program reads.
    pub fn notice(&self, text: &str) -> io::Result<()> {
        if self.is_text() {
            return print(text);
        }
        aside(text);
        Ok(())
    }

    pub fn next_step(&self, out: &mut String, step: Option<&NextStep>) {
        if let Some(step) = step {
            self.field(out, "Next step", &step.advice);
            out.extend(step.command.iter().map(|command| {
                format!("{:LABEL$}{}\n", "", safe(format!("{command}{}", self.connection())))
            }));
            if let Some(runbook) = &step.runbook {
                self.field(out, "Runbook", runbook);
            }
        }
    }

    /// `text` after a label, wrapped under itself.
    pub fn field(&self, out: &mut String, label: &str, text: impl Display) {
        let text = safe(text);
        let options =
            textwrap::Options::new(WIDTH - LABEL).word_splitter(textwrap::WordSplitter::NoHyphenation);
        let mut lines = textwrap::wrap(&text, options.break_words(!self.is_wide()));
        if lines.len() > LINES && !self.is_wide() {
            lines.truncate(LINES);
            lines.push("… (-o wide shows it all)".into());
        }
        for (index, line) in lines.iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            writeln!(out, "{}{}{line}", bold(label), " ".repeat(LABEL.saturating_sub(label.len()))).ok();
        }
    }

    pub fn cause(&self, out: &mut String, label: &str, cause: &Cause) {
        self.field(out, label, format!("{}, {}", title(cause), sightings(cause)));
        self.field(out, "", &cause.message);
        if let Some(id) = &cause.request_id {
            self.field(out, "", format!("request id {id}"));
        }
    }

    /// For one cell of a table.
    pub fn brief(&self, text: impl Display, width: usize) -> String {
        let text = safe(text);
        match text.char_indices().nth(width) {
            Some((end, _)) if !self.is_wide() => format!("{}…", &text[..end]),
            _ => text,
        }
    }
}

pub fn title(cause: &Cause) -> String {
    let step = cause.step.as_ref().map(|step| format!(" in step {step}")).unwrap_or_default();
    safe(format!("{} {}{step}", cause.class, cause.code.as_deref().unwrap_or_default()))
}

fn sightings(cause: &Cause) -> String {
    match cause.count {
        1 => format!("once, at {}", time(cause.first_seen)),
        count => format!("{count} times since {}", time(cause.first_seen)),
    }
}

pub fn bold(text: &str) -> String {
    let style = Style::new().bold();
    if text.is_empty() { String::new() } else { format!("{style}{text}{style:#}") }
}

pub fn state(state: State) -> String {
    let colour = match state {
        State::Ready => AnsiColor::Green,
        State::TerminalFailed => AnsiColor::Red,
        State::RetryBackoff => AnsiColor::Yellow,
        State::AwaitingDependency => AnsiColor::Magenta,
        State::Pending | State::Provisioning => AnsiColor::Blue,
    };
    let style = colour.on_default().bold();
    format!("{style}{state}{style:#}")
}

pub fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

/// `in 3m20s` or `2h5m ago`.
pub fn relative(at: Timestamp) -> String {
    let now = Timestamp::now();
    if at > now { format!("in {}", length(now, at)) } else { format!("{} ago", length(at, now)) }
}

pub fn length(from: Timestamp, to: Timestamp) -> Period {
    let seconds = to.duration_since(from).unsigned_abs().as_secs().max(1);
    Period::every(Duration::from_secs(if seconds < 3600 { seconds } else { seconds / 60 * 60 }))
}

/// Wrapped, with nothing left that a terminal would act on.
pub fn paragraphs(text: &str) -> String {
    let options =
        textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    text.lines().map(|line| textwrap::fill(&safe(line), &options) + "\n").collect()
}

impl Flags {
    pub fn coverage(&self, coverage: &Coverage) -> String {
        let (mut coverage, shown) = (coverage.clone(), if self.is_wide() { usize::MAX } else { 10 });
        let more = coverage.gaps.drain(..coverage.gaps.len().saturating_sub(shown)).count();
        paragraphs(&coverage.to_string())
            + &if more > 0 {
                format!("And {more} earlier gaps: -o wide shows them.\n")
            } else {
                String::new()
            }
    }
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
