//! What the archive does not have yet.

use std::{
    collections::HashMap,
    fs, io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use bincode::{Decode, Encode, config::standard};

use super::{Run, StoreError, codec, index::Head, log::WHOLE, shared::Shared};
use crate::{lifecycle::Lifecycle, text::digest};

const FILE: &str = "archived";
const COMMIT_WAIT: Duration = Duration::from_secs(2);

/// Kept beside the log and never synced. Losing it costs only events that are sent twice.
#[derive(Default, Encode, Decode)]
struct Marks {
    /// A digest of the store's id and the archive's name.
    between: u64,
    lost: u64,
    /// A digest of a UID, and the last sequence number that was sent.
    sent: Vec<(u64, u64)>,
}

/// It does not keep the store open.
pub(crate) struct Backlog {
    shared: Arc<Shared>,
    between: u64,
    /// Nothing of this store is known to be in the archive.
    pub is_new: bool,
}

fn load(shared: &Shared) -> Option<Marks> {
    let bytes = fs::read(shared.folder.as_ref()?.join(FILE)).ok()?;
    let payload = codec::unseal(FILE.as_bytes(), &bytes).ok()?;
    Some(bincode::decode_from_slice(payload, standard().with_limit::<{ 1 << 30 }>()).ok()?.0)
}

impl Backlog {
    pub(super) fn attach(shared: Arc<Shared>, archive: &str) -> Self {
        let between = digest([&shared.id, archive]);
        let marks = load(&shared).filter(|marks| marks.between == between).unwrap_or_default();
        let sent: HashMap<_, _> = marks.sent.into_iter().collect();
        let mut state = shared.state.lock();
        (state.is_archived, state.lost) = (true, marks.lost);
        for (uid, head) in &mut state.index.heads {
            let mark = sent.get(&digest([uid.as_bytes()])).filter(|mark| **mark <= head.lifecycle.sequence);
            head.sent = mark.copied().unwrap_or(0);
            head.at_sent = (head.sent == head.lifecycle.sequence).then(|| head.lifecycle.clone());
        }
        drop(state);
        Self { shared, between, is_new: sent.is_empty() }
    }

    pub fn store_id(&self) -> &str {
        &self.shared.id
    }

    /// It grows with each append.
    pub fn ticket(&self) -> u64 {
        self.shared.state.lock().ticket
    }

    /// Waits until all that has been appended is on disk, and gives the ticket of that.
    pub fn settle(&self) -> Result<u64, StoreError> {
        let (ticket, began) = (self.ticket(), Instant::now());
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
        let behind = self.shared.heads().filter(|head| head.sent < head.lifecycle.sequence);
        behind.flat_map(move |head| {
            match read(&shared, head).and_then(|run| run.split(|records| records.len().min(length))) {
                Ok(runs) => runs.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// The archive has this resource's records up to `life`.
    pub fn mark(&self, uid: &str, life: Arc<Lifecycle>) {
        if let Some(head) = self.shared.state.lock().index.heads.get_mut(uid) {
            head.sent = life.sequence;
            // The head's own, so that memory holds one.
            head.at_sent =
                Some(if head.sent == head.lifecycle.sequence { head.lifecycle.clone() } else { life });
        }
    }

    /// How many events were dropped unsent.
    pub fn lost(&self) -> u64 {
        self.shared.state.lock().lost
    }

    /// The archive has been told of this many.
    pub fn confess(&self, lost: u64) {
        let mut state = self.shared.state.lock();
        state.lost = state.lost.saturating_sub(lost);
    }

    pub fn save(&self) -> io::Result<()> {
        let sent =
            self.shared.heads().filter(|head| head.sent > 0).map(|head| (digest([&head.id.uid]), head.sent));
        let marks = Marks { between: self.between, lost: self.lost(), sent: sent.collect() };
        // Once it is closed, the folder may be another's.
        let Some(folder) = self.shared.folder.as_ref().filter(|_| !self.shared.state.lock().closing) else {
            return Ok(());
        };
        let (payload, new) = (
            bincode::encode_to_vec(marks, standard()).map_err(io::Error::other)?,
            folder.join("archived.new"),
        );
        fs::write(&new, codec::seal(FILE.as_bytes(), &payload))?;
        fs::rename(new, folder.join(FILE))
    }
}

fn read(shared: &Shared, head: Head) -> Result<Run, StoreError> {
    let Head { id, log, sent, at_sent, .. } = head;
    let wanted = if at_sent.is_some() { sent + 1..=u64::MAX } else { WHOLE };
    let mut records = shared.read(|stored| stored.records(log, wanted))?;
    let unsent = records.split_off(records.partition_point(|record| record.sequence <= sent));
    let before = match at_sent {
        // Retention has passed the mark, so the log begins anew.
        _ if unsent.first().is_some_and(|first| first.event.name() == "Trimmed") => Arc::default(),
        Some(life) => life,
        None => Arc::new(Lifecycle::replay(&records)?),
    };
    Ok(Run { id, before, records: unsent })
}
