//! The rules that a simulation must keep.
//!
//! Each check reads the ledger, the objects and the log, and gives a `Violation` for the first rule that is broken.
//! `promises` must hold at every moment. Once faults have stopped, `settling` waits until the run has converged, and
//! `rest` says what must hold from then on. Only a scenario checks `secrets`. Start with the three methods below.

mod promises;
mod rest;
mod secrets;
mod settling;

use std::time::Duration;

pub(super) use promises::check_cloud;
pub(super) use rest::retry_all;
pub(super) use secrets::check_secrets;
pub(super) use settling::{expected_block, first_unsettled};

use super::{Simulator, Violation};

impl Simulator {
    /// Checks what must hold at every moment: that nothing is stuck, root causes stay, no attempt
    /// began before it was due, and both state and status are the fold of the log. On the model
    /// [`Cloud`](super::Cloud) it checks for duplicates, leaks and foreign writes too.
    pub fn check_promises(&self) -> Result<(), Violation> {
        check_cloud(self)?;
        promises::check_ledger(self)?;
        promises::check_logs(self)
    }

    /// Ends all faults, and checks that within `limit` every resource is Ready or gone, or waits
    /// for an object that does not exist, for its users, or for a person to say whose a resource is.
    /// It [approves](super::Step::Approve) each plan that waits for that, and gives how long it all took.
    pub fn converge(&mut self, limit: Duration) -> Result<Duration, Violation> {
        self.heal();
        let took = settling::settle(self, limit)?;
        if self.has_gone_backwards {
            promises::check_backwards(self)?;
        }
        Ok(took)
    }

    /// Checks what must hold once all has converged: that neither a restart nor a lost disk causes
    /// an attempt or forgets anything, and that one more attempt on everything changes no object.
    ///
    /// The last fails for a reconciler that stamps the time into its status on every attempt.
    pub fn check_at_rest(&mut self) -> Result<(), Violation> {
        rest::check(self)
    }
}
