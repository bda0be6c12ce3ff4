//! What is remembered of an operation: a stored format, described in `migrations/README.md`.

use std::{collections::BTreeSet, net::IpAddr};

use http::Uri;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{lifecycle::is_default, text::clean};

/// A named one has `/NAME` after it.
pub(super) const KEY: &str = "kube-rearm.io/operation";
pub(super) const DONE: &str = "kube-rearm.io/operations-done";
/// What the operation with no name goes by among those that are done.
pub(super) const UNNAMED: &str = "@";

#[derive(Serialize, Deserialize)]
pub(super) struct Handle {
    pub handle: String,
    pub since: Timestamp,
    pub generation: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub polls: Polls,
    /// The last manual retry before it began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<String>,
}

/// What a handle points to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Polls {
    /// Something that speaks of the operation, so that a poll can fail by itself.
    #[default]
    Monitor,
    /// Something that answers as the write would have: an error is the operation's.
    Result,
}

/// The operations that have succeeded, for as long as another still runs.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Done {
    pub generation: i64,
    pub names: BTreeSet<String>,
}

/// Why it must not be polled. It comes from a reply or from status, and credentials go with a poll.
pub(super) fn objection(handle: &str, hosts: &[String]) -> Option<String> {
    let is_url =
        ["http:", "https:"].iter().any(|scheme| handle.trim_start().to_lowercase().starts_with(scheme));
    if !is_url {
        return (!hosts.is_empty()).then(|| "it is no URL".into());
    }
    let url = handle.parse::<Uri>().ok();
    let Some(authority) = url.as_ref().and_then(Uri::authority) else {
        return Some("it is no valid URL".into());
    };
    let host = authority.host().to_lowercase();
    let is_link_local = match host.trim_matches(['[', ']']).parse().map(|ip: IpAddr| ip.to_canonical()) {
        Ok(IpAddr::V4(ip)) => ip.is_link_local(),
        Ok(IpAddr::V6(ip)) => ip.is_unicast_link_local(),
        Err(_) => false,
    };
    if authority.as_str().contains('@') {
        return Some("it holds a user's name".into());
    }
    let is_allowed = if hosts.is_empty() { !is_link_local } else { hosts.contains(&host) };
    (!is_allowed).then(|| format!("its host {} is not allowed", clean(&host, 256)))
}

#[cfg(test)]
mod tests {
    use super::objection;

    #[test]
    fn a_handle_is_polled_only_where_it_is_safe() {
        let own = ["cloud.test".to_owned()];
        for (handle, anywhere, confined) in [
            ("operation-7", true, false),
            ("https://Cloud.test:8443/op?sig=a%20b", true, true),
            ("https://other.test/op", true, false),
            ("https://cloud.test.other.test/op", true, false),
            ("https://cloud.test@other.test/op", false, false),
            ("https://other.test\\@cloud.test/op", false, false),
            (" HTTPS://cloud.test/op\r\nHost: x", false, false),
            ("http://169.254.0.1/op", false, false),
            ("http://[fe80::1]/op", false, false),
        ] {
            assert_eq!(
                [objection(handle, &[]).is_none(), objection(handle, &own).is_none()],
                [anywhere, confined],
                "{handle}"
            );
        }
    }
}
