//! The command line.

use std::{path::PathBuf, time::Duration};

use anyhow::{bail, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::Timestamp;
use kube_rearm::{Class, Period, State};

use crate::exit::Usage;

/// Why a resource is not Ready, and what to do about it.
#[derive(Parser)]
#[command(name = "kubectl-rearm", bin_name = "kubectl rearm", version, arg_required_else_help = true)]
#[command(
    after_help = "Exit codes: 0 done, 1 error, 2 bad usage, 3 not Ready (--wait, --exit-code), 4 operator not reached."
)]
pub struct Cli {
    #[command(flatten)]
    pub flags: Flags,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Flags {
    /// The namespace, if not the context's
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// Only objects that match this label selector
    #[arg(short = 'l', long, global = true, value_parser = selector)]
    pub selector: Option<String>,
    /// The output format; `wide` cuts nothing
    #[arg(short, long, global = true, ignore_case = true)]
    pub output: Option<Format>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// Read history from the operator at this URL, not through a port-forward
    #[arg(long, global = true, value_name = "URL", conflicts_with = "store")]
    pub server: Option<String>,
    /// Read history from a copy of the store in this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// The operator's token, if it has one. REARM_TOKEN goes only to --server, or to a pod in --operator-namespace
    #[arg(long, global = true, value_name = "TOKEN")]
    pub history_token: Option<String>,
    /// The operator's namespace. History is then read from no pod outside it
    #[arg(long, global = true, env = "REARM_OPERATOR_NAMESPACE", value_name = "NAMESPACE")]
    pub operator_namespace: Option<String>,
    /// How long to wait for each answer
    #[arg(long, global = true, default_value = "30s", value_parser = duration, value_name = "TIME")]
    pub request_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say why a resource is not Ready, and when it is tried next
    Why(Why),
    /// Show a resource's events
    History(Past),
    /// Show a resource's failures, by episode and incident
    Errors(Past),
    /// Show what is not Ready, grouped by cause
    List(List),
    /// Force an attempt now
    Retry(Retry),
    /// Stop attempts, cleanup too
    Pause(Targets),
    /// Let attempts run again
    Resume(Targets),
    /// Confirm that an inherited outside resource is this object's, or name one to take over
    Adopt(Adopt),
    /// Classify replies, given as JSON Lines of {status, headers, body}
    Classify {
        /// By default, standard input
        file: Option<PathBuf>,
    },
    /// Check, export, import or compact the store in --store DIR
    #[command(subcommand)]
    Store(StoreCommand),
    /// Print a completion script
    #[command(alias = "completions")]
    Completion {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Targets {
    /// KIND/NAME, KIND NAME, or KIND with -l
    #[arg(value_name = "KIND/NAME")]
    pub words: Vec<String>,
}

#[derive(Args)]
pub struct Why {
    #[command(flatten)]
    pub targets: Targets,
    /// Exit with 3 unless it is Ready
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(Args)]
pub struct Past {
    #[command(flatten)]
    pub targets: Targets,
    /// Only since this long ago (1h) or this time (2030-01-01T12:00:00Z)
    #[arg(long, value_parser = time, value_name = "TIME")]
    pub since: Option<Timestamp>,
    /// Only until this long ago or this time
    #[arg(long, value_parser = time, value_name = "TIME")]
    pub until: Option<Timestamp>,
    /// Only failures of this class
    #[arg(long)]
    pub class: Option<Class>,
    /// Only events that left it in this state
    #[arg(long)]
    pub state: Option<State>,
    /// An earlier holder of the name
    #[arg(long)]
    pub uid: Option<String>,
}

#[derive(Args)]
pub struct List {
    /// By default, every kind that has a lifecycle
    pub kind: Option<String>,
    /// Exit with 3 unless everything is Ready
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(Args)]
pub struct Retry {
    #[command(flatten)]
    pub targets: Targets,
    /// Everything with the root cause that `list` shows under this id
    #[arg(long, value_name = "ID", conflicts_with = "same_cause")]
    pub cause: Option<String>,
    /// Also everything that has the same root cause
    #[arg(long)]
    pub same_cause: bool,
    /// Wait for the attempt, and exit with 3 unless it ends Ready
    #[arg(long)]
    pub wait: bool,
    /// How long --wait waits
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "TIME")]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct Adopt {
    #[command(flatten)]
    pub targets: Targets,
    /// Everything that was inherited, of one KIND or of all
    #[arg(long, conflicts_with = "id")]
    pub all: bool,
    /// The outside id, for one object
    #[arg(long, value_parser = id)]
    pub id: Option<String>,
    /// Say what would be confirmed, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum StoreCommand {
    /// Check every event, on a copy
    Verify,
    /// Write every event as JSON Lines
    Export {
        /// By default, standard output
        file: Option<PathBuf>,
    },
    /// Make a new store from an export
    Import {
        /// By default, standard input
        file: Option<PathBuf>,
    },
    /// Rewrite a stopped operator's store into the least space
    Compact,
}

/// An unset shell variable must not pause or retry everything.
fn selector(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or("an empty selector would match everything")
}

fn id(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("an id cannot be empty")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(Period::duration)
        .ok_or("write a positive time with its unit, such as 30s or 1h30m")
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = duration(text).ok().and_then(|ago| Timestamp::now().checked_sub(ago).ok());
    ago.or(text.trim().parse().ok())
        .ok_or("write how long ago, such as 1h, or a time with its zone, such as 2030-01-01T12:00:00Z")
}

impl Targets {
    /// Each a kind, and perhaps a name.
    pub fn parse(&self) -> anyhow::Result<Vec<(&str, Option<&str>)>> {
        let words: Vec<_> = self.words.iter().map(|word| word.trim()).collect();
        let pairs: Vec<_> = match words.as_slice() {
            [] => bail!(Usage("name a resource, as KIND/NAME".into())),
            [kind] if !kind.contains('/') => vec![(*kind, None)],
            [kind, names @ ..] if !kind.contains('/') => {
                names.iter().map(|name| (*kind, Some(*name))).collect()
            }
            _ => words
                .iter()
                .map(|word| word.split_once('/').map_or(("", Some(*word)), |(k, n)| (k, Some(n))))
                .collect(),
        };
        let is_name = |text: &str| {
            text.starts_with(char::is_alphanumeric)
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
        };
        ensure!(
            pairs.iter().all(|(kind, name)| is_name(kind) && name.is_none_or(is_name)),
            Usage(format!("{:?} is not KIND/NAME", words.join(" ")))
        );
        Ok(pairs)
    }
}
