//! What people ask for by annotation.

use kube::ResourceExt;

use super::comparison::shorten;
use crate::{
    Failure,
    annotations::{ADOPT, ADOPTED, MANAGEMENT},
};

/// An Azure id can pass a kilobyte.
const MAX_ID: usize = 2048;
/// Followed by a code, so that it answers for one create and no later one.
pub(super) const NOTHING: &str = "nothing:";

pub(super) struct Wishes {
    pub observe: bool,
    pub adopt: Option<Adopt>,
    /// The code of a create that someone says has made nothing.
    pub nothing: Option<String>,
    /// The echo has outlived its request.
    pub has_stale_echo: bool,
}

pub(super) struct Adopt {
    pub id: String,
    /// No operator has acted on it yet, here or before a backup.
    pub is_fresh: bool,
}

impl Wishes {
    pub fn of(resource: &impl ResourceExt) -> Result<Self, Failure> {
        let value =
            |key| resource.annotations().get(key).map(|text| text.trim()).filter(|text| !text.is_empty());
        let observe = match value(MANAGEMENT).map(str::to_lowercase).as_deref() {
            None | Some("full") => false,
            Some("observe") => true,
            Some(other) => {
                let other = shorten(other.into());
                let message =
                    format!("{MANAGEMENT}: {other:?} is neither full nor observe, so nothing is done");
                return Err(Failure::invalid(message).with_code("BadManagement"));
            }
        };
        let adopt = value(ADOPT);
        if adopt.is_some_and(|id| id.len() > MAX_ID) {
            return Err(Failure::invalid(format!("{ADOPT} is over {MAX_ID} bytes")).with_code("BadAdoption"));
        }
        let nothing =
            adopt.and_then(|text| Some(text.to_lowercase().strip_prefix(NOTHING)?.trim().to_owned()));
        Ok(Self {
            observe,
            has_stale_echo: adopt.is_none() && value(ADOPTED).is_some(),
            adopt: adopt
                .filter(|_| nothing.is_none())
                .map(|id| Adopt { id: id.into(), is_fresh: value(ADOPTED) != Some(id) }),
            nothing,
        })
    }
}

impl Adopt {
    pub fn names(&self, id: &str) -> bool {
        self.id.eq_ignore_ascii_case(id)
    }
}
