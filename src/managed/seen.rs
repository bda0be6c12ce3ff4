use crate::Failure;

/// What a resource in the cloud says of itself, whoever is asking.
///
/// ```
/// # let (id, tags) = ("q-1", std::collections::BTreeMap::<String, String>::new());
/// let seen = kube_rearm::managed::Seen::new(id).identity(tags.get("identity"));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Seen {
    pub(super) id: String,
    /// Each is none where the cloud cannot carry it.
    pub(super) identity: Option<Option<String>>,
    pub(super) holder: Option<Option<String>>,
    pub(super) busy: Option<String>,
    pub(super) failure: Option<Failure>,
}

fn stamp(text: Option<impl AsRef<str>>) -> Option<String> {
    text.map(|text| text.as_ref().trim().to_lowercase()).filter(|text| !text.is_empty())
}

impl Seen {
    /// With no [identity](Self::identity), it is an object's own only if a create gave this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), identity: None, holder: None, busy: None, failure: None }
    }

    /// The [identity](super::Managing::identity) in its tag or name, if it has one.
    pub fn identity(mut self, identity: Option<impl AsRef<str>>) -> Self {
        self.identity = Some(stamp(identity));
        self
    }

    /// The [holder](super::Managing::holder) that it is stamped with, if any.
    pub fn holder(mut self, holder: Option<impl AsRef<str>>) -> Self {
        self.holder = Some(stamp(holder));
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

    pub(super) fn stamped_identity(&self) -> Option<&str> {
        self.identity.as_ref()?.as_deref()
    }

    pub(super) fn stamped_holder(&self) -> Option<&str> {
        self.holder.as_ref()?.as_deref()
    }
}
