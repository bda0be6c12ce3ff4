//! Whether a value that was found has all that is wanted of it.
//!
//! A path is keys joined by dots, such as `disk.zone`. It has no indexes: under a list, it names that field
//! in every item.

use std::cmp::Ordering;

use serde_json::Value;

/// The paths under which a list's order, or its length too, does not count.
#[derive(Clone, Debug, Default)]
pub(super) struct ListRules {
    pub unordered: Vec<String>,
    pub at_least: Vec<String>,
}

/// Whether `path` is `outer`, or names something inside that.
pub(super) fn is_within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether `path` is [within](is_within) any of `outers`.
pub(super) fn is_within_any(path: &str, outers: &[String]) -> bool {
    outers.iter().any(|outer| is_within(path, outer))
}

/// Whether two paths are the same, or one names something inside the other.
pub(super) fn overlaps(one: &str, other: &str) -> bool {
    is_within(one, other) || is_within(other, one)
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

impl ListRules {
    /// Whether `found` has all of `wanted`. `path` is where the two are, which decides how lists compare.
    pub fn satisfies(&self, path: &str, found: &Value, wanted: &Value) -> bool {
        match wanted {
            // The value is the cloud's to choose.
            Value::Null => true,
            Value::Object(wanted) => {
                wanted.iter().all(|(key, value)| self.satisfies(&format!("{path}.{key}"), &found[key], value))
            }
            Value::Array(wanted) => {
                self.items_satisfy(path, found.as_array().map_or(&[], Vec::as_slice), wanted)
            }
            // A cloud may answer 1.0 for 1.
            _ if wanted.is_f64() || found.is_f64() => found.as_f64() == wanted.as_f64(),
            _ => found == wanted,
        }
    }

    /// Whether the items of the list at `path` differ in the field that `inner` names. To add or
    /// remove an item changes the field of none.
    pub fn differ_inside(&self, path: &str, inner: &str, found: &Value, wanted: &Value) -> bool {
        let Some(path_in_item) = below(inner, path) else { return false };
        let (Value::Array(found), Value::Array(wanted)) = (found, wanted) else { return false };
        let wanted = Vec::from_iter(wanted.iter().map(|item| only(item, path_in_item)));
        match wanted.len().cmp(&found.len()) {
            Ordering::Equal => !self.items_satisfy(path, found, &wanted),
            // Items are to be removed, so each that is wanted must be there already.
            Ordering::Less => !self.has_each(path, found, &wanted),
            // Items are to be added, so each that is there must still be wanted.
            Ordering::Greater => {
                let is_wanted =
                    |found: &Value| wanted.iter().any(|wanted| self.satisfies(path, found, wanted));
                !found.iter().all(is_wanted)
            }
        }
    }

    /// [`satisfies`](Self::satisfies), for the items of the list at `path`.
    fn items_satisfy(&self, path: &str, found: &[Value], wanted: &[Value]) -> bool {
        if is_within_any(path, &self.at_least) {
            return self.has_each(path, found, wanted);
        }
        if found.len() != wanted.len() {
            return false;
        }
        if !is_within_any(path, &self.unordered) {
            return found.iter().zip(wanted).all(|(found, wanted)| self.satisfies(path, found, wanted));
        }
        let candidates_for = |wanted: &Value| {
            Vec::from_iter((0..found.len()).filter(|index| self.satisfies(path, &found[*index], wanted)))
        };
        can_pair_all(&Vec::from_iter(wanted.iter().map(candidates_for)))
    }

    /// Whether each wanted item is satisfied by some found one. One found item may serve several.
    fn has_each(&self, path: &str, found: &[Value], wanted: &[Value]) -> bool {
        wanted.iter().all(|wanted| found.iter().any(|found| self.satisfies(path, found, wanted)))
    }
}

/// Whether each wanted item can have a found one to itself, in two lists of the same length.
/// `candidates[wanted]` has the indexes of the found items that satisfy that one.
///
/// A wanted item may name only some fields, and so fit several. Taking the first that fits could
/// leave another with none, so this is a bipartite matching, by augmenting paths.
fn can_pair_all(candidates: &[Vec<usize>]) -> bool {
    let count = candidates.len();
    debug_assert!(candidates.iter().flatten().all(|found| *found < count));
    let mut partners = vec![None; count];
    (0..count).all(|wanted| find_partner(wanted, candidates, &mut partners, &mut vec![false; count]))
}

/// Pairs one wanted item with a found one, and moves other pairs if it must.
///
/// `partners[found]` is the wanted item that has that found one. `tried[found]` says that this search has
/// already tried to free it.
fn find_partner(
    wanted: usize,
    candidates: &[Vec<usize>],
    partners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    // A free one first, which keeps a list of equal items from going deep.
    if let Some(free) = candidates[wanted].iter().copied().find(|found| partners[*found].is_none()) {
        partners[free] = Some(wanted);
        return true;
    }
    for &found in &candidates[wanted] {
        if tried[found] {
            continue;
        }
        tried[found] = true;
        if let Some(other) = partners[found]
            && find_partner(other, candidates, partners, tried)
        {
            partners[found] = Some(wanted);
            return true;
        }
    }
    false
}
