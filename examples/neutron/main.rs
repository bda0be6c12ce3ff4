//! An operator for OpenStack Neutron: Network, Subnet and Port.
//!
//! It talks to `NEUTRON_URL`, given without `/v2.0`. `NEUTRON_ADOPT=true` lets an annotation take
//! over what no object has made. `--crd` prints its CRDs.

mod client;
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
        Some(other) => anyhow::bail!(
            "unknown argument {other:?}: the only one is --crd, and settings come from the environment"
        ),
    }
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();

    let operator = Operator::from_env()?.version(env!("CARGO_PKG_VERSION"));
    let url =
        std::env::var("NEUTRON_URL").context("NEUTRON_URL must be set, such as http://127.0.0.1:9696")?;
    let neutron = Arc::new(client::Http::new(&url).context("NEUTRON_URL")?);
    let adopts = match std::env::var("NEUTRON_ADOPT").unwrap_or_default().trim().to_lowercase().as_str() {
        "" => false,
        other => other.parse().context("NEUTRON_ADOPT must be true or false")?,
    };
    Ok(reconcilers::manage(operator, neutron, adopts).run().await?)
}
