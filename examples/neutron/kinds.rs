//! The custom resources.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::NamespaceResourceScope;
use kube::{CustomResource, Resource, core::object::HasStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// The project that a resource belongs to, and how to sign in to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// The OpenStack project.
    pub project_id: String,
    /// The name of a Secret with an application credential or a token.
    pub credentials_ref: Option<String>,
}

/// The network that a resource is on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OnNetwork {
    /// The name of a Network in this namespace.
    pub network_ref: Option<String>,
    /// The id of a network that was made outside the cluster.
    pub network_id: Option<String>,
}

/// A Neutron network.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "neutron.kube-rearm.io", version = "v1alpha1", kind = "Network", namespaced)]
#[kube(status = "NeutronStatus", shortname = "net", doc = "A Neutron network.")]
pub struct NetworkSpec {
    #[serde(flatten)]
    pub account: Account,
    /// Left out, Neutron chooses.
    pub mtu: Option<i32>,
}

/// A Neutron subnet.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "neutron.kube-rearm.io", version = "v1alpha1", kind = "Subnet", namespaced)]
#[kube(status = "NeutronStatus", doc = "A Neutron subnet.")]
pub struct SubnetSpec {
    #[serde(flatten)]
    pub account: Account,
    #[serde(flatten)]
    pub network: OnNetwork,
    /// Its addresses, such as 10.0.0.0/24. It cannot change once the subnet exists.
    pub cidr: String,
}

/// A Neutron port.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "neutron.kube-rearm.io", version = "v1alpha1", kind = "Port", namespaced)]
#[kube(status = "NeutronStatus", doc = "A Neutron port.")]
#[serde(rename_all = "camelCase")]
pub struct PortSpec {
    #[serde(flatten)]
    pub account: Account,
    #[serde(flatten)]
    pub network: OnNetwork,
    /// Left out, Neutron chooses.
    pub ip_address: Option<String>,
}

/// What Neutron holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NeutronStatus {
    /// Neutron's id.
    pub id: Option<String>,
    /// A network's MTU.
    pub mtu: Option<i64>,
    /// A port's first address.
    pub ip_address: Option<String>,
    #[serde(flatten)]
    pub rearm: kube_rearm::Status,
}

/// What differs between the three kinds.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + HasStatus<Status = NeutronStatus>
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn account(&self) -> &Account;
    fn network(&self) -> Option<&OnNetwork>;
    /// Its own fields, as Neutron takes and shows them. Null leaves one to Neutron.
    fn fields(&self) -> Value;
}

impl Kind for Network {
    fn account(&self) -> &Account {
        &self.spec.account
    }
    fn network(&self) -> Option<&OnNetwork> {
        None
    }
    fn fields(&self) -> Value {
        json!({"mtu": self.spec.mtu})
    }
}

impl Kind for Subnet {
    fn account(&self) -> &Account {
        &self.spec.account
    }
    fn network(&self) -> Option<&OnNetwork> {
        Some(&self.spec.network)
    }
    fn fields(&self) -> Value {
        // Written as Neutron will show it. What does not parse is for Neutron to refuse.
        let cidr = self.spec.cidr.trim();
        let cidr = cidr.parse().map_or(cidr.into(), |net: IpNet| net.trunc().to_string());
        json!({"ip_version": if cidr.contains(':') { 6 } else { 4 }, "cidr": cidr})
    }
}

impl Kind for Port {
    fn account(&self) -> &Account {
        &self.spec.account
    }
    fn network(&self) -> Option<&OnNetwork> {
        Some(&self.spec.network)
    }
    fn fields(&self) -> Value {
        let address = given(&self.spec.ip_address)
            .map(|text| text.parse().map_or(text.into(), |ip: IpAddr| ip.to_string()));
        json!({"fixed_ips": address.map(|address| [json!({"ip_address": address})])})
    }
}

pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
