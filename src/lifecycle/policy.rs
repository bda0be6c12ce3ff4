//! The delay rule, and when failing turns terminal.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Cause, Period,
    time::{HOUR, MINUTE},
};
use crate::failure::{Class, Handling};

/// A service's retry hint is honoured up to this long.
pub(crate) const MAX_HINT: Duration = HOUR;
/// The least that an author can set as a floor or a cap.
const SHORTEST: Duration = Duration::from_millis(10);

/// How one class of failure is retried.
///
/// The delay is a quarter of the time spent failing, between the floor and the cap, shortened by
/// up to 25% at random. The re-arm period lowers the cap, and the cap wins over the floor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    floor: Duration,
    /// None where only the re-arm period limits the delay.
    cap: Option<Duration>,
    /// None where it never turns terminal.
    terminal_after: Option<Duration>,
}

impl Backoff {
    /// From 2 s up to 15 min, and TerminalFailed after an hour. The default for most classes.
    pub const RETRY: Self = Self {
        floor: Duration::from_secs(2),
        cap: Some(Duration::from_secs(15 * 60)),
        terminal_after: Some(HOUR),
    };

    /// TerminalFailed at once, then from 5 min up to the re-arm period. The default for Invalid
    /// and Aftermath.
    pub const TERMINAL: Self =
        Self { floor: Duration::from_secs(5 * 60), cap: None, terminal_after: Some(Duration::ZERO) };

    /// Sets the shortest delay. It is at least 10 ms.
    #[must_use]
    pub fn floor(mut self, floor: Duration) -> Self {
        self.floor = floor.max(SHORTEST);
        self
    }

    /// Sets the longest delay. It is at least 10 ms.
    #[must_use]
    pub fn cap(mut self, cap: Duration) -> Self {
        self.cap = Some(cap.max(SHORTEST));
        self
    }

    /// Sets how long it may fail before it is TerminalFailed.
    #[must_use]
    pub fn terminal_after(mut self, failing: Duration) -> Self {
        self.terminal_after = Some(failing);
        self
    }

    /// Stays in RetryBackoff however long it fails.
    #[must_use]
    pub fn never_terminal(mut self) -> Self {
        self.terminal_after = None;
        self
    }
}

/// When resources are tried again.
///
/// ```
/// use kube_rearm::{Backoff, Class, Policy};
/// use std::time::Duration;
///
/// let policy = Policy::default()
///     .resync_period("10m".parse()?)
///     .backoff(Class::Quota, Backoff::RETRY.floor(Duration::from_secs(30)));
/// # Ok::<(), kube_rearm::lifecycle::ParsePeriodError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    // Each is none until it is set, so that `or` can tell a choice from a default.
    resync: Option<Period>,
    terminal: Option<Period>,
    ready_grace: Option<Duration>,
    dependency_fallback: Option<Duration>,
    classes: BTreeMap<Class, Backoff>,
}

impl Policy {
    /// Sets how often a Ready resource is checked. The default is one hour.
    #[must_use]
    pub fn resync_period(mut self, period: Period) -> Self {
        self.resync = Some(period);
        self
    }

    /// Sets the re-arm period: the longest that a failing resource waits.
    ///
    /// The default is the resync period, or one hour where that is never. With never, a terminal
    /// failure has no timer; classes with a cap of their own keep it.
    #[must_use]
    pub fn terminal_period(mut self, period: Period) -> Self {
        self.terminal = Some(period);
        self
    }

    /// Sets how long a Ready resource stays Ready through Transient and Throttled failures. The
    /// default is one hour.
    #[must_use]
    pub fn ready_grace(mut self, grace: Duration) -> Self {
        self.ready_grace = Some(grace);
        self
    }

    /// Sets how long AwaitingDependency waits when no change is seen, and how long a Ready resource stays Ready
    /// while something that it requires applies an edit. The default is 15 min, and the least is 1 s.
    #[must_use]
    pub fn dependency_fallback(mut self, wait: Duration) -> Self {
        self.dependency_fallback = Some(wait.max(Duration::from_secs(1)));
        self
    }

    /// Sets the backoff of one class.
    #[must_use]
    pub fn backoff(mut self, class: Class, backoff: Backoff) -> Self {
        self.classes.insert(class, backoff);
        self
    }

    /// This policy, with `base` wherever it sets nothing.
    pub(crate) fn or(&self, base: &Self) -> Self {
        let mut classes = base.classes.clone();
        classes.extend(&self.classes);
        Self {
            resync: self.resync.or(base.resync),
            terminal: self.terminal.or(base.terminal),
            ready_grace: self.ready_grace.or(base.ready_grace),
            dependency_fallback: self.dependency_fallback.or(base.dependency_fallback),
            classes,
        }
    }

    /// How often a Ready resource is checked.
    pub(crate) fn resync(&self) -> Period {
        self.resync.unwrap_or(Period::every(HOUR))
    }

    /// The re-arm period: the longest that a failing resource waits.
    pub(crate) fn rearm(&self) -> Period {
        self.terminal.unwrap_or(Period::every(self.resync().duration().unwrap_or(HOUR)))
    }

    /// How long a Ready resource stays Ready through Transient and Throttled failures.
    pub(crate) fn grace(&self) -> Duration {
        self.ready_grace.unwrap_or(HOUR)
    }

    /// How long an attempt waits for a dependency, before it runs all the same.
    pub(crate) fn fallback(&self) -> Duration {
        self.dependency_fallback.unwrap_or(15 * MINUTE)
    }

    fn backoff_for(&self, cause: &Cause) -> Backoff {
        let configured = |class: Class| self.classes.get(&class).copied();
        match cause.handling {
            Handling::ByClass => configured(cause.class).unwrap_or(match cause.class {
                Class::Throttled => Backoff::RETRY.never_terminal(),
                Class::Invalid | Class::Aftermath => Backoff::TERMINAL,
                _ => Backoff::RETRY,
            }),
            // People are told to look, and it is still tried as often as before.
            Handling::Stubborn => {
                configured(cause.class).unwrap_or(Backoff::RETRY.terminal_after(Duration::ZERO))
            }
            // The author's mark overrides the class. It has the delays of Invalid, and is terminal at once.
            Handling::Terminal | Handling::UntilEdited => {
                configured(Class::Invalid).unwrap_or(Backoff::TERMINAL).terminal_after(Duration::ZERO)
            }
        }
    }

    /// Whether `cause` leads to TerminalFailed, once the object has been failing for this long.
    pub(crate) fn is_terminal(&self, cause: &Cause, failing: Duration) -> bool {
        self.backoff_for(cause).terminal_after.is_some_and(|limit| failing >= limit)
    }

    /// The longest delay, or none where someone has asked for no timed re-arm.
    pub(crate) fn cap(&self, cause: &Cause) -> Option<Duration> {
        if cause.handling == Handling::UntilEdited {
            return None;
        }
        let caps = [self.backoff_for(cause).cap, self.rearm().duration()];
        caps.into_iter().flatten().min()
    }

    /// The shortest delay after `cause`, where that is not the floor of [`Backoff::RETRY`].
    pub(crate) fn non_default_floor(&self, cause: &Cause) -> Option<Duration> {
        let floor = self.backoff_for(cause).floor;
        (floor != Backoff::RETRY.floor).then_some(floor)
    }

    /// The wait before the next attempt, or none where there is no timed re-arm.
    ///
    /// It grows with the time spent failing and not with a counter, so extra attempts never lengthen it.
    pub(crate) fn delay(&self, cause: &Cause, failing: Duration, random: u32) -> Option<Duration> {
        let floor = self.backoff_for(cause).floor;
        let cap = self.cap(cause)?.min(super::time::LONGEST);
        // Not `clamp`, which panics where the cap is below the floor. The cap wins.
        let full = (failing / 4).max(floor).min(cap);
        // Jitter only shortens, so the cap stays an upper bound.
        let jitter = full.mul_f64(f64::from(random) / f64::from(u32::MAX) / 4.0);
        // Times are whole milliseconds, so anything less would be no delay at all.
        Some((full - jitter).max(Duration::from_millis(1)))
    }
}
