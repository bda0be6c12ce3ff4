//! Sets annotations, which is the only way in which the plugin changes an object.

use anyhow::{Context, bail};
use kube::{
    api::{Patch, PatchParams},
    core::Request,
};
use serde_json::{Value, json};

use super::{
    args::{Change, DryRun},
    cluster::Cluster,
    found::Found,
    output::safe,
    streams::say,
};

/// What to do about an object that has gone since it was read.
#[derive(Clone, Copy)]
pub enum IfGone {
    Fail,
    Warn,
    Ignore,
}

impl Cluster<'_> {
    /// An object that was named must be there. A selection goes on, since to stop would leave the rest unchanged.
    pub fn if_gone(&self, change: &Change) -> IfGone {
        if change.targets.is_selection(self.flags) { IfGone::Warn } else { IfGone::Fail }
    }

    /// Merges `annotations` into the object's, and tells whether it is still there. A null removes one.
    pub async fn annotate(
        &self,
        Found { kind, id, .. }: &Found,
        annotations: Value,
        dry_run: DryRun,
        if_gone: IfGone,
    ) -> anyhow::Result<bool> {
        if dry_run == DryRun::Client {
            return Ok(true);
        }
        // With the UID in it, the patch fails if the name has passed to another object.
        let patch = Patch::Merge(json!({"metadata": {"uid": id.uid, "annotations": annotations}}));
        let params = PatchParams { dry_run: dry_run == DryRun::Server, ..PatchParams::default() };
        let api = self.api(kind, id.namespace.as_deref());
        let request = Request::new(api.resource_url()).patch(&id.name, &params, &patch)?;
        // The reply is not decoded, since the object may be nested too deeply for that.
        let patched = async {
            match self.client.request_text(request).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(false),
                answer => answer.map(|_| true),
            }
        };
        let exists = self.flags.timed(patched).await.with_context(|| id.to_string())?;
        if !exists {
            match if_gone {
                IfGone::Fail => bail!("{id} has gone meanwhile"),
                IfGone::Warn => say!("warning: {} has gone meanwhile, and is left out", safe(id)),
                IfGone::Ignore => {}
            }
        }
        Ok(exists)
    }

    /// The same for each of `targets`. Gives those that are still there.
    pub async fn annotate_each(
        &self,
        targets: Vec<Found>,
        annotations: Value,
        dry_run: DryRun,
        if_gone: IfGone,
    ) -> anyhow::Result<Vec<Found>> {
        let mut annotated = Vec::new();
        for found in targets {
            if self.annotate(&found, annotations.clone(), dry_run, if_gone).await? {
                annotated.push(found);
            }
        }
        Ok(annotated)
    }
}
