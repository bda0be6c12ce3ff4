//! The page: rendered on the server, with no outside asset. maud escapes all text. Its one script only
//! keeps it fresh.
//!
//! Start with `render` below. `asked` reads a query string and chooses one of five views: `front`, `list`,
//! `resource`, `outage` or `actions`. The view asks `query`, and builds its body from `parts`, `cards`, `past`, a `span`
//! and a `pager`. `frame` goes around that.

mod actions;
mod asked;
mod cards;
mod frame;
mod front;
mod graph;
mod list;
mod outage;
mod pager;
mod parts;
mod past;
mod resource;
mod span;

use asked::View;
pub(super) use asked::{Asked, asks_for_script};
pub(super) use frame::{SCRIPT, refusal};
use maud::Markup;

use crate::{query::Query, store::StoreError};

/// The view that was asked for. None for a resource or an outage that is not known.
pub(super) fn render(query: &Query, asked: &Asked) -> Result<Option<Markup>, StoreError> {
    let shown = match &asked.view {
        View::Front => Some(front::page(query, asked)),
        View::List => Some(list::page(query, &asked.criteria)),
        View::Actions => Some(actions::page(query, asked)),
        View::Resource(uid) => resource::page(query, uid, asked)?,
        View::Outage(id, at) => outage::page(query, id, *at, asked)?,
    };
    Ok(shown.map(|shown| frame::around(shown, query, asked.criteria.search.as_deref())))
}
