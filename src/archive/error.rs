use crate::store::StoreError;

/// Why the archive could not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    /// The URL is wrong, or a setting of its provider.
    #[error("{0}")]
    Setting(String),
    /// The bucket is down, slow or forbidden.
    #[error("{0}")]
    Unavailable(String),
    /// The store could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// An error's text with its causes, on one line, and with no credential.
pub(super) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for link in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string) {
        // Many errors already print their source.
        if text.contains(&link) {
            continue;
        }
        if !text.is_empty() {
            text += ": ";
        }
        text += &link;
    }
    crate::text::clean(&crate::Redactor::default().redact(&text), 600)
}
