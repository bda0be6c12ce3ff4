//! What `kubectl rearm <TAB>` offers, in the protocol of `kubectl_complete-NAME`.

use std::time::Duration;

use clap::{Arg, Command, FromArgMatches};

use super::{args::Flags, cluster::Cluster, help, output::safe};

// The bits of the directive that ends an answer, and tells the shell what else to do.
const FILES: u8 = 0;
const NO_SPACE: u8 = 2;
const NO_FILES: u8 = 4;

/// How long a key press waits for each answer from the cluster.
const TIMEOUT: Duration = Duration::from_secs(3);

/// What may stand at the cursor, whatever has been typed there so far.
struct Candidates {
    /// Each may be followed by a tab and its description.
    words: Vec<String>,
    directive: u8,
}

impl Candidates {
    /// These words, and no file names.
    fn only(words: impl IntoIterator<Item = String>) -> Self {
        Self { words: words.into_iter().collect(), directive: NO_FILES }
    }
}

/// What the words before the cursor amount to.
struct Position<'a> {
    /// The innermost command.
    command: &'a Command,
    positionals: Vec<&'a str>,
    /// The flag whose value is being typed.
    open_flag: Option<&'a Arg>,
}

impl<'a> Position<'a> {
    fn after(root: &'a Command, words: &'a [String]) -> Self {
        let mut position = Self { command: root, positionals: Vec::new(), open_flag: None };
        for word in words {
            if position.open_flag.is_some() {
                // This word is the flag's value.
                position.open_flag = None;
            } else if let Some(inner) = position.command.find_subcommand(word) {
                position.command = inner;
            } else if word.starts_with('-') {
                position.open_flag = flag_with_value(position.command, word);
            } else {
                position.positionals.push(word);
            }
        }
        position
    }
}

/// The flag that `word` names, if it takes the next word as its value.
fn flag_with_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |flag: &&Arg| {
        flag.get_long().is_some_and(|long| word == format!("--{long}"))
            || flag.get_short().is_some_and(|short| word == format!("-{short}"))
    };
    let flag = command.get_arguments().find(is_named)?;
    let takes_next_word = flag.get_action().takes_values() && !flag.is_require_equals_set();
    takes_next_word.then_some(flag)
}

fn values(argument: &Arg) -> Vec<String> {
    argument.get_possible_values().iter().map(|value| value.get_name().into()).collect()
}

/// The names of the objects of `kind`, or the custom kinds if there is none. The flags in `before` say
/// which cluster and namespace to ask.
async fn from_cluster(before: &[String], kind: Option<&str>) -> Option<Vec<String>> {
    let words = ["rearm"].into_iter().chain(before.iter().map(String::as_str));
    let matches = help::command().ignore_errors(true).try_get_matches_from(words).ok()?;
    let mut flags = Flags::from_arg_matches(&matches).ok()?;
    flags.request_timeout = TIMEOUT;
    let cluster = Cluster::connect(&flags).await.ok()?;
    if kind.is_none() {
        return Some(cluster.kinds.custom().map(|kind| kind.resource.kind.to_lowercase()).collect());
    }
    let objects = cluster.fleet(kind).await.ok()?;
    Some(objects.iter().map(|found| safe(&found.id.name)).collect())
}

/// The values of `flag`, which is the last word of `before`.
async fn flag_values(flag: &Arg, before: &[String]) -> Candidates {
    match flag.get_id().as_str() {
        "namespace" => {
            // The flag has no value yet, so it is left out of what is parsed.
            let before_flag = &before[..before.len() - 1];
            Candidates::only(from_cluster(before_flag, Some("namespaces")).await.unwrap_or_default())
        }
        "kubeconfig" | "store" => Candidates { words: values(flag), directive: FILES },
        _ => Candidates::only(values(flag)),
    }
}

/// Kinds or names, for a positional `argument` that takes them.
async fn kinds_or_names(
    argument: &Arg,
    position: &Position<'_>,
    before: &[String],
    typed: &str,
) -> Candidates {
    // KIND/NAME
    if let Some((kind, _)) = typed.split_once('/') {
        let names = from_cluster(before, Some(kind)).await.unwrap_or_default();
        return Candidates::only(names.iter().map(|name| format!("{kind}/{name}")));
    }
    // KIND NAME
    if let Some(&kind) = position.positionals.first()
        && !kind.contains('/')
    {
        return Candidates::only(from_cluster(before, Some(kind)).await.unwrap_or_default());
    }
    let kinds = from_cluster(before, None).await.unwrap_or_default();
    let takes_names = argument.get_id() == "words";
    if takes_names {
        // The name follows in the same word.
        let words = kinds.into_iter().map(|kind| kind + "/").collect();
        return Candidates { words, directive: NO_FILES | NO_SPACE };
    }
    Candidates::only(kinds)
}

async fn candidates(root: &Command, before: &[String], typed: &str) -> Candidates {
    let position = Position::after(root, before);
    let command = position.command;
    if let Some(flag) = position.open_flag {
        return flag_values(flag, before).await;
    }
    if typed.starts_with('-') {
        let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
        let line = |flag: &Arg| Some(format!("--{}\t{}", flag.get_long()?, flag.get_help()?));
        return Candidates::only(shown.filter_map(line));
    }
    let Some(argument) = command.get_positionals().next() else {
        let line = |inner: &Command| Some(format!("{}\t{}", inner.get_name(), inner.get_about()?));
        return Candidates::only(command.get_subcommands().filter_map(line));
    };
    // An argument's id is the name of its field.
    match argument.get_id().as_str() {
        "words" | "kind" => kinds_or_names(argument, &position, before, typed).await,
        "file" => Candidates { words: Vec::new(), directive: FILES },
        _ => Candidates::only(values(argument)),
    }
}

/// The answer for kubectl: a line for each way to complete the last of `words`, and then the directive.
pub async fn offers(words: &[String]) -> String {
    let (typed, before) = match words.split_last() {
        Some((last, before)) => (last.as_str(), before),
        None => ("", words),
    };
    let mut root = help::command();
    // This copies the global flags into each command.
    root.build();
    let Candidates { words, directive } = candidates(&root, before, typed).await;
    let fitting = words.into_iter().filter(|word| word.to_lowercase().starts_with(&typed.to_lowercase()));
    fitting.chain([format!(":{directive}")]).map(|line| line + "\n").collect()
}
