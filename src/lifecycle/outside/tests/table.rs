//! Every state against every input. The table in the docs is made from it.

use super::{state::Stage, *};

type Enter = fn(&mut Rig);
/// None where the input cannot come in that state.
type Give = fn(&mut Rig) -> Option<Step>;

const STATES: [(&str, Enter); 6] = [
    ("Absent", |_| {}),
    ("Creating, in doubt", |rig| {
        rig.send_create();
        rig.give(Input::CallFailed(Failure::unanswered("reset")));
    }),
    ("Creating, accepted", |rig| {
        rig.send_create();
        rig.give(Input::Accepted(Some("a".into())));
    }),
    ("Present", |rig| rig.make("a")),
    ("Missing", |rig| {
        rig.make("a");
        rig.read(&[]);
    }),
    ("Deleting", |rig| {
        rig.make("a");
        rig.context.circumstances.is_deleting = true;
        rig.read(&[own("a")]);
        rig.give(Input::Accepted(None));
    }),
];

fn deleted(rig: &mut Rig) -> &mut Rig {
    rig.context.circumstances.is_deleting = true;
    rig
}

/// Reads the same until the machine has no more to wait for.
fn for_good(rig: &mut Rig, matches: &[Seen]) -> Option<Step> {
    loop {
        match rig.read(matches) {
            Step::Wait { poll, .. } => rig.wait(poll),
            step => return Some(step),
        }
    }
}

/// Gives `input` with the state's own call under way: a create, an update or a delete.
fn in_call(rig: &mut Rig, input: Input) -> Option<Step> {
    match &mut rig.outside.state {
        State::Creating(create) if create.id.is_none() => create.stage = Stage::Sent,
        State::Deleting { stage, .. } => *stage = Stage::Sent,
        State::Present { .. } => drop(rig.give(Input::Compared(own("a"), differences(1, 2)))),
        _ => return None,
    }
    Some(rig.give(input))
}

/// Gives `input` with the operation of an accepted call running.
fn in_operation(rig: &mut Rig, input: Input) -> Option<Step> {
    if matches!(rig.outside.state, State::Present { .. }) {
        in_call(rig, Input::Accepted(None));
    }
    matches!(rig.outside.state.stage()?, Stage::Accepted(_)).then(|| rig.give(input))
}

fn if_present(rig: &mut Rig, input: Input) -> Option<Step> {
    matches!(rig.outside.state, State::Present { .. }).then(|| rig.give(input))
}

fn with_request(rig: &mut Rig) -> &mut Rig {
    rig.context.settings.adoption = Adoption::All;
    rig.context.requests.adopt = Some(Adopt { id: "a".into(), is_fresh: true });
    rig
}

fn failure(class: Class) -> Failure {
    Failure::new(class, "no")
}

const INPUTS: [(&str, Give); 30] = [
    ("An attempt begins", |rig| Some(rig.give(Input::Begin))),
    ("The place is the same", |rig| Some(rig.give(Input::Located))),
    ("The place is another", |rig| {
        rig.context.located.place = Some(Place { words: "east".into(), digest: "e".into() });
        Some(rig.give(Input::Located))
    }),
    ("A read shows its own", |rig| Some(rig.read(&[own("a")]))),
    ("…and the object is deleted", |rig| Some(deleted(rig).read(&[own("a")]))),
    ("A read shows nothing", |rig| Some(rig.read(&[]))),
    ("…and that lasts", |rig| for_good(rig, &[])),
    ("…and lasts, and the object is deleted", |rig| for_good(deleted(rig), &[])),
    ("Reads show only a namesake", |rig| for_good(rig, &[Seen::new("b").identity(None::<&str>)])),
    ("A read shows two matches", |rig| Some(rig.read(&[own("a"), own("b")]))),
    ("No field differs", |rig| if_present(rig, Input::Compared(own("a"), differences(1, 1)))),
    ("…beside a second match", |rig| {
        rig.context.reading.matches = vec![own("a"), own("b")];
        if_present(rig, Input::Compared(own("a"), differences(1, 1)))
    }),
    ("A field differs", |rig| if_present(rig, Input::Compared(own("a"), differences(1, 2)))),
    ("A fixed field differs", |rig| {
        let mut differences = differences(1, 2);
        differences.fields[0].is_fixed = true;
        if_present(rig, Input::Compared(own("a"), differences))
    }),
    ("The resource is busy", |rig| {
        if_present(rig, Input::Compared(own("a").busy("resizing"), differences(1, 2)))
    }),
    ("Its call is accepted", |rig| in_call(rig, Input::Accepted(None))),
    ("Its call is refused", |rig| in_call(rig, Input::CallFailed(failure(Class::Quota)))),
    ("Its call is in doubt", |rig| in_call(rig, Input::CallFailed(failure(Class::Transient)))),
    ("Its call was cut short", |rig| in_call(rig, Input::Begin)),
    ("Its operation succeeds", |rig| in_operation(rig, Input::OperationSucceeded)),
    ("Its operation fails", |rig| in_operation(rig, Input::OperationFailed(Some(failure(Class::Quota))))),
    ("Its operation times out", |rig| {
        in_operation(rig, Input::OperationLost(Some(failure(Class::Transient))))
    }),
    ("A read shows what is to be adopted", |rig| Some(with_request(rig).read(&[Seen::new("a")]))),
    ("…and that fits the spec", |rig| {
        let input = Input::Compared(Seen::new("a"), differences(1, 2));
        rig.outside.id().is_none().then(|| with_request(rig).give(input))
    }),
    ("…and its claim is granted", |rig| {
        rig.outside.id().is_none().then(|| with_request(rig).give(Input::Claimed(Seen::new("a"), true)))
    }),
    ("…and its claim is refused", |rig| {
        rig.outside.id().is_none().then(|| with_request(rig).give(Input::Claimed(Seen::new("a"), false)))
    }),
    ("It has been stamped", |rig| if_present(rig, Input::Stamped(own("a")))),
    ("The adoption is acknowledged", |rig| if_present(rig, Input::Acknowledged(own("a")))),
    ("Another verb fails", |rig| Some(rig.give(Input::Failed(failure(Class::Auth))))),
    ("…to sign in, and the object is deleted", |rig| {
        Some(deleted(rig).give(Input::Failed(failure(Class::Auth))))
    }),
];

fn in_words(step: &Step, is_deleting: bool) -> String {
    match step {
        Step::Locate => "place".into(),
        Step::Poll => "poll".into(),
        Step::Search | Step::PublishAndSearch | Step::ReadById(_) | Step::DropRequest => "read".into(),
        Step::Compare(_) => "compare".into(),
        Step::Claim(..) => "claim".into(),
        Step::Acknowledge(_) => "acknowledge".into(),
        Step::Send(.., call) => format!("**{}**", call.name()),
        Step::LeaveFields(..) => "ask".into(),
        Step::Done(_) => if is_deleting { "let go" } else { "Ready" }.into(),
        Step::Wait { .. } => "wait".into(),
        Step::Fail(failure) | Step::FailAtGate(_, failure) => {
            failure.code().map_or("fail".into(), |code| format!("`{code}`"))
        }
    }
}

#[test]
fn the_docs_show_what_every_input_does_in_every_state() {
    let mut table =
        format!("| Input | {} |\n|{}\n", STATES.map(|(name, _)| name).join(" | "), "---|".repeat(7));
    for (label, give) in INPUTS {
        let cells = STATES.map(|(_, enter)| {
            let mut rig = Rig::new("own");
            enter(&mut rig);
            let before = rig.outside.state.name();
            let Some(step) = give(&mut rig) else { return "·".into() };
            let step = in_words(&step, rig.context.circumstances.is_deleting);
            match rig.outside.state.name() {
                after if after == before => step,
                after => format!("{after}: {step}"),
            }
        });
        table += &format!("| {label} | {} |\n", cells.join(" | "));
    }
    let docs = include_str!("../../../../docs/outside.md");
    assert!(docs.contains(&table), "docs/outside.md should hold:\n{table}");
}
