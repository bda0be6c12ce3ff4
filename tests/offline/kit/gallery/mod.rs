//! Bugs that operators have, each a small change to a correct reconciler. All is at its default.

pub mod disks;
pub mod queues;
pub mod shops;
pub mod sites;
pub mod users;

use std::fmt::Debug;

use kube_rearm::testing::{Cloud, CloudRule::*, Scenario};

use crate::{cloud::*, common::rounds, managed};

/// `SEEDS=20` makes it the long run.
fn seeds() -> std::ops::Range<u64> {
    0..rounds("SEEDS", 2)
}

fn assert_caught<Bug: Copy + Debug>(scenario: fn(Option<Bug>) -> Scenario, bugs: &[(Bug, &dyn ToString)]) {
    let mut wrong = Vec::new();
    for (bug, rule) in bugs {
        let (mut scenario, mut longest) = (scenario(Some(*bug)).regressions(None), 0);
        for seed in seeds() {
            scenario = scenario.seed(seed);
            match scenario.cover() {
                Err(found) if found.violation.rule == rule.to_string() && found.steps.len() <= 10 => {
                    longest = longest.max(found.steps.len());
                }
                other => {
                    wrong.push(format!("{bug:?}, seed {seed}: {other:?}"));
                    break;
                }
            }
        }
        println!("{bug:?}: {longest} steps at most");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn assert_passes(mut scenario: Scenario) {
    for seed in seeds() {
        scenario = scenario.seed(seed).regressions(None);
        let coverage = scenario.cover().unwrap();
        assert!(coverage.gaps.is_empty(), "seed {seed}: {coverage}");
        println!("{coverage}");
    }
}

#[test]
fn each_bug_on_a_cloud_of_ids_is_caught_by_its_rule() {
    use disks::Bug::*;
    assert_caught(
        disks::scenario,
        &[
            (WritesAtEveryResync, &NoWriteAtRest),
            (NeverMendsDrift, &DriftIsMended),
            (NeverMakesAgain, &DriftIsMended),
            (IgnoresEdits, &EditsAreApplied),
            (OwnsByUid, &RestoreFindsItsOwn),
            (OwnsByName, &NothingForeignIsTouched),
            (CreatesWithoutALook, &NoDuplicate),
            (KeepsTheIdInMemory, &NoDuplicate),
            (TakesALaggingReadForAbsence, &NoDuplicate),
            (TakesAFailedReadForAbsence, &NoDuplicate),
            (IsReadyWhileItIsMade, &ReadyMeansMade),
            (LetsGoWhileDeletionRuns, &NoLeak),
            (LetsGoOnALaggingRead, &NoLeak),
            (LetsGoWhenDeletionFails, &NoLeak),
        ],
    );
}

#[test]
fn each_bug_on_a_cloud_of_names_is_caught_by_its_rule() {
    use queues::Bug::*;
    assert_caught(
        queues::scenario,
        &[
            (DeletesANamesake, &NothingForeignIsTouched),
            (TakesOverANamesake, &NothingForeignIsTouched),
            (ComparesOneFieldOfTwo, &DriftIsMended),
            (GivesUpOnAFailedCreate, &"convergence"),
            (HoldsAnEmptyQueue, &"convergence"),
        ],
    );
}

#[test]
fn each_bug_with_children_and_a_client_is_caught_by_its_rule() {
    use sites::Bug::*;
    assert_caught(
        sites::scenario,
        &[
            (MakesTheSecretOnlyWithTheSettings, &"children follow the spec"),
            (RemovesOnlyTheLastVolume, &"children follow the spec"),
            (TakesAFailedReadForAnOldJob, &"no child is deleted needlessly"),
            (RunsTheJobAgainAfterARestart, &"no child is deleted needlessly"),
            (KeepsTheService, &"children follow the spec"),
            (MergesTheSettings, &"children follow the spec"),
            (DividesByTheReplicas, &"convergence"),
            (TakesZeroForUnset, &"numbers are passed on"),
            (IgnoresThePort, &"each field has an effect"),
            (NeverReplacesTheJob, &"convergence"),
            (IsReadyOnOldPods, &"Ready waits for pods"),
            (SelectsByTheImage, &"convergence"),
            (WaitsForTheLastRollout, &"a bad rollout can be undone"),
            (SetsNoOwnerOnTheService, &"no child is left behind"),
            (AppliesWithoutForce, &"convergence"),
        ],
    );
}

#[test]
fn each_bug_with_applied_children_is_caught_by_its_rule() {
    use shops::Bug::*;
    assert_caught(
        shops::scenario,
        &[
            (IgnoresAFailedApply, &"children follow the spec"),
            (PrunesNothing, &"children follow the spec"),
            (PutsThePasswordInThePods, &"no secret is shown"),
            (CopiesTheSecretOnce, &"a rotation is applied"),
            (UpgradeChangesTheSelector, &"convergence"),
            (NeverRestartsThePods, &"pods follow their environment"),
            (IsReadyBeforeThePods, &"Ready waits for pods"),
            (HasOneNameForEveryBanner, &"two objects fit"),
        ],
    );
}

#[test]
fn each_bug_with_a_password_is_caught_by_its_rule() {
    use users::Bug::*;
    assert_caught(
        users::scenario,
        &[
            (NeverRotates, &"a rotation is applied"),
            (PutsThePasswordInStatus, &"no secret is shown"),
            (LogsThePassword, &"no secret is shown"),
            (NeverRevokesAdmin, &EditsAreApplied),
            (KeepsARemovedLimit, &UnsetIsCleared),
            (UpgradeForgetsTheOldTag, &NoDuplicate),
        ],
    );
}

#[test]
fn a_correct_reconciler_with_children_and_a_client_passes() {
    assert_passes(sites::scenario(None));
}

#[test]
fn a_correct_reconciler_with_applied_children_passes() {
    assert_passes(shops::scenario(None));
}

#[test]
fn a_correct_reconciler_with_a_password_passes() {
    assert_passes(users::scenario(None));
}

#[test]
fn a_correct_reconciler_on_a_slow_cloud_passes() {
    assert_passes(disks::scenario(None));
}

#[test]
fn a_correct_reconciler_that_guards_its_deletion_passes() {
    assert_passes(queues::scenario(None));
}

#[test]
fn a_correct_reconciler_on_the_managed_layer_passes() {
    let scenario = Scenario::new(|world| {
        Cloud::of(world).lag_reads(10 * SECOND);
        managed::operator::<{ managed::TAG }>(world)
    });
    assert_passes(scenario.object(&thing("a")).object(&thing("a").size(2)));
}
