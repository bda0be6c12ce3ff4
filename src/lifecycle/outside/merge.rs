//! What counts of a record that another operator or a backup has left in status, or that a restore has outdated.

use super::{
    event::Event,
    state::{Create, Origin, Outside, State},
};

impl Outside {
    /// Whether this record waits for a create that the operator with this store has recorded.
    pub fn is_creating_by(&self, store: &str) -> bool {
        self.state.create().is_some_and(|create| create.by == store)
    }

    /// The event that takes over what another store has written, if that is news.
    ///
    /// The object is the lock. A create is sent only once status has its record, and status is
    /// written by compare-and-swap. So of two operators that both mean to create, the loser reads the
    /// winner's record before it can write its own, and must take that create as in doubt.
    pub fn learn_from(&self, theirs: &Self, their_store: &str, own_store: &str) -> Option<Event> {
        // Their record only repeats this operator's own.
        if theirs.is_creating_by(own_store) {
            return None;
        }
        let is_news = match (&self.state, &theirs.state) {
            (_, State::Creating(their_create)) => self.is_new_create(their_create, their_store),
            // Only the sender can know that its create was refused.
            (State::Creating(create), State::Absent { refused, .. }) => {
                create.by == their_store && refused.as_ref() == Some(&create.token)
            }
            (_, State::Absent { .. }) => false,
            // They know a resource. The watch may have skipped the version of status that had its create.
            (our_state, their_state) => match (our_state.known(), their_state.known()) {
                (Some(ours), Some(theirs)) => ours.id != theirs.id && theirs.first_seen > ours.first_seen,
                _ => true,
            },
        };
        is_news.then(|| Event::Replaced { with: Box::new(theirs.clone()) })
    }

    /// Whether the create that `their_store` has written says anything that this record does not.
    fn is_new_create(&self, theirs: &Create, their_store: &str) -> bool {
        let Some(ours) = self.state.create() else {
            // A create whose token is older than a resource that was seen may be the one that made it.
            return self.state.known().is_none_or(|known| theirs.token.issued > known.first_seen);
        };
        let is_same_create = ours.by == theirs.by && ours.token == theirs.token;
        // The sender alone knows of an answer, or of a repeat.
        let has_sender_moved_on = theirs.by == their_store && theirs.stage != ours.stage;
        !is_same_create || has_sender_moved_on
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

    /// The event for an object that a restore of etcd has brought back after it had gone.
    ///
    /// A later object may have had its seed, from a backup, an orphan's record or Git. What that one has made
    /// is on no record here, so the reads that showed nothing before no longer count.
    pub fn come_back(&self) -> Event {
        let state = match self.state.clone() {
            State::Absent { .. } => State::default(),
            State::Creating(create) => State::Creating(Create { absent_since: None, ..create }),
            State::Missing { known, .. } => State::Present { known, update: None },
            state @ (State::Present { .. } | State::Deleting { .. }) => state,
        };
        Event::Replaced { with: Box::new(Self { state, came_back: true, ..self.clone() }) }
    }
}
