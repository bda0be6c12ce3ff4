//! An operator for OpenStack Neutron: Network, Subnet and Port.
//!
//! It talks to `NEUTRON_URL`, given without `/v2.0`, and signs in at `OS_AUTH_URL` where a resource has
//! an application credential. `NEUTRON_ADOPT=true` lets an annotation take over what no object has made.
//! `--crd` prints its CRDs, and `--rbac` its roles.

mod client;
mod keystone;
mod kinds;
mod reconcilers;

use std::sync::Arc;

use anyhow::Context;
use kube_rearm::Operator;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match std::env::args().nth(1).as_deref() {
        None => {}
        Some("--crd") => {
            let crds = [
                kube_rearm::crd::<kinds::Network>(),
                kube_rearm::crd::<kinds::Subnet>(),
                kube_rearm::crd::<kinds::Port>(),
            ];
            print!("{}", serde_saphyr::to_string_multiple(&crds)?);
            return Ok(());
        }
        Some("--rbac") => {
            let uncalled = Arc::new(client::Http::new("http://localhost", None)?);
            let roles = reconcilers::manage(Operator::new(), uncalled, false).rbac("neutron-operator");
            print!("{}", serde_saphyr::to_string_multiple(&roles)?);
            return Ok(());
        }
        Some(other) => anyhow::bail!(
            "unknown argument {other:?}: the only ones are --crd and --rbac, and settings come from the environment"
        ),
    }
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();

    let operator = Operator::from_env()?.version(env!("CARGO_PKG_VERSION"));
    let url =
        std::env::var("NEUTRON_URL").context("NEUTRON_URL must be set, such as http://127.0.0.1:9696")?;
    let keystone = std::env::var("OS_AUTH_URL").ok().filter(|url| !url.trim().is_empty());
    let neutron = Arc::new(client::Http::new(&url, keystone.as_deref())?);
    let adopts = match std::env::var("NEUTRON_ADOPT").unwrap_or_default().trim().to_lowercase().as_str() {
        "" => false,
        other => other.parse().context("NEUTRON_ADOPT must be true or false")?,
    };
    Ok(reconcilers::manage(operator, neutron, adopts).run().await?)
}
