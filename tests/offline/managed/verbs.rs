//! What a verb is given, what it may not reach, and how its errors are read.

use super::*;

#[test]
fn a_verb_cannot_overwrite_the_layers_own_state() {
    let mut sim = managed::<NOTHING>();
    let a = sim.add(thing("a"));
    sim.quirks(|quirks| quirks.meddles = true);
    sim.then(Step::Retry((&a).into()));
    assert_eq!(sim.quirks(|quirks| quirks.refusals.clone()), ["ReservedKey", "OperationNeedsName"]);
    sim.quirks(|quirks| quirks.meddles = false);
    sim.step(Step::LoseDisk);
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.sent("create"), sim.ids().len()), (false, 1, 0));
}

#[test]
fn not_found_on_a_delete_counts_as_done_in_any_protocol_and_other_errors_do_not() {
    let reply = |status: u16, code: &str| {
        let body = json!({"error": {"code": code, "message": "no"}}).to_string();
        Failure::from_reply(status.try_into().unwrap(), &Default::default(), body)
    };
    for (failure, is_done) in [
        (Failure::from_text("rpc error: code = NotFound desc = no such disk"), true),
        (Failure::new(Class::Dependency, "no").with_code("NOT_FOUND"), true),
        (reply(400, "InvalidVpcID.NotFound"), true),
        (reply(400, "AWS.SimpleQueueService.NonExistentQueue"), true),
        (reply(404, "Gone"), true),
        (reply(400, "DependencyViolation"), false),
        (reply(404, "InvalidAccessKeyId.NotFound").with_class(Class::Auth), false),
    ] {
        let mut sim = managed::<TAG>();
        let a = sim.add(thing("a"));
        sim.fault(Fault::After(1, Box::new(Fault::Fail(failure.clone()))));
        // It goes between the read and the delete.
        sim.delete(&a);
        sim.step(Step::AdvanceCalls(1));
        sim.model().tamper("id-1", Value::Null);
        sim.advance(SECOND);
        let history = sim.history(&a);
        assert_eq!(history.contains("done: delete thing id-1"), is_done, "{failure}");
        assert_eq!(sim.lifecycle(&a).root_cause().is_none(), is_done, "{failure}");
        sim.advance(if is_done { 5 * MINUTE } else { 2 * HOUR });
        assert!(!sim.exists(&a), "{failure}");
    }
}

#[test]
fn not_found_on_a_delete_and_an_empty_read_just_after_a_create_leak_nothing() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let not_found = Failure::new(Class::Dependency, "no").with_code("InvalidVpcID.NotFound");
    sim.fault(Fault::After(1, Box::new(Fault::Fail(not_found))));
    sim.delete(&a);
    sim.step(Step::AdvanceCalls(2));
    sim.fault(Fault::EmptyReads(3 * SECOND));
    sim.advance(HOUR);
    assert_eq!((sim.exists(&a), sim.ids().len(), sim.sent("delete")), (false, 0, 2));
}

#[test]
fn an_object_with_a_misspelt_secret_can_be_deleted_however_its_first_attempt_went() {
    let starts: [fn(&mut Simulator, &mut Thing); 3] = [
        |sim, _| sim.step(Step::RefuseWrites(Refused::Metadata, 10 * SECOND)),
        |sim, a| {
            sim.apply(&*a);
            sim.step(Step::AdvanceWrites(1));
            sim.step(Step::Crash);
        },
        |_, a| a.metadata.annotations = Some([(annotations::IDENTITY.into(), "from-git".into())].into()),
    ];
    for (number, start) in starts.into_iter().enumerate() {
        let (mut sim, mut a) = (managed::<TAG>(), thing("a"));
        a.spec.secret = Some("mistyped".into());
        start(&mut sim, &mut a);
        sim.apply(&a);
        sim.advance(10 * MINUTE);
        assert!(sim.has_finalizer(&a));
        sim.remove(&a);
        assert!(!sim.exists(&a), "start {number}");
        assert_has!(format!("{:?}", sim.events(&a)), "NothingMade", "Secret default/mistyped does not exist");
    }
}

#[test]
fn an_object_that_another_program_has_worked_on_is_not_let_go_without_a_look() {
    let (mut sim, mut a) = (managed::<TAG>(), thing("a"));
    a.spec.secret = Some("gone".into());
    a.metadata.finalizers = Some(vec!["kube-rearm.io/cleanup".into()]);
    let a = sim.add(a);
    sim.remove(&a);
    assert_has!(sim.trouble(&a), "Secret default/gone does not exist");
}

#[test]
fn the_same_id_in_another_account_is_another_resource() {
    let mut sim = Simulator::new(0, adopting::<NOTHING>);
    sim.model().tamper("x", json!({"size": 0, "zone": ""}));
    let states = [("a", "one"), ("b", "two"), ("c", "one")].map(|(name, account)| {
        sim.apply(&secret(name, &format!("{account}:password")));
        let mut one = thing(name);
        one.spec.secret = Some(name.into());
        one.metadata.annotations = Some([(annotations::ADOPT.into(), "x".into())].into());
        let one = sim.add(one);
        sim.state(&one)
    });
    assert_eq!(states, [State::Ready, State::Ready, State::RetryBackoff]);
}

#[test]
fn a_place_with_new_words_carries_on_if_the_old_ones_are_named() {
    let mut sim = managed::<TAG>();
    let a = sim.add(thing("a"));
    let reword = |sim: &mut Simulator, words, earlier| {
        sim.quirks(|quirks| (quirks.place, quirks.earlier_place) = (Some(words), earlier));
        sim.then(Step::Retry((&a).into()));
        sim.state(&a)
    };
    assert_eq!(reword(&mut sim, "account 7 in west", None), State::TerminalFailed);
    assert_eq!(reword(&mut sim, "account 7 in west", Some(" account ")), State::Ready);
    // It has the new words now, so the old ones no longer cover another account.
    assert_eq!(reword(&mut sim, "account 8 in west", Some("account")), State::TerminalFailed);
    assert_has!(sim.trouble(&a), "made in account 7 in west");
}

#[test]
fn the_short_identity_names_a_resource_and_the_token_has_a_uuid_form() {
    let mut sim = managed::<SHORT>();
    let a = sim.add(thing("a"));
    let made = sim.model().contents().remove(0);
    let (name, uuid) = (made["id"].as_str().unwrap(), made["requestId"].as_str().unwrap());
    assert!(name.len() == 20 && name.bytes().all(|letter| letter.is_ascii_lowercase()), "{name}");
    assert_eq!(Vec::from_iter(uuid.split('-').map(str::len)), [8, 4, 4, 4, 12]);
    assert!(uuid.as_bytes()[14] == b'4' && sim.quirks(|quirks| quirks.tokens[0].starts_with(&uuid[..8])));
    sim.then(Step::Move((&a).into()));
    assert_has!(sim.condition(&a, "Inherited"), name);
    assert_eq!(sim.model().contents(), [made], "it is not stamped again");
}
