//! The kinds and names on a command line, in the forms that kubectl takes.

use anyhow::{bail, ensure};
use clap::Args;

use super::exit::Usage;

const NO_NAME: &str = "name a resource, as KIND/NAME";

#[derive(Args)]
pub struct Names {
    /// KIND/NAME, or KIND NAME. There may be several, and KIND may be KIND,KIND
    #[arg(value_name = "KIND/NAME")]
    pub words: Vec<String>,
}

/// The kinds in `KIND,KIND`.
pub fn kinds(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|kind| !kind.is_empty())
}

/// Whether `text` can be a kind or a name. Names go into URLs and field selectors unescaped.
fn is_valid(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
}

/// Splits `KIND/NAME`. A word with no slash gets an empty kind, which is not valid.
fn kind_and_name(word: &str) -> (&str, Option<&str>) {
    let (kind, name) = word.split_once('/').unwrap_or(("", word));
    (kind, Some(name))
}

impl Names {
    /// Each kind with each of its names, or with none if no name was given.
    pub fn parse(&self) -> anyhow::Result<Vec<(&str, Option<&str>)>> {
        let words: Vec<_> = self.words.iter().map(|word| word.trim()).collect();
        let pairs: Vec<_> = match words.as_slice() {
            [] => bail!(Usage(NO_NAME.into())),
            // KIND/NAME KIND/NAME
            [first, ..] if first.contains('/') => words.iter().copied().map(kind_and_name).collect(),
            // KIND,KIND
            [first] => kinds(first).map(|kind| (kind, None)).collect(),
            // KIND,KIND NAME NAME
            [first, names @ ..] => {
                kinds(first).flat_map(|kind| names.iter().map(move |name| (kind, Some(*name)))).collect()
            }
        };
        let are_valid = pairs.iter().all(|(kind, name)| is_valid(kind) && name.is_none_or(is_valid));
        ensure!(!pairs.is_empty() && are_valid, Usage(format!("{:?} is not KIND/NAME", words.join(" "))));
        Ok(pairs)
    }

    /// As [`parse`](Self::parse), for a command that needs names. They are given in lower case.
    pub fn each(&self) -> anyhow::Result<Vec<(&str, String)>> {
        let mut named = Vec::new();
        for (kind, name) in self.parse()? {
            let Some(name) = name else { bail!(Usage(NO_NAME.into())) };
            named.push((kind, name.to_lowercase()));
        }
        Ok(named)
    }

    /// The kind, if one was given, where `flag` selects the objects and so no name may be given.
    pub fn only_kind(&self, flag: &str) -> anyhow::Result<Option<&str>> {
        match self.words.as_slice() {
            [] => Ok(None),
            [kind] if !kind.contains('/') => Ok(Some(kind.as_str())),
            _ => bail!(Usage(format!("{flag} takes a KIND at most, and no name"))),
        }
    }
}
