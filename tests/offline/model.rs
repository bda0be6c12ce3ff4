//! The engine against a model that shares no code with it, and knows next to nothing of restarts.

use std::time::Duration;

use kube_rearm::Backoff;
use proptest::{collection::vec, option, prelude::*, sample::select};

use crate::{cloud::*, kit::seeded};

const COUNT: usize = 4;
/// No timer is longer, and none fires between two moves unless it would change nothing.
const TIMER: Duration = Duration::from_secs(36_000);

#[derive(Clone, Copy, Debug)]
enum Trigger {
    /// With the earlier resource that it needs from now on.
    Edit(Option<usize>),
    Retry,
    Timer,
    Delete,
}

/// The cloud's answer for one resource changes, something prompts an attempt, and the operator
/// perhaps dies a moment later.
#[derive(Clone, Debug)]
struct Move {
    index: usize,
    answer: Option<Class>,
    trigger: Trigger,
    restart: Option<(u64, Step)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Seen {
    state: State,
    root: Option<Class>,
    latest: Option<Class>,
}

#[derive(Default)]
struct Model {
    resources: [Option<(Seen, Option<usize>)>; COUNT],
    answers: [Option<Class>; COUNT],
    /// Its last attempt was a wake that found nothing, which its status does not show.
    is_unpublished: [bool; COUNT],
}

impl Model {
    fn is_ready(&self, index: usize) -> bool {
        self.resources[index].is_some_and(|(seen, _)| seen.state == State::Ready)
    }

    /// Gives which resources have had an attempt.
    fn play(&mut self, one: &Move) -> [bool; COUNT] {
        let (mut tried, mut changed) = ([false; COUNT], [false; COUNT]);
        self.answers[one.index] = one.answer;
        match one.trigger {
            Trigger::Edit(needs) => self.resources[one.index] = Some((Seen::default(), needs)),
            Trigger::Delete => self.resources[one.index] = None,
            Trigger::Retry | Trigger::Timer => {}
        }
        changed[one.index] = matches!(one.trigger, Trigger::Edit(_) | Trigger::Delete);
        for index in 0..COUNT {
            let Some((before, needs)) = self.resources[index] else { continue };
            let stirred = needs.is_some_and(|other| changed[other]);
            tried[index] = stirred
                || match one.trigger {
                    Trigger::Timer => before.state != State::Ready,
                    _ => index == one.index,
                };
            if tried[index] {
                let after = match self.answers[index] {
                    _ if needs.is_some_and(|other| !self.is_ready(other)) => {
                        Seen { state: State::AwaitingDependency, ..before }
                    }
                    None => Seen { state: State::Ready, root: None, latest: None },
                    Some(class) => {
                        let state =
                            if class == Class::Invalid { State::TerminalFailed } else { State::RetryBackoff };
                        Seen { state, root: before.root.or(Some(class)), latest: Some(class) }
                    }
                };
                self.resources[index] = Some((after, needs));
                let (was, is) = (before.state == State::Ready, after.state == State::Ready);
                changed[index] |= was != is;
                let is_asked = index == one.index && !matches!(one.trigger, Trigger::Timer);
                self.is_unpublished[index] = was && is && !is_asked;
            }
        }
        tried
    }
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let one = (0..COUNT).prop_flat_map(|index| {
        let needs = (0..=index).prop_map(move |other| Trigger::Edit((other < index).then_some(other)));
        let trigger = prop_oneof![4 => needs, 3 => Just(Trigger::Retry), 2 => Just(Trigger::Timer), 1 => Just(Trigger::Delete)];
        let answer = option::weighted(0.4, select(&[Class::Quota, Class::Conflict, Class::Invalid]));
        let restart = option::weighted(0.4, (select(&[0, 5, 15, 25, 5000]), select(&[Step::Crash, Step::LoseDisk, Step::Failover])));
        (answer, trigger, restart).prop_map(move |(answer, trigger, restart)| {
            Move { index, answer: answer.filter(|_| !matches!(trigger, Trigger::Delete)), trigger, restart }
        })
    });
    vec(one, 1..40)
}

proptest! {
    #![proptest_config(seeded("model", 128))]

    #[test]
    fn states_causes_and_attempts_are_those_of_the_model(moves in moves()) {
        let slow = Backoff::RETRY.floor(TIMER).cap(TIMER).never_terminal();
        let policy = Policy::default().backoff(Class::Quota, slow).backoff(Class::Conflict, slow).dependency_fallback(TIMER);
        let mut sim = Simulator::new(0, move |world| {
            let timers = Operator::new().policy(policy.clone()).resync_period(Period::NEVER).terminal_period(Period::every(TIMER));
            timers.sibling_wakes(false).shared_cause_wakes(false)
                // The model deletes at once. `in_use.rs` tests the wait for users.
                .manage_with(things(world), KindOptions::new().ignore_users())
        });
        let (mut model, all) = (Model::default(), [0, 1, 2, 3].map(|index| thing(&format!("t{index}"))));
        for (one, size) in moves.iter().zip(1..) {
            let (own, tries) = (&all[one.index], all.each_ref().map(|each| sim.tries(each)));
            sim.world().cloud(|cloud: &mut Cloud| match one.answer {
                Some(class) => cloud.failing.insert(own.name().into(), Failure::new(class, "no")),
                None => cloud.failing.remove(own.name()),
            });
            match one.trigger {
                Trigger::Edit(needs) => sim.apply(&needs.iter().fold(own.clone().size(size), |own, other| own.needs(all[*other].name()))),
                Trigger::Retry => sim.step(Step::Retry(own.into())),
                Trigger::Timer => sim.advance(TIMER),
                Trigger::Delete => sim.delete(own),
            }
            if let Some((millis, restart)) = &one.restart {
                sim.advance(Duration::from_millis(*millis));
                sim.step(restart.clone());
            }
            sim.advance(MINUTE + 10 * SECOND);

            let tried = model.play(one);
            for (index, each) in all.iter().enumerate() {
                let life = sim.lifecycle(each);
                let class = |cause: Option<&kube_rearm::Cause>| cause.map(|cause| cause.class);
                let seen = Seen { state: life.state(), root: class(life.root_cause()), latest: class(life.latest_failure()) };
                prop_assert_eq!(sim.get(each).map(|_| seen), model.resources[index].map(|(seen, _)| seen), "t{} after {:?}", index, one);
                let has_other_store = matches!(one.restart, Some((_, Step::LoseDisk | Step::Failover)));
                if has_other_store && model.is_unpublished[index] && !tried[index] {
                    prop_assert!(sim.tries(each) <= tries[index] + 1, "more than one check of t{} after {:?}", index, one);
                } else if model.is_ready(index) {
                    prop_assert_eq!(sim.tries(each) > tries[index], tried[index], "attempts on t{} after {:?}", index, one);
                }
            }
            sim.check_promises().unwrap();
        }
    }
}
