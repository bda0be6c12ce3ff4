//! From the text of an error, as a client prints it, to a failure.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Class, Failure, MAX_MESSAGE,
    body::Body,
    doubt::is_refusal,
    grpc, pattern,
    rules::{Evidence, classify},
};
use crate::text::cut;

/// A code that was found outside any structured body.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    /// What the rules have in front of such a code, where others use the same numbers. It is mostly empty.
    family: &'static str,
    name: &'a str,
}

impl<'a> Code<'a> {
    /// A code that the rules know as it is.
    pub(super) fn plain(name: &'a str) -> Self {
        Self { family: "", name }
    }
}

/// The patterns whose first group is a code, most specific first. Each comes with its [`Code::family`].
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
        // A SQLSTATE.
        (
            "",
            r"(?:(?i:sqlstate)[\s\[:=(]*E?|^|Exception[^:]*: )(\d[0-9A-Z]{4}|[FHPX][0VX]\d{3})(?:[\]):,;\s]|$)",
        ),
        ("", r"org\.apache\.kafka\.common\.errors\.(\w+)"),
        ("", r"\b(ORA-\d{5})\b"),
        // Redis.
        (
            "",
            r"(?:^|: )(ERR|LOADING|READONLY|NOAUTH|WRONGPASS|NOPERM|OOM|CLUSTERDOWN|MASTERDOWN|TRYAGAIN|MISCONF|WRONGTYPE) ",
        ),
        // A container registry.
        ("", r"\b(toomanyrequests): "),
        ("", &grpc),
        // librdkafka and AMQP.
        ("", r"\bcode=_?([A-Z]+(?:_[A-Z]+)+)\b"),
        ("", r"\b([A-Z]+(?:_[A-Z]+)+) - "),
    ];
    places.into_iter().map(|(family, source)| (family, pattern(source))).collect()
});

/// An HTTP status that the text quotes.
static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(?:status ?code|http status|googleapi: error|response|\bhttp|\bcode)[ :=]+([45]\d\d)\b")
});
/// Words that show that the request never left.
static UNSENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?i)connection refused|dns error|no such host|name resolution|name or service not known|x509: |invalid peer certificate",
    )
});
/// Words that show that no answer came.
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
        let code = CODES.iter().find_map(|&(family, ref place)| {
            // An error is printed after those that wrap it, so the last match is the innermost.
            let innermost = place.captures_iter(&text).last()?;
            Some(Code { family, name: innermost.get(1)?.as_str() })
        });
        Self::from_coded_text(code, &text)
    }

    /// Reads an error's text, of which `code` is already known. A code in JSON within the text goes before that.
    pub(super) fn from_coded_text(code: Option<Code<'_>>, text: &str) -> Self {
        let body = Body::read(text);
        let code = body.code().map(Code::plain).or(code);
        let status = STATUS.captures(text).and_then(|found| found.get(1)?.as_str().parse().ok());
        let code_for_rules = code.map(|Code { family, name }| format!("{family}{name}"));
        let whole_text = Evidence { code: code_for_rules.as_deref(), message: Some(text) };
        let class = classify(status, [whole_text].into_iter().chain(body.evidence()));

        let mut failure = Self::new(class, if text.is_empty() { "an error with no text" } else { text });
        failure.0.code = code.map(|code| code.name.into());
        failure.take_id_and_hint(&Default::default(), &body);

        // A status or a code shows that the service answered, but for the gRPC codes that leave doubt.
        let may_be_unanswered = status.is_none() && code.is_none_or(|code| grpc::leaves_doubt(code.name));
        let is_unsent = may_be_unanswered && UNSENT.is_match(text);
        let got_no_answer = is_unsent || (may_be_unanswered && NO_ANSWER.is_match(text));
        failure.0.answered = !(class == Class::Transient && got_no_answer);
        failure.0.effect = Some(match status {
            Some(status) => !is_refusal(status, class),
            None if is_unsent => false,
            // Words alone do not show that a call was refused. That takes a code, and a class that is a refusal.
            None => may_be_unanswered || matches!(class, Class::Transient | Class::Unknown),
        });
        failure.noting_retries(text)
    }
}
