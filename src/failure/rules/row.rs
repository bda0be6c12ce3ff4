//! A row reads as a sentence: `codes("OverQuota").mean(Quota, "409 [OverQuota] Quota exceeded")`.
//!
//! The last part is an example that a test runs: an HTTP status if there is one, a code in
//! brackets if there is one, and the message.

use super::words::Phrase;
use crate::failure::Class;

/// What a row looks for.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    /// Any of these codes, with spaces between. Case and punctuation do not count, and `*` stands for any start or end.
    Code(&'static str),
    /// Any of these phrases in the message, with commas between: see [`Phrase`].
    Words(&'static str),
}

/// How much a row counts. The stronger come first, and are tried first. The first two are *firm*, and the last *weak*.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    /// The row decides, whatever else the same layer says.
    Always,
    /// The usual strength.
    Means,
    /// The row counts only where nothing firmer is found, and the status does not speak against it.
    Suggests,
}

pub(super) struct Row {
    pub sign: Sign,
    pub strength: Strength,
    pub class: Class,
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for the reader and the test"))]
    pub example: &'static str,
}

pub(super) const fn codes(codes: &'static str) -> Sign {
    Sign::Code(codes)
}

pub(super) const fn words(phrases: &'static str) -> Sign {
    Sign::Words(phrases)
}

impl Sign {
    pub const fn always_mean(self, class: Class, example: &'static str) -> Row {
        Row { sign: self, strength: Strength::Always, class, example }
    }

    pub const fn mean(self, class: Class, example: &'static str) -> Row {
        Row { sign: self, strength: Strength::Means, class, example }
    }

    pub const fn suggest(self, class: Class, example: &'static str) -> Row {
        Row { sign: self, strength: Strength::Suggests, class, example }
    }
}

impl Row {
    pub fn phrases(&self) -> Vec<Phrase> {
        match self.sign {
            Sign::Code(codes) => {
                // As `Words::of_code` spells a code, which is then one word.
                let kept = |c: &char| c.is_ascii_alphanumeric() || *c == '*';
                let plain = |code: &str| code.to_lowercase().chars().filter(kept).collect::<String>();
                vec![Phrase::new(&Vec::from_iter(codes.split_whitespace().map(plain)).join("|"))]
            }
            Sign::Words(phrases) => phrases.split(',').map(Phrase::new).collect(),
        }
    }

    pub fn is_weak(&self) -> bool {
        self.strength == Strength::Suggests
    }

    /// Whether the row is for codes that say no more than "bad request". Such a row does not count where the
    /// message names something that may only be missing.
    pub fn is_vague(&self) -> bool {
        matches!((self.sign, self.strength, self.class), (Sign::Code(_), Strength::Suggests, Class::Invalid))
    }
}
