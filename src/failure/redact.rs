//! Hides secrets in text: those that have a known form, and those whose values were given.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, LazyLock},
};

use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

use super::pattern;

const MASK: &str = "[redacted]";
/// Masking a shorter value would only garble the text around it.
const MIN_SECRET: usize = 4;
/// The characters that a URL escapes.
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The forms of secrets. In each pattern the first group is the secret.
static PATTERNS: LazyLock<[Regex; 8]> = LazyLock::new(|| {
    [
        // A private key, even one that is cut short.
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$))",
        // A bearer token, but not prose such as `bearer token`.
        r"(?i)\bbearer\s+([[:alnum:]._~+/=-]*[0-9._=-][[:alnum:]._~+/=-]{3,}|[[:alnum:]]{16,})",
        r#"(?i)\bauthorization\\?["']?\s*[:=]\s*\\?["']?(?:basic|bearer|token|sharedkey)\s+([^\s"'\\]+)"#,
        // A password in a URL.
        r"://[^\s/:@]*:([^\s/]+)@",
        // The parameters of a signed URL.
        r#"(?i)[?&;](?:sig|signature|key|code|x-amz-(?:signature|credential)|x-goog-(?:signature|credential))=([^\s&"']+)"#,
        // `name=value` and `"name": "value"`, but not prose such as `invalid token: expired`.
        r#"(?i)(?:password|passwd|pwd|secret|token|(?:api|access|account|private|secret)[_-]?key)(?:=|\\?["']\s*[:=]\s*|\s+=\s+)(\\"[^"]*"|"(?:[^"\\]|\\.)*"|'[^']*'|\{[^}]*\}|[^\s;&]+)"#,
        r"(?i)(?:\bpassword|x-auth-token|x-api-key|client_secret):\s*([^\s;]+)",
        // A JWT, or a Fernet token such as Keystone gives.
        r"\b(eyJ[[:word:]-]{8,}\.[[:word:]-]{8,}\.[[:word:]-]*|gAAAAA[[:word:]=-]{20,})",
    ]
    .map(pattern)
});

/// Removes secrets from text before it is stored, logged or published.
///
/// It knows bearer tokens, passwords in URLs and connection strings, signed URL parameters and
/// private keys, and the values given to [`Redactor::add`]. Clones share those values.
///
/// ```
/// let redactor = kube_rearm::Redactor::default();
/// redactor.add("correct horse");
/// assert_eq!(
///     redactor.redact("correct horse refused by postgres://app:hunter2@db"),
///     "[redacted] refused by postgres://app:[redacted]@db",
/// );
/// ```
#[derive(Clone, Default)]
pub struct Redactor {
    values: Arc<RwLock<BTreeSet<String>>>,
}

impl Redactor {
    /// Hides `value` from now on, also where it is escaped for JSON or a URL.
    ///
    /// Values under four bytes are ignored.
    pub fn add(&self, value: impl AsRef<str>) {
        let value = value.as_ref().trim();
        if value.len() >= MIN_SECRET {
            let quoted = serde_json::Value::from(value).to_string();
            let json = quoted[1..quoted.len() - 1].to_owned();
            let url = utf8_percent_encode(value, URL_ESCAPED).to_string();
            self.values.write().extend([json, url, value.to_owned()]);
        }
    }

    /// `text` with every secret replaced by `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        self.redact_with(&Self::default(), text)
    }

    /// [`redact`](Self::redact), with the values of `more` too.
    pub(crate) fn redact_with(&self, more: &Self, text: &str) -> String {
        // All matches are found before any is replaced, so that secrets that overlap are each hidden whole.
        let groups = PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text));
        let mut spans: Vec<_> = groups.filter_map(|found| Some(found.get(1)?.range())).collect();
        for redactor in [self, more] {
            for value in redactor.values.read().iter() {
                spans.extend(text.match_indices(value).map(|(at, _)| at..at + value.len()));
            }
        }
        spans.sort_by_key(|span| span.start);
        let mut clean = String::new();
        // All of `text` before this is copied or masked.
        let mut from = 0;
        for span in spans {
            // One that overlaps the last only makes that mask cover more.
            if span.start >= from {
                clean.push_str(&text[from..span.start]);
                clean.push_str(MASK);
            }
            from = from.max(span.end);
        }
        clean + &text[from..]
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}
