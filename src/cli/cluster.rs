//! The cluster, found and addressed as kubectl does it.

use std::{collections::HashSet, ops::Range, sync::Arc};

use crate::Failure;
use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use kube::{
    Api, Client, Config,
    api::{DynamicObject, ListParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::Request,
};

use super::{
    args::{Flags, Targets},
    exit::Usage,
    found::Found,
    kinds::{Kind, Kinds},
    names::kinds,
    output::describe,
    page::Page,
    streams::say,
};

/// How many lists are requested at once.
const AT_ONCE: usize = 16;
/// The size of a list's first page, which says how many objects remain.
const FIRST_PAGE: u32 = 100;
const PAGE: u32 = 500;
/// With this many remaining, a kind is read in one piece from the API server's cache, which may be a moment
/// behind. Pages can come from etcd, which takes five times as long.
const CACHED: Range<i64> = 1000..25_000;

/// A client, with the kinds that its cluster serves.
pub struct Cluster<'a> {
    pub client: Client,
    pub flags: &'a Flags,
    pub kinds: Kinds,
}

impl Flags {
    /// The flags that a suggested command needs, to reach the same cluster as the same user.
    pub fn connection(&self) -> String {
        let mut out = String::new();
        let mut add = |flag: &str, value: &str| {
            out += &format!(" {flag} {}", shlex::try_quote(value).unwrap_or_default());
        };
        if let Some(context) = &self.context {
            add("--context", context);
        }
        if let Some(file) = &self.kubeconfig {
            add("--kubeconfig", &file.display().to_string());
        }
        if let Some(user) = &self.as_user {
            add("--as", user);
        }
        for group in &self.as_group {
            add("--as-group", group);
        }
        out
    }

    /// The `proxy-url` of the context's cluster.
    fn kubeconfig_proxy(&self) -> Option<http::Uri> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?;
        let context_name = self.context.clone().or(file.current_context)?;
        let context = file.contexts.into_iter().find(|one| one.name == context_name)?.context?;
        let cluster = file.clusters.into_iter().find(|one| one.name == context.cluster)?.cluster?;
        cluster.proxy_url?.parse().ok()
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
        config.proxy_url = self.kubeconfig_proxy().or(config.proxy_url);
        config.default_retry = false;
        // `timed` gives each call --request-timeout, which may be longer than kube's own limits.
        config.read_timeout = None;
        config.write_timeout = None;

        ensure!(self.as_user.is_some() || self.as_group.is_empty(), Usage("--as-group needs --as".into()));
        if let Some(user) = &self.as_user {
            ensure!(!user.trim().is_empty(), Usage("--as needs a user's name".into()));
            config.auth_info.impersonate = Some(user.trim().into());
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(config)
    }

    /// The namespace that `-n` gives, or else the context's. None with `-A`.
    pub async fn chosen_namespace(&self) -> Option<String> {
        if self.all_namespaces || self.namespace.is_some() {
            return self.given_namespace();
        }
        // A store or an archive can be read with no kubeconfig.
        Some(self.config().await.map_or("default".into(), |config| config.default_namespace))
    }

    /// Awaits a call to the API server for up to `--request-timeout`, and words its error for a person.
    pub async fn timed<T>(&self, call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        match tokio::time::timeout(self.request_timeout, call).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error @ kube::Error::Api(_))) => bail!("{}", Failure::from(error).message()),
            Ok(Err(error)) => Err(error).context("cannot reach the API server"),
            Err(_) => bail!("the API server did not answer in time"),
        }
    }
}

/// The parameters that list only the objects of one name.
pub fn with_name(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// Asks the API server for every kind that it serves.
async fn discover_kinds(client: &Client, flags: &Flags) -> anyhow::Result<Kinds> {
    let (core, groups) = tokio::try_join!(
        flags.timed(client.list_core_api_resources("v1")),
        flags.timed(client.list_api_groups())
    )?;
    // A kind need not be in its group's preferred version. That one comes first, so it is used where it can be.
    let versions = groups.groups.iter().flat_map(|group| {
        let others =
            group.versions.iter().filter(|version| Some(*version) != group.preferred_version.as_ref());
        group.preferred_version.iter().chain(others)
    });
    let requests = stream::iter(versions)
        .map(|version| flags.timed(client.list_api_group_resources(&version.group_version)));
    let answers: Vec<_> = requests.buffered(AT_ONCE).collect().await;
    // An aggregated API that is down must not hide the others.
    let lists = answers.into_iter().filter_map(Result::ok);
    Ok(Kinds::new([core].into_iter().chain(lists)))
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
        let kinds = discover_kinds(&client, flags).await?;
        Ok(Self { client, flags, kinds })
    }

    pub fn api(&self, kind: &Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) if kind.namespaced => {
                Api::namespaced_with(self.client.clone(), namespace, &kind.resource)
            }
            _ => Api::all_with(self.client.clone(), &kind.resource),
        }
    }

    /// The chosen namespace. None with `-A`.
    pub fn namespace(&self) -> Option<&str> {
        if self.flags.all_namespaces { None } else { Some(self.client.default_namespace()) }
    }

    /// The one object of this name, in the chosen namespace or with `-A` in any.
    pub async fn get(&self, kind: &Kind, name: &str) -> anyhow::Result<Found> {
        let mut found = match self.namespace() {
            None if kind.namespaced => self.list(kind, with_name(name)).await?,
            namespace => Vec::from_iter(self.get_in(namespace, kind, name).await?),
        };
        ensure!(
            found.len() < 2,
            "{} namespaces have a {} named {name:?}: choose one with -n",
            found.len(),
            kind.resource.kind
        );
        let place = match self.namespace() {
            Some(namespace) if kind.namespaced => format!(" in namespace {namespace}"),
            _ => String::new(),
        };
        found.pop().with_context(|| format!("there is no {} {name:?}{place}", kind.resource.kind))
    }

    /// The object of this name in `namespace`, if it exists.
    pub async fn get_in(
        &self,
        namespace: Option<&str>,
        kind: &Kind,
        name: &str,
    ) -> anyhow::Result<Option<Found>> {
        match self.flags.timed(self.api(kind, namespace).get_opt(name)).await {
            // The object is nested too deeply to be decoded whole, and a list decodes only what is needed.
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::SerdeError(_))) => {
                Ok(self.list_in(namespace, kind, with_name(name)).await?.pop())
            }
            object => Ok(object?.map(|object| Found::new(&Arc::new(kind.clone()), object))),
        }
    }

    /// The objects in the chosen namespace that match `params` and `-l`.
    pub async fn list(&self, kind: &Kind, params: ListParams) -> anyhow::Result<Vec<Found>> {
        self.list_in(self.namespace(), kind, params).await
    }

    async fn list_in(
        &self,
        namespace: Option<&str>,
        kind: &Kind,
        params: ListParams,
    ) -> anyhow::Result<Vec<Found>> {
        let request = Request::new(self.api(kind, namespace).resource_url());
        let kind = Arc::new(kind.clone());
        let unpaged = ListParams { label_selector: self.flags.selector.clone(), ..params };
        let mut params = unpaged.clone().limit(FIRST_PAGE);
        let mut all = Vec::new();
        loop {
            let page = self.flags.timed(Page::fetch(&self.client, request.list(&params)?)).await?;
            let is_first_page = all.is_empty() && params.limit.is_some();
            let suits_cache = page.metadata.remaining_item_count.is_some_and(|more| CACHED.contains(&more));
            if is_first_page && suits_cache {
                // The cache's answer has this page's objects too, so the page is dropped.
                params = unpaged.clone().match_any();
                continue;
            }
            all.extend(page.items.into_iter().flatten().map(|item| Found::of(&kind, item.0)));
            match page.metadata.continue_ {
                Some(token) if !token.is_empty() => {
                    params = unpaged.clone().limit(PAGE).continue_token(&token);
                }
                _ => return Ok(all),
            }
        }
    }

    /// The objects that `targets` names, or that `-l` or `--all` selects. There is at least one.
    pub async fn select(&self, targets: &Targets) -> anyhow::Result<Vec<Found>> {
        let is_selection = targets.is_selection(self.flags);
        let mut found = Vec::new();
        for (typed, name) in targets.names.parse()? {
            let kind = self.kinds.named(typed)?;
            match name {
                Some(_) if is_selection => bail!(Usage("give names, or -l or --all, not both".into())),
                Some(name) => found.push(self.get(kind, &name.to_lowercase()).await?),
                None if is_selection => found.extend(self.list(kind, ListParams::default()).await?),
                None => bail!(Usage(format!("name one as {typed}/NAME, or select some with -l or --all"))),
            }
        }
        ensure!(
            !found.is_empty(),
            if targets.all { "there are none here" } else { "nothing matches the selector" }
        );
        Ok(found)
    }

    /// The objects of the `typed` kinds, or of every custom kind that has a lifecycle and may be listed.
    pub async fn fleet(&self, typed: Option<&str>) -> anyhow::Result<Vec<Found>> {
        self.fleet_in(self.namespace(), typed).await
    }

    /// The fleet in every namespace if that is allowed, and otherwise in the chosen one.
    pub async fn whole_fleet(&self, typed: Option<&str>) -> anyhow::Result<Vec<Found>> {
        let everywhere = self.fleet_in(None, typed).await;
        if everywhere.is_err()
            && let Some(namespace) = self.namespace()
        {
            let here = self.fleet(typed).await?;
            say!("note: only namespace {namespace} could be listed");
            return Ok(here);
        }
        everywhere
    }

    async fn fleet_in(&self, namespace: Option<&str>, typed: Option<&str>) -> anyhow::Result<Vec<Found>> {
        let mut chosen = Vec::new();
        for kind in kinds(typed.unwrap_or_default()) {
            chosen.push(self.kinds.named(kind)?);
        }
        let are_named = !chosen.is_empty();
        if !are_named {
            chosen.extend(self.kinds.custom());
        }

        let requests = stream::iter(&chosen).map(|kind| self.list_in(namespace, kind, ListParams::default()));
        let answers: Vec<_> = requests.buffered(AT_ONCE).collect().await;
        let mut lists = Vec::new();
        let mut errors = Vec::new();
        for answer in answers {
            match answer {
                Ok(list) => lists.push(list),
                Err(error) => errors.push(error),
            }
        }
        let failed = errors.len();
        if let Some(error) = errors.pop() {
            // Few users may list every custom kind, so one that was not asked for by name can be left out.
            if are_named || lists.is_empty() {
                return Err(error);
            }
            say!("warning: {failed} of {} kinds could not be listed: {}", chosen.len(), describe(&error));
        }

        // Discovery does not say whose kind it is. One managed object shows that, for all of its kind.
        lists.retain(|list| are_named || list.iter().any(Found::is_managed));
        // A kind may have been named twice.
        let mut seen = HashSet::new();
        Ok(lists.into_iter().flatten().filter(|found| seen.insert(found.id.clone())).collect())
    }
}
