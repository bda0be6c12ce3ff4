//! The page: rendered on the server, with no outside asset. maud escapes all text. Its one script only
//! keeps it fresh.
//!
//! Start with `render` below. `asked` reads a query string and chooses one of four views: `front`, `list`,
//! `resource` or `outages`. The view asks `query`, builds its body from `parts`, and puts `frame` around it.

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

/// The view that was asked for. None for a resource or an outage that is not known.
pub(super) fn render(query: &Query, asked: &Asked) -> Result<Option<Markup>, StoreError> {
    match &asked.view {
        View::Front | View::Script => Ok(Some(front::page(query, asked))),
        View::List => Ok(Some(list::page(query, &asked.criteria))),
        View::Resource(uid) => resource::page(query, uid, asked),
        View::Outage(id, at) => outages::page(query, id, *at, asked),
    }
}
