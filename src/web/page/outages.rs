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
    query::{Criteria, Outage, Query, grouping::scoped},
    store::StoreError,
    text::cut,
};

const OUTAGES: usize = 20;
const SPANS: [(&str, u32); 5] = [("1h", 1), ("8h", 8), ("24h", 24), ("7d", 7 * 24), ("30d", 30 * 24)];

fn class(outage: &Outage) -> &'static str {
    if outage.cause.is_some() { "Failure" } else { "Wait" }
}

fn own_address(outage: &Outage) -> String {
    address(&[("outage", scoped(&outage.id, &outage.scope)), ("at", outage.began.to_string())])
}

fn size(outage: &Outage) -> String {
    let parts =
        [(outage.failed, "failed"), (outage.waited, "waited")].into_iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(parts.map(|(number, how)| format!("{number} {how}"))).join(", ")
}

fn row(outage: &Outage, since: Timestamp, until: Timestamp) -> Markup {
    let percent = |at: Timestamp| {
        100.0 * (elapsed(since, at).as_secs_f64() / elapsed(since, until).as_secs_f64().max(1.0)).min(1.0)
    };
    let (end, left) = (outage.ended.unwrap_or(until), percent(outage.began));
    html! {
        div.outage {
            p.row.ends {
                span { a href=(own_address(outage)) { (cut(&outage.summary, BRIEF / 3)) } @if !outage.scope.is_empty() { span.soft { " in scope " (outage.scope) } } }
                span.soft {
                    (size(outage)) " · from " (outage.began.strftime("%m-%d %H:%M")) " · "
                    @if outage.ended.is_some() { "over after " } @else { strong { "goes on" } " after " }
                    (length(outage.began, end))
                }
            }
            div.track { span class=(class(outage)) style=(format!("left:min({left:.1}%,100% - 5px);width:{:.1}%", (percent(end) - left).max(0.0))) {} }
        }
    }
}

pub(super) fn section(query: &Query, asked: &Asked) -> Markup {
    let (base, last) = (asked.criteria.place(), asked.last.unwrap_or(DAY));
    let until = asked.criteria.until.unwrap_or(query.sources.now());
    let since = asked.criteria.since.unwrap_or(until.checked_sub(last).unwrap_or(Timestamp::MIN));
    let criteria = Criteria { after: asked.older.clone(), class: asked.criteria.class, ..base.clone() }
        .since(since)
        .until(until)
        .limit(OUTAGES);
    let with = |from: &Criteria, more: &[(&str, String)]| {
        format!("{}&{}#outages", address(from), &address(&more)[1..])
    };
    let span = |span: Duration| ("last", Period::every(span).to_string());
    html! {
        div.row.ends {
            h2 #outages { "Outages" }
            nav aria-label="Span of time" { ul.row.chips {
                @for (label, hours) in SPANS {
                    @let is_current = HOUR * hours == last && asked.criteria.since.is_none();
                    li { a href=(with(&base, &[span(HOUR * hours)])) aria-current=[is_current.then_some("true")] { (label) } }
                }
            } }
        }
        div.card {
            @match query.outages(&criteria) {
                Err(error) => p { "They cannot be read: " (error) },
                Ok(found) => {
                    // The axis begins where history does.
                    @let since = found.coverage.since.unwrap_or(since);
                    @if found.items.is_empty() { p { (found.coverage.none("outages")) } } @else {
                        @for outage in &found.items { (row(outage, since, until)) }
                        p.row.ends.soft.ticks {
                            @for quarter in 0..=4 {
                                span { (since.checked_add(elapsed(since, until) / 4 * quarter).unwrap_or(until).strftime("%m-%d %H:%M")) @if quarter == 4 { " UTC" } }
                            }
                        }
                    }
                    @if let Some(next) = found.next { p { a href=(with(&asked.criteria, &[span(last), ("older", next)])) { "Older outages" } } }
                    (parts::coverage(&found.coverage))
                }
            }
        }
    }
}

pub(super) fn page(
    query: &Query,
    id: &str,
    at: Timestamp,
    asked: &Asked,
) -> Result<Option<Markup>, StoreError> {
    let fingerprint = id.split('-').next().unwrap_or_default();
    let found = query.outages(&Criteria::new().cause(fingerprint).since(at).limit(usize::MAX))?;
    let Some(outage) = found
        .items
        .iter()
        .filter(|outage| scoped(&outage.id, &outage.scope) == id)
        .min_by_key(|outage| outage.began)
    else {
        return Ok(None);
    };
    let (rows, next) = asked.criteria.numbered_page(Vec::from_iter(&outage.resources));
    let title = format!("Outage of {}", count(outage.resources.len() as u64, "resource"));
    Ok(Some(frame(
        &title,
        None,
        &html! {
            h1 { (title) }
            div class={ "card " (class(outage)) } { dl {
                dt { "Cause" } dd { (outage.summary) }
                @if !outage.scope.is_empty() { dt { "Scope" } dd { (outage.scope) } }
                dt { "Began" } dd { (time(outage.began)) }
                dt { "Ended" }
                dd {
                    @if let Some(ended) = outage.ended {
                        (time(ended)) ", after " (length(outage.began, ended)) ": " (outage.ended_by.as_deref().unwrap_or_default())
                    } @else { "It goes on." }
                }
                dt { "Resources" } dd { (size(outage)) }
                @if !outage.request_ids.is_empty() { dt { "Request ids" } dd { @for id in &outage.request_ids { code { (id) } " " } } }
            } }
            div.card { table {
                thead { tr { @for heading in ["Resource", "Part", "From", "To"] { th scope="col" { (heading) } } } }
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
            @if let Some(next) = next { p { a href={ (own_address(outage)) "&after=" (next) } { "Next page" } } }
            (parts::coverage(&found.coverage))
        },
    )))
}
