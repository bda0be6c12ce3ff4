//! The annotations by which people ask something of the managed layer.

use kube::ResourceExt;

use crate::{
    Attempt, Failure, Management,
    annotations::{ADOPT, ADOPTED, ORPHAN},
    lifecycle::outside::{Adopt, NOTHING, Requests},
    plan::MAX_ID,
};

/// The value of an annotation. A blank one counts as none.
fn annotation<'a>(object: &'a impl ResourceExt, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(|text| text.trim()).filter(|text| !text.is_empty())
}

/// What people ask of the layer for this object.
pub(super) fn parse(object: &impl ResourceExt, attempt: &Attempt) -> Result<Requests, Failure> {
    let observe = attempt.management() == Management::Observe;
    let mut requests = Requests { observe, ..Requests::default() };
    let Some(id) = annotation(object, ADOPT) else {
        if !observe {
            requests.adopt = orphan_to_take_back(attempt);
        }
        return Ok(requests);
    };
    if id.len() > MAX_ID {
        return Err(Failure::invalid(format!("{ADOPT} is over {MAX_ID} bytes")).with_code("BadAdoption"));
    }
    // In the place of an id, the annotation can say that a create in doubt has made nothing.
    if let Some(code) = id.to_lowercase().strip_prefix(NOTHING) {
        requests.nothing = Some(code.trim().into());
    } else {
        let is_echoed = annotation(object, ADOPTED) == Some(id);
        requests.adopt = Some(Adopt { id: id.into(), is_fresh: !is_echoed });
    }
    Ok(requests)
}

/// The resource of the orphan whose seed the object has taken, if its id is known.
fn orphan_to_take_back(attempt: &Attempt) -> Option<Adopt> {
    let id = attempt.remembered(ORPHAN).filter(|id| !id.is_empty())?;
    // A tenant can write an orphan's record. So its id leads to the resource as that of a backup does, and
    // gives no right to it.
    Some(Adopt { id, is_fresh: false })
}

/// Whether the operator's echo has outlived its request. It would make the same request look handled, if
/// someone made that again.
pub(super) fn has_stale_echo(object: &impl ResourceExt) -> bool {
    annotation(object, ADOPT).is_none() && annotation(object, ADOPTED).is_some()
}
