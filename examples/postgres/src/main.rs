//! An operator for the databases and roles of PostgreSQL servers.

mod database;
mod role;
mod server;

use std::process::ExitCode;

use database::{Database, Databases};
use k8s_openapi::api::core::v1::Secret;
use kube_rearm::{KindOptions, Program};
use role::{Role, Roles};

#[tokio::main]
async fn main() -> ExitCode {
    let program =
        Program::new("postgres-operator", env!("CARGO_PKG_VERSION")).crd::<Role>().crd::<Database>();
    program
        .run(async |operator, _| {
            let roles = operator.manage_with(server::managed(Roles), KindOptions::new().applies::<Secret>());
            Ok(roles.manage(server::managed(Databases)))
        })
        .await
}
