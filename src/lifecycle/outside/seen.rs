//! One resource, as a read shows it.

use crate::failure::Failure;

/// What a resource in the cloud says of itself, whoever is asking.
///
/// ```
/// # let (id, tags) = ("q-1", std::collections::BTreeMap::<String, String>::new());
/// let seen = kube_rearm::managed::Seen::new(id).identity(tags.get("identity"));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Seen {
    pub(crate) id: String,
    pub(super) identity: Stamp,
    pub(super) holder: Stamp,
    pub(super) busy: Option<String>,
    pub(crate) failure: Option<Failure>,
    /// It passes the author's test for adoption. The layer sets this.
    pub(crate) passes_adoption_test: bool,
}

/// A tag that the operator writes on a resource.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stamp {
    /// The cloud has no place for it.
    Unsupported,
    /// The cloud has a place for it, which is empty.
    Blank,
    Value(String),
}

impl Stamp {
    fn new(text: Option<impl AsRef<str>>) -> Self {
        let Some(text) = text else { return Self::Blank };
        let value = text.as_ref().trim().to_lowercase();
        if value.is_empty() { Self::Blank } else { Self::Value(value) }
    }

    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Value(value) => Some(value),
            Self::Unsupported | Self::Blank => None,
        }
    }
}

impl Seen {
    /// With no [identity](Self::identity), it is an object's own only if a create gave this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            identity: Stamp::Unsupported,
            holder: Stamp::Unsupported,
            busy: None,
            failure: None,
            passes_adoption_test: false,
        }
    }

    /// The [identity](crate::managed::Managing::identity) in its tag or name, in either form, if it has one.
    pub fn identity(mut self, identity: Option<impl AsRef<str>>) -> Self {
        self.identity = Stamp::new(identity);
        self
    }

    /// The [holder](crate::managed::Managing::holder) that it is stamped with, if any.
    pub fn holder(mut self, holder: Option<impl AsRef<str>>) -> Self {
        self.holder = Stamp::new(holder);
        self
    }

    /// The cloud is still making, changing or deleting it. `state` is the cloud's word for that.
    pub fn busy(mut self, state: impl Into<String>) -> Self {
        self.busy = Some(state.into());
        self
    }

    /// It exists, and is broken. An update is still sent where the spec differs.
    pub fn failed(mut self, failure: Failure) -> Self {
        self.failure = Some(failure);
        self
    }
}
