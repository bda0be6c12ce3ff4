//! Reads one object from its JSON text, however deeply that is nested.
//!
//! The API server stores JSON that is 10,000 levels deep, and serde_json reads 128. So what is too deep is
//! cut off, and the object is marked. It is then still known by its name, and its status can say what is wrong.

use std::borrow::Cow;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::request::parse;
use crate::{annotations::UNREADABLE, engine::LAST_APPLIED, failure::Failure};

/// It leaves room for the few levels that the library wraps around an object.
const MAX_DEPTH: usize = 100;

pub(super) fn read(json: &[u8]) -> Result<DynamicObject, Failure> {
    let text = cut_off_depths(json);
    let mut object: DynamicObject = parse(&text)?;
    // Nothing here reads it, and it is often half of an object. So a cut in it does no harm.
    object.metadata.managed_fields = None;
    if object.types.as_ref().is_some_and(|types| types.kind == "Secret") {
        object.metadata.annotations.iter_mut().for_each(|all| _ = all.remove(LAST_APPLIED));
    }
    if matches!(text, Cow::Owned(_)) {
        let mut fields = object.data.as_object().into_iter().flatten();
        let deep = fields.find(|(_, value)| 1 + depth(value) >= MAX_DEPTH);
        let why = deep.map(|(name, _)| format!("{name} is nested more than {MAX_DEPTH} levels deep"));
        let (namespace, name) = (object.namespace(), object.name_any());
        tracing::warn!(namespace, name, "part of this object is nested too deeply, and is not read");
        if let Some(why) = why {
            object.annotations_mut().insert(UNREADABLE.into(), why);
        }
    }
    Ok(object)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Puts `null` in the place of each object or array that begins below the deepest level.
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
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !is_in_string => {
                level += 1;
                if level == MAX_DEPTH + 1 {
                    kept.extend_from_slice(&json[rest..index]);
                    kept.extend_from_slice(b"null");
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
