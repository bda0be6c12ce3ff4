//! A body as a JSON tree: JSON or XML, whole or cut short.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::pattern;

/// JSON that is deeper counts as cut short there.
const MAX_DEPTH: usize = 64;
/// The XML parser recurses, so this bounds its stack too.
const MAX_XML_NODES: u32 = 256;

static XML_LEAF: LazyLock<Regex> = LazyLock::new(|| pattern(r"<(\w+)>([^<]*[^<\s][^<]*)"));
static HTML: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)<(!doctype html|html|body|h1|p)\b"));

pub(super) fn tree(text: &str) -> Option<Value> {
    match text.as_bytes().first()? {
        b'{' | b'[' => serde_json::from_str(text).ok().or_else(|| start_of_json(text)),
        b'<' if !HTML.is_match(&text[..text.floor_char_boundary(1024)]) => {
            xml(text).or_else(|| xml_leaves(text))
        }
        _ => None,
    }
}

/// Closes what is open at the end of the text, or else at its last comma.
fn start_of_json(text: &str) -> Option<Value> {
    let (mut open, mut in_string, mut escape_end) = (Vec::new(), false, 0);
    let (mut comma, mut end) = (None, text.len());
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if at < escape_end => {}
            b'\\' if in_string => {
                escape_end = at + if text[at..].starts_with("\\u") { 6 } else { 2 };
                end = if escape_end > text.len() { at } else { end };
            }
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if open.len() == MAX_DEPTH => {
                end = at;
                break;
            }
            b'{' | b'[' => open.push(if byte == b'{' { '}' } else { ']' }),
            b'}' | b']' => drop(open.pop()?),
            b',' => comma = Some((at, open.len())),
            _ => {}
        }
    }
    let close = |end: usize, quote: &str, depth: usize| {
        let closers: String = open.get(..depth)?.iter().rev().collect();
        serde_json::from_str(&[&text[..end], quote, &closers].concat()).ok()
    };
    close(end, if in_string { "\"" } else { "" }, open.len()).or_else(|| close(comma?.0, "", comma?.1))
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
    Some(tree(roxmltree::Document::parse_with_options(text, options).ok()?.root_element()))
}

/// The first elements of XML that is cut short or too large, side by side.
fn xml_leaves(text: &str) -> Option<Value> {
    let mut object = Map::new();
    for (_, [name, text]) in XML_LEAF.captures_iter(text).take(32).map(|leaf| leaf.extract()) {
        object.entry(name).or_insert(text.into());
    }
    (!object.is_empty()).then(|| object.into())
}
