//! What a run can be put through, for the report of what it covered.

use std::fmt;

/// Something that has gone wrong in a run. A hazard is counted when it strikes, and not when it is scheduled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hazard {
    FailedCall,
    LostReply,
    HungCall,
    LateCall,
    EmptyRead,
    Crash,
    LostDisk,
    FailedWrite,
    LostWriteReply,
    Drift,
    /// A resource was deleted outside.
    Vanishing,
    /// Someone else made a resource like the one that an object wants.
    Namesake,
    Restore,
    EtcdRestore,
    /// An uninstall, a deletion of all, or a drill.
    Accident,
    /// Someone else changed or deleted a child.
    ChildDrift,
    Rotation,
    Upgrade,
    /// The scenario's own step of this name was taken.
    Own(String),
    /// An object ended in the expected block with this reason.
    Block(String),
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FailedCall => "failed call",
            Self::LostReply => "lost reply",
            Self::HungCall => "hung call",
            Self::LateCall => "late call",
            Self::EmptyRead => "empty read",
            Self::Crash => "crash in an attempt",
            Self::LostDisk => "lost disk",
            Self::FailedWrite => "failed write to the cluster",
            Self::LostWriteReply => "lost reply from the cluster",
            Self::Drift => "drifted field",
            Self::Vanishing => "deletion outside",
            Self::Namesake => "namesake",
            Self::Restore => "restore from a backup",
            Self::EtcdRestore => "restore of etcd",
            Self::Accident => "accident",
            Self::ChildDrift => "drifted child",
            Self::Rotation => "rotation",
            Self::Upgrade => "upgrade",
            Self::Own(name) => return write!(f, "step {name:?}"),
            Self::Block(reason) => return write!(f, "block on {reason}"),
        })
    }
}
