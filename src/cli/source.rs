//! Where history comes from: a store's folder, an archive, a URL, or the leading operator by port-forward.

use std::collections::BTreeSet;

use crate::{
    archive::Archive,
    query::{Actions, Criteria, Errors, History, Orphan, Outages, Page, Query, Resource},
    store::Store,
};
use anyhow::{Context, bail, ensure};
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{args::Flags, cluster::Cluster, exit::Usage, found::Found, output::safe, streams::say};

/// The annotation in which a Lease names its leader's pod.
const HISTORY: &str = "kube-rearm.io/history";
/// The longest answer that is read from an operator, in bytes.
const MAX_ANSWER: usize = 256 << 20;
/// The most items that a query gives on one page.
const PAGE: usize = 1000;

/// An operator gave no history. The string says where it was asked, and begins with a space if it is not empty.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach the operator{0}")]
pub struct Unreached(pub String);

/// Something that answers queries about history.
pub enum Source<'a> {
    /// A query that runs in this process.
    Local(Query),
    Operator(Route, &'a Flags),
}

/// The way to an operator's HTTP routes.
pub enum Route {
    Url(Uri),
    /// A port-forward to the pod of this name, at this port.
    Forward(Box<Api<Pod>>, String, u16),
}

/// Splits an operator's address, which is `pod/NAMESPACE/NAME:PORT` or `lease/NAMESPACE/NAME`.
/// The characters are checked, because the address comes from status and goes into a URL.
pub fn parts(address: &str) -> anyhow::Result<[&str; 3]> {
    let is_plain = |part: &&str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
    };
    match <[&str; 3]>::try_from(address.split('/').collect::<Vec<_>>()) {
        Ok(parts) if parts.iter().all(is_plain) => Ok(parts),
        _ => bail!("{address:?} is not the address of an operator"),
    }
}

impl Flags {
    /// The token to send: `--history-token`, or else the one in the environment.
    fn token<'a>(&'a self, is_server_flag: bool, from_environment: Option<&'a str>) -> Option<&'a str> {
        if let Some(token) = &self.history_token {
            return Some(token);
        }
        // Whoever can write a status can name a pod of their own in it. So the token of the
        // environment goes only where the user has pointed.
        let is_trusted = is_server_flag || self.trusted_namespace().is_some();
        if is_trusted { from_environment } else { None }
    }

    /// Whether `--store`, `--archive` or `--server` is given.
    pub fn names_source(&self) -> bool {
        self.store.is_some() || self.archive.is_some() || self.server.is_some()
    }

    /// `--operator-namespace`, unless it is empty.
    fn trusted_namespace(&self) -> Option<String> {
        let name = self.operator_namespace.as_ref()?.trim().to_lowercase();
        if name.is_empty() { None } else { Some(name) }
    }
}

/// The query over `--store`, `--archive` or both, if either is given.
fn local_query(flags: &Flags) -> anyhow::Result<Option<Query>> {
    let archive = match flags.archive.as_deref() {
        Some(url) => Some(Archive::open(url).map_err(|error| Usage(format!("--archive: {error}")))?),
        None => None,
    };
    let store = flags.store.as_ref().map(Store::open_copy).transpose()?;
    Ok(match (store, archive) {
        (Some(store), Some(archive)) => Some(Query::new(store).with_archive(archive)),
        (Some(store), None) => Some(Query::new(store)),
        (None, Some(archive)) => Some(Query::from_archive(archive)),
        (None, None) => None,
    })
}

/// Reads `--server`, whose scheme may be left out.
fn server_url(typed: &str) -> anyhow::Result<Uri> {
    let typed = typed.trim();
    let full = if typed.contains("://") { typed.into() } else { format!("http://{typed}") };
    match full.parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("http") => Ok(url),
        _ => bail!("--server takes an http:// URL"),
    }
}

/// The address of the pod whose replica holds this Lease.
async fn leader_address(cluster: &Cluster<'_>, namespace: &str, name: &str) -> anyhow::Result<String> {
    let leases = Api::<Lease>::namespaced(cluster.client.clone(), namespace);
    let lease = cluster.flags.timed(leases.get(name)).await?;
    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
    ensure!(holder.is_some(), "no replica holds the Lease {namespace}/{name}");
    let address = lease.annotations().get(HISTORY).cloned();
    address.context("the leader names no pod that serves history: give --server, --store or --archive")
}

impl<'a> Source<'a> {
    /// The source that `--store`, `--archive` or `--server` names, if any is given.
    pub fn named(flags: &'a Flags) -> anyhow::Result<Option<Self>> {
        if let Some(query) = local_query(flags)? {
            return Ok(Some(Self::Local(query)));
        }
        let Some(typed) = &flags.server else { return Ok(None) };
        Ok(Some(Self::Operator(Route::Url(server_url(typed)?), flags)))
    }

    /// As [`named`](Self::named), where one must be given.
    pub fn given(flags: &'a Flags) -> anyhow::Result<Self> {
        Self::named(flags)?.context("give --server, --store or --archive")
    }

    /// The Leases in `--operator-namespace` whose holders serve history, for when no object names one.
    pub async fn addresses(cluster: &Cluster<'a>) -> Vec<String> {
        let Some(namespace) = cluster.flags.trusted_namespace() else { return Vec::new() };
        let api = Api::<Lease>::namespaced(cluster.client.clone(), &namespace);
        let Ok(leases) = cluster.flags.timed(api.list(&Default::default())).await else { return Vec::new() };
        let serving = leases.into_iter().filter(|lease| lease.annotations().contains_key(HISTORY));
        serving.map(|lease| format!("lease/{namespace}/{}", lease.name_any())).collect()
    }

    /// The address of each operator that a status or a Lease names.
    pub async fn every_address(cluster: &Cluster<'a>) -> BTreeSet<String> {
        let objects = cluster.whole_fleet(None).await.unwrap_or_default();
        let mut addresses = BTreeSet::from_iter(Self::addresses(cluster).await);
        addresses.extend(objects.iter().filter_map(Found::address));
        addresses
    }

    /// The operator at `address`, by port-forward. Its pod is not contacted until the first query.
    pub async fn discover(cluster: &Cluster<'a>, address: Option<String>) -> anyhow::Result<Self> {
        let mut address = address
            .context("its status names no pod that serves history: give --server, --store or --archive")?;
        if let ["lease", namespace, name] = parts(&address)? {
            address = leader_address(cluster, namespace, name).await?;
        }
        let [_, namespace, pod] = parts(&address)?;
        if let Some(own) = cluster.flags.trusted_namespace() {
            ensure!(
                own == namespace,
                "status names a pod in namespace {namespace}, and the operator's is {own}"
            );
        }
        let (name, port) = pod.split_once(':').context("the operator's address has no port")?;
        let pods = Api::namespaced(cluster.client.clone(), namespace);
        let route = Route::Forward(Box::new(pods), name.into(), port.parse()?);
        Ok(Self::Operator(route, cluster.flags))
    }

    /// Every resource that is not deleted, for the commands that show the fleet as it stands.
    pub async fn fleet(&self, flags: &Flags) -> anyhow::Result<Vec<Resource>> {
        ensure!(
            flags.archive.is_none() || flags.store.is_some(),
            Usage("an archive does not list the fleet: ask it for `outages`".into())
        );
        ensure!(
            flags.selector.is_none(),
            "history holds no labels, so -l cannot go with --server or --store"
        );
        let (resources, _skipped) = self.resources(&Criteria::new()).await?;
        Ok(resources)
    }

    /// Every resource that meets `criteria`, and a line for each part of the archive that could not be read.
    pub async fn resources(&self, criteria: &Criteria) -> anyhow::Result<(Vec<Resource>, Vec<String>)> {
        let mut all = Vec::new();
        let mut criteria = criteria.clone().limit(PAGE);
        loop {
            let page: Page<Resource> = match self {
                Self::Local(query) => query.resources(&criteria),
                Self::Operator(route, flags) => route.get(flags, "resources", &criteria).await?,
            };
            all.extend(page.items);
            let Some(next) = page.next else { return Ok((all, page.skipped)) };
            criteria = criteria.after(next);
        }
    }

    pub async fn history(&self, uid: &str, criteria: &Criteria) -> anyhow::Result<History> {
        let page = async |criteria: Criteria| match self {
            Self::Local(query) => query.history(uid, &criteria)?.context("its history has gone"),
            Self::Operator(route, flags) => route.get(flags, &format!("history/{uid}"), &criteria).await,
        };
        let mut all: History = page(criteria.clone().limit(PAGE)).await?;
        while let Some(next) = all.next.take() {
            let more = page(criteria.clone().limit(PAGE).after(next)).await?;
            all.entries.extend(more.entries);
            all.next = more.next;
        }
        Ok(all)
    }

    pub async fn outages(&self, criteria: &Criteria) -> anyhow::Result<Outages> {
        let page = async |criteria: Criteria| match self {
            Self::Local(query) => Ok(query.outages(&criteria)?),
            Self::Operator(route, flags) => route.get(flags, "outages", &criteria).await,
        };
        let mut all: Outages = page(criteria.clone().limit(PAGE)).await?;
        while let Some(next) = all.next.take() {
            let more = page(criteria.clone().limit(PAGE).after(next)).await?;
            all.items.extend(more.items);
            all.next = more.next;
        }
        Ok(all)
    }

    /// The newest actions, up to `limit`. `next` is set if there are more.
    pub async fn actions(&self, criteria: &Criteria, limit: usize) -> anyhow::Result<Actions> {
        let page = async |criteria: Criteria| match self {
            Self::Local(query) => Ok(query.actions(&criteria)?),
            Self::Operator(route, flags) => route.get(flags, "actions", &criteria).await,
        };
        let mut all: Actions = page(criteria.clone().limit(limit)).await?;
        while all.items.len() < limit
            && let Some(next) = all.next.take()
        {
            let more = page(criteria.clone().limit(limit - all.items.len()).after(next)).await?;
            all.items.extend(more.items);
            all.next = more.next;
        }
        Ok(all)
    }

    pub async fn orphans(&self, criteria: &Criteria) -> anyhow::Result<Vec<Orphan>> {
        let mut all = Vec::new();
        let mut criteria = criteria.clone().limit(PAGE);
        loop {
            let page: Page<Orphan> = match self {
                Self::Local(query) => query.orphans(&criteria)?,
                Self::Operator(route, flags) => route.get(flags, "orphans", &criteria).await?,
            };
            all.extend(page.items);
            let Some(next) = page.next else {
                for what in &page.skipped {
                    say!("warning: not read: {}", safe(what));
                }
                return Ok(all);
            };
            criteria = criteria.after(next);
        }
    }

    /// The newest episodes of one resource, as many as fit a page.
    pub async fn errors(&self, uid: &str, criteria: &Criteria) -> anyhow::Result<Errors> {
        let criteria = criteria.clone().limit(PAGE);
        match self {
            Self::Local(query) => query.errors(uid, &criteria)?.context("its history has gone"),
            Self::Operator(route, flags) => route.get(flags, &format!("errors/{uid}"), &criteria).await,
        }
    }
}

impl Route {
    /// Asks the route `/api/v1/PATH`. A failure to connect, a refusal and a wrong answer are all [`Unreached`].
    async fn get<T: DeserializeOwned>(
        &self,
        flags: &Flags,
        path: &str,
        criteria: &Criteria,
    ) -> anyhow::Result<T> {
        let from_environment = std::env::var("REARM_TOKEN").ok();
        let is_server_flag = matches!(self, Self::Url(_));
        let token = flags.token(is_server_flag, from_environment.as_deref());
        let request = self.request(path, criteria, token)?;

        let call = tokio::time::timeout(flags.request_timeout, self.call(flags, request));
        let answer = call.await.context("no answer in time").flatten();
        answer.with_context(|| {
            let place = match self {
                Self::Url(url) => url.to_string(),
                Self::Forward(_, pod, _) => format!("pod {pod}"),
            };
            let is_withheld = from_environment.is_some() && token.is_none();
            let hint = if is_withheld {
                ", without REARM_TOKEN (to send it, give --operator-namespace)"
            } else {
                ""
            };
            Unreached(format!(" at {place}{hint}"))
        })
    }

    fn request(
        &self,
        path: &str,
        criteria: &Criteria,
        token: Option<&str>,
    ) -> anyhow::Result<Request<Empty<Bytes>>> {
        let host = match self {
            Self::Url(url) => url.authority().map_or("", |host| host.as_str()),
            // An operator with no token serves only a loopback Host.
            Self::Forward(..) => "localhost",
        };
        let base = match self {
            Self::Url(url) => url.path().trim_end_matches('/'),
            Self::Forward(..) => "",
        };
        let uri = format!("{base}/api/v1/{path}?{}", serde_urlencoded::to_string(criteria)?);
        let mut request = Request::get(uri).header(header::HOST, host);
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        Ok(request.body(Empty::new())?)
    }

    /// Opens a connection, and sends `request` on it.
    async fn call<T: DeserializeOwned>(
        &self,
        flags: &Flags,
        request: Request<Empty<Bytes>>,
    ) -> anyhow::Result<T> {
        match self {
            Self::Url(url) => {
                // A URL has an IPv6 address in brackets, and `connect` takes it bare.
                let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
                let port = url.port_u16().unwrap_or(80);
                send(tokio::net::TcpStream::connect((host, port)).await?, request).await
            }
            Self::Forward(pods, name, port) => {
                let mut forward =
                    flags.timed(pods.portforward(name, &[*port])).await.context("no port-forward")?;
                send(forward.take_stream(*port).context("no port-forward")?, request).await
            }
        }
    }
}

async fn send<T: DeserializeOwned>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> anyhow::Result<T> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_ANSWER).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
    // The value is `299 - "TEXT"`. A long answer has many pages, and each repeats it.
    if let Some(warning) = head.headers.get(header::WARNING).and_then(|value| value.to_str().ok()) {
        static WARNED: std::sync::Once = std::sync::Once::new();
        WARNED
            .call_once(|| say!("warning: {}", safe(warning.trim_start_matches("299 - ").trim_matches('"'))));
    }
    if !head.status.is_success() {
        let refusal: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        bail!("{}: {}", head.status, refusal["error"].as_str().unwrap_or("it does not serve history there"));
    }
    serde_json::from_slice(&body).context("its answer is not history")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[test]
    fn the_environments_token_goes_only_where_the_user_has_pointed() {
        for (flag, is_server_flag, sent) in [
            ("--operator-namespace=", false, None),
            ("--operator-namespace=", true, Some("ambient")),
            ("--operator-namespace=operators", false, Some("ambient")),
            ("--history-token=given", false, Some("given")),
        ] {
            let flags = crate::cli::args::Cli::parse_from(["rearm", "list", flag]).flags;
            assert_eq!(flags.token(is_server_flag, Some("ambient")), sent, "{flag}");
        }
    }
}
