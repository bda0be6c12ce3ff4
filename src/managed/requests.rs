//! The annotations by which people ask something of the managed layer.

use kube::ResourceExt;

use crate::{
    Failure,
    annotations::{ADOPT, ADOPTED, MANAGEMENT},
    lifecycle::outside::{Adopt, NOTHING, Requests},
    plan::{MAX_ID, MAX_VALUE},
    text::cut,
};

fn value<'a>(object: &'a impl ResourceExt, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(|text| text.trim()).filter(|text| !text.is_empty())
}

pub(super) fn of(object: &impl ResourceExt) -> Result<Requests, Failure> {
    let observe = match value(object, MANAGEMENT).map(str::to_lowercase).as_deref() {
        None | Some("full") => false,
        Some("observe") => true,
        Some(other) => {
            let other = cut(other, MAX_VALUE);
            let message = format!("{MANAGEMENT}: {other:?} is neither full nor observe, so nothing is done");
            return Err(Failure::invalid(message).with_code("BadManagement"));
        }
    };
    let mut requests = Requests { observe, adopt: None, nothing: None };
    let Some(id) = value(object, ADOPT) else { return Ok(requests) };
    if id.len() > MAX_ID {
        return Err(Failure::invalid(format!("{ADOPT} is over {MAX_ID} bytes")).with_code("BadAdoption"));
    }
    match id.to_lowercase().strip_prefix(NOTHING) {
        Some(code) => requests.nothing = Some(code.trim().into()),
        None => requests.adopt = Some(Adopt { id: id.into(), is_fresh: value(object, ADOPTED) != Some(id) }),
    }
    Ok(requests)
}

/// The operator's echo has outlived its request, and would make the same request look handled.
pub(super) fn has_stale_echo(object: &impl ResourceExt) -> bool {
    value(object, ADOPT).is_none() && value(object, ADOPTED).is_some()
}
