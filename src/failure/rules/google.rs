//! Google and gRPC: `google.rpc.Code`, `google.api.ErrorReason`, and the reasons of the older JSON APIs.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    codes("SERVICE_DISABLED accessNotConfigured")
        .always_mean(Dependency, "403 [SERVICE_DISABLED] Compute Engine API is off in project 1."),
    words("message larger than max*, message length too large")
        .always_mean(Invalid, "[ResourceExhausted] grpc: received message larger than max (5 vs. 4)"),
    codes("ABORTED").always_mean(Transient, "[Aborted] an operation with the given Volume ID already exists"),
    // The name of the quota that was exceeded.
    codes("*PerDay*").always_mean(Quota, "429 [RequestsPerDayPerProject] No."),
    codes("*PerMinute* *PerSecond*").always_mean(Throttled, "429 [RequestsPerMinutePerProject] You exceeded your current quota"),
    codes("*Unreg").always_mean(Auth, "403 [dailyLimitExceededUnreg] Daily Limit for Unauthenticated Use Exceeded."),
    codes("API_KEY_* ACCESS_TOKEN_* CREDENTIALS_MISSING CONSUMER_SUSPENDED USER_PROJECT_DENIED *POLICY_VIOLATED ORG_RESTRICTION* \
           keyInvalid keyExpired authError")
        .mean(Auth, "400 [API_KEY_INVALID] Please pass a valid key."),
    codes("*RESOURCE_POOL_EXHAUSTED* IP_SPACE_EXHAUSTED* *STOCKOUT BILLING_DISABLED billingNotEnabled")
        .mean(Quota, "503 [ZONE_RESOURCE_POOL_EXHAUSTED] The zone is short."),
    codes("resourceNotReady").mean(Dependency, "400 [resourceNotReady] The resource is not ready"),
    codes("UNAVAILABLE DEADLINE_EXCEEDED CANCELLED Canceled DATA_LOSS backendError")
        .suggest(Transient, "[Unavailable] the server is restarting"),
    codes("RESOURCE_EXHAUSTED").suggest(Quota, "429 [RESOURCE_EXHAUSTED] No."),
    codes("UNIMPLEMENTED OUT_OF_RANGE RESOURCE_PROJECT_INVALID").mean(Invalid, "[Unimplemented] unknown service a.B"),
    codes("FAILED_PRECONDITION").suggest(Dependency, "400 [FAILED_PRECONDITION] Precondition check failed."),
];
