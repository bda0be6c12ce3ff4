//! A tree as a drawing: what is needed on the left, and what needs it on the right.

use maud::{Markup, html};

use super::parts::address;
use crate::{
    query::{Criteria, Node, Tree},
    text::cut,
};

const WIDTH: i32 = 196;
const HEIGHT: i32 = 44;
const COLUMN: i32 = WIDTH + 44;
const ROW: i32 = HEIGHT + 14;
const MARGIN: i32 = 12;
/// Past these, the rest is counted.
const FAN: usize = 6;
const PLACES: usize = 60;

struct Place<'a> {
    /// Or how many are left out.
    node: Result<&'a Node, u64>,
    column: i32,
    row: i32,
    /// The row of the place that it hangs from.
    from: i32,
}

/// Gives how many rows they take.
fn lay_out<'a>(
    nodes: &'a [Node],
    left_out: u64,
    (column, from): (i32, i32),
    places: &mut Vec<Place<'a>>,
) -> i32 {
    let (mut row, mut shown) = (from, 0);
    for node in nodes.iter().take(FAN) {
        if places.len() >= PLACES && !node.waits {
            break;
        }
        places.push(Place { node: Ok(node), column, row, from });
        let branches = if places.len() < 2 * PLACES { &node.branches[..] } else { &[] };
        let hidden = node.left_out + (node.branches.len() - branches.len()) as u64;
        row += lay_out(branches, hidden, (column + column.signum(), row), places).max(1);
        shown += 1;
    }
    let more = left_out + (nodes.len() - shown) as u64;
    places.extend((more > 0).then_some(Place { node: Err(more), column, row, from }));
    row - from + i32::from(more > 0)
}

fn shape(node: &Node, is_subject: bool) -> Markup {
    let state = node.state.map(|state| state.to_string());
    let (class, word) = match state.as_deref() {
        Some(_) if node.deleting => ("Deletion", "Deleting"),
        Some(state) => (state, state),
        None if node.trouble.is_some() => ("Failure", "cannot be had"),
        None => ("Unmanaged", "not managed"),
    };
    let to = match node.state {
        Some(_) => address(&[("uid", &node.id.uid)]),
        None => address(&Criteria::new().search(node.id.to_string())),
    };
    let drawn = html! {
        title { (node.id) @if let Some(trouble) = &node.trouble { ": " (cut(trouble, 200)) } }
        rect width=(WIDTH) height=(HEIGHT) rx="6" {}
        text.name x="9" y="19" { (cut(&node.id.name, 23)) }
        text x="9" y="35" { (cut(&format!("{word} · {}", node.id.kind), 31)) }
        @if node.is_root_cause {
            g.mark { rect x=(WIDTH - 84) y="-9" width="78" height="16" rx="8" {} text x=(WIDTH - 45) y="3" text-anchor="middle" { "root cause" } }
        }
    };
    html! {
        @if is_subject { g class={ "subject " (class) } { (drawn) } }
        @else if node.state.is_some() || node.trouble.is_some() { a class=(class) href=(to) { (drawn) } }
        @else { g class=(class) { (drawn) } }
    }
}

pub(super) fn draw(tree: &Tree) -> Markup {
    let mut places = Vec::new();
    let rows = lay_out(&tree.needs, 0, (-1, 0), &mut places).max(lay_out(
        &tree.needed_by,
        tree.subject.left_out,
        (1, 0),
        &mut places,
    ));
    let columns = || places.iter().map(|place| place.column).chain([0]);
    let (first, last) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
    let corner = |column: i32, row: i32| ((column - first) * COLUMN + MARGIN / 4, row * ROW + MARGIN);
    let at = |(x, y): (i32, i32)| format!("translate({x} {y})");
    let edge = |place: &Place<'_>| {
        let (own, other) =
            (corner(place.column, place.row), corner(place.column - place.column.signum(), place.from));
        let (left, right) = if place.column < 0 { (own, other) } else { (other, own) };
        let (middle, [from, to]) =
            ((left.0 + WIDTH + right.0) / 2, [left.1, right.1].map(|y| y + HEIGHT / 2));
        format!("M{} {from}C{middle} {from} {middle} {to} {} {to}", left.0 + WIDTH, right.0)
    };
    html! {
        div #graph .scroll tabindex="0" role="group" aria-label="What it needs, and what needs it" {
            svg width=((last - first) * COLUMN + WIDTH + MARGIN / 2) height=(rows * ROW + MARGIN / 2) {
                @for place in &places { path.waits[place.node.is_ok_and(|node| node.waits)] d=(edge(place)) {} }
                g transform=(at(corner(0, 0))) { (shape(&tree.subject, true)) }
                @for place in &places {
                    g transform=(at(corner(place.column, place.row))) {
                        @match place.node {
                            Ok(node) => (shape(node, false)),
                            Err(more) => text x="9" y="26" { "and " (more) " more" },
                        }
                    }
                }
            }
        }
    }
}
