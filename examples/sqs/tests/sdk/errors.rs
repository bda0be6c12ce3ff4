//! Each client's errors, bare and under `anyhow` context.

use std::time::Duration;

use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region, retry::RetryConfig, timeout::TimeoutConfig};
use axum::http::StatusCode;
use kube_rearm::{Class, Failure, jiff::Timestamp};
use tokio::runtime::Runtime;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use typespec::{
    error::{Error, ErrorKind},
    http::{RawResponse, headers::Headers},
};

use crate::bed::{http, serve};

/// Class, code, request id, seconds of hint, and whether the call may have taken effect.
fn gist(failure: &Failure) -> String {
    let hint = failure.retry_after(Timestamp::now()).map_or(0, |hint| hint.as_secs());
    let [code, id] = [failure.code(), failure.request_id()].map(|text| text.unwrap_or("-"));
    format!("{} {code} {id} {hint} {}", failure.class(), failure.may_have_taken_effect())
}

fn both<E: std::error::Error + Send + Sync + 'static>(error: impl Fn() -> E) -> (String, String) {
    let (bare, wrapped) =
        (Failure::from(error()), Failure::from(anyhow::Error::new(error()).context("the call")));
    assert_eq!(
        (gist(&bare), format!("the call: {}", bare.message())),
        (gist(&wrapped), wrapped.message().into())
    );
    (gist(&bare), bare.message().into())
}

/// One that refuses, one that never answers, and one where nothing listens.
fn servers(runtime: &Runtime) -> [String; 3] {
    let headers = [("x-amzn-requestid", "id-1"), ("retry-after", "7")];
    let body = r#"{"__type": "com.amazonaws.sqs#RequestThrottled", "message": "Slow down."}"#;
    let refuses = axum::Router::new().fallback(async move || (StatusCode::FORBIDDEN, headers, body));
    let hangs = axum::Router::new().fallback(std::future::pending::<()>);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    [serve(runtime, refuses), serve(runtime, hangs), format!("http://{closed}")]
}

/// Only the one that hangs is given a short time.
fn patience(number: usize) -> Duration {
    Duration::from_millis(if number == 1 { 200 } else { 60_000 })
}

#[test]
fn aws_errors_are_read_whole_with_one_call_and_by_their_words_with_none() {
    let runtime = Runtime::new().unwrap();
    let wanted = ["Throttled RequestThrottled id-1 7 false", "Transient - - 0 true", "Transient - - 0 false"];
    for (number, (url, wanted)) in servers(&runtime).into_iter().zip(wanted).enumerate() {
        let config = aws_sdk_sqs::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().operation_timeout(patience(number)).build())
            .credentials_provider(Credentials::new("test", "test", None, None, "test"))
            .region(Region::new("us-east-1"));
        let client = aws_sdk_sqs::Client::from_conf(config.endpoint_url(url).build());
        let error = || runtime.block_on(client.create_queue().queue_name("a").send()).unwrap_err();
        let helper = || -> anyhow::Result<()> { Err(Failure::from_aws(error()))? };
        assert_eq!(gist(&helper().unwrap_err().context("the call").into()), wanted);
        assert_eq!([error()].iter().map(Failure::from_aws).map(|one| gist(&one)).collect::<String>(), wanted);
        assert_eq!(gist(&error().into()), wanted.replace("id-1 7", "- 0"));
    }
}

#[test]
fn reqwests_errors_tell_whether_the_request_left_and_hide_its_path() {
    let runtime = Runtime::new().unwrap();
    let wanted = ["Auth - - 0 false", "Transient - - 0 true", "Transient - - 0 false"];
    for (number, (url, wanted)) in servers(&runtime).into_iter().zip(wanted).enumerate() {
        let call = async || {
            http()
                .post(format!("{url}/a?key=hidden"))
                .timeout(patience(number))
                .send()
                .await?
                .error_for_status()
        };
        let (gist, message) = both(|| runtime.block_on(call()).unwrap_err());
        assert_eq!((gist.as_str(), message.contains("hidden")), (wanted, false), "{message}");
    }
}

#[test]
fn azures_errors_are_read_from_their_reply_or_their_kind() {
    let reply = || {
        let mut headers = Headers::new();
        headers.insert("x-ms-request-id", "id-1");
        headers.insert("retry-after", "7");
        let body =
            r#"{"error": {"code": "Outer", "details": [{"code": "QuotaExceeded", "message": "No cores."}]}}"#;
        Some(Box::new(RawResponse::from_bytes(409.into(), headers, body)))
    };
    let refused = |raw_response| ErrorKind::HttpResponse {
        status: 409.into(),
        error_code: Some("ScopeLocked".into()),
        raw_response,
    };
    for (kind, wanted, message) in [
        (refused(reply()), "Quota QuotaExceeded id-1 7 false", "No cores."),
        (refused(None), "Conflict ScopeLocked - 0 false", "no"),
        (ErrorKind::Connection, "Transient - - 0 false", "no"),
        (ErrorKind::Io, "Transient - - 0 true", "no"),
        (ErrorKind::Credential, "Auth - - 0 false", "no"),
        (ErrorKind::DataConversion, "Unknown - - 0 true", "no"),
    ] {
        assert_eq!(both(|| Error::with_message(kind.clone(), "no")), (wanted.into(), message.into()));
    }
}

#[test]
fn tonics_statuses_are_read_with_their_details() {
    let mut details = ErrorDetails::with_retry_info(Some(Duration::from_secs(7)));
    details.set_request_info("id-1", "").set_error_info("RATE_LIMIT_EXCEEDED", "example.test", []);
    let field = ErrorDetails::with_bad_request_violation("size", "must be between 1 and 9");
    for (status, wanted) in [
        (
            Status::with_error_details(Code::ResourceExhausted, "no", details),
            "Throttled RATE_LIMIT_EXCEEDED id-1 7 false",
        ),
        (Status::with_error_details(Code::InvalidArgument, "no", field), "Invalid InvalidArgument - 0 false"),
        (Status::not_found(""), "Dependency NotFound - 0 false"),
        (Status::already_exists("no"), "Conflict AlreadyExists - 0 false"),
        (Status::unauthenticated("no"), "Auth Unauthenticated - 0 false"),
        (Status::deadline_exceeded("no"), "Transient DeadlineExceeded - 0 true"),
        (Status::unavailable("no"), "Transient Unavailable - 0 true"),
    ] {
        assert_eq!(both(|| status.clone()).0, wanted);
    }
    assert_eq!(Failure::from(Status::invalid_argument("the role is off")).class(), Class::Unknown);
}
