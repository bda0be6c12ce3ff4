//! The Neutron example signs in at a real Keystone.

use std::{collections::BTreeSet, process::Command, sync::Arc};

use parking_lot::Mutex;

use crate::{bed::*, common::http_client, process::Process};

#[test]
fn an_application_credential_outlasts_its_tokens_and_a_wrong_one_is_an_auth_failure() {
    let bed = Bed::new();
    let state = bed.folder.path().join("keystone");
    let server = Process::spawn(
        Command::new(".testbed/neutron/bin/python").arg("testbed/keystone_server.py").arg(&state),
    );
    let url = || std::fs::read_to_string(state.join("url")).unwrap_or_default();
    until(|| server.log(), || !url().is_empty());
    let (url, post) = (url(), |url: String, token: &str, body: Value| {
        bed.runtime.block_on(async {
            let reply =
                http_client().post(url).header("x-auth-token", token).json(&body).send().await.unwrap();
            (
                reply.headers().get("x-subject-token").map(|token| token.to_str().unwrap().to_owned()),
                reply.json::<Value>().await.unwrap(),
            )
        })
    });
    let admin = json!({"name": "admin", "domain": {"id": "default"}, "password": "opensesame"});
    let auth = json!({"identity": {"methods": ["password"], "password": {"user": admin}}, "scope": {"project": {"name": "admin", "domain": {"id": "default"}}}});
    let mut made = Value::Null;
    until(
        || server.log(),
        || {
            let (token, session) = post(format!("{url}/v3/auth/tokens"), "", json!({"auth": auth}));
            let path = format!(
                "{url}/v3/users/{}/application_credentials",
                session["token"]["user"]["id"].as_str().unwrap()
            );
            made = post(path, &token.unwrap(), json!({"application_credential": {"name": "operator"}})).1["application_credential"].take();
            made.is_object()
        },
    );

    // In front of Neutron, as its own middleware would be.
    let (tokens, check) = (Arc::new(Mutex::new(BTreeSet::new())), format!("{url}/v3/auth/tokens"));
    let accepted = tokens.clone();
    let guard = async move |method: http::Method, uri: http::Uri, headers: http::HeaderMap, body: String| {
        let token = &headers["x-auth-token"];
        if !http_client()
            .get(check)
            .header("x-auth-token", token)
            .header("x-subject-token", token)
            .send()
            .await
            .unwrap()
            .status()
            .is_success()
        {
            return (http::StatusCode::UNAUTHORIZED, format!("{token:?} has expired"));
        }
        accepted.lock().insert(token.as_bytes().to_vec());
        let request = http_client().request(method, format!("{}{uri}", setting("NEUTRON_URL")));
        let reply = request.header("content-type", "application/json").body(body).send().await.unwrap();
        (reply.status(), reply.text().await.unwrap())
    };
    let (neutron, empty) = (bed.serve(axum::Router::new().fallback(guard)), bed.folder.path().join("none"));
    bed.kubectl("create rolebinding secrets --clusterrole=neutron-operator-secrets --serviceaccount=neutron-operator:neutron-operator", "").ok();
    let no_bundle = ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| (name, empty.to_str().unwrap()));
    let settings =
        [("NEUTRON_URL", &*neutron), ("OS_AUTH_URL", &format!("{url}/v3/")), ("REARM_RESYNC_PERIOD", "2s")];
    let operator = bed.start("neutron", &[&settings[..], &no_bundle].concat());
    let login = |secret: &Value| json!({"application_credential_id": made["id"], "application_credential_secret": secret});
    bed.apply("Secret/login", login(&json!("mistaken")));
    bed.apply("Network/n", json!({"credentialsRef": "login"}));
    assert_eq!(bed.reaches("Network/n", "RetryBackoff")["rootCause"]["class"], "Auth");
    bed.apply("Secret/login", login(&made["secret"]));
    bed.reaches("Network/n", "Ready");
    // The first has expired by then.
    until(|| operator.log(), || tokens.lock().len() > 3);
    bed.delete("Network/n");
    bed.wait("Network/n", Value::is_null);
    assert!(bed.networks().is_empty() && !operator.log().contains("gAAAA"));
}
