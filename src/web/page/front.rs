//! The front page: what is wrong now, what waits for a person, and what has happened.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Asked,
    cards::{self, Ending},
    frame::Shown,
    pager::Pager,
    parts::{self, BRIEF, address, chip, count},
    past,
};
use crate::{
    lifecycle::State,
    query::{Criteria, Overview, Problem, ProblemKind, Query},
    text::cut_middle,
};

/// How many failures and waits get a card. The others get a line, so that they do not bury what follows.
const CARDS: usize = 5;
/// How many of those lines are on one page.
const LINES: usize = 50;

/// Whether a problem is a reason of its own for something not to be Ready. Work under way is none.
fn keeps_from_ready(problem: &Problem) -> bool {
    problem.kind != ProblemKind::Work && problem.size > problem.ready
}

fn headline(overview: &Overview, criteria: &Criteria) -> String {
    if criteria.class.is_some() {
        let concerned: u64 = overview.problems.iter().map(|problem| problem.size).sum();
        return format!(
            "{} of {} fail or wait behind a failure",
            concerned,
            count(overview.total, "resource")
        );
    }
    let all = count(overview.total, "resource");
    let causes = overview.problems.iter().filter(|problem| keeps_from_ready(problem)).count() as u64;
    let mut headline = match overview.not_ready() {
        _ if overview.total == 0 => return "There are no resources here".into(),
        0 => format!("Ready: {all}"),
        not_ready if causes == 0 => format!("Not Ready: {not_ready} of {all}"),
        not_ready => format!("Not Ready: {not_ready} of {all}, for {}", count(causes, "cause")),
    };
    if overview.failing_checks > 0 {
        headline += &format!(". Ready with a failing check: {}", overview.failing_checks);
    }
    headline
}

/// The filter in words, such as `kind network, namespace shop`. It is empty if there is none.
fn filter_in_words(criteria: &Criteria) -> String {
    let class = criteria.class.map(|class| class.to_string());
    let parts = [("kind", &criteria.kind), ("namespace", &criteria.namespace), ("class", &class)];
    let set = parts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name} {}", cut_middle(value.as_ref()?, 80))));
    Vec::from_iter(set).join(", ")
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

/// A link to this page for each kind, where there are several.
fn kind_chips(overview: &Overview, criteria: &Criteria) -> Markup {
    let of_kind = |kind: Option<&String>| Criteria { kind: kind.cloned(), after: None, ..criteria.clone() };
    let is_chosen =
        |kind: &String| criteria.kind.as_ref().is_some_and(|chosen| chosen.eq_ignore_ascii_case(kind));
    let total: u64 = overview.kinds.values().sum();
    html! {
        @if overview.kinds.len() > 1 {
            nav #kinds aria-label="Kinds" { ul.row.chips {
                (chip("", "All kinds", total as usize, &of_kind(None), criteria.kind.is_none()))
                @for (kind, number) in &overview.kinds { (chip("", kind, *number as usize, &of_kind(Some(kind)), is_chosen(kind))) }
            } }
        }
    }
}

/// A line for each of the causes that have no card, folded away.
fn smaller_causes(problems: &[&Problem], criteria: &Criteria, now: Timestamp) -> Markup {
    let pager = Pager::new(problems.len(), criteria.after_place(), LINES);
    let resources = problems.iter().map(|problem| problem.size).sum();
    html! {
        @if !problems.is_empty() {
            details.card #smaller open[criteria.after.is_some()] {
                summary { (count(problems.len() as u64, "smaller cause")) ", with " (count(resources, "resource")) }
                table {
                    (parts::table_head(&["Cause", "Concerns"]))
                    tbody {
                        @for problem in pager.of(problems) {
                            tr {
                                td {
                                    (cards::title(problem, &criteria.place()))
                                    @if let Some(cause) = &problem.cause { p.soft { (cut_middle(&cause.message, BRIEF / 2)) } }
                                }
                                td { (cards::extent(problem, now)) }
                            }
                        }
                    }
                }
                (pager.links(["Larger causes", "More causes"], |start| address(&criteria.clone().after(start.to_string())) + "#smaller"))
            }
        }
    }
}

fn orphans(query: &Query, base: &Criteria) -> Markup {
    // With no `since`, only the store is asked, and that cannot fail.
    let Ok(found) = query.orphans(base) else { return html! {} };
    cards::orphans(&found.items, found.next.is_some(), query.sources.now())
}

pub(super) fn page(query: &Query, asked: &Asked) -> Shown {
    let criteria = &asked.criteria;
    let now = query.sources.now();
    let overview = query.overview(criteria);
    let base = criteria.place();
    let headline = headline(&overview, criteria);
    let filter = filter_in_words(criteria);
    // There can be any number of failures and waits, and only a few problems of the other kinds.
    let (causes, others): (Vec<_>, Vec<_>) =
        overview.problems.iter().partition(|problem| problem.kind <= ProblemKind::Wait);
    let (largest, smaller) = causes.split_at(causes.len().min(CARDS));
    let body = html! {
        h1 { (headline) @if !filter.is_empty() { " " span.filter { "(only " (filter) ")" } } }
        div.row.ends {
            (state_chips(&overview, &base))
            nav aria-label="On this page" { ul.row {
                @if !filter.is_empty() { li { a href="?" { "Show everything" } } }
                li { a href="#outages" { "Outages" } }
                li { a href="#actions" { "Actions" } }
            } }
        }
        (kind_chips(&overview, criteria))
        @for release in &overview.releases { (cards::release(release, now)) }
        @for problem in largest { (cards::problem(problem, &base, now, Ending::Sample)) }
        (smaller_causes(smaller, criteria, now))
        @for problem in others { (cards::problem(problem, &base, now, Ending::Sample)) }
        (orphans(query, &base))
        (past::sections(query, asked))
    };
    let title = if filter.is_empty() { headline } else { format!("{headline} (only {filter})") };
    Shown { title, body }
}
