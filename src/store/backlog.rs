//! What the archive does not have yet.
//!
//! Each head in the index has a *mark*: the sequence number up to which the archive has its records. The marks
//! are saved in a file beside the database.

use std::{
    collections::HashMap,
    fs, io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use bincode::{Decode, Encode, config::standard};

use super::{Run, StoreError, codec, database::ALL_RECORDS, index::Head, shared::Shared};
use crate::{
    lifecycle::{Fact, Lifecycle},
    text::digest,
};

const FILE: &str = "archived";
const COMMIT_WAIT: Duration = Duration::from_secs(2);

/// The content of [`FILE`]. The order and the types of its fields are a stored format.
///
/// The file is never synced, since losing it costs only events that are sent twice.
#[derive(Default, Encode, Decode)]
struct Marks {
    /// A digest of the store's id and the archive's name. The marks are true of no other pair.
    pairing: u64,
    /// How many events were dropped unsent, that the archive has not been told of.
    lost: u64,
    /// For each resource, a digest of its UID and the last sequence number that was sent.
    sent: Vec<(u64, u64)>,
}

/// The archiver's view of a store. It does not keep the store open.
pub(crate) struct Backlog {
    shared: Arc<Shared>,
    /// See [`Marks::pairing`].
    pairing: u64,
    /// Nothing of this store is known to be in the archive.
    pub is_new: bool,
}

/// None if the file is missing or damaged.
fn load_marks(shared: &Shared) -> Option<Marks> {
    let bytes = fs::read(shared.folder.as_ref()?.join(FILE)).ok()?;
    let payload = codec::unseal(FILE.as_bytes(), &bytes).ok()?;
    // Not `codec::decode`, whose limit is for one event.
    let (marks, _) = bincode::decode_from_slice(payload, standard().with_limit::<{ 1 << 30 }>()).ok()?;
    Some(marks)
}

impl Backlog {
    /// Puts the saved marks for `archive` into the index, and has retention wait for that archive.
    pub(super) fn attach(shared: Arc<Shared>, archive: &str) -> Self {
        let pairing = digest([&shared.id, archive]);
        let marks = load_marks(&shared).filter(|marks| marks.pairing == pairing).unwrap_or_default();
        let sent: HashMap<_, _> = marks.sent.into_iter().collect();
        let mut state = shared.state.lock();
        state.has_archive = true;
        state.lost = marks.lost;
        for (uid, head) in &mut state.index.heads {
            head.archived_through = match sent.get(&digest([uid.as_bytes()])) {
                Some(&mark) if mark <= head.lifecycle.sequence => mark,
                // A mark past the end cannot be of this log, so all is sent again.
                _ => 0,
            };
            let is_all_sent = head.archived_through == head.lifecycle.sequence;
            head.archived_state = is_all_sent.then(|| head.lifecycle.clone());
        }
        drop(state);
        Self { shared, pairing, is_new: sent.is_empty() }
    }

    pub fn store_id(&self) -> &str {
        &self.shared.id
    }

    /// The store's latest ticket, which grows with each append.
    pub fn ticket(&self) -> u64 {
        self.shared.state.lock().ticket
    }

    /// Waits until all that has been appended is on disk, and gives the ticket of that.
    pub fn settle(&self) -> Result<u64, StoreError> {
        let ticket = self.ticket();
        let began = Instant::now();
        while self.shared.progress.borrow().durable < ticket {
            if began.elapsed() > COMMIT_WAIT {
                return Err(StoreError::Unavailable("its last events are not on disk yet".into()));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(ticket)
    }

    /// How each resource stands, as runs with no record.
    pub fn standing(&self) -> impl Iterator<Item = Run> + use<> {
        self.shared.heads().map(|head| Run { id: head.id, before: head.lifecycle, records: Vec::new() })
    }

    /// What is unsent, in runs of at most `length` records.
    pub fn unsent(&self, length: usize) -> impl Iterator<Item = Result<Run, StoreError>> + use<> {
        let shared = self.shared.clone();
        let behind = self.shared.heads().filter(|head| head.archived_through < head.lifecycle.sequence);
        behind.flat_map(move |head| {
            match read_unsent(&shared, head).and_then(|run| run.split(|records| records.len().min(length))) {
                Ok(runs) => runs.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// Notes that the archive has this resource's records up to the state `life`.
    pub fn mark(&self, uid: &str, life: Arc<Lifecycle>) {
        if let Some(head) = self.shared.state.lock().index.heads.get_mut(uid) {
            head.archived_through = life.sequence;
            // Where the head has the same state, that is shared, so that memory has one copy.
            let is_all_sent = life.sequence == head.lifecycle.sequence;
            head.archived_state = Some(if is_all_sent { head.lifecycle.clone() } else { life });
        }
    }

    /// How many events were dropped unsent, that the archive has not been told of.
    pub fn lost(&self) -> u64 {
        self.shared.state.lock().lost
    }

    /// Notes that the archive has been told of this many lost events. More may have been lost meanwhile.
    pub fn note_lost_reported(&self, lost: u64) {
        let mut state = self.shared.state.lock();
        state.lost = state.lost.saturating_sub(lost);
    }

    /// Writes the marks to their file.
    pub fn save(&self) -> io::Result<()> {
        let marked = self.shared.heads().filter(|head| head.archived_through > 0);
        let sent = marked.map(|head| (digest([&head.id.uid]), head.archived_through));
        let marks = Marks { pairing: self.pairing, lost: self.lost(), sent: sent.collect() };
        let Some(folder) = &self.shared.folder else { return Ok(()) };
        // Once the store is closed, the folder may be another process's.
        if self.shared.state.lock().closing {
            return Ok(());
        }
        let payload = bincode::encode_to_vec(marks, standard()).map_err(io::Error::other)?;
        // By way of a rename, so that a write that is cut short leaves the earlier marks.
        let new = folder.join("archived.new");
        fs::write(&new, codec::seal(FILE.as_bytes(), &payload))?;
        fs::rename(new, folder.join(FILE))
    }
}

/// A resource's records after its mark, with the state before them.
fn read_unsent(shared: &Shared, head: Head) -> Result<Run, StoreError> {
    let Head { id, number, archived_through, archived_state, .. } = head;
    // Without the state at the mark, the records up to it are needed to replay that.
    let wanted = if archived_state.is_some() { archived_through + 1..=u64::MAX } else { ALL_RECORDS };
    let mut records = shared.read(|database| database.records(number, wanted))?;
    let unsent = records.split_off(records.partition_point(|record| record.sequence <= archived_through));
    let is_trimmed_past_mark =
        unsent.first().is_some_and(|first| matches!(first.event.0, Fact::Trimmed { .. }));
    let before = match archived_state {
        // The log begins anew, with a snapshot that follows from no earlier state.
        _ if is_trimmed_past_mark => Arc::default(),
        Some(life) => life,
        None => Arc::new(Lifecycle::replay(&records)?),
    };
    Ok(Run { id, before, records: unsent })
}
