//! Neutron's verbs. The managed layer decides when each is safe.

use std::{marker::PhantomData, net::IpAddr, sync::Arc, time::Duration};

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube_rearm::{
    Attempt, Class, Failure, Operator, Selection, async_trait,
    managed::{Comparison, Created, External, Managed, Managing, Seen},
};
use serde_json::{Value, json};

use super::{
    client::{Call, Login, Neutron, TIMEOUT},
    keystone::Application,
    kinds::{Kind, Network, NeutronStatus, OnNetwork, Port, Subnet, given},
};

/// With the identity, the description. The create itself sets it, so a search finds whatever was made.
const TAG: &str = "kube-rearm:";
const HOLDER: &str = "kube-rearm-holder:";

/// What whoever runs the operator has chosen.
#[derive(Clone, Copy, Default)]
pub struct Choices {
    pub adopts: bool,
    /// The MTU of every Network that names none.
    pub default_mtu: Option<u32>,
}

pub fn manage(operator: Operator, neutron: Arc<dyn Neutron>, choices: Choices) -> Operator {
    operator
        .manage(managed::<Network>(&neutron, choices))
        // A Network stands for what cannot be had back. These two are all in their specs.
        .manage(managed::<Subnet>(&neutron, choices).disposable())
        .manage(managed::<Port>(&neutron, choices).disposable())
}

fn managed<K: Kind>(neutron: &Arc<dyn Neutron>, choices: Choices) -> Managed<Verbs<K>> {
    // Neutron reads from the database that it writes to, so only a replica of that can lag.
    Managed::new(Verbs { neutron: neutron.clone(), default_mtu: choices.default_mtu, kind: PhantomData })
        .read_lag(Duration::from_secs(15))
        .call_timeout(TIMEOUT)
        .allow_adoption(choices.adopts)
}

struct Verbs<K> {
    neutron: Arc<dyn Neutron>,
    default_mtu: Option<u32>,
    kind: PhantomData<fn(K)>,
}

impl<K: Kind> Verbs<K> {
    async fn send(&self, resource: &K, attempt: &Attempt, call: Call<'_>) -> Result<Value, Failure> {
        let secret: Option<Secret> = match given(&resource.account().credentials_ref) {
            Some(name) => Some(attempt.require(name).await?),
            None => None,
        };
        self.neutron.send(&K::kind(&()).to_lowercase(), secret.map(login).transpose()?.as_ref(), call).await
    }

    /// Those with any of `values` in `field`, which is checked in case Neutron ignored the filter.
    async fn list(
        &self,
        resource: &K,
        attempt: &Attempt,
        field: &str,
        values: &[String],
    ) -> Result<Vec<Value>, Failure> {
        let mut all: Vec<Value> =
            serde_json::from_value(self.send(resource, attempt, Call::Find(field, values)).await?)?;
        all.retain(|one| values.iter().any(|value| one[field] == *value));
        Ok(all)
    }

    async fn wanted(&self, resource: &K, found: &Value, attempt: &Attempt) -> Result<Value, Failure> {
        let mut wanted = resource.fields();
        (wanted["name"], wanted["project_id"]) = (resource.name_any().into(), self.scope(resource).into());
        if K::kind(&()) == "Network"
            && wanted["mtu"].is_null()
            && let Some(mtu) = self.default_mtu
        {
            wanted["mtu"] = mtu.into();
        }
        if let Some(network) = resource.network() {
            wanted["network_id"] = network_id(network, attempt).await?.into();
        }
        if let Some(network) = resource.network().filter(|_| K::kind(&()) == "Port") {
            let address =
                [&wanted, found].into_iter().find_map(|port| port["fixed_ips"][0]["ip_address"].as_str());
            let subnet = subnet_id(network, address, attempt).await?;
            // It was made before its Subnet was applied.
            if let Some(id) = subnet.filter(|_| address.is_none() && !found.is_null()) {
                wanted["fixed_ips"] = json!([{"subnet_id": id}]);
            }
        }
        Ok(wanted)
    }
}

#[async_trait]
impl<K: Kind> External for Verbs<K> {
    type Resource = K;
    type Found = Value;

    fn scope(&self, resource: &K) -> String {
        resource.account().project_id.trim().into()
    }

    async fn find(&self, resource: &K, attempt: &Managing<'_>) -> Result<Option<Value>, Failure> {
        Ok(self.find_all(resource, attempt).await?.pop())
    }

    /// What was made before there were identities carries the UID.
    async fn find_all(&self, resource: &K, attempt: &Managing<'_>) -> Result<Vec<Value>, Failure> {
        let tags = [attempt.identity(), attempt.idempotency_key()].map(|key| format!("{TAG}{key}"));
        self.list(resource, attempt, "description", &tags).await
    }

    fn describe(&self, found: &Value) -> Seen {
        let identity = found["description"].as_str().and_then(|text| text.strip_prefix(TAG));
        Seen::new(id(found)).identity(identity).holder(tags(found).find_map(|tag| tag.strip_prefix(HOLDER)))
    }

    async fn compare(
        &self,
        resource: &K,
        found: &Value,
        attempt: &Managing<'_>,
    ) -> Result<Comparison, Failure> {
        let ip_address = found["fixed_ips"][0]["ip_address"].as_str().map(Into::into);
        let (id, mtu) = (Some(id(found).into()), found["mtu"].as_i64());
        attempt.set_status(NeutronStatus { id, mtu, ip_address, ..NeutronStatus::default() });
        let wanted = self.wanted(resource, found, attempt).await?;
        // The three kinds share this, and each has only some of these fields.
        let own = |names: &'static [&str]| names.iter().copied().filter(|name| wanted.get(name).is_some());
        let fixed = own(&["project_id", "network_id", "cidr", "ip_version"]);
        // A removed `mtu` has no default to give to `when_removed`, so the object asks. Neutron resets it to
        // the most that the network's type allows, such as 1450 for VXLAN, and no reply says what that is.
        Ok(Comparison::of(&wanted, found).fixed(fixed).at_least(own(&["fixed_ips"])))
    }

    async fn create(&self, resource: &K, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let mut fields = self.wanted(resource, &Value::Null, attempt).await?;
        fields["description"] = format!("{TAG}{}", attempt.identity()).into();
        Ok(Created::id(id(&self.send(resource, attempt, Call::Create(fields)).await?)))
    }

    async fn update(&self, resource: &K, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        self.send(resource, attempt, Call::Update(id(found), json!(attempt.changes()))).await.map(drop)
    }

    async fn delete(&self, resource: &K, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        self.send(resource, attempt, Call::Delete(id(found))).await.map(drop)
    }

    // The rest is optional.

    async fn prepare(&self, resource: &K, attempt: &Managing<'_>) -> Result<(), Failure> {
        match resource.network() {
            Some(network) if resource.status().is_some_and(|status| status.id.is_some()) => {
                network_id(network, attempt).await.map(drop)
            }
            _ => self.wanted(resource, &Value::Null, attempt).await.map(drop),
        }
    }

    /// A token of another project would see nothing of this one's.
    async fn place(&self, resource: &K, attempt: &Managing<'_>) -> Result<String, Failure> {
        let mut place = format!("project {}", self.scope(resource));
        if given(&resource.account().credentials_ref).is_some() {
            let signed_in = self.send(resource, attempt, Call::Project).await?;
            let other = signed_in["project_id"].as_str().filter(|own| *own != self.scope(resource));
            place.extend(other.map(|project| format!(", signed in to {project}")));
        }
        Ok(place)
    }

    async fn find_by_id(
        &self,
        resource: &K,
        id: &str,
        attempt: &Managing<'_>,
    ) -> Result<Option<Value>, Failure> {
        let found = self.list(resource, attempt, "id", &[id.to_lowercase()]).await?.pop();
        Ok(found.filter(|found| found["project_id"] == self.scope(resource)))
    }

    async fn stamp(&self, resource: &K, found: &Value, attempt: &Managing<'_>) -> Result<(), Failure> {
        let description = json!({"description": format!("{TAG}{}", attempt.identity())});
        self.send(resource, attempt, Call::Update(id(found), description)).await?;
        let Some(holder) = attempt.holder().map(|holder| format!("{HOLDER}{holder}")) else { return Ok(()) };
        let all = tags(found).filter(|tag| !tag.starts_with(HOLDER)).chain([holder.as_str()]).collect();
        self.send(resource, attempt, Call::Tag(id(found), all)).await.map(drop)
    }
}

fn login(secret: Secret) -> Result<Login, Failure> {
    let data = secret.data.unwrap_or_default();
    let value = |key: &str| data.get(key).map(|bytes| String::from_utf8_lossy(&bytes.0).trim().to_owned());
    let application = value("application_credential_id").zip(value("application_credential_secret"));
    let missing = "the credentials have no key `token`, and not both of `application_credential_id` and `application_credential_secret`";
    let login = application.map(|(id, secret)| Login::Application(Application { id, secret }));
    login.or(value("token").map(Login::Token)).ok_or_else(|| Failure::new(Class::Auth, missing))
}

async fn network_id(network: &OnNetwork, attempt: &Attempt) -> Result<String, Failure> {
    match (given(&network.network_ref), given(&network.network_id)) {
        (Some(name), None) => {
            let id = attempt.require::<Network>(name).await?.status.and_then(|status| status.id);
            Ok(id.ok_or_else(|| format!("Network {name} has no id"))?)
        }
        (None, Some(id)) => Ok(id.to_lowercase()),
        _ => Err(Failure::invalid("give exactly one of networkRef and networkId").with_code("BadSpec")),
    }
}

/// Requires the Subnet that holds `address`, or with none the first, if the cluster has one.
async fn subnet_id(
    network: &OnNetwork,
    address: Option<&str>,
    attempt: &Attempt,
) -> Result<Option<String>, Failure> {
    let address = address.and_then(|text| text.parse::<IpAddr>().ok());
    let holds = |net: IpNet| address.is_none_or(|address| net.contains(&address));
    // Only this network's, so that a Subnet on another wakes none of its Ports.
    let on_network = Selection::all()
        .field_ignoring_case("spec.networkRef", given(&network.network_ref).unwrap_or_default())
        .field_ignoring_case("spec.networkId", given(&network.network_id).unwrap_or_default());
    let mut all = attempt.list::<Subnet>(on_network).await?.into_iter();
    let own = all.find(|one| one.spec.cidr.trim().parse().is_ok_and(holds));
    let Some(subnet) = own else { return Ok(None) };
    Ok(attempt.require::<Subnet>(subnet.name_any()).await?.status.and_then(|status| status.id))
}

fn id(found: &Value) -> &str {
    found["id"].as_str().unwrap_or_default()
}

fn tags(found: &Value) -> impl Iterator<Item = &str> {
    found["tags"].as_array().into_iter().flatten().filter_map(Value::as_str)
}
