//! The value that passes from `deletion` to an attempt on a deleted object.

use crate::author::Progress;

/// The answer to an attempt that asks whether its cleanup may run.
pub(in crate::engine) enum Clearance {
    /// The cleanup does not run, and the attempt ends with this progress.
    Wait(Progress),
    /// The cleanup runs, as far as the gate lets it. In a mass deletion the gate asks for an approval.
    Go { is_mass_deletion: bool },
}
