//! A reconciler that writes children with a client of its own, as most kube-rs operators do. Its bugs are of the kinds
//! that Sieve (OSDI 2022) and Acto (SOSP 2023) found.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Secret, Service},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    core::NamespaceResourceScope,
};
use kube_rearm::{
    Attempt, Failure, KindOptions, Operator, Progress, Reconciler, Status, async_trait, testing::Scenario,
};
use serde_json::{Value, json};

#[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[kube(group = "test.kube-rearm.io", version = "v1", kind = "Site", namespaced, status = "Status")]
pub struct SiteSpec {
    image: String,
    #[schemars(range(max = 3))]
    replicas: u32,
    port: Option<u16>,
    #[serde(default)]
    settings: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    // Sieve: a crash between two writes, a state that was never seen, and a view that is out of date.
    MakesTheSecretOnlyWithTheSettings,
    RemovesOnlyTheLastVolume,
    TakesAFailedReadForAnOldJob,
    RunsTheJobAgainAfterARestart,
    // Acto: an edit that is not carried out, a value that nobody had tried, and no way back from a bad one.
    KeepsTheService,
    MergesTheSettings,
    DividesByTheReplicas,
    TakesZeroForUnset,
    IgnoresThePort,
    NeverReplacesTheJob,
    IsReadyOnOldPods,
    SelectsByTheImage,
    WaitsForTheLastRollout,
    // Common in both.
    SetsNoOwnerOnTheService,
    AppliesWithoutForce,
}

trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + std::fmt::Debug
    + serde::de::DeserializeOwned
{
}
impl<
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + std::fmt::Debug
        + serde::de::DeserializeOwned,
> Kind for K
{
}

struct Sites {
    client: kube::Client,
    bug: Option<Bug>,
    /// The images whose Job this process has made.
    migrated: Mutex<BTreeSet<String>>,
}

/// One attempt's way to one site's children.
struct Children<'a> {
    sites: &'a Sites,
    site: &'a Site,
}

fn pods(site: &Site) -> Value {
    json!({"spec": {"containers": [{"name": "web", "image": site.spec.image}]}})
}

fn is_rolled_out(web: &Deployment) -> bool {
    web.status.as_ref().is_some_and(|status| status.observed_generation == web.metadata.generation)
}

impl Children<'_> {
    fn has(&self, bug: Bug) -> bool {
        self.sites.bug == Some(bug)
    }

    fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.sites.client.clone(), &self.site.namespace().unwrap())
    }

    async fn apply<K: Kind>(&self, name: &str, mut child: Value) -> Result<K, Failure> {
        let has_owner = !(self.has(Bug::SetsNoOwnerOnTheService) && K::kind(&()) == "Service");
        let owners = Vec::from_iter(self.site.controller_owner_ref(&()).filter(|_| has_owner));
        child["metadata"] =
            json!({"name": name, "labels": {"site": self.site.name_any()}, "ownerReferences": owners});
        (child["apiVersion"], child["kind"]) = (json!(K::api_version(&())), json!(K::kind(&())));
        let params =
            PatchParams { force: !self.has(Bug::AppliesWithoutForce), ..PatchParams::apply("sites") };
        Ok(self.api::<K>().patch(name, &params, &Patch::Apply(child)).await?)
    }

    async fn delete<K: Kind>(&self, name: &str) -> Result<(), Failure> {
        match self.api::<K>().delete(name, &Default::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => Ok(deleted.map(drop)?),
        }
    }

    async fn settings(&self, name: &str) -> Result<(), Failure> {
        let exists = self.api::<ConfigMap>().get_opt(name).await?.is_some();
        let settings = json!({"data": self.site.spec.settings});
        if exists && self.has(Bug::MergesTheSettings) {
            self.api::<ConfigMap>().patch(name, &Default::default(), &Patch::Merge(settings)).await?;
        } else {
            self.apply::<ConfigMap>(name, settings).await?;
        }
        let has_secret = match self.has(Bug::MakesTheSecretOnlyWithTheSettings) {
            true => exists,
            false => self.api::<Secret>().get_opt(name).await?.is_some(),
        };
        if !has_secret {
            self.apply::<Secret>(name, json!({"stringData": {"password": kube_rearm::random_password()?}}))
                .await?;
        }
        Ok(())
    }

    /// A Job cannot be changed, so one of another image is made anew.
    async fn migration(&self, name: &str) -> Result<(), Failure> {
        let image = &self.site.spec.image;
        let is_old = match self.api::<Job>().get_opt(name).await {
            Err(_) if self.has(Bug::TakesAFailedReadForAnOldJob) => true,
            _ if self.has(Bug::RunsTheJobAgainAfterARestart) => {
                !self.sites.migrated.lock().unwrap().contains(image)
            }
            found => found?.is_some_and(|job| json!(job)["spec"]["template"] != pods(self.site)),
        };
        if is_old && !self.has(Bug::NeverReplacesTheJob) {
            self.delete::<Job>(name).await?;
        }
        self.apply::<Job>(name, json!({"spec": {"template": pods(self.site)}})).await?;
        *self.sites.migrated.lock().unwrap() = [image.clone()].into();
        Ok(())
    }

    async fn volumes(&self, name: &str) -> Result<(), Failure> {
        let volume = |number| format!("{name}-{number}");
        let replicas = self.site.spec.replicas;
        let wanted = Vec::from_iter((0..replicas).map(volume));
        let all = self
            .api::<PersistentVolumeClaim>()
            .list(&ListParams::default().labels(&format!("site={name}")))
            .await?;
        let found = Vec::from_iter(all.iter().map(ResourceExt::name_any));
        for new in wanted.iter().filter(|new| !found.contains(new)) {
            self.apply::<PersistentVolumeClaim>(new, json!({"spec": {"accessModes": ["ReadWriteOnce"]}}))
                .await?;
        }
        for old in found.iter().filter(|old| !wanted.contains(old)) {
            if !self.has(Bug::RemovesOnlyTheLastVolume) || *old == volume(replicas) {
                self.delete::<PersistentVolumeClaim>(old).await?;
            }
        }
        Ok(())
    }

    async fn deployment(&self, name: &str) -> Result<Deployment, Failure> {
        let SiteSpec { image, replicas, .. } = &self.site.spec;
        if self.has(Bug::WaitsForTheLastRollout)
            && let Some(web) = self.api::<Deployment>().get_opt(name).await?.filter(|web| !is_rolled_out(web))
        {
            return Ok(web);
        }
        let label = if self.has(Bug::SelectsByTheImage) { image } else { name };
        let surge = 100 / if self.has(Bug::DividesByTheReplicas) { *replicas } else { *replicas.max(&1) };
        let replicas = if self.has(Bug::TakesZeroForUnset) { replicas.max(&1) } else { replicas };
        let spec = json!({
            "replicas": replicas, "selector": {"matchLabels": {"app": label}}, "template": pods(self.site),
            "strategy": {"rollingUpdate": {"maxSurge": format!("{surge}%")}},
        });
        self.apply(name, json!({"spec": spec})).await
    }
}

#[async_trait]
impl Reconciler for Sites {
    type Resource = Site;

    async fn reconcile(&self, site: &Site, _: &Attempt) -> Result<Progress, Failure> {
        let (children, name) = (Children { sites: self, site }, &site.name_any());
        children.settings(name).await?;
        children.migration(name).await?;
        children.volumes(name).await?;
        match if children.has(Bug::IgnoresThePort) { Some(80) } else { site.spec.port } {
            Some(port) => {
                drop(children.apply::<Service>(name, json!({"spec": {"ports": [{"port": port}]}})).await?)
            }
            None if children.has(Bug::KeepsTheService) => {}
            None => children.delete::<Service>(name).await?,
        }
        let web = children.deployment(name).await?;
        let is_ready =
            if children.has(Bug::IsReadyOnOldPods) { web.status.is_some() } else { is_rolled_out(&web) };
        if !is_ready {
            return Ok(Progress::in_progress(
                "RollingOut",
                "its pods are starting",
                Duration::from_secs(600),
            ));
        }
        Ok(Progress::Ready)
    }
}

pub fn site() -> Site {
    let settings = [("theme".into(), "dark".into())].into();
    Site::new("web", SiteSpec { image: "web:1".into(), replicas: 2, port: Some(80), settings })
}

pub fn scenario(bug: Option<Bug>) -> Scenario {
    let scenario = Scenario::new(move |world| {
        let sites = Sites { client: world.client(), bug, migrated: Mutex::default() };
        Operator::new().manage_with(sites, KindOptions::new().owns::<Deployment>().owns::<Service>())
    });
    scenario.object(&site())
}
