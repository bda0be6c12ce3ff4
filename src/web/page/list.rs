//! The resources of a cause, a search or a filter.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    frame::frame,
    parts::{self, BRIEF, address, badges, chip, count, length, link, time},
};
use crate::{
    lifecycle::{Lifecycle, State},
    query::{Criteria, Query, Resource},
    text::cut,
};

/// Each filter narrows the same whole, so its count is the number of rows that it leads to.
fn filters(whole: &Criteria, all: &[Resource], chosen: &Criteria) -> Markup {
    let one = |class: &str, label: &str, narrow: Criteria| {
        let number = all.iter().filter(|one| narrow.keeps_resource(&one.id, &one.lifecycle)).count();
        let key = |of: &Criteria| (of.state, of.failing, of.paused, of.deleting);
        let to = Criteria { deleted: narrow.deleted.or(Some(false)), ..narrow.clone() };
        chip(class, label, number, &to, key(&narrow) == key(chosen))
    };
    let live = || Criteria { deleted: None, ..whole.clone() };
    html! {
        nav aria-label="Filters" { ul.row.chips {
            (one("", "All", whole.clone()))
            (one("Failure", "Failing", Criteria { failing: Some(true), ..live() }))
            @for state in State::ALL { (one(&state.to_string(), &state.to_string(), live().state(state))) }
            (one("Pause", "Paused", Criteria { paused: Some(true), ..live() }))
            (one("Deletion", "Deleting", Criteria { deleting: Some(true), ..live() }))
        } }
    }
}

fn why(life: &Lifecycle) -> Markup {
    html! {
        @if let Some(closure) = life.closed { (closure) ", at " (time(life.updated_at)) }
        @else if let Some(root) = life.root_cause() {
            (cut(&root.to_string(), BRIEF / 2))
            @if let Some(latest) = life.latest_failure().filter(|latest| !latest.repeats(root)) {
                p.soft { "Latest: " (cut(&latest.to_string(), BRIEF / 2)) }
            }
        } @else { (cut(life.note().unwrap_or_default(), BRIEF / 2)) }
    }
}

fn table(rows: &[Resource], now: Timestamp) -> Markup {
    html! {
        table {
            thead { tr { @for heading in ["Resource", "State", "For", "Why"] { th scope="col" { (heading) } } } }
            tbody {
                @for Resource { id, lifecycle: life } in rows {
                    @let since = life.closed.map(|_| life.updated_at).or(life.recent.paused_since.filter(|_| life.is_at_rest()));
                    tr {
                        td { (link(id)) }
                        td.short { (badges(life)) }
                        td.short data-label="for" { (length(since.unwrap_or(life.trouble_since()), now)) }
                        td { (why(life)) }
                    }
                }
            }
        }
    }
}

pub(super) fn page(query: &Query, criteria: &Criteria) -> Markup {
    let whole = Criteria {
        state: None,
        failing: None,
        paused: None,
        deleting: None,
        after: None,
        ..criteria.clone()
    };
    let (mut all, mut skipped) = query.select(&whole);
    if let Some(name) = criteria.search.as_ref().filter(|_| all.is_empty()) {
        // The archive is asked by whole name.
        (all, skipped) = query.select(&Criteria { search: None, ..whole.clone() }.name(name.to_lowercase()));
    }
    let mut rows =
        Vec::from_iter(all.iter().filter(|one| criteria.keeps_resource(&one.id, &one.lifecycle)).cloned());
    rows.sort_by(|a, b| a.urgency().cmp(&b.urgency()));
    let (found, now) = (count(rows.len() as u64, "resource"), query.sources.now());
    let title = match criteria.search.as_ref().or(criteria.name.as_ref()) {
        Some(text) => format!("{found} for “{}”", cut(text, 80)),
        None => found,
    };
    let problems = criteria.problem.as_ref().map(|id| query.overview(criteria).with_id(id));
    let (rows, next) = criteria.numbered_page(rows);
    frame(
        &title,
        criteria.search.as_deref(),
        &html! {
            h1 { (title) }
            @for problem in problems.iter().flatten().take(5) { (parts::problem(problem, &criteria.place(), now, false)) }
            (filters(&whole, &all, criteria))
            div.card {
                @if problems.is_some_and(|all| all.is_empty()) { "That cause holds up nothing now. " a href="?#outages" { "See past outages" } }
                @else if rows.is_empty() { "None match." }
                @else { (table(&rows, now)) }
            }
            @for why in skipped { p.soft { "Skipped " (why) } }
            @if let Some(next) = next { p { a href=(address(&criteria.clone().after(next))) { "Next page" } } }
        },
    )
}
