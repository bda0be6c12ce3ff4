//! A staged release on real Neutron.

use crate::bed::*;

/// Story 53.
#[test]
fn a_release_that_neutron_refuses_is_sent_for_one_network_and_the_next_reaches_all_twenty() {
    let bed = Bed::new();
    let all = Vec::from_iter((0..20).map(|number| format!("Network/n{number}")));
    let start = |settings: &[(&str, &str)]| {
        bed.start("neutron", &[&[("REARM_RESYNC_PERIOD", "10s")], settings].concat())
    };
    let stop = |mut operator: crate::process::Process| {
        operator.terminate();
        operator.exit_code();
    };
    let count =
        |kind: &str| all.iter().filter(|one| condition(&bed.get(one), kind)["status"] == "True").count();
    let plan = || bed.rearm("plan").ok();
    let operator = start(&[]);
    all.iter().for_each(|one| bed.apply(one, json!({})));
    all.iter().for_each(|one| drop(bed.id(one)));
    let mtu = bed.networks()[0]["mtu"].clone();
    stop(operator);

    let bad = ("NEUTRON_DEFAULT_MTU", "70000");
    let operator = start(&[bad, ("REARM_MANAGEMENT", "approve")]);
    until(plan, || count("AwaitingApproval") == 20);
    assert_has!(
        plan(),
        "20 objects wait: ApprovalRequired",
        &format!("update network (release): mtu {mtu} -> 70000")
    );
    assert_eq!((count("Ready"), plan().matches("70000").count()), (20, 1));
    stop(operator);

    let operator = start(&[bad]);
    until(plan, || count("AwaitingRelease") == 19 && count("Ready") == 19 && plan().contains("has stopped"));
    println!("{}", plan());
    assert_has!(plan(), "0 done, 0 at work, 1 failing, 19 waiting", "kubectl rearm approve network/n");
    assert_has!(bed.probe(&operator, "metrics").1, r#"rearm_release_stopped{kind="Network"} 1"#);
    assert_has!(bed.fetch(&operator.url("REARM_LISTEN")).1, "A release for Network has stopped");
    stop(operator);

    std::fs::remove_dir_all(bed.store()).unwrap();
    let operator = start(&[bad]);
    assert_eq!(bed.rearm("approve --all -o json").json()["items"].as_array().unwrap().len(), 1);
    until(plan, || plan().contains("2 failing, 18 waiting"));
    assert_eq!(count("Ready"), 18);
    stop(operator);

    let _operator = start(&[("NEUTRON_DEFAULT_MTU", "1300")]);
    until(plan, || plan().contains("20 done"));
    assert!(bed.networks().iter().all(|network| network["mtu"] == 1300) && count("Ready") == 20);
}
