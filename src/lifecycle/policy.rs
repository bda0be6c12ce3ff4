//! The delay rule, and when failing turns terminal.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Cause, Period,
    time::{HOUR, MINUTE},
};
use crate::failure::{Class, Handling};

/// A service's retry hint is honoured up to this long.
pub(crate) const MAX_HINT: Duration = HOUR;

/// How one class of failure is retried.
///
/// The delay is a quarter of the time spent failing, between the floor and the cap, shortened by
/// up to 25% at random. The re-arm period lowers the cap, and the cap wins over the floor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    floor: Duration,
    cap: Option<Duration>,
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

const SHORTEST: Duration = Duration::from_millis(10);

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

    /// Sets how long AwaitingDependency waits when no change is seen. The default is 15 min, and
    /// the least is 1 s.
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
        Self {
            resync: self.resync.or(base.resync),
            terminal: self.terminal.or(base.terminal),
            ready_grace: self.ready_grace.or(base.ready_grace),
            dependency_fallback: self.dependency_fallback.or(base.dependency_fallback),
            classes: base.classes.iter().chain(&self.classes).map(|(c, b)| (*c, *b)).collect(),
        }
    }

    pub(crate) fn resync(&self) -> Period {
        self.resync.unwrap_or(Period::every(HOUR))
    }

    pub(crate) fn rearm(&self) -> Period {
        self.terminal.unwrap_or(Period::every(self.resync().duration().unwrap_or(HOUR)))
    }

    pub(crate) fn grace(&self) -> Duration {
        self.ready_grace.unwrap_or(HOUR)
    }

    pub(crate) fn fallback(&self) -> Duration {
        self.dependency_fallback.unwrap_or(15 * MINUTE)
    }

    fn backoff_for(&self, cause: &Cause) -> Backoff {
        match (cause.handling, self.classes.get(&cause.class), cause.class) {
            (Handling::ByClass | Handling::Stubborn, Some(backoff), _) => *backoff,
            (Handling::Stubborn, ..) => Backoff::RETRY.terminal_after(Duration::ZERO),
            (Handling::ByClass, _, Class::Throttled) => Backoff::RETRY.never_terminal(),
            (Handling::ByClass, _, Class::Invalid | Class::Aftermath) => Backoff::TERMINAL,
            (Handling::ByClass, ..) => Backoff::RETRY,
            _ => {
                self.classes.get(&Class::Invalid).unwrap_or(&Backoff::TERMINAL).terminal_after(Duration::ZERO)
            }
        }
    }

    pub(crate) fn is_terminal(&self, cause: &Cause, failing: Duration) -> bool {
        self.backoff_for(cause).terminal_after.is_some_and(|limit| failing >= limit)
    }

    /// The longest delay, or none where someone has asked for no timed re-arm.
    pub(crate) fn cap(&self, cause: &Cause) -> Option<Duration> {
        let caps = [self.backoff_for(cause).cap, self.rearm().duration()];
        caps.into_iter().flatten().min().filter(|_| cause.handling != Handling::UntilEdited)
    }

    /// The floor, where it is not the default.
    pub(crate) fn authors_floor(&self, cause: &Cause) -> Option<Duration> {
        Some(self.backoff_for(cause).floor).filter(|floor| *floor != Backoff::RETRY.floor)
    }

    /// It needs no counter, so extra attempts never lengthen it.
    pub(crate) fn delay(&self, cause: &Cause, failing: Duration, random: u32) -> Option<Duration> {
        let full = (failing / 4).max(self.backoff_for(cause).floor).min(self.cap(cause)?);
        let full = full.min(super::time::LONGEST);
        let delay = full - full.mul_f64(f64::from(random) / f64::from(u32::MAX) / 4.0);
        Some(delay.max(Duration::from_millis(1)))
    }
}
