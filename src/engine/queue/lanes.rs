//! The two lanes of the queue, and the rule for which goes first.

use std::ops::{Index, IndexMut};

/// After this many edits in a row a timer goes first, so that timers never starve.
const MAX_EDITS_IN_A_ROW: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    /// Attempts that are due because something changed.
    Edit,
    /// All the others, such as retries and resyncs.
    Timer,
}

/// One value for each lane.
#[derive(Default)]
pub(super) struct ByLane<T> {
    pub edit: T,
    pub timer: T,
}

impl<T> Index<Lane> for ByLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        match lane {
            Lane::Edit => &self.edit,
            Lane::Timer => &self.timer,
        }
    }
}

impl<T> IndexMut<Lane> for ByLane<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        match lane {
            Lane::Edit => &mut self.edit,
            Lane::Timer => &mut self.timer,
        }
    }
}

/// Which lane goes first, by what has started lately.
#[derive(Default)]
pub(super) struct LanePriority {
    edits_in_a_row: u32,
}

impl LanePriority {
    /// Both lanes, in the order in which they are to be tried.
    pub fn order(&self) -> [Lane; 2] {
        if self.edits_in_a_row < MAX_EDITS_IN_A_ROW {
            [Lane::Edit, Lane::Timer]
        } else {
            [Lane::Timer, Lane::Edit]
        }
    }

    pub fn record_start(&mut self, lane: Lane) {
        self.edits_in_a_row = match lane {
            Lane::Edit => self.edits_in_a_row.saturating_add(1),
            Lane::Timer => 0,
        };
    }
}
