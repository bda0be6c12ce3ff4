//! The value that passes from `deletion` to an attempt on a deleted object.

use crate::author::Progress;

pub(in crate::engine) enum Clearance {
    /// The attempt ends like this, and its cleanup does not run.
    Wait(Progress),
    /// Its cleanup runs, as far as the gate lets it.
    Go { is_mass_deletion: bool },
}
