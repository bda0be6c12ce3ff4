//! The command line. clap prints the doc comments of these types and their fields as help.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use crate::{
    Class, Period, State,
    plan::{Trigger, Verb},
};
use clap::{Args, Parser, Subcommand, ValueEnum};

use super::{names::Names, window::Window};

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
    /// The user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to act as, with --as. It may be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// Read history from the operator at this URL, not through a port-forward
    #[arg(long, global = true, value_name = "URL", conflicts_with_all = ["store", "archive"])]
    pub server: Option<String>,
    /// Read history from a copy of the store in this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// Read history from the archive at this s3://, gs://, az:// or file:// URL, with no cluster
    #[arg(long, global = true, value_name = "URL")]
    pub archive: Option<String>,
    /// The operator's token, if it has one. REARM_TOKEN goes only to --server, or to a pod in --operator-namespace
    #[arg(long, global = true, value_name = "TOKEN")]
    pub history_token: Option<String>,
    /// The operator's namespace. History is then read from no pod outside it
    #[arg(long, global = true, env = "REARM_OPERATOR_NAMESPACE", value_name = "NAMESPACE")]
    pub operator_namespace: Option<String>,
    /// How long to wait for each answer; 0 waits for ever
    #[arg(long, global = true, default_value = "30s", value_parser = request_timeout, value_name = "TIME")]
    pub request_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
    Name,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say why a resource is not Ready, and when it is tried next
    Why(Why),
    /// Show a resource's events
    History(Past),
    /// Show a resource's failures, by episode and incident
    Errors(Past),
    /// Show what is not Ready, paused or being deleted, grouped by cause
    List(List),
    /// Show what went wrong across the fleet, and when. It looks in every namespace unless given one
    Outages(Outages),
    /// Show what the operator has created, changed and deleted. It looks in every namespace unless given one
    Actions(Actions),
    /// Show what a resource needs, and what needs it
    Tree(Names),
    /// Force an attempt now
    Retry(Retry),
    /// Stop attempts, cleanup too
    Pause(Change),
    /// Let attempts run again
    Resume(Change),
    /// Confirm that an inherited outside resource is this object's, or name one to take over
    Adopt(Adopt),
    /// Show the actions that wait, and why. It looks at every kind unless given one
    Plan(Targets),
    /// Let the actions that wait run
    Approve(Approve),
    /// Let a deleted object go, and keep its resource
    Abandon(Change),
    /// Show the resources whose objects have gone without them. It looks in every namespace unless given one
    Orphans(Orphans),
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
    #[command(flatten)]
    pub names: Names,
    /// Every one of KIND. For adopt and approve, all that wait for it, of any kind if none is given
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Watch {
    /// Show it again whenever it changes
    #[arg(short, long, conflicts_with = "exit_code")]
    pub watch: bool,
    /// Exit with 3 unless all of it is Ready
    #[arg(long)]
    pub exit_code: bool,
}

#[derive(Args)]
pub struct Why {
    #[command(flatten)]
    pub targets: Targets,
    #[command(flatten)]
    pub mode: Watch,
}

#[derive(Args)]
pub struct Past {
    #[command(flatten)]
    pub names: Names,
    #[command(flatten)]
    pub window: Window,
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
    /// KIND or KIND,KIND. By default, every kind that has a lifecycle
    pub kind: Option<String>,
    #[command(flatten)]
    pub mode: Watch,
}

#[derive(Args)]
pub struct Outages {
    /// Only resources of this kind
    pub kind: Option<String>,
    #[command(flatten)]
    pub window: Window,
    /// Only causes of this class
    #[arg(long)]
    pub class: Option<Class>,
    /// Only the cause with this id
    #[arg(long, value_name = "ID")]
    pub cause: Option<String>,
}

#[derive(Args)]
pub struct Actions {
    /// Only those of KIND, or of KIND,KIND
    pub kind: Option<String>,
    #[command(flatten)]
    pub window: Window,
    /// Only create, update or delete
    #[arg(long)]
    pub verb: Option<Verb>,
    /// Only those for an edit, drift, a dependency, a release or a deletion
    #[arg(long)]
    pub trigger: Option<Trigger>,
    /// Only those with this text in their object's name, their outside id or a field's name
    #[arg(long, value_name = "TEXT")]
    pub search: Option<String>,
    /// How many of the newest are shown
    #[arg(long, default_value = "100", value_name = "COUNT")]
    pub limit: NonZeroUsize,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    #[value(alias = "false")]
    None,
    #[value(alias = "true")]
    Client,
    Server,
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    pub targets: Targets,
    /// Say what would be done, and change nothing. With `server`, the API server checks it too
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "none", default_missing_value = "client", ignore_case = true)]
    pub dry_run: DryRun,
    /// Do it even where no operator seems to manage the kind
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Retry {
    #[command(flatten)]
    pub change: Change,
    /// Everything with the root cause that `list` shows under this id
    #[arg(long, value_name = "ID", conflicts_with = "same_cause")]
    pub cause: Option<String>,
    /// Also everything in its namespace and scope that fails as it does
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
    pub change: Change,
    /// The outside id, for one object
    #[arg(long, value_parser = id, conflicts_with = "all")]
    pub id: Option<String>,
}

#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    pub change: Change,
    /// Do not ask before approving several deletions
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Orphans {
    /// Only those of KIND, or of KIND,KIND
    pub kind: Option<String>,
    #[command(flatten)]
    pub window: Window,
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

impl Flags {
    /// The namespace that `-n` gives, unless `-A` overrules it. The context's namespace is not considered.
    pub fn given_namespace(&self) -> Option<String> {
        if self.all_namespaces {
            return None;
        }
        self.namespace.as_ref().map(|name| name.trim().to_lowercase())
    }
}

impl Targets {
    /// Whether `-l` or `--all` selects the objects, in the place of names.
    pub fn is_selection(&self, flags: &Flags) -> bool {
        self.all || flags.selector.is_some()
    }
}

impl Change {
    pub fn is_dry_run(&self) -> bool {
        self.dry_run != DryRun::None
    }

    /// What a report adds to say that nothing was changed.
    pub fn dry_run_suffix(&self) -> &'static str {
        if self.is_dry_run() { " (dry run)" } else { "" }
    }
}

/// Refuses an empty selector, so that an unset shell variable does not pause or retry everything.
fn selector(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("an empty selector would match everything"),
        selector => Ok(selector.into()),
    }
}

fn id(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("an id cannot be empty"),
        id => Ok(id.into()),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(Period::duration)
        .ok_or("write a positive time with its unit, such as 30s or 1h30m")
}

/// Reads `--request-timeout` as kubectl does: a bare number is in seconds, and zero means no limit.
fn request_timeout(text: &str) -> Result<Duration, &'static str> {
    const FOR_EVER: Duration = Duration::from_secs(365 * 86_400);
    match text.trim().to_lowercase().as_str() {
        "0" | "0s" | "0m" | "0h" => Ok(FOR_EVER),
        text => duration(text).or_else(|_| duration(&format!("{text}s"))),
    }
}
