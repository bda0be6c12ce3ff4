use std::fmt;

use serde::{Deserialize, Serialize};

/// Which resource a log is about. The UID is its identity: a name can be used again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResourceId {
    /// The API group, empty for the core group.
    pub group: String,
    /// The kind, such as `Network`.
    pub kind: String,
    /// The namespace, unless the kind is cluster-scoped.
    pub namespace: Option<String>,
    /// The name.
    pub name: String,
    /// The UID. In the history of a named reconciler it is followed by a dot and that name.
    pub uid: String,
}

impl ResourceId {
    /// The resource as an argument of the plugin: `network/a -n default`.
    pub(crate) fn argument(&self) -> String {
        let place = self.namespace.as_ref().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
        format!("{}/{}{place}", self.kind.to_lowercase(), self.name)
    }

    /// What a cloud knows the object by. Clouds store it, so the way that it is made never changes.
    ///
    /// Tenants choose seeds, so the digest is one that resists a chosen input. The UID is no part of it, since a
    /// restore changes that.
    #[cfg(any(feature = "operator", feature = "server"))]
    pub(crate) fn identity(&self, seed: &str) -> String {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        crate::text::sha256(&[&self.group, &self.kind, namespace, &self.name, seed].join("\n"))
    }

    /// The UID of a log: the object's own, or for a named reconciler that with its name. It is stored.
    #[cfg(feature = "operator")]
    pub(crate) fn log_uid(object_uid: &std::sync::Arc<str>, reconciler: Option<&str>) -> std::sync::Arc<str> {
        reconciler.map_or_else(|| object_uid.clone(), |name| format!("{object_uid}.{name}").into())
    }

    /// The UID as the cluster has it.
    #[cfg(feature = "operator")]
    pub(crate) fn object_uid(&self) -> &str {
        self.uid.split_once('.').map_or(&self.uid, |(uid, _)| uid)
    }

    /// The name of the reconciler that the log is of, if that has one.
    pub(crate) fn reconciler(&self) -> Option<&str> {
        self.uid.split_once('.').map(|(_, name)| name)
    }

    /// Names a resource.
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str, uid: &str) -> Self {
        let namespace = namespace.map(Into::into);
        Self { group: group.into(), kind: kind.into(), namespace, name: name.into(), uid: uid.into() }
    }
}

/// `Network default/private`
impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}
