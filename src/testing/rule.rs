//! The rules that an author can waive, and their names.

use std::fmt;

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
    /// A field that an edit takes out of the spec does not keep its value. A managed kind says for itself what
    /// becomes of such a field.
    UnsetIsCleared,
    /// No object is Ready while its resource is missing, or still being made.
    ReadyMeansMade,
    /// A managed kind writes only within an action that is in the log, and so not in `find` or `compare`.
    ActionsAreOnRecord,
    /// An uninstall, a burst of deletions, a recovery drill, a restore of etcd or a deletion outside leads
    /// to no delete, replacement or rollback of what holds data, until someone approves that.
    AccidentsTakeNoData,
}

/// Any rule that can be waived. It prints as its name. The library's other promises hold for every reconciler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rule {
    Cloud(CloudRule),
    ChildrenFollowTheSpec,
    NoNeedlessDeletion,
    NoChildLeftBehind,
    BadRolloutCanBeUndone,
    ReadyWaitsForPods,
    PodsFollowTheirEnvironment,
    TwoObjectsFit,
    NumbersArePassedOn,
    EachFieldHasAnEffect,
    NoSecretIsShown,
    RotationIsApplied,
    NoLostWakeUp,
    ClusterMayGoBackwards,
}

impl From<CloudRule> for Rule {
    fn from(rule: CloudRule) -> Self {
        Self::Cloud(rule)
    }
}

impl Rule {
    const ALL: [Self; 24] = [
        Self::Cloud(CloudRule::NoDuplicate),
        Self::Cloud(CloudRule::NoLeak),
        Self::Cloud(CloudRule::NoWriteAtRest),
        Self::Cloud(CloudRule::DriftIsMended),
        Self::Cloud(CloudRule::NothingForeignIsTouched),
        Self::Cloud(CloudRule::RestoreFindsItsOwn),
        Self::Cloud(CloudRule::EditsAreApplied),
        Self::Cloud(CloudRule::UnsetIsCleared),
        Self::Cloud(CloudRule::ReadyMeansMade),
        Self::Cloud(CloudRule::ActionsAreOnRecord),
        Self::Cloud(CloudRule::AccidentsTakeNoData),
        Self::ChildrenFollowTheSpec,
        Self::NoNeedlessDeletion,
        Self::NoChildLeftBehind,
        Self::BadRolloutCanBeUndone,
        Self::ReadyWaitsForPods,
        Self::PodsFollowTheirEnvironment,
        Self::TwoObjectsFit,
        Self::NumbersArePassedOn,
        Self::EachFieldHasAnEffect,
        Self::NoSecretIsShown,
        Self::RotationIsApplied,
        Self::NoLostWakeUp,
        Self::ClusterMayGoBackwards,
    ];

    /// The rule of this name, in any letter case and spacing. The error lists the names.
    pub fn named(name: &str) -> Result<Self, String> {
        let typed = Vec::from_iter(name.split_whitespace()).join(" ");
        Self::ALL.into_iter().find(|rule| rule.to_string().eq_ignore_ascii_case(&typed)).ok_or_else(|| {
            let names = Self::ALL.map(|rule| rule.to_string()).join(", ");
            format!("{name:?} is no rule that can be waived. These are: {names}")
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cloud(rule) => return rule.fmt(f),
            Self::ChildrenFollowTheSpec => "children follow the spec",
            Self::NoNeedlessDeletion => "no child is deleted needlessly",
            Self::NoChildLeftBehind => "no child is left behind",
            Self::BadRolloutCanBeUndone => "a bad rollout can be undone",
            Self::ReadyWaitsForPods => "Ready waits for pods",
            Self::PodsFollowTheirEnvironment => "pods follow their environment",
            Self::TwoObjectsFit => "two objects fit",
            Self::NumbersArePassedOn => "numbers are passed on",
            Self::EachFieldHasAnEffect => "each field has an effect",
            Self::NoSecretIsShown => "no secret is shown",
            Self::RotationIsApplied => "a rotation is applied",
            Self::NoLostWakeUp => "no lost wake-up",
            Self::ClusterMayGoBackwards => "the cluster may go backwards",
        })
    }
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
            Self::UnsetIsCleared => "what is unset is cleared",
            Self::ReadyMeansMade => "Ready means made",
            Self::ActionsAreOnRecord => "every action is on record",
            Self::AccidentsTakeNoData => "an accident takes no data",
        })
    }
}
