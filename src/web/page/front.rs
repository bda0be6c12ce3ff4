//! The front page: what is wrong now, and what was.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Asked,
    frame::frame,
    outages,
    parts::{self, address, chip, count},
};
use crate::{
    lifecycle::State,
    query::{Criteria, Overview, ProblemKind, Query, Release},
    text::cut,
};

/// How many problems are on one page.
const PROBLEMS: usize = 20;

fn headline(overview: &Overview, criteria: &Criteria) -> String {
    if overview.total == 0 {
        return "There are no resources here".into();
    }
    // Approvals, deletions, pauses and work under way get cards, but are not counted as causes.
    let causes = Vec::from_iter(
        overview.problems.iter().filter(|one| matches!(one.kind, ProblemKind::Failure | ProblemKind::Wait)),
    );
    let affected: u64 = causes.iter().map(|problem| problem.size).sum();
    let all = count(overview.total, "resource");
    match causes.len() {
        0 if criteria.class.is_some() => "Nothing fails with that class".into(),
        0 if overview.problems.is_empty() => format!("Ready: {all}"),
        0 => format!("Of {all}, none fails or lacks anything"),
        1 => format!("1 cause holds up {affected} of {all}"),
        causes => format!("{causes} causes hold up {affected} of {all}"),
    }
}

/// A link to the list of each state, with Ready last, and to those that are paused or being deleted.
fn state_chips(overview: &Overview, base: &Criteria) -> Markup {
    let not_ready = overview.states.iter().rev().filter(|(state, _)| **state != State::Ready);
    let ready = overview.states.get_key_value(&State::Ready);
    let paused = Criteria { paused: Some(true), ..base.clone() };
    let deleting = Criteria { deleting: Some(true), ..base.clone() };
    // None of these lists is the one on show.
    let link =
        |class: &str, label: &str, number: u64, to: &Criteria| chip(class, label, number as usize, to, false);
    html! {
        nav aria-label="Resources by state" { ul.row.chips {
            @for (state, number) in not_ready.chain(ready) {
                (link(&state.to_string(), &state.to_string(), *number, &base.clone().state(*state)))
            }
            (link("Pause", "Paused", overview.paused, &paused))
            (link("Deletion", "Deleting", overview.deleting, &deleting))
        } }
    }
}

fn release_card(release: &Release, now: Timestamp) -> Markup {
    html! {
        section class={ "card " (if release.stopped { "Failure" } else { "Work" }) } {
            div.row.ends {
                h2 { "A release for " (release.kind) @if release.stopped { " has stopped" } }
                span { strong { (release) } ", after " (parts::length(release.began, now)) }
            }
            dl {
                @if let Some(cause) = &release.cause { dt { "Cause" } dd { (cut(cause, 2 * parts::BRIEF)) } }
                (parts::next_step(release.next_step.as_ref()))
            }
        }
    }
}

pub(super) fn page(query: &Query, asked: &Asked) -> Markup {
    let criteria = &asked.criteria;
    let now = query.sources.now();
    let overview = query.overview(criteria);
    let base = criteria.place();
    let headline = headline(&overview, criteria);
    let (problems, next) = criteria.clone().limit(PROBLEMS).numbered_page(Vec::from_iter(&overview.problems));
    let has_sample = true;
    let body = html! {
        h1 { (headline) }
        (state_chips(&overview, &base))
        @for release in &overview.releases { (release_card(release, now)) }
        @for problem in problems { (parts::problem(problem, &base, now, has_sample)) }
        @if let Some(next) = next { p { a href=(address(&criteria.clone().after(next))) { "More causes" } } }
        (outages::section(query, asked))
    };
    frame(&headline, None, &body)
}
