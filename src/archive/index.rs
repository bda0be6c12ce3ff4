//! What a part contains, so that a question need not read all of its segments. It is derived from them, and a
//! reader does without it where it is missing.
//!
//! An index is three files, one for each sort of question. Each is gzip around the JSON `[terms, body]`.

use std::{collections::BTreeSet, io, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    ArchiveError,
    action_index::ActionIndex,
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

/// The extension of the file whose body is [`Names`].
pub(super) const NAMES: &str = "names";
/// The extension of the file whose body is [`FailureSpans`]. It is a stored format, and so keeps its word.
pub(super) const FAILURE_SPANS: &str = "spells";
/// The extension of the file whose body is an [`ActionIndex`].
pub(super) const ACTIONS: &str = "actions";

/// Which segments have events of which resource. Each item is a digest of a name, one of a UID, and a segment's
/// number.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Names(BTreeSet<(u32, u32, u32)>);

#[derive(Default)]
pub(super) struct Index {
    names: Names,
    failure_spans: FailureSpans,
    actions: ActionIndex,
    terms: Terms,
}

/// A digest of 32 bits. Two that are equal by chance cost only a segment that is read in vain.
fn short_digest(text: &str) -> u32 {
    digest([text]) as u32
}

impl Names {
    /// The numbers of the segments that may have events of this resource.
    pub fn segments(&self, wanted: Wanted<'_>) -> BTreeSet<u32> {
        let (Wanted::Name(text) | Wanted::Uid(text)) = wanted;
        let wanted_digest = short_digest(text);
        let matching = self.0.iter().filter(|&&(name, uid, _)| match wanted {
            Wanted::Name(_) => name == wanted_digest,
            Wanted::Uid(_) => uid == wanted_digest,
        });
        matching.map(|&(_, _, number)| number).collect()
    }
}

/// The terms and the body of any of its files.
pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(Vec<Term>, T), String> {
    serde_json::from_str(&segment::unpack(bytes)?).map_err(|error| format!("it is not understood ({error})"))
}

impl Index {
    /// Adds the segment with this number, and gives the state at the end of each of its runs.
    pub fn add(&mut self, number: u32, segment: &Segment) -> Result<Vec<Arc<Lifecycle>>, StoreError> {
        for term in &segment.terms {
            self.terms.add(term.clone());
        }
        for run in segment.runs.iter().filter(|run| !run.records.is_empty()) {
            self.names.0.insert((short_digest(&run.id.name), short_digest(&run.id.uid), number));
        }
        self.actions.add(number, segment);
        segment.runs.iter().map(|run| self.failure_spans.add(run)).collect()
    }

    fn encode(&self, body: &impl Serialize) -> Result<Vec<u8>, StoreError> {
        let whole = (Vec::from_iter(self.terms.iter()), body);
        segment::pack(|out| Ok(serde_json::to_writer(out, &whole).map_err(io::Error::from)?))
    }

    /// Writes each file of `part`'s index.
    pub fn put(&self, bucket: &Bucket, part: &Part) -> Result<(), ArchiveError> {
        let files = [
            (FAILURE_SPANS, self.encode(&self.failure_spans)?),
            (ACTIONS, self.encode(&self.actions)?),
            (NAMES, self.encode(&self.names)?),
        ];
        for (extension, bytes) in files {
            // A put that fails must not stop the sending. The file may be there already, in a bucket that
            // forbids overwriting, and then no later try could pass.
            if let Err(error) = bucket.put(part.index(extension), bytes) {
                tracing::info!(%error, "could not write {}", part.index(extension));
            }
        }
        Ok(())
    }
}
