//! The cards that say what is wrong now, or waits for a person.

use jiff::Timestamp;
use maud::{Markup, html};

use super::parts::{self, BRIEF, address, count, in_scope, length, link, time};
use crate::{
    query::{Criteria, Orphan, Problem, Release},
    text::cut_middle,
};

/// How many of its resources a card names.
const SAMPLE: usize = 3;

/// What a problem's card ends with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// A few of its resources.
    Sample,
    /// When it began, for a view that lists the resources itself.
    Since,
}

/// The address of the list of a problem's resources. `base` is the filter that the page has already.
pub(super) fn list_address(problem: &str, base: &Criteria) -> String {
    address(&base.clone().problem(problem))
}

/// Such as `21 resources for 1h 13m: 12 failing, 9 waiting behind`.
pub(super) fn extent(problem: &Problem, now: Timestamp) -> Markup {
    let breakdown = problem.breakdown();
    html! {
        strong { (count(problem.size, "resource")) } " for " (length(problem.since, now))
        @if !breakdown.is_empty() { ": " (breakdown) }
    }
}

pub(super) fn title(problem: &Problem, base: &Criteria) -> Markup {
    html! { a href=(list_address(&problem.id, base)) { (cut_middle(&problem.title, BRIEF)) } (in_scope(&problem.scope)) }
}

pub(super) fn problem(problem: &Problem, base: &Criteria, now: Timestamp, ending: Ending) -> Markup {
    let sample = &problem.resources[..problem.resources.len().min(SAMPLE)];
    html! {
        section class={ "card " (format!("{:?}", problem.kind)) } {
            div.row.ends { h2 { (title(problem, base)) } span { (extent(problem, now)) } }
            dl {
                @if let Some(cause) = &problem.cause {
                    dt { (problem.cause_label()) }
                    dd {
                        (cut_middle(&cause.message, 2 * BRIEF))
                        @if let Some(id) = &cause.request_id { span.soft { " request " code { (id) } } }
                    }
                }
                @for (label, text) in problem.details() { dt { (label) } dd { (cut_middle(&text, BRIEF)) } }
                (parts::next_step(problem.next_step.as_ref()))
                @if ending == Ending::Sample {
                    dt { "Resources" }
                    dd { ul.row {
                        @for one in sample { li { (link(&one.id)) } }
                        @if problem.size > sample.len() as u64 {
                            li { a href=(list_address(&problem.id, base)) { "all " (problem.size) } }
                        }
                    } }
                } @else {
                    dt { "Since" } dd { (time(problem.since)) }
                }
            }
        }
    }
}

pub(super) fn release(release: &Release, now: Timestamp) -> Markup {
    html! {
        section class={ "card " (if release.stopped { "Failure" } else { "Work" }) } {
            div.row.ends {
                h2 { "A release for " (release.kind) @if release.stopped { " has stopped" } }
                span { strong { (release) } ", after " (length(release.began, now)) }
            }
            dl {
                @if let Some(cause) = &release.cause { dt { "Cause" } dd { (cut_middle(cause, 2 * BRIEF)) } }
                (parts::next_step(release.next_step.as_ref()))
                dt { "Changes" } dd { (parts::command("kubectl rearm plan -A")) }
            }
        }
    }
}

/// The newest of `orphans`. `has_more` says that those are only the first page.
pub(super) fn orphans(orphans: &[Orphan], has_more: bool, now: Timestamp) -> Markup {
    html! {
        @if !orphans.is_empty() {
            section.card.Deletion #orphans {
                div.row.ends {
                    h2 { "Orphans" }
                    span { strong { @if has_more { "over " } (count(orphans.len() as u64, "resource")) } " with no object" }
                }
                dl {
                    dt { "Newest" }
                    dd {
                        @for orphan in orphans.iter().take(SAMPLE) {
                            p {
                                (link(&orphan.object)) ", " (orphan.how) " " (length(orphan.since, now)) " ago"
                                @if let Some(id) = &orphan.id { ": " code { (cut_middle(id, BRIEF)) } }
                            }
                        }
                    }
                    dt { "Next step" }
                    dd { "Take each back, or delete it in the cloud. To see them all, and how: " (parts::command("kubectl rearm orphans -A")) }
                }
            }
        }
    }
}
