//! What a cloud knows an object by. Clouds hold these values, so they never change.

use crate::{store::ResourceId, text::sha256};

/// 94 bits, which still resists a chosen seed, and fits the 20 characters of the strictest names.
const SHORT_LENGTH: usize = 20;

/// Tenants choose seeds, so it must resist a chosen input.
pub(crate) fn identity(seed: &str, id: &ResourceId) -> String {
    sha256(&[&id.group, &id.kind, id.namespace.as_deref().unwrap_or_default(), &id.name, seed].join("\n"))
}

/// The identity's lowest digits in base 26, as letters, since many names may not start with a digit.
pub(crate) fn short_identity(identity: &str) -> String {
    let number = u128::from_str_radix(identity, 16).unwrap_or_default();
    let quotients = std::iter::successors(Some(number), |rest| Some(rest / 26));
    quotients.take(SHORT_LENGTH).map(|rest| char::from(b'a' + (rest % 26) as u8)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_documented_digest_whatever_the_uid() {
        let id = |uid| ResourceId::new("example.io", "Widget", Some("default"), "a", uid);
        assert_eq!(["1", "2"].map(|uid| identity("seed", &id(uid))), ["dce6977af3fdd294d86c8cac67563d34"; 2]);
    }

    #[test]
    fn the_short_form_is_twenty_letters_and_never_changes() {
        assert_eq!(short_identity("dce6977af3fdd294d86c8cac67563d34"), "wzbyvbryyyehzwnnbsfw");
        assert_eq!(short_identity(&format!("{:032x}", 27)), "bbaaaaaaaaaaaaaaaaaa");
    }
}
