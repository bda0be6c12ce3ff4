use sha2::{Digest, Sha256};

use crate::store::ResourceId;

/// Clouds hold it, so it never changes. Tenants choose seeds, so it must resist a chosen input.
pub(crate) fn identity(seed: &str, id: &ResourceId) -> String {
    let parts = [&id.group, &id.kind, id.namespace.as_deref().unwrap_or_default(), &id.name, seed];
    Sha256::digest(parts.join("\n"))[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_documented_digest_whatever_the_uid() {
        let id = |uid| ResourceId::new("example.io", "Widget", Some("default"), "a", uid);
        assert_eq!(["1", "2"].map(|uid| identity("seed", &id(uid))), ["dce6977af3fdd294d86c8cac67563d34"; 2]);
    }
}
