//! How an attempt names what it reads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::status::selector::{FieldMatch, Selector};

/// What a [`Reference`] or a [`Selection`] asks for. The first has a name, and the second a selector.
#[derive(Clone, Debug, Default)]
pub(super) struct Lookup {
    pub namespace: Namespace,
    pub name: Option<String>,
    pub selector: Option<Selector>,
    /// The further fields whose change wakes the reader.
    pub fields: Vec<String>,
}

/// The namespace that a read is in.
#[derive(Clone, Debug, Default)]
pub(super) enum Namespace {
    /// That of the reader.
    #[default]
    Own,
    Named(String),
    /// The object is cluster-scoped, or the list is of the whole cluster.
    None,
}

/// Name the object that you want to [require](crate::Attempt::require) or [read](crate::Attempt::read). By
/// default it is in the reader's own namespace, and then a plain name will do in the place of a `Reference`.
///
/// ```
/// let server = kube_rearm::Reference::new("main").namespace("databases").watch_field("status.admin");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Reference(pub(super) Lookup);

impl Reference {
    /// Refer to the object of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Lookup { name: Some(name.into()), ..Lookup::default() })
    }

    /// Read the object from this namespace, and not from the reader's own.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = Namespace::Named(namespace.into());
        self
    }

    /// Say that the object has no namespace. Only the `_dynamic` reads need this, since a typed kind knows
    /// its own scope.
    pub fn cluster_scoped(mut self) -> Self {
        self.0.namespace = Namespace::None;
        self
    }

    /// Wake the reader when this field of the object changes, too. Give a path such as `status.admin`, or a
    /// JSON pointer.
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

/// Choose the objects that you want to [list](crate::Attempt::list). By default they are in the reader's own
/// namespace.
///
/// ```
/// let web = kube_rearm::Selection::all().label("app", "web").all_namespaces();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Selection(pub(super) Lookup);

impl Selection {
    /// Select every object of the kind.
    pub fn all() -> Self {
        LabelSelector::default().into()
    }

    /// Keep only the objects that have this label with this value.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let selector = self.0.selector.get_or_insert_default();
        selector.labels.match_labels.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Keep only the objects whose field has this value. The list then comes from an index, and a change of any
    /// other object does not wake the reader. The path is as in [`Reference::watch_field`].
    ///
    /// A number or a boolean matches its text, a list matches any of its items, and a missing field matches `""`.
    ///
    /// ```
    /// let on_blue = kube_rearm::Selection::all().field("spec.networkRef", "blue");
    /// ```
    pub fn field(self, path: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(FieldMatch { path: path.into(), value: value.into(), ignores_case: false })
    }

    /// Select as [`field`](Self::field) does, whatever the letter case and the spaces around the value. Use this for
    /// a value that people type, such as a UUID.
    pub fn field_ignoring_case(self, path: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(FieldMatch { path: path.into(), value: value.into(), ignores_case: true })
    }

    fn with(mut self, field: FieldMatch) -> Self {
        self.0.selector.get_or_insert_default().fields.push(field);
        self
    }

    /// List this namespace, and not the reader's own.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = Namespace::Named(namespace.into());
        self
    }

    /// List the whole cluster.
    pub fn all_namespaces(mut self) -> Self {
        self.0.namespace = Namespace::None;
        self
    }

    /// Wake the reader when this field changes in any of the objects, too. The path is as in
    /// [`Reference::watch_field`].
    pub fn watch_field(mut self, path: impl Into<String>) -> Self {
        self.0.fields.push(path.into());
        self
    }
}

impl From<LabelSelector> for Selection {
    fn from(labels: LabelSelector) -> Self {
        Self(Lookup { selector: Some(Selector { labels, fields: Vec::new() }), ..Lookup::default() })
    }
}

impl From<kube::core::Selector> for Selection {
    fn from(selector: kube::core::Selector) -> Self {
        LabelSelector::from(selector).into()
    }
}
