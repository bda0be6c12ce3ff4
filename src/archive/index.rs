//! What a part holds, so that a question need not read its segments. It is derived from them, and a
//! reader does without it where it is missing.

use std::{collections::BTreeSet, io, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    ArchiveError,
    bucket::Bucket,
    layout::Part,
    segment::{self, Segment},
};
use crate::{
    history::{FailureSpans, Term, Terms, Wanted},
    lifecycle::Lifecycle,
    store::StoreError,
    text::digest,
};

pub(super) const NAMES: &str = "names";
pub(super) const FAILURE_SPANS: &str = "spells";

/// A digest of a name, one of a UID, and a segment that has events of that resource.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Names(BTreeSet<(u32, u32, u32)>);

#[derive(Default)]
pub(super) struct Index {
    names: Names,
    failure_spans: FailureSpans,
    terms: Terms,
}

/// Two that are equal by chance cost a segment that is read in vain.
fn short(text: &str) -> u32 {
    digest([text]) as u32
}

impl Names {
    pub fn segments(&self, wanted: Wanted<'_>) -> BTreeSet<u32> {
        let (name, uid) = match wanted {
            Wanted::Name(name) => (Some(short(name)), None),
            Wanted::Uid(uid) => (None, Some(short(uid))),
        };
        self.0.iter().filter(|one| Some(one.0) == name || Some(one.1) == uid).map(|one| one.2).collect()
    }
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(Vec<Term>, T), String> {
    serde_json::from_str(&segment::unpack(bytes)?).map_err(|error| format!("it is not understood ({error})"))
}

impl Index {
    /// Gives the state at the end of each run.
    pub fn add(&mut self, number: u32, segment: &Segment) -> Result<Vec<Arc<Lifecycle>>, StoreError> {
        segment.terms.iter().for_each(|term| self.terms.add(term.clone()));
        let with_events = segment.runs.iter().filter(|run| !run.records.is_empty());
        self.names.0.extend(with_events.map(|run| (short(&run.id.name), short(&run.id.uid), number)));
        segment.runs.iter().map(|run| self.failure_spans.add(run)).collect()
    }

    fn encode(&self, body: &impl Serialize) -> Result<Vec<u8>, StoreError> {
        let whole = (Vec::from_iter(self.terms.iter()), body);
        segment::pack(|out| Ok(serde_json::to_writer(out, &whole).map_err(io::Error::from)?))
    }

    /// A put that fails holds nothing up. The file may be there already, in a bucket that forbids
    /// overwriting, and then no later try could pass.
    pub fn put(&self, bucket: &Bucket, part: &Part) -> Result<(), ArchiveError> {
        for (extension, bytes) in
            [(FAILURE_SPANS, self.encode(&self.failure_spans)?), (NAMES, self.encode(&self.names)?)]
        {
            if let Err(error) = bucket.put(part.index(extension), bytes) {
                tracing::info!(%error, "could not write {}", part.index(extension));
            }
        }
        Ok(())
    }
}
