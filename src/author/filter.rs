/// Narrows or widens the watch on one kind.
#[derive(Clone, Debug, Default)]
pub struct WatchFilter {
    /// Empty for all namespaces, and none for the default.
    pub(crate) namespaces: Option<Vec<String>>,
    pub(crate) labels: Option<String>,
}

impl WatchFilter {
    /// Watches this namespace. Call it again for another. To an attempt, an object in any other
    /// does not exist.
    #[must_use]
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespaces.get_or_insert_default().push(namespace.into());
        self
    }

    /// Uses one watch for the whole cluster. Without it, a kind that attempts read gets a watch in
    /// each namespace that they read it in.
    #[must_use]
    pub fn all_namespaces(mut self) -> Self {
        self.namespaces = Some(Vec::new());
        self
    }

    /// Sees only objects that match this label selector, written as for kubectl.
    #[must_use]
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.labels = Some(selector.into());
        self
    }
}
