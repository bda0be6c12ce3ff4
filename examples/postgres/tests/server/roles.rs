//! Passwords, grants, and text that must stay text.

use crate::bed::*;

#[test]
fn after_a_rotation_the_new_password_signs_in_and_the_old_one_does_not() {
    let _turn = turn();
    let cluster = Cluster::new();
    let _operator = cluster.operate();
    cluster.apply("Role", "app", json!({"connectionLimit": 9}));
    cluster.apply("Database", "shop", json!({"ownerRef": "app"}));
    cluster.reaches("database/shop", "Ready");
    let signs_in =
        |password: &str| sql((&cluster.name("app"), password), &cluster.name("shop"), "SELECT 1").is_ok();
    let mut passwords = vec![cluster.value("app-connection", "password")];
    assert!(signs_in(&passwords[0]));

    // The second rotation comes while the Role's deletion waits for its Database.
    for next in ["it's a \\ \"pass\"; word", "third password"] {
        cluster.secret("app-password", json!({"password": next}));
        until(|| cluster.log(), || cluster.value("app-connection", "password") == next);
        assert!(signs_in(next) && !passwords.iter().any(|old| signs_in(old)));
        passwords.push(next.into());
        cluster.kubectl("delete pgrole/app --wait=false", "");
        cluster.reaches("pgrole/app", "InUse");
    }

    let export = format!("rearm store export --store {}", cluster.folder.path().join("store").display());
    let server_log = std::fs::read_to_string(format!("{}/postgres.log", setting("TESTBED"))).unwrap();
    let recorded = [
        cluster.get(&format!("{ALL},events")).to_string(),
        cluster.kubectl(&export, ""),
        cluster.log(),
        server_log,
    ]
    .concat();
    assert!(recorded.contains("ALTER ROLE") && !passwords.iter().any(|password| recorded.contains(password)));

    cluster.kubectl("delete database/shop --timeout=90s", "");
    let left = || cluster.kubectl(&format!("get secrets,{ALL} -o name"), "");
    until(left, || left() == "secret/server\n");
    let roles = format!("SELECT rolname FROM pg_roles WHERE rolname = '{}'", cluster.name("app"));
    assert!(sql(ADMIN, "postgres", &roles).unwrap().is_empty());
}

#[test]
fn only_the_roles_that_are_granted_may_connect_whatever_they_are_called() {
    let _turn = turn();
    let cluster = Cluster::new();
    let _operator = cluster.operate();
    let odd = |name: &str| format!("{}\"; DROP ROLE x; --'é", cluster.name(name));
    let database = odd("shop");
    cluster.secret("own", json!({"password": "brought along"}));
    cluster.apply("Role", "app", json!({"name": odd("app")}));
    cluster.apply("Role", "reader", json!({"name": odd("reader"), "passwordRef": "own"}));
    let may_connect = |spec: Value| {
        cluster.apply("Database", "shop", spec);
        cluster.reaches("database/shop", "Ready");
        cluster.reaches("pgrole/reader", "Ready");
        ["app", "reader"].map(|role| cluster.sql_as(role, &database, "SELECT 1").is_ok())
    };
    assert_eq!(may_connect(json!({"name": database, "ownerRef": "app"})), [true, false]);
    assert_eq!(may_connect(json!({"name": database, "ownerRef": "app", "grants": ["reader"]})), [true, true]);
    assert_eq!(may_connect(json!({"name": database, "ownerRef": "reader"})), [false, true]);
    assert_eq!(cluster.value("reader-connection", "password"), "brought along");

    cluster.apply("Role", "long", json!({"name": "é".repeat(32)}));
    assert!(cluster.reaches("pgrole/long", "Invalid").contains("use 1 to 63 bytes"));
    cluster.apply("Role", "admin", json!({"name": "postgres"}));
    assert!(cluster.reaches("pgrole/admin", "NotOwned").contains("postgres"));
    cluster.kubectl(&format!("delete {ALL} --all --timeout=90s"), "");
    sql(ADMIN, "postgres", "SELECT 1").unwrap();
}
