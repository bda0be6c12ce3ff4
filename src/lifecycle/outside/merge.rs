//! What counts of a record that another operator, or a backup, has left in status.

use super::{
    event::Event,
    state::{Origin, Outside, State},
};

impl Outside {
    /// Whether it waits for a create that the operator with this store has recorded.
    pub fn is_creating_by(&self, store: &str) -> bool {
        self.state.create().is_some_and(|create| create.by == store)
    }

    /// The event that takes over what another store has written, if that is news.
    ///
    /// The object is the lock. A create is sent only once status holds its record, and status is
    /// written by compare-and-swap. So of two operators that both mean to create, the loser reads the
    /// winner's record before it can write its own, and must take that create as in doubt.
    pub fn learn_from(&self, theirs: &Self, their_store: &str, own_store: &str) -> Option<Event> {
        let is_news = match (&self.state, &theirs.state) {
            // It only repeats this operator's own record.
            _ if theirs.is_creating_by(own_store) => false,
            (State::Creating(ours), State::Creating(create)) => {
                let is_same = (&ours.by, &ours.token) == (&create.by, &create.token);
                // The sender alone knows of an answer, or of a repeat.
                !is_same || (create.by == their_store && create.stage != ours.stage)
            }
            (state, State::Creating(create)) => {
                // A create whose token is older than a resource that was seen may be the one that made it.
                state.known().is_none_or(|known| create.token.issued > known.first_seen)
            }
            // Only the sender can know that its create was refused.
            (State::Creating(ours), State::Absent { refused, .. }) => {
                ours.by == their_store && refused.as_ref() == Some(&ours.token)
            }
            (_, State::Absent { .. }) => false,
            // The watch may have skipped the version that held its create.
            (ours, theirs) => match (ours.known(), theirs.known()) {
                (Some(ours), Some(theirs)) => ours.id != theirs.id && theirs.first_seen > ours.first_seen,
                _ => true,
            },
        };
        is_news.then(|| Event::Replaced { with: Box::new(theirs.clone()) })
    }

    /// The event that takes over the record of an earlier object, which a backup has brought. It
    /// passes on what was made, and no right to delete that.
    pub fn inherit_from(&self, earlier: &Self) -> Option<Event> {
        // What the object has made or found by itself is newer.
        if !self.is_absent() || self.ownership.is_some() {
            return None;
        }
        let state = match earlier.state.clone() {
            // The earlier object may have made something since the backup, so the search begins anew.
            State::Absent { .. } => State::default(),
            state => state,
        };
        let with = Self { state, ownership: None, origin: Origin::Backup, ..earlier.clone() };
        Some(Event::Replaced { with: Box::new(with) })
    }
}
