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
    /// The UID.
    pub uid: String,
}

impl ResourceId {
    /// The resource as an argument of the plugin: `network/a -n default`.
    pub(crate) fn argument(&self) -> String {
        let place = self.namespace.as_ref().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
        format!("{}/{}{place}", self.kind.to_lowercase(), self.name)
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
