//! What a resource waits for, and what that waits for.

use std::fmt;

use crate::{
    lifecycle::{Target, WaitReason},
    text::clean,
};

pub(crate) const MAX_CHAIN: usize = 16;

/// One object in a chain of dependencies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The kind, such as `Network`.
    pub kind: String,
    /// The namespace, unless the kind is cluster-scoped.
    pub namespace: Option<String>,
    /// The name.
    pub name: String,
}

/// Derived from other objects, so it is kept fresh without an event.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Chain {
    pub links: Vec<Link>,
    /// Why the last link cannot be had.
    pub reason: Option<WaitReason>,
    /// The trouble there, in words.
    pub cause: Option<String>,
}

impl Link {
    /// From the form in which a checkpoint stores it.
    pub(super) fn read(text: &str) -> Option<Self> {
        let text = clean(text, 400);
        let (kind, place) = text.split_once(' ')?;
        let (namespace, name) =
            place.split_once('/').map_or((None, place), |(namespace, name)| (Some(namespace), name));
        Some(Self { kind: kind.into(), namespace: namespace.map(Into::into), name: name.into() })
    }

    pub(crate) fn to(target: &Target) -> Self {
        let name = target.name.clone().unwrap_or_else(|| "*".into());
        Self { kind: target.kind.clone(), namespace: target.namespace.clone(), name }
    }
}

/// `Network default/private`
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        write!(f, "{} {place}{}", self.kind, self.name)
    }
}

impl Chain {
    pub fn names(&self) -> Vec<String> {
        self.links.iter().map(Link::to_string).collect()
    }
}
