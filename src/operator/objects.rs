//! Reads one object from its JSON text, however deeply that is nested.
//!
//! The API server stores JSON that is 10,000 levels deep, and serde_json reads 128. So what is too deep is
//! cut off, and the object is marked. It is then still known by its name, and its status can say what is wrong.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, value::RawValue};

use crate::{
    annotations::{LAST_APPLIED, UNREADABLE},
    failure::{Class, Failure},
};

/// How many levels are read. It leaves room for the few levels that the library wraps around an object.
const MAX_DEPTH: usize = 100;
/// serde_json takes an object that begins so for JSON text of its own, which need not be valid. Within a
/// string the quote would be escaped.
const RESERVED_KEY: &str = r#"{"$serde_json::private::"#;
/// The code for a reply that does not decode.
pub(super) const BAD_REPLY: &str = "BadReply";

pub(super) fn parse<'a, T: serde::Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(|error| bad_reply(&error))
}

/// The failure for a reply that does not decode. It leaves out serde's own words, which can quote a value.
pub(super) fn bad_reply(error: &serde_json::Error) -> Failure {
    let message = format!("the API server's reply does not decode, at column {}", error.column());
    Failure::new(Class::Unknown, message).with_code(BAD_REPLY)
}

/// Decodes an object. Where part of it cannot be read, the annotation [`UNREADABLE`] says why.
pub(super) fn read(json: &[u8]) -> Result<DynamicObject, Failure> {
    let json = String::from_utf8_lossy(json);
    let has_reserved_key = json.contains(RESERVED_KEY);
    let json = if has_reserved_key { json.replace(RESERVED_KEY, r#"{"$"#).into() } else { json };
    let text = cut_off_depths(json.as_bytes());
    let is_cut = matches!(text, Cow::Owned(_));
    let mut object: DynamicObject = parse(&text).or_else(|_| parse(&without_managed_fields(&text)?))?;
    drop_unwanted_metadata(&mut object);

    if is_cut {
        tracing::warn!(
            namespace = object.namespace(),
            name = object.name_any(),
            "part of this object is nested too deeply, and is not read"
        );
    }
    let why = if has_reserved_key {
        Some("it has a key that begins with $serde_json::private::".to_owned())
    } else if is_cut {
        field_at_max_depth(&object).map(|name| format!("{name} is nested more than {MAX_DEPTH} levels deep"))
    } else {
        None
    };
    if let Some(why) = why {
        object.annotations_mut().insert(UNREADABLE.into(), why);
    }
    Ok(object)
}

fn drop_unwanted_metadata(object: &mut DynamicObject) {
    // Nothing here reads it, and it is often half of an object. So a cut in it does no harm.
    object.metadata.managed_fields = None;
    let is_secret = object.types.as_ref().is_some_and(|types| types.kind == "Secret");
    let Some(annotations) = &mut object.metadata.annotations else { return };
    // Only `read` may say that an object is unreadable.
    annotations.remove(UNREADABLE);
    // This one repeats the Secret's values.
    if is_secret {
        annotations.remove(LAST_APPLIED);
    }
}

/// The first field beside the metadata that reaches the deepest level, and so may have been cut.
fn field_at_max_depth(object: &DynamicObject) -> Option<&str> {
    // The object itself is one level.
    let (name, _) = object.data.as_object()?.iter().find(|(_, value)| 1 + depth(value) >= MAX_DEPTH)?;
    Some(name)
}

/// The object's text without its managed fields. They are the one part of the metadata
/// where a client can store what does not decode, such as the year 9999.
fn without_managed_fields(json: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut fields: BTreeMap<String, Box<RawValue>> = parse(json)?;
    if let Some(metadata) = fields.get_mut("metadata") {
        let mut rest: BTreeMap<String, Box<RawValue>> = parse(metadata.get().as_bytes())?;
        rest.remove("managedFields");
        *metadata = serde_json::value::to_raw_value(&rest)?;
    }
    Ok(serde_json::to_vec(&fields)?)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Puts `null` in the place of each object or array that begins below the deepest level. The text is
/// borrowed if there is none.
fn cut_off_depths(json: &[u8]) -> Cow<'_, [u8]> {
    let mut kept = Vec::new();
    // Where the text that is not in `kept` yet begins.
    let mut rest = 0;
    let mut level = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.iter().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            // What is escaped may be a quote.
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !is_in_string => {
                level += 1;
                if level == MAX_DEPTH + 1 {
                    kept.extend_from_slice(&json[rest..index]);
                    kept.extend_from_slice(b"null");
                    // Nothing more is kept, unless its closing bracket comes.
                    rest = json.len();
                }
            }
            b'}' | b']' if !is_in_string => {
                if level == MAX_DEPTH + 1 {
                    rest = index + 1;
                }
                level = level.saturating_sub(1);
            }
            _ => {}
        }
    }
    if kept.is_empty() {
        return Cow::Borrowed(json);
    }
    kept.extend_from_slice(&json[rest..]);
    Cow::Owned(kept)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn nested(levels: usize) -> String {
        format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
    }

    fn mark(object: &DynamicObject) -> Option<&str> {
        object.annotations().get(UNREADABLE).map(String::as_str)
    }

    #[test]
    fn what_is_too_deep_is_cut_off_and_named_and_the_rest_is_kept() {
        for (levels, is_cut) in [(98, false), (99, true), (10_000, true)] {
            let status = format!(r#"{{"deep":{0},"again":[{0}],"id":"\\\"{{["}}"#, nested(levels - 1));
            let object =
                read(format!(r#"{{"metadata":{{"name":"a"}},"status":{status}}}"#).as_bytes()).unwrap();
            assert_eq!(object.data["status"]["id"], "\\\"{[");
            assert_eq!(mark(&object), is_cut.then_some("status is nested more than 100 levels deep"));
        }
    }

    #[test]
    fn deep_managed_fields_do_no_harm_and_a_secret_loses_the_annotation_with_its_values() {
        let metadata = format!(
            r#"{{"managedFields":[{{"fieldsV1":{}}}],"annotations":{{"{LAST_APPLIED}":"hunter2"}}}}"#,
            nested(200)
        );
        let object =
            read(format!(r#"{{"apiVersion":"v1","kind":"Secret","metadata":{metadata}}}"#).as_bytes());
        assert_eq!(json!(object.unwrap().metadata), json!({"annotations": {}}));
    }

    #[test]
    fn whatever_else_a_client_can_store_is_read() {
        let metadata =
            json!({"managedFields": [{"time": "9999-12-31T23:59:59Z"}], "annotations": {UNREADABLE: "so"}});
        let object =
            read(json!({"metadata": metadata, "spec": {"text": RESERVED_KEY}}).to_string().as_bytes())
                .unwrap();
        assert_eq!((mark(&object), &object.data["spec"]["text"]), (None, &json!(RESERVED_KEY)));
        let object = read(br#"{"metadata":{},"spec":{"$serde_json::private::RawValue":"no JSON"}}"#).unwrap();
        assert!(mark(&object).unwrap().contains("has a key"));
    }

    #[test]
    fn a_reply_that_does_not_decode_is_not_quoted() {
        let failure = read(br#"{"metadata": {"generation": "hunter2"}}"#).unwrap_err();
        assert!(failure.code() == Some("BadReply") && !failure.to_string().contains("hunter2"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn no_text_is_left_too_deep(start in 95..105_usize, text in r#"[\[\]"1,]{0,40}"#) {
            let text = format!("{}{text}{}", "[".repeat(start), "]".repeat(start));
            let cut = serde_json::from_slice::<Value>(&cut_off_depths(text.as_bytes()));
            if let Ok(whole) = serde_json::from_str::<Value>(&text) {
                prop_assert_eq!(depth(&cut.unwrap()), depth(&whole).min(MAX_DEPTH));
            }
        }
    }
}
