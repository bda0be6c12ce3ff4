//! What the watches know of one resource: whether its inputs have changed, and which children it has.

use super::{
    Watches,
    pool::{self, Listing},
    relations::RelationId,
};
use crate::{
    engine::{
        config::KindId,
        model::{change::Resource, edits, reading::Reading},
    },
    failure::Failure,
    lifecycle::{Edge, Reason, State, Target},
};

impl Watches {
    /// Which input differs from what the last attempt saw, if any does.
    ///
    /// Versions are compared, and events are not counted. So a relist wakes nobody, and a change
    /// during an attempt or during downtime is found afterwards.
    pub fn changed_input(&self, resource: &Resource) -> Option<Reason> {
        let inputs = &resource.life.inputs;
        if inputs.edges.iter().any(|edge| self.differs(resource, edge)) {
            return Some(Reason::Dependency);
        }
        // Before its watches have answered, every related object would seem to have gone.
        if self.related_version(resource) != inputs.related_version && self.knows_relations(resource.kind) {
            return Some(Reason::Related);
        }
        (resource.metadata_version() != inputs.metadata_version).then_some(Reason::Metadata)
    }

    /// Whether `resource` is Ready, and would lose that only because something that it requires is applying an edit.
    pub fn has_dependency_in_edit(&self, resource: &Resource) -> bool {
        if resource.life.state != State::Ready {
            return false;
        }
        let mut has_one = false;
        for edge in resource.life.inputs.edges.iter().filter(|edge| edge.required) {
            let reading = self.read_for(resource, edge);
            // With the same version, the last attempt has succeeded with the object as it is.
            if reading.version().is_none_or(|version| version == edge.version) {
                continue;
            }
            let Reading::Found { objects, ready, .. } = reading else { return false };
            match objects.first() {
                Some(_) if ready => {}
                // If the edit of a child goes wrong, only an attempt of this resource can put it right.
                Some(_) if resource.life.children().any(|child| *child == edge.target) => return false,
                Some(object) if edits::is_being_applied(&edge.target, &object.whole()) => has_one = true,
                // It has gone or failed, which another's edit must not hide.
                _ => return false,
            }
        }
        has_one
    }

    /// Whether `resource` has read an object of this kind, other than as its child, that has another version since.
    pub fn has_other_input(&self, resource: &Resource, kind: &Target) -> bool {
        let edges = resource.life.inputs.edges.iter();
        let mut of_kind = edges.filter(|edge| edge.target.kind == kind.kind && !edge.is_child());
        of_kind.any(|edge| self.differs(resource, edge))
    }

    /// Whether `edge` is known to have another version than the attempt saw.
    fn differs(&self, reader: &Resource, edge: &Edge) -> bool {
        self.read_for(reader, edge).version().is_some_and(|current| current != edge.version)
    }

    /// Whether the cluster has answered each watch on what `kind` owns or watches, if only with a refusal.
    fn knows_relations(&self, kind: KindId) -> bool {
        let standing = self.pool.standing().map(|(_, watch)| watch);
        let mut related =
            standing.filter(|watch| watch.relations.iter().any(|relation| relation.kind == kind));
        related.all(|watch| !watch.is_unanswered())
    }

    /// One version for all the objects that `resource` owns or watches.
    pub fn related_version(&self, resource: &Resource) -> u64 {
        self.relations.version(resource.kind, resource.name())
    }

    /// The children of `resource`, of the kinds that it `owns`. None while one of those is still being listed.
    pub fn owned_by(&self, resource: &Resource) -> Option<Result<Vec<Target>, Failure>> {
        let owner = resource.name();
        let namespace = resource.id.namespace.as_deref();
        let mut children = Vec::new();
        let relations = self.config.kind(resource.kind).options.relations.iter().enumerate();
        for (number, relation) in relations.filter(|(_, relation)| relation.is_owned) {
            let id = RelationId { kind: resource.kind, number };
            let in_reach = self.pool.standing().filter(|(source, _)| pool::covers(source, namespace));
            for (_, watch) in in_reach.filter(|(_, watch)| watch.relations.contains(&id)) {
                match &watch.listing {
                    Listing::Done | Listing::NotInstalled => {}
                    Listing::Pending => return None,
                    Listing::Unreachable(failure) | Listing::Forbidden(failure) => {
                        return Some(Err(failure.clone()));
                    }
                }
            }
            for (namespace, name) in self.relations.children(id, &owner) {
                children.push(relation.target.at(namespace.as_deref(), Some(name)));
            }
        }
        Some(Ok(children))
    }
}
