//! From a URL, and the provider's own environment variables, to a client.

use std::{sync::Arc, time::Duration};

use object_store::{
    ClientConfigKey, ObjectStore, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder,
    local::LocalFileSystem,
    path::Path,
    prefix::PrefixStore,
};
use url::Url;

use super::{ArchiveError, error::describe};
use crate::text::clean;

/// The URL in one spelling, with no slash at its end.
pub(super) fn parse(text: &str) -> Result<Url, ArchiveError> {
    let refuse = |problem: &str| Err(ArchiveError::Setting(problem.into()));
    let forms = "write s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or file:///FOLDER";
    let Ok(mut url) = Url::parse(text.trim()) else { return refuse(&format!("it is no URL: {forms}")) };
    // Such a URL is not shown, since it may hold a secret.
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return refuse(
            "it may name only a bucket and a path: credentials and options come from the environment",
        );
    }
    let path = Vec::from_iter(url.path().split('/').filter(|part| !part.is_empty())).join("/");
    url.set_path(&format!("/{path}"));
    match (url.scheme(), url.host_str().is_some_and(|host| !host.is_empty())) {
        ("s3" | "gs" | "az", true) => Ok(url),
        ("file", false) if !path.is_empty() => Ok(url),
        ("file", _) => refuse("a folder is named by its whole path, after three slashes: file:///FOLDER"),
        _ => refuse(&format!("{:?} is not an archive's address: {forms}", clean(text, 100))),
    }
}

pub(super) fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>, ArchiveError> {
    let root = Path::from_url_path(url.path()).map_err(|error| ArchiveError::Setting(describe(&error)))?;
    let objects = provider(url).map_err(|error| ArchiveError::Setting(describe(&error)))?;
    Ok(Arc::new(PrefixStore::new(objects, root)))
}

fn provider(url: &Url) -> object_store::Result<Box<dyn ObjectStore>> {
    // One that is installed stays.
    #[allow(deprecated, reason = "ring builds without CMake")]
    rustls::crypto::ring::default_provider().install_default().ok();
    // A send is tried again as a whole, and a person is waiting for a read.
    let retry =
        RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(3), ..RetryConfig::default() };
    let bucket = url.host_str().unwrap_or_default();
    Ok(match url.scheme() {
        "s3" => {
            let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
            let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
                .iter()
                .find_map(|key| builder.get_config_value(key));
            // Whoever names such an endpoint means it, and an image for it need have no CA bundle.
            if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
                let no_bundle = AmazonS3ConfigKey::Client(ClientConfigKey::NoSystemCertificates);
                builder = builder.with_allow_http(true).with_config(no_bundle, "true");
            }
            Box::new(builder.build()?)
        }
        "gs" => Box::new(
            GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retry).build()?,
        ),
        "az" => {
            Box::new(MicrosoftAzureBuilder::from_env().with_container_name(bucket).with_retry(retry).build()?)
        }
        _ => Box::new(LocalFileSystem::new().with_fsync(true)),
    })
}
