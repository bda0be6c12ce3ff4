//! Takes an error body apart, whoever sent it.
//!
//! Providers wrap the real cause in one envelope after another, so a body is read as a list of layers, outermost
//! first. This file walks from one layer to the next, and `object` reads each. Start with [`Body::read_object`].

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::Value;

use super::{
    hint,
    object::{MESSAGES, Object, code_of, get, is_key, message_of, string},
    pattern,
    rules::Evidence,
    tree::tree,
};

const MAX_DEPTH: usize = 24;
/// How many opening braces of one message are tried as the start of JSON.
const MAX_BRACES: usize = 4;
/// How many values are visited in all, since JSON within strings multiplies the work.
const MAX_VISITS: usize = 256;
/// How many of a list of sentences make up the message.
const MAX_SENTENCES: usize = 8;

/// The keys under which the next layer is, most specific first. They are spelt as [`get`] compares them.
#[rustfmt::skip]
const INNER: &[&str] = &[
    "details", "causes", "errorcauses", "errorchain", "subproblems", "rootcause", "causedby", "errormessages",
    "errors", "error", "odata.error", "innererror", "fault", "statusmessage", "properties", "server",
    "fieldviolations", "violations", "invalidparams", "message", "detail",
];
/// Those of [`INNER`] whose value may be a map of field to messages.
const FIELD_MAPS: &[&str] = &["errors", "message", "error", "detail"];

/// The parts of an HTML page that are not its text.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?is)<(script|style)\b.*?</(script|style)>|<title>.*?</title>|<[a-z/!?][^>]*>")
});

/// What one envelope says.
#[derive(Debug, Default)]
pub(super) struct Layer {
    pub code: Option<String>,
    pub message: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Body {
    /// Outermost first.
    pub layers: Vec<Layer>,
    pub request_id: Option<String>,
    pub retry_after: Option<Duration>,
    /// Google's name for the quota, which tells a rate from an amount.
    pub quota: Option<String>,
    /// How many values have been visited so far.
    visits: usize,
}

impl Body {
    pub fn read(text: &str) -> Self {
        // Patterns such as those of `hint` look for plain spaces, and a byte order mark would hide JSON.
        let text = text.replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut body = Self::default();
        if let Some(tree) = tree(text) {
            body.layers = body.read_value(&tree, 0);
            if body.layers.is_empty() {
                // With no envelope around it, only a list shows that a field has errors and not a value.
                body.layers = body.read_field_map(&tree, Value::is_array, 0);
            }
        }
        if body.layers.is_empty() && !text.is_empty() {
            let plain = if text.starts_with('<') { MARKUP.replace_all(text, " ") } else { text.into() };
            body.layers = body.read_prose(None, plain.trim(), 0);
        }
        body
    }

    /// What each layer says, the most specific first.
    pub fn evidence(&self) -> impl Iterator<Item = Evidence<'_>> + Clone {
        let innermost_first = self.layers.iter().rev();
        innermost_first
            .map(|layer| Evidence { code: layer.code.as_deref(), message: layer.message.as_deref() })
    }

    /// The most specific code.
    pub fn code(&self) -> Option<&str> {
        self.evidence().find_map(|layer| layer.code)
    }

    /// Each message, the most specific first.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.evidence().filter_map(|layer| layer.message)
    }

    fn read_value(&mut self, value: &Value, depth: usize) -> Vec<Layer> {
        self.visits += 1;
        if depth > MAX_DEPTH || self.visits > MAX_VISITS {
            return Vec::new();
        }
        match value {
            Value::Object(object) => self.read_object(object, depth + 1),
            Value::Array(items) if items.first().is_some_and(Value::is_string) => {
                self.read_sentences(items, depth + 1)
            }
            Value::Array(items) => self.read_error_list(items, depth + 1),
            _ => Vec::new(),
        }
    }

    /// A list of strings, which make up one message.
    fn read_sentences(&mut self, items: &[Value], depth: usize) -> Vec<Layer> {
        let joined = Vec::from_iter(items.iter().take(MAX_SENTENCES).filter_map(Value::as_str)).join("; ");
        match joined.trim() {
            "" => Vec::new(),
            message => self.read_prose(None, message, depth),
        }
    }

    /// Of a list of errors, the first that has a code, or else the first that says anything.
    fn read_error_list(&mut self, items: &[Value], depth: usize) -> Vec<Layer> {
        // Every item is visited: Google keeps the request id and the hint in later ones.
        let mut errors: Vec<_> =
            items.iter().take(MAX_VISITS).map(|item| self.read_value(item, depth)).collect();
        let with_code = errors.iter().position(|layers| layers.iter().any(|layer| layer.code.is_some()));
        match with_code.or_else(|| errors.iter().position(|layers| !layers.is_empty())) {
            Some(index) => errors.swap_remove(index),
            None => Vec::new(),
        }
    }

    /// An object's own layers, and then those within it.
    fn read_object(&mut self, object: &Object, depth: usize) -> Vec<Layer> {
        self.note_id_and_hint(object);
        if let Some(layers) = self.read_wrapper(object, depth) {
            return layers;
        }
        let message = message_of(object);
        let mut layers = match (code_of(object, message), message) {
            (code, Some(message)) => self.read_prose(code, message, depth),
            (None, None) => Vec::new(),
            (code, None) => vec![Layer { code, message: None }],
        };
        // A title is more general than the message, so it stands further out.
        if let Some(title) = string(object, "title")
            && Some(title) != message
        {
            layers.insert(0, Layer { code: None, message: Some(title.into()) });
        }
        if let Some(Layer { message: Some(text), .. }) = layers.last_mut() {
            prefix_field_name(object, text);
        }

        let mut inner = self.read_inner(object, depth);
        // A Kubernetes cause only adds to the message above it, and is dropped if it adds nothing.
        let has_causes = get(object, "details").is_some_and(|details| details.get("causes").is_some());
        if has_causes && let (Some(outer), Some(cause)) = (message, inner.last_mut()) {
            let extra = cause.message.take().filter(|extra| !outer.contains(extra));
            cause.message = extra.map(|extra| format!("{outer} {extra}"));
        }
        layers.append(&mut inner);
        layers
    }

    /// The layers under the first key of [`INNER`] that has any.
    fn read_inner(&mut self, object: &Object, depth: usize) -> Vec<Layer> {
        let mut first_found = Vec::new();
        // The later keys are read too, since a request id or a hint may be under any.
        for key in INNER {
            let Some(value) = get(object, key) else { continue };
            let mut found = self.read_value(value, depth);
            let is_localised_message = value.get("lang").is_some();
            let may_be_field_map = FIELD_MAPS.contains(key) && !is_localised_message;
            if found.is_empty() && may_be_field_map {
                found = self.read_field_map(value, |_| true, depth);
            }
            if first_found.is_empty() {
                first_found = found;
            }
        }
        first_found
    }

    /// A map such as `{"name": ["is taken"]}`, as one layer. Only values that `may_be_errors` are read.
    fn read_field_map(&mut self, map: &Value, may_be_errors: fn(&Value) -> bool, depth: usize) -> Vec<Layer> {
        let fields = match map {
            Value::Object(fields) if depth <= MAX_DEPTH => fields,
            _ => return Vec::new(),
        };
        let mut code = None;
        let mut sentences = Vec::new();
        for (field, value) in fields.iter().filter(|(_, value)| may_be_errors(value)).take(MAX_SENTENCES) {
            let mut layers = match value {
                Value::String(text) => vec![Layer { code: None, message: Some(text.clone()) }],
                _ => self.read_value(value, depth + 1),
            };
            // A field may have fields of its own.
            if layers.is_empty() && self.visits <= MAX_VISITS {
                layers = self.read_field_map(value, may_be_errors, depth + 1);
            }
            let Some(innermost) = layers.pop() else { continue };
            code = code.or(innermost.code);
            if let Some(message) = innermost.message {
                sentences.push(format!("{field}: {message}"));
            }
        }
        if sentences.is_empty() {
            return Vec::new();
        }
        vec![Layer { code, message: Some(sentences.join("; ")) }]
    }

    /// OpenStack's `{"NeutronError": {...}}` and `{"badRequest": {...}}`. None for an object of any other shape.
    fn read_wrapper(&mut self, object: &Object, depth: usize) -> Option<Vec<Layer>> {
        if object.len() != 1 {
            return None;
        }
        let (name, value) = object.iter().next()?;
        let inside = value.as_object()?;
        if INNER.iter().chain(MESSAGES).any(|key| is_key(name, key)) {
            return None;
        }
        let mut layers = self.read_value(value, depth);
        if let Some(first) = layers.first_mut()
            && first.code.is_none()
        {
            // Where `code` only restates the status, the wrapper's name is the code.
            let restates_status = inside.get("code").is_some_and(Value::is_number);
            first.code = string(inside, "type").or(restates_status.then_some(name)).map(Into::into);
        }
        Some(layers)
    }

    /// A message, and the layers of any JSON within it.
    fn read_prose(&mut self, code: Option<String>, message: &str, depth: usize) -> Vec<Layer> {
        let mut own = Layer { code, message: Some(message.to_owned()) };
        for (start, _) in message.match_indices('{').take(MAX_BRACES) {
            // As a stream, so that text may follow the JSON.
            let mut values = serde_json::Deserializer::from_str(&message[start..]).into_iter();
            let Some(Ok(value)) = values.next() else { continue };
            let inner = self.read_value(&value, depth + 1);
            let is_only_json = values.byte_offset() == message.len();
            if is_only_json && depth > 0 {
                // A message further out reads better.
                own.message = None;
            }
            if inner.iter().any(|layer| layer.message.is_some()) {
                return std::iter::once(own).chain(inner).collect();
            }
        }
        vec![own]
    }

    /// Keeps the first request id, quota and retry hint that any object has.
    fn note_id_and_hint(&mut self, object: &Object) {
        let first_of = |keys: &[&str]| keys.iter().find_map(|key| string(object, key)).map(str::to_owned);
        if self.request_id.is_none() {
            self.request_id = first_of(&["requestid", "correlationid", "traceid", "errorid"]);
        }
        if self.quota.is_none() {
            self.quota = first_of(&["quotaid", "quotalimit"]);
        }
        if self.retry_after.is_none() {
            let keys = ["retrydelay", "retryafter", "retryafterseconds"];
            self.retry_after = keys.iter().find_map(|key| delay(get(object, key)?));
        }
    }
}

/// Puts the name of the field that `object` is about before its `message`, unless that is named already.
fn prefix_field_name(object: &Object, message: &mut String) {
    let Some(field) = string(object, "field").or_else(|| string(object, "param")) else { return };
    // Kubernetes names the field in the message further out.
    let is_kubernetes_cause = object.contains_key("reason") && object.contains_key("message");
    if !message.contains(field) && !is_kubernetes_cause {
        *message = format!("{field}: {message}");
    }
}

/// A delay in seconds, as `30`, `"30"` or `"30s"`.
fn delay(value: &Value) -> Option<Duration> {
    let seconds = match value {
        // Google rounds its delay down.
        Value::String(text) if text.ends_with('s') => text.trim_end_matches('s').parse::<f64>().ok()? + 1.0,
        Value::String(text) => text.parse().ok()?,
        other => other.as_f64()?,
    };
    hint::seconds(seconds)
}
