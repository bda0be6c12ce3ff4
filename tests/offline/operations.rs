//! Long-running operations.

use kube_rearm::Operation;

use crate::{cloud::*, scripted};

#[derive(Default)]
struct Service {
    started: u32,
    polled: Vec<String>,
    end: Option<Operation>,
}

fn simulator() -> Simulator {
    Simulator::new(0, |world| {
        let operate = script!(world, |world, _, attempt| {
            let start = |service: &mut Service| {
                service.started += 1;
                Ok(Operation::running(format!("op-{}", service.started), 30 * SECOND))
            };
            let poll = |handle| {
                world.call(|service: &mut Service| {
                    service.polled.push(handle);
                    Ok(service.end.take().unwrap_or(Operation::running("", 30 * SECOND)))
                })
            };
            attempt.operation(|| world.call(start), poll).await
        });
        Operator::new().manage_with(operate, KindOptions::new().operation_timeout(HOUR))
    })
}

fn end(sim: &Simulator, how: Operation) {
    sim.world().cloud(|service: &mut Service| service.end = Some(how));
}

fn calls(sim: &Simulator) -> (u32, Vec<String>) {
    sim.world().cloud(|service: &mut Service| (service.started, service.polled.clone()))
}

#[test]
fn a_handle_is_polled_at_the_services_interval_through_a_lost_disk_and_a_failed_poll() {
    let mut sim = simulator();
    let a = sim.add(thing("a"));
    sim.step(Step::LoseDisk);
    sim.advance(MINUTE);
    assert_eq!((sim.state(&a), calls(&sim)), (State::Provisioning, (1, vec!["op-1".into(); 2])));
    sim.fault(Fault::Fail(Failure::new(Class::Transient, "the poll failed")));
    end(&sim, Operation::Succeeded);
    sim.ready_within(MINUTE, &a);
    assert_eq!((calls(&sim).0, remembers_an_operation(&sim, &a)), (1, false));
}

fn remembers_an_operation(sim: &Simulator, thing: &Thing) -> bool {
    sim.status(thing)["lifecycle"]["remembered"].to_string().contains("kube-rearm.io/operation")
}

#[test]
fn the_handle_of_a_failed_operation_is_gone_after_an_edit() {
    let mut sim = simulator();
    let a = sim.add(thing("a"));
    end(&sim, Operation::Failed(Failure::invalid("bad size")));
    sim.advance(MINUTE);
    assert_eq!(sim.state(&a), State::TerminalFailed);
    sim.add(a.size(2));
    sim.advance(30 * SECOND);
    assert_eq!(calls(&sim), (2, vec!["op-1".into(), "op-2".into()]));
}

#[test]
fn an_operation_of_an_older_generation_does_not_make_the_new_one_ready() {
    let mut sim = simulator();
    let a = sim.add(thing("a"));
    end(&sim, Operation::Succeeded);
    sim.add(a.clone().size(2));
    assert_eq!((sim.state(&a), calls(&sim).0), (State::Provisioning, 2));
}

#[test]
fn an_operation_that_never_ends_is_a_failure_and_is_started_anew() {
    let mut sim = simulator();
    let a = sim.add(thing("a"));
    sim.advance(HOUR + MINUTE);
    assert_has!(sim.lifecycle(&a).root_cause().unwrap(), "OperationTimedOut", "within 1h");
    assert_eq!(calls(&sim).0, 2);
}

#[test]
fn azures_protocol_is_read_in_any_letter_case() {
    let read = |status: u16, headers: &[(&'static str, &str)], body: &str| {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        format!("{:?}", Operation::from_azure_reply(status.try_into().unwrap(), &headers, body))
    };
    let both = [("location", "l"), ("azure-asyncoperation", "a"), ("retry-after", "17")];
    assert_eq!(read(201, &both, ""), r#"Ok(Running { handle: "a", interval: 17s })"#);
    assert_eq!(read(202, &both[..1], ""), r#"Ok(Running { handle: "l", interval: 5s })"#);
    assert_eq!(read(200, &[], r#"{"status": "Dequeued"}"#), r#"Ok(Running { handle: "", interval: 5s })"#);
    assert_eq!(read(200, &[], r#"{"status": "SUCCEEDED"}"#), "Ok(Succeeded)");
    assert_eq!(read(204, &[], ""), "Ok(Succeeded)");
    assert!(read(200, &[], r#"{"status": "canceled"}"#).starts_with("Ok(Failed("));
    assert!(read(500, &[], r#"{"status": "Failed"}"#).starts_with("Err("));
}

fn azure(status: u16, headers: &[(&'static str, &str)], body: Value) -> Result<Operation, Failure> {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Operation::from_azure_reply(status.try_into().unwrap(), &headers, body.to_string())
}

/// Each call takes the next reply, and the last one repeats.
#[derive(Default)]
struct Replies(Vec<Result<Operation, Failure>>, Vec<String>);

fn replying(replies: Vec<Result<Operation, Failure>>) -> (Simulator, Thing) {
    let mut sim = scripted!(|world, _, attempt| {
        let call = |what: String| {
            world.call(|Replies(replies, calls): &mut Replies| {
                calls.push(what);
                replies[(calls.len() - 1).min(replies.len() - 1)].clone()
            })
        };
        attempt.operation(|| call("put".into()), call).await
    });
    sim.world().cloud(|all: &mut Replies| all.0 = replies);
    let a = sim.add(thing("a"));
    (sim, a)
}

fn said(sim: &Simulator) -> String {
    sim.world().cloud(|all: &mut Replies| all.1.join(" "))
}

#[test]
fn each_of_azures_ways_is_followed_to_its_end() {
    let state = |word: &str| json!({"properties": {"provisioningState": word}});
    let status = |word: &str| azure(200, &[], json!({"status": word}));
    let accepted = |header| azure(202, &[(header, "u")], Value::Null);
    let creating = || azure(201, &[], state("Creating"));
    let bad = json!({"error": {"code": "InvalidRequestContent", "message": "no"}});
    for (replies, calls, end) in [
        (
            vec![accepted("operation-location"), status("Running"), status("Completed")],
            "put u u",
            State::Ready,
        ),
        (
            vec![accepted("azure-asyncoperation"), azure(400, &[], bad.clone())],
            "put u",
            State::TerminalFailed,
        ),
        (
            vec![accepted("location"), azure(202, &[("location", "v")], Value::Null), status("Active")],
            "put u v",
            State::Ready,
        ),
        (
            vec![accepted("location"), azure(503, &[], Value::Null), azure(204, &[], Value::Null)],
            "put u u",
            State::Ready,
        ),
        (
            vec![accepted("location"), azure(409, &[], Value::Null), status("Succeeded")],
            "put u put",
            State::Ready,
        ),
        (
            vec![accepted("operation-location"), status("Cancelled"), status("Succeeded")],
            "put u put",
            State::Ready,
        ),
        (vec![creating(), azure(200, &[], state("Succeeded"))], "put put", State::Ready),
        (vec![azure(200, &[], json!({}))], "put", State::Ready),
        (vec![accepted("location"), azure(200, &[], json!({"id": "a"}))], "put u", State::Ready),
        (vec![Ok(Operation::running("u", SECOND)), azure(200, &[], json!({}))], "put u", State::Ready),
        (
            vec![
                accepted("azure-asyncoperation"),
                azure(200, &[], json!("<html>sign in</html>")),
                azure(200, &[], json!({"status": 3})),
                status("Succeeded"),
            ],
            "put u u u",
            State::Ready,
        ),
        (
            vec![
                accepted("location"),
                azure(200, &[("location", "u")], state("Failed")),
                status("Succeeded"),
            ],
            "put u put",
            State::Ready,
        ),
        (
            vec![azure(201, &[("location", "u")], state("Failed")), status("Succeeded")],
            "put put",
            State::Ready,
        ),
        (
            vec![creating().map(|op| op.or_poll("r")), creating(), azure(200, &[], state("Succeeded"))],
            "put r r",
            State::Ready,
        ),
        (
            vec![creating().map(|op| op.or_poll("r")), azure(200, &[], state("Failed")), status("Active")],
            "put r put",
            State::Ready,
        ),
        (
            vec![azure(200, &[("azure-asyncoperation", "u")], state("Succeeded")), status("Succeeded")],
            "put u",
            State::Ready,
        ),
        (vec![azure(201, &[("location", "own")], state("Succeeded"))], "put", State::Ready),
    ] {
        let (mut sim, a) = replying(replies);
        sim.advance(MINUTE);
        assert_eq!((said(&sim).as_str(), sim.state(&a)), (calls, end));
    }
}

#[test]
fn an_operation_that_the_service_has_lost_starts_again_at_an_edit_or_a_retry() {
    for is_edit in [true, false] {
        let (mut sim, a) = replying(vec![
            azure(202, &[("azure-asyncoperation", "u")], Value::Null),
            azure(404, &[], Value::Null),
        ]);
        sim.advance(MINUTE);
        assert_eq!(said(&sim).matches("put").count(), 1);
        sim.then(if is_edit { Step::Apply((&a.size(2)).into()) } else { Step::Retry((&a).into()) });
        assert!(said(&sim).ends_with("u put"), "{}", said(&sim));
    }
}

#[test]
fn googles_operations_are_read_in_both_forms() {
    let read = |body: Value| match Operation::from_google_reply(
        http::StatusCode::OK,
        &Default::default(),
        body.to_string(),
    ) {
        Ok(Operation::Failed(failure)) => format!("{} {failure}", failure.class()),
        Ok(other) => format!("{other:?}"),
        Err(_) => "error".into(),
    };
    let quota = json!({"errors": [{"code": "QUOTA_EXCEEDED", "message": "m"}]});
    for (body, wanted) in [
        (json!({"name": "operations/1"}), r#"Running { handle: "operations/1", interval: 5s }"#),
        (
            json!({"name": "1", "selfLink": "u", "status": "PENDING"}),
            r#"Running { handle: "u", interval: 5s }"#,
        ),
        (json!({"name": "1", "done": true, "response": {}}), "Succeeded"),
        (json!({"name": "1", "status": "DONE"}), "Succeeded"),
        (json!({"done": true, "error": {"code": 6, "message": "m"}}), "Conflict ALREADY_EXISTS: m"),
        (json!({"status": "DONE", "httpErrorStatusCode": 403, "error": quota}), "Quota QUOTA_EXCEEDED: m"),
        (json!([]), "error"),
    ] {
        assert_eq!(read(body), wanted);
    }
}

/// Each operation ends at its second poll, or its third if its name is long.
#[derive(Default)]
struct Slow(Vec<String>);

async fn slow(world: &World, name: String, is_start: bool) -> Result<Operation, Failure> {
    let call = |Slow(calls): &mut Slow| {
        calls.push(if is_start { name.to_uppercase() } else { name.clone() });
        let polls =
            calls.iter().rev().take_while(|call| **call != name.to_uppercase()).filter(|call| **call == name);
        Ok(if polls.count() > name.len() {
            Operation::Succeeded
        } else {
            Operation::running(name, 5 * SECOND)
        })
    };
    world.call(call).await
}

#[test]
fn two_operations_each_start_once_in_a_row_or_at_once_and_one_may_have_no_name() {
    let unnamed = scripted!(|world, _, attempt| {
        match attempt.operation(|| slow(world, "a".into(), true), |name| slow(world, name, false)).await? {
            Progress::Ready => {
                attempt
                    .named_operation("b", || slow(world, "b".into(), true), |name| slow(world, name, false))
                    .await
            }
            running => Ok(running),
        }
    });
    let named = |names: [&'static str; 2], at_once: bool| {
        Simulator::new(0, move |world| {
            Operator::new().manage(script!(
                &(world.clone(), names, at_once),
                |(world, names, at_once), _, attempt| {
                    let mut all = Progress::Ready;
                    for name in *names {
                        let one = attempt.named_operation(
                            name,
                            || slow(world, name.into(), true),
                            |name| slow(world, name, false),
                        );
                        match one.await? {
                            Progress::Ready => {}
                            running if *at_once => all = running,
                            running => return Ok(running),
                        }
                    }
                    Ok(all)
                }
            ))
        })
    };
    for (mut sim, calls) in [
        (unnamed, "A a a B b b"),
        (named(["a", "b"], false), "A a a B b b"),
        (named(["aa", "b"], true), "AA B aa b aa b aa"),
        (named(["a", "bb"], true), "A BB a bb a bb bb"),
    ] {
        let a = sim.add(thing("a"));
        sim.advance(11 * SECOND);
        sim.step(Step::LoseDisk);
        sim.ready_within(MINUTE, &a);
        assert_eq!(sim.world().cloud(|Slow(calls): &mut Slow| calls.join(" ")), calls);
        assert!(!remembers_an_operation(&sim, &a));
    }
}

#[test]
fn a_second_unnamed_operation_is_refused_before_it_starts() {
    let mut sim = scripted!(|world, _, attempt| {
        for name in ["a", "b"] {
            let progress =
                attempt.operation(|| slow(world, name.into(), true), |name| slow(world, name, false));
            if let running @ Progress::InProgress { .. } = progress.await? {
                return Ok(running);
            }
        }
        Ok(Progress::Ready)
    });
    let a = sim.add(thing("a"));
    sim.advance(MINUTE);
    assert_has!(sim.lifecycle(&a).root_cause().unwrap(), "Invalid OperationNeedsName", "named_operation");
    assert_eq!(sim.world().cloud(|Slow(calls): &mut Slow| calls.join(" ")), "A a a");
}
