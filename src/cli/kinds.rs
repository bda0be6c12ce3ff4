//! The kinds that a cluster serves, and the names that they go by.

use std::collections::{HashMap, HashSet};

use anyhow::bail;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::api::{ApiResource, GroupVersionKind};

#[derive(Clone)]
pub struct Kind {
    pub resource: ApiResource,
    pub namespaced: bool,
    /// Another kind goes by its name too, so a command needs its group.
    pub is_ambiguous: bool,
    has_status: bool,
    names: Vec<String>,
}

pub struct Kinds(Vec<Kind>);

impl Kind {
    pub fn is_custom(&self) -> bool {
        self.resource.group.contains('.') && !self.resource.group.ends_with(".k8s.io")
    }

    /// Whether an operator would write a status to it.
    pub fn may_have_lifecycle(&self) -> bool {
        self.has_status && self.is_custom()
    }

    fn is(&self, other: &Self) -> bool {
        (&self.resource.group, &self.resource.plural) == (&other.resource.group, &other.resource.plural)
    }
}

fn kinds_in(list: APIResourceList) -> Vec<Kind> {
    let (group, version) = list.group_version.rsplit_once('/').unwrap_or(("", &list.group_version));
    let kinds = list.resources.iter().filter(|resource| !resource.name.contains('/')).map(|resource| Kind {
        resource: ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, &resource.kind),
            &resource.name,
        ),
        namespaced: resource.namespaced,
        is_ambiguous: false,
        has_status: list.resources.iter().any(|other| other.name == format!("{}/status", resource.name)),
        names: [resource.name.clone(), resource.singular_name.clone(), resource.kind.to_lowercase()]
            .into_iter()
            .chain(resource.short_names.clone().unwrap_or_default())
            .collect(),
    });
    kinds.collect()
}

impl Kinds {
    /// Of a kind that several versions serve, the one that comes first is used.
    pub fn new(lists: impl IntoIterator<Item = APIResourceList>) -> Self {
        let mut all = Vec::from_iter(lists.into_iter().flat_map(kinds_in));
        let mut groups = HashMap::<String, HashSet<String>>::new();
        for kind in &all {
            for name in &kind.names {
                groups.entry(name.clone()).or_default().insert(kind.resource.group.clone());
            }
        }
        for kind in &mut all {
            kind.is_ambiguous =
                groups.get(&kind.resource.kind.to_lowercase()).is_some_and(|all| all.len() > 1);
        }
        Self(all)
    }

    fn once<'a>(kinds: impl Iterator<Item = &'a Kind>) -> Vec<&'a Kind> {
        kinds.fold(Vec::new(), |mut all, kind| {
            all.extend(all.iter().all(|known| !kind.is(known)).then_some(kind));
            all
        })
    }

    pub fn custom(&self) -> impl Iterator<Item = &Kind> {
        Self::once(self.0.iter().filter(|kind| kind.may_have_lifecycle())).into_iter()
    }

    pub fn named(&self, typed: &str) -> anyhow::Result<&Kind> {
        let lower = typed.trim().to_lowercase();
        let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
        let in_group = |ApiResource { group: own, version, .. }: &ApiResource| {
            own.starts_with(group) || format!("{version}.{own}") == group
        };
        let found = Self::once(
            self.0.iter().filter(|kind| kind.names.iter().any(|n| n == name) && in_group(&kind.resource)),
        );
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
