//! Takes an error body apart, whoever sent it.
//!
//! Providers wrap the real cause in one envelope after another, so a body is read as a list of
//! layers, outermost first. XML is turned into the same tree as JSON.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use serde_json::{Map, Value};

use super::table::pattern;

const MAX_DEPTH: usize = 24;
/// The XML parser recurses, so this bounds its stack too.
const MAX_XML_NODES: u32 = 256;
/// How many opening braces of one message are tried as the start of JSON.
const MAX_BRACES: usize = 4;
/// How many values are visited in all, since JSON within strings multiplies the work.
const MAX_VISITS: usize = 256;

/// Where the next layer is, most specific first.
const INNER: &[&str] = &[
    "details",
    "causes",
    "errors",
    "error",
    "odata.error",
    "innererror",
    "fault",
    "statusmessage",
    "properties",
    "server",
];
const CODES: &[&str] = &["code", "reason", "__type", "errorcode", "error_code", "error"];
const MESSAGES: &[&str] = &[
    "message",
    "errormessage",
    "error_message",
    "error_description",
    "detail",
    "faultstring",
    "description",
    "title",
];
const GRPC_CODES: &[&str] = &[
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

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
    visits: usize,
}

impl Body {
    pub fn read(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut body = Self::default();
        if let Some(tree) = serde_json::from_str(text).ok().or_else(|| xml(text)) {
            body.layers = body.dig(&tree, 0);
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
        let mut layers = match (code(object), message) {
            (code, Some(message)) => self.prose(code, message, depth),
            (None, None) => Vec::new(),
            (code, None) => vec![Layer { code, message: None }],
        };
        let nested: Vec<_> = INNER.iter().filter_map(|key| get(object, key)).collect();
        let nested: Vec<_> = nested.into_iter().map(|value| self.dig(value, depth)).collect();
        let mut inner = nested.into_iter().find(|l| !l.is_empty()).unwrap_or_default();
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

    /// OpenStack's `{"NeutronError": {...}}` and `{"badRequest": {...}}`.
    fn wrapper(&mut self, object: &Map<String, Value>, depth: usize) -> Option<Vec<Layer>> {
        let (name, value) = object.iter().next().filter(|_| object.len() == 1)?;
        let inside = value.as_object()?;
        if INNER.iter().chain(MESSAGES).any(|key| key.eq_ignore_ascii_case(name)) {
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
        let id = ["requestid", "request-id", "request_id"].iter().find_map(|k| string(object, k));
        self.request_id = self.request_id.take().or(id.map(Into::into));
        let hint = ["retrydelay", "retryafter", "retryafterseconds"].iter().find_map(|key| {
            let (seconds, rounding) = match get(object, key)? {
                // Google rounds its delay down.
                Value::String(text) if text.ends_with('s') => (text.trim_end_matches('s').parse().ok()?, 1.0),
                Value::String(text) => (text.parse().ok()?, 0.0),
                other => (other.as_f64()?, 0.0),
            };
            self::seconds(seconds + rounding)
        });
        self.retry_after = self.retry_after.or(hint);
    }
}

fn code(object: &Map<String, Value>) -> Option<String> {
    // A number of up to three digits only restates the status. Azure SQL's own codes have five.
    let is_word = |code: &&str| !code.contains(' ') && (code.len() > 3 || code.parse::<i64>().is_err());
    if let Some(code) = CODES.iter().find_map(|key| string(object, key).filter(is_word)) {
        return Some(if object.contains_key("__type") { aws_code(code) } else { code }.to_owned());
    }
    let is_problem = object.contains_key("detail") || object.contains_key("title");
    let problem = string(object, "type").filter(|kind| is_problem && *kind != "about:blank");
    let number = get(object, "code").and_then(Value::as_u64);
    let google = string(object, "status").filter(|s| number.is_some() && GRPC_CODES.contains(s));
    let grpc = number.filter(|n| *n > 0).and_then(|n| GRPC_CODES.get(usize::try_from(n).ok()?));
    problem.or(google).or(grpc.copied()).map(Into::into)
}

/// `aws.service#Name:http://...` is `Name`.
pub(super) fn aws_code(raw: &str) -> &str {
    let name = raw.split(':').next().unwrap_or(raw);
    name.rsplit('#').next().unwrap_or(name)
}

fn get<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    object.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value)
}

fn string<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a str> {
    get(object, key)?.as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn xml(text: &str) -> Option<Value> {
    fn tree(node: roxmltree::Node<'_, '_>) -> Value {
        let mut object = Map::new();
        for child in node.children().filter(roxmltree::Node::is_element) {
            object.entry(child.tag_name().name()).or_insert_with(|| tree(child));
        }
        if object.is_empty() { node.text().unwrap_or_default().into() } else { object.into() }
    }
    let options = roxmltree::ParsingOptions { nodes_limit: MAX_XML_NODES, ..Default::default() };
    // The parser compares each attribute with every other.
    let text = Some(text).filter(|text| text.matches('=').count() <= 4096)?;
    let document = roxmltree::Document::parse_with_options(text, options).ok()?;
    let root = document.root_element();
    (!root.tag_name().name().eq_ignore_ascii_case("html")).then(|| tree(root))
}

pub(super) fn seconds(seconds: f64) -> Option<Duration> {
    (seconds > 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
