//! The annotations by which people ask something of the managed layer.

use kube::ResourceExt;

use crate::{
    Attempt, Failure, Management,
    annotations::{ADOPT, ADOPTED, ORPHAN},
    lifecycle::outside::{Adopt, NOTHING, Requests},
    plan::MAX_ID,
};

fn value<'a>(object: &'a impl ResourceExt, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(|text| text.trim()).filter(|text| !text.is_empty())
}

pub(super) fn of(object: &impl ResourceExt, attempt: &Attempt) -> Result<Requests, Failure> {
    let mut requests =
        Requests { observe: attempt.management() == Management::Observe, ..Requests::default() };
    let Some(id) = value(object, ADOPT) else {
        // A tenant can write an orphan's record. So its id leads to the resource as that of a backup does,
        // and gives no right to it.
        let orphan = attempt.remembered(ORPHAN).filter(|id| !id.is_empty() && !requests.observe);
        requests.adopt = orphan.map(|id| Adopt { id, is_fresh: false });
        return Ok(requests);
    };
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
