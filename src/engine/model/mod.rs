//! The values that pass between the engine's owners, and the rules that need no state.
//!
//! Start with `change`. Its `Resource` is one object with its lifecycle, and its `Change` is what one input
//! did to that. `resources` makes each change, and every other owner follows it.
//!
//! | File | Says |
//! |---|---|
//! | `parsed` | What an object asks for, parsed from its metadata and annotations |
//! | `reading` | What the watches can answer to one read of an attempt |
//! | `unready` | Why another object is not Ready |
//! | `edits` | Whether that is only because it is applying an edit |
//! | `uses` | Which reads make one resource a user of another |
//! | `inheritance` | Which kinds are presumed to have found an earlier object's resource |
//! | `version` | The digests that stand for versions |
//! | `clearance` | Whether a cleanup may run |
//! | `write` | A write to an object, and its answer |

pub(super) mod change;
pub(super) mod clearance;
pub(super) mod edits;
pub(super) mod inheritance;
pub(super) mod parsed;
pub(super) mod reading;
pub(super) mod unready;
pub(super) mod uses;
pub(super) mod version;
pub(super) mod write;
