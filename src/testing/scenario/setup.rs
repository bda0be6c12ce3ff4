//! What the author has said about a scenario.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use crate::{
    Operator,
    testing::{
        CloudRule, Object, Simulator, Step, Violation, World, cloud::CloudState, hazard::Hazard,
        simulator::Block,
    },
};

/// One of the author's rules: its name, and a check that says what is wrong.
pub(super) type Rule = (String, Box<dyn Fn(&Simulator) -> Result<(), String>>);
pub(super) type Action = Box<dyn Fn(&mut Simulator)>;

pub(super) struct Setup {
    pub build: Rc<dyn Fn(&World) -> Operator>,
    /// Several of one name are versions of one object.
    pub objects: Vec<Object>,
    /// What is done before each schedule.
    pub given: Vec<Action>,
    pub own_steps: Vec<(String, Action)>,
    pub always: Vec<Rule>,
    pub eventually: Vec<Rule>,
    pub blocks: Vec<Block>,
    pub waived: BTreeSet<CloudRule>,
    /// A field that a spec leaves out must be as in a new resource.
    pub clears_unset: bool,
    /// How soon after the faults stop everything must have converged.
    pub limit: Duration,
}

impl Setup {
    /// A fresh simulator, ready for a schedule.
    pub fn start(&self, seed: u64) -> Simulator {
        self.start_with_id_offset(seed, 0)
    }

    /// [`start`](Self::start), with a cloud that passes over this many ids.
    pub fn start_with_id_offset(&self, seed: u64, id_offset: usize) -> Simulator {
        let build = self.build.clone();
        let mut sim = Simulator::new(seed, move |world| build(world));
        sim.blocks.clone_from(&self.blocks);
        CloudState::with(sim.world(), |state| {
            state.model.id_offset = id_offset;
            state.ownership.waived.clone_from(&self.waived);
        });
        for prepare in &self.given {
            prepare(&mut sim);
        }
        sim
    }

    /// Takes one step. It fails for an own step that this scenario lacks.
    pub fn perform(&self, sim: &mut Simulator, step: &Step) -> Result<(), Violation> {
        let Step::Own(name) = step else {
            sim.step(step.clone());
            return Ok(());
        };
        let Some((_, action)) = self.own_steps.iter().find(|(known, _)| known == name) else {
            return Err(Violation::new(
                "the schedule is this scenario's",
                format!("it has no step \"{step}\""),
            ));
        };
        action(sim);
        sim.world().ledger.lock().count(Hazard::Own(name.clone()));
        Ok(())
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
