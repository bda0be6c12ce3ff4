//! A message as words, and the phrases that rows look for in it.
//!
//! A name is no evidence. So a URL, a path or a quoted name becomes one word that nothing matches,
//! and `rateLimit` or `spec.quota` stays one word.

use std::{ops::RangeInclusive, sync::LazyLock};

use regex::Regex;

use crate::text::{cut, pattern};

/// Enough for any real message, and a bound on the time spent.
const MAX_MESSAGE: usize = 2048;
/// How many words `...` can stand for.
const MAX_GAP: usize = 8;
/// The word that stands for any name.
const NAME: &str = "\"";
/// The word that stands for any number.
const NUMBER: &str = "#";
/// The names of states, which count even in quotes.
const STATES: &str = "failed|error|*_failed|*rollback_complete|*in_progress|pending*|updating|creating|deleting\
    |modifying|provisioning|starting|stopping|stopped|running|available|active|succeeded";

/// A URL, an ARN, a quoted name, a word or a path, or the full stop that ends a sentence.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"[a-z]+://\S+|arn:\S+|"[^"\s]*"|'[^'\s]*'|`[^`\s]*`|[/\w]([-./\w]*\w)?('[a-z]{1,2}\b)?|\.(\s|$)"#,
    )
});

/// A message or a code, in lower case, word by word.
pub(super) struct Words(Vec<String>);

impl Words {
    pub fn of(message: &str) -> Self {
        static STATE: LazyLock<Step> = LazyLock::new(|| Step::new(STATES));
        let message = cut(message, MAX_MESSAGE).to_lowercase().replace('’', "'").replace("can not", "cannot");
        let mut all = Vec::new();
        for word in WORD.find_iter(&message).map(|word| word.as_str().trim_end()) {
            let unquoted = word.trim_matches(['"', '\'', '`']);
            let parts: &[&str] = match (word, word.strip_suffix("n't")) {
                // Contractions are spelt out, so that a phrase needs only one form.
                ("can't", _) => &["cannot"],
                ("won't", _) => &["will", "not"],
                (_, Some(verb)) => &[verb, "not"],
                _ if unquoted != word => &[if STATE.fits(unquoted) { unquoted } else { NAME }],
                _ if word.contains(['/', ':']) => &[NAME],
                _ if word.starts_with(|c: char| c.is_ascii_digit()) => &[NUMBER],
                _ => &[word.trim_end_matches("'s")],
            };
            all.extend(parts.iter().map(|part| (*part).to_owned()));
        }
        Self(all)
    }

    /// A code as one word with no punctuation, so that `NotFound` and `NOT_FOUND` are the same.
    pub fn of_code(code: &str) -> Self {
        let kept = code.chars().take(256).filter(char::is_ascii_alphanumeric);
        Self(vec![kept.collect::<String>().to_ascii_lowercase()])
    }
}

/// A pattern of words, written in lower case with spaces between.
///
/// | | Stands for |
/// |---|---|
/// | `a\|b` | either word |
/// | `exceed*` | any end, or with `*` in front any start |
/// | `a?` | that word, or none |
/// | `_` | any word |
/// | `#` | a number |
/// | `...` | up to eight words of the same sentence |
pub(super) struct Phrase(Vec<Step>);

/// One element of a phrase.
struct Step {
    choices: Vec<String>,
    /// How many words it takes.
    count: RangeInclusive<usize>,
}

impl Step {
    fn new(text: &str) -> Self {
        let count = match text {
            "..." => 0..=MAX_GAP,
            _ if text.ends_with('?') => 0..=1,
            _ => 1..=1,
        };
        Self { choices: text.trim_end_matches('?').split('|').map(Into::into).collect(), count }
    }

    fn fits(&self, word: &str) -> bool {
        self.choices.iter().any(|choice| match (choice.strip_prefix('*'), choice.strip_suffix('*')) {
            (Some(_), Some(_)) => word.contains(choice.trim_matches('*')),
            (Some(end), None) => word.ends_with(end),
            (None, Some(start)) => word.starts_with(start),
            // No wildcard takes a full stop, so a phrase stays within one sentence.
            (None, None) if matches!(choice.as_str(), "_" | "...") => word != ".",
            (None, None) => word == choice,
        })
    }
}

impl Phrase {
    pub fn new(text: &str) -> Self {
        Self(text.split_whitespace().map(Step::new).collect())
    }

    pub fn is_in(&self, words: &Words) -> bool {
        (0..words.0.len()).any(|start| matches_start(&self.0, &words.0[start..]))
    }
}

/// Whether `words` begin with what `steps` describe.
fn matches_start(steps: &[Step], words: &[String]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let fitting = words.iter().take(*step.count.end()).take_while(|word| step.fits(word)).count();
    // Each length is tried, since a gap that took all it can might take the words of the next step.
    (*step.count.start()..=fitting).any(|taken| matches_start(rest, &words[taken..]))
}
