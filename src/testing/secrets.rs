//! The values of Secrets, and where they have been seen that others can read.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::{
    author::{is_plain_key, is_secret_name},
    lifecycle::Target,
    text::digest,
};

/// A shorter value turns up in other text by chance.
const SHORTEST: usize = 6;

#[derive(Default)]
pub(super) struct Secrets {
    /// Each value that a Secret has had, as text and in base64, with words for which it is.
    values: BTreeMap<String, String>,
    /// What people have written outside Secrets. A value that stands there too is no secret.
    manifests: BTreeSet<String>,
    /// By value, the first place in which it was seen.
    shown: BTreeMap<String, String>,
}

/// The keys of a Secret that have a secret, each with its value in base64.
fn secret_entries(secret: &DynamicObject) -> impl Iterator<Item = (&String, &Value)> {
    let is_public = |key: &str| is_plain_key(key) || key.ends_with(".crt") || key.ends_with(".pub");
    secret.data["data"].as_object().into_iter().flatten().filter(move |(key, _)| !is_public(key))
}

/// The merge patch that gives a Secret new passwords. The same old values give the same new ones.
pub(super) fn rotation(secret: &DynamicObject) -> Value {
    // Beside a password, another key is more likely a URL or an id, which cannot be made up.
    let has_password = secret_entries(secret).any(|(key, _)| is_secret_name(key));
    let mut data = json!({});
    for (key, old) in secret_entries(secret).filter(|(key, _)| is_secret_name(key) || !has_password) {
        let new = format!("R0tated{:08x}", digest([key.clone(), old.to_string()]) >> 32);
        data[key] = json!(ByteString(new.into()));
    }
    json!({"data": data})
}

/// Whether `value` stands in `text`, and is not just part of a longer word.
fn has_word(text: &str, value: &str) -> bool {
    text.match_indices(value).any(|(start, _)| {
        let before = text[..start].chars().next_back();
        let after = text[start + value.len()..].chars().next();
        ![before, after].into_iter().flatten().any(char::is_alphanumeric)
    })
}

fn strings<'a>(json: &'a Value, all: &mut Vec<&'a str>) {
    match json {
        Value::String(text) => all.push(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, all)),
        Value::Object(fields) => fields.values().for_each(|field| strings(field, all)),
        _ => {}
    }
}

impl Secrets {
    /// Whether any Secret has had a value to look for.
    pub fn has_values(&self) -> bool {
        !self.values.is_empty()
    }

    /// A person has applied this manifest.
    pub fn note_manifest(&mut self, target: &Target, manifest: &Value) {
        let public = if target.is_secret() { &manifest["metadata"] } else { manifest };
        self.manifests.insert(public.to_string());
    }

    /// Learns the values of a Secret that has been stored, and searches any object for those that are known.
    pub fn inspect(&mut self, target: &Target, object: &DynamicObject, is_child: bool) {
        if target.is_secret() {
            self.learn(target, object, is_child);
        }
        if !self.has_values() {
            return;
        }
        self.search_json(&object.data["status"], || format!("the status of {target}"));
        let metadata = json!([object.metadata.annotations, object.metadata.labels]);
        self.search_json(&metadata, || format!("the metadata of {target}"));
        if is_child && !target.is_secret() {
            self.search_json(&object.data, || target.to_string());
        }
    }

    fn learn(&mut self, target: &Target, secret: &DynamicObject, is_child: bool) {
        // An operator's own Secret also has what it is free to publish, such as a URL or an id.
        for (key, base64) in secret_entries(secret).filter(|(key, _)| !is_child || is_secret_name(key)) {
            let bytes: ByteString = serde_json::from_value(base64.clone()).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes.0).trim().to_owned();
            // A test's password may be the word `password`, which any message may have.
            let is_common_word = is_secret_name(&text) && text.chars().all(char::is_alphabetic);
            if text.len() < SHORTEST || is_common_word {
                continue;
            }
            for spelling in [text, base64.as_str().unwrap_or_default().into()] {
                self.values.entry(spelling).or_insert_with(|| format!("the key {key} of {target}"));
            }
        }
    }

    /// Searches each string of `json`, which is in the place that `place` names.
    pub fn search_json(&mut self, json: &Value, place: impl Fn() -> String) {
        let mut all = Vec::new();
        strings(json, &mut all);
        for text in all {
            self.search(text, &place);
        }
    }

    pub fn search(&mut self, text: &str, place: impl Fn() -> String) {
        for value in self.values.keys().filter(|value| has_word(text, value)) {
            self.shown.entry(value.clone()).or_insert_with(&place);
        }
    }

    /// A value that has been shown, in words that do not repeat it.
    pub fn first_shown(&self) -> Option<String> {
        let is_public = |value: &str| self.manifests.iter().any(|manifest| has_word(manifest, value));
        let (value, place) = self.shown.iter().find(|(value, _)| !is_public(value))?;
        Some(format!("the value of {} is in {place}", self.values.get(value)?))
    }
}
