//! The choice of how far back a view looks.

use maud::{Markup, html};

use super::Asked;
use crate::lifecycle::{
    Period,
    time::{DAY, HOUR},
};

/// The spans of time that can be chosen, each with its label and its hours.
const SPANS: [(&str, u32); 5] = [("1h", 1), ("8h", 8), ("24h", 24), ("7d", 7 * 24), ("30d", 30 * 24)];

/// The parameter that keeps the span which `asked` has, to put after others.
pub(super) fn last_parameter(asked: &Asked) -> String {
    asked.last.map(|last| format!("&last={}", Period::every(last))).unwrap_or_default()
}

/// A link to each span of time. `address` is given the value of `last`.
pub(super) fn span_chips(asked: &Asked, address: impl Fn(Period) -> String) -> Markup {
    let has_own_span = asked.criteria.since.is_some() || asked.criteria.until.is_some();
    html! {
        nav aria-label="Span of time" { ul.row.chips {
            @for (label, hours) in SPANS {
                @let is_current = HOUR * hours == asked.last.unwrap_or(DAY) && !has_own_span;
                li { a href=(address(Period::every(HOUR * hours))) aria-current=[is_current.then_some("true")] { (label) } }
            }
        } }
    }
}
