//! What is around every view.

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(in crate::web) const SCRIPT: &str = include_str!("page.js");

/// A whole document around `body`. `search` is the text in the search box.
pub(super) fn frame(title: &str, search: Option<&str>, body: &Markup) -> Markup {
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
                        input type="search" name="search" value=[search] placeholder="Name, cause or request id" aria-label="Name, cause or request id" required;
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
