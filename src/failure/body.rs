//! Takes an error body apart, whoever sent it.
//!
//! Providers wrap the real cause in one envelope after another, so a body is read as a list of
//! layers, outermost first.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::{Map, Value};

use super::{grpc, pattern, rules::Said, tree::tree};

const MAX_DEPTH: usize = 24;
/// How many opening braces of one message are tried as the start of JSON.
const MAX_BRACES: usize = 4;
/// How many values are visited in all, since JSON within strings multiplies the work.
const MAX_VISITS: usize = 256;
/// How many of a list of sentences make up the message.
const MAX_SENTENCES: usize = 8;

// Keys are compared without letter case, `_` and `-`.

/// Where the next layer is, most specific first.
#[rustfmt::skip]
const INNER: &[&str] = &[
    "details", "causes", "errorcauses", "errorchain", "subproblems", "rootcause", "causedby", "errormessages",
    "errors", "error", "odata.error", "innererror", "fault", "statusmessage", "properties", "server",
    "fieldviolations", "violations", "invalidparams", "message", "detail",
];
/// These may hold a map of field to messages.
const FIELD_MAPS: &[&str] = &["errors", "message", "error", "detail"];
const CODES: &[&str] = &["code", "errorcode", "reason", "messageid", "errorname", "error"];
/// These hold a code only where it looks like one, since they can hold much else.
const KINDS: &[&str] = &["type", "errortype", "id", "status"];
#[rustfmt::skip]
const MESSAGES: &[&str] = &[
    "message", "errormessage", "errordescription", "errorsummary", "detail", "faultstring", "description",
    "errormsg", "msg", "title",
];
/// These hold a message where they hold no code.
const SENTENCES: &[&str] = &["error", "reason", "details"];

/// `not_found`, `name-exists` or `RATE_LIMITED`.
static KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([a-z]+([_-][a-z]+)+|[A-Z]+(_[A-Z]+)+)$"));
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?is)<(script|style)\b.*?</(script|style)>|<title>.*?</title>|<[a-z/!?][^>]*>")
});

#[derive(Debug, Default)]
pub(super) struct Layer {
    pub code: Option<String>,
    pub message: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Body {
    pub layers: Vec<Layer>,
    pub request_id: Option<String>,
    pub retry_after: Option<Duration>,
    /// Google's name for the quota, which tells a rate from an amount.
    pub quota: Option<String>,
    visits: usize,
}

impl Body {
    /// The most specific first.
    pub fn said(&self) -> impl Iterator<Item = Said<'_>> + Clone {
        self.layers.iter().rev().map(|layer| (layer.code.as_deref(), layer.message.as_deref()))
    }

    pub fn read(text: &str) -> Self {
        let text = text.replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut body = Self::default();
        if let Some(tree) = tree(text) {
            body.layers = body.dig(&tree, 0);
            if body.layers.is_empty() {
                body.layers = body.fields(&tree, Value::is_array, 0);
            }
        }
        if body.layers.is_empty() && !text.is_empty() {
            let plain = if text.starts_with('<') { MARKUP.replace_all(text, " ") } else { text.into() };
            body.layers = body.prose(None, plain.trim(), 0);
        }
        body
    }

    fn dig(&mut self, value: &Value, depth: usize) -> Vec<Layer> {
        self.visits += 1;
        if depth > MAX_DEPTH || self.visits > MAX_VISITS {
            return Vec::new();
        }
        match value {
            Value::Object(object) => self.object(object, depth + 1),
            Value::Array(items) if items.first().is_some_and(Value::is_string) => {
                let sentences = Vec::from_iter(items.iter().take(MAX_SENTENCES).filter_map(Value::as_str));
                Some(sentences.join("; ").trim())
                    .filter(|all| !all.is_empty())
                    .map(|all| self.prose(None, all, depth + 1))
                    .unwrap_or_default()
            }
            Value::Array(items) => {
                // Every item is visited: Google keeps the request id and the hint in later ones.
                let found: Vec<_> =
                    items.iter().take(MAX_VISITS).map(|item| self.dig(item, depth + 1)).collect();
                let coded = found.iter().position(|layers| layers.iter().any(|l| l.code.is_some()));
                let pick = coded.or_else(|| found.iter().position(|layers| !layers.is_empty()));
                pick.and_then(|index| found.into_iter().nth(index)).unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }

    fn object(&mut self, object: &Map<String, Value>, depth: usize) -> Vec<Layer> {
        self.note_id_and_hint(object);
        if let Some(layers) = self.wrapper(object, depth) {
            return layers;
        }
        let message = MESSAGES.iter().find_map(|key| match get(object, key)? {
            Value::Object(localised) => string(localised, "value"),
            _ => string(object, key),
        });
        let is_sentence = |text: &&str| text.contains(' ');
        let message =
            message.or_else(|| SENTENCES.iter().find_map(|key| string(object, key).filter(is_sentence)));
        let mut layers = match (code(object, message.is_some()), message) {
            (code, Some(message)) => self.prose(code, message, depth),
            (None, None) => Vec::new(),
            (code, None) => vec![Layer { code, message: None }],
        };
        let title = string(object, "title").filter(|title| Some(*title) != message);
        layers.splice(..0, title.map(|title| Layer { code: None, message: Some(title.into()) }));
        let mut nested = Vec::new();
        for (key, value) in INNER.iter().filter_map(|key| Some((key, get(object, key)?))) {
            let found = self.dig(value, depth);
            let is_map = found.is_empty() && FIELD_MAPS.contains(key) && value.get("lang").is_none();
            nested.push(if is_map { self.fields(value, |_| true, depth) } else { found });
        }
        let mut inner = nested.into_iter().find(|layers| !layers.is_empty()).unwrap_or_default();
        let field = ["field", "param"].iter().find_map(|key| string(object, key));
        // Kubernetes, which has both keys, names the field further out.
        if let (Some(field), Some(Layer { message: Some(text), .. })) = (field, layers.last_mut())
            && !text.contains(field)
            && !(object.contains_key("reason") && object.contains_key("message"))
        {
            *text = format!("{field}: {text}");
        }
        // A Kubernetes cause only adds to the message above it.
        if get(object, "details").is_some_and(|details| details.get("causes").is_some())
            && let (Some(outer), Some(cause)) = (message, inner.last_mut())
        {
            let extra = cause.message.take().filter(|extra| !outer.contains(extra));
            cause.message = extra.map(|extra| format!("{outer} {extra}"));
        }
        layers.append(&mut inner);
        layers
    }

    /// A map of field to messages, among the values that `may_be` such.
    fn fields(&mut self, map: &Value, may_be: fn(&Value) -> bool, depth: usize) -> Vec<Layer> {
        let (mut code, mut sentences) = (None, Vec::new());
        let entries = map.as_object().filter(|_| depth <= MAX_DEPTH).into_iter().flatten();
        for (field, value) in entries.filter(|(_, value)| may_be(value)).take(MAX_SENTENCES) {
            let mut layers = match value {
                Value::String(text) => vec![Layer { code: None, message: Some(text.clone()) }],
                _ => self.dig(value, depth + 1),
            };
            if layers.is_empty() && self.visits <= MAX_VISITS {
                layers = self.fields(value, may_be, depth + 1);
            }
            let Some(layer) = layers.pop() else { continue };
            code = code.or(layer.code);
            sentences.extend(layer.message.map(|message| format!("{field}: {message}")));
        }
        Vec::from_iter((!sentences.is_empty()).then(|| Layer { code, message: Some(sentences.join("; ")) }))
    }

    /// OpenStack's `{"NeutronError": {...}}` and `{"badRequest": {...}}`.
    fn wrapper(&mut self, object: &Map<String, Value>, depth: usize) -> Option<Vec<Layer>> {
        let (name, value) = object.iter().next().filter(|_| object.len() == 1)?;
        let inside = value.as_object()?;
        if INNER.iter().chain(MESSAGES).any(|key| is_key(name, key)) {
            return None;
        }
        let mut layers = self.dig(value, depth);
        if let Some(first) = layers.first_mut().filter(|first| first.code.is_none()) {
            let restates_status = inside.get("code").is_some_and(Value::is_number);
            first.code = string(inside, "type").or(restates_status.then_some(name)).map(Into::into);
        }
        Some(layers)
    }

    /// A message, and the layers of any JSON within it.
    fn prose(&mut self, code: Option<String>, message: &str, depth: usize) -> Vec<Layer> {
        let mut layers = vec![Layer { code, message: Some(message.to_owned()) }];
        for (start, _) in message.match_indices('{').take(MAX_BRACES) {
            let mut values = serde_json::Deserializer::from_str(&message[start..]).into_iter();
            let Some(Ok(value)) = values.next() else { continue };
            let inner = self.dig(&value, depth + 1);
            if depth > 0 && values.byte_offset() == message.len() {
                // Nothing but data: a message further out reads better.
                layers[0].message = None;
            }
            if inner.iter().any(|layer| layer.message.is_some()) {
                layers.extend(inner);
                break;
            }
        }
        layers
    }

    fn note_id_and_hint(&mut self, object: &Map<String, Value>) {
        let id = ["requestid", "correlationid", "traceid", "errorid"].iter().find_map(|k| string(object, k));
        self.quota = self
            .quota
            .take()
            .or_else(|| Some(string(object, "quotaid").or(string(object, "quotalimit"))?.into()));
        self.request_id = self.request_id.take().or(id.map(Into::into));
        let hint = ["retrydelay", "retryafter", "retryafterseconds"].iter().find_map(|key| {
            let (seconds, rounding) = match get(object, key)? {
                // Google rounds its delay down.
                Value::String(text) if text.ends_with('s') => (text.trim_end_matches('s').parse().ok()?, 1.0),
                Value::String(text) => (text.parse().ok()?, 0.0),
                other => (other.as_f64()?, 0.0),
            };
            super::hint::seconds(seconds + rounding)
        });
        self.retry_after = self.retry_after.or(hint);
    }
}

fn code(object: &Map<String, Value>, has_message: bool) -> Option<String> {
    if let Some(name) = object.get("__type").and_then(Value::as_str) {
        return Some(aws_code(string(object, "code").unwrap_or(name)).into());
    }
    // A number of up to three digits only restates the status.
    let is_code = |code: &String| !code.contains(' ') && (code.len() > 3 || code.parse::<i64>().is_err());
    let own = |object| {
        let text = |key: &str| {
            string(object, key).map(Into::into).or_else(|| Some(get(object, key)?.as_u64()?.to_string()))
        };
        CODES.iter().find_map(|key| text(key).filter(is_code))
    };
    if let Some(code) = own(object).or_else(|| own(get(object, "extensions")?.as_object()?)) {
        return Some(code);
    }
    let number = get(object, "code").and_then(Value::as_u64);
    let status = string(object, "status").filter(|name| number.is_some() && grpc::CODES.contains(name));
    let numbered =
        number.filter(|number| *number > 0).and_then(|n| grpc::CODES.get(usize::try_from(n).ok()?));
    let is_problem = object.contains_key("detail") || object.contains_key("title");
    let is_kind = |key: &str, name: &str| match key {
        "type" if is_problem => name != "about:blank",
        "type" if object.contains_key("path") => true,
        // The id of an error, and not of a resource.
        "id" if object.len() <= 3 => name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'),
        _ => KIND.is_match(name) || name.ends_with("Exception"),
    };
    let kind =
        KINDS.iter().find_map(|key| string(object, key).filter(|name| has_message && is_kind(key, name)));
    status.or(kind).or(numbered.copied()).map(Into::into)
}

/// `aws.service#Name:http://...` is `Name`.
pub(super) fn aws_code(raw: &str) -> &str {
    let name = raw.split(':').next().unwrap_or(raw);
    name.rsplit('#').next().unwrap_or(name)
}

fn is_key(name: &str, key: &str) -> bool {
    let kept = name.bytes().filter(|byte| !matches!(byte, b'_' | b'-'));
    kept.map(|byte| byte.to_ascii_lowercase()).eq(key.bytes())
}

fn get<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    object.iter().take(MAX_VISITS).find(|(name, _)| is_key(name, key)).map(|(_, value)| value)
}

fn string<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a str> {
    get(object, key)?.as_str().map(str::trim).filter(|text| !text.is_empty())
}
