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

fn taken_by(command: &str) -> Vec<&'static str> {
    match command {
        "why" => [CLUSTER, OPERATOR, &["selector", "archive"]].concat(),
        "list" => [CLUSTER, OPERATOR, &["selector"]].concat(),
        "tree" => [CLUSTER, OPERATOR].concat(),
        "history" | "errors" | "outages" | "orphans" => [CLUSTER, OPERATOR, PAST].concat(),
        "retry" | "pause" | "resume" | "adopt" | "plan" | "approve" | "abandon" => {
            [CLUSTER, &["selector"]].concat()
        }
        "store" => vec!["store", "output"],
        "classify" => vec!["output"],
        _ => Vec::new(),
    }
}

pub fn command() -> Command {
    let root = Cli::command();
    let globals = Vec::from_iter(root.get_arguments().cloned());
    root.mut_subcommands(|command| {
        let taken = taken_by(command.get_name());
        // A command's own copy of a global flag stands in the place of the one from above.
        command.args(
            globals
                .iter()
                .filter(|flag| !taken.contains(&flag.get_id().as_str()))
                .map(|flag| flag.clone().hide(true)),
        )
    })
}
