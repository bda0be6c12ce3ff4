/// The format that this release writes. `migrations/README.md` describes each.
pub(super) const CURRENT: u32 = 2;
