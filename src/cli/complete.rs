//! What `kubectl rearm <TAB>` offers, in the protocol of `kubectl_complete-NAME`.

use std::time::Duration;

use clap::{Arg, Command, FromArgMatches};

use super::{args::Flags, cluster::Cluster, help, output::safe};

const FILES: u8 = 0;
const NO_SPACE: u8 = 2;
const NO_FILES: u8 = 4;

fn flag_named<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |flag: &&Arg| {
        flag.get_long().is_some_and(|long| word == format!("--{long}"))
            || flag.get_short().is_some_and(|short| word == format!("-{short}"))
    };
    command
        .get_arguments()
        .find(is_named)
        .filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set())
}

fn values(argument: &Arg) -> Vec<String> {
    argument.get_possible_values().iter().map(|value| value.get_name().into()).collect()
}

/// Namespaces, or kinds and names, as far as the cluster tells them soon.
async fn from_cluster(before: &[String], kind: Option<&str>, wants_namespaces: bool) -> Option<Vec<String>> {
    let words = ["rearm"].into_iter().chain(before.iter().map(String::as_str));
    let mut flags =
        Flags::from_arg_matches(&help::command().ignore_errors(true).try_get_matches_from(words).ok()?)
            .ok()?;
    flags.request_timeout = Duration::from_secs(3);
    let cluster = Cluster::connect(&flags).await.ok()?;
    let Some(kind) = kind.or(wants_namespaces.then_some("namespaces")) else {
        return Some(cluster.kinds.custom().map(|kind| kind.resource.kind.to_lowercase()).collect());
    };
    Some(cluster.fleet(Some(kind)).await.ok()?.into_iter().map(|found| safe(&found.id.name)).collect())
}

/// The last word is the one that is being typed.
pub async fn offers(words: &[String]) -> String {
    let (typed, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let mut root = help::command();
    root.build();
    let (mut command, mut names, mut pending) = (&root, Vec::new(), None);
    for word in before {
        match (pending.take(), command.find_subcommand(word)) {
            (Some(_), _) => {}
            (None, Some(inner)) => command = inner,
            (None, None) if word.starts_with('-') => pending = flag_named(command, word),
            (None, None) => names.push(word.as_str()),
        }
    }
    let own = command.get_positionals().next();
    let (offers, directive) = match (pending, own.map(|own| own.get_id().as_str())) {
        (Some(flag), _) if flag.get_id() == "namespace" => {
            (from_cluster(&before[..before.len() - 1], None, true).await.unwrap_or_default(), NO_FILES)
        }
        (Some(flag), _) => (
            values(flag),
            if ["kubeconfig", "store"].contains(&flag.get_id().as_str()) { FILES } else { NO_FILES },
        ),
        _ if typed.starts_with('-') => {
            let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
            (
                shown
                    .filter_map(|flag| Some(format!("--{}\t{}", flag.get_long()?, flag.get_help()?)))
                    .collect(),
                NO_FILES,
            )
        }
        (_, Some("words" | "kind")) => {
            let in_word = typed.split_once('/').map(|(kind, _)| kind);
            let kind = in_word.or(names.first().copied().filter(|first| !first.contains('/')));
            let found = from_cluster(before, kind, false).await.unwrap_or_default().into_iter();
            match (in_word, kind) {
                (Some(kind), _) => (found.map(|name| format!("{kind}/{name}")).collect(), NO_FILES),
                (_, None) if own.is_some_and(|own| own.get_id() == "words") => {
                    (found.map(|kind| kind + "/").collect(), NO_FILES | NO_SPACE)
                }
                _ => (found.collect(), NO_FILES),
            }
        }
        (_, Some("file")) => (Vec::new(), FILES),
        (_, Some(_)) => (own.map(values).unwrap_or_default(), NO_FILES),
        (_, None) => (
            command
                .get_subcommands()
                .filter_map(|one| Some(format!("{}\t{}", one.get_name(), one.get_about()?)))
                .collect(),
            NO_FILES,
        ),
    };
    let fitting = offers.into_iter().filter(|offer| offer.to_lowercase().starts_with(&typed.to_lowercase()));
    fitting.chain([format!(":{directive}")]).map(|line| line + "\n").collect()
}
