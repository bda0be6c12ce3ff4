//! The plugin takes what kubectl takes, and tells the truth about the whole.

use std::process::Command;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    bed::*,
    common::plugin::{PROGRAM, run},
    plugin::fleet,
    process::Process,
};

#[test]
fn it_takes_kubectls_flags_and_forms() {
    let bed = Bed::new();
    fleet(&bed);
    let all = "thing.test.kube-rearm.io/behind\nthing.test.kube-rearm.io/fine\nthing.test.kube-rearm.io/one\nthing.test.kube-rearm.io/two\n";
    for dry in ["--dry-run", "--dry-run=client", "--dry-run=server"] {
        assert_eq!(
            bed.rearm(&format!("pause things,widgets --all -o name {dry} --request-timeout=0")).ok(),
            all
        );
        assert_has!(
            bed.rearm(&format!("retry thing one two --wait {dry}")).ok(),
            "two will be retried (dry run)"
        );
    }
    crate::plugin::assert_no_thing_is_annotated(&bed);
    assert_eq!(bed.rearm("list widgets,things -o name").ok().lines().count(), 3);
    assert_eq!(
        bed.rearm("errors thing one two -o json").out.parse::<Value>().unwrap()["items"][1]["resource"]["name"],
        "two"
    );
    assert_has!(
        bed.rearm("why thing/one --as stranger --as-group guests").refused(1),
        "\"stranger\" cannot get"
    );
    bed.apply("Secret/login", json!({}));
    for command in ["pause", "resume", "retry", "adopt --id x"] {
        assert_has!(
            bed.rearm(&format!("{command} secret/login")).refused(1),
            "no kube-rearm operator manages the kind Secret"
        );
    }
    assert!(bed.get("Secret/login")["metadata"]["annotations"].is_null());

    let offers =
        |words: &[&str]| run(Command::new("kubectl").args(["__complete", "rearm"]).args(words), "").ok();
    assert_has!(offers(&["out"]), "outages\t", ":4");
    assert_has!(offers(&["why", "thi"]), "thing/\n:6");
    assert_has!(offers(&["why", "-n", &bed.namespace, "thing/t"]), "thing/two\n:4");
    assert_has!(offers(&["list", "--w"]), "--watch");
    assert_has!(offers(&["list", "-n", &bed.namespace[..9]]), bed.namespace);
}

#[test]
fn it_goes_through_a_kubeconfigs_http_or_socks_proxy() {
    let bed = Bed::new();
    fleet(&bed);
    let (behind, listener) =
        (bed.proxy(), bed.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap());
    let (address, port) = (listener.local_addr().unwrap(), behind.port);
    bed.runtime.spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut greeting = [0; 512];
                _ = near.read(&mut greeting).await?;
                if greeting[0] == 5 {
                    near.write_all(&[5, 0]).await?;
                    _ = near.read(&mut greeting).await?;
                    near.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
                } else {
                    near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                }
                tokio::io::copy_bidirectional(
                    &mut near,
                    &mut tokio::net::TcpStream::connect(("127.0.0.1", port)).await?,
                )
                .await
            });
        }
    });
    // Nothing listens where the kubeconfig says that the server is.
    let file = bed.kubeconfig_with(
        None,
        Some(std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()),
    );
    let mut config: Value = std::fs::read_to_string(&file).unwrap().parse().unwrap();
    for scheme in ["http", "socks5"] {
        config["clusters"][0]["cluster"]["proxy-url"] = format!("{scheme}://{address}").into();
        std::fs::write(&file, config.to_string()).unwrap();
        let mut plugin = Command::new(PROGRAM);
        plugin.env("KUBECONFIG", &file).env("NO_PROXY", "127.0.0.1").args([
            "why",
            "thing/fine",
            "-n",
            &bed.namespace,
        ]);
        assert_has!(run(&mut plugin, "").ok(), "is Ready");
    }
}

#[test]
fn watching_shows_each_change_and_status_alone_tells_of_the_outage_afterwards() {
    let bed = Bed::new();
    let mended = fleet(&bed);
    assert_has!(
        bed.rearm("tree thing/one").ok(),
        "<- root cause",
        "Needs nothing",
        "└─ Thing",
        "behind  AwaitingDependency"
    );
    let [why, list] = ["why thing/behind", "list"].map(|command| {
        Process::spawn(Command::new("bash").args([
            "-c",
            &format!("exec \"$0\" {command} -w -n {} >&2", bed.namespace),
            PROGRAM,
        ]))
    });
    why.logs("is AwaitingDependency");
    list.logs("3 of 4 not Ready");
    mended.store(true, std::sync::atomic::Ordering::SeqCst);
    bed.rearm("retry thing one two").ok();
    why.logs("is Ready");
    list.logs("0 of 4 not Ready");

    let reader = bed.account();
    bed.grant("get,list", "things");
    let ask = |arguments: &str| bed.rearm(&format!("{arguments} --kubeconfig {}", reader.display()));
    assert_has!(
        ask("outages things --since 8h").ok(),
        "from status",
        "Quota OverQuota",
        "succeeded after a manual retry",
        "2: Thing"
    );
    let errors = ask("errors thing/one");
    assert_has!(errors.out, "from status", "no room for one", "Events cannot be read");
    assert_has!(ask("errors thing/fine").out, "No failures from 2");
}

#[test]
fn list_finds_a_kind_that_the_preferred_version_of_its_group_lacks() {
    let bed = Bed::new();
    let group = format!("{}.kube-rearm.io", bed.namespace);
    for (kind, version) in [("New", "v1"), ("Old", "v1beta1")] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}]);
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        bed.install(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")}, "spec": spec}));
    }
    let object = json!({"apiVersion": format!("{group}/v1beta1"), "kind": "Old", "metadata": {"name": "a"}});
    until(String::new, || bed.kubectl("apply -f -", &object.to_string()).code == 0);
    bed.patch(
        &format!("/apis/{group}/v1beta1/namespaces/{}/olds/a/status", bed.namespace),
        json!({"status": {"observedGeneration": -1}}),
    );
    let ran = bed.rearm("list --exit-code");
    assert!(ran.code == 3 && ran.out.contains("old/a"), "{ran:?}");
}

#[test]
fn why_and_list_say_what_holds_a_deletion_and_that_no_operator_runs() {
    let bed = Bed::new();
    let mut operator = bed.start("neutron", &[("REARM_LEASE", &bed.namespace)]);
    bed.apply("Network/n", json!({}));
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.1.0.0/24"}));
    bed.reaches("Subnet/s", "Ready");
    bed.delete("Network/n");
    bed.wait("Network/n", |found| found["status"]["lifecycle"]["note"]["reason"] == "InUse");
    bed.rearm("pause subnet/s").ok();
    bed.wait("Subnet/s", |found| condition(found, "Paused").is_object());
    assert_has!(bed.rearm("why network/n").ok(), "rearm abandon", "kubectl rearm tree network/n");
    assert_has!(bed.rearm("plan").ok(), "/n is deleted, and its resource goes once nothing uses it");
    assert_has!(bed.rearm("tree network/n").ok(), ", being deleted", "└─ Subnet");
    assert_has!(
        bed.rearm("list").ok(),
        "1 paused. 1 being deleted.",
        "in use by Subnet",
        "kubectl rearm resume subnet/s"
    );
    assert_has!(
        bed.probe(&operator, "metrics").1,
        r#"rearm_held_resources{kind="Network",reason="deleting"} 1"#,
        r#"{kind="Subnet",reason="paused"} 1"#
    );

    let from_operator =
        |arguments: &str| bed.rearm(&format!("{arguments} --server {}", operator.url("REARM_LISTEN")));
    assert_has!(from_operator("list net").ok(), "network/n");
    for command in ["list netwrk --exit-code", "outages netwrk"] {
        assert_has!(from_operator(command).refused(1), "no kind \"netwrk\"");
    }

    bed.apply("Network/held", json!({}));
    bed.reaches("Network/held", "Ready");
    bed.patch(
        "Network/held",
        json!({"metadata": {"finalizers": ["kube-rearm.io/cleanup", "example.io/backup"]}}),
    );
    bed.delete("Network/held");
    bed.wait("Network/held", |found| found["metadata"]["finalizers"] == json!(["example.io/backup"]));
    assert_has!(bed.rearm("why network/held").ok(), "The finalizers example.io/backup hold it");

    operator.terminate();
    assert_eq!(operator.exit_code(), Some(0));
    bed.apply("Subnet/s", json!({"networkRef": "n", "cidr": "10.2.0.0/24"}));
    assert_has!(
        bed.rearm("why subnet/s").ok(),
        "No operator is running",
        "Start the operator",
        "no operator has seen this generation"
    );
    assert_has!(
        bed.rearm("list").ok(),
        "No operator is running",
        "Not yet seen",
        "held by the finalizers example.io/backup"
    );
}
