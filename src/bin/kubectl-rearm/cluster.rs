//! The cluster, found and addressed as kubectl does it.

use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use kube_rearm::{Checkpoint, Failure, lifecycle::Lifecycle, store::ResourceId};

use crate::{
    args::{Flags, Targets},
    exit::Usage,
};

const AT_ONCE: usize = 16;

pub struct Cluster<'a> {
    pub client: Client,
    pub flags: &'a Flags,
    kinds: Vec<Kind>,
}

#[derive(Clone)]
pub struct Kind {
    pub resource: ApiResource,
    namespaced: bool,
    has_status: bool,
    names: Vec<String>,
}

/// An object, with what its status holds.
pub struct Found {
    pub kind: Kind,
    pub id: ResourceId,
    pub object: DynamicObject,
    pub checkpoint: Option<Checkpoint>,
    pub life: Option<Lifecycle>,
}

impl Found {
    pub fn new(kind: &Kind, object: DynamicObject) -> Self {
        let (resource, uid) = (&kind.resource, object.uid().unwrap_or_default());
        let id = ResourceId::new(
            &resource.group,
            &resource.kind,
            object.namespace().as_deref(),
            &object.name_any(),
            &uid,
        );
        let checkpoint: Option<Checkpoint> =
            serde_json::from_value(object.data["status"]["lifecycle"].clone()).ok().flatten();
        Self {
            kind: kind.clone(),
            id,
            life: checkpoint.as_ref().and_then(Checkpoint::lifecycle),
            checkpoint,
            object,
        }
    }

    /// Whether its status was written for it, and did not come with a backup.
    pub fn is_own(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.is_about(&self.object.metadata))
    }

    /// Whether its status is about its present spec.
    pub fn is_current(&self) -> bool {
        self.is_own()
            && self
                .life
                .as_ref()
                .is_some_and(|life| life.generation() == self.object.metadata.generation.unwrap_or(0))
    }

    /// Whether an operator has written its checkpoint, or its CRD has the default status.
    pub fn is_managed(&self) -> bool {
        self.life.is_some() || self.object.data["status"] == serde_json::json!({"observedGeneration": -1})
    }

    pub fn is_ready(&self) -> bool {
        self.is_current() && self.life.as_ref().is_some_and(|life| life.state() == kube_rearm::State::Ready)
    }
}

impl Flags {
    /// How to name a resource on a command line, on the same cluster.
    pub fn argument(&self, id: &ResourceId) -> String {
        let mut words = vec![format!("{}/{}", id.kind.to_lowercase(), id.name)];
        let kubeconfig = self.kubeconfig.as_ref().map(|file| file.display().to_string());
        for (flag, value) in
            [("-n", &id.namespace), ("--context", &self.context), ("--kubeconfig", &kubeconfig)]
        {
            words.extend(value.iter().flat_map(|value| [flag.into(), value.clone()]));
        }
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(file), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer()
                .await
                .map_err(|_| anyhow!("found no kubeconfig: set KUBECONFIG, or give --kubeconfig"))?,
        };
        config.default_retry = false;
        Ok(config)
    }

    /// None for every namespace.
    pub async fn chosen_namespace(&self) -> Option<String> {
        match &self.namespace {
            _ if self.all_namespaces => None,
            Some(namespace) => Some(namespace.trim().to_lowercase()),
            None => Some(self.config().await.map_or("default".into(), |config| config.default_namespace)),
        }
    }

    pub async fn timed<T>(&self, call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        match tokio::time::timeout(self.request_timeout, call).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error @ kube::Error::Api(_))) => bail!("{}", Failure::from(error).message()),
            Ok(Err(error)) => Err(error).context("cannot reach the API server"),
            Err(_) => bail!("the API server did not answer in time"),
        }
    }
}

fn kinds_in(list: APIResourceList) -> Vec<Kind> {
    let (group, version) = list.group_version.rsplit_once('/').unwrap_or(("", &list.group_version));
    let kinds = list.resources.iter().filter(|resource| !resource.name.contains('/')).map(|resource| Kind {
        resource: ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, &resource.kind),
            &resource.name,
        ),
        namespaced: resource.namespaced,
        has_status: list.resources.iter().any(|other| other.name == format!("{}/status", resource.name)),
        names: [resource.name.clone(), resource.singular_name.clone(), resource.kind.to_lowercase()]
            .into_iter()
            .chain(resource.short_names.clone().unwrap_or_default())
            .collect(),
    });
    kinds.collect()
}

impl<'a> Cluster<'a> {
    pub async fn connect(flags: &'a Flags) -> anyhow::Result<Self> {
        let mut config = flags.config().await?;
        if let Some(namespace) = flags.chosen_namespace().await {
            let is_name =
                !namespace.is_empty() && namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            ensure!(is_name, "{namespace:?} is not the name of a namespace");
            config.default_namespace = namespace;
        }
        let client = Client::try_from(config)?;
        let mut kinds = kinds_in(flags.timed(client.list_core_api_resources("v1")).await?);
        let groups = flags.timed(client.list_api_groups()).await?.groups;
        let versions = groups.iter().filter_map(|group| group.preferred_version.as_ref());
        let lists =
            stream::iter(versions).map(|v| flags.timed(client.list_api_group_resources(&v.group_version)));
        // An aggregated API that is down must not hide the others.
        kinds.extend(
            lists.buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().flat_map(kinds_in),
        );
        Ok(Self { client, flags, kinds })
    }

    pub fn kind(&self, typed: &str) -> anyhow::Result<&Kind> {
        let lower = typed.trim().to_lowercase();
        let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
        let in_group = |ApiResource { group: own, version, .. }: &ApiResource| {
            own.starts_with(group) || format!("{version}.{own}") == group
        };
        let found: Vec<_> = self
            .kinds
            .iter()
            .filter(|kind| kind.names.iter().any(|n| n == name) && in_group(&kind.resource))
            .collect();
        match found.as_slice() {
            [] => bail!("the cluster has no kind {typed:?}"),
            [kind] => Ok(kind),
            several => {
                let names: Vec<_> = several
                    .iter()
                    .map(|kind| format!("{}.{}", kind.resource.plural, kind.resource.group))
                    .collect();
                bail!("{typed:?} could be {}", names.join(" or "))
            }
        }
    }

    pub fn api(&self, kind: &Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace.filter(|_| kind.namespaced) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
            None => Api::all_with(self.client.clone(), &kind.resource),
        }
    }

    /// It fails if the name has passed to another object since.
    pub async fn annotate(
        &self,
        Found { kind, id, .. }: &Found,
        annotations: serde_json::Value,
    ) -> anyhow::Result<()> {
        let patch =
            Patch::Merge(serde_json::json!({"metadata": {"uid": id.uid, "annotations": annotations}}));
        let (api, params) = (self.api(kind, id.namespace.as_deref()), PatchParams::default());
        self.flags.timed(api.patch(&id.name, &params, &patch)).await.map(drop).with_context(|| id.to_string())
    }

    fn namespace(&self) -> Option<&str> {
        Some(self.client.default_namespace()).filter(|_| !self.flags.all_namespaces)
    }

    pub async fn get(&self, kind: &Kind, name: &str) -> anyhow::Result<Found> {
        let mut found = match self.namespace() {
            None if kind.namespaced => {
                self.list(kind, ListParams::default().fields(&format!("metadata.name={name}"))).await?
            }
            namespace => {
                let object = self.flags.timed(self.api(kind, namespace).get_opt(name)).await?;
                Vec::from_iter(object.map(|object| Found::new(kind, object)))
            }
        };
        ensure!(
            found.len() < 2,
            "{} namespaces have a {} named {name:?}: choose one with -n",
            found.len(),
            kind.resource.kind
        );
        let place = self
            .namespace()
            .filter(|_| kind.namespaced)
            .map(|namespace| format!(" in namespace {namespace}"));
        found.pop().with_context(|| {
            format!("there is no {} {name:?}{}", kind.resource.kind, place.unwrap_or_default())
        })
    }

    pub async fn list(&self, kind: &Kind, params: ListParams) -> anyhow::Result<Vec<Found>> {
        let (api, mut found) = (self.api(kind, self.namespace()), Vec::new());
        let mut params = ListParams { label_selector: self.flags.selector.clone(), ..params.limit(500) };
        loop {
            let page = self.flags.timed(api.list(&params)).await?;
            found.extend(page.items.into_iter().map(|object| Found::new(kind, object)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    pub async fn select(&self, targets: &Targets) -> anyhow::Result<Vec<Found>> {
        let mut found = Vec::new();
        for (typed, name) in targets.parse()? {
            let kind = self.kind(typed)?;
            match name {
                Some(_) if self.flags.selector.is_some() => bail!(Usage("give names or -l, not both".into())),
                Some(name) => found.push(self.get(kind, &name.to_lowercase()).await?),
                None if self.flags.selector.is_some() => {
                    found.extend(self.list(kind, ListParams::default()).await?)
                }
                None => bail!(Usage(format!("name one as {typed}/NAME, or select some with -l"))),
            }
        }
        ensure!(!found.is_empty(), "nothing matches the selector");
        Ok(found)
    }

    /// The objects of one kind, or of every custom kind that has a lifecycle and may be listed.
    pub async fn fleet(&self, kind: Option<&str>) -> anyhow::Result<Vec<Found>> {
        if let Some(kind) = kind {
            return self.list(self.kind(kind)?, ListParams::default()).await;
        }
        let is_custom = |group: &str| group.contains('.') && !group.ends_with(".k8s.io");
        let kinds: Vec<_> =
            self.kinds.iter().filter(|kind| kind.has_status && is_custom(&kind.resource.group)).collect();
        let lists = stream::iter(&kinds).map(|kind| self.list(kind, ListParams::default())).buffered(AT_ONCE);
        let (listed, mut refused): (Vec<_>, Vec<_>) =
            lists.collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
        if let Some(Err(error)) = refused.pop() {
            ensure!(!listed.is_empty(), error);
            eprintln!(
                "warning: {} of {} kinds could not be listed: {}",
                refused.len() + 1,
                kinds.len(),
                crate::output::describe(&error)
            );
        }
        Ok(listed.into_iter().flatten().filter(|list| list.iter().any(Found::is_managed)).flatten().collect())
    }
}
