//! Whether the names given to `fixed`, `secret` and their kin are those of real fields.
//!
//! A misspelt one would let a fixed field be sent, or a secret be shown. But one `compare` may serve
//! several kinds, and name fields that some of them lack. So only a near miss is a failure.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::matching::is_within;
use crate::{plan::MAX_VALUE, text::clean};

/// The shortest name that can count as a typo. A shorter one is one letter away from too many others.
const MIN_FOR_TYPO: usize = 4;
/// How many names a kind is warned of. Names can come from a spec, so what is kept of them needs a bound.
const MAX_WARNED: usize = 256;

/// The names that a kind has been warned of.
#[derive(Debug, Default)]
pub(super) struct Warned(Mutex<BTreeSet<String>>);

/// The path of every field, at any depth.
#[derive(Default)]
struct Paths {
    all: BTreeSet<String>,
    /// The paths of the fields that are null or empty, so that nothing shows what they could contain.
    empty: BTreeSet<String>,
}

impl Paths {
    fn of(fields: &Map<String, Value>) -> Self {
        let mut paths = Self::default();
        let mut pending = Vec::from_iter(fields.iter().map(|(key, value)| (key.clone(), value)));
        while let Some((path, value)) = pending.pop() {
            let is_empty = match value {
                Value::Object(inner) => {
                    pending.extend(inner.iter().map(|(key, value)| (format!("{path}.{key}"), value)));
                    inner.is_empty()
                }
                // A path has no indexes, so the items of a list share its path.
                Value::Array(items) => {
                    pending.extend(items.iter().map(|item| (path.clone(), item)));
                    items.is_empty()
                }
                _ => value.is_null(),
            };
            if is_empty {
                paths.empty.insert(path.clone());
            }
            paths.all.insert(path);
        }
        paths
    }
}

impl Warned {
    /// Warns that no field has this name, unless that has been said before.
    fn warn_once(&self, name: &str) {
        let mut warned = self.0.lock();
        if warned.len() < MAX_WARNED && warned.insert(name.to_owned()) {
            tracing::warn!("`compare` names the field {name:?}, and there is none, so that is passed over");
        }
    }
}

/// Whether a name and a field are the same but for letter case and separators, or are one typo apart.
fn is_near_miss(name: &str, field: &str) -> bool {
    let [name, field] = [name, field].map(|text| text.to_lowercase().replace(['_', '-', ' '], ""));
    if name == field {
        return true;
    }
    // `ipv4` is no typo for `ipv6`.
    let has_same_digits = name.matches(char::is_numeric).eq(field.matches(char::is_numeric));
    let last_key = name.rsplit('.').next().unwrap_or_default();
    let could_be_typo = has_same_digits && last_key.len() >= MIN_FOR_TYPO;
    // One letter is added, dropped or changed, or two neighbours are swapped.
    could_be_typo && strsim::osa_distance(&name, &field) == 1
}

/// Fails at the first of `names` that nearly matches a field, and warns of any other that matches none.
pub(super) fn check(
    names: &[&str],
    wanted: &Map<String, Value>,
    found: &Map<String, Value>,
    warned: &Warned,
) -> Result<(), String> {
    // Most names are top-level fields, so the walk is seldom needed.
    if names.iter().all(|name| wanted.contains_key(*name)) {
        return Ok(());
    }
    let wanted = Paths::of(wanted);
    let found = Paths::of(found);
    for name in names.iter().filter(|name| !wanted.all.contains(**name)) {
        let shown = clean(name, MAX_VALUE);
        // A field that the spec leaves out may not be serialised at all, and the cloud still shows it.
        let is_found = found.all.contains(*name);
        let may_be_inside_empty_field = wanted.empty.iter().any(|outer| is_within(name, outer));
        if is_found || may_be_inside_empty_field {
            continue;
        }
        // A field that is named too is no near miss, since the author knows of both.
        let mut unnamed = wanted.all.iter().filter(|field| !names.contains(&field.as_str()));
        if let Some(field) = unnamed.find(|field| is_near_miss(name, field)) {
            return Err(format!(
                "`compare` names the field {shown:?}, and there is none: did you mean {field:?}?"
            ));
        }
        warned.warn_once(&shown);
    }
    Ok(())
}
