//! Services whose codes plain English does not explain, each from its own list of errors.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const CLOUDFLARE: &[Row] = &[
    words("invalid request headers, invalid format for authorization|x-auth-key|x-auth-email")
        .always_mean(Auth, "400 [6111] Invalid format for Authorization header"),
    codes("81053 81057 81058").mean(Conflict, "400 [81058] An identical record is there."),
    words("could not route to").mean(Dependency, "400 [7003] Could not route to /zones/1, perhaps your object identifier is invalid?"),
];

#[rustfmt::skip]
pub(super) const ELASTICSEARCH: &[Row] = &[
    codes("es_rejected_execution_exception").always_mean(Throttled, "429 [es_rejected_execution_exception] queue capacity 200"),
    codes("circuit_breaking_exception").always_mean(Transient, "429 [circuit_breaking_exception] Data too large"),
    words("maximum _? shards open, flood-stage watermark").always_mean(Quota, "400 this cluster currently has [1000]/[1000] maximum shards open"),
    codes("version_conflict_engine_exception master_not_discovered_exception unavailable_shards_exception cluster_block_exception")
        .mean(Transient, "409 [version_conflict_engine_exception] document already exists"),
    codes("security_exception").mean(Auth, "403 [security_exception] action is not for this user"),
    codes("repository_missing_exception snapshot_missing_exception").mean(Dependency, "404 [repository_missing_exception] [a] missing"),
];

#[rustfmt::skip]
pub(super) const GITHUB: &[Row] = &[
    codes("missing_field").mean(Invalid, "422 [missing_field] Validation Failed"),
    codes("missing").mean(Dependency, "422 [missing] Validation Failed"),
    words("not accessible by integration|personal, bad credentials").mean(Auth, "200 [FORBIDDEN] Resource not accessible by integration"),
];

#[rustfmt::skip]
pub(super) const GRAFANA: &[Row] = &[
    // What its handlers say of a body that does not decode.
    words("bad request data").mean(Invalid, "400 bad request data"),
    codes("version-mismatch").mean(Transient, "412 [version-mismatch] The dashboard is at another version"),
];

#[rustfmt::skip]
pub(super) const HETZNER: &[Row] = &[
    codes("locked maintenance").always_mean(Transient, "423 [locked] server is locked"),
    codes("resource_unavailable no_space_left_in_location placement_error no_subnet_available out_of_stock")
        .mean(Quota, "412 [resource_unavailable] server location disabled"),
    codes("uniqueness_error protected ip_not_available").mean(Conflict, "423 [protected] deletion is off"),
];

#[rustfmt::skip]
pub(super) const ORACLE: &[Row] = &[
    codes("*NotAuthorizedOrNotFound").always_mean(Dependency, "404 [NotAuthorizedOrNotFound] Authorization failed or requested resource not found."),
    codes("NotAuthenticated SignUpRequired InsufficientServicePermissions").mean(Auth, "400 [InsufficientServicePermissions] No."),
    codes("LockConflict NoEtagMatch").mean(Transient, "409 [LockConflict] No."),
];

#[rustfmt::skip]
pub(super) const ALIBABA: &[Row] = &[
    codes("OperationConflict LastTokenProcessing Operation.Blocking LockFailed TaskConflict IdempotenceProcessing OperationDenied.DBInstanceStatus")
        .mean(Transient, "400 [LastTokenProcessing] No."),
    codes("*.NoStock *.NotEnoughBalance *.IpNotEnough").mean(Quota, "403 [OperationDenied.NoStock] Sold out."),
    codes("Forbidden.RAM NoPermission InvalidAccessKeyId.* InvalidSecurityToken.*").mean(Auth, "404 [InvalidAccessKeyId.NotFound] Not found."),
];

#[rustfmt::skip]
pub(super) const STRIPE: &[Row] = &[
    codes("lock_timeout idempotency_key_in_use").always_mean(Transient, "429 [lock_timeout] This object cannot be accessed right now"),
    codes("resource_missing").mean(Dependency, "400 [resource_missing] No customer '5'"),
    codes("parameter_unknown parameter_missing parameter_invalid* parameters_exclusive").mean(Invalid, "400 [parameter_invalid_integer] Invalid integer: a"),
];
