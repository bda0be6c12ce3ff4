//! From a reply or an error to a failure. The replies are written from the providers' documented
//! shapes and codes, and are model-labelled.

use std::{io, time::Duration};

use http::{HeaderMap, StatusCode};
use kube_rearm::{Class, Class::*, Failure, jiff::Timestamp};
use proptest::{collection::vec, prelude::*};
use serde_json::json;

use crate::{assert_has, kit::seeded};

fn read(status: u16, headers: &[(&str, &str)], body: impl ToString) -> Failure {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Failure::from_reply(status.try_into().unwrap(), &headers, body.to_string())
}

#[test]
fn every_shape_gives_its_most_specific_code_and_message() {
    let inner = json!({"error": {"code": "C", "message": "m"}}).to_string();
    let twice = json!({"code": "Conflict", "details": [{"code": "Conflict", "message": inner}]}).to_string();
    let shapes = [
        json!({"error": {"code": "Outer", "message": "o", "details": [{"code": "C", "message": "m"}]}}),
        json!({"code": "C", "message": "m"}),
        json!({"Code": "C", "Message": "m"}),
        json!({"odata.error": {"code": "C", "message": {"lang": "en", "value": "m"}}}),
        json!({"status": "Failed", "error": {"code": "DeploymentFailed", "message": "o", "details": [{"code": "BadRequest", "message": twice}]}}),
        json!({"code": "Outer", "message": format!("It failed: {inner}, see the log")}),
        json!({"__type": "com.amazonaws.x#C:http://internal", "Message": "m"}),
        json!({"code": "C", "errorMessage": "m"}),
        json!({"error": {"code": 403, "message": "m", "errors": [{"reason": "C"}]}}),
        json!([{"error": {"code": 403, "message": "m", "status": "PERMISSION_DENIED", "details": [{"@type": "ErrorInfo", "reason": "C"}]}}]),
        json!({"kind": "compute#operation", "status": "DONE", "error": {"errors": [{"code": "C", "message": "m"}]}}),
        json!({"NeutronError": {"type": "C", "message": "m", "detail": ""}}),
        json!({"C": {"code": 400, "message": "m"}}),
        json!({"kind": "Status", "status": "Failure", "reason": "C", "message": "m", "code": 400}),
        json!({"type": "C", "title": "t", "detail": "m"}),
        json!({"type": "compound", "detail": "o", "subproblems": [{"type": "C", "detail": "m"}]}),
        json!({"data": null, "errors": [{"message": "m", "extensions": {"code": "C"}}]}),
        json!({"error": "C", "error_description": "m"}),
        json!({"messageId": "C", "message": "m", "statusCode": 400}),
        json!({"error": {"code": "C", "type": "invalid_request_error", "message": "m"}}),
    ];
    let xml = [
        "\u{feff}<?xml version=\"1.0\"?><Error><Code>C</Code><Message>m</Message></Error>",
        "<ErrorResponse xmlns=\"x\"><Error><Type>Sender</Type><Code>C</Code><Message>m</Message></Error></ErrorResponse>",
        "<Response><Errors><Error><Code>C</Code><Message>m</Message></Error></Errors></Response>",
    ];
    for body in shapes.iter().map(ToString::to_string).chain(xml.map(Into::into)) {
        let failure = read(400, &[], &body);
        assert_eq!((failure.code(), failure.message()), (Some("C"), "m"), "{body}");
    }
    for (headers, body, wanted) in [
        (&[("x-amzn-ErrorType", "C:http://x")][..], r#"{"message": "m"}"#, "C: m"),
        (&[("x-ms-error-code", "C")], "", "C: HTTP 400 Bad Request"),
        (&[], r#"{"done": true, "error": {"code": 8, "message": "m"}}"#, "RESOURCE_EXHAUSTED: m"),
        (&[], r#"{"faultcode": "Client", "faultstring": "m"}"#, "m"),
        (&[], r#"{"error": {"code": 401, "message": "m", "title": "Unauthorized"}}"#, "m"),
        (&[], r#"{"server": {"status": "ERROR", "fault": {"code": 500, "message": "m"}}}"#, "m"),
        (&[], "<html><head><title>t</title></head><body><h1>Bad Gateway</h1></body></html>", "Bad Gateway"),
        (&[], r#"{"code": "40802", "message": "m"}"#, "40802: m"),
        (&[], r#"{"Code": "400", "Message": "m"}"#, "m"),
        (&[], "plain words\n", "plain words"),
        (
            &[],
            r#"{"errors": [{"code": 1004, "message": "o", "error_chain": [{"code": 9051, "message": "m"}]}]}"#,
            "9051: m",
        ),
        (&[], r#"{"id": "not_found", "message": "m"}"#, "not_found: m"),
        (
            &[],
            r#"{"error": {"root_cause": [{"type": "a_b", "reason": "m m"}], "type": "c_d", "reason": "o o"}}"#,
            "a_b: m m",
        ),
        (
            &[],
            r#"{"error": {"type": "c_d", "reason": "o o", "caused_by": {"type": "a_b", "reason": "m m"}}}"#,
            "a_b: m m",
        ),
        (&[], r#"{"errors": ["m", "n"]}"#, "m; n"),
        (&[], r#"{"errors": [{"field": "size", "reason": "is odd"}]}"#, "size: is odd"),
        (&[], r#"{"message": {"name": ["m"], "path": ["n"]}}"#, "name: m; path: n"),
        (&[], r#"{"name": ["m"]}"#, "name: m"),
        (&[], "{\u{a0}\"code\":\u{a0}\"C\", \"message\": \"m\u{a0}n\"}", "C: m n"),
        (&[], r#"{"code": "C", "message": "m\u00"#, "C: m"),
        (&[], r#"{"code": "C", "message": "m", "more": {"a": tr"#, "C: m"),
        (&[], "<Error><Code>C</Code><Message>m", "C: m"),
    ] {
        assert_eq!(read(400, headers, body).to_string(), wanted);
    }
}

#[rustfmt::skip]
const CLASSES: &[(Class, u16, &str, &str)] = &[
    (Quota, 409, "OperationNotAllowed", "Operation could not be completed as it results in exceeding approved standardDSv3Family Cores quota."),
    (Quota, 400, "VpcLimitExceeded", "The maximum number of VPCs has been reached."),
    (Quota, 500, "InsufficientInstanceCapacity", "We currently do not have sufficient p4d.24xlarge capacity in the Availability Zone you requested."),
    (Quota, 403, "Forbidden", "pods \"web\" is forbidden: exceeded quota: compute, requested: cpu=2, used: cpu=9, limited: cpu=10"),
    (Quota, 413, "overLimit", "VolumeLimitExceeded: Maximum number of volumes allowed (10) exceeded"),
    (Quota, 400, "InsufficientFreeAddressesInSubnet", "There are not enough free addresses in subnet 'subnet-1'"),
    (Quota, 503, "ZONE_RESOURCE_POOL_EXHAUSTED", "The zone does not have enough resources available to fulfill the request."),
    (Throttled, 400, "ThrottlingException", "Rate exceeded"),
    (Throttled, 503, "SlowDown", "Please reduce your request rate."),
    (Throttled, 403, "rateLimitExceeded", "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute'"),
    (Throttled, 429, "", ""),
    (Transient, 429, "RetryableError", "A retryable error occurred. Operation PutSubnet is in progress."),
    (Transient, 409, "AnotherOperationInProgress", "Another operation on this or dependent resource is in progress."),
    (Transient, 409, "Conflict", "Operation cannot be fulfilled on pods \"a\": the object has been modified; please apply your changes to the latest version and try again"),
    (Transient, 409, "", "Load Balancer 1 is immutable and cannot be updated."),
    (Transient, 400, "IncorrectInstanceState", "The instance 'i-1' is not in a state from which it can be started."),
    (Transient, 400, "InvalidDBInstanceState", "Database instance is not in available state."),
    (Transient, 500, "InternalError", "We encountered an internal error. Please try again."),
    (Transient, 502, "", "invalid value"),
    (Dependency, 400, "InvalidSubnetID.NotFound", "The subnet ID 'subnet-1' does not exist"),
    (Dependency, 400, "InvalidParameterValueException", "The role defined for the function cannot be assumed by Lambda."),
    (Dependency, 400, "MalformedPolicy", "Invalid principal in policy"),
    (Dependency, 409, "MissingSubscriptionRegistration", "The subscription is not registered to use namespace 'Microsoft.Sql'."),
    (Dependency, 403, "SERVICE_DISABLED", "Compute Engine API has not been used in project 1 before or it is disabled."),
    (Dependency, 404, "ResourceGroupNotFound", "Resource group 'quota-reports' could not be found."),
    (Dependency, 400, "PrincipalNotFound", "Principal 1 does not exist in the directory."),
    (Conflict, 409, "BucketAlreadyExists", "The requested bucket name is not available."),
    (Conflict, 400, "DependencyViolation", "The vpc 'vpc-1' has dependencies and cannot be deleted."),
    (Conflict, 400, "InUseSubnetCannotBeDeleted", "Subnet a is in use by b and cannot be deleted."),
    (Conflict, 409, "ScopeLocked", "The scope cannot perform delete operation because following scope(s) are locked"),
    (Auth, 403, "AuthorizationFailed", "The client does not have authorization to perform action"),
    (Auth, 400, "ExpiredToken", "The security token included in the request is expired"),
    (Auth, 403, "Forbidden", "secrets is forbidden: User \"a\" cannot list resource \"secrets\" in API group \"\" in the namespace \"b\""),
    (Auth, 401, "", ""),
    (Invalid, 400, "HTTPBadRequest", "Invalid input for cidr. Reason: 'nonsense' is not a valid IP subnet."),
    (Invalid, 400, "ValidationException", "1 validation error detected: Value 'x' at 'name' failed to satisfy constraint: Member must have length greater than or equal to 3"),
    (Invalid, 422, "Invalid", "Deployment.apps \"a\" is invalid: spec.selector: Invalid value: {}: field is immutable"),
    (Invalid, 409, "PropertyChangeNotAllowed", "Changing property 'osDisk.name' is not allowed."),
    (Invalid, 400, "InvalidRequestContent", "The request content was invalid and could not be deserialized."),
    (Aftermath, 400, "ValidationError", "Stack:arn:aws:cloudformation:x is in ROLLBACK_COMPLETE state and can not be updated."),
    (Quota, 401, "Unauthorized", "This region has a quota of 0 instances for your subscription."),
    (Auth, 400, "API_KEY_INVALID", "Please pass a valid key."),
    (Transient, 403, "Forbidden", "pods \"a\" is forbidden: status unknown for quota: compute"),
    (Transient, 400, "FAILED_PRECONDITION", "Cluster is running incompatible operation 1."),
    (Dependency, 400, "invalid", "Invalid request since instance is not running."),
    (Aftermath, 409, "", "Cannot reboot while instance is in vm_state error"),
    (Invalid, 500, "", "etcdserver: request is too large"),
    (Quota, 422, "FieldValueInvalid", "spec.clusterIP: Invalid value: range is full"),
    (Dependency, 405, "MethodNotAllowed", "create not allowed while custom resource definition is terminating"),
    (Dependency, 403, "Forbidden", "no PriorityClass with name high was found"),
    (Conflict, 400, "InvalidDBSubnetGroupStateFault", "Cannot delete the group: a database is still using it."),
    (Transient, 429, "429", "Cannot acquire exclusive lock to update this site."),
    (Throttled, 400, "LimitExceededException", "Only 10 tables can be created simultaneously"),
    (Invalid, 400, "ValidationError", "rateLimit must be greater than 0"),
    (Invalid, 400, "", "The rate limit must be a positive number"),
    (Invalid, 400, "", "Invalid value for 'quota': -1"),
    (Invalid, 422, "", "timeout: is not a number of seconds, and cannot be blank"),
    (Invalid, 400, "", "throttle_settings.burst is required"),
    (Invalid, 422, "FieldValueNotFound", "spec.containers[0].volumeMounts[0].name: Not found: \"data\""),
    (Invalid, 422, "FieldValueTooMany", "spec.rules: Too many: 17: must have at most 16 items"),
    (Unknown, 400, "InvalidParameterValue", "The subnet is of no use."),
    (Unknown, 400, "BadRequest", "The frobnicator declined."),
    (Unknown, 418, "", ""),
];

#[test]
fn the_meaning_decides_the_class_and_the_status_comes_last() {
    let class = |&(_, status, code, message): &(Class, u16, &str, &str)| {
        read(status, &[], json!({"code": code, "message": message})).class()
    };
    let wrong: Vec<_> =
        CLASSES.iter().filter(|row| class(row) != row.0).map(|row| (class(row), row)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn request_ids_are_found_in_headers_bodies_and_prose() {
    for header in [
        "x-ms-request-id",
        "x-ms-correlation-request-id",
        "x-amzn-RequestId",
        "x-amz-request-id",
        "x-openstack-request-id",
        "Audit-Id",
    ] {
        assert_eq!(read(400, &[(header, "id-1")], "").request_id(), Some("id-1"));
    }
    for body in [
        "<Response><Errors><Error><Code>C</Code></Error></Errors><RequestID>id-1</RequestID></Response>",
        r#"{"error": {"message": "m", "details": [{"reason": "C"}, {"@type": "RequestInfo", "requestId": "id-1"}]}}"#,
        r#"{"message": "No.\r\nActivityId: id-1, more"}"#,
    ] {
        assert_eq!(read(400, &[], body).request_id(), Some("id-1"), "{body}");
    }
}

#[test]
fn retry_hints_are_read_in_every_unit() {
    let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
    let hint =
        |headers: &[_], body: &str| read(429, headers, body).retry_after(now).map(|hint| hint.as_millis());
    assert_eq!(hint(&[("retry-after", "303")], ""), Some(303_000));
    assert_eq!(hint(&[("retry-after", "Tue, 01 Jan 2030 00:01:00 GMT")], ""), Some(60_000));
    assert_eq!(
        hint(
            &[("retry-after", "Tue, 01 Jan 2030 09:01:00 GMT"), ("date", "Tue, 01 Jan 2030 09:00:00 GMT")],
            ""
        ),
        Some(60_000)
    );
    assert_eq!(hint(&[("retry-after", "1"), ("x-ms-retry-after-ms", "250")], ""), Some(250));
    assert_eq!(hint(&[], r#"{"error": {"details": [{"retryDelay": "58s"}]}}"#), Some(59_000));
    assert_eq!(hint(&[], r#"{"details": {"retryAfterSeconds": 2}}"#), Some(2000));
    assert_eq!(hint(&[], r#"{"overLimit": {"code": 413, "retryAfter": "0"}}"#), None);
    assert_eq!(["-5", "NaN", "soon"].map(|value| hint(&[("retry-after", value)], "")), [None; 3]);
    for header in [
        ("x-ratelimit-reset", "1893456060"),
        ("x-ratelimit-reset", "1893456060000"),
        ("x-ratelimit-reset", "2030-01-01T00:01Z"),
        ("x-rate-limit-reset", "1893456060"),
        ("ratelimit-reset", "60"),
        ("x-ratelimit-reset-requests", "1m0s"),
        ("ratelimit", "limit=100, remaining=0, reset=60"),
        ("ratelimit", r#""day";r=900;t=5000, "burst";r=0;t=60"#),
    ] {
        assert_eq!(hint(&[header], ""), Some(60_000), "{header:?}");
        assert_eq!(read(404, &[header], "").retry_after(now), None);
    }
    assert_eq!(hint(&[("x-ratelimit-reset", "60"), ("x-ratelimit-remaining", "4000")], ""), None);
    for words in [
        "Try again after '60' seconds.",
        "retry in 1m0s",
        "You must wait 1 minute",
        "retry after 2030-01-01 00:01:00 UTC: see",
    ] {
        assert_eq!(hint(&[], words), Some(60_000), "{words}");
    }
    assert_eq!(hint(&[], "wait for 3 more replicas"), None);
    assert_eq!(hint(&[("retry-after", "1e999")], ""), Some(Duration::MAX.as_millis()));
}

#[test]
fn any_error_converts_with_its_sources_and_kubes_is_classified() {
    let refused =
        anyhow::Error::from(io::Error::from(io::ErrorKind::ConnectionRefused)).context("cannot create");
    let failure = Failure::from(refused);
    assert_eq!((failure.class(), failure.message()), (Transient, "cannot create: connection refused"));
    assert_eq!(Failure::from("words").class(), Unknown);

    let status = json!({"status": "Failure", "code": 409, "reason": "AlreadyExists", "message": "taken"});
    let error = || kube::Error::Api(serde_json::from_value(status.clone()).unwrap());
    assert_eq!(Failure::from(error()).to_string(), "AlreadyExists: taken");
    assert_eq!(Failure::from(anyhow::Error::from(error())).class(), Conflict);
    assert_eq!(
        Failure::from(anyhow::Error::from(error()).context("the child")).message(),
        "the child: taken"
    );
}

#[test]
fn a_text_gives_its_code_and_class_and_whether_the_call_may_have_worked() {
    for (text, class, code, may_have_worked) in [
        (
            "rpc error: code = Unknown desc = rpc error: code = NotFound desc = gone",
            Dependency,
            Some("NotFound"),
            false,
        ),
        (
            "rpc error: code = DeadlineExceeded desc = context deadline exceeded",
            Transient,
            Some("DeadlineExceeded"),
            true,
        ),
        ("io.grpc.StatusRuntimeException: PERMISSION_DENIED: no", Auth, Some("PERMISSION_DENIED"), false),
        ("ERROR: permission denied to create role (SQLSTATE 42501)", Auth, Some("42501"), false),
        ("ERROR 1396 (HY000): Operation CREATE USER failed", Conflict, Some("1396"), false),
        (
            "operation error EC2: CreateVpc, api error VpcLimitExceeded: no",
            Quota,
            Some("VpcLimitExceeded"),
            false,
        ),
        ("dial tcp 10.0.0.1:5432: connect: connection refused", Transient, None, false),
        ("read tcp 10.0.0.1:1->10.0.0.2:443: read: connection reset by peer", Transient, None, true),
        ("x509: certificate signed by unknown authority", Auth, None, false),
        ("the quota was exceeded", Quota, None, true),
        (" ", Unknown, None, true),
    ] {
        let failure = Failure::from_text(text);
        assert_eq!(
            (failure.class(), failure.code(), failure.may_have_taken_effect()),
            (class, code, may_have_worked),
            "{text}"
        );
    }
    let undecodable = serde_json::from_str::<u8>("{}").unwrap_err();
    assert_eq!(
        [Failure::from_text(undecodable.to_string()).class(), Failure::from(undecodable).class()],
        [Invalid, Unknown]
    );
}

#[test]
fn a_failure_comes_whole_out_of_a_helper_and_a_registered_type_is_read_at_any_depth() {
    let sent = read(429, &[("retry-after", "3"), ("x-request-id", "id")], "no").until_edited();
    assert_eq!(Failure::from(anyhow::Error::from(sent.clone())), sent);
    let wrapped = Failure::from(anyhow::Error::from(sent.clone()).context("the disk"));
    assert_eq!((wrapped.message(), wrapped.request_id()), ("the disk: no", Some("id")));
    assert_eq!(Failure::from(io::Error::other(sent.clone().into_error())), sent);

    #[derive(Debug, thiserror::Error)]
    #[error("number {0}")]
    struct Own(u8);
    Failure::register(|Own(number): &Own| (*number == 1).then(|| Failure::new(Quota, "one")));
    let both = [1, 2].map(|number| Failure::from(anyhow::Error::new(Own(number)).context("a")));
    assert_eq!(both.map(|one| format!("{} {one}", one.class())), ["Quota a: one", "Unknown a: number 2"]);
}

#[test]
fn a_code_in_the_first_bytes_outlasts_any_size_and_depth() {
    let long = "x".repeat(3 << 20);
    for body in [
        format!(r#"{{"error": {{"code": "QuotaExceeded", "message": "{long}"}}}}"#),
        format!(r#"{{"code": "QuotaExceeded", "more": [{}0]}}"#, "0,".repeat(2 << 20)),
        format!(r#"{{"code": "QuotaExceeded", "more": {}"#, "[".repeat(1000)),
        format!("<Error><Code>QuotaExceeded</Code><Message>{long}</Message></Error>"),
        format!("<Error><Code>QuotaExceeded</Code>{}</Error>", "<a/>".repeat(1000)),
    ] {
        let failure = read(409, &[], body);
        assert_eq!((failure.class(), failure.code()), (Quota, Some("QuotaExceeded")));
    }
}

#[test]
fn huge_and_deep_bodies_give_a_short_failure_that_keeps_their_start() {
    let deep = |open: &str, close: &str| (open.repeat(10_000) + &close.repeat(10_000)).into_bytes();
    let mut nested = "x".to_owned();
    while nested.len() < 1 << 20 {
        nested = json!({"message": nested}).to_string();
    }
    let bodies = [
        deep("[", "]"),
        deep("{\"error\":", "}"),
        deep("<a>", "</a>"),
        deep("{", ""),
        nested.into(),
        vec![0xff; 100 << 20],
    ];
    for body in bodies {
        let failure = Failure::from_reply(StatusCode::BAD_REQUEST, &HeaderMap::new(), body);
        assert!(failure.message().len() <= 32 << 10 && failure.class() != Invalid);
    }
    let failure = read(400, &[], format!("{{\"message\": \"Quota exceeded {}\"}}", "x".repeat(100 << 20)));
    assert_has!(failure.message()[..40], "Quota exceeded");
}

fn tree() -> impl Strategy<Value = serde_json::Value> {
    let key = "error|details|code|message|errors|causes|type|title|field|reason|id|retryDelay|retryAfter|status|[a-z]{1,3}";
    let leaf = prop_oneof![
        any::<f64>().prop_map(Into::into),
        (0..20).prop_map(Into::into),
        "[{}<>é0-9s -]{0,9}".prop_map(Into::into)
    ];
    leaf.prop_recursive(6, 40, 4, move |inner| {
        prop_oneof![
            vec((key, inner.clone()), 0..4).prop_map(serde_json::Value::from_iter),
            vec(inner.clone(), 0..3).prop_map(Into::into),
            inner.prop_map(|value| format!("é {value}").into()),
        ]
    })
}

proptest! {
    #![proptest_config(seeded("replies", 2000))]

    #[test]
    fn no_reply_panics_or_gives_an_empty_message(status in 100..1000_u16, body in tree(), hint in "[ -~]{0,12}", noise in vec((any::<usize>(), any::<u8>()), 0..2)) {
        let mut body = body.to_string().into_bytes();
        for (at, byte) in noise {
            body.insert(at % body.len(), byte);
        }
        let headers = [(http::header::RETRY_AFTER, hint.parse().unwrap())].into_iter().collect();
        let failure = Failure::from_reply(status.try_into().unwrap(), &headers, body);
        prop_assert!(!failure.message().is_empty() && failure.http_status() == Some(status));
    }

    #[test]
    fn json_that_is_cut_anywhere_after_its_code_keeps_it(rest in tree(), at: prop::sample::Index) {
        let tail = format!(r#", "z": {rest}}}"#).into_bytes();
        let body = [br#"{"code": "C""#, &tail[..at.index(tail.len() + 1)]].concat();
        let failure = Failure::from_reply(StatusCode::CONFLICT, &HeaderMap::new(), body);
        prop_assert_eq!(failure.code(), Some("C"));
    }

    #[test]
    fn no_text_panics(parts in vec("code = |SQLSTATE |retry in |ERROR |[0-9]{1,22}|s|m|'|n't|\\\\u|[{}<>\"é: .]|\\PC", 0..24)) {
        prop_assert!(!Failure::from_text(parts.concat()).message().is_empty());
    }
}

#[test]
fn a_status_leaves_the_same_doubt_in_a_text_as_in_a_reply() {
    for words in ["quota exceeded", "the name is taken", "try again later", "hm"] {
        for status in [400, 408, 409, 429, 500, 501, 503, 504] {
            let is_refusal = [400, 409, 429].contains(&status) || words == "quota exceeded";
            let doubt = !is_refusal;
            let reply = Failure::from_reply(status.try_into().unwrap(), &Default::default(), words);
            let text = Failure::from_text(format!("status code {status}: {words}"));
            assert_eq!([reply, text].map(|one| one.may_have_taken_effect()), [doubt; 2], "{status} {words}");
        }
    }
}

#[test]
fn the_refusal_of_a_clients_own_retry_is_in_doubt() {
    let conflict = || Failure::from_reply(StatusCode::CONFLICT, &HeaderMap::new(), "it exists");
    for (context, doubt) in [
        ("Request failed after 2 retries", true),
        ("retry policy expired and the request will no longer be retried", true),
        ("exceeded maximum number of attempts, 3, https response error", true),
        ("when calling the CreateQueue operation (reached max retries: 4)", true),
        ("giving up after 5 attempts", true),
        ("Request failed after 0 retries", false),
        ("exceeded maximum number of attempts, 1, https response error", false),
        ("when calling the CreateQueue operation (reached max retries: 0)", false),
        ("the create", false),
    ] {
        let wrapped = Failure::from(anyhow::Error::from(conflict()).context(context));
        let printed = Failure::from_text(format!("{context}: status code 409: it exists"));
        let refused = std::io::Error::from(std::io::ErrorKind::ConnectionRefused);
        let unsent = Failure::from(anyhow::Error::from(refused).context(context));
        assert_eq!(
            [wrapped, printed, unsent].map(|one| one.may_have_taken_effect()),
            [doubt; 3],
            "{context}"
        );
    }
}

#[test]
fn a_failure_of_the_authors_own_is_a_refusal_unless_its_class_says_nothing_of_that() {
    for class in Class::ALL {
        let failure = Failure::new(*class, "no");
        assert_eq!(failure.may_have_taken_effect(), matches!(class, Class::Transient | Class::Unknown));
        assert!(failure.clone().after_retry().may_have_taken_effect());
        assert!(!failure.without_effect().may_have_taken_effect());
    }
}
