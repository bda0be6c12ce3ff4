//! What can go wrong with a call, and which call it strikes.

use std::{collections::VecDeque, fmt, time::Duration};

use jiff::Timestamp;

use crate::{
    failure::Failure,
    lifecycle::{Period, time::after},
};

/// Something that goes wrong with a call to the fake cloud.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// The next call fails, with no effect.
    Fail(Failure),
    /// Every call fails for this long, with no effect.
    Outage(Failure, Duration),
    /// The next call that passes takes effect, and its reply is lost.
    LoseReply,
    /// The next call never returns.
    Hang,
    /// This many calls pass first, and then the fault strikes.
    After(u32, Box<Fault>),
}

/// Those that have yet to strike.
#[derive(Default)]
pub(super) struct Faults {
    queue: VecDeque<Fault>,
    outage: Option<(Failure, Timestamp)>,
}

impl Faults {
    pub fn add(&mut self, fault: Fault, now: Timestamp) {
        match fault {
            Fault::Outage(failure, length) => self.outage = Some((failure, after(now, length))),
            Fault::After(0, fault) => self.add(*fault, now),
            fault => self.queue.push_back(fault),
        }
    }

    /// What strikes a call that is made now.
    pub fn next(&mut self, now: Timestamp) -> Option<Fault> {
        if let Some((failure, _)) = self.outage.as_ref().filter(|(_, end)| now < *end) {
            return Some(Fault::Fail(failure.clone()));
        }
        match self.queue.pop_front()? {
            Fault::After(calls, fault) => {
                let later = std::mem::take(&mut self.queue);
                self.add(Fault::After(calls - 1, fault), now);
                self.queue.extend(later);
                None
            }
            fault => Some(fault),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fail(failure) => write!(f, "the next call fails ({} {failure})", failure.class()),
            Self::Outage(failure, length) => {
                write!(f, "calls fail for {} ({} {failure})", Period::every(*length), failure.class())
            }
            Self::LoseReply => f.write_str("the next call takes effect, and its reply is lost"),
            Self::Hang => f.write_str("the next call never returns"),
            Self::After(0, fault) => fault.fmt(f),
            Self::After(1, fault) => write!(f, "1 call passes, then {fault}"),
            Self::After(calls, fault) => write!(f, "{calls} calls pass, then {fault}"),
        }
    }
}
