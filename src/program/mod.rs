//! An operator's whole `main`: its arguments, its logging, and the manifests that deploy it.
//!
//! Start with `Program::run`. It reads `arguments`, lets the author build an `Operator` from `settings`, and then
//! either runs that or has `manifests` describe it.

mod arguments;
mod manifests;
mod settings;

use std::{io::Write, process::ExitCode};

use arguments::{Arguments, Mode};
use kube::{CustomResourceExt, core::object::HasStatus};
use manifests::Manifests;
use serde::Serialize;
use serde_json::{Value, json};
pub use settings::Settings;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use crate::Operator;

/// Use this as your operator's `main`. It sets up logging, reads the `REARM_*` settings, and answers `--help`,
/// `--version`, `--crd`, `--rbac`, `--manifests` and `--helm-values`.
///
/// ```no_run
/// # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # #[kube(group = "example.io", version = "v1", kind = "Bucket", namespaced, status = "kube_rearm::Status")]
/// # struct BucketSpec {}
/// # async fn run<R: kube_rearm::Reconciler>(buckets: fn(String) -> R) -> std::process::ExitCode {
/// kube_rearm::Program::new("bucket-operator", env!("CARGO_PKG_VERSION"))
///     .crd::<Bucket>()
///     .run(async |operator, settings| {
///         let url = settings.required("STORAGE_URL", "https://storage.example", "Where the buckets are")?;
///         Ok(operator.manage(buckets(url)))
///     })
///     .await
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Program {
    name: &'static str,
    version: &'static str,
    crds: Vec<Value>,
}

impl Program {
    /// `name` is the default name of the operator's namespace, workload and roles.
    pub fn new(name: &'static str, version: &'static str) -> Self {
        Self { name, version, crds: Vec::new() }
    }

    /// Adds a kind whose [CRD](crate::crd) this operator brings with it.
    pub fn crd<K: CustomResourceExt + HasStatus<Status: Default + Serialize>>(mut self) -> Self {
        self.crds.push(json!(crate::crd::<K>()));
        self
    }

    /// Does what the arguments ask for, and gives the code to exit with.
    ///
    /// `build` says what the operator manages. It also runs where the program only prints, since the roles
    /// depend on that. So let it make its clients, and leave connecting to the first attempt. The `REARM_*`
    /// settings override whatever it sets.
    pub async fn run(
        self,
        build: impl AsyncFnOnce(Operator, &Settings) -> anyhow::Result<Operator>,
    ) -> ExitCode {
        match self.try_run(build).await {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                writeln!(std::io::stderr(), "error: {error:#}").ok();
                ExitCode::FAILURE
            }
        }
    }

    async fn try_run(
        self,
        build: impl AsyncFnOnce(Operator, &Settings) -> anyhow::Result<Operator>,
    ) -> anyhow::Result<()> {
        let arguments = Arguments::parse(self.name, self.version);
        let operator = Operator::new().version(self.version);
        let Some(mode) = arguments.mode else {
            start_logging();
            let operator = build(operator, &Settings::from_env()).await?;
            return Ok(operator.with_env()?.run().await?);
        };

        let settings = Settings::for_printing(arguments.settings.clone());
        let operator = build(operator, &settings).await?;
        let manifests = || Manifests::new(&self.crds, &operator, &arguments, &settings);
        print(&match mode {
            Mode::Help => arguments::help(self.name, &settings),
            Mode::Crd => serde_saphyr::to_string_multiple(&self.crds)?,
            Mode::Rbac => serde_saphyr::to_string_multiple(&manifests()?.rbac())?,
            Mode::Manifests => serde_saphyr::to_string_multiple(&manifests()?.all()?)?,
            Mode::HelmValues => serde_saphyr::to_string(&manifests()?.helm_values())?,
        })
    }
}

/// Logs to stderr, at the level that `RUST_LOG` names or else at info.
fn start_logging() {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // This fails if the author has set up a subscriber already, which then stays.
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).try_init().ok();
}

fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
