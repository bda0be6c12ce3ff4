//! The `kubectl rearm` commands that advice gives, built from their parts.

use std::collections::BTreeMap;

use crate::store::ResourceId;

/// A command about one resource.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Command {
    Abandon,
    Adopt,
    /// It leaves `ID` for the reader to fill in.
    AdoptById,
    Approve,
    Resume,
    Retry,
    Tree,
    Why,
}

/// Which resources a command is to reach.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    One,
    /// For a retry: all in its namespace that have its problem.
    SameCause,
    /// For a retry: all in any namespace that have the problem with this id.
    Everywhere(&'a str),
    /// All of these, for a command that loses nothing. Any other is still about one.
    Each(&'a [&'a ResourceId]),
}

/// How many resources one line names, and how many such lines there are at most.
const NAMES_ON_A_LINE: usize = 25;
const MAX_LINES: usize = 8;

impl Command {
    /// The line to type. None if the resource's name cannot be put into one safely.
    pub fn line(self, about: &ResourceId, reach: Reach<'_>) -> Option<String> {
        let resource = argument(about)?;
        let words = match (self, reach) {
            (Self::Abandon, _) => format!("abandon {resource}"),
            (Self::Adopt, _) => format!("adopt {resource}"),
            (Self::AdoptById, _) => format!("adopt {resource} --id ID"),
            (Self::Approve, _) => format!("approve {resource}"),
            (Self::Resume, _) => format!("resume {resource}"),
            (Self::Retry, Reach::One | Reach::Each(_)) => format!("retry {resource} --wait"),
            (Self::Retry, Reach::SameCause) => format!("retry {resource} --same-cause"),
            (Self::Retry, Reach::Everywhere(problem)) => {
                // The whole id, since its start alone stands for that cause in every scope.
                let id: String = problem.chars().filter(|c| c.is_ascii_hexdigit() || *c == '-').collect();
                format!("retry --cause {id} -A")
            }
            (Self::Tree, _) => format!("tree {resource}"),
            (Self::Why, _) => format!("why {resource}"),
        };
        Some(format!("kubectl rearm {words}"))
    }

    /// The lines that reach all that they are to, and how many resources they leave out for want of room.
    pub fn lines(self, about: &ResourceId, reach: Reach<'_>) -> (Vec<String>, usize) {
        let (verb, all) = match (self, reach) {
            (Self::Abandon, Reach::Each(all)) => ("abandon", all),
            (Self::Resume, Reach::Each(all)) => ("resume", all),
            _ => return (Vec::from_iter(self.line(about, reach)), 0),
        };
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for id in all.iter().filter(|id| argument(id).is_some()) {
            by_namespace.entry(&id.namespace).or_default().push(format!(
                "{}/{}",
                id.kind.to_lowercase(),
                id.name
            ));
        }
        let groups = by_namespace.iter().flat_map(|(namespace, names)| {
            names.chunks(NAMES_ON_A_LINE).map(move |names| (namespace, names))
        });
        let mut lines = Vec::new();
        let mut left_out = all.len();
        for (namespace, names) in groups.take(MAX_LINES) {
            let place = namespace.as_ref().map(|name| format!(" -n {name}")).unwrap_or_default();
            lines.push(format!("kubectl rearm {verb} {}{place}", names.join(" ")));
            left_out -= names.len();
        }
        (lines, left_out)
    }
}

/// `network/private -n default`. None where a shell could take a part of it for more than a word.
fn argument(id: &ResourceId) -> Option<String> {
    let is_plain = |word: &String| {
        word.starts_with(char::is_alphanumeric)
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
    };
    [&id.kind, &id.name].into_iter().chain(&id.namespace).all(is_plain).then(|| id.argument())
}
