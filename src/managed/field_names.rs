//! Whether the names given to `fixed`, `secret` and their kin are those of real fields.
//!
//! A misspelt one would let a fixed field be sent, or a secret be shown. But one `compare` may serve
//! several kinds, and name fields that some of them lack. So only a near miss is a failure.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::matching::is_within;
use crate::{plan::MAX_VALUE, text::clean};

/// A shorter name is one letter away from too many others.
const MIN_FOR_TYPO: usize = 4;
/// Names can come from a spec, and this bounds what is kept of them.
const MAX_WARNED: usize = 256;

/// The names that a kind has been warned of.
#[derive(Debug, Default)]
pub(super) struct Warned(Mutex<BTreeSet<String>>);

/// The path of every field, at any depth.
#[derive(Default)]
struct Paths {
    all: BTreeSet<String>,
    /// Those that are null or empty, so that nothing shows what they could hold.
    empty: BTreeSet<String>,
}

impl Paths {
    fn of(fields: &Map<String, Value>) -> Self {
        let mut paths = Self::default();
        let mut next = Vec::from_iter(fields.iter().map(|(key, value)| (key.clone(), value)));
        while let Some((path, value)) = next.pop() {
            let count = next.len();
            match value {
                Value::Object(inner) => {
                    next.extend(inner.iter().map(|(key, value)| (format!("{path}.{key}"), value)))
                }
                Value::Array(items) => next.extend(items.iter().map(|item| (path.clone(), item))),
                _ => {}
            }
            if next.len() == count && (value.is_null() || value.is_object() || value.is_array()) {
                paths.empty.insert(path.clone());
            }
            paths.all.insert(path);
        }
        paths
    }
}

/// The same but for letter case and separators, or one slip of the hand apart.
fn is_near_miss(name: &str, field: &str) -> bool {
    let [name, field] = [name, field].map(|text| text.to_lowercase().replace(['_', '-', ' '], ""));
    // `ipv4` is no slip for `ipv6`.
    let has_same_digits = name.matches(char::is_numeric).eq(field.matches(char::is_numeric));
    let last_part = name.rsplit('.').next().unwrap_or_default();
    name == field
        || (last_part.len() >= MIN_FOR_TYPO && has_same_digits && strsim::osa_distance(&name, &field) == 1)
}

/// The error is about the first near miss.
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
    let (wanted, found) = (Paths::of(wanted), Paths::of(found));
    for name in names.iter().filter(|name| !wanted.all.contains(**name)) {
        let shown = clean(name, MAX_VALUE);
        // A field that the spec leaves out may not be serialised at all, and the cloud still shows it.
        let is_real = found.all.contains(*name) || wanted.empty.iter().any(|outer| is_within(name, outer));
        if is_real {
            continue;
        }
        // Where that field is named too, the author knows of both.
        let mut unnamed = wanted.all.iter().filter(|field| !names.contains(&field.as_str()));
        if let Some(field) = unnamed.find(|field| is_near_miss(name, field)) {
            return Err(format!(
                "`compare` names the field {shown:?}, and there is none: did you mean {field:?}?"
            ));
        }
        let mut warned = warned.0.lock();
        if warned.len() < MAX_WARNED && warned.insert(shown.clone()) {
            tracing::warn!("`compare` names the field {shown:?}, and there is none, so that is passed over");
        }
    }
    Ok(())
}
