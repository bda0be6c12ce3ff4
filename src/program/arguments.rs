//! An operator's command line.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgGroup, Command};

use super::Settings;

/// What to print in the place of running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Help,
    Crd,
    Rbac,
    Manifests,
    HelmValues,
}

const MODES: [(&str, Mode, &str); 5] = [
    ("crd", Mode::Crd, "Print the CRDs"),
    ("rbac", Mode::Rbac, "Print the ServiceAccount, the roles and their bindings"),
    ("manifests", Mode::Manifests, "Print all that runs the operator, for kubectl apply"),
    ("helm-values", Mode::HelmValues, "Print the values for kube-rearm's Helm chart"),
    ("help", Mode::Help, "Print this"),
];

pub(super) struct Arguments {
    /// None to run the operator.
    pub mode: Option<Mode>,
    pub name: &'static str,
    pub namespace: String,
    pub image: String,
    /// What `--set` has given.
    pub settings: BTreeMap<String, String>,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let is_variable = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match text.split_once('=') {
        Some((name, value)) if is_variable(name.trim()) => Ok((name.trim().into(), value.trim().into())),
        _ => Err("write NAME=VALUE, where NAME is an environment variable"),
    }
}

fn command(name: &'static str) -> Command {
    let flags = MODES.map(|(flag, mode, help)| {
        Arg::new(flag)
            .long(flag)
            .short((mode == Mode::Help).then_some('h'))
            .action(ArgAction::SetTrue)
            .help(help)
    });
    // Without a flag that prints they would be ignored, and `--namespace` would seem to limit what is managed.
    let option = |name: &'static str| Arg::new(name).long(name).requires("print");
    Command::new(name)
        .about("With no argument, it runs the operator on the current kubeconfig, or in its pod.")
        // The help lists the author's settings, which are known only once the operator has been built.
        .disable_help_flag(true)
        .args(flags)
        .group(ArgGroup::new("print").args(MODES.map(|(flag, ..)| flag)))
        .arg(
            option("namespace")
                .short('n')
                .help("The namespace in what is printed [default: the operator's name]"),
        )
        .arg(option("image").help("The image in what is printed [default: NAME:VERSION]"))
        .arg(
            option("set")
                .value_name("NAME=VALUE")
                .action(ArgAction::Append)
                .value_parser(setting)
                .help("An environment variable in what is printed"),
        )
}

impl Arguments {
    /// Ends the process after `--version`, and with the code 2 after bad usage.
    pub fn parse(name: &'static str, version: &'static str) -> Self {
        let matches = command(name).version(version).get_matches();
        let given = |option: &str| matches.get_one::<String>(option).map(|value| value.trim().to_owned());
        Self {
            mode: MODES.into_iter().find(|(flag, ..)| matches.get_flag(flag)).map(|(_, mode, _)| mode),
            name,
            namespace: given("namespace").map_or(name.into(), |namespace| namespace.to_lowercase()),
            image: given("image").unwrap_or_else(|| format!("{name}:{version}")),
            settings: matches.get_many("set").into_iter().flatten().cloned().collect(),
        }
    }
}

pub(super) fn help(name: &'static str, settings: &Settings) -> String {
    let mut text = String::from("Environment:\n");
    let own = settings.asked().into_iter().map(|setting| (setting.name.clone(), setting.described()));
    let common = [
        (
            "REARM_*",
            "The store, the archive, periods, ports and the Lease: see kube-rearm's docs/settings.md",
        ),
        ("RUST_LOG", "What is logged [default: info]"),
    ];
    for (name, help) in own.chain(common.map(|(name, help)| (name.into(), help.into()))) {
        text += &format!("  {name:<24}  {help}\n");
    }
    // The version is never shown here, but only a command that has one lists `--version`.
    command(name).version("-").after_help(text).render_help().to_string()
}
