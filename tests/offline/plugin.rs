//! The plugin with no cluster.

use std::process::Command;

use kube_rearm::store::{ResourceId, Store};

use crate::{
    cloud::*,
    common::plugin::{PROGRAM, Ran, run},
    five_stories::on_azure,
};

fn command(arguments: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_clear().env("KUBECONFIG", "/nonexistent").env("TZ", "UTC").args(arguments.split(' '));
    command
}

pub fn rearm(arguments: &str, input: &str) -> Ran {
    run(&mut command(arguments), input)
}

/// What the simulator's store holds, in a folder.
pub fn saved(sim: &Simulator) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder).unwrap();
    for one in sim.list::<Thing>() {
        let id = ResourceId::new(
            "test.kube-rearm.io",
            "Thing",
            Some("default"),
            one.name(),
            one.metadata.uid.as_ref().unwrap(),
        );
        drop(store.append(&id, &sim.records(&one)).unwrap());
    }
    folder
}

pub const HOSTILE: &str =
    "<script>document.title='ran'</script><img src=x> \u{1b}[2J\u{1b}]0;x\u{7} \u{9b}31m \u{202e}end";

#[test]
fn on_a_masked_cause_why_and_errors_fit_one_screen_and_lead_with_the_capacity_error() {
    let mut sim = on_azure(|operator| operator);
    sim.add(thing("account"));
    sim.advance(16 * MINUTE);
    let folder = saved(&sim);
    let relative =
        regex::Regex::new(r"(?s)(since |Next attempt +)(in \S+( \d+\w+)?|\S+( \d+\w+)? ago).*?(\n\S)")
            .unwrap();
    for verb in ["why", "errors"] {
        let out = rearm(&format!("{verb} thing/account --store {}", folder.path().display()), "").ok();
        assert!(out.lines().count() <= 24 && out.lines().all(|line| line.chars().count() <= 100), "{out}");
        assert!(out.find("high demand").unwrap() < out.find("failed provisioning").unwrap());
        insta::assert_snapshot!(verb, relative.replace_all(&out, "$1[by the clock]$5"));
    }
}

#[test]
fn history_names_each_rearm_and_takes_kinds_in_any_form() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", Failure::invalid("bad"));
    let a = sim.add(thing("a"));
    sim.advance(5 * MINUTE);
    sim.then(Step::Retry((&a).into()));
    sim.mend("a");
    sim.add(a.size(2));
    let folder = saved(&sim);
    let history =
        |arguments: &str| rearm(&format!("history {arguments} --store {}", folder.path().display()), "");
    let out = history("thing/a").ok();
    insta::assert_snapshot!(out);
    for same in ["Things/A", "THING a -n Default", "things.test.kube-rearm.io/a -A"] {
        assert_eq!(history(same).ok(), out);
    }
    let count = |arguments| history(arguments).json()["entries"].as_array().unwrap().len();
    assert_eq!(
        [count("thing/a -o JSON --class invalid"), count("thing/a -o json --since 2030-01-01T00:05:02Z")],
        [3, 3]
    );
    assert_eq!(
        serde_saphyr::from_str::<Value>(&history("thing/a -o yaml").ok()).unwrap(),
        history("thing/a -o json").json()
    );
    assert_has!(history("thing/b").refused(1), "no history of thing/b");
    assert_has!(history("thing/a -n other").refused(1), "in namespace other");
}

#[test]
fn escapes_in_an_error_stay_text_in_every_format() {
    let mut sim = simulate(|operator| operator);
    sim.fail("a", Failure::invalid(HOSTILE).with_code(HOSTILE));
    sim.add(thing("a"));
    let folder = saved(&sim);
    let reply =
        json!({"status": 400, "headers": {}, "body": json!({"code": "\u{1b}[2J", "message": HOSTILE})})
            .to_string();
    let commands = ["why", "errors", "history"]
        .map(|verb| format!("{verb} thing/a --store {}", folder.path().display()));
    for command in commands.iter().map(String::as_str).chain(["classify"]) {
        for format in ["", " -o wide", " -o json", " -o yaml"] {
            let out = rearm(&format!("{command}{format}"), &reply).ok();
            assert!(
                out.contains("<script>") && !out.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
                "{out:?}"
            );
        }
    }
}

#[test]
fn classify_prints_a_line_for_each_reply_and_names_a_bad_one() {
    let quota = r#"{"status": 409, "headers": {"X-Request-Id": "r1"}, "body": "{\"code\": \"OverQuota\"}"}"#;
    let input = format!("\u{feff}{quota}\r\n\r\n{{\"status\": \"503\"}}\nnonsense\n{{\"status\": 7}}\n");
    let ran = rearm("classify -o json", &input);
    let lines: Vec<Value> = ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let brief: Vec<_> =
        lines.iter().map(|line| json!([line["class"], line["code"], line["requestId"]])).collect();
    assert_eq!(json!(brief), json!([["Quota", "OverQuota", "r1"], ["Transient", null, null]]));
    assert_has!(ran.err, "line 4", "line 5: 7 is not an HTTP status");
    assert_eq!(ran.code, 1);
    assert_has!(rearm("classify", quota).ok(), "CLASS", "OverQuota");
}

#[test]
fn classify_takes_a_text_and_keys_in_any_case_and_says_what_it_wants() {
    let class = |line: &str| rearm("classify -o json", line).json()["class"].clone();
    assert_eq!(class(r#"{"Text": "rpc error: code = NotFound desc = no"}"#), "Dependency");
    assert_eq!(class("{\"Status\":\u{a0}409, \" Body\": {\"code\": \"QuotaExceeded\"}}"), "Quota");
    for (line, wanted) in [
        (r#"[{"status": 400}]"#, "one JSON object on each line"),
        ("{\n\"status\": 400\n}", "one JSON object on each line"),
        (r#"{"status": 400, "body": "a", "Body": "b"}"#, "twice"),
        (r#"{"status": 400, "text": "a"}"#, "give one"),
        (r#"{"body": "a"}"#, "it needs a status"),
        (r#"{"status": 400, "bdoy": "a"}"#, "\"bdoy\" is not read"),
    ] {
        assert_has!(rearm("classify", line).err, wanted);
    }
}

#[test]
fn classify_reads_a_large_inline_body_in_little_memory() {
    let line = format!(
        r#"{{"status": 409, "body": {{"code": "QuotaExceeded", "more": [{}0]}}}}"#,
        r#"{"a":0},"#.repeat(20 << 17)
    );
    let mut command = std::process::Command::new("bash");
    command.args(["-c", "ulimit -d 1000000; exec \"$0\" classify", PROGRAM]);
    assert_has!(crate::common::plugin::run(&mut command, &line).ok(), "Quota");
}

#[test]
fn a_mistake_gets_one_clear_line() {
    for (arguments, code, wanted) in [
        ("why thing/a --frobnicate", 2, "--frobnicate"),
        ("explain", 2, "explain"),
        ("history thing/a --since yesterday", 2, "such as 1h"),
        ("history thing/a -o xml", 2, "json"),
        ("why thing/a", 1, "no kubeconfig"),
        ("history thing --store .", 2, "KIND/NAME"),
        ("history thing/a --store /nonexistent", 1, "no store"),
        ("history thing/a --server ftp://x", 1, "http://"),
        ("store verify", 1, "--store"),
    ] {
        assert_has!(rearm(arguments, "").refused(code), wanted);
    }
    assert_has!(rearm("completion bash", "").ok(), "kubectl-rearm", "history");
}

#[test]
fn each_commands_help_shows_only_the_flags_that_it_takes_and_all_are_accepted_anywhere() {
    for (command, shown, hidden) in [
        ("classify", "--output", "--namespace"),
        ("pause", "--dry-run", "--server"),
        ("history", "--archive", "--selector"),
        ("store verify", "--store", "--context"),
    ] {
        let help = rearm(&format!("{command} --help"), "").ok();
        assert!(help.contains(shown) && !help.contains(hidden), "{help}");
    }
    for arguments in [
        "-n a -o json classify",
        "classify -n a -o json --request-timeout=0",
        "classify -o json --request-timeout 5",
    ] {
        assert_eq!(rearm(arguments, r#"{"status": 503}"#).json()["class"], "Transient");
    }
    assert_has!(rearm("--server a:1 pause thing/a", "").refused(1), "takes no --store");
}

#[test]
fn the_next_step_fits_a_forbidden_read_a_stuck_deletion_and_a_resource_in_use() {
    let step = |failure: Failure, deletes: bool| {
        let mut sim = simulate(|operator| operator);
        let a = sim.add(thing("a"));
        sim.fail("a", failure);
        sim.then(if deletes { Step::Delete((&a).into()) } else { Step::Apply((&a.size(1)).into()) });
        let folder = saved(&sim);
        let out = rearm(&format!("why thing/a --store {}", folder.path().display()), "").ok();
        Vec::from_iter(out.split_once("Next step").unwrap().1.split_whitespace()).join(" ")
    };
    let forbidden = Failure::new(Class::Auth, r#"User "o" cannot get resource "pods" in API group """#)
        .with_code("Forbidden");
    assert_has!(step(forbidden, false), "in its RBAC");
    let stuck = step(Failure::invalid("it is protected"), true);
    assert!(stuck.contains("deletion-policy=abandon") && !stuck.contains("Fix the spec"), "{stuck}");
    assert_has!(step(Failure::new(Class::Conflict, "it has ports"), true), "what still uses it in the cloud");
    assert_has!(
        step(Failure::new(Class::Conflict, "no answer").with_code("OutcomeUnknown"), false),
        "Look in the cloud",
        "adopt thing/a -n default --id ID"
    );
}

#[test]
fn the_release_script_packs_a_plugin_that_runs_and_a_krew_manifest_that_fits_it() {
    let (out, programs) = (tempfile::tempdir().unwrap(), std::path::Path::new(PROGRAM).parent().unwrap());
    run(
        Command::new(".ci/release").env("PROGRAMS", programs).arg("https://example.org/v/").arg(out.path()),
        "",
    )
    .ok();
    let manifest: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(out.path().join("rearm.yaml")).unwrap()).unwrap();
    let platform = &manifest["spec"]["platforms"][0];
    let archive = platform["uri"].as_str().unwrap().strip_prefix("https://example.org/v/").unwrap();
    let script = "sha256sum $0 && tar -xzf $0 && ./kubectl-rearm --version && ./kubectl_complete-rearm wh && ls LICENSE";
    let said = run(Command::new("bash").args(["-c", script, archive]).current_dir(&out), "").ok();
    assert_has!(
        said,
        platform["sha256"].as_str().unwrap(),
        &manifest["spec"]["version"].as_str().unwrap()[1..],
        "why\t"
    );
    assert_eq!(platform["selector"]["matchLabels"]["os"], "linux");
}

/// An API server with one kind, which promises a longer list than it sends.
fn breaking_off(list: String, stays_silent: bool) -> String {
    use std::io::{BufRead, BufReader, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let kinds = r#"{"groupVersion": "v1", "resources":
        [{"name": "things", "singularName": "thing", "kind": "Thing", "namespaced": true, "verbs": []}]}"#;
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = String::from_iter(head.take_while(|line| !line.is_empty()));
            let (body, missing) = match request.split(' ').nth(1) {
                Some("/api/v1") => (kinds, 0),
                Some("/apis") => (r#"{"groups": []}"#, 0),
                _ => (list.as_str(), 100),
            };
            let length = body.len() + missing;
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
                .ok();
            open.extend(stays_silent.then_some(stream));
        }
    });
    url
}

#[test]
fn a_list_that_breaks_off_stalls_or_is_no_list_is_an_error_and_never_a_short_answer() {
    let start = r#"{"metadata": {}, "items": [{"metadata": {"name": "a"}}"#;
    for (list, stays_silent, timeout, words) in [
        (start.into(), false, 0, "cannot reach the API server"),
        (start.into(), true, 3, "did not answer in time"),
        ("<p>sign in</p>".repeat(20_000), false, 0, "expected value"),
    ] {
        let (server, file) = (breaking_off(list, stays_silent), tempfile::NamedTempFile::new().unwrap());
        let kubeconfig = serde_json::json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
        });
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let flags = format!("--kubeconfig {} --request-timeout {timeout}", file.path().display());
        let error = rearm(&format!("list things {flags}"), "").refused(1);
        assert!(error.contains(words), "{error}");
    }
}

/// The exit code and what went to standard error, if the reader of `closed` has left already.
fn with_no_reader(arguments: &str, closed: &str) -> (Option<i32>, String) {
    let mut command = command(arguments);
    // Unlike a pipe's, this end stays shut in a child that another test is starting.
    let (reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
    reader.shutdown(std::net::Shutdown::Read).unwrap();
    let writer = std::os::fd::OwnedFd::from(writer);
    let output =
        if closed == "out" { command.stdout(writer) } else { command.stderr(writer) }.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_reader_that_has_left_is_no_error_and_no_panic() {
    let store = "--store migrations/format-1/store";
    for arguments in [&format!("store export {store}"), &format!("store verify {store}"), "completion bash"] {
        assert_eq!(with_no_reader(arguments, "out"), (Some(0), String::new()), "{arguments}");
    }
    assert_eq!(with_no_reader("store verify", "err").0, Some(1));
    assert_eq!(with_no_reader("explain", "err").0, Some(2));
}
