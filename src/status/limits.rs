//! What a checkpoint may hold. An attempt is held to these, and so is what is read back.

use std::sync::LazyLock;

use regex::Regex;

use super::selector::Selector;
use crate::{lifecycle::Target, text::pattern};

/// Keys and values together. An Azure operation's URL alone can take 4 KB.
pub(crate) const MAX_REMEMBERED: usize = 32 * 1024;
pub(crate) const MAX_EDGES: usize = 256;
/// The bytes of one edge's selector and field paths.
pub(crate) const MAX_EDGE: usize = 8 * 1024;
/// A store's id, or a fingerprint.
pub(super) const MAX_ID: usize = 64;
pub(crate) const MAX_SCOPE: usize = 256;
pub(crate) const MAX_NOTE: usize = 1024;

/// Names come from users, and go into URLs.
pub(crate) fn is_name(text: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[[:alnum:]][[:alnum:]:._-]{0,252}$"));
    NAME.is_match(text)
}

pub(crate) fn fits_in_edge(target: &Target, fields: &[String]) -> bool {
    fields.iter().chain(&target.selector).map(|text| text.len() + 1).sum::<usize>() <= MAX_EDGE
}

/// Whether an attempt could have read it.
pub(crate) fn is_readable(target: &Target) -> bool {
    let places = target.namespace.iter().chain(&target.name).chain([&target.kind, &target.plural]);
    target.api_version.splitn(2, '/').chain(places.map(String::as_str)).all(is_name)
        && Selector::of(target).is_some()
}
