//! A rule that does not hold.

use std::fmt;

/// A promise or a check that does not hold.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{rule}: {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// Its name, such as `never stuck`.
    pub rule: String,
    /// What was found.
    pub detail: String,
}

/// A rule that comes with the model [`Cloud`](super::Cloud). It prints as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CloudRule {
    /// No object has two resources of one kind.
    NoDuplicate,
    /// No object goes while its resource is there, unless a `LeftAlone` note names that.
    NoLeak,
    /// What is Ready sends no write at a resync, a restart or a retry.
    NoWriteAtRest,
    /// What was changed or deleted outside is put right by the next resync.
    DriftIsMended,
    /// No object changes, deletes or is Ready on a resource that is not its own.
    NothingForeignIsTouched,
    /// An object that comes back from a backup carries on with the resource that it had.
    RestoreFindsItsOwn,
    /// A Ready object's resource is as it would be had it been made from the present spec.
    EditsAreApplied,
    /// No object is Ready while its resource is missing, or still being made.
    ReadyMeansMade,
    /// A managed kind writes only within an action that is in the log, and so not in `find` or `compare`.
    ActionsAreOnRecord,
    /// An uninstall, a burst of deletions, a recovery drill, a restore of etcd or a deletion outside leads
    /// to no delete, replacement or rollback of what holds data, until someone approves that.
    AccidentsTakeNoData,
}

impl Violation {
    pub(super) fn new(rule: impl ToString, detail: impl ToString) -> Self {
        Self { rule: rule.to_string(), detail: detail.to_string() }
    }
}

/// A violation of `rule`, unless `is_kept`.
pub(super) fn ensure(is_kept: bool, rule: &str, detail: impl FnOnce() -> String) -> Result<(), Violation> {
    if is_kept { Ok(()) } else { Err(Violation::new(rule, detail())) }
}

impl fmt::Display for CloudRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoDuplicate => "no duplicate",
            Self::NoLeak => "no leak",
            Self::NoWriteAtRest => "no write at rest",
            Self::DriftIsMended => "drift is mended",
            Self::NothingForeignIsTouched => "nothing foreign is touched",
            Self::RestoreFindsItsOwn => "a restore finds its own",
            Self::EditsAreApplied => "edits are applied",
            Self::ReadyMeansMade => "Ready means made",
            Self::ActionsAreOnRecord => "every action is on record",
            Self::AccidentsTakeNoData => "an accident takes no data",
        })
    }
}
