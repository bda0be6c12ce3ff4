//! An operation that is running and may not be polled, since only status says where it is. Whoever can
//! write a status could otherwise be sent the credentials.
//!
//! Only reads can show its end. Until they do, or it times out, its call is not sent again.

use super::decision::{Check, Draft, Notice};

impl Draft<'_> {
    /// Passes unless such an operation is running.
    pub(super) fn wait_for_unpolled_operation(&self) -> Check {
        let Some(since) = self.context.unpolled_since else { return Ok(()) };
        let message = "an operation is running whose host is not named with `operation_host`, so the resource is read until it shows the effect";
        Err(self.wait("OperationRunning", message, since))
    }

    /// Ends any such operation, because its effect has shown or another call takes its place.
    pub(super) fn end_unpolled_operation(&mut self) {
        if self.context.unpolled_since.is_some() {
            self.notify(Notice::OperationEnded);
        }
    }
}
