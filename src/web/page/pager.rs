//! One page of a long list, and the links to those before and after it.

use maud::{Markup, html};

pub(super) struct Pager {
    total: usize,
    /// How many items are on the pages before this one.
    start: usize,
    size: usize,
}

impl Pager {
    /// A list that has shrunk since the link was made shows its last page.
    pub fn new(total: usize, start: Option<usize>, size: usize) -> Self {
        debug_assert!(size > 0);
        let start = start.filter(|start| *start < total).unwrap_or(if start.is_some() {
            total.saturating_sub(1) / size * size
        } else {
            0
        });
        Self { total, start, size }
    }

    fn end(&self) -> usize {
        self.total.min(self.start + self.size)
    }

    /// This page of `all`.
    pub fn of<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        debug_assert_eq!(all.len(), self.total);
        &all[self.start..self.end()]
    }

    /// Such as `101 to 134 of 134`, between two links with these labels. `address` is given the other page's start.
    pub fn links(&self, [back, forward]: [&str; 2], address: impl Fn(usize) -> String) -> Markup {
        html! {
            @if self.total > self.size || self.start > 0 {
                p.row.pager {
                    @if self.start > 0 { a href=(address(self.start.saturating_sub(self.size))) { (back) } }
                    span.soft { (self.start + 1) " to " (self.end()) " of " (self.total) }
                    @if self.end() < self.total { a href=(address(self.end())) { (forward) } }
                }
            }
        }
    }
}
