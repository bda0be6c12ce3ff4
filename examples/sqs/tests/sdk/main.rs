//! The operator on a real API server and moto, and the errors of real clients. `testbed/run test`
//! runs them.

mod bed;
mod errors;
#[path = "../../src/queue.rs"]
mod queue;
mod queues;
mod scenario;
