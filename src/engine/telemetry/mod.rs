//! What the engine says of its work: `journal` writes the log's lines, and `metrics` counts.
//!
//! Both follow each change, and neither decides anything.

pub(super) mod journal;
pub(super) mod metrics;
