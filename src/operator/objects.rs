//! Reads one object from its JSON text, however deeply that is nested.
//!
//! The API server stores JSON that is 10,000 levels deep, and serde_json reads 128. So what is too deep is
//! cut off, and the object is marked. It is then still known by its name, and its status can say what is wrong.

use std::borrow::Cow;

use kube::api::{ObjectMeta, TypeMeta};
use serde::{Deserialize, de::value::MapDeserializer};
use serde_json::{Value, value::RawValue};

use crate::{
    annotations::{LAST_APPLIED, UNREADABLE},
    author::{Packed, RawFields},
    failure::{Class, Failure},
};

/// How many levels are read. It leaves room for the few levels that the library wraps around an object.
const MAX_DEPTH: usize = 100;
/// serde_json takes an object that begins so for JSON text of its own, which need not be valid. Within a
/// string the quote would be escaped.
const RESERVED_KEY: &str = r#"{"$serde_json::private::"#;
/// The code for a reply that does not decode.
pub(super) const BAD_REPLY: &str = "BadReply";

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(|error| bad_reply(&error))
}

/// The failure for a reply that does not decode. It leaves out serde's own words, which can quote a value.
pub(super) fn bad_reply(error: &serde_json::Error) -> Failure {
    let message = format!("the API server's reply does not decode, at column {}", error.column());
    Failure::new(Class::Unknown, message).with_code(BAD_REPLY)
}

/// Packs an object, and builds no tree of it. Where part of it cannot be read, the annotation [`UNREADABLE`] says why.
pub(super) fn read(json: &str) -> Result<Packed, Failure> {
    let has_reserved_key = json.contains(RESERVED_KEY);
    let json: Cow<'_, str> =
        if has_reserved_key { json.replace(RESERVED_KEY, r#"{"$"#).into() } else { json.into() };
    let text = cut_off_depths(&json);
    let is_cut = matches!(text, Cow::Owned(_));

    let mut fields: RawFields<'_> = parse_text(&text)?;
    let types = take_types(&mut fields)?;
    let mut metadata = match fields.remove("metadata") {
        Some(metadata) => read_metadata(metadata, types.as_ref())?,
        None => ObjectMeta::default(),
    };
    if is_cut {
        tracing::warn!(
            namespace = metadata.namespace,
            name = metadata.name,
            "part of this object is nested too deeply, and is not read"
        );
    }
    let why = if has_reserved_key {
        Some("it has a key that begins with $serde_json::private::".to_owned())
    } else if is_cut {
        field_at_max_depth(&fields).map(|name| format!("{name} is nested more than {MAX_DEPTH} levels deep"))
    } else {
        None
    };
    if let Some(why) = why {
        metadata.annotations.get_or_insert_default().insert(UNREADABLE.into(), why);
    }
    let status = fields.remove("status").map(RawValue::get);
    Ok(Packed::of_parts(types, metadata, status, &fields))
}

fn parse_text<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| bad_reply(&error))
}

/// Takes out the API version and the kind. The items of a list may have neither.
fn take_types(fields: &mut RawFields<'_>) -> Result<Option<TypeMeta>, Failure> {
    let (Some(api_version), Some(kind)) = (fields.remove("apiVersion"), fields.remove("kind")) else {
        return Ok(None);
    };
    Ok(Some(TypeMeta { api_version: parse_text(api_version.get())?, kind: parse_text(kind.get())? }))
}

fn read_metadata(json: &RawValue, types: Option<&TypeMeta>) -> Result<ObjectMeta, Failure> {
    let mut fields: RawFields<'_> = parse_text(json.get())?;
    // Nothing here reads these, so a cut in them does no harm. They are also the one part of the metadata
    // where a client can store what does not decode, such as the year 9999.
    fields.remove("managedFields");
    let mut metadata =
        ObjectMeta::deserialize(MapDeserializer::new(fields.into_iter().map(|(key, text)| (key.0, text))))
            .map_err(|error| bad_reply(&error))?;
    if let Some(annotations) = &mut metadata.annotations {
        // Only `read` may say that an object is unreadable.
        annotations.remove(UNREADABLE);
        // This one repeats the Secret's values.
        if types.is_some_and(|types| types.kind == "Secret") {
            annotations.remove(LAST_APPLIED);
        }
    }
    Ok(metadata)
}

/// The first of an object's fields that reaches the deepest level, and so may have been cut.
fn field_at_max_depth<'a>(fields: &'a RawFields<'_>) -> Option<&'a str> {
    // The object itself is one level.
    let is_deep = |text: &RawValue| parse_text(text.get()).is_ok_and(|value| 1 + depth(&value) >= MAX_DEPTH);
    fields.iter().find(|(_, text)| is_deep(text)).map(|(name, _)| &*name.0)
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
fn cut_off_depths(json: &str) -> Cow<'_, str> {
    // Counting is several times faster than the scan below.
    if json.bytes().filter(|byte| matches!(byte, b'{' | b'[')).count() <= MAX_DEPTH {
        return Cow::Borrowed(json);
    }
    let mut kept = String::new();
    // Where the text that is not in `kept` yet begins.
    let mut rest = 0;
    let mut level = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.bytes().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            // What is escaped may be a quote.
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !is_in_string => {
                level += 1;
                if level == MAX_DEPTH + 1 {
                    kept.push_str(&json[rest..index]);
                    kept.push_str("null");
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
    kept.push_str(&json[rest..]);
    Cow::Owned(kept)
}

#[cfg(test)]
mod tests {
    use kube::{ResourceExt, api::DynamicObject};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(json: &[u8]) -> Result<DynamicObject, Failure> {
        super::read(str::from_utf8(json).unwrap()).map(|packed| packed.whole())
    }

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
            let cut = serde_json::from_str::<Value>(&cut_off_depths(&text));
            if let Ok(whole) = serde_json::from_str::<Value>(&text) {
                prop_assert_eq!(depth(&cut.unwrap()), depth(&whole).min(MAX_DEPTH));
            }
        }
    }
}
