//! A table's rows survive each accident, with default settings.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    time::Duration,
};

use crate::bed::*;

const FILL: &str = "CREATE TABLE orders (item text); INSERT INTO orders VALUES ('tea')";
const DATABASES: [&str; 4] = ["a", "b", "c", "d"];

fn apply_all(cluster: &Cluster, databases: &[&str]) {
    cluster.apply("Role", "app", json!({}));
    databases.iter().for_each(|name| cluster.apply("Database", name, json!({"ownerRef": "app"})));
}

fn fill_all(cluster: &Cluster, databases: &[&str]) {
    apply_all(cluster, databases);
    for name in databases {
        cluster.reaches(&format!("database/{name}"), "Ready");
        cluster.sql_as("app", &cluster.name(name), FILL).unwrap();
    }
}

#[track_caller]
fn assert_rows(cluster: &Cluster, databases: &[&str]) {
    for name in databases {
        assert_eq!(cluster.sql_as("app", &cluster.name(name), "SELECT item FROM orders").unwrap(), ["tea"]);
    }
}

/// Waits until each has found what an earlier object made, and confirms that.
fn adopt(cluster: &Cluster, objects: &[String]) {
    for object in objects {
        let is_inherited =
            || cluster.get(object)["status"]["lifecycle"]["outside"]["ownership"]["inherited"].is_object();
        until(|| cluster.get(object).to_string(), is_inherited);
        cluster.kubectl(&format!("rearm adopt {object}"), "");
    }
    for object in objects {
        until(
            || cluster.get(object).to_string(),
            || !cluster.get(object)["status"].to_string().contains("Inherited"),
        );
        cluster.reaches(object, "Ready");
    }
}

#[test]
fn a_deleted_crd_and_then_a_mass_deletion_and_its_undoing_take_no_row() {
    let _turn = turn();
    let cluster = Cluster::new();
    let _operator = cluster.operate();
    fill_all(&cluster, &DATABASES);
    let password = cluster.value("app-password", "password");
    cluster.kubectl(
        "delete crd databases.postgres.kube-rearm.io roles.postgres.kube-rearm.io --timeout=90s",
        "",
    );
    assert_rows(&cluster, &DATABASES);

    cluster.install();
    apply_all(&cluster, &DATABASES);
    let databases = DATABASES.map(|name| format!("database/{name}"));
    adopt(&cluster, &["pgrole/app".into()]);
    adopt(&cluster, &databases);
    assert_eq!(cluster.value("app-password", "password"), password);

    // What came by `adopt` is guarded, as what is a day old would be.
    cluster.kubectl("delete databases --all --wait=false", "");
    databases.iter().for_each(|database| drop(cluster.reaches(database, "MassDeletion")));
    assert_rows(&cluster, &DATABASES);
    cluster.kubectl("rearm abandon databases --all", "");
    cluster.kubectl("wait --for=delete databases --all --timeout=90s", "");
    apply_all(&cluster, &DATABASES);
    adopt(&cluster, &databases);
    assert_rows(&cluster, &DATABASES);
    cluster.kubectl(&format!("rearm abandon {ALL} --all"), "");
    cluster.kubectl(&format!("delete {ALL} --all"), "");
}

#[test]
fn a_drill_revives_no_old_password_and_its_teardown_takes_no_row() {
    let _turn = turn();
    let production = Cluster::new();
    let _operator = production.operate();
    fill_all(&production, &["a"]);
    let old = production.value("app-password", "password");
    let mut backup = production.get(&format!("secrets,{ALL}"));
    for item in backup["items"].as_array_mut().unwrap() {
        item["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| ["name", "annotations"].contains(&key.as_str()));
    }
    backup["items"].as_array_mut().unwrap().retain(|item| item["metadata"]["name"] != "server");
    production.secret("app-password", json!({"password": "since the backup"}));
    until(|| production.log(), || production.value("app-connection", "password") == "since the backup");

    let drill = production.second();
    drill.kubectl("create -f -", &backup.to_string());
    let _second = drill.operate();
    assert!(drill.reaches("pgrole/app", "Inherited").contains("password"));
    drill.kubectl(&format!("delete {ALL} --all --wait=false"), "");
    ["database/a", "pgrole/app"].iter().for_each(|object| {
        let plan = || drill.get(object)["status"]["lifecycle"].take();
        until(
            || plan().to_string(),
            || plan()["plan"]["actions"][0]["verb"] == "delete" || plan()["note"]["reason"] == "InUse",
        );
    });
    drill.kubectl(&format!("rearm abandon {ALL} --all"), "");
    drill.kubectl(&format!("wait --for=delete {ALL} --all --timeout=90s"), "");

    assert_rows(&production, &["a"]);
    assert!(sql((&production.name("app"), &old), "postgres", "SELECT 1").is_err());
    production.kubectl(&format!("delete {ALL} --all --timeout=90s"), "");
}

/// A way to the server that stops dead, once, where the operator sends `statement`. With `passes`, that
/// statement is run and its answer is lost. It gives its port, and a channel that tells of the stop.
fn trap(statement: &'static str, passes: bool) -> (u16, mpsc::Receiver<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let (sprung, told) = mpsc::channel();
    let armed = std::sync::Arc::new(parking_lot::Mutex::new(Some(sprung)));
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let mut server = TcpStream::connect(("127.0.0.1", port())).unwrap();
            let (mut answers, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            let is_stopped = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
            let (armed, stops) = (armed.clone(), is_stopped.clone());
            std::thread::spawn(move || {
                let mut bytes = [0; 8192];
                while let Ok(count @ 1..) = answers.read(&mut bytes) {
                    if !is_stopped.load(std::sync::atomic::Ordering::SeqCst) {
                        to_client.write_all(&bytes[..count]).ok();
                    }
                }
            });
            std::thread::spawn(move || {
                let mut bytes = [0; 8192];
                while let Ok(count @ 1..) = client.read(&mut bytes) {
                    let is_it = String::from_utf8_lossy(&bytes[..count]).contains(statement);
                    let sprung = armed.lock().take_if(|_| is_it);
                    stops.fetch_or(sprung.is_some(), std::sync::atomic::Ordering::SeqCst);
                    if sprung.is_none() || passes {
                        server.write_all(&bytes[..count]).ok();
                    }
                    sprung.inspect(|sprung| sprung.send(()).unwrap());
                }
                server.shutdown(Shutdown::Write).ok();
            });
        }
    });
    (own_port, told)
}

#[test]
fn a_kill_between_the_two_calls_of_a_create_takes_no_row() {
    let _turn = turn();
    for (statement, passes) in [("COMMENT ON DATABASE", false), ("CREATE DATABASE", true)] {
        let cluster = Cluster::new();
        let (port, sprung) = trap(statement, passes);
        cluster.use_port(port);
        let operator = cluster.operate();
        apply_all(&cluster, &["a"]);
        sprung.recv_timeout(Duration::from_secs(90)).unwrap();
        let name = cluster.name("a");
        until(|| cluster.log(), || cluster.sql_as("app", &name, FILL).is_ok());
        drop(operator);

        let _operator = cluster.operate();
        // With no answer to the create, only a person can say that the database is this object's.
        if passes {
            assert!(
                cluster.reaches("database/a", "OutcomeUnknown").contains(&format!("may have made {name},"))
            );
            cluster.kubectl(&format!("rearm adopt database/a --id {name}"), "");
        }
        cluster.reaches("database/a", "Ready");
        assert_rows(&cluster, &["a"]);
        cluster.kubectl(&format!("rearm abandon {ALL} --all"), "");
        cluster.kubectl(&format!("delete {ALL} --all"), "");
    }
}
