//! Records of other operators, and of earlier objects.

use super::*;

/// Whether `reader` takes over what `writer` has put into status.
fn learns(reader: &mut Rig, writer: &Rig) -> bool {
    let event = reader.outside.learn_from(&writer.outside, &writer.context.store, &reader.context.store);
    event.map(|event| reader.record(event)).is_some()
}

#[test]
fn the_loser_takes_the_winners_create_as_in_doubt_and_its_echo_is_no_news() {
    let (mut winner, mut loser) = (Rig::new("a"), Rig::new("b"));
    winner.send_create();
    loser.send_create();
    assert!(learns(&mut loser, &winner));
    assert!(!learns(&mut loser, &winner) && !learns(&mut winner, &loser));
    assert_eq!(wait_before_create(&mut loser), 10 * MINUTE);
    assert!(learns(&mut winner, &loser), "it has taken over");
}

#[test]
fn only_the_sender_can_say_that_its_create_was_refused() {
    let (mut sender, mut other) = (Rig::new("a"), Rig::new("b"));
    sender.send_create();
    assert!(learns(&mut other, &sender));
    assert!(!learns(&mut other, &Rig::new("c")) && !learns(&mut other, &Rig::new("a")));
    sender.give(Input::CallFailed(Failure::invalid("no")));
    assert!(!learns(&mut sender, &other));
    assert!(learns(&mut other, &sender) && other.is_told_to_create());
}

#[test]
fn a_resource_is_learnt_of_without_its_create_and_is_not_given_up_for_an_older_record() {
    let (mut creator, mut late) = (Rig::new("a"), Rig::new("b"));
    let mut stale = Rig::new("c");
    stale.send_create();
    creator.wait(SECOND);
    creator.make("id");
    assert!(learns(&mut late, &creator));
    assert_eq!(late.outside.id(), Some("id"));
    assert!(!learns(&mut late, &stale) && !learns(&mut late, &Rig::new("c")));
}

#[test]
fn a_backup_passes_on_the_resource_and_no_right_to_delete_it() {
    let (mut earlier, mut restored) = (Rig::new("a"), Rig::new("a"));
    earlier.make("id");
    restored.context.object.is_first = false;
    restored.record(restored.outside.inherit_from(&earlier.outside).unwrap());
    restored.context.circumstances.is_deleting = true;
    assert!(matches!(restored.read(&[own("id")]), Step::Send(proposal, ..) if proposal.is_inherited));
    assert_eq!(restored.outside.inherit_from(&earlier.outside), None);
}
