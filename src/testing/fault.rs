//! What can go wrong with a call, and which call it strikes.

use std::{collections::VecDeque, fmt, time::Duration};

use jiff::Timestamp;

use crate::{
    failure::Failure,
    lifecycle::{Period, time::after},
};

/// Something that goes wrong with a call to the fake cloud, or through [`World::client`](super::World::client).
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
    /// The next call takes effect and then fails like this, as when a proxy answers 503 for a call
    /// that it has forwarded.
    FailAfterEffect(Failure),
    /// The next call gets no answer. If it is a write to the model [`Cloud`](super::Cloud), it takes
    /// effect this much later, whatever has become of the operator.
    LandLate(Duration),
    /// The next read of the model [`Cloud`](super::Cloud) shows nothing, and so does every read for
    /// this long after it.
    EmptyReads(Duration),
    /// This many calls pass first, and then the fault strikes.
    After(u32, Box<Fault>),
}

/// The faults that have yet to strike.
#[derive(Default)]
pub(super) struct Faults {
    /// Those that strike one call each, in turn.
    queue: VecDeque<Fault>,
    /// What every call fails with, and until when.
    outage: Option<(Failure, Timestamp)>,
    /// For how long reads will be empty, counted from the next read.
    empty_reads: Option<Duration>,
    /// The last moment at which a read is empty.
    empty_until: Timestamp,
}

impl Faults {
    pub fn add(&mut self, fault: Fault, now: Timestamp) {
        match fault {
            Fault::Outage(failure, length) => self.outage = Some((failure, after(now, length))),
            Fault::EmptyReads(length) => self.empty_reads = Some(length),
            Fault::After(0, fault) => self.add(*fault, now),
            fault => self.queue.push_back(fault),
        }
    }

    /// Whether a read that is made now shows nothing.
    pub fn empties_read(&mut self, now: Timestamp) -> bool {
        if let Some(length) = self.empty_reads.take() {
            self.empty_until = after(now, length);
        }
        now <= self.empty_until
    }

    /// What strikes a call that is made now.
    pub fn next(&mut self, now: Timestamp) -> Option<Fault> {
        if let Some((failure, _)) = self.outage.as_ref().filter(|(_, end)| now < *end) {
            return Some(Fault::Fail(failure.clone()));
        }
        match self.queue.pop_front()? {
            Fault::After(calls, fault) => {
                debug_assert!(calls > 0, "`add` unwraps a fault that waits for no calls");
                // This fault keeps its place at the front. It goes through `add`, since it may now be due, and
                // an outage or empty reads then begin and leave the queue.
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
            Self::FailAfterEffect(failure) => {
                write!(f, "the next call takes effect, and then fails ({} {failure})", failure.class())
            }
            Self::LandLate(delay) => {
                write!(f, "the next call gets no answer, and lands {} later", Period::every(*delay))
            }
            Self::EmptyReads(length) => write!(f, "reads show nothing for {}", Period::every(*length)),
            Self::After(0, fault) => fault.fmt(f),
            Self::After(1, fault) => write!(f, "1 call passes, then {fault}"),
            Self::After(calls, fault) => write!(f, "{calls} calls pass, then {fault}"),
        }
    }
}
