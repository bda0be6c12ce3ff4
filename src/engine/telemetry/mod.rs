//! What the engine says of its work: `journal` writes the log's lines, and `metrics` counts.
//!
//! Start with `follow` in either. Each is shown every `Change`, and compares the lifecycle before it with
//! the one after. Neither decides anything.

pub(super) mod journal;
pub(super) mod metrics;
