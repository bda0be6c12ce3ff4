//! An operator's own flags, and the three ways to deploy it: its manifests, the chart and the kustomize base.

use std::{collections::BTreeMap, process::Command};

use crate::{
    bed::*,
    common::{
        example,
        plugin::{Ran, run},
    },
};

const KEYSTONE: &str = "OS_AUTH_URL=http://keystone-api.openstack.svc:5000/v3";

fn neutron(arguments: &[&str]) -> Ran {
    run(
        Command::new(example("neutron"))
            .env_remove("NEUTRON_URL")
            .env("OS_AUTH_URL", "http://hunter2")
            .args(arguments),
        "",
    )
}

fn helm(arguments: &str, values: &str) -> Ran {
    run(Command::new("helm").args(arguments.split(' ')).args(["deploy/chart", "-f", "-"]), values)
}

/// Each object by its kind and name, without what only one way of deploying has.
fn comparable(yaml: &str) -> BTreeMap<String, Value> {
    let hashed = regex::Regex::new("-settings-[a-z0-9]{10}").unwrap();
    let mut all = BTreeMap::new();
    for mut object in serde_saphyr::from_multiple::<Value>(&hashed.replace_all(yaml, "-settings")).unwrap() {
        if object["kind"] == "CustomResourceDefinition" {
            object["metadata"].as_object_mut().unwrap().remove("annotations");
        }
        all.insert(format!("{} {}", object["kind"], object["metadata"]["name"]), object);
    }
    all.retain(|_, object| object["kind"] != "Namespace");
    all
}

#[track_caller]
fn assert_same(one: &str, other: &str) {
    let (one, other) = (comparable(one), comparable(other));
    assert_eq!(Vec::from_iter(one.keys()), Vec::from_iter(other.keys()));
    one.iter().for_each(|(name, object)| assert_eq!(object, &other[name]));
}

#[test]
fn the_manifests_the_chart_and_the_kustomize_layouts_agree() {
    let layout = |name: &str| {
        let built = run(Command::new("kubectl").args(["kustomize", &format!("deploy/{name}")]), "").ok();
        format!("{}---\n{built}", include_str!("../../deploy/crds/neutron.yaml"))
    };
    assert_same(&neutron(&["--manifests", "--set", KEYSTONE]).ok(), &layout("base"));
    let values = neutron(&["--helm-values", "--set", KEYSTONE]).ok();
    let template = "template neutron-operator -n neutron-operator";
    assert_same(&helm(template, &values).ok(), &layout("base"));
    assert_same(
        &helm(&format!("{template} --set replicas=2,settings.REARM_ARCHIVE=off"), &values).ok(),
        &layout("ha"),
    );
    helm("lint --strict", &values).ok();
}

#[test]
fn the_chart_names_a_value_that_is_missing_and_keeps_a_setting_as_text() {
    assert_has!(helm("template a", "image: a").err, "--helm-values");
    let values = neutron(&["--helm-values", "--set", "ODD=a: b\n---\n{{ .Release }}"]).ok();
    assert_has!(helm("template a --set image=", &values).err, "image must name");
    let all = comparable(&helm("template a --set-json settings.REARM_DELETION_LIMIT=1000000", &values).ok());
    let settings = &all[r#""ConfigMap" "a-settings""#]["data"];
    assert_eq!(
        [&settings["ODD"], &settings["REARM_DELETION_LIMIT"]],
        ["a: b\n---\n{{ .Release }}", "1000000"]
    );
}

#[test]
fn the_manifests_apply_with_plain_kubectl_and_give_the_operator_its_rights() {
    let (bed, server) = Bed::on_own_server("shipping");
    bed.kubectl("delete clusterrole,clusterrolebinding neutron-operator", "").ok();
    let manifests = neutron(&[
        "--manifests",
        "-n",
        &format!(" {} ", bed.namespace.to_uppercase()),
        "--image",
        "r.example/n:2",
    ])
    .ok();
    assert!(!manifests.contains("kind: Namespace") && !manifests.contains("hunter2"));
    run(
        Command::new("kubectl").env("KUBECONFIG", &bed.kubeconfig).args([
            "apply",
            "--validate=strict",
            "-f",
            "-",
        ]),
        &manifests,
    )
    .ok();
    assert_has!(bed.kubectl("get statefulset neutron-operator -o wide", "").ok(), "r.example/n:2");

    let kubeconfig = bed.kubeconfig_with(Some((&bed.namespace, "neutron-operator")), None);
    let _operator = bed.start("neutron", &[("KUBECONFIG", kubeconfig.to_str().unwrap())]);
    bed.apply("Network/n", json!({}));
    bed.reaches("Network/n", "Ready");
    server("down");
}

#[test]
fn a_program_explains_itself_and_its_mistakes() {
    assert_has!(
        neutron(&["--help"]).ok(),
        "--manifests",
        "--version",
        "NEUTRON_URL",
        "[required, such as http",
        "REARM_"
    );
    assert_eq!(neutron(&["--version"]).ok(), format!("neutron-operator {}\n", env!("CARGO_PKG_VERSION")));
    assert_has!(neutron(&[]).refused(1), "NEUTRON_URL must be set, such as");
    assert_has!(neutron(&["--rbac", "-n", "a/b"]).refused(1), "--namespace");
    assert_has!(
        neutron(&["--rbac", "--set", "NEUTRON_ADOPT=maybe"]).refused(1),
        "NEUTRON_ADOPT must be true or false"
    );
    neutron(&["--rbac", "--set", " NEUTRON_ADOPT = True "]).ok();
    for misuse in [&["--crds"][..], &["--crd", "--rbac"], &["-n", "shop"], &["--manifests", "--set", "a b=c"]]
    {
        assert_eq!(neutron(misuse).code, 2, "{misuse:?}");
    }
}
