//! What both test programs use.

pub mod azure;
pub mod browser;
pub mod plugin;
pub mod thing;

use std::{path::PathBuf, time::Duration};

#[path = "../../examples/neutron/client.rs"]
pub mod client;
#[path = "../../examples/neutron/keystone.rs"]
pub mod keystone;
#[path = "../../examples/neutron/kinds.rs"]
pub mod kinds;
#[path = "../../examples/neutron/reconcilers.rs"]
pub mod reconcilers;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

/// A program under `examples`, which `cargo test` builds unless it is told to build one test only.
pub fn example(name: &str) -> PathBuf {
    let path = PathBuf::from(plugin::PROGRAM).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is not built: use `testbed/run test`", path.display());
    path
}

/// A count that a longer run can raise.
pub fn rounds(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&*$part.to_string()), "{:?} is not in:\n{text}", $part);)+
    }};
}

pub fn http_client() -> reqwest::Client {
    #[allow(deprecated, reason = "ring is what kube uses by default")]
    rustls::crypto::ring::default_provider().install_default().ok();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// What `work` logs on this thread.
pub fn logged(work: impl FnOnce()) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_writer(std::sync::Arc::new(file.reopen().unwrap())).finish();
    // With a lone subscriber, tracing lets the first thread that reaches a line decide if it is ever logged.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber, work);
    std::fs::read_to_string(file).unwrap()
}
