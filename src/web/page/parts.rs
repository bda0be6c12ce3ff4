//! The small things that every view is made of.

use jiff::Timestamp;
use maud::{Markup, html};

use crate::{
    lifecycle::{Cause, Closure, Lifecycle, time::elapsed},
    query::{Coverage, Criteria, NextStep},
    store::ResourceId,
};

/// How much of a message a list shows. The resource's own view has all of it.
pub(super) const BRIEF: usize = 300;

/// The relative URL of the view with these parameters.
pub(super) fn address(parameters: &impl serde::Serialize) -> String {
    format!("?{}", serde_urlencoded::to_string(parameters).unwrap_or_default())
}

/// [`address`], with one parameter that is no criterion.
pub(super) fn address_with(criteria: &Criteria, key: &str, value: impl ToString) -> String {
    let own = address(&[(key, value.to_string())]);
    match &address(criteria)[1..] {
        "" => own,
        others => format!("{own}&{others}"),
    }
}

/// A heading that links lead to. It takes the focus then, so that a refresh can give the keyboard its place back.
pub(super) fn heading(id: &str, text: &str) -> Markup {
    html! { h2 id=(id) tabindex="-1" { (text) } }
}

pub(super) fn command(line: &str) -> Markup {
    html! { code.command { (line) } }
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

pub(super) fn badge(state: impl std::fmt::Display) -> Markup {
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
            dd { (step.advice) @for line in step.command.iter().chain(&step.more_commands) { " " (command(line)) } }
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
