//! The resources of a cause, a search or a filter.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    actions,
    cards::{self, Ending},
    frame::Shown,
    pager::Pager,
    parts::{self, BRIEF, address, badges, chip, count, length, link, time},
};
use crate::{
    lifecycle::{Lifecycle, State},
    query::{Criteria, Query, Resource},
    text::cut_middle,
};

/// How many problems' cards are shown, where the id that was asked for is the start of several.
const PROBLEMS: usize = 5;

/// Whether the two agree in all that a chip can set.
fn is_same_filter(a: &Criteria, b: &Criteria) -> bool {
    a.state == b.state && a.failing == b.failing && a.paused == b.paused && a.deleting == b.deleting
}

/// The chips above the list. Each narrows `whole`, whose resources are `all`, so its count is the number
/// of rows that it leads to.
fn filters(whole: &Criteria, all: &[Resource], chosen: &Criteria) -> Markup {
    let one = |class: &str, label: &str, narrow: Criteria| {
        let number = all.iter().filter(|one| narrow.keeps_resource(&one.id, &one.lifecycle)).count();
        // `deleted` is always in the link, because a link with no filter would lead to the front page.
        let to = Criteria { deleted: narrow.deleted.or(Some(false)), ..narrow.clone() };
        chip(class, label, number, &to, is_same_filter(&narrow, chosen))
    };
    // A deleted resource keeps its last state, and is counted only under "All".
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

/// The last cell of a row: how the resource has gone, why it fails, or what it waits for.
fn why(life: &Lifecycle) -> Markup {
    html! {
        @if let Some(closure) = life.closed { (closure) ", at " (time(life.updated_at)) }
        @else if let Some(root) = life.root_cause() {
            @if life.waiting_for.is_some() { p { (cut_middle(life.note().unwrap_or_default(), BRIEF / 2)) } }
            (cut_middle(&root.to_string(), BRIEF / 2))
            @if let Some(latest) = life.latest_failure().filter(|latest| !latest.repeats(root)) {
                p.soft { "Latest: " (cut_middle(&latest.to_string(), BRIEF / 2)) }
            }
        } @else { (cut_middle(life.note().unwrap_or_default(), BRIEF / 2)) }
    }
}

/// When the resource came to be as its badges show it.
fn since(life: &Lifecycle) -> Timestamp {
    if life.closed.is_some() {
        return life.updated_at;
    }
    match life.recent.paused_since {
        Some(paused) if life.is_at_rest() => paused,
        _ => life.trouble_since(),
    }
}

fn table(rows: &[Resource], now: Timestamp) -> Markup {
    html! {
        table {
            (parts::table_head(&["Resource", "State", "For", "Why"]))
            tbody {
                @for Resource { id, lifecycle: life } in rows {
                    tr {
                        td { (link(id)) }
                        td.short { (badges(life)) }
                        td.short data-label="for" { (length(since(life), now)) }
                        td { (why(life)) }
                    }
                }
            }
        }
    }
}

pub(super) fn page(query: &Query, criteria: &Criteria) -> Shown {
    // The chips count what each would show, so the query leaves out what they set.
    let whole = Criteria {
        state: None,
        failing: None,
        paused: None,
        deleting: None,
        after: None,
        ..criteria.clone()
    };
    let (mut all, mut skipped) = query.select(&whole);
    if all.is_empty()
        && let Some(name) = &criteria.search
    {
        // The archive is asked only by whole name, so the text is tried as one.
        (all, skipped) = query.select(&Criteria { search: None, ..whole.clone() }.name(name.to_lowercase()));
    }
    let mut rows =
        Vec::from_iter(all.iter().filter(|one| criteria.keeps_resource(&one.id, &one.lifecycle)).cloned());
    rows.sort_by(|a, b| a.urgency().cmp(&b.urgency()));

    let now = query.sources.now();
    let found = count(rows.len() as u64, "resource");
    let title = match criteria.search.as_ref().or(criteria.name.as_ref()) {
        Some(text) => format!("{found} for “{}”", cut_middle(text, 80)),
        None => found,
    };
    let problems = criteria.problem.as_ref().map(|id| query.overview(criteria).with_id(id));
    let pager = Pager::new(rows.len(), criteria.after_place(), criteria.page_size());
    let body = html! {
        h1 { (title) }
        @for problem in problems.iter().flatten().take(PROBLEMS) {
            (cards::problem(problem, &criteria.place(), now, Ending::Since))
        }
        (filters(&whole, &all, criteria))
        div.card {
            @if problems.is_some_and(|all| all.is_empty()) {
                "That cause holds up nothing now. " a href="?#outages" { "See past outages" }
            } @else if rows.is_empty() {
                "None match."
            } @else {
                (table(pager.of(&rows), now))
            }
        }
        @for why in skipped { p.soft { "Skipped " (why) } }
        (pager.links(["Previous page", "Next page"], |start| address(&criteria.clone().after(start.to_string()))))
        @if let Some(text) = &criteria.search {
            p { a href=(actions::own_address(&Criteria::new().search(text))) { "Actions that mention it" } }
        }
    };
    Shown { title, body }
}
