//! Where a poll may go. Credentials go with it, and whoever may write a status can put a handle there.

use std::{collections::BTreeMap, net::IpAddr};

use http::Uri;

use super::handle::{Handle, is_handle_key};
use crate::text::clean;

/// Azure's management API, in each of its clouds. AWS has no handle that is a URL, and a tenant can
/// run a server under `amazonaws.com`.
const AZURE: [&str; 3] =
    ["management.azure.com", "management.usgovcloudapi.net", "management.chinacloudapi.cn"];
const GOOGLE: &str = ".googleapis.com";
const GOOGLE_STORAGE: &str = "storage.googleapis.com";

/// Whether a handle may be polled.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Allowed,
    /// The handle may be the cloud's own, or a forgery. The text says so, with what can be done.
    Unconfirmed(String),
    /// The handle is never polled, for this reason.
    Refused(String),
}

/// Whether a handle may be polled. `hosts` are those that the author has named. `docs/failures.md` has the
/// table.
pub(super) fn judge(stored: &Handle, hosts: &[String]) -> Verdict {
    let handle = stored.handle.as_str();
    if is_plain_name(handle) {
        return Verdict::Allowed;
    }
    let host = match host_of(handle) {
        Ok(Some(host)) => host,
        // Only the author knows what such a handle means, so a reply is believed, and status is not.
        Ok(None) if stored.from_status => {
            return Verdict::Unconfirmed(
                "only status holds its handle, which is neither a plain name nor a URL".into(),
            );
        }
        Ok(None) => return Verdict::Allowed,
        Err(why) => return Verdict::Refused(why.into()),
    };
    let shown = clean(&host, 256);
    if hosts.contains(&host) {
        Verdict::Allowed
    } else if !hosts.is_empty() || may_be_link_local(&host) {
        Verdict::Refused(format!("its host {shown} is not allowed"))
    } else if stored.from_status && !is_on_azure_or_google_api(handle) {
        Verdict::Unconfirmed(format!(
            "only status says that it is at {shown}. If that is the cloud's, the operator must name it with `KindOptions::operation_host`"
        ))
    } else {
        Verdict::Allowed
    }
}

/// Whether status may have supplied this handle. One that is trusted from anywhere is never marked
/// `from_status`, so its mark proves nothing.
pub(super) fn may_come_from_status(stored: &Handle) -> bool {
    stored.from_status || is_trusted_from_anywhere(&stored.handle)
}

/// Whether the verdict on a handle is the same from a reply and from status.
fn is_trusted_from_anywhere(handle: &str) -> bool {
    is_plain_name(handle) || is_on_azure_or_google_api(handle)
}

/// The value to remember, for a remembered value that was read from status. `logged` has the remembered
/// values of the object's own log, which only the operator can write.
///
/// A handle is marked `from_status`, unless the log shows that a reply has named its server.
pub(crate) fn as_read_from_status(key: &str, value: &str, logged: &BTreeMap<String, String>) -> String {
    let Some(mut read) = parse_handle(key, value) else { return value.into() };
    // Where it makes no difference, the checkpoint stays as it is, so that a failover writes nothing.
    if is_trusted_from_anywhere(&read.handle) {
        return value.into();
    }
    let is_vouched_for = logged
        .iter()
        .filter_map(|(key, value)| parse_handle(key, value))
        .any(|logged| !logged.from_status && goes_to_same_server(&logged.handle, &read.handle));
    read.from_status = !is_vouched_for;
    // An empty value is no handle, so one that cannot be written is never polled.
    serde_json::to_string(&read).unwrap_or_default()
}

/// A remembered value as a handle, if it is one.
fn parse_handle(key: &str, value: &str) -> Option<Handle> {
    if !is_handle_key(key) {
        return None;
    }
    serde_json::from_str(value).ok()
}

/// Whether a handle is a name or a path, such as `projects/p/operations/7`. Joined to a base URL, it leaves
/// the host as it is.
fn is_plain_name(handle: &str) -> bool {
    if is_url(handle) || handle.contains("://") {
        return false;
    }
    // URL parsers drop tabs and line breaks, read `\` as `/`, and take what is before `@` for a user's name.
    if handle.contains(|c: char| c.is_whitespace() || c.is_control() || matches!(c, '\\' | '@')) {
        return false;
    }
    if let Some(path) = handle.strip_prefix('/') {
        // A second slash would begin a host.
        return !path.is_empty() && !path.starts_with('/');
    }
    // Put straight after a host, a first part with a dot in any spelling would make another host of it.
    let first_part = handle.split('/').next().unwrap_or_default();
    !first_part.is_empty() && first_part.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+:".contains(c))
}

fn is_url(handle: &str) -> bool {
    let handle = handle.trim_start().to_lowercase();
    handle.starts_with("http:") || handle.starts_with("https:")
}

/// A URL's host in lower case, or none for a handle that is no URL. The error says why a URL is refused.
fn host_of(handle: &str) -> Result<Option<String>, &'static str> {
    if !is_url(handle) {
        return Ok(None);
    }
    let url = handle.parse::<Uri>().ok();
    let authority = url.as_ref().and_then(Uri::authority).ok_or("it is no valid URL")?;
    if authority.as_str().contains('@') {
        return Err("it holds a user's name");
    }
    Ok(Some(authority.host().to_lowercase()))
}

fn is_on_azure_or_google_api(handle: &str) -> bool {
    let Ok(Some(host)) = host_of(handle) else { return false };
    // Cloud Storage serves what any tenant has written.
    let is_google_api = host.ends_with(GOOGLE) && !host.ends_with(GOOGLE_STORAGE);
    handle.starts_with("https://") && (AZURE.contains(&host.as_str()) || is_google_api)
}

/// Whether two handles lead to one server. The scheme and the port count too, since another port of one host
/// can be someone else's.
fn goes_to_same_server(one: &str, other: &str) -> bool {
    let server = |handle: &str| {
        let parts = handle.parse::<Uri>().ok()?.into_parts();
        parts.scheme.zip(parts.authority)
    };
    one == other || server(one).is_some_and(|own| Some(own) == server(other))
}

/// Whether a host may be a link-local address, such as that of a cloud's metadata service.
fn may_be_link_local(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse().map(|ip: IpAddr| ip.to_canonical()) {
        Ok(IpAddr::V4(ip)) => ip.is_link_local(),
        Ok(IpAddr::V6(ip)) => ip.is_unicast_link_local(),
        // Clients take a host that ends in a number for an address too, in decimal, octal or hexadecimal.
        // No top-level domain begins with a digit.
        Err(_) => host
            .trim_end_matches('.')
            .rsplit('.')
            .next()
            .is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit())),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::handle::KEY, *};

    #[test]
    fn an_address_in_any_other_spelling_may_be_link_local() {
        assert!(
            ["2852039166", "0xa9fea9fe", "169.254.43518", "0251.0376.1.1."].map(may_be_link_local)
                == [true; 4]
        );
        assert!(["10.0.0.1", "1password.example", "localhost"].map(may_be_link_local) == [false; 3]);
    }

    fn stored(handle: &str, from_status: bool) -> String {
        json!({"handle": handle, "since": "2030-01-01T00:00:00Z", "generation": 1, "fromStatus": from_status})
            .to_string()
    }

    fn is_polled(json: &str, hosts: &[String]) -> bool {
        judge(&serde_json::from_str(json).unwrap(), hosts) == Verdict::Allowed
    }

    #[test]
    fn a_handle_is_polled_only_where_it_is_safe() {
        let own = ["cloud.test".to_owned()];
        // From a reply, from status, and from status with a host named.
        for (handle, expected) in [
            ("operation-7", [true, true, true]),
            ("projects/p/locations/l/operations/7", [true, true, true]),
            ("/v1/operations/7?view=full", [true, true, true]),
            ("https://management.azure.com/op", [true, true, false]),
            ("https://sqladmin.googleapis.com/op", [true, true, false]),
            ("http://management.azure.com/op", [true, false, false]),
            ("https://notgoogleapis.com/op", [true, false, false]),
            ("https://a.execute-api.us-east-1.amazonaws.com/op", [true, false, false]),
            ("https://Cloud.test:8443/op?sig=a%20b", [true, false, true]),
            ("https://cloud.test.other.test/op", [true, false, false]),
            ("//other.test/op", [true, false, false]),
            ("/\\other.test/op", [true, false, false]),
            ("@other.test/op", [true, false, false]),
            ("x.other.test/op", [true, false, false]),
            ("x%2eother%2etest/op", [true, false, false]),
            ("-_Ab9=", [true, true, true]),
            ("https://bucket.storage.googleapis.com/op", [true, false, false]),
            (".other.test/op", [true, false, false]),
            ("ht\ttps://other.test/op", [true, false, false]),
            (r#"{"url": "https://other.test"}"#, [true, false, false]),
            ("https:other.test/op", [false; 3]),
            ("https://cloud.test@other.test/op", [false; 3]),
            ("https://other.test\\@cloud.test/op", [false; 3]),
            (" HTTPS://cloud.test/op\r\nHost: x", [false; 3]),
            ("http://169.254.0.1/op", [false; 3]),
            ("http://[fe80::1]/op", [false; 3]),
        ] {
            let replied = stored(handle, false);
            let read = as_read_from_status(KEY, &replied, &BTreeMap::new());
            assert_eq!(
                [is_polled(&replied, &[]), is_polled(&read, &[]), is_polled(&read, &own)],
                expected,
                "{handle}"
            );
        }
    }

    #[test]
    fn the_log_vouches_only_for_a_server_that_a_reply_has_named() {
        for (own, from_status, is_vouched_for) in [
            ("https://cloud.test/1", false, true),
            ("https://cloud.test/1", true, false),
            ("https://cloud.test:8443/1", false, false),
            ("https://other.test/1", false, false),
        ] {
            let log = BTreeMap::from([(format!("{KEY}/first"), stored(own, from_status))]);
            let read = as_read_from_status(KEY, &stored("https://cloud.test/2", false), &log);
            assert_eq!(is_polled(&read, &[]), is_vouched_for, "{own}");
        }
    }
}
