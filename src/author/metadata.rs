//! Reading only the metadata of other objects.

use kube::{Resource, api::ObjectMeta};

use super::{Attempt, Packed, Reference, Selection, object::KindToRead, reference::Lookup};
use crate::{failure::Failure, lifecycle::Target};

impl Attempt {
    /// Read an object's metadata, or none if it does not exist. A change of its labels or annotations wakes the
    /// reader too. A Secret's values are not fetched.
    ///
    /// To keep the rest of the kind out of memory as well, use [`WatchFilter::metadata_only`](crate::WatchFilter::metadata_only).
    pub async fn read_metadata<K>(
        &self,
        reference: impl Into<Reference>,
    ) -> Result<Option<ObjectMeta>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static>,
    {
        Ok(self.find_metadata(KindToRead::of::<K>(), reference.into().0).await?.pop())
    }

    /// List the metadata of the objects that match, as [`read_metadata`](Self::read_metadata) reads one.
    pub async fn list_metadata<K>(&self, selection: impl Into<Selection>) -> Result<Vec<ObjectMeta>, Failure>
    where
        K: Resource<DynamicType = (), Scope: 'static>,
    {
        self.find_metadata(KindToRead::of::<K>(), selection.into().0).await
    }

    async fn find_metadata(&self, kind: KindToRead, mut lookup: Lookup) -> Result<Vec<ObjectMeta>, Failure> {
        lookup.fields.extend(["metadata.labels", "metadata.annotations"].map(String::from));
        let found = self.read_edge(self.edge_to(kind, lookup)?).await?;
        Ok(found.objects.iter().map(Packed::metadata).collect())
    }

    /// Fails for a kind of which the watch has too little to give an object, or to say whether it is Ready.
    pub(super) fn check_is_watched_whole(&self, target: &Target) -> Result<(), Failure> {
        // A Secret is always fetched.
        if target.is_secret() || !self.host.is_metadata_only(target) {
            return Ok(());
        }
        let message =
            format!("{} is watched by metadata only: use `read_metadata` or `list_metadata`", target.kind);
        Err(Failure::invalid(message).with_code("BadReference"))
    }
}
