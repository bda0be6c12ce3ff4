//! One outage in full.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Asked, cards,
    frame::Shown,
    pager::Pager,
    parts::{self, address, count, length, link, time},
};
use crate::{
    query::{Affected, Criteria, Outage, Query, grouping::scoped},
    store::StoreError,
};

/// The CSS class of an outage.
pub(super) fn class(outage: &Outage) -> &'static str {
    if outage.cause.is_some() { "Failure" } else { "Wait" }
}

pub(super) fn own_address(outage: &Outage) -> String {
    address(&[("outage", scoped(&outage.id, &outage.scope)), ("at", outage.began.to_string())])
}

/// `3 failed, 2 waited`
pub(super) fn size(outage: &Outage) -> String {
    let parts =
        [(outage.failed, "failed"), (outage.waited, "waited")].into_iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(parts.map(|(number, how)| format!("{number} {how}"))).join(", ")
}

fn summary(outage: &Outage) -> Markup {
    html! {
        div class={ "card " (class(outage)) } { dl {
            dt { "Cause" } dd { (outage.summary) }
            @if !outage.scope.is_empty() { dt { "Scope" } dd { (outage.scope) } }
            dt { "Began" } dd { (time(outage.began)) }
            dt { "Ended" }
            dd {
                @if let Some(ended) = outage.ended {
                    (time(ended)) ", after " (length(outage.began, ended))
                    ": " (outage.ended_by.as_deref().unwrap_or_default())
                } @else {
                    "It goes on."
                    @if let Some(id) = &outage.problem { " " a href=(cards::list_address(id, &Criteria::new())) { "See its cause as it stands" } }
                }
            }
            (parts::next_step(outage.next_step.as_ref()))
            dt { "Resources" } dd { (size(outage)) }
            @if !outage.request_ids.is_empty() {
                dt { "Request ids" } dd { @for id in &outage.request_ids { code { (id) } " " } }
            }
        } }
    }
}

fn resources(rows: &[Affected]) -> Markup {
    html! {
        div.card { table {
            (parts::table_head(&["Resource", "Part", "From", "To"]))
            tbody {
                @for one in rows {
                    tr {
                        td { (link(&one.id)) @if one.deleted { " " span.state.Deleted { "Deleted" } } }
                        td.short { (if one.failed { "failed" } else { "waited" }) }
                        td.short data-label="from" { (time(one.began)) }
                        td.short data-label="to" { @if let Some(ended) = one.ended { (time(ended)) } @else { "now" } }
                    }
                }
            }
        } }
    }
}

/// The view of one outage: the first with this id that had not ended before `at`.
pub(super) fn page(
    query: &Query,
    id: &str,
    at: Timestamp,
    asked: &Asked,
) -> Result<Option<Shown>, StoreError> {
    // A dash and a digest of the scope may follow the fingerprint, and a query takes only the fingerprint.
    let fingerprint = id.split('-').next().unwrap_or_default();
    let found = query.all_outages(&Criteria::new().cause(fingerprint).since(at))?;
    let with_id = found.items.iter().filter(|outage| scoped(&outage.id, &outage.scope) == id);
    let Some(outage) = with_id.min_by_key(|outage| outage.began) else { return Ok(None) };

    let pager = Pager::new(outage.resources.len(), asked.criteria.after_place(), asked.criteria.page_size());
    let title = format!("Outage of {}", count(outage.resources.len() as u64, "resource"));
    let body = html! {
        h1 { (title) }
        (summary(outage))
        (resources(pager.of(&outage.resources)))
        (pager.links(["Previous page", "Next page"], |start| format!("{}&after={start}", own_address(outage))))
        (parts::coverage(&found.coverage))
    };
    Ok(Some(Shown { title, body }))
}
