//! What the author has said about a scenario.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use serde_json::Value;

use super::story::{can_leave_orphans, is_from_backup};
use crate::{
    Operator,
    lifecycle::{Target, time::after},
    testing::{
        Object, Simulator, Step, Violation, World,
        cloud::CloudState,
        hazard::Hazard,
        rule::Rule,
        secrets::Secrets,
        simulator::{Block, START},
    },
};

/// How much later a control run begins. It differs in every part of a date.
const CONTROL_DELAY: Duration = Duration::from_secs(400 * 86_400 + 3 * 3600 + 7 * 60 + 11);

/// One of the author's rules: its name, and a check that says what is wrong.
pub(super) type OwnRule = (String, Box<dyn Fn(&Simulator) -> Result<(), String>>);
pub(super) type Action = Box<dyn Fn(&mut Simulator)>;
pub(super) type Build = Rc<dyn Fn(&World) -> Operator>;

/// Which of two runs with the same specs a probe is. They differ in their UIDs, versions, generations, times and
/// the cloud's ids.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ids {
    Main,
    Control,
}

pub(super) struct Setup {
    pub build: Build,
    /// The release that [`Step::Upgrade`] changes to. Where there is one, it is the operator under test.
    pub upgrade: Option<Build>,
    /// Several of one name are versions of one object.
    pub objects: Vec<Object>,
    /// The schema of each object that was given with one.
    pub schemas: BTreeMap<Target, fn() -> Value>,
    /// What is done before each schedule.
    pub given: Vec<Action>,
    pub own_steps: Vec<(String, Action)>,
    pub always: Vec<OwnRule>,
    pub eventually: Vec<OwnRule>,
    pub blocks: Vec<Block>,
    pub waived: BTreeSet<Rule>,
    /// The fields, such as `spec.timeout`, whose edits rightly change nothing that the kit can see.
    pub without_effect: Vec<String>,
    /// A field that a spec leaves out must be as in a new resource, in a managed kind too.
    pub clears_unset: bool,
    /// The author's rules allow for faults of the cluster, and there are to be more of those.
    pub stresses_cluster: bool,
    /// The same for backups.
    pub stresses_backups: bool,
    /// The first thing that the author has said which makes no sense.
    pub mistake: Option<String>,
    /// How soon after the faults stop everything must have converged.
    pub limit: Duration,
}

impl Setup {
    /// A fresh simulator, ready for these steps. It runs the earlier release only if they upgrade that.
    pub fn start(&self, seed: u64, steps: &[Step]) -> Simulator {
        let upgrades = steps.iter().any(|step| matches!(step, Step::Upgrade));
        let build = if upgrades { self.build.clone() } else { self.latest() };
        self.prepared(Simulator::new(seed, move |world| build(world)))
    }

    pub fn start_probe(&self, ids: Ids) -> Simulator {
        if ids == Ids::Main {
            return self.start(u64::MAX, &[]);
        }
        let build = self.latest();
        let sim =
            Simulator::starting_at(after(START, CONTROL_DELAY), u64::MAX - 1, move |world| build(world));
        sim.objects.lock().skip_numbers();
        CloudState::with(sim.world(), |state| state.model.id_offset = 1000);
        self.prepared(sim)
    }

    fn latest(&self) -> Build {
        self.upgrade.as_ref().unwrap_or(&self.build).clone()
    }

    fn prepared(&self, mut sim: Simulator) -> Simulator {
        sim.blocks.clone_from(&self.blocks);
        sim.objects.lock().secrets = Some(Secrets::default());
        CloudState::with(sim.world(), |state| state.ownership.waived.clone_from(&self.waived));
        for prepare in &self.given {
            prepare(&mut sim);
        }
        // What is given must always be there, so no restore goes back to before it.
        sim.step(Step::Snapshot);
        sim
    }

    /// Takes one step. It fails for one that needs something which this scenario lacks.
    pub fn perform(&self, sim: &mut Simulator, step: &Step) -> Result<(), Violation> {
        let lacks_it =
            || Violation::new("the schedule is this scenario's", format!("it has no step \"{step}\""));
        match step {
            Step::Own(name) => {
                let (_, action) =
                    self.own_steps.iter().find(|(known, _)| known == name).ok_or_else(lacks_it)?;
                action(sim);
                sim.world().ledger.lock().count(Hazard::Own(name.clone()));
            }
            Step::Upgrade => {
                let build = self.upgrade.clone().ok_or_else(lacks_it)?;
                sim.upgrade(move |world| build(world));
            }
            _ => sim.step(step.clone()),
        }
        Ok(())
    }

    /// Whether the author's rules can be expected to hold after this step. Most say that a fake holds nothing but
    /// what the objects ask for, and no operator can keep to that once an object has gone with no cleanup.
    pub fn own_rules_allow_for(&self, step: &Step, uses_cloud: bool) -> bool {
        if can_leave_orphans(step) {
            return self.stresses_cluster;
        }
        // Only in the model cloud does a scenario clear away what a restored object may not delete.
        !is_from_backup(step) || uses_cloud || self.stresses_backups || self.stresses_cluster
    }

    /// Whether the scenario has an object of this name, with the kind and the namespace of `like`.
    pub fn has_object_named(&self, like: &Target, name: &str) -> bool {
        let target = like.at(like.namespace.as_deref(), Some(name));
        self.objects.iter().any(|object| object.target == target)
    }

    pub fn first_version<'a>(&'a self, of: &'a Object) -> &'a Object {
        self.objects.iter().find(|other| other.target == of.target).unwrap_or(of)
    }

    /// The first version of each object.
    pub fn first_versions(&self) -> impl Iterator<Item = &Object> {
        // By address, so that an object which was added twice comes once.
        self.objects.iter().filter(|object| std::ptr::eq(self.first_version(object), *object))
    }

    /// Every version that differs from its object's first.
    pub fn edits(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| self.first_version(object) != *object)
    }
}
