//! A message as words, and the phrases that rows look for in it.
//!
//! A name is no evidence. So a URL, a path or a quoted name becomes one word that nothing matches,
//! and `rateLimit` or `spec.quota` stays one word.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{cut, pattern};

/// Enough for any real message, and a bound on the time spent.
const MAX_MESSAGE: usize = 2048;
const MAX_GAP: usize = 8;
/// These count even in quotes.
const STATES: &str = "failed|error|*_failed|*rollback_complete|*in_progress|pending*|updating|creating|deleting\
    |modifying|provisioning|starting|stopping|stopped|running|available|active|succeeded";

static WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"[a-z]+://\S+|arn:\S+|"[^"\s]*"|'[^'\s]*'|`[^`\s]*`|[/\w]([-./\w]*\w)?('[a-z]{1,2}\b)?|\.(\s|$)"#,
    )
});

pub(super) struct Words(Vec<String>);

impl Words {
    pub fn of(message: &str) -> Self {
        static QUOTABLE: LazyLock<Step> = LazyLock::new(|| Step::new(STATES));
        let message = cut(message, MAX_MESSAGE).to_lowercase().replace('’', "'").replace("can not", "cannot");
        let mut all = Vec::new();
        for word in WORD.find_iter(&message).map(|word| word.as_str().trim_end()) {
            let bare = word.trim_matches(['"', '\'', '`']);
            let parts: &[&str] = match (word, word.strip_suffix("n't")) {
                ("can't", _) => &["cannot"],
                ("won't", _) => &["will", "not"],
                (_, Some(verb)) => &[verb, "not"],
                _ if bare != word => &[if QUOTABLE.fits(bare) { bare } else { "\"" }],
                _ if word.contains(['/', ':']) => &["\""],
                _ if word.starts_with(|c: char| c.is_ascii_digit()) => &["#"],
                _ => &[word.trim_end_matches("'s")],
            };
            all.extend(parts.iter().map(|part| (*part).to_owned()));
        }
        Self(all)
    }

    pub fn of_code(code: &str) -> Self {
        let kept = code.chars().take(256).filter(char::is_ascii_alphanumeric);
        Self(vec![kept.collect::<String>().to_ascii_lowercase()])
    }
}

/// Words in lower case, with spaces between.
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

struct Step {
    choices: Vec<String>,
    /// How many words it takes at least, and at most.
    count: (usize, usize),
}

impl Step {
    fn new(text: &str) -> Self {
        let count = if text == "..." { (0, MAX_GAP) } else { (usize::from(!text.ends_with('?')), 1) };
        Self { choices: text.trim_end_matches('?').split('|').map(Into::into).collect(), count }
    }

    fn fits(&self, word: &str) -> bool {
        self.choices.iter().any(|choice| match (choice.strip_prefix('*'), choice.strip_suffix('*')) {
            (Some(_), Some(_)) => word.contains(choice.trim_matches('*')),
            (Some(end), None) => word.ends_with(end),
            (None, Some(start)) => word.starts_with(start),
            (None, None) => word == choice || (matches!(choice.as_str(), "_" | "...") && word != "."),
        })
    }
}

impl Phrase {
    pub fn new(text: &str) -> Self {
        Self(text.split_whitespace().map(Step::new).collect())
    }

    pub fn is_in(&self, words: &Words) -> bool {
        (0..words.0.len()).any(|start| begins(&self.0, &words.0[start..]))
    }
}

fn begins(steps: &[Step], words: &[String]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let fitting = words.iter().take(step.count.1).take_while(|word| step.fits(word)).count();
    (step.count.0..=fitting).any(|taken| begins(rest, &words[taken..]))
}
