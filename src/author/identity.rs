//! The short form of what a cloud knows an object by. Clouds store it, so the way that it is made never changes.

/// The letters of a short identity. They carry 94 bits, which still resists a chosen seed, and fit the 20
/// characters of the strictest names.
const SHORT_LENGTH: usize = 20;

/// The identity's lowest digits in base 26, as letters, since many names may not start with a digit.
pub(crate) fn short_identity(identity: &str) -> String {
    debug_assert_eq!(identity.len(), 32, "an identity has 32 hexadecimal digits");
    let mut rest = u128::from_str_radix(identity, 16).unwrap_or_default();
    let mut letters = String::with_capacity(SHORT_LENGTH);
    for _ in 0..SHORT_LENGTH {
        letters.push(char::from(b'a' + (rest % 26) as u8));
        rest /= 26;
    }
    letters
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::ResourceId;

    #[test]
    fn it_is_the_documented_digest_whatever_the_uid() {
        let id = |uid| ResourceId::new("example.io", "Widget", Some("default"), "a", uid);
        assert_eq!(["1", "2"].map(|uid| id(uid).identity("seed")), ["dce6977af3fdd294d86c8cac67563d34"; 2]);
    }

    #[test]
    fn the_short_form_is_twenty_letters_and_never_changes() {
        assert_eq!(short_identity("dce6977af3fdd294d86c8cac67563d34"), "wzbyvbryyyehzwnnbsfw");
        assert_eq!(short_identity(&format!("{:032x}", 27)), "bbaaaaaaaaaaaaaaaaaa");
    }
}
