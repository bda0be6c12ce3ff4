//! The settings that come from the environment, and their twins in code.

use std::{collections::BTreeSet, env, net::SocketAddr, path::PathBuf};

use super::{
    Error, Operator,
    choices::{Election, Listen},
};
use crate::{
    author::Kind,
    engine::Config,
    lifecycle::Period,
    plan::{Management, ParseManagementError},
    text::{cut, digest},
};

/// Applies a variable's value, which is trimmed and not empty. The error says what is wrong with it.
type Apply = fn(Operator, &str) -> Result<Operator, String>;

const SETTINGS: [(&str, Apply); 13] = [
    ("REARM_STORE", |operator, folder| Ok(operator.store(folder))),
    ("REARM_ARCHIVE", |operator, url| {
        Ok(operator.archive(Some(url).filter(|url| !url.eq_ignore_ascii_case("off"))))
    }),
    ("REARM_RESYNC_PERIOD", |operator, text| Ok(operator.resync_period(period(text)?))),
    ("REARM_TERMINAL_PERIOD", |operator, text| Ok(operator.terminal_period(period(text)?))),
    ("REARM_MANAGEMENT", |operator, text| {
        Ok(operator.management(text.parse().map_err(|error: ParseManagementError| error.to_string())?))
    }),
    ("REARM_DELETION_GUARD_AGE", |operator, text| Ok(operator.deletion_guard_age(period(text)?))),
    ("REARM_DELETION_LIMIT", |operator, text| match text.parse() {
        Ok(limit) => Ok(operator.deletion_limit(limit)),
        Err(_) => Err(format!("{:?} is not a number of objects, such as 10", cut(text, 64))),
    }),
    ("REARM_LISTEN", |operator, text| Ok(operator.listen(address(text)?))),
    ("REARM_METRICS_LISTEN", |operator, text| Ok(operator.metrics_listen(address(text)?))),
    ("REARM_TOKEN", |operator, token| Ok(operator.token(token))),
    ("REARM_NAMESPACES", apply_namespaces),
    ("REARM_SELECTOR", |operator, selector| Ok(operator.selector(selector))),
    ("REARM_LEASE", apply_lease),
];

fn apply_namespaces(operator: Operator, text: &str) -> Result<Operator, String> {
    match text.replace(',', " ").trim() {
        "" => Err("it names no namespace: leave it empty for all".into()),
        names if names == "*" || names.eq_ignore_ascii_case("all") => {
            Err(format!("{names:?} would be read as one namespace's name: leave it empty for all"))
        }
        names => Ok(operator.namespaces(names.split_whitespace())),
    }
}

fn apply_lease(operator: Operator, name: &str) -> Result<Operator, String> {
    match name.to_lowercase().as_str() {
        "off" => Ok(operator.without_lease()),
        "on" | "true" | "false" | "none" => Err(format!(
            "{name:?} would be read as a Lease's name: give a name, `off` for no election, or leave it empty for the default"
        )),
        _ => Ok(operator.lease(name)),
    }
}

fn period(text: &str) -> Result<Period, String> {
    text.parse().map_err(|error: crate::lifecycle::ParsePeriodError| error.to_string())
}

/// Parses an address to listen on, or `off`.
fn address(text: &str) -> Result<Option<SocketAddr>, String> {
    let text = text.to_lowercase();
    if text == "off" {
        return Ok(None);
    }
    let full = match text.split_once(':') {
        Some(("", port)) => format!("[::]:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.clone(),
    };
    let refuse = |_| {
        format!(
            "{:?} is not an address: write 127.0.0.1:8470, :8470 for every interface, or `off`",
            cut(&text, 64)
        )
    };
    full.parse().map(Some).map_err(refuse)
}

/// Whether `name` could be an object's: letters and digits, with any of `punctuation` between them.
fn is_name(name: &str, punctuation: &[char]) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 253
        && name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name.chars().all(|c| is_alphanumeric(c) || punctuation.contains(&c))
}

/// The longest name of a reconciler. With `cleanup-` in front it must fit a finalizer's 63 characters.
const MAX_RECONCILER_NAME: usize = 40;

/// What is wrong with one reconciler, alone or beside the `earlier` ones.
fn problem_of(config: &Config, kind: &Kind, earlier: &[Kind]) -> Option<String> {
    let options = &kind.options;
    let mut of_same_kind =
        earlier.iter().filter(|other| Config::key(&other.target) == Config::key(&kind.target));
    match &options.name {
        // Its default finalizer and its seed would be those of any other operator on that kind.
        None if kind.is_wrapped => {
            return Some("is foreign, so its reconciler needs `KindOptions::named`".into());
        }
        None if config.filter(&kind.target).is_metadata_only => {
            return Some("is watched by metadata only, which only a named reconciler can work with".into());
        }
        Some(name)
            if name.len() > MAX_RECONCILER_NAME || !is_name(name, &['-']) || *name != name.to_lowercase() =>
        {
            let name = cut(name, 64);
            return Some(format!(
                "has a reconciler named {name:?}: use up to 40 lower-case letters, digits and dashes"
            ));
        }
        Some(_) if options.has_outside_resource => {
            return Some(
                "has a named reconciler, which keeps no checkpoint and so cannot use the managed layer"
                    .into(),
            );
        }
        _ => {}
    }
    of_same_kind.find_map(|other| {
        if other.options.name == options.name {
            Some("has two reconcilers: give all but one a name of its own with `KindOptions::named`".into())
        } else if other.options.finalizer == options.finalizer {
            Some(format!("has two reconcilers with the finalizer {}", options.finalizer))
        } else {
            (other.target != kind.target).then(|| "has reconcilers of two API versions".into())
        }
    })
}

/// The name of the default Lease. It is the same for two installations that would manage the same objects, in
/// whatever order they name them. Releases must agree on it, so it never changes.
pub(super) fn default_lease(config: &Config) -> String {
    let shards: BTreeSet<_> =
        config.kinds.iter().map(|kind| (kind.target.kind.to_lowercase(), shard_of(config, kind))).collect();
    let first_kind = shards.first().map_or("none", |(kind, _)| kind);
    format!("kube-rearm-{first_kind}-{:016x}", digest(shards.iter().flat_map(|(kind, shard)| [kind, shard])))
}

/// Which objects of `kind` are managed, as text: its group, its namespaces and the terms of its selector.
fn shard_of(config: &Config, kind: &Kind) -> String {
    let filter = config.filter(&kind.target);
    let namespaces =
        if kind.namespaced { filter.namespaces.as_deref().unwrap_or(&config.namespaces) } else { &[] };
    let terms = config.selector.iter().chain(&filter.labels).flat_map(|selector| selector.split(','));
    let without_spaces = terms.map(|term| term.split_whitespace().collect::<String>());
    let sorted = |parts: BTreeSet<String>| Vec::from_iter(parts).join(",");
    let namespaces = sorted(namespaces.iter().cloned().collect());
    let selector = sorted(without_spaces.collect());
    format!("{} {namespaces} {selector}", kind.target.group())
}

impl Operator {
    /// The defaults, with the `REARM_*` settings of the environment over them.
    pub fn from_env() -> Result<Self, Error> {
        Self::new().with_env()
    }

    /// Puts the `REARM_*` settings of the environment over what is set so far. An empty one is not
    /// set.
    pub fn with_env(self) -> Result<Self, Error> {
        SETTINGS.iter().try_fold(self, |operator, (name, apply)| match env::var(name) {
            Ok(value) if !value.trim().is_empty() => {
                apply(operator, value.trim()).map_err(|e| Error::setting(name, e))
            }
            Ok(_) | Err(env::VarError::NotPresent) => Ok(operator),
            Err(error) => Err(Error::setting(name, error)),
        })
    }

    /// `REARM_STORE`: the store's folder. The default is `rearm-store` in the working directory.
    pub fn store(mut self, folder: impl Into<PathBuf>) -> Self {
        self.store = folder.into();
        self
    }

    /// `REARM_ARCHIVE`: the bucket or folder that history is copied to, if any, as an `s3://`,
    /// `gs://`, `az://` or `file://` URL. It needs the `archive` feature.
    pub fn archive(mut self, url: Option<&str>) -> Self {
        self.archive = url.map(Into::into);
        self
    }

    /// `REARM_MANAGEMENT`: the management of objects that have no annotation. The default is `full`.
    pub fn management(mut self, management: Management) -> Self {
        self.config.management = management;
        self
    }

    /// `REARM_DELETION_GUARD_AGE`: from what age an object that holds data is guarded against a mass
    /// deletion. The default is a day, and [`Period::NEVER`] turns the guard off.
    pub fn deletion_guard_age(mut self, age: Period) -> Self {
        self.config.deletion_guard_age = age;
        self
    }

    /// `REARM_DELETION_LIMIT`: how many guarded objects of a namespace may be deleted within ten minutes,
    /// and in how many namespaces. The default is a tenth of them, at least 3 and at most 50.
    pub fn deletion_limit(mut self, limit: usize) -> Self {
        self.config.deletion_limit = Some(limit);
        self
    }

    /// `REARM_LISTEN`: where history and the page are served, if anywhere. The default is
    /// `127.0.0.1:8470`. Any address but loopback needs a [token](Self::token).
    pub fn listen(mut self, address: Option<SocketAddr>) -> Self {
        self.listen = address.map_or(Listen::Off, Listen::At);
        self
    }

    /// `REARM_METRICS_LISTEN`: where `/metrics`, `/healthz` and `/readyz` are served. By default
    /// they are not.
    pub fn metrics_listen(mut self, address: Option<SocketAddr>) -> Self {
        self.metrics_listen = address;
        self
    }

    /// `REARM_TOKEN`: what every request for history must carry.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        self.handle.live.lock().token =
            Some(token.as_ref().trim().to_owned()).filter(|token| !token.is_empty());
        self
    }

    /// `REARM_NAMESPACES`: manages only resources in these namespaces. By default it is all.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.config.namespaces =
            namespaces.into_iter().map(|name| name.as_ref().trim().to_lowercase()).collect();
        self
    }

    /// `REARM_SELECTOR`: manages only resources that match this label selector.
    pub fn selector(mut self, selector: impl Into<String>) -> Self {
        self.config.selector = Some(selector.into());
        self
    }

    /// `REARM_LEASE`: elects a leader by the Lease `NAME`, in the operator's own namespace, or
    /// `NAMESPACE/NAME`. Until it may use that Lease, the operator does nothing and is not ready.
    ///
    /// The default is a Lease named for the managed kinds, namespaces and selector.
    pub fn lease(mut self, name: impl AsRef<str>) -> Self {
        self.election = Election::Lease(name.as_ref().trim().to_lowercase());
        self
    }

    /// `REARM_LEASE=off`: holds no election. Run one replica only.
    pub fn without_lease(mut self) -> Self {
        self.election = Election::Off;
        self
    }

    /// Finds the first setting that cannot be used, alone or with another.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.validate_what_is_managed()?;
        self.validate_election()?;
        self.validate_features()?;
        self.validate_listen()
    }

    fn validate_what_is_managed(&self) -> Result<(), Error> {
        for (index, kind) in self.config.kinds.iter().enumerate() {
            if let Some(problem) = problem_of(&self.config, kind, &self.config.kinds[..index]) {
                return Err(Error::setting("manage", format!("{} {problem}", kind.target.kind)));
            }
        }
        if let Some(bad) =
            self.config.namespaces.iter().find(|name| name.len() > 63 || !is_name(name, &['-']))
        {
            return Err(Error::setting(
                "REARM_NAMESPACES",
                format!("{:?} is not the name of a namespace", cut(bad, 64)),
            ));
        }
        Ok(())
    }

    fn validate_election(&self) -> Result<(), Error> {
        let Election::Lease(lease) = &self.election else { return Ok(()) };
        if !lease.splitn(2, '/').all(|part| is_name(part, &['-', '.'])) {
            return Err(Error::setting(
                "REARM_LEASE",
                format!("{:?} is not NAME or NAMESPACE/NAME", cut(lease, 64)),
            ));
        }
        if self.leadership.is_some() {
            return Err(Error::setting("REARM_LEASE", "this operator follows an election of its own"));
        }
        Ok(())
    }

    /// A setting for a feature that is not built in would be ignored in silence.
    fn validate_features(&self) -> Result<(), Error> {
        let has_chosen_port = matches!(self.listen, Listen::At(_)) || self.metrics_listen.is_some();
        if has_chosen_port && !cfg!(feature = "server") {
            return Err(Error::setting(
                "REARM_LISTEN and REARM_METRICS_LISTEN",
                "they need the `server` feature",
            ));
        }
        if self.archive.is_some() && !cfg!(feature = "archive") {
            return Err(Error::setting("REARM_ARCHIVE", "it needs kube-rearm's `archive` feature"));
        }
        Ok(())
    }

    /// History shows every namespace, so it is not open to the network without a token.
    fn validate_listen(&self) -> Result<(), Error> {
        let Listen::At(address) = self.listen else { return Ok(()) };
        if !address.ip().is_loopback() && self.handle.live.lock().token.is_none() {
            return Err(Error::setting(
                "REARM_LISTEN",
                format!("{address} is not loopback, so it needs REARM_TOKEN"),
            ));
        }
        Ok(())
    }

    /// The Lease that elects the leader, or none if no Lease does.
    pub(super) fn lease_name(&self) -> Option<String> {
        match &self.election {
            Election::Lease(name) => Some(name.clone()),
            Election::Default if self.leadership.is_none() => Some(default_lease(&self.config)),
            _ => None,
        }
    }

    pub(super) fn log_settings(&self) {
        let show = |address: Option<SocketAddr>| address.map_or("off".into(), |address| address.to_string());
        let config = &self.config;
        tracing::info!(
            store = %self.store.display(),
            resync_period = %config.policy.resync(),
            terminal_period = %config.policy.rearm(),
            management = %config.management,
            deletion_guard_age = %config.deletion_guard_age,
            deletion_limit = config.deletion_limit,
            listen = %show(self.listen.address()),
            metrics_listen = %show(self.metrics_listen),
            namespaces = %if config.namespaces.is_empty() { "all".into() } else { config.namespaces.join(",") },
            selector = config.selector,
            lease = self.lease_name(),
            concurrency = config.concurrency,
            "effective settings"
        );
        if self.election == Election::Off && self.leadership.is_none() {
            tracing::warn!("no leader election: run one replica only");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::tests::Widgets;

    #[test]
    fn a_second_reconciler_needs_a_name_and_a_finalizer_of_its_own() {
        let with = |options| {
            let result = Operator::new().manage(Widgets).manage_with(Widgets, options).validate();
            result.err().map(|error| error.to_string()).unwrap_or_default()
        };
        let named = |name| crate::KindOptions::new().named(name);
        assert_eq!(with(named("backup")), "");
        assert!(with(crate::KindOptions::new()).contains("give all but one a name"));
        assert!(with(named("backup").finalizer("kube-rearm.io/cleanup")).contains("with the finalizer"));
        for bad in ["", "Backup", "a.b", &"a".repeat(41)] {
            assert!(with(named(bad)).contains("lower-case letters"), "{bad}");
        }
    }

    #[test]
    fn the_default_lease_is_named_for_the_shard_in_any_order_and_never_changes() {
        let name = |namespaces: &[&str], selector| {
            Operator::new().manage(Widgets).namespaces(namespaces).selector(selector).lease_name().unwrap()
        };
        let own = name(&["a", "b"], "x=1,y");
        assert_eq!(
            (own.as_str(), &name(&["b", "a"], "y, x = 1")),
            ("kube-rearm-widget-4e27de9f89ab0b82", &own)
        );
        assert!(own != name(&["a"], "x=1,y") && own != name(&["a", "b"], "x=2,y"));
        assert_eq!(Operator::new().leadership(tokio::sync::watch::channel(true).1).lease_name(), None);
    }
}
