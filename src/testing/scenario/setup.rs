//! What the author has said about a scenario.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use crate::{
    Operator,
    testing::{CloudRule, Object, Simulator, Step, World, cloud::State, hazard::Hazard, simulator::Block},
};

pub(super) type Rule = (String, Box<dyn Fn(&Simulator) -> Result<(), String>>);
pub(super) type Action = Box<dyn Fn(&mut Simulator)>;

pub(super) struct Setup {
    pub build: Rc<dyn Fn(&World) -> Operator>,
    /// Several of one name are versions of one object.
    pub objects: Vec<Object>,
    pub given: Vec<Action>,
    pub own_steps: Vec<(String, Action)>,
    pub always: Vec<Rule>,
    pub eventually: Vec<Rule>,
    pub blocks: Vec<Block>,
    pub waived: BTreeSet<CloudRule>,
    /// A field that a spec leaves out must be as in a new resource.
    pub clears_unset: bool,
    pub limit: Duration,
}

impl Setup {
    /// The cloud passes over `first_id` ids.
    pub fn start(&self, seed: u64, first_id: usize) -> Simulator {
        let build = self.build.clone();
        let mut sim = Simulator::new(seed, move |world| build(world));
        sim.blocks.clone_from(&self.blocks);
        State::of(sim.world(), |state| {
            state.model.first_id = first_id;
            state.ownership.waived.clone_from(&self.waived);
        });
        self.given.iter().for_each(|action| action(&mut sim));
        sim
    }

    /// False for an own step that this scenario lacks.
    pub fn perform(&self, sim: &mut Simulator, step: &Step) -> bool {
        let Step::Own(name) = step else {
            sim.step(step.clone());
            return true;
        };
        let Some((_, action)) = self.own_steps.iter().find(|(known, _)| known == name) else { return false };
        action(sim);
        sim.world().ledger.lock().count(Hazard::Own(name.clone()));
        true
    }

    pub fn versions<'a>(&'a self, of: &'a Object) -> impl Iterator<Item = &'a Object> {
        self.objects.iter().filter(|other| other.target == of.target)
    }

    pub fn first<'a>(&'a self, of: &'a Object) -> &'a Object {
        self.versions(of).next().unwrap_or(of)
    }

    /// The first version of each.
    pub fn firsts(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| std::ptr::eq(self.first(object), *object))
    }

    /// Every later version.
    pub fn edits(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| self.first(object) != *object)
    }
}
