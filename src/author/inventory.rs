//! What an object has made or changed in the cluster that garbage collection will not see to.
//!
//! Each item is a remembered value, so it is in the log and in the checkpoint, and outlasts a restart and a lost
//! disk. An item gets there before its first write is sent. `removal` works through the items.

use super::{Attempt, object::group_of};
use crate::{failure::Failure, lifecycle::Target, status::limits::is_readable};

/// Why an object is in the inventory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    /// A child that may have to be pruned, or that no owner reference can reach.
    Child,
    /// A generated Secret or a connection Secret. It is never pruned, and goes only after its resource.
    Secret,
    /// Someone else's object, of which some fields have been applied.
    Fields,
}

pub(super) struct Item {
    pub sort: Sort,
    pub target: Target,
    /// For `Sort::Fields`, a digest of the fields that were last applied. Otherwise it is empty.
    pub digest: String,
}

impl Sort {
    /// What the keys begin with. These are a stored format.
    fn prefix(self) -> &'static str {
        match self {
            Self::Child => "kube-rearm.io/child/",
            Self::Secret => "kube-rearm.io/secret/",
            Self::Fields => "kube-rearm.io/fields/",
        }
    }

    /// The key of an item.
    pub fn key(self, target: &Target) -> String {
        format!("{}{}", self.prefix(), Self::name_in_key(target))
    }

    /// How a remembered key names an object. It leaves the API version out, since a release that moves to another
    /// version still means the same object.
    pub fn name_in_key(target: &Target) -> String {
        let namespace = target.namespace.as_deref().unwrap_or_default();
        let name = target.name.as_deref().unwrap_or_default();
        format!("{}/{}/{namespace}/{name}", target.group(), target.kind)
    }

    /// The item of a remembered value, if it is of this sort. It may have come from status, which is outside
    /// input, so one that could not name an object is passed over.
    fn parse(self, key: &str, value: &str) -> Option<Item> {
        let parts = Vec::from_iter(key.strip_prefix(self.prefix())?.split('/'));
        let [group, kind, namespace, name] = parts[..] else { return None };
        let mut words = value.split(' ');
        let target = Target {
            api_version: words.next()?.into(),
            kind: kind.into(),
            plural: words.next()?.into(),
            namespace: (!namespace.is_empty()).then(|| namespace.into()),
            name: Some(name.into()),
            selector: None,
        };
        let is_sound = is_readable(&target) && group_of(&target.api_version).unwrap_or_default() == group;
        is_sound.then(|| Item { sort: self, target, digest: words.next().unwrap_or_default().into() })
    }
}

impl Item {
    pub fn new(sort: Sort, target: &Target) -> Self {
        Self { sort, target: target.clone(), digest: String::new() }
    }

    pub fn key(&self) -> String {
        self.sort.key(&self.target)
    }
}

impl Attempt {
    pub(super) fn inventory(&self, sort: Sort) -> Vec<Item> {
        self.gathered.lock().remembered.iter().filter_map(|(key, value)| sort.parse(key, value)).collect()
    }

    pub(super) fn inventory_item(&self, sort: Sort, target: &Target) -> Option<Item> {
        let key = sort.key(target);
        sort.parse(&key, &self.remembered(&key)?)
    }

    /// Whether the object's status had the item when this attempt began.
    pub(super) fn is_in_published_inventory(&self, item: &Item) -> bool {
        self.object.status()["lifecycle"]["remembered"][item.key()].is_string()
    }

    /// Puts an item into the log, from where it goes out with the next status.
    pub(super) fn note_in_inventory(&self, item: &Item) -> Result<(), Failure> {
        let value = format!("{} {} {}", item.target.api_version, item.target.plural, item.digest);
        self.remember_any_key(&item.key(), value.trim_end().into())
    }

    /// Adds an item, and the finalizer too if only a cleanup can undo it.
    pub(super) async fn add_to_inventory(&self, item: &Item) -> Result<(), Failure> {
        let goes_with_owner = item.sort == Sort::Child && self.owner().can_refer_from(&item.target);
        if !goes_with_owner && !self.lifecycle.deleting {
            self.add_finalizer().await.map_err(Failure::without_effect)?;
        }
        self.note_in_inventory(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_is_read_back_from_its_frozen_form_and_a_forged_one_is_passed_over() {
        let key = "kube-rearm.io/fields/apps/Deployment/shop/web";
        let item = Sort::Fields.parse(key, "apps/v1 deployments 0123").unwrap();
        assert_eq!(
            (item.key().as_str(), item.target.to_string(), item.digest.as_str()),
            (key, "Deployment shop/web".into(), "0123")
        );
        assert_eq!(
            Sort::Child.parse("kube-rearm.io/child//Namespace//a", "v1 namespaces").unwrap().target.namespace,
            None
        );
        for (key, value) in [
            (key, "v1 secrets"),
            (key, "apps/v1 deployments?watch=1"),
            (key, "apps/v1"),
            ("kube-rearm.io/fields/apps/Deployment/../web", "apps/v1 deployments"),
            ("kube-rearm.io/fields/apps/Deployment/shop/web/scale", "apps/v1 deployments"),
        ] {
            assert!(Sort::Fields.parse(key, value).is_none(), "{key} {value}");
        }
    }
}
