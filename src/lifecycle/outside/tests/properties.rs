//! The machine against a cloud whose reads lag and whose calls land late, with a crash at any step.

use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::lifecycle::tests::properties::config;

/// More than any attempt needs.
const MAX_STEPS: usize = 16;

#[derive(Clone, Copy, Debug)]
enum Fate {
    Lands,
    Refused,
    /// It has no clear answer, and lands after this long, or never.
    InDoubt(Option<Duration>),
    /// The operator dies once the call is sent, and that lands after this long, or never.
    Crash(Option<Duration>),
}

#[derive(Clone, Debug)]
enum Move {
    /// With the fate of its calls, and how far its reads lag.
    Attempt(Fate, Duration),
    Wait(Duration),
    Edit,
    Delete,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let time = || select(&[0, 1, 29, 31, 200, 299]).prop_map(Duration::from_secs);
    let fate = prop_oneof![
        3 => Just(Fate::Lands),
        1 => Just(Fate::Refused),
        2 => proptest::option::of(time()).prop_map(Fate::InDoubt),
        1 => proptest::option::of(time()).prop_map(Fate::Crash),
    ];
    let one = prop_oneof![
        10 => (fate, time()).prop_map(|(fate, lag)| Move::Attempt(fate, lag)),
        8 => time().prop_map(Move::Wait),
        2 => Just(Move::Edit),
        1 => Just(Move::Delete),
    ];
    vec(one, 0..60)
}

/// One that was made, or will be when its create lands.
struct Made {
    token: String,
    from: Timestamp,
    until: Option<Timestamp>,
    sizes: Vec<(Timestamp, u32)>,
}

struct World {
    rig: Rig,
    made: Vec<Made>,
    wanted: u32,
    is_let_go: bool,
}

impl World {
    fn there(&self, time: Timestamp) -> impl Iterator<Item = usize> {
        let is_there = move |made: &Made| made.from <= time && made.until.is_none_or(|until| time < until);
        (0..self.made.len()).filter(move |index| is_there(&self.made[*index]))
    }

    fn size(&self, index: usize, time: Timestamp) -> u32 {
        self.made[index]
            .sizes
            .iter()
            .filter(|(from, _)| *from <= time)
            .max_by_key(|(from, _)| *from)
            .unwrap()
            .1
    }

    /// It gives the id of what a create makes.
    fn land(&mut self, call: &Call, at: Timestamp) -> Option<String> {
        match call {
            Call::Create { token, .. } => {
                let knows_tokens = self.rig.context.settings.finds == Finds::ByToken;
                let index = self.made.iter().position(|made| knows_tokens && made.token == *token);
                let index = index.unwrap_or_else(|| {
                    self.made.push(Made { token: token.clone(), from: at, until: None, sizes: vec![] });
                    self.made.len() - 1
                });
                let made = &mut self.made[index];
                made.from = made.from.min(at);
                made.sizes.insert(0, (Timestamp::MIN, self.wanted));
                return Some(index.to_string());
            }
            Call::Update { seen, .. } => {
                self.made[seen.id.parse::<usize>().unwrap()].sizes.push((at, self.wanted))
            }
            Call::Delete(seen) => {
                let until = &mut self.made[seen.id.parse::<usize>().unwrap()].until;
                *until = Some(until.map_or(at, |other| other.min(at)));
            }
            Call::Stamp { .. } => panic!("each has its identity"),
        }
        None
    }

    /// It gives the last step, unless the operator dies.
    fn attempt(&mut self, fate: Fate, lag: Duration) -> Option<Step> {
        let now = self.rig.context.now;
        self.rig.context.new_token = format!("{now} {}", self.rig.log.len());
        self.rig.context.has_updated = false;
        let mut input = Input::Begin;
        for _ in 0..MAX_STEPS {
            let shown = Vec::from_iter(self.there(now - lag).map(|index| own(&index.to_string())));
            input = match self.rig.give(input) {
                Step::Locate => Input::Located,
                Step::Search | Step::PublishAndSearch => {
                    let matches = if self.rig.context.settings.can_search() { shown } else { Vec::new() };
                    self.rig.context.reading = Reading { matches, by_id: Vec::new() };
                    Input::Read
                }
                Step::ReadById(id) => {
                    let found = shown.into_iter().find(|seen| seen.id == id);
                    self.rig.context.reading.by_id.push((id, found));
                    Input::Read
                }
                Step::Compare(seen) => {
                    let found = self.size(seen.id.parse().unwrap(), now - lag);
                    Input::Compared(seen, differences(found, self.wanted))
                }
                Step::Send(.., call) => {
                    self.rig.context.has_updated |= matches!(call, Call::Update { .. });
                    if let Fate::InDoubt(Some(delay)) | Fate::Crash(Some(delay)) = fate {
                        self.land(&call, now + delay);
                    }
                    match fate {
                        Fate::Lands => Input::Accepted(self.land(&call, now)),
                        Fate::Refused => Input::CallFailed(Failure::new(Class::Quota, "no room")),
                        Fate::InDoubt(_) => Input::CallFailed(Failure::unanswered("reset")),
                        Fate::Crash(_) => return None,
                    }
                }
                end @ (Step::Done(_) | Step::Wait { .. } | Step::Fail(_)) => {
                    self.is_let_go = matches!(end, Step::Done(_)) && self.rig.context.is_deleting();
                    return Some(end);
                }
                step => panic!("nothing here calls for {step:?}"),
            };
        }
        panic!("the attempt does not end");
    }

    fn play(&mut self, one: &Move) {
        match *one {
            _ if self.is_let_go => {}
            Move::Attempt(fate, lag) => drop(self.attempt(fate, lag)),
            Move::Wait(time) => self.rig.wait(time),
            Move::Edit => {
                self.wanted += 1;
                self.rig.context.object.generation += 1;
            }
            Move::Delete => self.rig.context.circumstances.is_deleting = true,
        }
    }

    /// Follows the machine's own timers on a sound cloud. False if it asks for a person.
    fn settle(&mut self) -> bool {
        for _ in 0..200 {
            if self.is_let_go {
                return true;
            }
            match self.attempt(Fate::Lands, Duration::ZERO) {
                Some(Step::Done(None)) => return true,
                Some(Step::Done(Some(wait)) | Step::Wait { poll: wait, .. }) => self.rig.wait(wait),
                Some(Step::Fail(failure)) if failure.code() == Some("OutcomeUnknown") => return false,
                _ => self.rig.wait(SECOND),
            }
        }
        panic!("it does not settle: {:?}", self.rig.outside);
    }
}

fn played(finds: Finds, moves: &[Move]) -> World {
    let mut world = World { rig: Rig::new("own"), made: Vec::new(), wanted: 0, is_let_go: false };
    world.rig.context.settings.finds = finds;
    moves.iter().for_each(|one| world.play(one));
    world
}

fn finds() -> impl Strategy<Value = Finds> {
    select(&[Finds::BySearch, Finds::ByToken, Finds::ByIdOnly])
}

proptest! {
    #![proptest_config(config(512))]

    #[test]
    fn nothing_is_made_twice_or_left_behind_and_only_a_cloud_with_no_search_needs_a_person(
        finds in finds(),
        moves in moves(),
    ) {
        let mut world = played(finds, &moves);
        let has_settled = world.settle();
        prop_assert!(has_settled || finds != Finds::BySearch);
        prop_assert!(world.made.len() <= 1);
        if has_settled {
            prop_assert_eq!(world.there(Timestamp::MAX).count(), usize::from(!world.is_let_go));
        }
    }

    #[test]
    fn the_state_is_the_fold_of_its_events_as_they_are_stored(finds in finds(), moves in moves()) {
        let Rig { outside, log, .. } = played(finds, &moves).rig;
        let mut replayed = Outside::default();
        for (event, at) in log {
            replayed.apply(&serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap(), at);
            let json = serde_json::to_string(&replayed).unwrap();
            prop_assert_eq!(&serde_json::from_str::<Outside>(&json).unwrap(), &replayed);
        }
        prop_assert_eq!(replayed, outside);
    }

    #[test]
    fn a_check_of_what_has_settled_records_nothing(moves in moves()) {
        let mut world = played(Finds::BySearch, &moves);
        world.settle();
        let length = world.rig.log.len();
        world.play(&Move::Attempt(Fate::Lands, Duration::ZERO));
        prop_assert_eq!(world.rig.log.len(), length);
    }

    /// As from a status that someone has edited.
    #[test]
    fn any_order_of_events_leaves_a_machine_that_goes_on(moves in moves(), order in vec(any::<prop::sample::Index>(), 0..12)) {
        let mut world = played(Finds::BySearch, &moves);
        let events = [world.rig.log.iter().map(|(event, _)| event.clone()).collect(), vec![
            Event::OperationFailed,
            Event::Ignored,
            Event::NeverListed,
            Event::Answered { answer: Answer::Refused },
        ]].concat();
        order.iter().for_each(|index| world.rig.record(index.get(&events).clone()));
        world.is_let_go = false;
        prop_assert!(world.attempt(Fate::Lands, Duration::ZERO).is_some());
    }
}
