//! Tells a repeat of a failure from a different one.
//!
//! Only what is known to differ between repeats is ignored. An id with no label stays, since
//! "subnet A not found" and "subnet B not found" are two causes.
//!
//! Fingerprints are stored, so a change to what is ignored makes a stored cause and its next repeat two.

use std::sync::LazyLock;

use regex::Regex;

use super::{Class, pattern};

/// What stands in a message for each part that is ignored.
const IGNORED: &str = "\0";
/// How many places of a name [`fingerprints_with_name`] tries.
const MAX_PLACES: usize = 8;
/// An id after a label such as "request id", or one like OpenStack's `req-...`. Each form has a group.
const LABELLED_ID: &str = r#"(?i)\b(?:(?:request|activity|correlation|operation|trace|tracking|transaction|host|ray|error|incident|reference)[ _-]?id(?: is)?|correlation|tracking)["']?[ :=#]+["']?([[:alpha:]_-]*\d[[:alnum:]+/=_-]*)|\b(req-[[:alnum:]-]*\d[[:alnum:]-]*)"#;

static REQUEST_ID: LazyLock<Regex> = LazyLock::new(|| pattern(LABELLED_ID));

/// What differs between repeats of one failure.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let iso = r"\d{4}-?\d\d-?\d\d[t ]\d\d:?\d\d:?\d\d(\.\d+)?( ?(z|utc|[+-]\d\d:?\d\d))?";
    let date = r"((mon|tue|wed|thu|fri|sat|sun),? )?(\d\d? [a-z]{3} \d{4}|\d\d?/\d\d?/\d{4}|[a-z]{3} +\d\d?)";
    let clock = format!(r"\b({date},? )?\d\d?:\d\d:\d\d(\.\d+)?( ?[ap]m)?\b");
    let epoch = r"\b(time(stamp)?|at|until)[ :=]+1\d{9}(\d{3})?\b";
    let countdown = r"\b(after|in|wait|for) '?\d+(\.\d+)?'? ?(ms|s|sec|seconds?|minutes?)\b";
    let opaque = r"encoded authorization failure message: \S+";
    let request = r"\brequest:? [[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}\b";
    let own_port = r":\d{4,5}->";
    pattern(&format!("{LABELLED_ID}|{request}|{own_port}|{iso}|{clock}|{epoch}|{countdown}|{opaque}"))
});

/// How much of a quota or a rate is in use, which moves while the cause stays the same.
static USAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(used|usage|measured\w*)\b[^0-9,]{0,24}\d+(\.\d+)?"));

pub(super) fn request_id_in(message: &str) -> Option<&str> {
    let found = REQUEST_ID.captures(message)?;
    found.get(1).or(found.get(2)).map(|id| id.as_str())
}

/// A digest that is the same for repeats of a failure. The words in `own` are ignored too: the request id, and
/// the names of the resource itself.
pub(crate) fn fingerprint(class: Class, code: Option<&str>, message: &str, own: &[&str]) -> String {
    let mut message = VARYING.replace_all(message, IGNORED).into_owned();
    if matches!(class, Class::Quota | Class::Throttled) {
        message = USAGE.replace_all(&message, IGNORED).into_owned();
    }
    for name in own.iter().filter(|name| !name.is_empty()) {
        message = without_word(&message, name);
    }
    let parts = [&class.to_string(), code.unwrap_or_default(), &message];
    format!("{:016x}", crate::text::digest(parts))
}

/// The other fingerprints that a failure may have, where its resource's `name` is also a plain word of the message.
///
/// A resource named `quota` has that word ignored in "quota exceeded", and so seems to have a cause of its own.
/// These are its fingerprints if the name is a plain word everywhere, or everywhere but in one place.
pub(crate) fn fingerprints_with_name(
    class: Class,
    code: Option<&str>,
    message: &str,
    own: &[&str],
    name: &str,
) -> Vec<String> {
    let places: Vec<_> = places_of(message, name).take(MAX_PLACES).collect();
    if places.is_empty() {
        return Vec::new();
    }
    let mut fingerprints = vec![fingerprint(class, code, message, own)];
    // To ignore the name in its only place would give the fingerprint that the failure already has.
    if places.len() > 1 {
        for start in places {
            let without = format!("{}{IGNORED}{}", &message[..start], &message[start + name.len()..]);
            fingerprints.push(fingerprint(class, code, &without, own));
        }
    }
    fingerprints
}

/// Whether two messages are the same but for tokens that look like ids. An id that `is_known` to the resource
/// does make a difference.
#[cfg(feature = "operator")]
pub(crate) fn differ_only_in_ids(one: &str, other: &str, is_known: impl Fn(&str) -> bool) -> bool {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w-]+|[^\w\s-]"));
    let is_unknown_id = |token: &str| looks_like_id(token) && !is_known(token);
    let [one, other] = [one, other].map(|message| VARYING.replace_all(message, IGNORED));
    let [one, other] =
        [&one, &other].map(|message| Vec::from_iter(TOKEN.find_iter(message).map(|found| found.as_str())));
    one.len() == other.len()
        && one.iter().zip(&other).all(|(a, b)| a == b || (is_unknown_id(a) && is_unknown_id(b)))
}

#[cfg(feature = "operator")]
fn looks_like_id(token: &str) -> bool {
    let digits = token.bytes().filter(u8::is_ascii_digit).count();
    let capitals = token.bytes().filter(u8::is_ascii_uppercase).count();
    let is_hex = token.len() >= 16 && token.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_mixed = token.len() >= 12 && capitals >= 4 && digits > 0;
    let is_numbered = token.len() >= 8 && digits >= 2;
    is_hex || is_mixed || is_numbered
}

/// Where `word` begins in `text`, as a whole word only: a resource named `db` leaves `db-2` alone.
fn places_of<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_of_word = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let starts = text.match_indices(word).map(|(start, _)| start);
    starts.filter(move |&start| {
        !text[..start].ends_with(is_of_word) && !text[start + word.len()..].starts_with(is_of_word)
    })
}

fn without_word(text: &str, word: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut from = 0;
    for start in places_of(text, word) {
        kept.push_str(&text[from..start]);
        kept.push_str(IGNORED);
        from = start + word.len();
    }
    kept + &text[from..]
}
