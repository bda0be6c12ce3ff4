//! A rule that does not hold.

/// A promise or a check that does not hold.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{rule}: {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// Its name, such as `never stuck`.
    pub rule: String,
    /// What was found.
    pub detail: String,
}

impl Violation {
    pub(super) fn new(rule: impl ToString, detail: impl ToString) -> Self {
        Self { rule: rule.to_string(), detail: detail.to_string() }
    }
}

/// A violation of `rule`, unless `is_kept`.
pub(super) fn ensure(
    is_kept: bool,
    rule: impl ToString,
    detail: impl FnOnce() -> String,
) -> Result<(), Violation> {
    if is_kept { Ok(()) } else { Err(Violation::new(rule, detail())) }
}
