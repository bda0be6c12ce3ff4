//! An operator for OpenStack Neutron: Network, Subnet and Port. `--help` lists its settings.

mod client;
mod keystone;
mod kinds;
mod reconcilers;

use std::{process::ExitCode, sync::Arc};

use kinds::{Network, Port, Subnet};
use kube_rearm::Program;

#[tokio::main]
async fn main() -> ExitCode {
    let program = Program::new("neutron-operator", env!("CARGO_PKG_VERSION"));
    let program = program.crd::<Network>().crd::<Subnet>().crd::<Port>();
    program
        .run(async |operator, settings| {
            let url: String = settings.required(
                "NEUTRON_URL",
                "http://neutron-server.openstack.svc:9696",
                "Neutron, without /v2.0",
            )?;
            let keystone: Option<String> =
                settings.optional("OS_AUTH_URL", "Keystone, for application credentials")?;
            let adopts = settings
                .flag("NEUTRON_ADOPT", "Whether an annotation may take over what no object has made")?;
            let default_mtu =
                settings.optional("NEUTRON_DEFAULT_MTU", "The MTU of every Network that names none")?;
            let neutron = Arc::new(client::Http::new(&url, keystone.as_deref())?);
            Ok(reconcilers::manage(operator, neutron, reconcilers::Choices { adopts, default_mtu }))
        })
        .await
}
