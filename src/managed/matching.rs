//! Whether a value that was found has all that is wanted of it.

use std::cmp::Ordering;

use serde_json::Value;

/// The paths under which a list's order, or its length too, does not count.
#[derive(Clone, Debug, Default)]
pub(super) struct Lists {
    pub unordered: Vec<String>,
    pub at_least: Vec<String>,
}

/// Whether `path` is `outer`, or names something inside that.
pub(super) fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// What is left of `path` inside `outer`.
pub(super) fn below<'a>(path: &'a str, outer: &str) -> Option<&'a str> {
    path.strip_prefix(outer)?.strip_prefix('.')
}

/// `value` with nothing but what `path` names in it.
fn only(value: &Value, path: &str) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| only(item, path)).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter_map(|(key, value)| {
                let part = if key == path { value.clone() } else { only(value, below(path, key)?) };
                Some((key.clone(), part))
            });
            Value::Object(kept.collect())
        }
        _ => Value::Null,
    }
}

impl Lists {
    pub fn holds(&self, path: &str, found: &Value, wanted: &Value) -> bool {
        match wanted {
            Value::Null => true,
            Value::Object(wanted) => {
                wanted.iter().all(|(key, value)| self.holds(&format!("{path}.{key}"), &found[key], value))
            }
            Value::Array(wanted) => {
                self.holds_items(path, found.as_array().map_or(&[], Vec::as_slice), wanted)
            }
            // A cloud may answer 1.0 for 1.
            _ if wanted.is_f64() || found.is_f64() => found.as_f64() == wanted.as_f64(),
            _ => found == wanted,
        }
    }

    /// Whether the items of the list at `path` differ in the field that `inner` names. To add or
    /// remove an item changes the field of none.
    pub fn differ_inside(&self, path: &str, inner: &str, found: &Value, wanted: &Value) -> bool {
        let (Some(rest), Some(found), Some(wanted)) =
            (below(inner, path), found.as_array(), wanted.as_array())
        else {
            return false;
        };
        let wanted = Vec::from_iter(wanted.iter().map(|item| only(item, rest)));
        match wanted.len().cmp(&found.len()) {
            Ordering::Equal => !self.holds_items(path, found, &wanted),
            Ordering::Less => !wanted.iter().all(|one| found.iter().any(|item| self.holds(path, item, one))),
            Ordering::Greater => {
                !found.iter().all(|item| wanted.iter().any(|one| self.holds(path, item, one)))
            }
        }
    }

    fn holds_items(&self, path: &str, found: &[Value], wanted: &[Value]) -> bool {
        let is_under = |marked: &[String]| marked.iter().any(|outer| is_within(path, outer));
        if is_under(&self.at_least) {
            return wanted.iter().all(|one| found.iter().any(|item| self.holds(path, item, one)));
        }
        if found.len() != wanted.len() {
            return false;
        }
        if !is_under(&self.unordered) {
            return found.iter().zip(wanted).all(|(item, one)| self.holds(path, item, one));
        }
        let fitting =
            |one| Vec::from_iter((0..found.len()).filter(|item| self.holds(path, &found[*item], one)));
        can_pair_all(&Vec::from_iter(wanted.iter().map(fitting)))
    }
}

/// Whether each wanted item can have a found one to itself. `fits` has the found ones that fit each.
///
/// A wanted item may name only some fields, and so fit several. Taking the first that fits could
/// leave another with none, so this is a bipartite matching, by augmenting paths.
fn can_pair_all(fits: &[Vec<usize>]) -> bool {
    fn pair(wanted: usize, fits: &[Vec<usize>], partners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        // A free one first, which keeps a list of equal items from going deep.
        let free = fits[wanted].iter().copied().find(|found| partners[*found].is_none());
        let chosen = free.or_else(|| {
            fits[wanted].iter().copied().find(|found| {
                !std::mem::replace(&mut tried[*found], true)
                    && partners[*found].is_some_and(|other| pair(other, fits, partners, tried))
            })
        });
        chosen.inspect(|found| partners[*found] = Some(wanted)).is_some()
    }
    let mut partners = vec![None; fits.len()];
    (0..fits.len()).all(|wanted| pair(wanted, fits, &mut partners, &mut vec![false; fits.len()]))
}
