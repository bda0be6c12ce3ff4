//! What is wrong now, and what was.

use maud::{Markup, html};

use super::{
    Asked,
    frame::frame,
    outages,
    parts::{self, address, chip, count},
};
use crate::{
    lifecycle::State,
    query::{Criteria, ProblemKind, Query},
};

const PROBLEMS: usize = 20;

pub(super) fn page(query: &Query, asked: &Asked) -> Markup {
    let (criteria, now) = (&asked.criteria, query.sources.now());
    let (overview, base) = (query.overview(criteria), criteria.place());
    let causes = Vec::from_iter(overview.problems.iter().filter(|problem| problem.kind <= ProblemKind::Wait));
    let (held, all) =
        (causes.iter().map(|problem| problem.size).sum::<u64>(), count(overview.total, "resource"));
    let headline = match causes.len() as u64 {
        _ if overview.total == 0 => "There are no resources here".into(),
        0 if criteria.class.is_some() => "Nothing fails with that class".into(),
        0 if overview.problems.is_empty() => format!("Ready: {all}"),
        0 => format!("Of {all}, none fails or lacks anything"),
        1 => format!("1 cause holds up {held} of {all}"),
        causes => format!("{causes} causes hold up {held} of {all}"),
    };
    let (problems, next) = criteria.clone().limit(PROBLEMS).numbered_page(Vec::from_iter(&overview.problems));
    frame(
        &headline,
        None,
        &html! {
            h1 { (headline) }
            nav aria-label="Resources by state" { ul.row.chips {
                @for (state, number) in overview.states.iter().rev().filter(|(state, _)| **state != State::Ready).chain(overview.states.get_key_value(&State::Ready)) {
                    (chip(&state.to_string(), &state.to_string(), *number as usize, &base.clone().state(*state), false))
                }
                (chip("Pause", "Paused", overview.paused as usize, &Criteria { paused: Some(true), ..base.clone() }, false))
                (chip("Deletion", "Deleting", overview.deleting as usize, &Criteria { deleting: Some(true), ..base.clone() }, false))
            } }
            @for problem in problems { (parts::problem(problem, &base, now, true)) }
            @if let Some(next) = next { p { a href=(address(&criteria.clone().after(next))) { "More causes" } } }
            (outages::section(query, asked))
        },
    )
}
