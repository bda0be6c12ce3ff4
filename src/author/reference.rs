//! How an attempt names what it reads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    /// None for the reader's own namespace, and `Some(None)` for no namespace.
    pub namespace: Option<Option<String>>,
    pub name: Option<String>,
    pub selector: Option<LabelSelector>,
    pub fields: Vec<String>,
}

/// One object, by default in the reader's own namespace. A plain name converts to it.
///
/// ```
/// let server = kube_rearm::Reference::new("main").namespace("databases").watch_field("status.admin");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Reference(pub(super) Place);

impl Reference {
    /// The object of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Place { name: Some(name.into()), ..Place::default() })
    }

    /// Looks in this namespace.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = Some(Some(namespace.into()));
        self
    }

    /// Says that a dynamic kind has no namespace. A typed kind knows that by itself.
    pub fn cluster_scoped(mut self) -> Self {
        self.0.namespace = Some(None);
        self
    }

    /// Also wakes the reader when this field changes: `status.admin`, or a JSON pointer.
    pub fn watch_field(mut self, path: impl Into<String>) -> Self {
        self.0.fields.push(path.into());
        self
    }
}

impl<S: AsRef<str>> From<S> for Reference {
    fn from(name: S) -> Self {
        Self::new(name.as_ref())
    }
}

/// The objects that match a selector, by default in the reader's own namespace.
///
/// ```
/// let web = kube_rearm::Selection::all().label("app", "web").all_namespaces();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Selection(pub(super) Place);

impl Selection {
    /// Every object of the kind.
    pub fn all() -> Self {
        LabelSelector::default().into()
    }

    /// Only those with this label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let selector = self.0.selector.get_or_insert_default();
        selector.match_labels.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Looks in this namespace.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = Some(Some(namespace.into()));
        self
    }

    /// Looks in the whole cluster.
    pub fn all_namespaces(mut self) -> Self {
        self.0.namespace = Some(None);
        self
    }

    /// Also wakes the reader when this field of any of them changes.
    pub fn watch_field(mut self, path: impl Into<String>) -> Self {
        self.0.fields.push(path.into());
        self
    }
}

impl From<LabelSelector> for Selection {
    fn from(selector: LabelSelector) -> Self {
        Self(Place { selector: Some(selector), ..Place::default() })
    }
}

impl From<Selector> for Selection {
    fn from(selector: Selector) -> Self {
        LabelSelector::from(selector).into()
    }
}
