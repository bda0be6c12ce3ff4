//! The page: rendered on the server, with no outside asset. maud escapes all text. Its one script only
//! keeps it fresh.

mod asked;
mod frame;
mod front;
mod graph;
mod list;
mod outages;
mod parts;
mod resource;

pub(super) use asked::Asked;
use asked::View;
pub(super) use frame::{SCRIPT, refusal};
use maud::Markup;

use crate::{query::Query, store::StoreError};

/// None for a resource or an outage that is not known.
pub(super) fn render(query: &Query, asked: &Asked) -> Result<Option<Markup>, StoreError> {
    match &asked.view {
        View::Front | View::Script => Ok(Some(front::page(query, asked))),
        View::List => Ok(Some(list::page(query, &asked.criteria))),
        View::Resource(uid) => resource::page(query, uid, asked),
        View::Outage(id, at) => outages::page(query, id, *at, asked),
    }
}
