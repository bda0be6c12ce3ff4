//! A body as a JSON tree: JSON or XML, whole or cut short.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::pattern;

/// JSON that is deeper counts as cut short there.
const MAX_DEPTH: usize = 64;
/// The XML parser recurses, so this bounds its stack too.
const MAX_XML_NODES: u32 = 256;
/// The XML parser compares each attribute with every other, so their number is bounded before it runs.
const MAX_XML_ATTRIBUTES: usize = 4096;

/// An element that begins with text. The groups are its name and that text.
static XML_LEAF: LazyLock<Regex> = LazyLock::new(|| pattern(r"<(\w+)>([^<]*[^<\s][^<]*)"));
static HTML: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)<(!doctype html|html|body|h1|p)\b"));

/// The tree of a body. None for prose, and for HTML, whose elements say nothing of an error.
pub(super) fn tree(text: &str) -> Option<Value> {
    match text.as_bytes().first()? {
        b'{' | b'[' => serde_json::from_str(text).ok().or_else(|| start_of_json(text)),
        b'<' if !HTML.is_match(&text[..text.floor_char_boundary(1024)]) => {
            xml(text).or_else(|| xml_leaves(text))
        }
        _ => None,
    }
}

/// The tree of JSON that is cut short. It closes what is open at the end of the text, or else at its last comma.
fn start_of_json(text: &str) -> Option<Value> {
    // The closing bracket of each object and array that is open, outermost first.
    let mut closers = Vec::new();
    let mut in_string = false;
    let mut escape_end = 0;
    // Where the last comma is, and how many brackets were open there.
    let mut last_comma = None;
    let mut usable_end = text.len();
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if at < escape_end => {}
            b'\\' if in_string => {
                escape_end = at + if text[at..].starts_with("\\u") { 6 } else { 2 };
                // Half an escape would not parse.
                if escape_end > text.len() {
                    usable_end = at;
                }
            }
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' if closers.len() == MAX_DEPTH => {
                usable_end = at;
                break;
            }
            b'{' => closers.push('}'),
            b'[' => closers.push(']'),
            b'}' | b']' => drop(closers.pop()?),
            b',' => last_comma = Some((at, closers.len())),
            _ => {}
        }
    }
    let close_at = |end: usize, quote: &str, depth: usize| {
        let brackets: String = closers.get(..depth)?.iter().rev().collect();
        serde_json::from_str(&[&text[..end], quote, &brackets].concat()).ok()
    };
    let quote = if in_string { "\"" } else { "" };
    close_at(usable_end, quote, closers.len()).or_else(|| {
        // The text ends where brackets cannot complete it, as within a key.
        let (comma, depth) = last_comma?;
        close_at(comma, "", depth)
    })
}

/// The tree of whole XML. Attributes are left out, and of elements with one name only the first is kept.
fn xml(text: &str) -> Option<Value> {
    fn tree(node: roxmltree::Node<'_, '_>) -> Value {
        let mut object = Map::new();
        for child in node.children().filter(roxmltree::Node::is_element) {
            object.entry(child.tag_name().name()).or_insert_with(|| tree(child));
        }
        if object.is_empty() { node.text().unwrap_or_default().into() } else { object.into() }
    }
    if text.matches('=').count() > MAX_XML_ATTRIBUTES {
        return None;
    }
    let options = roxmltree::ParsingOptions { nodes_limit: MAX_XML_NODES, ..Default::default() };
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
