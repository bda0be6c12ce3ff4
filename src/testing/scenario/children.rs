//! The rules for children, which compare a run with others of the same operator.
//!
//! What a run ends with is held to a fresh run of its final specs. How it got there is held to an undisturbed run,
//! which has the same edits, no faults, and time for each.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    contents::{Child, Contents},
    fresh::Fresh,
    reference::Reference,
    story::Story,
};
use crate::{
    Verb,
    testing::{
        Simulator, Violation,
        objects::{ChildWrite, FieldPath},
        rule::{CloudRule, Rule},
    },
    text::cut,
};

/// The children of a run at rest, beside those of a fresh run.
pub(super) struct Comparison<'a> {
    pub reference: &'a Reference,
    pub story: Story<'a>,
    pub found: &'a Contents,
    pub fresh: &'a Fresh,
}

fn shown(value: Option<&Value>, child: &Child) -> String {
    match value {
        None => "nothing".into(),
        Some(_) if child.target.is_secret() => "a secret value".into(),
        Some(value) => cut(&value.to_string(), 120),
    }
}

impl Comparison<'_> {
    fn broken(&self, rule: impl Into<Rule>, detail: String) -> Result<(), Violation> {
        let rule = rule.into();
        if self.reference.checks(rule) { Err(Violation::new(rule, detail)) } else { Ok(()) }
    }

    /// The rule that is broken if this child is not as it should be.
    fn rule_for(&self, child: &str) -> Rule {
        if self.story.tampers_with(child) {
            CloudRule::DriftIsMended.into()
        } else {
            Rule::ChildrenFollowTheSpec
        }
    }

    pub fn check(&self) -> Result<(), Violation> {
        let Fresh { main, control } = self.fresh;
        for owner in &self.found.ready {
            if main.ready.contains(owner) && control.ready.contains(owner) {
                self.check_wanted(owner)?;
                self.check_unwanted(owner)?;
                self.check_environments(owner)?;
            }
        }
        self.check_left_behind()
    }

    /// Checks that the owner has each child which a fresh run makes.
    fn check_wanted(&self, owner: &str) -> Result<(), Violation> {
        for (name, wanted) in self.fresh.main.children_of(owner) {
            if self.fresh.stable_child(name).is_none() {
                // Its name differs from run to run, so it can only be counted.
                let kind = &wanted.target.kind;
                if self.count(self.found, owner, kind) < self.count(&self.fresh.main, owner, kind) {
                    self.broken(
                        Rule::ChildrenFollowTheSpec,
                        format!("{owner} is Ready, and lacks a {kind}"),
                    )?;
                }
            } else if let Some(child) = self.found.children.get(name) {
                if let Some((rule, difference)) = self.first_difference(name, child) {
                    self.broken(rule, format!("{owner} is Ready, and {difference}"))?;
                }
            } else if !self.found.existing.contains(name) {
                let detail =
                    format!("{owner} is Ready, and lacks {name}, which a fresh run of its spec makes");
                self.broken(self.rule_for(name), detail)?;
            }
        }
        Ok(())
    }

    fn count(&self, contents: &Contents, owner: &str, kind: &str) -> usize {
        contents.children_of(owner).filter(|(_, child)| child.target.kind == kind).count()
    }

    /// The first field in which the child is not as in a fresh run, with the rule that this breaks.
    fn first_difference(&self, name: &str, child: &Child) -> Option<(Rule, String)> {
        let found = child.fields();
        let wanted = self.fresh.stable_fields(name);
        let [main, control] =
            [&self.fresh.main, &self.fresh.control].map(|run| Some(run.children.get(name)?.fields()));
        let (main, control) = main.zip(control)?;
        // Someone else's field may stay. So may a key of a Secret, which can be the only copy of a value.
        let judges_extras = main.keys().eq(control.keys())
            && !self.story.tampers_with(name)
            && !self.story.hides_children()
            && !child.is_kept_with_resource;
        let extra = found.keys().filter(|path| judges_extras && !main.contains_key(*path));
        let differs = |path: &&FieldPath| match (found.get(*path), &wanted[*path]) {
            // Some maps are one field, such as a selector. There too, a key that someone has added may stay.
            (Some(Value::Object(found)), Value::Object(wanted)) if self.story.tampers_with(name) => {
                wanted.iter().any(|(key, value)| found.get(key) != Some(value))
            }
            (found, wanted) => found != Some(wanted),
        };
        let path = wanted.keys().filter(differs).chain(extra).next()?;

        let is_rotation = self.story.changes_a_secret() && self.reference.rotations.reach(name, path);
        let rule = if is_rotation { Rule::RotationIsApplied } else { self.rule_for(name) };
        let [found, wanted] = [&found, &wanted].map(|fields| shown(fields.get(path), child));
        Some((rule, format!("{name} has {found} for {path}, where a fresh run has {wanted}")))
    }

    /// Checks that the owner has no child which a fresh run does not make.
    fn check_unwanted(&self, owner: &str) -> Result<(), Violation> {
        if self.story.hides_children() {
            return Ok(());
        }
        for (name, child) in self.found.children_of(owner) {
            let kind = &child.target.kind;
            let is_one_too_many =
                self.count(self.found, owner, kind) > self.count(&self.fresh.main, owner, kind);
            if is_one_too_many && !self.fresh.main.existing.contains(name) && !child.is_kept_with_resource {
                let detail =
                    format!("{owner} is Ready, and has {name}, which a fresh run of its spec does not make");
                self.broken(Rule::ChildrenFollowTheSpec, detail)?;
            }
        }
        Ok(())
    }

    /// Checks that the owner's pods have not outlived what they read as they started.
    fn check_environments(&self, owner: &str) -> Result<(), Violation> {
        // A fault can hide from the operator a change that pods have seen, and that is then undone.
        if !self.story.is_faultless() {
            return Ok(());
        }
        for (name, child) in self.found.children_of(owner) {
            if let Some(input) = &child.outdated_input {
                let detail = format!(
                    "{owner} is Ready, and the pods of {name} still have {input} as it was when they started. \
                     Only a change to their template restarts them"
                );
                self.broken(Rule::PodsFollowTheirEnvironment, detail)?;
            }
        }
        Ok(())
    }

    fn check_left_behind(&self) -> Result<(), Violation> {
        if self.story.hides_children() {
            return Ok(());
        }
        for (name, child) in &self.found.children {
            // Such a Secret stays with an orphan: see `docs/secrets.md`.
            if child.is_kept_with_resource && self.found.has_orphans {
                continue;
            }
            // Another object may want it too.
            if !self.found.existing.contains(&child.owner) && !self.fresh.main.existing.contains(name) {
                self.broken(
                    Rule::NoChildLeftBehind,
                    format!("{} has gone, and {name} is still there", child.owner),
                )?;
            }
        }
        Ok(())
    }

    /// Checks a run whose workloads are still stalled.
    pub fn check_stalled(&self) -> Result<(), Violation> {
        if self.story.ends_in_stalled_rollouts() {
            self.check_waits_for_pods()
        } else {
            self.check_can_be_undone()
        }
    }

    /// Old pods may still serve, but `kubectl wait` and Argo CD take Ready to mean that the present spec does.
    fn check_waits_for_pods(&self) -> Result<(), Violation> {
        for owner in &self.found.ready {
            for (name, _) in
                self.found.children_of(owner).filter(|(_, child)| child.runs_pods && child.is_stalled)
            {
                let detail = format!("{owner} is Ready, and the rollout of {name} has not ended");
                self.broken(Rule::ReadyWaitsForPods, detail)?;
            }
        }
        Ok(())
    }

    /// Checks that the operator is not just waiting for an old spec.
    fn check_can_be_undone(&self) -> Result<(), Violation> {
        for owner in &self.fresh.main.ready {
            let stalled = self.found.children_of(owner).filter(|(_, child)| child.is_stalled);
            let differences: Option<Vec<_>> =
                stalled.map(|(name, child)| self.first_difference(name, child)).collect();
            // One that stalls with its present spec is a good reason to leave the others as they are.
            if let Some((_, difference)) = differences.unwrap_or_default().first() {
                let detail = format!("{owner} waits for a rollout that never ends, and {difference}");
                self.broken(Rule::BadRolloutCanBeUndone, detail)?;
            }
        }
        Ok(())
    }
}

/// The deletions of children, by their owner's name and their kind. Their own names can differ from run to run.
pub(super) type Deletions = BTreeMap<(String, String), Vec<ChildWrite>>;

/// The first of the deletions `found` that goes beyond those `needed`, and how many of its sort are.
pub(super) fn first_excess<'a>(found: &'a Deletions, needed: &Deletions) -> Option<(&'a ChildWrite, usize)> {
    found.iter().find_map(|(key, writes)| {
        let allowed = needed.get(key).map_or(0, Vec::len);
        Some((writes.get(allowed)?, allowed))
    })
}

pub(super) fn deletions(sim: &Simulator) -> Deletions {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for write in sim.objects.lock().journal.writes.iter().filter(|write| write.verb == Verb::Delete) {
        all.entry((write.by.to_string(), write.child.kind.clone())).or_default().push(write.clone());
    }
    all
}
