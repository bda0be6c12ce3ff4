//! The `kubectl rearm` commands that advice gives, built from their parts.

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

/// Which resources a [`Command::Retry`] is to reach.
#[derive(Clone, Copy)]
pub(crate) enum Reach<'a> {
    One,
    /// All in its namespace that have its root cause.
    SameCause,
    /// All in any namespace that have the problem with this id.
    Everywhere(&'a str),
}

/// How many digits of a problem's id tell it from the others.
const SHORT_ID: usize = 8;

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
            (Self::Retry, Reach::One) => format!("retry {resource} --wait"),
            (Self::Retry, Reach::SameCause) => format!("retry {resource} --same-cause"),
            (Self::Retry, Reach::Everywhere(problem)) => {
                let digits: String = problem.chars().take(SHORT_ID).filter(char::is_ascii_hexdigit).collect();
                format!("retry --cause {digits} -A")
            }
            (Self::Tree, _) => format!("tree {resource}"),
            (Self::Why, _) => format!("why {resource}"),
        };
        Some(format!("kubectl rearm {words}"))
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
