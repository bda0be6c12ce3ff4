//! Outages on a time axis, and one outage in full.

use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Asked,
    frame::frame,
    parts::{self, BRIEF, address, count, length, link, time},
};
use crate::{
    lifecycle::{
        Period,
        time::{DAY, HOUR, elapsed},
    },
    query::{Affected, Criteria, Outage, Query, grouping::scoped},
    store::StoreError,
    text::cut,
};

/// How many outages are on one page.
const OUTAGES: usize = 20;
/// The spans of time that can be chosen, each with its label and its hours.
const SPANS: [(&str, u32); 5] = [("1h", 1), ("8h", 8), ("24h", 24), ("7d", 7 * 24), ("30d", 30 * 24)];

/// The CSS class of an outage.
fn class(outage: &Outage) -> &'static str {
    if outage.cause.is_some() { "Failure" } else { "Wait" }
}

fn own_address(outage: &Outage) -> String {
    address(&[("outage", scoped(&outage.id, &outage.scope)), ("at", outage.began.to_string())])
}

/// `3 failed, 2 waited`
fn size(outage: &Outage) -> String {
    let parts =
        [(outage.failed, "failed"), (outage.waited, "waited")].into_iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(parts.map(|(number, how)| format!("{number} {how}"))).join(", ")
}

/// An outage as a line of text, and a bar on the axis from `since` to `until`.
fn row(outage: &Outage, since: Timestamp, until: Timestamp) -> Markup {
    let axis_seconds = elapsed(since, until).as_secs_f64().max(1.0);
    let percent = |at: Timestamp| 100.0 * (elapsed(since, at).as_secs_f64() / axis_seconds).min(1.0);
    let end = outage.ended.unwrap_or(until);
    let left = percent(outage.began);
    let width = (percent(end) - left).max(0.0);
    // The bar of an outage that has just begun is kept within the track.
    let style = format!("left:min({left:.1}%,100% - 5px);width:{width:.1}%");
    html! {
        div.outage {
            p.row.ends {
                span {
                    a href=(own_address(outage)) { (cut(&outage.summary, BRIEF / 3)) }
                    (parts::in_scope(&outage.scope))
                }
                span.soft {
                    (size(outage)) " · from " (outage.began.strftime("%m-%d %H:%M")) " · "
                    @if outage.ended.is_some() { "over after " } @else { strong { "goes on" } " after " }
                    (length(outage.began, end))
                }
            }
            div.track { span class=(class(outage)) style=(style) {} }
        }
    }
}

/// The labels of the axis, at each quarter of it.
fn ticks(since: Timestamp, until: Timestamp) -> Markup {
    html! {
        p.row.ends.soft.ticks {
            @for quarter in 0..=4 {
                @let at = since.checked_add(elapsed(since, until) / 4 * quarter).unwrap_or(until);
                span { (at.strftime("%m-%d %H:%M")) @if quarter == 4 { " UTC" } }
            }
        }
    }
}

/// A link to the front page's outages over the `last` span, from the cursor `older` if there is one.
fn section_address(criteria: &Criteria, last: Duration, older: Option<String>) -> String {
    let mut own = vec![("last", Period::every(last).to_string())];
    if let Some(older) = older {
        own.push(("older", older));
    }
    format!("{}&{}#outages", address(criteria), address(&own).trim_start_matches('?'))
}

/// The front page's outages.
pub(super) fn section(query: &Query, asked: &Asked) -> Markup {
    let base = asked.criteria.place();
    let last = asked.last.unwrap_or(DAY);
    let until = asked.criteria.until.unwrap_or(query.sources.now());
    let since = asked.criteria.since.unwrap_or(until.checked_sub(last).unwrap_or(Timestamp::MIN));
    let criteria = Criteria { after: asked.older.clone(), class: asked.criteria.class, ..base.clone() }
        .since(since)
        .until(until)
        .limit(OUTAGES);
    html! {
        div.row.ends {
            h2 #outages { "Outages" }
            nav aria-label="Span of time" { ul.row.chips {
                @for (label, hours) in SPANS {
                    @let is_current = HOUR * hours == last && asked.criteria.since.is_none();
                    @let to = section_address(&base, HOUR * hours, None);
                    li { a href=(to) aria-current=[is_current.then_some("true")] { (label) } }
                }
            } }
        }
        div.card {
            @match query.outages(&criteria) {
                Err(error) => p { "They cannot be read: " (error) },
                Ok(found) => {
                    // The axis begins where history does.
                    @let since = found.coverage.since.unwrap_or(since);
                    @if found.items.is_empty() {
                        p { (found.coverage.none("outages")) }
                    } @else {
                        @for outage in &found.items { (row(outage, since, until)) }
                        (ticks(since, until))
                    }
                    @if let Some(next) = found.next {
                        p { a href=(section_address(&asked.criteria, last, Some(next))) { "Older outages" } }
                    }
                    (parts::coverage(&found.coverage))
                }
            }
        }
    }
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
                } @else { "It goes on." }
            }
            dt { "Resources" } dd { (size(outage)) }
            @if !outage.request_ids.is_empty() {
                dt { "Request ids" } dd { @for id in &outage.request_ids { code { (id) } " " } }
            }
        } }
    }
}

fn resources(rows: &[&Affected]) -> Markup {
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
) -> Result<Option<Markup>, StoreError> {
    // A dash and a digest of the scope may follow the fingerprint, and a query takes only the fingerprint.
    let fingerprint = id.split('-').next().unwrap_or_default();
    let found = query.outages(&Criteria::new().cause(fingerprint).since(at).limit(usize::MAX))?;
    let with_id = found.items.iter().filter(|outage| scoped(&outage.id, &outage.scope) == id);
    let Some(outage) = with_id.min_by_key(|outage| outage.began) else { return Ok(None) };

    let (rows, next) = asked.criteria.numbered_page(Vec::from_iter(&outage.resources));
    let title = format!("Outage of {}", count(outage.resources.len() as u64, "resource"));
    let body = html! {
        h1 { (title) }
        (summary(outage))
        (resources(&rows))
        @if let Some(next) = next { p { a href={ (own_address(outage)) "&after=" (next) } { "Next page" } } }
        (parts::coverage(&found.coverage))
    };
    Ok(Some(frame(&title, None, &body)))
}
