//! The author's own environment variables.

use std::{collections::BTreeMap, env, fmt::Display, str::FromStr};

use anyhow::{Context, anyhow};
use parking_lot::Mutex;

/// Read your own environment variables through this, so that `--help` lists them and the manifests set them.
///
/// Spaces around a value mean nothing, and an empty value is not set. An error names the variable, and never
/// quotes its value. Where the program only prints, the values come from `--set` and never from the
/// environment, so that no credential of yours ends up in a manifest.
#[derive(Debug)]
pub struct Settings {
    /// What `--set` has given. None while the operator runs for real.
    given: Option<BTreeMap<String, String>>,
    asked: Mutex<Vec<Asked>>,
}

/// A variable that the author has read.
#[derive(Clone, Debug)]
pub(super) struct Asked {
    pub name: String,
    help: String,
    /// Only a required one has an example.
    pub example: Option<String>,
}

impl Asked {
    pub fn described(&self) -> String {
        match &self.example {
            Some(example) => format!("{} [required, such as {example}]", self.help),
            None => self.help.clone(),
        }
    }
}

impl Settings {
    pub(super) fn from_env() -> Self {
        Self { given: None, asked: Mutex::default() }
    }

    pub(super) fn for_printing(given: BTreeMap<String, String>) -> Self {
        Self { given: Some(given), asked: Mutex::default() }
    }

    pub(super) fn asked(&self) -> Vec<Asked> {
        self.asked.lock().clone()
    }

    /// Read a variable that must be set. Where the program only prints, `example` stands in for it.
    pub fn required<T: FromStr<Err: Display>>(
        &self,
        name: &str,
        example: &str,
        help: &str,
    ) -> anyhow::Result<T> {
        let text =
            self.text(Asked { name: name.into(), help: help.into(), example: Some(example.into()) })?;
        let stand_in = self.given.is_some().then_some(example);
        let text =
            text.as_deref().or(stand_in).with_context(|| format!("{name} must be set, such as {example}"))?;
        parse(name, text)
    }

    /// Read a variable that may be left unset.
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str, help: &str) -> anyhow::Result<Option<T>> {
        let text = self.text(Asked { name: name.into(), help: help.into(), example: None })?;
        text.map(|text| parse(name, &text)).transpose()
    }

    /// Read a variable that is `true` or `false`, in any letter case. It is false unless it is set.
    pub fn flag(&self, name: &str, help: &str) -> anyhow::Result<bool> {
        let Some(text) = self.optional::<String>(name, help)? else { return Ok(false) };
        text.to_lowercase().parse().map_err(|_| anyhow!("{name} must be true or false"))
    }

    fn text(&self, asked: Asked) -> anyhow::Result<Option<String>> {
        let text = match &self.given {
            Some(given) => given.get(&asked.name).cloned(),
            None => env::var_os(&asked.name)
                .map(|text| text.into_string().map_err(|_| anyhow!("{} is not UTF-8", asked.name)))
                .transpose()?,
        };
        self.asked.lock().push(asked);
        Ok(text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> anyhow::Result<T> {
    text.parse().map_err(|error| anyhow!("{name}: {error}"))
}
