//! How objects come back: from a snapshot of etcd, or one by one from a backup tool.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use super::{Objects, Snapshot};
use crate::{engine::Part, lifecycle::Target, testing::refusal::Refusal};

/// What a backup tool restores of an object.
#[derive(Clone, Copy)]
pub(in crate::testing) enum Backup {
    WithStatus,
    WithoutStatus,
}

impl Objects {
    pub fn take_snapshot(&mut self) {
        self.snapshot = Snapshot {
            stored: self.stored.clone(),
            managed_fields: self.managed_fields.clone(),
            version: self.version,
            uninstalled: self.uninstalled.clone(),
        };
    }

    pub fn in_snapshot(&self) -> impl Iterator<Item = (Target, &DynamicObject)> {
        self.snapshot.stored.iter().map(|(key, object)| (key.target(object), object))
    }

    /// Goes back to the snapshot, as etcd does: versions go back too, and will be used again.
    pub fn restore_snapshot(&mut self) {
        let Snapshot { stored, managed_fields, version, uninstalled } = self.snapshot.clone();
        self.stored = stored;
        self.managed_fields = managed_fields;
        self.version = version;
        self.uninstalled = uninstalled;
        self.restores += 1;
        // Or the children of an owner that is back would be collected as garbage.
        for object in self.stored.values() {
            self.gone.remove(&object.uid().unwrap_or_default());
        }
        self.watches.disconnect();
        self.workloads.wake();
    }

    /// Removes the object by force, and restores it from a backup that was taken just before.
    pub fn recreate(&mut self, target: &Target, backup: Backup) -> Result<DynamicObject, Refusal> {
        let original = self.cloned(target)?;
        self.replaced.extend(original.uid());
        self.patch(target, Part::Metadata, &json!({"metadata": {"finalizers": null}}))?;
        // An object that was being deleted has gone with its finalizers, and is not found.
        self.delete(target).ok();
        self.restore_one(target, &original, backup)
    }

    /// Copies the object with its annotations and its status, unless the name is taken.
    pub fn copy(&mut self, target: &Target, name: &str) {
        let copy = target.at(target.namespace.as_deref(), Some(name));
        if self.get(&copy).is_none()
            && let Ok(original) = self.cloned(target)
        {
            self.restore_one(&copy, &original, Backup::WithStatus).ok();
        }
    }

    /// Makes a new object from `original`, as a backup tool does: with a new UID and no finalizers.
    pub fn restore_one(
        &mut self,
        target: &Target,
        original: &DynamicObject,
        backup: Backup,
    ) -> Result<DynamicObject, Refusal> {
        let mut manifest: Value = json!(original);
        let stripped = json!({"metadata": {"uid": null, "resourceVersion": null, "finalizers": null}});
        json_patch::merge(&mut manifest, &stripped);
        let made = self.put(target, Part::Metadata, manifest.clone())?;
        match backup {
            Backup::WithStatus => self.put(target, Part::Status, manifest),
            Backup::WithoutStatus => Ok(made),
        }
    }
}
