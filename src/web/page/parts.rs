//! The small things that every view is made of.

use jiff::Timestamp;
use maud::{Markup, html};

use crate::{
    lifecycle::{Cause, Lifecycle, State, time::elapsed},
    query::{Coverage, Criteria, NextStep, Problem, ProblemKind, Resource},
    store::ResourceId,
    text::cut,
};

/// How much of a message a list shows. The resource's own view has all of it.
pub(super) const BRIEF: usize = 300;

pub(super) fn address(parameters: &impl serde::Serialize) -> String {
    format!("?{}", serde_urlencoded::to_string(parameters).unwrap_or_default())
}

pub(super) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

/// In its two largest units.
pub(super) fn length(from: Timestamp, to: Timestamp) -> String {
    match elapsed(from, to).as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub(super) fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn badge(state: State) -> Markup {
    html! { span class={ "state " (state) } { (state) } }
}

/// Its state, and the flags beside it.
pub(super) fn badges(life: &Lifecycle) -> Markup {
    html! {
        @if let Some(closure) = life.closed {
            span.state.Deleted { (if closure == crate::lifecycle::Closure::Left { "Not managed here" } else { "Deleted" }) }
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

/// One filter with its count.
pub(super) fn chip(class: &str, label: &str, number: usize, to: &Criteria, is_current: bool) -> Markup {
    html! {
        @if number > 0 || is_current {
            li { a class=[Some(class).filter(|class| !class.is_empty())] href=(address(to)) aria-current=[is_current.then_some("true")] { (label) " " strong { (number) } } }
        }
    }
}

/// `base` is the filter that the page has already.
pub(super) fn problem(problem: &Problem, base: &Criteria, now: Timestamp, has_sample: bool) -> Markup {
    let all = Criteria { after: None, ..base.clone() }.problem(&problem.id);
    let shown = &problem.resources[..problem.resources.len().min(3)];
    let note = |first: &Resource| {
        first
            .lifecycle
            .note()
            .filter(|_| problem.kind == ProblemKind::Deletion)
            .map(|note| format!("{}: {note}", first.id))
    };
    html! {
        section class={ "card " (format!("{:?}", problem.kind)) } {
            div.row.ends {
                h2 { a href=(address(&all)) { (cut(&problem.title, BRIEF)) } @if !problem.scope.is_empty() { span.soft { " in scope " (problem.scope) } } }
                span {
                    strong { (count(problem.size, "resource")) } " for " (length(problem.since, now))
                    @if problem.failing > 0 { ": " (problem.failing) " failing" }
                    @if problem.failing > 0 && problem.waiting > 0 { ", " (problem.waiting) " waiting behind" }
                }
            }
            dl {
                @if let Some(cause) = &problem.cause {
                    dt { "Root cause" }
                    dd { (cut(&cause.message, 2 * BRIEF)) @if let Some(id) = &cause.request_id { span.soft { " request " code { (id) } } } }
                }
                @if let Some(note) = problem.resources.first().and_then(note) { dt { "Held" } dd { (cut(&note, BRIEF)) } }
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
