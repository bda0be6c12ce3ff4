//! The operator on a real API server and a real PostgreSQL server. `testbed/run test` starts both.

mod accidents;
mod bed;
mod errors;
mod roles;
