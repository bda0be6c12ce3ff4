//! Whether a value that was found has all that is wanted of it.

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
