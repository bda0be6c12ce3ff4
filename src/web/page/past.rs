//! The front page's past: outages and actions on one time axis, and then the newest actions in words.

use std::{cmp::Reverse, collections::BTreeMap, panic::resume_unwind, thread};

use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    Asked, actions, cards, outage,
    pager::Pager,
    parts::{self, BRIEF, address_with, count, length},
    span::{last_parameter, span_chips},
};
use crate::{
    lifecycle::time::elapsed,
    query::{Actions, Criteria, Gap, Outage, Outages, Query},
    text::cut_middle,
};

/// How many outages are on one page.
const OUTAGES: usize = 10;
/// How many of the newest actions are listed.
const ACTIONS: usize = 10;
/// Into how many places the axis is cut for the marks of actions.
const MARKS: f64 = 200.0;
/// How many gaps are drawn.
const GAPS: usize = 100;

struct Axis {
    since: Timestamp,
    until: Timestamp,
    now: Timestamp,
}

impl Axis {
    fn percent(&self, at: Timestamp) -> f64 {
        let seconds = elapsed(self.since, self.until).as_secs_f64().max(1.0);
        100.0 * (elapsed(self.since, at).as_secs_f64() / seconds).min(1.0)
    }

    /// The style of a bar. One that has only just begun is kept within the track.
    fn bar(&self, from: Timestamp, to: Timestamp) -> String {
        let left = self.percent(from);
        format!("left:min({left:.1}%,100% - 5px);width:{:.1}%", (self.percent(to) - left).max(0.0))
    }

    /// An outage as a line of text, and a bar.
    fn outage(&self, outage: &Outage, base: &Criteria) -> Markup {
        let end = outage.ended.unwrap_or(self.now);
        html! {
            div.outage {
                p.row.ends {
                    span {
                        a href=(outage::own_address(outage)) { (cut_middle(&outage.summary, BRIEF / 2)) }
                        (parts::in_scope(&outage.scope))
                    }
                    span.soft {
                        (outage::size(outage)) " · from " (outage.began.strftime("%m-%d %H:%M")) " · "
                        @match (&outage.problem, outage.ended) {
                            (_, Some(_)) => "over",
                            (Some(id), None) => a href=(cards::list_address(id, base)) { strong { "goes on" } },
                            (None, None) => strong { "goes on" },
                        }
                        " after " (length(outage.began, end))
                    }
                }
                div.track { span class=(outage::class(outage)) style=(self.bar(outage.began, end)) {} }
            }
        }
    }

    /// A mark wherever there are actions.
    fn actions(&self, found: &Actions) -> Markup {
        // By place on the axis: the time of the first there, and how many there are.
        let mut marks = BTreeMap::<u32, (Timestamp, u64)>::new();
        for entry in found.items.iter().rev() {
            let place = (self.percent(entry.at) / 100.0 * MARKS) as u32;
            marks.entry(place).or_insert((entry.at, 0)).1 += 1;
        }
        let oldest_read = found.items.last().map(|oldest| oldest.at).filter(|_| found.next.is_some());
        let number = count(found.items.len() as u64, "action");
        html! {
            div.acted {
                p.row.ends {
                    a href="#actions" { "What the operator changed" }
                    span.soft { @if oldest_read.is_some() { "the newest " } (number) }
                }
                div.track {
                    @if let Some(oldest) = oldest_read {
                        span.unknown style=(self.bar(self.since, oldest)) title="Earlier actions are not marked" {}
                    }
                    @for (at, number) in marks.values() {
                        span.Work style=(self.bar(*at, *at)) title={ (count(*number, "action")) " from " (at.strftime("%m-%d %H:%M")) } {}
                    }
                }
            }
        }
    }

    /// The times of which nothing, or not all, is known.
    fn gaps(&self, gaps: &[Gap]) -> Markup {
        html! {
            @if !gaps.is_empty() {
                div.missing {
                    p.soft { "Missing from history" }
                    div.track {
                        @for gap in gaps.iter().rev().take(GAPS) {
                            span.unknown style=(self.bar(gap.from.unwrap_or(self.since), gap.to)) title=(gap) {}
                        }
                    }
                }
            }
        }
    }

    /// The labels, at each quarter.
    fn ticks(&self) -> Markup {
        html! {
            p.row.ends.soft.ticks {
                @for quarter in 0..=4 {
                    @let at = self.since.checked_add(elapsed(self.since, self.until) / 4 * quarter).unwrap_or(self.until);
                    span { (at.strftime("%m-%d %H:%M")) @if quarter == 4 { " UTC" } }
                }
            }
        }
    }
}

fn timeline(mut outages: Outages, acted: Option<&Actions>, asked: &Asked, now: Timestamp) -> Markup {
    let (since, until) = asked.span(now);
    // The axis begins where history does.
    let axis = Axis { since: outages.coverage.since.unwrap_or(since), until, now };
    // The largest first, so that small ones cannot bury it. The axis shows their order in time.
    outages.items.sort_by_cached_key(|outage| Reverse(outage.weight(now)));
    let pager = Pager::new(outages.items.len(), asked.older, OUTAGES);
    let base = asked.criteria.place();
    let page_address =
        |start| format!("{}{}#outages", address_with(&asked.criteria, "older", start), last_parameter(asked));
    html! {
        @if outages.items.is_empty() { p { (outages.coverage.none("outages")) } }
        @if outages.coverage.since.is_some() {
            @for one in pager.of(&outages.items) { (axis.outage(one, &base)) }
            @if let Some(acted) = acted { (axis.actions(acted)) }
            (axis.gaps(&outages.coverage.gaps))
            (axis.ticks())
        }
        (pager.links(["Larger outages", "Smaller outages"], page_address))
        (parts::coverage(&outages.coverage))
    }
}

pub(super) fn sections(query: &Query, asked: &Asked) -> Markup {
    let now = query.sources.now();
    let (since, until) = asked.span(now);
    let base = asked.criteria.place();
    let in_span = base.clone().since(since).until(until);
    let of_class = Criteria { class: asked.criteria.class, ..in_span.clone() };
    // Each reads up to thousands of logs and waits for the archive, so they run side by side.
    let (outages, acted) = thread::scope(|scope| {
        let acted = scope.spawn(|| query.actions(&in_span.limit(actions::MOST)));
        (query.all_outages(&of_class), acted.join().unwrap_or_else(|panic| resume_unwind(panic)))
    });
    let own_span = Criteria { since: asked.criteria.since, until: asked.criteria.until, ..base.clone() };
    html! {
        div.row.ends {
            (parts::heading("outages", "Outages"))
            (span_chips(asked, |last| address_with(&base, "last", last) + "#outages"))
        }
        div.card {
            @match outages {
                Ok(outages) => (timeline(outages, acted.as_ref().ok(), asked, now)),
                Err(error) => p { "They cannot be read: " (error) },
            }
        }
        div.row.ends {
            (parts::heading("actions", "Actions"))
            a href={ (actions::own_address(&own_span)) (last_parameter(asked)) } { "All actions, with filters" }
        }
        div.card {
            @match &acted {
                Ok(acted) if acted.items.is_empty() => p { (acted.coverage.none("actions")) },
                Ok(acted) => (actions::table(&acted.items[..acted.items.len().min(ACTIONS)])),
                Err(error) => p { "They cannot be read: " (error) },
            }
        }
    }
}
