//! An ordinary kube-rs operator is ported, upgraded in place, and rolled back.

use std::process::Command;

use crate::{
    bed::*,
    common::{example, plugin::run},
};

#[test]
fn the_port_is_what_the_guide_shows() {
    let diff = run(
        Command::new("git")
            .args(["diff", "--no-index", "--no-color", "--no-ext-diff", "-U99"])
            .args(["examples/migration/before.rs", "examples/migration/after.rs"]),
        "",
    )
    .out;
    let lines: Vec<_> =
        diff.lines().skip_while(|line| !line.starts_with("@@")).skip(1).map(str::trim_end).collect();
    assert_has!(include_str!("../../docs/migration.md"), lines.join("\n"));
}

#[test]
fn objects_live_through_the_upgrade_and_the_rollback() {
    let bed = Bed::new();
    let deploy = |program| {
        bed.install(run(Command::new(example(program)).arg("--crd"), "").json());
        bed.start(program, &[])
    };
    let create = |name: &str| {
        bed.apply(&format!("Site/{name}"), json!({"html": name, "replicas": 1}));
        bed.wait(&format!("Site/{name}"), |site| site["status"]["serving"] == 0);
    };
    let remove = |name: &str| {
        assert!(bed.get("ConfigMap/site-directory")["data"][name].is_string());
        bed.delete(&format!("Site/{name}"));
        bed.wait(&format!("Site/{name}"), Value::is_null);
        assert!(bed.get("ConfigMap/site-directory")["data"][name].is_null(), "cleanup ran");
    };
    let follows_children = |replicas: u32| {
        let status = json!({"replicas": replicas, "readyReplicas": replicas});
        bed.patch("Deployment/kept/status", json!({"status": status}));
        bed.wait("Site/kept", |site| site["status"]["serving"] == replicas);
        bed.delete("ConfigMap/kept");
        bed.wait("ConfigMap/kept", |page| page["data"]["index.html"] == "kept");
    };

    let old = deploy("migration-before");
    ["kept", "old", "between"].into_iter().for_each(create);
    let web = bed.get("Deployment/kept")["metadata"].take();
    drop(old);
    bed.delete("Site/between");

    let new = deploy("migration-after");
    bed.reaches("Site/kept", "Ready");
    bed.wait("Site/between", Value::is_null);
    assert!(bed.get("ConfigMap/site-directory")["data"]["between"].is_null());
    create("new");
    remove("old");
    follows_children(1);
    drop(new);

    // Nothing would bring it up to date, so only the old CRD makes the status current again.
    assert!(bed.get("Site/kept")["status"]["observedGeneration"].is_i64());
    let _old = deploy("migration-before");
    bed.wait("Site/kept", |site| site["status"]["observedGeneration"].is_null());
    remove("new");
    follows_children(2);
    let (site, after) = (bed.get("Site/kept"), bed.get("Deployment/kept")["metadata"].take());
    assert_eq!([&after["uid"], &after["generation"]], [&web["uid"], &web["generation"]]);
    assert_eq!(
        (&site["metadata"]["finalizers"], &site["status"]),
        (&json!(["example.kube-rearm.io/directory"]), &json!({"serving": 2}))
    );
}
