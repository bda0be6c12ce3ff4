//! Secrets, and text that is too long.

use kube_rearm::Redactor;
use proptest::prelude::*;

use crate::{cloud::*, kit::seeded};

#[test]
fn the_usual_patterns_are_hidden_and_their_surroundings_are_not() {
    for (text, kept) in [
        ("Authorization: Bearer s3cr3t.x-y was refused", "was refused"),
        ("Authorization: Basic s3cr3t==", "Basic"),
        ("postgres://app:s3cr3t@db:5432/main", "@db:5432/main"),
        ("Server=db;User Id=app;Password=s3cr3t;Encrypt=true", "Encrypt=true"),
        ("AccountName=a;AccountKey=s3cr3t==;EndpointSuffix=core", "EndpointSuffix"),
        ("https://a.blob/c?sv=2020&sig=s3cr3t%3D&sp=r", "&sp=r"),
        ("https://s3/b?X-Amz-Credential=s3cr3t&X-Amz-Signature=s3cr3t", "https://s3/b"),
        (r#"{"adminPassword": "a s3cr3t \" s3cr3t", "size": 2}"#, "size"),
        ("key -----BEGIN RSA PRIVATE KEY-----\ns3cr3t\n-----END RSA PRIVATE KEY----- is weak", "is weak"),
        ("cut short -----BEGIN PRIVATE KEY-----\ns3cr3t", "cut short"),
    ] {
        let clean = Redactor::default().redact(text);
        assert!(!clean.contains("s3cr3t") && clean.contains(kept), "{clean}");
    }
    for prose in
        ["invalid token: expired", "the bearer token is missing", "Secret default/login does not exist"]
    {
        assert_eq!(Redactor::default().redact(prose), prose);
    }
}

proptest! {
    #![proptest_config(seeded("redaction", 256))]

    #[test]
    fn a_registered_value_is_hidden_plain_and_escaped(secret in "Q[ -~é]{4,12}Q", before in "[a-z é]{0,9}") {
        let redactor = Redactor::default();
        redactor.add(&secret);
        let clean = redactor.redact(&format!("{before}{secret} and {}", json!(secret)));
        prop_assert!(!clean.contains('Q'), "{clean}");
    }
}

#[test]
fn an_echoed_secret_is_nowhere_and_a_megabyte_keeps_its_start() {
    let mut sim = Simulator::new(0, |world| {
        let redactor = Redactor::default();
        redactor.add("from-operator");
        Operator::new().redactor(redactor).manage(script!(world, |_, thing, attempt| {
            attempt.require::<Secret>("login").await?;
            attempt.redact("from-attempt");
            let text = format!(
                "start from-secret ZnJvbS1zZWNyZXQ= from-operator from-attempt {}",
                "é".repeat(1 << 19)
            );
            match thing.name() {
                "fails" => Err(Failure::invalid(&text).with_code(&text).with_request_id(&text)),
                _ => Ok(Progress::in_progress("from-secret", text, HOUR)),
            }
        }))
    });
    sim.apply(&secret("login", "from-secret"));
    for name in ["fails", "goes-on"] {
        let one = sim.add(thing(name));
        let everything = format!("{} {:?} {:?}", sim.status(&one), sim.records(&one), sim.events(&one));
        assert!(
            !everything.contains("from-")
                && !everything.contains("ZnJvbS1")
                && !everything.contains("Fromsecret"),
            "{everything}"
        );
        assert_has!(
            sim.condition(&one, "Ready")["message"],
            "start [redacted] [redacted] [redacted] [redacted] éé"
        );
        assert!(sim.status(&one).to_string().len() < 16 << 10);
        assert!(sim.events(&one).iter().all(|event| event.message.len() <= 1024));
    }
}

/// Run by the next test, in a process of its own.
#[test]
#[ignore = "it only prints"]
fn panics_with_secrets() {
    let mut sim = Simulator::new(0, |world| {
        let panic = script!(world, |_, _, attempt| {
            attempt.require::<Secret>("login").await?;
            panic!("cannot sign in with opensesame")
        });
        let options = KindOptions::new().paused_when(|_| panic!("no postgres://app:hunter2@db"));
        Operator::new().manage_with(panic, options)
    });
    sim.apply(&secret("login", "opensesame"));
    sim.add(thing("a"));
    panic!("elsewhere a panic is printed as it always was");
}

#[test]
fn the_text_of_a_panic_is_redacted_where_it_is_printed() {
    let mut own = std::process::Command::new(std::env::current_exe().unwrap());
    let err =
        crate::common::plugin::run(own.args(["--ignored", "--nocapture", "panics_with_secrets"]), "").err;
    assert_has!(
        err,
        "redaction.rs",
        "cannot sign in with [redacted]",
        "app:[redacted]@db",
        "as it always was"
    );
    assert!(!err.contains("opensesame") && !err.contains("hunter2"), "{err}");
}
