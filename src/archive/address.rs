//! From a URL, and the archive's settings, to a client.

use std::{sync::Arc, time::Duration};

use object_store::{
    ClientConfigKey, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    gcp::GoogleCloudStorageBuilder,
    local::LocalFileSystem,
    path::Path,
    prefix::PrefixStore,
};
use url::Url;

use super::{ArchiveError, bucket::Client, error::describe, settings::Settings};
use crate::text::clean;

/// Checks an archive's URL, and gives it in one spelling, with no slash at its end. The store knows an archive
/// by that text, and would send everything again to another spelling.
pub(super) fn parse(text: &str) -> Result<Url, ArchiveError> {
    let refuse = |problem: &str| Err(ArchiveError::Setting(problem.into()));
    let forms = "write s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or file:///FOLDER";
    let Ok(mut url) = Url::parse(text.trim()) else { return refuse(&format!("it is no URL: {forms}")) };
    let has_login = !url.username().is_empty() || url.password().is_some();
    let has_options = url.query().is_some() || url.fragment().is_some();
    if has_login || has_options {
        // Such a URL is not shown, since it may contain a secret.
        return refuse(
            "it may name only a bucket and a path: credentials and options come from the environment",
        );
    }
    let path = Vec::from_iter(url.path().split('/').filter(|part| !part.is_empty())).join("/");
    url.set_path(&format!("/{path}"));
    let has_host = url.host_str().is_some_and(|host| !host.is_empty());
    match url.scheme() {
        "s3" | "gs" | "az" if has_host => Ok(url),
        "file" if !has_host && !path.is_empty() => Ok(url),
        "file" => refuse("a folder is named by its whole path, after three slashes: file:///FOLDER"),
        _ => refuse(&format!("{:?} is not an archive's address: {forms}", clean(text, 100))),
    }
}

fn bad_setting(error: impl std::error::Error + 'static) -> ArchiveError {
    ArchiveError::Setting(describe(&error))
}

/// The client for a URL that [`parse`] has accepted. It makes no call.
pub(super) fn connect(url: &Url) -> Result<Client, ArchiveError> {
    // rustls picks no provider by itself where it has two. If the program has installed one, that stays.
    #[allow(deprecated, reason = "ring builds without CMake")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let root = Path::from_url_path(url.path()).map_err(bad_setting)?;
    let bucket = url.host_str().unwrap_or_default();
    match url.scheme() {
        "s3" => s3(bucket, root),
        "gs" => google(bucket, root),
        "az" => azure(bucket, root),
        _ => Ok(below(LocalFileSystem::new().with_fsync(true), root)),
    }
}

/// A client whose paths are all below `root`.
fn below(objects: impl ObjectStore, root: Path) -> Client {
    Client { objects: Ok(Arc::new(PrefixStore::new(objects, root))), likely_cause: None }
}

/// Few and short retries, since a send is tried again as a whole, and a person is waiting for a read.
fn retry() -> RetryConfig {
    RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(3), ..RetryConfig::default() }
}

fn s3(bucket: &str, root: Path) -> Result<Client, ArchiveError> {
    use AmazonS3ConfigKey as Key;
    let mut builder = AmazonS3Builder::new();
    for (key, value) in Settings::from_env("AWS_").keys()? {
        builder = builder.with_config(key, value);
    }
    let endpoint = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
    // Whoever names an endpoint without TLS means it, and their container image may have no CA bundle.
    if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
        let no_bundle = Key::Client(ClientConfigKey::NoSystemCertificates);
        builder = builder.with_allow_http(true).with_config(no_bundle, "true");
    }
    let credentials = [
        Key::AccessKeyId,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
    ];
    let has_credentials = credentials.iter().any(|key| builder.get_config_value(key).is_some());
    // With none, the client asks the EC2 metadata service. Outside EC2 that only times out, which explains nothing.
    let likely_cause = (!has_credentials).then_some(
        "the environment has no AWS credentials, and no profile is read, so only an EC2 instance's role can serve. For a profile, first run `eval \"$(aws configure export-credentials --format env)\"`",
    );
    let objects = builder.with_bucket_name(bucket).with_retry(retry()).build().map_err(bad_setting)?;
    Ok(Client { likely_cause, ..below(objects, root) })
}

fn google(bucket: &str, root: Path) -> Result<Client, ArchiveError> {
    let settings = Settings::from_env("GOOGLE_");
    // Not `from_env`, which takes any program's `SERVICE_ACCOUNT` for the path of a key.
    let mut builder = GoogleCloudStorageBuilder::new();
    for (key, value) in settings.keys()? {
        builder = builder.with_config(key, value);
    }
    match builder.with_bucket_name(bucket).with_retry(retry()).build() {
        Ok(objects) => Ok(below(objects, root)),
        Err(error) if settings.has_own_credentials() => Err(bad_setting(error)),
        // The credentials are the SDK's, and may be right for it: this client cannot read an
        // `external_account` file. So the operator runs, and its events wait in the store.
        Err(error) => {
            let why = format!(
                "Google's default credentials are of no use to it, so set REARM_ARCHIVE_GOOGLE_SERVICE_ACCOUNT to a key's file: {}",
                describe(&error)
            );
            Ok(Client { objects: Err(why), likely_cause: None })
        }
    }
}

fn azure(container: &str, root: Path) -> Result<Client, ArchiveError> {
    let mut builder = MicrosoftAzureBuilder::new();
    // Azure sets this one, with no prefix, where a managed identity is to be asked for.
    if let Ok(endpoint) = std::env::var("IDENTITY_ENDPOINT") {
        builder = builder.with_msi_endpoint(endpoint);
    }
    for (key, value) in Settings::from_env("AZURE_").keys()? {
        builder = builder.with_config(key, value);
    }
    if builder.get_config_value(&AzureConfigKey::Endpoint).is_some_and(|url| url.starts_with("http://")) {
        builder = builder.with_allow_http(true);
    }
    let objects = builder.with_container_name(container).with_retry(retry()).build().map_err(bad_setting)?;
    Ok(below(objects, root))
}
