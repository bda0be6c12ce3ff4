//! The small things that every view is made of.

use jiff::Timestamp;
use maud::{Markup, html};

use crate::{
    lifecycle::{Cause, Closure, Lifecycle, State, time::elapsed},
    query::{Coverage, Criteria, NextStep, Problem, ProblemKind},
    store::ResourceId,
    text::cut,
};

/// How much of a message a list shows. The resource's own view has all of it.
pub(super) const BRIEF: usize = 300;
/// How many of its resources a problem's card names.
const SAMPLE: usize = 3;

/// The relative URL of the view with these parameters.
pub(super) fn address(parameters: &impl serde::Serialize) -> String {
    format!("?{}", serde_urlencoded::to_string(parameters).unwrap_or_default())
}

pub(super) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

/// The time between the two, in at most two units, such as `5m` or `2h 5m`.
pub(super) fn length(from: Timestamp, to: Timestamp) -> String {
    match elapsed(from, to).as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// `1 resource` or `2 resources`.
pub(super) fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn badge(state: State) -> Markup {
    html! { span class={ "state " (state) } { (state) } }
}

/// A resource's state and the flags beside it, or how it has gone.
pub(super) fn badges(life: &Lifecycle) -> Markup {
    html! {
        @if let Some(closure) = life.closed {
            span.state.Deleted { (if closure == Closure::Left { "Not managed here" } else { "Deleted" }) }
        } @else {
            (badge(life.state))
            @if life.paused { " " span.state.Pause { "Paused" } }
            @if life.deleting { " " span.state.Deletion { "Deleting" } }
        }
    }
}

pub(super) fn link(id: &ResourceId) -> Markup {
    html! { a href=(address(&[("uid", &id.uid)])) { (id) } }
}

/// ` in scope NAME`, or nothing for the empty scope.
pub(super) fn in_scope(scope: &str) -> Markup {
    html! { @if !scope.is_empty() { span.soft { " in scope " (scope) } } }
}

/// The head of a table with these columns.
pub(super) fn table_head(columns: &[&str]) -> Markup {
    html! { thead { tr { @for column in columns { th scope="col" { (column) } } } } }
}

pub(super) fn cause(cause: &Cause) -> Markup {
    html! {
        p { strong { (cause.class) " " (cause.code.as_deref().unwrap_or_default()) } " " (cause.message) }
        p.soft {
            (cause.count) "× since " (time(cause.first_seen))
            @if let Some(id) = &cause.request_id { " · request " code { (id) } }
        }
    }
}

pub(super) fn next_step(step: Option<&NextStep>) -> Markup {
    html! {
        @if let Some(step) = step {
            dt { "Next step" }
            dd { (step.advice) @if let Some(command) = &step.command { " " code.command { (command) } } }
            @if let Some(runbook) = &step.runbook {
                dt { "Runbook" }
                dd { (runbook) }
            }
        }
    }
}

/// The span that an answer covers, with the notes on what is missing folded away below it.
pub(super) fn coverage(coverage: &Coverage) -> Markup {
    let text = coverage.to_string();
    let (first, rest) = text.split_once('\n').unwrap_or_default();
    html! {
        p.soft { (first) }
        @if !rest.is_empty() {
            details #gaps .soft {
                summary { "Some of this history is missing: " (count(rest.lines().count() as u64, "note")) }
                @for line in rest.lines().take(100) { p { (line) } }
            }
        }
    }
}

/// A link to the list that `to` filters, with its count. It is left out if that list is empty and is not
/// the one on show.
pub(super) fn chip(class: &str, label: &str, number: usize, to: &Criteria, is_current: bool) -> Markup {
    let class = if class.is_empty() { None } else { Some(class) };
    html! {
        @if number > 0 || is_current {
            li {
                a class=[class] href=(address(to)) aria-current=[is_current.then_some("true")] {
                    (label) " " strong { (number) }
                }
            }
        }
    }
}

/// For a problem with deletions, what the first of its resources waits for.
fn deletion_note(problem: &Problem) -> Option<String> {
    if problem.kind != ProblemKind::Deletion {
        return None;
    }
    let first = problem.resources.first()?;
    Some(format!("{}: {}", first.id, first.lifecycle.note()?))
}

/// A problem's card. `base` is the filter that the page has already, which the card's links keep.
/// `has_sample` adds a few of its resources, for a view that does not list them itself.
pub(super) fn problem(problem: &Problem, base: &Criteria, now: Timestamp, has_sample: bool) -> Markup {
    let all = Criteria { after: None, ..base.clone() }.problem(&problem.id);
    let shown = &problem.resources[..problem.resources.len().min(SAMPLE)];
    html! {
        section class={ "card " (format!("{:?}", problem.kind)) } {
            div.row.ends {
                h2 { a href=(address(&all)) { (cut(&problem.title, BRIEF)) } (in_scope(&problem.scope)) }
                span {
                    strong { (count(problem.size, "resource")) } " for " (length(problem.since, now))
                    @if problem.failing > 0 { ": " (problem.failing) " failing" }
                    @if problem.failing > 0 && problem.waiting > 0 { ", " (problem.waiting) " waiting behind" }
                }
            }
            dl {
                @if let Some(cause) = &problem.cause {
                    dt { "Root cause" }
                    dd {
                        (cut(&cause.message, 2 * BRIEF))
                        @if let Some(id) = &cause.request_id { span.soft { " request " code { (id) } } }
                    }
                }
                @if let Some(note) = deletion_note(problem) { dt { "Held" } dd { (cut(&note, BRIEF)) } }
                @for latest in &problem.latest {
                    dt { "Latest, for " (latest.resources) }
                    dd { (cut(&latest.summary, BRIEF)) }
                }
                (next_step(problem.next_step.as_ref()))
                @if has_sample {
                    dt { "Holds up" }
                    dd { ul.row {
                        @for one in shown { li { (link(&one.id)) } }
                        @if problem.size > shown.len() as u64 { li { a href=(address(&all)) { "all " (problem.size) } } }
                    } }
                } @else {
                    dt { "Since" } dd { (time(problem.since)) }
                }
            }
        }
    }
}
