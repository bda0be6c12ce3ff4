//! The environment variables that set up the bucket's client.
//!
//! The operator's own SDK reads the provider's variables too. So each has a twin for the archive alone,
//! such as `REARM_ARCHIVE_AWS_ENDPOINT_URL`, which comes first.

use std::{collections::BTreeMap, str::FromStr};

use super::ArchiveError;

const OWN_PREFIX: &str = "REARM_ARCHIVE_";

/// Variables that work only together. Where the archive has one of a group, it shares none of that group:
/// its own access key must not be sent with the SDK's session token.
#[derive(PartialEq)]
enum Group {
    Credentials,
    Endpoint,
    Region,
}

fn group(name: &str) -> Option<Group> {
    let credentials = ["KEY", "TOKEN", "ROLE", "CREDENTIALS", "SERVICE_ACCOUNT", "CLIENT", "TENANT", "SAS"];
    match name {
        "AWS_ENDPOINT" | "AWS_ENDPOINT_URL" | "AWS_ENDPOINT_URL_S3" => Some(Group::Endpoint),
        "AWS_REGION" | "AWS_DEFAULT_REGION" => Some(Group::Region),
        // The pod's own token, with which the archive may take another role than the SDK does.
        "AWS_WEB_IDENTITY_TOKEN_FILE" | "AZURE_FEDERATED_TOKEN_FILE" | "AZURE_TENANT_ID" => None,
        // Server-side encryption has keys too, which are no credentials.
        _ if name.contains("SSE_") => None,
        _ => credentials.iter().any(|word| name.contains(word)).then_some(Group::Credentials),
    }
}

/// One provider's variables, by their usual names.
pub(super) struct Settings {
    /// Those that were set for the archive alone.
    own: BTreeMap<String, String>,
    /// Those that the SDK reads too, less any that `own` replaces.
    shared: BTreeMap<String, String>,
}

impl Settings {
    /// Reads the variables whose usual names begin with `provider`, such as `AWS_`. An empty one counts as not set.
    pub fn from_env(provider: &str) -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self::among(std::env::vars_os().filter_map(text), provider)
    }

    fn among(variables: impl IntoIterator<Item = (String, String)>, provider: &str) -> Self {
        let mut own = BTreeMap::new();
        let mut shared = BTreeMap::new();
        for (name, value) in variables.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
            let (into, name) = match name.strip_prefix(OWN_PREFIX) {
                Some(name) => (&mut own, name),
                None => (&mut shared, name.as_str()),
            };
            if name.starts_with(provider) {
                into.insert(name.to_owned(), value.trim().to_owned());
            }
        }
        let is_replaced = |name: &String| {
            let its_group = group(name);
            own.contains_key(name)
                || (its_group.is_some() && own.keys().any(|other| group(other) == its_group))
        };
        shared.retain(|name, _| !is_replaced(name));
        Self { own, shared }
    }

    pub fn has_own_credentials(&self) -> bool {
        self.own.keys().any(|name| group(name) == Some(Group::Credentials))
    }

    /// The settings as the client's builder takes them, with the archive's own last, so that those win.
    ///
    /// A shared one that the builder does not know is the SDK's, and is passed over. One of its own is a mistake.
    pub fn keys<Key: FromStr>(&self) -> Result<Vec<(Key, &str)>, ArchiveError> {
        let key = |name: &String| name.to_ascii_lowercase().parse::<Key>().ok();
        let shared = self.shared.iter().filter_map(|(name, value)| Some((key(name)?, value.as_str())));
        let mut all = Vec::from_iter(shared);
        for (name, value) in &self.own {
            let unknown =
                || ArchiveError::Setting(format!("{OWN_PREFIX}{name} is no setting of the archive's client"));
            all.push((key(name).ok_or_else(unknown)?, value));
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use object_store::aws::AmazonS3ConfigKey;

    use super::*;

    fn values(variables: &[(&str, &str)]) -> Result<String, ArchiveError> {
        let settings = Settings::among(
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())),
            "AWS_",
        );
        Ok(Vec::from_iter(settings.keys::<AmazonS3ConfigKey>()?.into_iter().map(|(_, value)| value))
            .join(" "))
    }

    #[test]
    fn its_own_come_first_and_replace_all_that_belongs_with_them() {
        let shared = [
            ("AWS_ACCESS_KEY_ID", "sdk-key"),
            ("AWS_ENDPOINT_URL_S3", "sdk-url"),
            ("AWS_PROFILE", "sdk-profile"),
            ("AWS_REGION", "region"),
            ("AWS_SESSION_TOKEN", "sdk-token"),
            ("REARM_ARCHIVE_AWS_REGION", " "),
        ];
        assert_eq!(values(&shared).unwrap(), "sdk-key sdk-url region sdk-token");
        let own = [("REARM_ARCHIVE_AWS_ACCESS_KEY_ID", "key\n"), ("REARM_ARCHIVE_AWS_ENDPOINT_URL", "url")];
        assert_eq!(values(&[&shared[..], &own].concat()).unwrap(), "region key url");
        let role = [
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "file"),
            ("AWS_ROLE_ARN", "sdk"),
            ("REARM_ARCHIVE_AWS_ROLE_ARN", "own"),
        ];
        assert_eq!(values(&role).unwrap(), "file own");
        assert!(values(&[("REARM_ARCHIVE_AWS_REGOIN", "a")]).unwrap_err().to_string().contains("REGOIN"));
    }
}
