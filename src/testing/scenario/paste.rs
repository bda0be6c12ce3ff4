//! A schedule as the Rust of a test. Each function gives the source text of the value that it is named for.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Failure,
    testing::{Fault, Object, Refused, Step},
};

fn duration(time: Duration) -> String {
    match (time.as_secs(), time.subsec_nanos()) {
        (seconds, 0) => format!("Duration::from_secs({seconds})"),
        (0, nanos) if nanos % 1_000_000 == 0 => format!("Duration::from_millis({})", time.as_millis()),
        (seconds, nanos) => format!("Duration::new({seconds}, {nanos})"),
    }
}

fn failure(failure: &Failure) -> String {
    let class = failure.class();
    let message = failure.message();
    let mut code = match failure.http_status() {
        _ if !failure.0.answered => format!("Failure::unanswered({message:?})"),
        // The status decides whether the call is in doubt, where the class alone would say otherwise.
        Some(status)
            if failure.may_have_taken_effect() != Failure::new(class, message).may_have_taken_effect() =>
        {
            format!(
                "Failure::from_reply({status}.try_into().unwrap(), &Default::default(), {message:?}).with_class(Class::{class})"
            )
        }
        _ => format!("Failure::new(Class::{class}, {message:?})"),
    };
    code.extend(failure.code().map(|text| format!(".with_code({text:?})")));
    code.extend(failure.request_id().map(|id| format!(".with_request_id({id:?})")));
    code.extend(
        failure
            .retry_after(Timestamp::UNIX_EPOCH)
            .map(|time| format!(".with_retry_after({})", duration(time))),
    );
    code
}

fn fault(one: &Fault) -> String {
    match one {
        Fault::Fail(why) => format!("Fault::Fail({})", failure(why)),
        Fault::Outage(why, length) => format!("Fault::Outage({}, {})", failure(why), duration(*length)),
        Fault::After(calls, then) => format!("Fault::After({calls}, Box::new({}))", fault(then)),
        Fault::FailAfterEffect(why) => format!("Fault::FailAfterEffect({})", failure(why)),
        Fault::LandLate(delay) => format!("Fault::LandLate({})", duration(*delay)),
        Fault::EmptyReads(length) => format!("Fault::EmptyReads({})", duration(*length)),
        Fault::LoseReply | Fault::Hang => format!("Fault::{one:?}"),
    }
}

fn json(value: &Value) -> String {
    format!("{:?}.parse().unwrap()", value.to_string())
}

/// The arguments of a step, if it has any. `objects` are the scenario's, which the test names by their index.
fn arguments(step: &Step, objects: &[Object]) -> Option<String> {
    let object = |wanted: &Object| {
        if let Some(index) = objects.iter().position(|known| known == wanted) {
            return format!("object({index})");
        }
        match objects.iter().position(|known| known.target == wanted.target) {
            Some(first) => format!("object({first}).patched({})", json(&wanted.patch_from(&objects[first]))),
            None => format!("todo!({:?})", wanted.target.to_string()),
        }
    };
    Some(match step {
        Step::Apply(one)
        | Step::Delete(one)
        | Step::Retry(one)
        | Step::Replace(one)
        | Step::Recreate(one)
        | Step::Move(one)
        | Step::Approve(one)
        | Step::Abandon(one)
        | Step::DeleteAll(one)
        | Step::Uninstall(one)
        | Step::Twin(one)
        | Step::Confirm(one) => object(one),
        Step::Advance(time)
        | Step::DelayWatches(time)
        | Step::DropWatches(time)
        | Step::DelayCommits(time)
        | Step::FailWatches(time)
        | Step::Sleep(time) => duration(*time),
        Step::FailStatusWrites(count)
        | Step::AdvanceCalls(count)
        | Step::AdvanceWrites(count)
        | Step::FailChildWrite(count)
        | Step::LoseWriteReply(count) => count.to_string(),
        Step::Pause(one, on) | Step::Spoil(one, on) => format!("{}, {on}", object(one)),
        Step::ForbidNamespace(name, on) => format!("{name:?}.into(), {on}"),
        Step::Copy(one, name) => format!("{}, {name:?}.into()", object(one)),
        Step::Fault(one) => fault(one),
        Step::RefuseWrites(Refused::Field(name), time) => {
            format!("Refused::Field({name:?}.into()), {}", duration(*time))
        }
        Step::RefuseWrites(which, time) => format!("Refused::{which:?}, {}", duration(*time)),
        Step::SecondOperator(on) | Step::Drill(on) | Step::StallWorkloads(on) => on.to_string(),
        Step::Tamper(one, kind, patch) => format!("{}, {kind:?}.into(), {}", object(one), json(patch)),
        Step::Plant(name, fields) | Step::EditChild(name, fields) => {
            format!("{name:?}.into(), {}", json(fields))
        }
        Step::Own(name) | Step::DeleteChild(name) | Step::Rotate(name) => format!("{name:?}.into()"),
        Step::Crash
        | Step::LoseDisk
        | Step::Failover
        | Step::Snapshot
        | Step::Restore
        | Step::Upgrade
        | Step::SilenceWatches => return None,
    })
}

fn step_line(step: &Step, objects: &[Object]) -> String {
    // The derived `Debug` begins with the variant's name.
    let variant: String = format!("{step:?}").chars().take_while(char::is_ascii_alphabetic).collect();
    let arguments = arguments(step, objects).map(|all| format!("({all})")).unwrap_or_default();
    format!("        Step::{variant}{arguments},\n")
}

/// The `use` lines that `code` needs, and no more, so that the test compiles with no warning.
fn imports(code: &str) -> String {
    let known = [
        ("kube_rearm", "Class"),
        ("kube_rearm", "Failure"),
        ("kube_rearm::testing", "Fault"),
        ("kube_rearm::testing", "Refused"),
        ("kube_rearm::testing", "Step"),
        ("std::time", "Duration"),
    ];
    let used = known.into_iter().filter(|(_, name)| code.contains(&format!("{name}::")));
    used.map(|(module, name)| format!("    use {module}::{name};\n")).collect()
}

/// A name such as `keeps_no_duplicate`.
fn test_name(rule: &str) -> String {
    let words = rule.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(["keeps"].into_iter().chain(words)).join("_").to_lowercase()
}

pub(super) fn test(rule: &str, seed: u64, steps: &[Step], objects: &[Object]) -> String {
    let name = test_name(rule);
    let lines: String = steps.iter().map(|step| step_line(step, objects)).collect();
    let uses = imports(&lines);
    let object = match lines.contains("object(") {
        true => "    let object = |index: usize| scenario.objects()[index].clone();\n",
        false => "",
    };
    format!(
        "#[test]\nfn {name}() {{\n{uses}    let scenario = scenario().seed({seed}); // the one that failed\n{object}    \
         let steps = [\n{lines}    ];\n    scenario.replay(&steps).unwrap();\n}}\n"
    )
}
