//! Numbers and strings that a schema allows, and that are near to a value which is known to work.

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use regex::Regex;
use serde_json::{Value, json};

/// How many strings are drawn for a pattern. The shortest are taken.
const DRAWS: usize = 40;

/// One up, one down, and the least that is allowed or zero. With no `current` value, it starts from the default.
pub(super) fn numbers(schema: &Value, current: Option<&Value>) -> Vec<Value> {
    let number = |key: &str| schema[key].as_f64();
    let step = number("multipleOf").filter(|step| *step > 0.0).unwrap_or(1.0);
    let above = number("exclusiveMinimum").map(|bound| (bound / step).floor() * step + step);
    let below = number("exclusiveMaximum").map(|bound| (bound / step).ceil() * step - step);
    let least = number("minimum").map(|bound| (bound / step).ceil() * step).or(above);
    let most = number("maximum").map(|bound| (bound / step).floor() * step).or(below);
    let within = |value: f64| value.max(least.unwrap_or(f64::MIN)).min(most.unwrap_or(f64::MAX));

    let start = current.and_then(Value::as_f64).or(number("default")).unwrap_or(within(2.0 * step));
    // A negative number often has a meaning of its own, which the schema does not tell.
    let down = if start >= 0.0 { (start - step).max(0.0) } else { start - step };
    let as_json = |value: f64| if value.fract() == 0.0 { json!(value as i64) } else { json!(value) };
    [start + step, down, 0.0].map(within).map(as_json).into()
}

/// Two strings of this format, if it is one of OpenAPI's that Kubernetes checks.
fn of_format(format: &str) -> Option<[&'static str; 2]> {
    Some(match format {
        "date-time" => ["2031-02-03T04:05:06Z", "2032-03-04T05:06:07Z"],
        "date" => ["2031-02-03", "2032-03-04"],
        "duration" => ["90s", "2m"],
        "uri" => ["https://a.example/1", "https://b.example/2"],
        "email" => ["a@a.example", "b@b.example"],
        "hostname" => ["a.example", "b.example"],
        "ip" | "ipv4" => ["192.0.2.1", "192.0.2.2"],
        "ipv6" => ["2001:db8::1", "2001:db8::2"],
        "cidr" => ["192.0.2.0/25", "192.0.2.128/25"],
        "uuid" => ["00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"],
        "byte" => ["b25l", "dHdv"],
        _ => return None,
    })
}

/// The text with its last number one higher, or with a number added. So `10Gi` and `web:1.25` keep their form.
pub(super) fn successor(text: &str) -> String {
    let Some(last) = text.rfind(|c: char| c.is_ascii_digit()) else { return format!("{text}2") };
    let (front, back) = text.split_at(last + 1);
    let stem = front.trim_end_matches(|c: char| c.is_ascii_digit());
    let next = front[stem.len()..].parse::<u64>().map_or(1, |number| number.saturating_add(1));
    format!("{stem}{next}{back}")
}

/// Plain ASCII strings that match the pattern, the shortest first. There are none if proptest cannot read it.
fn matching(pattern: &str) -> Vec<String> {
    // What is drawn matches the whole pattern, and proptest refuses anchors.
    let unanchored = pattern.trim_start_matches('^').trim_end_matches('$');
    // In a schema, `\d` and `\w` are ASCII.
    let ascii = unanchored.replace(r"\d", "[0-9]").replace(r"\w", "[0-9A-Za-z_]");
    let Ok(strategy) = proptest::string::string_regex(&ascii) else { return Vec::new() };
    let mut runner = TestRunner::deterministic();
    let mut all = Vec::new();
    for mut tree in (0..DRAWS).filter_map(|_| strategy.new_tree(&mut runner).ok()) {
        all.push(tree.current());
        // A draw is long and has any character. The simplest that matches is nearer to what people write.
        while tree.simplify() {}
        all.push(tree.current());
    }
    all.retain(|text| !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic()));
    all.sort_by_key(|text| (text.len(), text.clone()));
    all.dedup();
    all
}

/// One other string for a field that has a value, and two for one that has none. Those begin with `stem` if they may.
pub(super) fn strings(schema: &Value, current: Option<&Value>, stem: &str) -> Vec<Value> {
    let current = current.and_then(Value::as_str);
    let known = current.or(schema["default"].as_str()).filter(|text| !text.is_empty());
    let pattern = schema["pattern"].as_str();
    let shortest = schema["minLength"].as_u64().unwrap_or(0) as usize;
    let longest = schema["maxLength"].as_u64().unwrap_or(u64::MAX) as usize;

    let mut candidates: Vec<String> = match schema["format"].as_str().and_then(of_format) {
        Some(examples) => examples.map(Into::into).into(),
        None => {
            let first = known.map_or(format!("{stem}1"), successor);
            let second = successor(&first);
            let of_allowed_length = ["a", "b"].map(|letter| letter.repeat(shortest.max(1)));
            [first, second].into_iter().chain(of_allowed_length).collect()
        }
    };
    candidates.extend(pattern.into_iter().flat_map(matching));

    // A pattern that this crate cannot read allows nothing, since no value could be checked against it.
    let regex = pattern.map(Regex::new);
    let is_allowed = |text: &String| {
        let matches =
            regex.as_ref().is_none_or(|regex| regex.as_ref().is_ok_and(|regex| regex.is_match(text)));
        matches && (shortest..=longest).contains(&text.chars().count()) && Some(text.as_str()) != current
    };
    let wanted = if current.is_some() { 1 } else { 2 };
    candidates.into_iter().filter(is_allowed).take(wanted).map(Value::from).collect()
}
