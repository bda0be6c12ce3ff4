//! Which of the global flags each command takes. All are accepted anywhere, and help shows only these.

use clap::{Command, CommandFactory};

use super::args::Cli;

const CLUSTER: &[&str] = &[
    "namespace",
    "all_namespaces",
    "kubeconfig",
    "context",
    "as_user",
    "as_group",
    "request_timeout",
    "output",
];
const OPERATOR: &[&str] = &["server", "store", "history_token"];
const PAST: &[&str] = &["archive", "operator_namespace"];

/// The ids of the global flags that mean something to `command`.
fn taken_by(command: &str) -> Vec<&'static str> {
    match command {
        "why" => [CLUSTER, OPERATOR, &["selector", "archive"]].concat(),
        "list" => [CLUSTER, OPERATOR, &["selector"]].concat(),
        "tree" => [CLUSTER, OPERATOR].concat(),
        "history" | "errors" | "outages" | "actions" | "orphans" => [CLUSTER, OPERATOR, PAST].concat(),
        "retry" | "pause" | "resume" | "adopt" | "plan" | "approve" | "abandon" => {
            [CLUSTER, &["selector"]].concat()
        }
        "store" => vec!["store", "output"],
        "classify" => vec!["output"],
        _ => Vec::new(),
    }
}

/// The whole command line, with each command's unused global flags hidden.
pub fn command() -> Command {
    let root = Cli::command();
    let globals = Vec::from_iter(root.get_arguments().cloned());
    root.mut_subcommands(|command| {
        let taken = taken_by(command.get_name());
        let unused = globals.iter().filter(|flag| !taken.contains(&flag.get_id().as_str()));
        // A command's own copy of a global flag replaces the root's, so the copy can be hidden alone.
        command.args(unused.map(|flag| flag.clone().hide(true)))
    })
}
