//! Text that comes from outside: bounding it, making it safe to show, and taking digests of it.

use std::hash::Hasher;

use regex::Regex;
use sha2::{Digest, Sha256};
use twox_hash::XxHash64;

/// At most `max` bytes of `text`, cut on a character boundary and marked where cut.
pub(crate) fn cut(text: &str, max: usize) -> String {
    const MARK: &str = "…";
    if text.len() <= max {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(max.saturating_sub(MARK.len()));
    format!("{}{MARK}", &text[..end])
}

/// As [`cut`], but it keeps the end too. Long names and ids mostly differ there.
pub(crate) fn cut_middle(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.to_owned();
    }
    let end = &text[text.ceil_char_boundary(text.len() - max / 3)..];
    cut(text, max - end.len()) + end
}

/// `text` on one line, with nothing left that a terminal would act on.
pub(crate) fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        for c in word.chars() {
            if c.is_control() || changes_direction(c) {
                line.extend(c.escape_default());
            } else {
                line.push(c);
            }
        }
    }
    line
}

/// Whether a character embeds, overrides or isolates a direction of writing, and so can reorder what is shown.
fn changes_direction(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on [one line](one_line) of at most `max` bytes. The cut comes last, since an escape adds bytes.
pub(crate) fn clean(text: &str, max: usize) -> String {
    cut(&one_line(text), max)
}

/// The one of `all` that prints as `typed`, in any letter case. The error lists them.
pub(crate) fn one_of<T: ToString, const N: usize>(all: [T; N], typed: &str) -> Result<T, String> {
    let names = all.each_ref().map(T::to_string).join(", ");
    let found = all.into_iter().find(|one| one.to_string().eq_ignore_ascii_case(typed.trim()));
    found.ok_or_else(|| format!("write one of {names}"))
}

/// Compiles a pattern that is part of the source. `\w`, `\d` and `\b` are ASCII, which keeps the
/// automata small.
#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests compile each")]
pub(crate) fn pattern(source: &str) -> Regex {
    let ascii = source.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]").replace(r"\b", r"(?-u:\b)");
    Regex::new(&ascii).expect("a valid built-in pattern")
}

/// A hash that is the same in every release and on every platform, since its values are stored.
pub(crate) fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> u64 {
    let mut hasher = XxHash64::with_seed(0);
    for part in parts {
        hasher.write(part.as_ref());
        // No UTF-8 text has this byte, so `["ab", "c"]` and `["a", "bc"]` hash differently.
        hasher.write(&[0xff]);
    }
    hasher.finish()
}

/// The first 32 hexadecimal digits of a SHA-256, for what must resist a chosen input.
pub(crate) fn sha256(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The text of a caught panic.
pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    // A panic carries a `String` if its message was formatted, and a `&str` if that was a literal.
    if let Some(message) = payload.downcast_ref::<String>() {
        return message;
    }
    payload.downcast_ref::<&str>().copied().unwrap_or("no message")
}
