//! The operator's own verbs in the test kit, with faults between them and the real server.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube_rearm::{
    Operator, State,
    testing::{Scenario, Simulator},
};
use tokio_postgres::error::SqlState;

use crate::{
    bed::*,
    database::{Database, Databases},
    role::{Role, Roles},
    server::managed,
};

/// Each name on the server begins so, since other tests share that.
const OWN: &str = "LIKE 'kit%'";

fn object<K: serde::de::DeserializeOwned>(name: &str, rest: Value) -> K {
    let mut object = rest;
    object["metadata"] = json!({"name": name});
    serde_json::from_value(object).unwrap()
}

fn as_admin(statement: &str) -> Vec<String> {
    sql(ADMIN, "postgres", statement).unwrap()
}

fn databases() -> Vec<String> {
    as_admin(&format!("SELECT datname FROM pg_database WHERE datname {OWN} ORDER BY 1"))
}

fn roles() -> Vec<String> {
    as_admin(&format!("SELECT rolname FROM pg_roles WHERE rolname {OWN} ORDER BY 1"))
}

fn empty_the_server(sim: &mut Simulator) {
    databases().iter().for_each(|name| drop(as_admin(&format!(r#"DROP DATABASE "{name}""#))));
    roles().iter().for_each(|name| drop(as_admin(&format!(r#"DROP ROLE "{name}""#))));
    let proxy = sim.world().proxy_tcp(SocketAddr::from(([127, 0, 0, 1], port())));
    let login = json!({"host": "127.0.0.1", "port": proxy.port().to_string(), "username": ADMIN.0, "password": ADMIN.1});
    sim.apply(&object::<Secret>("server", json!({"stringData": login})));
}

/// Each Ready role signs in with the password that its Secret has now, and the server has nothing without an object.
fn server_matches(sim: &Simulator) -> Result<(), String> {
    for role in sim.list::<Role>().iter().filter(|role| sim.lifecycle(*role).state() == State::Ready) {
        let secret = match json!(role.spec)["passwordRef"].as_str() {
            Some(name) => name.to_owned(),
            None => format!("{}-password", role.name_any()),
        };
        let data = sim.get(&object::<Secret>(&secret, json!({}))).and_then(|secret| secret.data).unwrap();
        let password = String::from_utf8_lossy(&data["password"].0);
        let Err(error) = sql((&role.role_name(), &password), "postgres", "SELECT 1") else { continue };
        // The server checks the password before the limit, which an edit from the schema can make 0.
        let has_limit = !json!(role.spec)["connectionLimit"].is_null();
        if !(has_limit && error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS)) {
            return Err(format!("{error:?}"));
        }
    }
    let (roles, databases) = (roles(), databases());
    let has_no_more =
        roles.len() <= sim.list::<Role>().len() && databases.len() <= sim.list::<Database>().len();
    if has_no_more { Ok(()) } else { Err(format!("it has {roles:?} and {databases:?}")) }
}

#[test]
fn both_kinds_keep_every_rule_under_faults_on_the_real_server() {
    let role = json!({"spec": {"serverRef": "server", "passwordRef": "login"}});
    let database = json!({"spec": {"serverRef": "server", "ownerRef": "kit-owner"}});
    let scenario = Scenario::new(|_| Operator::new().manage(managed(Roles)).manage(managed(Databases)))
        .given(empty_the_server)
        .object(&object::<Secret>("login", json!({"stringData": {"password": "hunter22"}})))
        .object(&object::<Role>("kit-owner", role))
        .object(&object::<Database>("kit-shop", database))
        .eventually_ok("the server matches the objects", server_matches);
    // A default check takes many minutes on a real server.
    let is_whole = std::env::var_os("WHOLE_CHECK").is_some();
    let coverage = if is_whole { scenario } else { scenario.aimed(30).cases(10) }.cover().unwrap();
    println!("{coverage}");
    assert!(coverage.struck()["rotation"] > 0 && coverage.edits > 0);
}
