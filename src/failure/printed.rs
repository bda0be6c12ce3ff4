//! From the text of an error, as a client prints it, to a failure.

use std::sync::LazyLock;

use regex::Regex;

use super::{Class, Failure, MAX_MESSAGE, body::Body, doubt::is_refusal, grpc, pattern, rules::classify};
use crate::text::cut;

/// Where a code stands, most specific first, and what the rules know it by in front.
static CODES: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let codes = grpc::spellings().join("|");
    let grpc =
        format!(r"(?:code = |code: |status: |StatusCode\.|Exception: |(?:^|\s)\d\d? )({codes})(?:[:,)\s]|$)");
    let places = [
        // The SDKs of AWS for Go, Python and Java, and those of Azure and Alibaba.
        ("", r#"(?:api error |An error occurred \(|Error ?Code: |ERROR CODE: |\bCode=")([A-Z][\w.]+\w)"#),
        // The one for Rust.
        ("", r"(?:service error: |unhandled error \()([A-Z][\w.]+\w)(?:\)|:| \[|$)"),
        ("MySQL", r"\b(?:Error|ERROR) ([1-4]\d{3})(?: \(|: )"),
        ("MySQL", r"SQLSTATE\[\w+\]:? (?:[A-Z][a-z ]+: |\[)([1-4]\d{3})\b"),
        ("MySQL", r"\b([1-4]\d{3}) \([0-9A-Z]{5}\):"),
        (
            "",
            r"(?:(?i:sqlstate)[\s\[:=(]*E?|^|Exception[^:]*: )(\d[0-9A-Z]{4}|[FHPX][0VX]\d{3})(?:[\]):,;\s]|$)",
        ),
        ("", r"org\.apache\.kafka\.common\.errors\.(\w+)"),
        ("", r"\b(ORA-\d{5})\b"),
        (
            "",
            r"(?:^|: )(ERR|LOADING|READONLY|NOAUTH|WRONGPASS|NOPERM|OOM|CLUSTERDOWN|MASTERDOWN|TRYAGAIN|MISCONF|WRONGTYPE) ",
        ),
        ("", r"\b(toomanyrequests): "),
        ("", &grpc),
        // librdkafka and AMQP.
        ("", r"\bcode=_?([A-Z]+(?:_[A-Z]+)+)\b"),
        ("", r"\b([A-Z]+(?:_[A-Z]+)+) - "),
    ];
    places.into_iter().map(|(family, source)| (family, pattern(source))).collect()
});

static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(?:status ?code|http status|googleapi: error|response|\bhttp|\bcode)[ :=]+([45]\d\d)\b")
});
/// The request never left.
static UNSENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?i)connection refused|dns error|no such host|name resolution|name or service not known|x509: |invalid peer certificate",
    )
});
static NO_ANSWER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?i)error sending request|connection (closed|reset|error)|timed out|i/o timeout\
         |deadline (has elapsed|exceeded)|broken pipe|error reading a body|dispatch failure",
    )
});

impl Failure {
    /// Reads an error that has no HTTP reply, from its text: a gRPC code, a SQLSTATE, or trouble
    /// with DNS, TLS or the connection. It looks at the first 32 KiB.
    ///
    /// ```
    /// use kube_rearm::{Class, Failure};
    ///
    /// let failure = Failure::from_text(r#"ERROR: role "app" does not exist (SQLSTATE 42704)"#);
    /// assert_eq!((failure.class(), failure.code()), (Class::Dependency, Some("42704")));
    /// ```
    pub fn from_text(text: impl AsRef<str>) -> Self {
        let text = cut(text.as_ref().trim(), MAX_MESSAGE);
        // The last is the innermost.
        let coded = |(family, place): &(&'static str, Regex)| {
            Some((*family, place.captures_iter(&text).last()?.get(1)?.as_str()))
        };
        Self::from_parts(CODES.iter().find_map(coded), &text)
    }

    /// `code` comes with its family: see [`CODES`].
    pub(super) fn from_parts(code: Option<(&str, &str)>, text: &str) -> Self {
        let body = Body::read(text);
        let code = body.said().find_map(|(code, _)| Some(("", code?))).or(code);
        let known_as = code.map(|(family, code)| format!("{family}{code}"));
        let status = STATUS.captures(text).and_then(|found| found.get(1)?.as_str().parse().ok());
        let class = classify(status, [(known_as.as_deref(), Some(text))].into_iter().chain(body.said()));

        let mut failure = Self::new(class, if text.is_empty() { "an error with no text" } else { text });
        failure.0.code = code.map(|(_, code)| code.into());
        failure.take_id_and_hint(&Default::default(), &body);
        let may_be_unanswered = code.is_none_or(|(_, code)| grpc::leaves_doubt(code)) && status.is_none();
        let is_unsent = may_be_unanswered && UNSENT.is_match(text);
        failure.0.answered =
            !(may_be_unanswered && class == Class::Transient && (is_unsent || NO_ANSWER.is_match(text)));
        // Words alone do not show that a call was refused.
        let by_words =
            !is_unsent && (may_be_unanswered || matches!(class, Class::Transient | Class::Unknown));
        failure.0.effect = Some(status.map_or(by_words, |status| !is_refusal(status, class)));
        failure.noting_retries(text)
    }
}
