//! What the operator has changed across the fleet, with filters.

use maud::{Markup, html};

use super::{
    Asked,
    frame::Shown,
    pager::Pager,
    parts::{self, address_with, count, link, time},
    span,
};
use crate::{
    lifecycle::Period,
    plan::{Action, Trigger, Verb},
    query::{ActionEntry, Actions, Criteria, Query},
};

/// How many of the newest actions are read. A link leads on to earlier ones.
pub(super) const MOST: usize = 1000;

pub(super) fn own_address(criteria: &Criteria) -> String {
    address_with(criteria, "actions", true)
}

/// Each field that an action changes, with both values.
pub(super) fn changes(action: &Action) -> Markup {
    html! {
        @for field in &action.fields {
            div { (field.path) " " code { (field.old_text()) } " → " code { (field.new_text()) } }
        }
        @if action.more_fields > 0 { div.soft { "and " (action.more_fields) " more" } }
    }
}

pub(super) fn table(entries: &[ActionEntry]) -> Markup {
    html! {
        table.actions {
            (parts::table_head(&["Time", "Object", "Action", "Trigger", "Outcome", "Fields"]))
            tbody {
                @for ActionEntry { resource, at, action, outcome } in entries {
                    tr {
                        td.short.soft { (time(*at)) }
                        td { (link(resource)) }
                        td { (action.verb) " " (action.subject()) }
                        td.short { (action.trigger) }
                        td.short { @if let Some(outcome) = outcome { (outcome) } @else { "none yet" } }
                        td { (changes(action)) }
                    }
                }
            }
        }
    }
}

fn choice<T: ToString + PartialEq>(
    name: &str,
    all: impl IntoIterator<Item = T>,
    chosen: Option<&T>,
) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "any " (name) }
            @for one in all { option selected[chosen == Some(&one)] { (one.to_string()) } }
        }
    }
}

fn filters(asked: &Asked) -> Markup {
    let criteria = &asked.criteria;
    let text = |name: &str, value: Option<String>| html! { input name=(name) value=[value] placeholder=(name) aria-label=(name) size="12"; };
    html! {
        form.row #filters {
            input type="hidden" name="actions" value="true";
            @if let Some(last) = asked.last { input type="hidden" name="last" value=(Period::every(last)); }
            (text("kind", criteria.kind.clone()))
            (text("namespace", criteria.namespace.clone()))
            (choice("verb", Verb::ALL, criteria.verb.as_ref()))
            (choice("trigger", Trigger::ALL, criteria.trigger.as_ref()))
            (text("search", criteria.search.clone()))
            (text("since", criteria.since.map(|at| at.to_string())))
            (text("until", criteria.until.map(|at| at.to_string())))
            button { "Filter" }
        }
    }
}

fn results(found: &Actions, asked: &Asked) -> Markup {
    let criteria = &asked.criteria;
    let pager = Pager::new(found.items.len(), criteria.after_place(), criteria.page_size());
    let address = |criteria: Criteria| own_address(&criteria) + &span::last_parameter(asked);
    let oldest_read = found.items.last().filter(|_| found.next.is_some());
    html! {
        div.card {
            @if found.items.is_empty() { p { (found.coverage.none("such actions")) } } @else { (table(pager.of(&found.items))) }
        }
        (pager.links(["Newer actions", "Older actions"], |start| address(criteria.clone().after(start.to_string()))))
        @if let Some(oldest) = oldest_read {
            @let earlier = Criteria { after: None, since: found.coverage.since, ..criteria.clone() }.until(oldest.at);
            p { a href=(address(earlier)) { "Actions before these " (MOST) } }
        }
        (parts::coverage(&found.coverage))
    }
}

pub(super) fn page(query: &Query, asked: &Asked) -> Shown {
    let (since, until) = asked.span(query.sources.now());
    let found = query
        .actions(&Criteria { after: None, ..asked.criteria.clone() }.since(since).until(until).limit(MOST));
    let title = match &found {
        Ok(found) if found.next.is_some() => format!("Over {MOST} actions"),
        Ok(found) => count(found.items.len() as u64, "action"),
        Err(_) => "Actions".into(),
    };
    let with_no_span = Criteria { after: None, since: None, until: None, ..asked.criteria.clone() };
    let body = html! {
        div.row.ends {
            h1 { (title) }
            (span::span_chips(asked, |last| format!("{}&last={last}", own_address(&with_no_span))))
        }
        (filters(asked))
        @match &found {
            Ok(found) => (results(found, asked)),
            Err(error) => p { "They cannot be read: " (error) },
        }
    };
    Shown { title, body }
}
