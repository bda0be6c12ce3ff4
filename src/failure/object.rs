//! Finds the code and the message in one JSON object of an error body, whatever its sender calls them.
//!
//! Keys are compared without letter case, `_` and `-`, so `errorcode` here finds `errorCode` and `error_code`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::{grpc, pattern};

/// How many keys of an object are searched.
const MAX_KEYS: usize = 256;

// In each list, an earlier key wins.

const CODES: &[&str] = &["code", "errorcode", "reason", "messageid", "errorname", "error"];
/// Keys whose value is a code only where it looks like one, since it can be much else.
const KINDS: &[&str] = &["type", "errortype", "id", "status"];
#[rustfmt::skip]
pub(super) const MESSAGES: &[&str] = &[
    "message", "errormessage", "errordescription", "errorsummary", "detail", "faultstring", "description",
    "errormsg", "msg", "title",
];
/// Keys whose value is a message where it has a space, and so is no code.
const SENTENCES: &[&str] = &["error", "reason", "details"];

/// `not_found`, `name-exists` or `RATE_LIMITED`.
static KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z]+([_-][a-z]+)+|[A-Z]+(_[A-Z]+)+)$"));

pub(super) type Object = Map<String, Value>;

pub(super) fn message_of(object: &Object) -> Option<&str> {
    let stated = MESSAGES.iter().find_map(|key| match get(object, key)? {
        // As in `{"lang": "en-US", "value": "..."}`.
        Value::Object(localised) => string(localised, "value"),
        _ => string(object, key),
    });
    stated.or_else(|| SENTENCES.iter().find_map(|key| string(object, key).filter(|text| text.contains(' '))))
}

/// The object's most specific code. `message` is what [`message_of`] found in it.
pub(super) fn code_of(object: &Object, message: Option<&str>) -> Option<String> {
    // AWS.
    if let Some(name) = object.get("__type").and_then(Value::as_str) {
        return Some(aws_code(string(object, "code").unwrap_or(name)).into());
    }
    // GraphQL keeps its code under `extensions`.
    if let Some(code) = stated_code(object).or_else(|| stated_code(get(object, "extensions")?.as_object()?)) {
        return Some(code);
    }
    // Google gives a number as `code`, and a gRPC name as `status`.
    let number = get(object, "code").and_then(Value::as_u64);
    if number.is_some()
        && let Some(status) = string(object, "status")
        && grpc::CODES.contains(&status)
    {
        return Some(status.into());
    }
    // With no message the object may be no error at all, and then its type or id is no code.
    if message.is_some()
        && let Some(kind) =
            KINDS.iter().find_map(|key| string(object, key).filter(|name| is_kind(object, key, name)))
    {
        return Some(kind.into());
    }
    // A small number alone is gRPC's, where 0 is no failure.
    let number = usize::try_from(number?).ok().filter(|number| *number > 0)?;
    grpc::CODES.get(number).map(|name| (*name).into())
}

/// The first value under one of [`CODES`] that can be a code.
fn stated_code(object: &Object) -> Option<String> {
    CODES.iter().find_map(|key| {
        let text = match string(object, key) {
            Some(text) => text.to_owned(),
            None => get(object, key)?.as_u64()?.to_string(),
        };
        let is_sentence = text.contains(' ');
        // A number of up to three digits only restates the status.
        let is_status = text.len() <= 3 && text.parse::<i64>().is_ok();
        (!is_sentence && !is_status).then_some(text)
    })
}

/// Whether `name`, the value under one of [`KINDS`], names a kind of error.
fn is_kind(object: &Object, key: &str, name: &str) -> bool {
    // The problem details of RFC 9457, whose `type` is any URI.
    let is_problem = object.contains_key("detail") || object.contains_key("title");
    match key {
        "type" if is_problem => name != "about:blank",
        // An error of GraphQL has a path.
        "type" if object.contains_key("path") => true,
        // In so small an object it is the id of an error, and not of a resource.
        "id" if object.len() <= 3 => name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'),
        _ => KIND.is_match(name) || name.ends_with("Exception"),
    }
}

/// The code in the name of an AWS error: `aws.service#Name:http://...` gives `Name`.
pub(super) fn aws_code(raw: &str) -> &str {
    let name = raw.split(':').next().unwrap_or(raw);
    name.rsplit('#').next().unwrap_or(name)
}

/// Whether `name`, as a body spells it, is `key`.
pub(super) fn is_key(name: &str, key: &str) -> bool {
    let kept = name.bytes().filter(|byte| !matches!(byte, b'_' | b'-'));
    kept.map(|byte| byte.to_ascii_lowercase()).eq(key.bytes())
}

/// The value under `key`, in any spelling.
pub(super) fn get<'a>(object: &'a Object, key: &str) -> Option<&'a Value> {
    object.iter().take(MAX_KEYS).find(|(name, _)| is_key(name, key)).map(|(_, value)| value)
}

/// The text under `key`, trimmed, unless it is empty.
pub(super) fn string<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    get(object, key)?.as_str().map(str::trim).filter(|text| !text.is_empty())
}
