//! Where history comes from: a store's folder, an archive, a URL, or the leading operator by port-forward.

use crate::{
    archive::Archive,
    query::{Criteria, Errors, History, Orphan, Outages, Page, Query, Resource},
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

use super::{args::Flags, cluster::Cluster, exit::Usage, output::safe, streams::say};

const HISTORY: &str = "kube-rearm.io/history";
const MAX_ANSWER: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the operator{0}")]
pub struct Unreached(pub String);

pub enum Source<'a> {
    Local(Query),
    Operator(Route, &'a Flags),
}

pub enum Route {
    Url(Uri),
    Forward(Box<Api<Pod>>, String, u16),
}

/// `pod/NAMESPACE/NAME:PORT` or `lease/NAMESPACE/NAME`. It comes from status, and goes into a URL.
pub fn parts(address: &str) -> anyhow::Result<[&str; 3]> {
    let is_plain = |part: &&str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c))
    };
    let parts = <[&str; 3]>::try_from(address.split('/').collect::<Vec<_>>()).ok();
    parts
        .filter(|parts| parts.iter().all(is_plain))
        .with_context(|| format!("{address:?} is not the address of an operator"))
}

impl Flags {
    /// Whoever can write a status can name a pod of their own in it. So the token of the
    /// environment goes only where the user has pointed.
    fn token<'a>(&'a self, is_named: bool, ambient: Option<&'a str>) -> Option<&'a str> {
        self.history_token.as_deref().or(ambient.filter(|_| is_named || self.trusted_namespace().is_some()))
    }

    pub fn names_source(&self) -> bool {
        self.store.is_some() || self.archive.is_some() || self.server.is_some()
    }

    fn trusted_namespace(&self) -> Option<String> {
        self.operator_namespace
            .as_ref()
            .map(|name| name.trim().to_lowercase())
            .filter(|name| !name.is_empty())
    }
}

impl<'a> Source<'a> {
    /// The one that `--store`, `--archive` or `--server` names.
    pub fn named(flags: &'a Flags) -> anyhow::Result<Option<Self>> {
        let archive = flags
            .archive
            .as_deref()
            .map(Archive::open)
            .transpose()
            .map_err(|error| Usage(format!("--archive: {error}")))?;
        if let Some(query) = match flags.store.as_ref().map(Store::open_copy).transpose()? {
            Some(store) => Some(archive.into_iter().fold(Query::new(store), Query::with_archive)),
            None => archive.map(Query::from_archive),
        } {
            return Ok(Some(Self::Local(query)));
        }
        let Some(url) = flags.server.as_deref().map(str::trim) else { return Ok(None) };
        let full = if url.contains("://") { url.into() } else { format!("http://{url}") };
        let url = full.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("http"));
        Ok(Some(Self::Operator(Route::Url(url.context("--server takes an http:// URL")?), flags)))
    }

    pub fn given(flags: &'a Flags) -> anyhow::Result<Self> {
        Self::named(flags)?.context("give --server, --store or --archive")
    }

    /// The Leases in `--operator-namespace` whose holders serve history, for when no object names one.
    pub async fn addresses(cluster: &Cluster<'a>) -> Vec<String> {
        let Some(namespace) = cluster.flags.trusted_namespace() else { return Vec::new() };
        let leases = cluster
            .flags
            .timed(Api::<Lease>::namespaced(cluster.client.clone(), &namespace).list(&Default::default()))
            .await;
        let serving = leases.into_iter().flatten().filter(|lease| lease.annotations().contains_key(HISTORY));
        serving.map(|lease| format!("lease/{namespace}/{}", lease.name_any())).collect()
    }

    pub async fn discover(cluster: &Cluster<'a>, address: Option<String>) -> anyhow::Result<Self> {
        let mut address = address
            .context("its status names no pod that serves history: give --server, --store or --archive")?;
        if let ["lease", namespace, name] = parts(&address)? {
            let lease = cluster
                .flags
                .timed(Api::<Lease>::namespaced(cluster.client.clone(), namespace).get(name))
                .await?;
            let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
            ensure!(holder.is_some(), "no replica holds the Lease {namespace}/{name}");
            let pod = lease.annotations().get(HISTORY);
            address = pod
                .context("the leader names no pod that serves history: give --server, --store or --archive")?
                .clone();
        }
        let [_, namespace, pod] = parts(&address)?;
        if let Some(own) = cluster.flags.trusted_namespace() {
            ensure!(
                own == namespace,
                "status names a pod in namespace {namespace}, and the operator's is {own}"
            );
        }
        let (name, port) = pod.split_once(':').context("the operator's address has no port")?;
        let route = Route::Forward(
            Box::new(Api::namespaced(cluster.client.clone(), namespace)),
            name.into(),
            port.parse()?,
        );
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
        Ok(self.resources(&Criteria::new()).await?.0)
    }

    /// With what could not be read.
    pub async fn resources(&self, criteria: &Criteria) -> anyhow::Result<(Vec<Resource>, Vec<String>)> {
        let (mut all, mut criteria) = (Vec::new(), criteria.clone().limit(1000));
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
        let mut all: History = page(criteria.clone().limit(1000)).await?;
        while let Some(next) = all.next.take() {
            let more = page(criteria.clone().limit(1000).after(next)).await?;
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
        let mut all: Outages = page(criteria.clone().limit(1000)).await?;
        while let Some(next) = all.next.take() {
            let more = page(criteria.clone().limit(1000).after(next)).await?;
            all.items.extend(more.items);
            all.next = more.next;
        }
        Ok(all)
    }

    pub async fn orphans(&self, criteria: &Criteria) -> anyhow::Result<Vec<Orphan>> {
        let (mut all, mut criteria) = (Vec::new(), criteria.clone().limit(1000));
        loop {
            let page: Page<Orphan> = match self {
                Self::Local(query) => query.orphans(&criteria)?,
                Self::Operator(route, flags) => route.get(flags, "orphans", &criteria).await?,
            };
            all.extend(page.items);
            let Some(next) = page.next else {
                page.skipped.iter().for_each(|what| say!("warning: not read: {}", safe(what)));
                return Ok(all);
            };
            criteria = criteria.after(next);
        }
    }

    /// The newest thousand episodes.
    pub async fn errors(&self, uid: &str, criteria: &Criteria) -> anyhow::Result<Errors> {
        let criteria = criteria.clone().limit(1000);
        match self {
            Self::Local(query) => query.errors(uid, &criteria)?.context("its history has gone"),
            Self::Operator(route, flags) => route.get(flags, &format!("errors/{uid}"), &criteria).await,
        }
    }
}

impl Route {
    async fn get<T: DeserializeOwned>(
        &self,
        flags: &Flags,
        path: &str,
        criteria: &Criteria,
    ) -> anyhow::Result<T> {
        let (place, host, base) = match self {
            Self::Url(url) => (url.to_string(), url.authority().map_or("", |host| host.as_str()), url.path()),
            Self::Forward(_, pod, _) => (format!("pod {pod}"), "localhost", ""),
        };
        let uri = format!(
            "{}/api/v1/{path}?{}",
            base.trim_end_matches('/'),
            serde_urlencoded::to_string(criteria)?
        );
        let mut request = Request::get(uri).header(header::HOST, host);
        let ambient = std::env::var("REARM_TOKEN").ok();
        let token = flags.token(matches!(self, Self::Url(_)), ambient.as_deref());
        let withheld = if ambient.is_some() && token.is_none() {
            ", without REARM_TOKEN (to send it, give --operator-namespace)"
        } else {
            ""
        };
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let request = request.body(Empty::new())?;
        let call = async {
            match self {
                Self::Url(url) => {
                    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
                    send(tokio::net::TcpStream::connect((host, url.port_u16().unwrap_or(80))).await?, request)
                        .await
                }
                Self::Forward(pods, name, port) => {
                    let mut forward =
                        flags.timed(pods.portforward(name, &[*port])).await.context("no port-forward")?;
                    send(forward.take_stream(*port).context("no port-forward")?, request).await
                }
            }
        };
        let answer =
            tokio::time::timeout(flags.request_timeout, call).await.context("no answer in time").flatten();
        answer.with_context(|| Unreached(format!(" at {place}{withheld}")))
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
        for (flag, is_named, sent) in [
            ("--operator-namespace=", false, None),
            ("--operator-namespace=", true, Some("ambient")),
            ("--operator-namespace=operators", false, Some("ambient")),
            ("--history-token=given", false, Some("given")),
        ] {
            let flags = crate::cli::args::Cli::parse_from(["rearm", "list", flag]).flags;
            assert_eq!(flags.token(is_named, Some("ambient")), sent, "{flag}");
        }
    }
}
