//! Tells a repeat of a failure from a different one.
//!
//! Only what is known to differ between repeats is ignored. An id with no label stays, since
//! "subnet A not found" and "subnet B not found" are two causes.

use std::sync::LazyLock;

use regex::Regex;

use super::{Class, pattern};

const MAX_PLACES: usize = 8;
const LABELLED_ID: &str = r#"(?i)\b(?:(?:request|activity|correlation|operation|trace|tracking|transaction|host|ray|error|incident|reference)[ _-]?id(?: is)?|correlation|tracking)["']?[ :=#]+["']?([[:alpha:]_-]*\d[[:alnum:]+/=_-]*)|\b(req-[[:alnum:]-]*\d[[:alnum:]-]*)"#;

static REQUEST_ID: LazyLock<Regex> = LazyLock::new(|| pattern(LABELLED_ID));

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

/// How much of a quota or a rate is in use moves while the cause stays the same.
static USAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(used|usage|measured\w*)\b[^0-9,]{0,24}\d+(\.\d+)?"));

pub(super) fn request_id_in(message: &str) -> Option<&str> {
    let found = REQUEST_ID.captures(message)?;
    found.get(1).or(found.get(2)).map(|id| id.as_str())
}

/// `own` holds the request id and the names of the resource itself.
pub(crate) fn fingerprint(class: Class, code: Option<&str>, message: &str, own: &[&str]) -> String {
    let mut message = VARYING.replace_all(message, "\0").into_owned();
    if matches!(class, Class::Quota | Class::Throttled) {
        message = USAGE.replace_all(&message, "\0").into_owned();
    }
    for name in own.iter().filter(|name| !name.is_empty()) {
        message = without_word(&message, name);
    }
    let parts = [&class.to_string(), code.unwrap_or_default(), &message];
    format!("{:016x}", crate::text::digest(parts))
}

/// The fingerprints that it has if `name` is a plain word everywhere, or everywhere but in one place.
pub(crate) fn fingerprints_with_name(
    class: Class,
    code: Option<&str>,
    message: &str,
    own: &[&str],
    name: &str,
) -> Vec<String> {
    let places: Vec<_> = places_of(message, name).take(MAX_PLACES).collect();
    let without = |start: usize| format!("{}\0{}", &message[..start], &message[start + name.len()..]);
    let readings = places
        .first()
        .map(|_| message.to_owned())
        .into_iter()
        .chain(places.iter().filter(|_| places.len() > 1).map(|start| without(*start)));
    readings.map(|reading| fingerprint(class, code, &reading, own)).collect()
}

/// Whether two messages are the same but for tokens that look like ids, none of which `is_held`.
#[cfg(feature = "operator")]
pub(crate) fn differ_only_in_ids(one: &str, other: &str, is_held: impl Fn(&str) -> bool) -> bool {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w-]+|[^\w\s-]"));
    let is_stray_id = |token: &str| {
        let is_hex = token.len() >= 16 && token.bytes().all(|byte| byte.is_ascii_hexdigit());
        let digits = token.bytes().filter(u8::is_ascii_digit).count();
        let is_mixed =
            token.len() >= 12 && token.bytes().filter(u8::is_ascii_uppercase).count() >= 4 && digits > 0;
        (is_hex || is_mixed || (token.len() >= 8 && digits >= 2)) && !is_held(token)
    };
    let [one, other] = [one, other].map(|message| VARYING.replace_all(message, "\0"));
    let [one, other] =
        [&one, &other].map(|message| Vec::from_iter(TOKEN.find_iter(message).map(|found| found.as_str())));
    one.len() == other.len()
        && one.iter().zip(&other).all(|(a, b)| a == b || (is_stray_id(a) && is_stray_id(b)))
}

/// Whole words only: a resource named `db` leaves `db-2` alone.
fn places_of<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let joins = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let starts = text.match_indices(word).map(|(start, _)| start);
    starts.filter(move |&start| {
        !text[..start].ends_with(joins) && !text[start + word.len()..].starts_with(joins)
    })
}

fn without_word(text: &str, word: &str) -> String {
    let (mut kept, mut from) = (String::with_capacity(text.len()), 0);
    for start in places_of(text, word) {
        kept.push_str(&text[from..start]);
        kept.push('\0');
        from = start + word.len();
    }
    kept + &text[from..]
}
