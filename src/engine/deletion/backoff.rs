//! The delay before a failed write of an orphan's record or a Secret's finalizer is tried again.

use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(200);

/// A delay that doubles with each of the `earlier_failures` in a row, up to `longest`.
pub(super) fn delay(earlier_failures: u32, longest: Duration) -> Duration {
    // The bound keeps the shift from overflowing. Sixteen doublings make over three hours.
    let factor = 1 << earlier_failures.min(16);
    FIRST_DELAY.saturating_mul(factor).min(longest)
}
