//! A tree as a drawing: what is needed on the left, and what needs it on the right.
//!
//! The boxes lie on a grid. The subject is at column 0 and row 0, so what it needs has negative columns.

use maud::{Markup, html};

use super::parts::address;
use crate::{
    query::{Criteria, Node, Tree},
    text::cut_middle,
};

// In pixels: the size of a box, the room for a letter of its name, the space between columns, and the distance between rows.
const LEAST_WIDTH: i32 = 196;
const HEIGHT: i32 = 44;
const LETTER: i32 = 8;
const BETWEEN_COLUMNS: i32 = 44;
const ROW: i32 = HEIGHT + 14;
const MARGIN: i32 = 12;

/// The longest name that is shown whole. Boxes widen to fit, since names often differ in only a few letters.
const MAX_NAME: usize = 63;
/// How many branches of one node are drawn. The rest are counted.
const MAX_BRANCHES: usize = 6;
/// With this many boxes, only waits are added.
const SOFT_LIMIT: usize = 60;
/// With this many boxes, no more nodes have their branches drawn.
const HARD_LIMIT: usize = 2 * SOFT_LIMIT;

#[derive(Clone, Copy)]
struct Cell {
    column: i32,
    row: i32,
}

const SUBJECT: Cell = Cell { column: 0, row: 0 };

enum Content<'a> {
    Node(&'a Node),
    /// How many nodes are left out here.
    More(u64),
}

/// Something to draw, and where.
struct Place<'a> {
    content: Content<'a>,
    cell: Cell,
    /// The row of the box that it hangs from, which is one column nearer to the subject.
    parent_row: i32,
}

impl Place<'_> {
    fn parent(&self) -> Cell {
        Cell { column: self.cell.column - self.cell.column.signum(), row: self.parent_row }
    }

    fn waits(&self) -> bool {
        matches!(self.content, Content::Node(node) if node.waits)
    }
}

/// Places `nodes` downwards from `first`, which is in their parent's row, with their branches further out.
/// Returns how many rows they take.
fn lay_out<'a>(nodes: &'a [Node], left_out: u64, first: Cell, places: &mut Vec<Place<'a>>) -> i32 {
    debug_assert_ne!(first.column, SUBJECT.column, "the sign of a column says which way is outwards");
    let mut cell = first;
    let mut shown = 0;
    for node in nodes.iter().take(MAX_BRANCHES) {
        // A tree has its waits first, so none follows this node.
        if places.len() >= SOFT_LIMIT && !node.waits {
            break;
        }
        places.push(Place { content: Content::Node(node), cell, parent_row: first.row });
        shown += 1;

        let branches = if places.len() < HARD_LIMIT { &node.branches[..] } else { &[] };
        let hidden = node.left_out + (node.branches.len() - branches.len()) as u64;
        let outwards = Cell { column: cell.column + cell.column.signum(), row: cell.row };
        cell.row += lay_out(branches, hidden, outwards, places).max(1);
    }
    let more = left_out + (nodes.len() - shown) as u64;
    if more > 0 {
        places.push(Place { content: Content::More(more), cell, parent_row: first.row });
        cell.row += 1;
    }
    cell.row - first.row
}

/// A node's CSS class, and what its box says of it.
struct Status {
    class: String,
    label: String,
}

impl Status {
    fn of(node: &Node) -> Self {
        let new = |class: &str, label: &str| Self { class: class.into(), label: label.into() };
        match node.state {
            Some(_) if node.deleting => new("Deletion", "Deleting"),
            Some(state) => Self { class: state.to_string(), label: state.to_string() },
            None if node.is_list() => new("Unmanaged", "a list"),
            None if node.trouble.is_some() => new("Failure", "cannot be had"),
            None => new("Unmanaged", "not managed"),
        }
    }
}

fn name_of(node: &Node) -> String {
    if node.is_list() { format!("{} objects", node.id.kind) } else { cut_middle(&node.id.name, MAX_NAME) }
}

/// A node's box, drawn at the origin.
fn node_box(node: &Node, label: &str, width: i32) -> Markup {
    html! {
        title {
            @if node.is_list() { (name_of(node)) } @else { (node.id) }
            @if let Some(trouble) = &node.trouble { ": " (cut_middle(trouble, 200)) }
        }
        rect width=(width) height=(HEIGHT) rx="6" {}
        text.name x="9" y="19" { (name_of(node)) }
        text x="9" y="35" { (cut_middle(&format!("{label} · {}", node.id.kind), (width / 6) as usize)) }
        @if node.is_root_cause {
            g.mark {
                rect x=(width - 84) y="-9" width="78" height="16" rx="8" {}
                text x=(width - 45) y="3" text-anchor="middle" { "root cause" }
            }
        }
    }
}

/// The subject's box, which is no link, because its view is the one on show.
fn subject(node: &Node, width: i32) -> Markup {
    let Status { class, label } = Status::of(node);
    html! { g class={ "subject " (class) } { (node_box(node, &label, width)) } }
}

/// The box of any other node, as a link where there is more to see.
fn neighbour(node: &Node, width: i32) -> Markup {
    let Status { class, label } = Status::of(node);
    let to = if node.state.is_some() {
        Some(address(&[("uid", &node.id.uid)]))
    } else if node.trouble.is_some() {
        // What is not managed has no view of its own, so the link searches for its name.
        Some(address(&Criteria::new().search(node.id.to_string())))
    } else {
        None
    };
    html! {
        @if let Some(to) = to {
            a class=(class) href=(to) { (node_box(node, &label, width)) }
        } @else {
            g class=(class) { (node_box(node, &label, width)) }
        }
    }
}

/// Turns cells into pixels.
struct Grid {
    first_column: i32,
    box_width: i32,
}

impl Grid {
    fn left(&self, cell: Cell) -> i32 {
        (cell.column - self.first_column) * (self.box_width + BETWEEN_COLUMNS) + MARGIN / 4
    }

    fn top(&self, cell: Cell) -> i32 {
        cell.row * ROW + MARGIN
    }

    fn translate(&self, cell: Cell) -> String {
        format!("translate({} {})", self.left(cell), self.top(cell))
    }

    /// The path of the curve between a place and its parent, from the side of one box to that of the other.
    fn edge(&self, place: &Place<'_>) -> String {
        let (left, right) =
            if place.cell.column < 0 { (place.cell, place.parent()) } else { (place.parent(), place.cell) };
        let (from_x, from_y) = (self.left(left) + self.box_width, self.top(left) + HEIGHT / 2);
        let (to_x, to_y) = (self.left(right), self.top(right) + HEIGHT / 2);
        let middle = (from_x + to_x) / 2;
        format!("M{from_x} {from_y}C{middle} {from_y} {middle} {to_y} {to_x} {to_y}")
    }
}

pub(super) fn draw(tree: &Tree) -> Markup {
    let mut places = Vec::new();
    let left_rows = lay_out(&tree.needs, 0, Cell { column: -1, row: 0 }, &mut places);
    let right_rows = lay_out(&tree.needed_by, tree.subject.left_out, Cell { column: 1, row: 0 }, &mut places);

    let columns = || places.iter().map(|place| place.cell.column);
    let first_column = columns().fold(SUBJECT.column, i32::min);
    let last_column = columns().fold(SUBJECT.column, i32::max);
    let nodes = places.iter().filter_map(|place| match place.content {
        Content::Node(node) => Some(node),
        Content::More(_) => None,
    });
    let longest_name =
        nodes.chain([&tree.subject]).map(|node| name_of(node).chars().count()).max().unwrap_or(0);
    let box_width = LEAST_WIDTH.max(longest_name as i32 * LETTER + MARGIN);
    let width = (last_column - first_column) * (box_width + BETWEEN_COLUMNS) + box_width + MARGIN / 2;
    let height = left_rows.max(right_rows) * ROW + MARGIN / 2;
    let grid = Grid { first_column, box_width };
    html! {
        div #graph .scroll tabindex="0" role="group" aria-label="What it needs, and what needs it" {
            svg width=(width) height=(height) {
                @for place in &places { path.waits[place.waits()] d=(grid.edge(place)) {} }
                g transform=(grid.translate(SUBJECT)) { (subject(&tree.subject, box_width)) }
                @for place in &places {
                    g transform=(grid.translate(place.cell)) {
                        @match place.content {
                            Content::Node(node) => (neighbour(node, box_width)),
                            Content::More(more) => text x="9" y="26" { "and " (more) " more" },
                        }
                    }
                }
            }
        }
    }
}
