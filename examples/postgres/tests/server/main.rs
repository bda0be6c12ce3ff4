//! The operator on a real API server and a real PostgreSQL server. `testbed/run test` starts both.

#[path = "../../src/database.rs"]
mod database;
#[path = "../../src/role.rs"]
mod role;
#[path = "../../src/server.rs"]
mod server;

mod accidents;
mod bed;
mod errors;
mod roles;
mod scenario;
