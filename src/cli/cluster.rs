//! The cluster, found and addressed as kubectl does it.

use std::sync::Arc;

use crate::Failure;
use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use kube::{
    Api, Client, Config,
    api::{DynamicObject, ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::Request,
};
use serde_json::{Value, json};

use super::{
    args::{DryRun, Flags, Targets, kinds},
    exit::Usage,
    found::Found,
    kinds::{Kind, Kinds},
    page::Page,
    streams::say,
};

const AT_ONCE: usize = 16;
const FIRST_PAGE: u32 = 100;
const PAGE: u32 = 500;
/// With this many more, a kind is read in one piece from the API server's cache, which may be a moment
/// behind. Pages can come from etcd, which takes five times as long.
const CACHED: std::ops::Range<i64> = 1000..25_000;

pub struct Cluster<'a> {
    pub client: Client,
    pub flags: &'a Flags,
    pub kinds: Kinds,
}

impl Flags {
    /// What a suggested command needs, to reach the same cluster as the same user.
    pub fn connection(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|file| file.display().to_string());
        let single = [("--context", &self.context), ("--kubeconfig", &kubeconfig), ("--as", &self.as_user)];
        let given = single.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let given = given.chain(self.as_group.iter().map(|group| ("--as-group", group)));
        given
            .map(|(flag, value)| format!(" {flag} {}", shlex::try_quote(value).unwrap_or_default()))
            .collect()
    }

    fn own_proxy(&self) -> Option<http::Uri> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?;
        let context = self.context.clone().or(file.current_context)?;
        let cluster = file.contexts.into_iter().find(|one| one.name == context)?.context?.cluster;
        file.clusters.into_iter().find(|one| one.name == cluster)?.cluster?.proxy_url?.parse().ok()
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
        // kube lets NO_PROXY overrule a kubeconfig's own proxy, and kubectl does not.
        config.proxy_url = self.own_proxy().or(config.proxy_url);
        config.default_retry = false;
        // Each call has --request-timeout.
        (config.read_timeout, config.write_timeout) = (None, None);
        ensure!(self.as_user.is_some() || self.as_group.is_empty(), Usage("--as-group needs --as".into()));
        if let Some(user) = &self.as_user {
            ensure!(!user.trim().is_empty(), Usage("--as needs a user's name".into()));
            config.auth_info.impersonate = Some(user.trim().into());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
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
        let (core, groups) = tokio::try_join!(
            flags.timed(client.list_core_api_resources("v1")),
            flags.timed(client.list_api_groups())
        )?;
        // A kind need not be in its group's preferred version.
        let versions = groups.groups.iter().flat_map(|group| {
            let others =
                group.versions.iter().filter(|version| Some(*version) != group.preferred_version.as_ref());
            group.preferred_version.iter().chain(others)
        });
        let lists =
            stream::iter(versions).map(|v| flags.timed(client.list_api_group_resources(&v.group_version)));
        // An aggregated API that is down must not hide the others.
        let lists = lists.buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten();
        Ok(Self { kinds: Kinds::new([core].into_iter().chain(lists)), client, flags })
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
        annotations: Value,
        dry_run: DryRun,
    ) -> anyhow::Result<()> {
        if dry_run == DryRun::Client {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"metadata": {"uid": id.uid, "annotations": annotations}}));
        let (api, params) = (
            self.api(kind, id.namespace.as_deref()),
            PatchParams { dry_run: dry_run == DryRun::Server, ..PatchParams::default() },
        );
        // The reply is not decoded, since the object may be nested too deeply for that.
        let request = Request::new(api.resource_url()).patch(&id.name, &params, &patch)?;
        self.flags.timed(self.client.request_text(request)).await.map(drop).with_context(|| id.to_string())
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.client.default_namespace()).filter(|_| !self.flags.all_namespaces)
    }

    pub async fn get(&self, kind: &Kind, name: &str) -> anyhow::Result<Found> {
        let mut found = match self.namespace() {
            None if kind.namespaced => {
                self.list(kind, ListParams::default().fields(&format!("metadata.name={name}"))).await?
            }
            namespace => Vec::from_iter(self.get_in(namespace, kind, name).await?),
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

    /// None if it does not exist.
    pub async fn get_in(
        &self,
        namespace: Option<&str>,
        kind: &Kind,
        name: &str,
    ) -> anyhow::Result<Option<Found>> {
        match self.flags.timed(self.api(kind, namespace).get_opt(name)).await {
            // It is nested too deeply to be read whole, and a list reads only what is needed.
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::SerdeError(_))) => {
                let named = ListParams::default().fields(&format!("metadata.name={name}"));
                Ok(self.list_in(namespace, kind, named).await?.pop())
            }
            object => Ok(object?.map(|object| Found::new(&Arc::new(kind.clone()), object))),
        }
    }

    pub async fn list(&self, kind: &Kind, params: ListParams) -> anyhow::Result<Vec<Found>> {
        self.list_in(self.namespace(), kind, params).await
    }

    async fn list_in(
        &self,
        namespace: Option<&str>,
        kind: &Kind,
        params: ListParams,
    ) -> anyhow::Result<Vec<Found>> {
        let (request, kind) =
            (Request::new(self.api(kind, namespace).resource_url()), Arc::new(kind.clone()));
        let whole = ListParams { label_selector: self.flags.selector.clone(), ..params };
        let (mut params, mut all) = (whole.clone().limit(FIRST_PAGE), Vec::new());
        loop {
            let page = self.flags.timed(Page::fetch(&self.client, request.list(&params)?)).await?;
            if all.is_empty()
                && params.limit.is_some()
                && page.metadata.remaining_item_count.is_some_and(|more| CACHED.contains(&more))
            {
                params = whole.clone().match_any();
                continue;
            }
            all.extend(page.items.into_iter().flatten().map(|item| Found::of(&kind, item.0)));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = whole.clone().limit(PAGE).continue_token(&token),
                None => return Ok(all),
            }
        }
    }

    pub async fn select(&self, targets: &Targets) -> anyhow::Result<Vec<Found>> {
        let (mut found, picks) = (Vec::new(), self.flags.selector.is_some() || targets.all);
        for (typed, name) in targets.names.parse()? {
            let kind = self.kinds.named(typed)?;
            match name {
                Some(_) if picks => bail!(Usage("give names, or -l or --all, not both".into())),
                Some(name) => found.push(self.get(kind, &name.to_lowercase()).await?),
                None if picks => found.extend(self.list(kind, ListParams::default()).await?),
                None => bail!(Usage(format!("name one as {typed}/NAME, or select some with -l or --all"))),
            }
        }
        ensure!(
            !found.is_empty(),
            if targets.all { "there are none here" } else { "nothing matches the selector" }
        );
        Ok(found)
    }

    /// The objects of these kinds, or of every custom kind that has a lifecycle and may be listed.
    pub async fn fleet(&self, typed: Option<&str>) -> anyhow::Result<Vec<Found>> {
        self.fleet_in(self.namespace(), typed).await
    }

    /// In every namespace if that is allowed, and otherwise in the chosen one.
    pub async fn whole_fleet(&self, typed: Option<&str>) -> anyhow::Result<Vec<Found>> {
        match (self.fleet_in(None, typed).await, self.namespace()) {
            (Err(_), Some(namespace)) => {
                self.fleet(typed).await.inspect(|_| say!("note: only namespace {namespace} could be listed"))
            }
            (all, _) => all,
        }
    }

    async fn fleet_in(&self, namespace: Option<&str>, typed: Option<&str>) -> anyhow::Result<Vec<Found>> {
        let mut chosen = kinds(typed.unwrap_or_default())
            .map(|one| self.kinds.named(one))
            .collect::<Result<Vec<_>, _>>()?;
        let is_named = !chosen.is_empty();
        if !is_named {
            chosen.extend(self.kinds.custom());
        }
        let lists = stream::iter(&chosen)
            .map(|kind| self.list_in(namespace, kind, ListParams::default()))
            .buffered(AT_ONCE);
        let (listed, mut refused): (Vec<_>, Vec<_>) =
            lists.collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
        if let Some(Err(error)) = refused.pop() {
            ensure!(!listed.is_empty() && !is_named, error);
            say!(
                "warning: {} of {} kinds could not be listed: {}",
                refused.len() + 1,
                chosen.len(),
                super::output::describe(&error)
            );
        }
        let mut seen = std::collections::HashSet::new();
        let lists =
            listed.into_iter().flatten().filter(|list| is_named || list.iter().any(Found::is_managed));
        Ok(lists.flatten().filter(|found| seen.insert(found.id.clone())).collect())
    }
}
