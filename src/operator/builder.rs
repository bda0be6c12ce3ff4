//! `Operator`, and the settings that only code can make. Those that the environment can make too are in `settings`.

use std::{fmt, path::PathBuf, time::Duration};

use futures::future::BoxFuture;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{
    Handle,
    choices::{Election, Listen},
};
use crate::{
    author::{Around, Kind, KindOptions, Reconciler, WatchFilter, decode, target_of},
    engine::Config,
    failure::{Redactor, Rule},
    lifecycle::{Period, Policy},
    store::Retention,
};

/// Runs reconcilers on a cluster.
///
/// ```no_run
/// # async fn run(networks: impl kube_rearm::Reconciler, subnets: impl kube_rearm::Reconciler) -> Result<(), kube_rearm::Error> {
/// kube_rearm::Operator::from_env()?.manage(networks).manage(subnets).run().await
/// # }
/// ```
///
/// Of two calls that set the same thing, the later wins, and [`with_env`](Self::with_env) is one
/// such call.
#[must_use]
pub struct Operator {
    pub(crate) config: Config,
    pub(crate) retention: Retention,
    pub(crate) handle: Handle,
    pub(super) store: PathBuf,
    pub(super) archive: Option<String>,
    pub(super) listen: Listen,
    pub(super) metrics_listen: Option<std::net::SocketAddr>,
    pub(super) election: Election,
    pub(super) lease_duration: Duration,
    pub(super) field_manager: String,
    pub(super) client: Option<Client>,
    pub(super) shutdown: Option<BoxFuture<'static, ()>>,
    pub(super) leadership: Option<watch::Receiver<bool>>,
}

impl Default for Operator {
    fn default() -> Self {
        Self {
            config: Config::default(),
            retention: Retention::default(),
            handle: Handle::new(),
            store: "rearm-store".into(),
            archive: None,
            listen: Listen::Default,
            metrics_listen: None,
            election: Election::Default,
            lease_duration: Duration::from_secs(15),
            field_manager: "kube-rearm".into(),
            client: None,
            shutdown: None,
            leadership: None,
        }
    }
}

impl Operator {
    /// The defaults, whatever the environment says.
    pub fn new() -> Self {
        Self::default()
    }

    /// Manages a kind.
    pub fn manage<R: Reconciler>(self, reconciler: R) -> Self {
        self.manage_with(reconciler, KindOptions::default())
    }

    /// Manages a kind, with options of its own.
    pub fn manage_with<R: Reconciler>(mut self, reconciler: R, options: KindOptions<R::Resource>) -> Self {
        self.config.kinds.push(Kind::new(reconciler, options));
        self
    }

    /// Runs `hook` around every attempt of every kind. The first that is added is the outermost.
    pub fn around_attempts(mut self, hook: impl Around) -> Self {
        self.config.hooks.push(Box::new(hook));
        self
    }

    /// A way in for the host program while this runs: wake-ups, queries, metrics and routes.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Sets the policy of every kind, wherever `policy` sets something.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.config.policy = policy.or(&self.config.policy);
        self
    }

    /// `REARM_RESYNC_PERIOD`: see [`Policy::resync_period`].
    pub fn resync_period(self, period: Period) -> Self {
        self.policy(Policy::default().resync_period(period))
    }

    /// `REARM_TERMINAL_PERIOD`: see [`Policy::terminal_period`].
    pub fn terminal_period(self, period: Period) -> Self {
        self.policy(Policy::default().terminal_period(period))
    }

    /// Sets the shortest resync period that an object's annotation can ask for. The default is 1 s.
    pub fn resync_floor(mut self, floor: Duration) -> Self {
        self.config.resync_floor = floor;
        self
    }

    /// Adds a rule for every kind, tried before the built-in table.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.config.rules.push(rule);
        self
    }

    /// Hides what `redactor` knows, now or later, in all that is stored, logged or published.
    pub fn redactor(mut self, redactor: Redactor) -> Self {
        self.config.redactor = redactor;
        self
    }

    /// Sets how many attempts run at once. The default is 32, and the least is 1.
    pub fn concurrency(mut self, attempts: usize) -> Self {
        self.config.concurrency = attempts.clamp(1, 1 << 20);
        self
    }

    /// Sets after how long an attempt is dropped and counts as failed. The default is 5 min.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.config.attempt_timeout = timeout;
        self
    }

    /// Starts at most `attempts` in each `period` in every [scope](Reconciler::scope), evenly
    /// spaced. By default there is no limit.
    pub fn rate(mut self, attempts: u32, period: Duration) -> Self {
        self.config.spacing.default = period / attempts.max(1);
        self
    }

    /// Gives one scope a [rate](Self::rate) of its own.
    pub fn scope_rate(mut self, scope: impl Into<String>, attempts: u32, period: Duration) -> Self {
        self.config.spacing.scopes.insert(scope.into(), period / attempts.max(1));
        self
    }

    /// Whether a resource that turns Ready wakes its failing siblings. The default is true.
    pub fn sibling_wakes(mut self, on: bool) -> Self {
        self.config.sibling_wakes = on;
        self
    }

    /// Whether resources with the same cause take turns to try it, and a recovery wakes two of
    /// them. The default is true.
    pub fn shared_cause_wakes(mut self, on: bool) -> Self {
        self.config.shared_cause_wakes = on;
        self
    }

    /// Names this operator's version. What turned TerminalFailed under another is re-armed once.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.config.version = Some(version.into());
        self
    }

    /// Whether every Ready resource gets a check when this replica begins to lead, 50 a second.
    /// The default is false. Turn it on where a new release or flag changes what is applied.
    pub fn check_at_start(mut self, on: bool) -> Self {
        self.config.check_at_start = on;
        self
    }

    /// Whether Kubernetes Events are posted. The default is true.
    pub fn post_events(mut self, on: bool) -> Self {
        self.config.events = on;
        self
    }

    /// Says when a `K` is Ready for [`require`](crate::Attempt::require). A Secret comes with its
    /// metadata only.
    pub fn ready_when<K>(mut self, test: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self
    where
        K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned,
    {
        let erased = Box::new(move |object: &_| decode(object).is_ok_and(|typed| test(&typed)));
        self.config.ready_tests.insert(Config::key(&target_of::<K>().0), erased);
        self
    }

    /// Gives the watch on `K` namespaces and a selector of its own, whether it is managed, owned,
    /// watched or read. To an attempt, an object outside them does not exist.
    pub fn watch_filter<K: Resource<DynamicType = (), Scope: 'static>>(
        mut self,
        filter: WatchFilter,
    ) -> Self {
        let (kind, namespaced) = target_of::<K>();
        // A kind with no namespace can only be watched on the whole cluster.
        let namespaces = filter.namespaces.filter(|_| namespaced);
        self.config.filters.insert(Config::key(&kind), WatchFilter { namespaces, ..filter });
        self
    }

    /// Sets how much history is kept.
    pub fn retention(mut self, retention: Retention) -> Self {
        self.retention = retention;
        self
    }

    /// Failures less than this far apart are read as one incident. The default is five minutes.
    pub fn incident_gap(self, gap: Duration) -> Self {
        self.handle.live.lock().incident_gap = gap;
        self
    }

    /// Uses the host's client. By default one is made from the kubeconfig or the pod.
    pub fn client(mut self, client: Client) -> Self {
        self.client = Some(client);
        self
    }

    /// Names the field manager of all writes, and the source of Events. The default is `kube-rearm`.
    pub fn field_manager(mut self, name: impl Into<String>) -> Self {
        self.field_manager = name.into();
        self
    }

    /// Stops when `signal` ends. By default it stops on SIGTERM or Ctrl-C; with this it touches
    /// no signal.
    pub fn shutdown_on(mut self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        self.shutdown = Some(Box::pin(signal));
        self
    }

    /// Sets how long running attempts get to end at shutdown. The default is 20 s.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.config.shutdown_grace = grace;
        self
    }

    /// Follows the host's own election: attempts run only while `leading` is true, and are dropped
    /// the moment it is not. No Lease is used then.
    pub fn leadership(mut self, leading: watch::Receiver<bool>) -> Self {
        self.leadership = Some(leading);
        self
    }

    /// Sets how long the [Lease](Self::lease) lasts. The default is 15 s, and the least is 3 s.
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.lease_duration = Duration::from_secs(duration.as_secs().clamp(3, 3600));
        self
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("store", &self.store).finish_non_exhaustive()
    }
}
