//! Text for a terminal. Whatever comes from a cluster or a store goes through [`safe`].

use std::{
    collections::HashSet,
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

/// The width of a line, in columns.
const WIDTH: usize = 100;
/// The width of a field's label.
const LABEL: usize = 16;
/// How many lines one message may take, unless the output is wide.
const LINES: usize = 5;
/// How many gaps in history are listed, unless the output is wide.
const GAPS: usize = 10;

/// Whether a terminal would act on `c`: a control character, or one that sets the direction of text.
fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with its control characters escaped.
pub fn safe(text: impl Display) -> String {
    let line = text.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    line.chars()
        .map(|c| if is_terminal_control(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// An error and its causes, on one line.
pub fn describe(error: &anyhow::Error) -> String {
    let mut line = String::new();
    for message in error.chain().map(ToString::to_string) {
        // Some errors repeat their cause in their own message.
        if line.contains(&message) {
            continue;
        }
        if !line.is_empty() {
            line += ": ";
        }
        line += &message;
    }
    safe(line)
}

/// JSON or YAML, with the control characters escaped that its writer lets through. Both formats read
/// `\uXXXX` in quotes.
pub fn escaped(data: &str) -> String {
    data.chars()
        .map(
            |c| {
                if is_terminal_control(c) && c != '\n' {
                    format!("\\u{:04x}", u32::from(c))
                } else {
                    c.into()
                }
            },
        )
        .collect()
}

impl Flags {
    pub fn is_wide(&self) -> bool {
        self.output == Some(Format::Wide)
    }

    /// How many items to show: `limit`, or all of them if the output is wide.
    pub fn limit_unless_wide(&self, limit: usize) -> usize {
        if self.is_wide() { usize::MAX } else { limit }
    }

    /// Prints `data` as JSON or YAML if that was asked for, and otherwise `text`.
    pub fn show(&self, data: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        let answer = match self.output {
            Some(Format::Json) => escaped(&serde_json::to_string_pretty(data)?) + "\n",
            Some(Format::Yaml) => escaped(&serde_saphyr::to_string(data)?),
            Some(Format::Name) => anyhow::bail!(Usage("this command has no names to print".into())),
            None | Some(Format::Wide) => text(),
        };
        Ok(print(&answer)?)
    }

    /// As [`show`](Self::show), for an answer about resources. `-o name` prints each of `ids` once.
    pub fn show_named<'a>(
        &self,
        data: &impl Serialize,
        ids: impl IntoIterator<Item = &'a ResourceId>,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        if self.output != Some(Format::Name) {
            return self.show(data, text);
        }
        let mut seen = HashSet::new();
        let line = |id: &ResourceId| {
            let dot = if id.group.is_empty() { "" } else { "." };
            safe(format!("{}{dot}{}/{}", id.kind.to_lowercase(), id.group, id.name)) + "\n"
        };
        Ok(print(&ids.into_iter().filter(|id| seen.insert(*id)).map(line).collect::<String>())?)
    }

    /// Whether the output is for people, and not for a program.
    pub fn is_text(&self) -> bool {
        matches!(self.output, None | Some(Format::Wide))
    }

    /// Prints words that belong to an answer. They go to standard error if a program reads the output.
    pub fn notice(&self, text: &str) -> io::Result<()> {
        if self.is_text() {
            return print(text);
        }
        aside(text);
        Ok(())
    }

    /// Appends the advice, command and runbook of `step`, if there is one.
    pub fn next_step(&self, out: &mut String, step: Option<&NextStep>) {
        let Some(step) = step else { return };
        self.field(out, "Next step", &step.advice);
        for command in step.command.iter().chain(&step.more_commands) {
            // A field would be wrapped, and a command must stay on one line to be pasted.
            let command = safe(format!("{command}{}", self.connection()));
            writeln!(out, "{:LABEL$}{command}", "").ok();
        }
        if let Some(runbook) = &step.runbook {
            self.field(out, "Runbook", runbook);
        }
    }

    /// Appends `text` after a label, wrapped under itself.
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
            // A width in the format string would count the escapes of the bold label.
            let padding = " ".repeat(LABEL.saturating_sub(label.len()));
            writeln!(out, "{}{padding}{line}", bold(label)).ok();
        }
    }

    /// Appends a cause in full: its title, its message and its request id.
    pub fn cause(&self, out: &mut String, label: &str, cause: &Cause) {
        self.field(out, label, format!("{}, {}", title(cause), occurrences(cause)));
        self.field(out, "", &cause.message);
        if let Some(id) = &cause.request_id {
            self.field(out, "", format!("request id {id}"));
        }
    }

    /// `text` made safe, and cut to `width` characters unless the output is wide.
    pub fn brief(&self, text: impl Display, width: usize) -> String {
        let text = safe(text);
        match text.char_indices().nth(width) {
            Some((end, _)) if !self.is_wide() => format!("{}…", &text[..end]),
            _ => text,
        }
    }

    /// The span that an answer covers, with the latest gaps in it.
    pub fn coverage(&self, coverage: &Coverage) -> String {
        let left_out = coverage.gaps.len().saturating_sub(self.limit_unless_wide(GAPS));
        let mut shown = coverage.clone();
        shown.gaps.drain(..left_out);
        let mut out = paragraphs(&shown.to_string());
        if left_out > 0 {
            writeln!(out, "And {left_out} earlier gaps: -o wide shows them.").ok();
        }
        out
    }
}

/// ` in scope NAME`, or nothing for the empty scope.
pub fn in_scope(scope: &str) -> String {
    if scope.is_empty() { String::new() } else { format!(" in scope {}", safe(scope)) }
}

/// A cause's class, code and step.
pub fn title(cause: &Cause) -> String {
    let step = cause.step.as_ref().map(|step| format!(" in step {step}")).unwrap_or_default();
    safe(format!("{} {}{step}", cause.class, cause.code.as_deref().unwrap_or_default()))
}

fn occurrences(cause: &Cause) -> String {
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

/// The time between the two, which is at least a second. From an hour up it is in whole minutes.
pub fn length(from: Timestamp, to: Timestamp) -> Period {
    let seconds = to.duration_since(from).unsigned_abs().as_secs().max(1);
    Period::every(Duration::from_secs(if seconds < 3600 { seconds } else { seconds / 60 * 60 }))
}

/// Each line of `text`, made safe and wrapped.
pub fn paragraphs(text: &str) -> String {
    let options =
        textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    text.lines().map(|line| textwrap::fill(&safe(line), &options) + "\n").collect()
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
