//! What is around every view.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::parts::time;
use crate::query::Query;

pub(in crate::web) const SCRIPT: &str = include_str!("page.js");

/// What a view gives.
pub(super) struct Shown {
    pub title: String,
    pub body: Markup,
}

/// The document of a view, with a banner if the operator knows that what it shows is out of date.
pub(super) fn around(Shown { title, body }: Shown, query: &Query, search: Option<&str>) -> Markup {
    let Some(why) = &query.sources.out_of_date else { return frame(&title, search, &body) };
    let last_event = query.sources.all().map(|one| one.lifecycle.updated_at).max();
    let body = html! {
        section.card.Failure #cut-off role="alert" {
            p { strong { "This is what was last known: " } (why) }
            p {
                "Until that ends, this operator sees no change and makes none."
                @if let Some(at) = last_event { " Its last event was at " (time(at)) "." }
            }
        }
        (body)
    };
    frame(&format!("Out of date: {title}"), search, &body)
}

/// A whole document around `body`. `search` is the text in the search box.
fn frame(title: &str, search: Option<&str>, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · kube-rearm" }
                style { (PreEscaped(include_str!("page.css"))) }
                script src="?script=1" defer {}
            }
            body {
                header {
                    a.home href="?" { "kube-rearm" }
                    form role="search" {
                        input type="search" name="search" value=[search] placeholder="Name, cause, id or field" aria-label="Name, cause, id or field" required;
                        input type="hidden" name="deleted" value="true";
                        button { "Find" }
                    }
                    label #live hidden { input type="checkbox" checked; " Refresh" }
                    p #stale role="status" {}
                }
                main { (body) }
            }
        }
    }
}

/// The page that says why a request is refused. The script finds the reason by its id, `refusal`.
pub(in crate::web) fn refusal(why: &str) -> Markup {
    frame(
        "Not shown",
        None,
        &html! {
            h1 { "This cannot be shown" }
            section.card.Failure { p #refusal { (why) } }
            p { a href="?" { "Go to the front page" } }
        },
    )
}
