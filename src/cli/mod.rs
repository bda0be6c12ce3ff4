//! `kubectl rearm`: why a resource is not Ready, and what to do about it. It is no part of the library's API.
//!
//! Start with `run` below, which gives each command to its function, and then read `why`, a typical one.
//! A command goes through three steps:
//!
//! 1. `args` parses the command line, with `names` for `KIND/NAME` and `window` for times.
//! 2. The command reads objects through `cluster`, each as a `Found` with its checkpoint decoded. Or it
//!    reads history through `source`, from an operator, a store or an archive.
//! 3. It builds its answer as data and as text, and `output` prints the one that `-o` asks for.
//!
//! A command that changes an object passes the checks in `guard`, and only sets an annotation. The
//! operator does the rest.

#![warn(clippy::print_stdout, clippy::print_stderr)]

mod actions;
mod adopt;
mod annotate;
mod approve;
mod args;
mod classify;
mod cluster;
mod complete;
mod control;
mod exit;
mod found;
mod guard;
mod help;
mod history;
mod holder;
mod kinds;
mod list;
mod names;
mod orphans;
mod outages;
mod output;
mod page;
mod plan;
mod presence;
mod source;
mod store;
mod streams;
mod tree;
mod turns;
mod watch;
mod why;
mod window;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::FromArgMatches;
use exit::{Exit, Usage};
use streams::say;

/// The exit code for bad usage.
const BAD_USAGE: u8 = 2;

/// The whole program.
#[tokio::main]
pub async fn main() -> ExitCode {
    // A workspace can build rustls with two providers, and it then picks none.
    #[cfg(feature = "rustls-tls")]
    #[allow(deprecated, reason = "ring is what this feature stands for, and it builds without CMake")]
    rustls::crypto::ring::default_provider().install_default().ok();

    // `kubectl_complete-rearm` passes on a line that is half typed, which clap would refuse.
    let words = Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    if let [first, rest @ ..] = &words[..]
        && first == "__complete"
    {
        let printed = streams::print(&complete::offers(rest).await);
        return if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }

    let cli = match help::command().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) if error.to_string().starts_with("error: ") => {
            say!("{} (see --help)", output::safe(without_usage(&error.to_string())));
            return ExitCode::from(BAD_USAGE);
        }
        // clap returns help and the version as errors too.
        Err(help) => help.exit(),
    };
    match run(cli).await {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) if streams::reader_has_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            say!("error: {}", output::describe(&error));
            exit_code(&error)
        }
    }
}

/// clap's message, less the usage and the pointer to help that follow it.
fn without_usage(message: &str) -> &str {
    let before_usage = message.split("\nUsage:").next().unwrap_or_default();
    before_usage.split("\nFor more").next().unwrap_or_default()
}

fn exit_code(error: &anyhow::Error) -> ExitCode {
    if error.is::<Usage>() {
        ExitCode::from(BAD_USAGE)
    } else if error.is::<source::Unreached>() {
        ExitCode::from(Exit::Unreached as u8)
    } else {
        ExitCode::FAILURE
    }
}

async fn run(Cli { flags, command }: Cli) -> anyhow::Result<Exit> {
    match command {
        Command::Why(args) => why::run(&flags, &args).await,
        Command::History(args) => history::history(&flags, &args).await,
        Command::Errors(args) => history::errors(&flags, &args).await,
        Command::List(args) => list::run(&flags, &args).await,
        Command::Outages(args) => outages::run(&flags, &args).await,
        Command::Actions(args) => actions::run(&flags, &args).await,
        Command::Tree(names) => tree::run(&flags, &names).await,
        Command::Retry(args) => control::retry(&flags, &args).await,
        Command::Pause(change) => control::pause(&flags, &change, true).await,
        Command::Resume(change) => control::pause(&flags, &change, false).await,
        Command::Adopt(args) => adopt::run(&flags, &args).await,
        Command::Plan(selection) => plan::run(&flags, &selection.names).await,
        Command::Approve(args) => approve::approve(&flags, &args).await,
        Command::Abandon(change) => approve::abandon(&flags, &change).await,
        Command::Orphans(args) => orphans::run(&flags, &args).await,
        Command::Classify { file } => classify::run(&flags, file.as_deref()),
        Command::Store(command) => store::run(&flags, &command),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut help::command(), "kubectl-rearm", &mut script);
            streams::print(&String::from_utf8_lossy(&script))?;
            Ok(Exit::Done)
        }
    }
}
