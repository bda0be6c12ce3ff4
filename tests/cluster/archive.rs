//! The archive on a real MinIO, and on Azurite.

use std::{
    collections::BTreeSet,
    net::TcpListener,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;

use crate::{
    bed::*,
    common::plugin::{PROGRAM, run},
    process::Process,
};

const URL: &str = "s3://history/prod";

/// With the credentials given, the client asks no metadata service for them.
fn bucket_at(endpoint: &str) -> [(&str, &str); 4] {
    [
        ("REARM_ARCHIVE", URL),
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ACCESS_KEY_ID", "tester"),
        ("AWS_SECRET_ACCESS_KEY", "opensesame"),
    ]
}

fn minio(bed: &Bed, address: &str) -> Process {
    let folder = bed.folder.path().join("minio");
    std::fs::create_dir_all(folder.join("history")).unwrap();
    let mut command = Command::new("minio");
    command
        .args(["server", "--quiet", "--address", address, "--certs-dir"])
        .arg(bed.folder.path().join("certs"))
        .arg(folder);
    command.envs([
        ("MINIO_ROOT_USER", "tester"),
        ("MINIO_ROOT_PASSWORD", "opensesame"),
        ("MINIO_BROWSER", "off"),
        ("MINIO_UPDATE", "off"),
    ]);
    let server = Process::spawn(&mut command);
    let ready = || crate::common::http_client().get(format!("http://{address}/minio/health/cluster")).send();
    until(
        || server.log(),
        || bed.runtime.block_on(async { ready().await }).is_ok_and(|reply| reply.status() == 200),
    );
    server
}

fn metric(bed: &Bed, replica: &Process, name: &str) -> u64 {
    let text = bed.probe(replica, "metrics").1;
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0)
}

#[test]
fn one_outage_and_its_request_ids_outlive_three_failovers_and_a_bucket_that_is_down() {
    let bed = Bed::new();
    let (refused, is_full) = (Arc::new(Mutex::new(Vec::<String>::new())), Arc::new(AtomicBool::new(true)));
    let (ids, full) = (refused.clone(), is_full.clone());
    // Real Neutron refuses. This only notes the id of each refusal.
    let relay = async move |method: http::Method, uri: http::Uri, body: String| {
        let request =
            crate::common::http_client().request(method, format!("{}{uri}", setting("NEUTRON_URL")));
        let reply = request.header("content-type", "application/json").body(body).send().await.unwrap();
        let id = reply.headers()["x-openstack-request-id"].to_str().unwrap().to_owned();
        ids.lock().extend((reply.status() == 409 && full.load(SeqCst)).then(|| id.clone()));
        (reply.status(), [("x-openstack-request-id", id)], reply.text().await.unwrap())
    };
    let neutron = bed.serve(axum::Router::new().fallback(relay));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let (endpoint, server) = (format!("http://{address}"), minio(&bed, &address));
    let replica = |number: u32| {
        let store = bed.folder.path().join(format!("pod-{number}"));
        let own = [
            ("REARM_STORE", store.to_str().unwrap()),
            ("NEUTRON_URL", &neutron),
            ("REARM_LEASE", &bed.namespace),
        ];
        bed.start("neutron", &[&own[..], &bucket_at(&endpoint)].concat())
    };
    let ask = |arguments: &str| {
        let mut plugin = Command::new(PROGRAM);
        plugin.env_clear().envs(bucket_at(&endpoint)).args(arguments.split(' ')).args([
            "--archive",
            URL,
            "-n",
            &bed.namespace,
            "-o",
            "json",
        ]);
        run(&mut plugin, "")
    };
    let ids_in = |history: &Value| {
        BTreeSet::from_iter(
            history["entries"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|one| Some(one["failure"]["requestId"].as_str()?.to_owned())),
        )
    };
    let stop = |mut leader: Process| {
        leader.terminate();
        assert_eq!(leader.exit_code(), Some(0));
    };

    bed.network_quota(0);
    let first = replica(1);
    first.logs("leading=true");
    let second = replica(2);
    bed.apply("Network/network", json!({}));
    bed.apply("Network/other", json!({}));
    bed.reaches("Network/network", "RetryBackoff");
    bed.apply("Subnet/apps", json!({"networkRef": "network", "cidr": "10.1.0.0/24"}));
    bed.reaches("Subnet/apps", "AwaitingDependency");
    stop(first);

    second.logs("leading=true");
    let third = replica(3);
    drop(server);
    bed.fail_again("Network/network");
    until(|| second.log(), || metric(&bed, &second, "rearm_archive_failures_total") > 0);
    assert_eq!(metric(&bed, &second, "rearm_archive_healthy"), 0);
    bed.fail_again("Network/network");
    assert_has!(ask("outages").refused(1), "cannot be read");
    assert_has!(
        bed.rearm(&format!("outages --server {}", second.url("REARM_LISTEN"))).ok(),
        "OverQuota",
        "cannot be read"
    );
    let _server = minio(&bed, &address);
    until(|| second.log(), || metric(&bed, &second, "rearm_archive_healthy") == 1);
    bed.fail_again("Network/network");
    drop(second);

    third.logs("leading=true");
    let fourth = replica(4);
    bed.fail_again("Network/network");
    stop(third);
    fourth.logs("leading=true");
    bed.network_quota(5);
    bed.rearm("retry networks --all").ok();
    ["Network/network", "Network/other", "Subnet/apps"]
        .iter()
        .for_each(|object| drop(bed.reaches(object, "Ready")));
    is_full.store(false, SeqCst);
    let live = bed.rearm(&format!("outages -o json --server {}", fourth.url("REARM_LISTEN"))).json();
    stop(fourth);

    let outages = ask("outages --since 1h").json();
    assert_eq!(outages["items"], live["items"]);
    let [outage] = &outages["items"].as_array().unwrap()[..] else { panic!("{outages:#}") };
    assert_eq!(
        (&outage["failed"], &outage["waited"], &outage["cause"]["code"]),
        (&json!(2), &json!(1), &json!("OverQuota"))
    );
    assert!(
        outage["ended"].is_string() && outages["coverage"]["gaps"].to_string().contains("without sending"),
        "{outages:#}"
    );

    let mut archived = BTreeSet::new();
    for name in ["network", "other"] {
        let history = ask(&format!("history network/{name}")).json();
        let [gap] = &history["coverage"]["gaps"].as_array().unwrap()[..] else { panic!("{history:#}") };
        let killed = bed
            .rearm(&format!(
                "history network/{name} -o json --store {}",
                bed.folder.path().join("pod-2").display()
            ))
            .json();
        let time = |json: &Value| json.as_str().unwrap().parse::<kube_rearm::jiff::Timestamp>().unwrap();
        let entries = killed["entries"].as_array().unwrap();
        for entry in entries.iter().filter(|one| {
            one["failure"]["requestId"].as_str().is_some_and(|id| !ids_in(&history).contains(id))
        }) {
            assert!((time(&gap["from"])..=time(&gap["to"])).contains(&time(&entry["at"])));
            assert!(time(&entry["at"]) + MINUTE > time(&entries.last().unwrap()["at"]));
        }
        refused.lock().retain(|id| !ids_in(&killed).contains(id));
        archived.extend(ids_in(&history));
    }
    let missing = Vec::from_iter(refused.lock().iter().filter(|id| !archived.contains(*id)).cloned());
    assert!(
        missing.len() <= 1 && archived.len() > 4,
        "only an answer on its way at the kill may be in no store: {missing:?}"
    );

    let sql =
        include_str!("../../docs/archive.md").split("```sql\n").nth(1).unwrap().split("```").next().unwrap();
    let mut python = Command::new(".testbed/moto/bin/python");
    let rows = run(
        python
            .arg("tests/programs/duckdb_query.py")
            .arg(bed.folder.path().join("copy"))
            .envs(bucket_at(&endpoint)),
        sql,
    )
    .json();
    assert_eq!(rows, json!([[bed.namespace, "Quota", "OverQuota", 2, archived.len()]]));
}

#[test]
fn a_bucket_that_hangs_or_refuses_delays_no_attempt_and_shows_in_the_metrics() {
    let bed = Bed::new();
    let hangs = Arc::new(AtomicBool::new(false));
    let own = hangs.clone();
    let endpoint = bed.serve(axum::Router::new().fallback(async move || {
        if own.load(SeqCst) {
            std::future::pending::<()>().await;
        }
        http::StatusCode::FORBIDDEN
    }));
    let mut operator = bed.start("minimal", &bucket_at(&endpoint));
    assert_has!(operator.logs("cannot write to the archive"), "403");
    hangs.store(true, SeqCst);
    for object in ["Widget/a", "Widget/b"] {
        bed.apply(object, json!({}));
        bed.reaches(object, "Ready");
    }
    until(|| operator.log(), || metric(&bed, &operator, "rearm_archive_lag_seconds") > 0);
    assert_eq!(
        (metric(&bed, &operator, "rearm_archive_healthy"), bed.probe(&operator, "readyz").0),
        (0, 200)
    );
    operator.terminate();
    assert_eq!(operator.exit_code(), Some(0));
    assert!(operator.log().contains("they stay in the store") && !operator.log().contains("opensesame"));
}

#[test]
fn on_a_full_disk_nothing_acknowledged_is_lost_the_cause_is_shown_and_work_goes_on() {
    let bed = Bed::new();
    let (disk, archive) =
        (bed.folder.path().join("disk"), format!("file://{}/archive", bed.folder.path().display()));
    std::fs::create_dir(&disk).unwrap();
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs -o size=8m tmpfs "$1" && exec "$0""#,
    ]);
    command
        .arg(crate::common::example("minimal"))
        .arg(&disk)
        .env("REARM_STORE", disk.join("store"))
        .env("REARM_NAMESPACES", &bed.namespace);
    let mut operator = Process::spawn(command.envs([
        ("REARM_LISTEN", "off"),
        ("REARM_METRICS_LISTEN", "127.0.0.1:0"),
        ("REARM_ARCHIVE", &archive),
    ]));
    bed.apply("Widget/before", json!({}));
    bed.reaches("Widget/before", "Ready");

    let inside = std::path::PathBuf::from(format!("/proc/{}/root{}", operator.child.id(), disk.display()));
    assert_eq!(
        std::fs::write(inside.join("filler"), vec![1; 9 << 20]).unwrap_err().kind(),
        std::io::ErrorKind::StorageFull
    );
    let mut made = 0;
    until(
        || operator.log(),
        || {
            made += 1;
            bed.apply(&format!("Widget/w{made}"), json!({}));
            bed.probe(&operator, "readyz").1.contains("No space left on device")
        },
    );
    assert_has!(operator.logs("cannot write to the store"), "No space left on device");
    bed.apply("Widget/during", json!({}));
    assert!(bed.life("Widget/during").is_null() && metric(&bed, &operator, "rearm_store_healthy") == 0);

    std::fs::remove_file(inside.join("filler")).unwrap();
    let names = Vec::from_iter((1..=made).map(|n| format!("w{n}")).chain(["before".into(), "during".into()]));
    names.iter().for_each(|name| assert_eq!(bed.reaches(&format!("Widget/{name}"), "Ready")["attempts"], 1));
    let history = |source: &str| {
        bed.rearm(&format!("history widget {} -o json {source}", names.join(" "))).json()["items"].take()
    };
    let stored = history(&format!("--store {}", inside.join("store").display()));
    operator.terminate();
    assert_eq!(operator.exit_code(), Some(0));
    for (stored, archived) in
        stored.as_array().unwrap().iter().zip(history(&format!("--archive {archive}")).as_array().unwrap())
    {
        assert_eq!(
            (&stored["entries"][2]["event"], &stored["entries"]),
            (&json!("Succeeded"), &archived["entries"])
        );
    }
}

/// Runs `minimal` until it has made one Widget, and gives what the plugin then finds in the archive.
fn archived_history(bed: &Bed, url: &str, settings: &[(&str, &str)]) -> String {
    let mut operator = bed.start("minimal", &[settings, &[("REARM_ARCHIVE", url)]].concat());
    bed.apply("Widget/a", json!({}));
    bed.reaches("Widget/a", "Ready");
    operator.terminate();
    assert_eq!(operator.exit_code(), Some(0));
    let arguments = ["history", "widget/a", "--archive", url, "-n", &bed.namespace];
    run(Command::new(PROGRAM).env_clear().envs(settings.iter().copied()).args(arguments), "").ok()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn its_own_settings_come_before_those_of_the_operators_sdk() {
    let bed = Bed::new();
    let address = format!("127.0.0.1:{}", free_port());
    let (_server, endpoint) = (minio(&bed, &address), format!("http://{address}"));
    let elsewhere = bed.serve(axum::Router::new());
    let settings = [
        ("AWS_ENDPOINT_URL_S3", elsewhere.as_str()),
        ("AWS_ACCESS_KEY_ID", "the-sdks"),
        ("AWS_SECRET_ACCESS_KEY", "the-sdks"),
        ("AWS_SESSION_TOKEN", "the-sdks"),
        ("REARM_ARCHIVE_AWS_ENDPOINT_URL", &endpoint),
        ("REARM_ARCHIVE_AWS_ACCESS_KEY_ID", "tester"),
        ("REARM_ARCHIVE_AWS_SECRET_ACCESS_KEY", "opensesame"),
    ];
    assert_has!(archived_history(&bed, URL, &settings), "succeeded");
}

#[test]
fn history_goes_to_azurite_and_is_read_back() {
    let bed = Bed::new();
    let (port, key) = (free_port().to_string(), "b3BlbnNlc2FtZQ==");
    let mut azurite = Command::new("node");
    azurite.arg(".testbed/azurite/node_modules/.bin/azurite-blob").args([
        "--blobPort",
        &port,
        "--blobHost",
        "127.0.0.1",
    ]);
    azurite.args(["--inMemoryPersistence", "--silent", "--disableTelemetry", "--skipApiVersionCheck"]);
    let server = Process::spawn(azurite.env("AZURITE_ACCOUNTS", format!("tester:{key}")));
    let endpoint = format!("http://127.0.0.1:{port}/tester");
    let mut create = Command::new("node");
    create.args(["tests/programs/azure_container.cjs", &endpoint, "tester", key, "history"]);
    until(|| server.log(), || run(&mut create, "").code == 0);
    let settings = [
        ("REARM_ARCHIVE_AZURE_STORAGE_ENDPOINT", endpoint.as_str()),
        ("REARM_ARCHIVE_AZURE_STORAGE_ACCOUNT_NAME", "tester"),
        ("REARM_ARCHIVE_AZURE_STORAGE_ACCOUNT_KEY", key),
    ];
    assert_has!(archived_history(&bed, "az://history/prod", &settings), "succeeded");
}

#[test]
fn googles_variables_of_another_program_do_not_stop_the_operator() {
    let bed = Bed::new();
    let file = bed.folder.path().join("credentials.json");
    std::fs::write(&file, r#"{"type": "external_account"}"#).unwrap();
    let nowhere = bed.serve(axum::Router::new());
    let settings = [
        ("REARM_ARCHIVE", "gs://history/prod"),
        ("GOOGLE_BASE_URL", &nowhere),
        ("SERVICE_ACCOUNT", "my-operator"),
        ("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap()),
    ];
    let operator = bed.start("minimal", &settings);
    bed.apply("Widget/a", json!({}));
    bed.reaches("Widget/a", "Ready");
    assert_has!(
        operator.logs("cannot write to the archive"),
        "REARM_ARCHIVE_GOOGLE_SERVICE_ACCOUNT",
        "external_account"
    );
}

#[test]
fn with_only_an_aws_profile_the_plugin_says_that_it_reads_none() {
    let bed = Bed::new();
    let silent = bed.serve(axum::Router::new().fallback(std::future::pending::<()>));
    let settings =
        [("AWS_PROFILE", "prod"), ("AWS_METADATA_ENDPOINT", &silent), ("AWS_ENDPOINT_URL", &silent)];
    let ran = run(Command::new(PROGRAM).env_clear().envs(settings).args(["outages", "--archive", URL]), "");
    assert_has!(ran.refused(1), "no profile is read", "aws configure export-credentials");
}
