//! What a schedule as a whole allows the rules to conclude.

use std::time::Duration;

use crate::testing::Step;

#[derive(Clone, Copy)]
pub(super) struct Story<'a>(pub &'a [Step]);

/// What a step is, to a run that is to have the same edits and no faults.
enum Role {
    /// Someone asks for something, and the undisturbed run must too.
    Request,
    /// It changes when the operator acts, and not what it should do.
    Disturbance,
    /// What it leads to depends on its moment, so no other run can stand for this one.
    Incomparable,
}

fn role(step: &Step) -> Role {
    match step {
        Step::Apply(_) | Step::Delete(_) | Step::Twin(_) | Step::Rotate(_) | Step::Upgrade => Role::Request,
        Step::Advance(_)
        | Step::AdvanceCalls(_)
        | Step::AdvanceWrites(_)
        | Step::Sleep(_)
        | Step::Retry(_)
        | Step::Pause(..)
        | Step::Crash
        | Step::LoseDisk
        | Step::Failover
        | Step::Fault(_)
        | Step::FailStatusWrites(_)
        | Step::FailChildWrite(_)
        | Step::LoseWriteReply(_)
        | Step::RefuseWrites(..)
        | Step::DelayCommits(_)
        | Step::DelayWatches(_)
        | Step::DropWatches(_)
        | Step::FailWatches(_)
        | Step::SilenceWatches
        | Step::ForbidNamespace(..)
        | Step::Spoil(..)
        | Step::Snapshot
        | Step::StallWorkloads(_) => Role::Disturbance,
        Step::Restore
        | Step::Replace(_)
        | Step::Recreate(_)
        | Step::Move(_)
        | Step::Copy(..)
        | Step::Confirm(_)
        | Step::SecondOperator(_)
        | Step::Tamper(..)
        | Step::Plant(..)
        | Step::Approve(_)
        | Step::Abandon(_)
        | Step::DeleteAll(_)
        | Step::Uninstall(_)
        | Step::Drill(_)
        | Step::DeleteChild(_)
        | Step::EditChild(..)
        | Step::Own(_) => Role::Incomparable,
    }
}

/// Whether an object can go with no cleanup after this step, or two operators can both create.
pub(super) fn can_leave_orphans(step: &Step) -> bool {
    matches!(
        step,
        Step::Restore
            | Step::Replace(_)
            | Step::SecondOperator(true)
            | Step::Abandon(_)
            | Step::Uninstall(_)
            | Step::Drill(true)
    )
}

/// Whether the step makes an object from another's backup.
pub(super) fn is_from_backup(step: &Step) -> bool {
    matches!(step, Step::Recreate(_) | Step::Move(_) | Step::Copy(..))
}

/// Whether the step loses the record of a create. That create must have landed by then: see `docs/outside.md`.
pub(super) fn needs_a_pause_first(step: &Step) -> bool {
    matches!(step, Step::Restore | Step::Move(_))
}

impl Story<'_> {
    pub fn has(self, test: impl Fn(&Step) -> bool) -> bool {
        self.0.iter().any(test)
    }

    /// Whether no operator could be expected to know all of its children, or to delete them.
    pub fn hides_children(self) -> bool {
        self.has(can_leave_orphans) || self.has(is_from_backup)
    }

    pub fn tampers_with(self, child: &str) -> bool {
        self.has(|step| matches!(step, Step::DeleteChild(name) | Step::EditChild(name, _) if name == child))
    }

    pub fn changes_a_secret(self) -> bool {
        self.has(|step| match step {
            Step::Apply(object) | Step::Replace(object) => object.target.is_secret(),
            Step::Rotate(_) | Step::Own(_) => true,
            _ => false,
        })
    }

    /// Whether something has happened that the operator need not notice before its next resync.
    pub fn needs_a_resync(self) -> bool {
        self.has(|step| matches!(role(step), Role::Incomparable) || matches!(step, Step::Upgrade))
    }

    /// Whether rollouts have stalled, later ones could have ended, and nothing else has gone wrong.
    pub fn is_only_a_bad_rollout(self) -> bool {
        let last_word = self.0.iter().rfind(|step| matches!(step, Step::StallWorkloads(_)));
        matches!(last_word, Some(Step::StallWorkloads(false)))
            && !self.has(|step| !matches!(step, Step::Apply(_) | Step::Advance(_) | Step::StallWorkloads(_)))
    }

    /// Whether each rollout from some point on has stalled, and nothing else has gone wrong.
    pub fn ends_in_stalled_rollouts(self) -> bool {
        let parts = Vec::from_iter(self.0.split(|step| matches!(step, Step::StallWorkloads(true))));
        parts.len() > 1 && parts.iter().all(|part| Story(part).is_faultless())
    }

    /// Whether people only make and edit objects, and wait.
    pub fn is_faultless(self) -> bool {
        !self.has(|step| !matches!(step, Step::Apply(_) | Step::Rotate(_) | Step::Advance(_)))
    }

    /// The same requests with no faults, if such a run can be compared with this one.
    pub fn undisturbed(self) -> Option<Vec<Step>> {
        let mut requests = Vec::new();
        for step in self.0 {
            match role(step) {
                Role::Request => requests.push(step.clone()),
                Role::Disturbance => {}
                Role::Incomparable => return None,
            }
        }
        Some(requests)
    }

    /// Whether each step that needs a pause before it has one of this length.
    pub fn keeps_the_limits(self, pause: Duration) -> bool {
        self.0.windows(2).all(|pair| {
            !needs_a_pause_first(&pair[1])
                || matches!(pair[0], Step::Advance(time) | Step::Sleep(time) if time >= pause)
        })
    }
}
