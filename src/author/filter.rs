//! Which objects of a kind the operator watches.

/// Narrow or widen the watch on one kind with this filter. Give it to
/// [`Operator::watch_filter`](crate::Operator::watch_filter).
#[derive(Clone, Debug, Default)]
pub struct WatchFilter {
    /// The namespaces to watch. An empty list means all of them, and `None` leaves the choice to the library.
    pub(crate) namespaces: Option<Vec<String>>,
    /// A label selector.
    pub(crate) labels: Option<String>,
    pub(crate) is_metadata_only: bool,
}

impl WatchFilter {
    /// Watch the kind only in this namespace. Call it again to add another. To an attempt, an object in any
    /// other namespace does not exist.
    #[must_use]
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespaces.get_or_insert_default().push(namespace.into());
        self
    }

    /// Watch the kind with one watch on the whole cluster. Otherwise a kind that attempts read gets a watch
    /// in each namespace that they read it in.
    #[must_use]
    pub fn all_namespaces(mut self) -> Self {
        self.namespaces = Some(Vec::new());
        self
    }

    /// Watch only the objects that match this label selector, which is written as for kubectl.
    #[must_use]
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.labels = Some(selector.into());
        self
    }

    /// Watch only the metadata of the kind's objects, which saves memory and traffic where they are large or many.
    /// Attempts then read the kind with [`read_metadata`](crate::Attempt::read_metadata) and
    /// [`list_metadata`](crate::Attempt::list_metadata), and any other read fails.
    #[must_use]
    pub fn metadata_only(mut self) -> Self {
        self.is_metadata_only = true;
        self
    }
}
