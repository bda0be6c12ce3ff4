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
const STORAGE: &str = "storage.googleapis.com";

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Allowed,
    /// It may be the cloud's own, or a forgery. This says so, with what can be done.
    Unconfirmed(String),
    /// Why it is never polled.
    Refused(String),
}

/// `hosts` are those that the author has named.
pub(super) fn judge(known: &Handle, hosts: &[String]) -> Verdict {
    let handle = known.handle.as_str();
    if is_plain_name(handle) {
        return Verdict::Allowed;
    }
    let host = match host_of(handle) {
        Ok(Some(host)) => host,
        // Only the author knows what it means, so a reply is believed, and status is not.
        Ok(None) if known.from_status => {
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
    } else if !hosts.is_empty() || is_link_local(&host) {
        Verdict::Refused(format!("its host {shown} is not allowed"))
    } else if known.from_status && !is_of_big_cloud(handle) {
        Verdict::Unconfirmed(format!(
            "only status says that it is at {shown}. If that is the cloud's, the operator must name it with `KindOptions::operation_host`"
        ))
    } else {
        Verdict::Allowed
    }
}

/// Those that are polled wherever they come from are not marked.
pub(super) fn may_come_from_status(known: &Handle) -> bool {
    known.from_status || is_always_polled(&known.handle)
}

fn is_always_polled(handle: &str) -> bool {
    is_plain_name(handle) || is_of_big_cloud(handle)
}

/// The value to remember, for one that was read from status. `own` is what the object's log holds.
pub(crate) fn as_read_from_status(key: &str, value: &str, own: &BTreeMap<String, String>) -> String {
    let parse = |json: &str| serde_json::from_str::<Handle>(json).ok();
    let Some(mut theirs) = parse(value).filter(|_| is_handle_key(key)) else { return value.into() };
    // Where it makes no difference, the checkpoint stays as it is, so that a failover writes nothing.
    if is_always_polled(&theirs.handle) {
        return value.into();
    }
    let is_vouched_for = own
        .iter()
        .filter(|(key, _)| is_handle_key(key))
        .filter_map(|(_, json)| parse(json))
        .any(|own| !own.from_status && goes_to_same_server(&own.handle, &theirs.handle));
    theirs.from_status = !is_vouched_for;
    // A handle that cannot be written is none.
    serde_json::to_string(&theirs).unwrap_or_default()
}

/// A name or a path, such as `projects/p/operations/7`. Joined to a base URL, it leaves the host as it is.
fn is_plain_name(handle: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '\\' | '@');
    // Put straight after a host, a first part with a dot in any spelling would make another host of it.
    let first_part = handle.strip_prefix('/').unwrap_or(handle).split('/').next().unwrap_or_default();
    let is_word = first_part.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+:".contains(c));
    let begins_plainly = !first_part.is_empty() && (is_word || handle.starts_with('/'));
    begins_plainly && !is_url(handle) && !handle.contains("://") && !handle.contains(is_odd)
}

fn is_url(handle: &str) -> bool {
    let handle = handle.trim_start().to_lowercase();
    handle.starts_with("http:") || handle.starts_with("https:")
}

/// None for a handle that is no URL.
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

fn is_of_big_cloud(handle: &str) -> bool {
    // Cloud Storage serves what any tenant has written.
    let is_own =
        |host: String| AZURE.contains(&host.as_str()) || (host.ends_with(GOOGLE) && !host.ends_with(STORAGE));
    handle.starts_with("https://") && host_of(handle).is_ok_and(|host| host.is_some_and(is_own))
}

/// By scheme and port too, since another port of one host can be someone else's.
fn goes_to_same_server(one: &str, other: &str) -> bool {
    let server = |handle: &str| {
        let parts = handle.parse::<Uri>().ok()?.into_parts();
        parts.scheme.zip(parts.authority)
    };
    one == other || server(one).is_some_and(|own| Some(own) == server(other))
}

fn is_link_local(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse().map(|ip: IpAddr| ip.to_canonical()) {
        Ok(IpAddr::V4(ip)) => ip.is_link_local(),
        Ok(IpAddr::V6(ip)) => ip.is_unicast_link_local(),
        Err(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::handle::KEY, *};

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
