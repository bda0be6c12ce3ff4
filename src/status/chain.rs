//! What a resource waits for, and what that waits for.

use std::fmt;

use crate::{
    lifecycle::{Target, WaitReason},
    text::clean,
};

pub(crate) const MAX_CHAIN: usize = 16;

/// The name of another object, such as one in a chain of dependencies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The API group, which is empty for the core one. None in a checkpoint that does not say.
    pub group: Option<String>,
    /// The kind, such as `Network`.
    pub kind: String,
    /// The namespace, unless the kind is cluster-scoped.
    pub namespace: Option<String>,
    /// The name.
    pub name: String,
}

/// A chain of waits. It is derived from other objects, so it is kept fresh without an event.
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
    pub(super) fn read(text: &str, group: Option<&String>) -> Option<Self> {
        let text = clean(text, 400);
        let (kind, place) = text.split_once(' ')?;
        let (namespace, name) =
            place.split_once('/').map_or((None, place), |(namespace, name)| (Some(namespace), name));
        let group = group.map(|group| clean(group, 253));
        Some(Self { group, kind: kind.into(), namespace: namespace.map(Into::into), name: name.into() })
    }

    pub(crate) fn to(target: &Target) -> Self {
        let name = target.name.clone().unwrap_or_else(|| "*".into());
        Self {
            group: Some(target.group().into()),
            kind: target.kind.clone(),
            namespace: target.namespace.clone(),
            name,
        }
    }

    /// Whether both name one object, as far as they say.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let has_other_group = self.group.is_some() && other.group.is_some() && self.group != other.group;
        (&self.kind, &self.namespace, &self.name) == (&other.kind, &other.namespace, &other.name)
            && !has_other_group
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
    /// The last link, and why it cannot be had.
    pub fn end(&self) -> Option<(Link, WaitReason)> {
        Some((self.links.last()?.clone(), self.reason.unwrap_or(WaitReason::NotReady)))
    }

    /// The API group of each link, up to the first that does not say.
    pub fn groups(&self) -> Vec<String> {
        self.links.iter().map_while(|link| link.group.clone()).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.links.iter().map(Link::to_string).collect()
    }
}
