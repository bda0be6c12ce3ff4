//! The errors of kube.

use crate::failure::{Failure, chain::Link};

pub(super) fn convert(link: Link<'_>) -> Option<Failure> {
    let kube::Error::Api(status) = link.downcast_ref()? else { return None };
    let body = match status.reason.as_str() {
        // kube's stand-in for a reply that was no `Status`.
        "Failed to parse error data" => status.message.clone().into_bytes(),
        _ => serde_json::to_vec(status).unwrap_or_default(),
    };
    let mut failure = Failure::from_reply(super::parts::status(status.code), &http::HeaderMap::new(), body);
    failure.0.from_api_server = true;
    Some(failure)
}
