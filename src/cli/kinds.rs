//! The kinds that a cluster serves, and the names that they go by.

use std::collections::{HashMap, HashSet};

use anyhow::bail;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::api::{ApiResource, GroupVersionKind};

/// A kind in one version of its API group.
#[derive(Clone)]
pub struct Kind {
    pub resource: ApiResource,
    pub namespaced: bool,
    /// Another kind goes by its name too, so a command needs its group.
    pub is_ambiguous: bool,
    has_status: bool,
    /// Its plural, singular, lower-case kind and short names.
    names: Vec<String>,
}

/// Every kind in every version, in order of preference.
pub struct Kinds(Vec<Kind>);

impl Kind {
    /// Whether its group is not one of Kubernetes' own, which have no dot or end in `.k8s.io`.
    pub fn is_custom(&self) -> bool {
        self.resource.group.contains('.') && !self.resource.group.ends_with(".k8s.io")
    }

    /// Whether an operator would write a status to it.
    pub fn may_have_lifecycle(&self) -> bool {
        self.has_status && self.is_custom()
    }

    /// Whether the two are one kind, in any version.
    fn is_same(&self, other: &Self) -> bool {
        self.resource.group == other.resource.group && self.resource.plural == other.resource.plural
    }

    /// Whether `typed` is the start of its group, or is `VERSION.GROUP`. An empty one fits every group.
    fn is_in_group(&self, typed: &str) -> bool {
        let ApiResource { group, version, .. } = &self.resource;
        group.starts_with(typed) || format!("{version}.{group}") == typed
    }
}

fn kinds_in(list: APIResourceList) -> Vec<Kind> {
    let (group, version) = list.group_version.rsplit_once('/').unwrap_or(("", &list.group_version));
    let kind = |resource: &APIResource| {
        let gvk = GroupVersionKind::gvk(group, version, &resource.kind);
        let status = format!("{}/status", resource.name);
        let mut names =
            vec![resource.name.clone(), resource.singular_name.clone(), resource.kind.to_lowercase()];
        names.extend(resource.short_names.clone().unwrap_or_default());
        Kind {
            resource: ApiResource::from_gvk_with_plural(&gvk, &resource.name),
            namespaced: resource.namespaced,
            // `Kinds::new` sets this, once it has every group.
            is_ambiguous: false,
            has_status: list.resources.iter().any(|other| other.name == status),
            names,
        }
    };
    // A name with a slash is a subresource.
    list.resources.iter().filter(|resource| !resource.name.contains('/')).map(kind).collect()
}

/// Each of `kinds` once, in the first of its versions.
fn first_versions<'a>(kinds: impl Iterator<Item = &'a Kind>) -> Vec<&'a Kind> {
    let mut distinct: Vec<&Kind> = Vec::new();
    for kind in kinds {
        if !distinct.iter().any(|known| kind.is_same(known)) {
            distinct.push(kind);
        }
    }
    distinct
}

impl Kinds {
    /// Of a kind that several versions serve, the one that comes first is used.
    pub fn new(lists: impl IntoIterator<Item = APIResourceList>) -> Self {
        let mut all = Vec::from_iter(lists.into_iter().flat_map(kinds_in));
        let mut groups_by_name = HashMap::<String, HashSet<String>>::new();
        for kind in &all {
            for name in &kind.names {
                groups_by_name.entry(name.clone()).or_default().insert(kind.resource.group.clone());
            }
        }
        for kind in &mut all {
            let groups = groups_by_name.get(&kind.resource.kind.to_lowercase());
            kind.is_ambiguous = groups.is_some_and(|groups| groups.len() > 1);
        }
        Self(all)
    }

    /// The custom kinds that may have a lifecycle.
    pub fn custom(&self) -> impl Iterator<Item = &Kind> {
        first_versions(self.0.iter().filter(|kind| kind.may_have_lifecycle())).into_iter()
    }

    /// The one kind that `typed` stands for, as `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`.
    pub fn named(&self, typed: &str) -> anyhow::Result<&Kind> {
        let lower = typed.trim().to_lowercase();
        let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
        let fits = |kind: &&Kind| kind.names.iter().any(|own| own == name) && kind.is_in_group(group);
        let mut found = first_versions(self.0.iter().filter(fits));
        // A group that is given in full is meant, though it may be the start of another.
        if !group.is_empty() && found.iter().any(|kind| kind.resource.group == group) {
            found.retain(|kind| kind.resource.group == group);
        }
        match found.as_slice() {
            [] => bail!("the cluster has no kind {typed:?}"),
            [kind] => Ok(kind),
            several => {
                let names: Vec<_> = several
                    .iter()
                    .map(|kind| format!("{}.{}", kind.resource.plural, kind.resource.group))
                    .collect();
                bail!("{typed:?} could be {}", names.join(" or "))
            }
        }
    }
}
