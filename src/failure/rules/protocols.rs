//! Protocols that many servers speak.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

/// RFC 6749 and RFC 6750.
#[rustfmt::skip]
pub(super) const OAUTH: &[Row] = &[
    codes("invalid_client invalid_grant invalid_token invalid_scope insufficient_scope invalid_auth not_authed missing_scope token_revoked")
        .mean(Auth, "400 [invalid_grant] Bad Request"),
    codes("unsupported_grant_type unsupported_response_type").mean(Invalid, "400 [unsupported_grant_type] No."),
];

/// RFC 8555.
#[rustfmt::skip]
pub(super) const ACME: &[Row] = &[
    codes("*acme:error:badNonce").always_mean(Transient, "400 [urn:ietf:params:acme:error:badNonce] JWS has an invalid anti-replay nonce"),
    codes("*acme:error:dns *acme:error:connection *acme:error:caa *acme:error:tls *acme:error:incorrectResponse \
           *acme:error:accountDoesNotExist")
        .mean(Dependency, "400 [urn:ietf:params:acme:error:dns] NXDOMAIN looking up TXT"),
    codes("*acme:error:badCSR *acme:error:badPublicKey *acme:error:rejectedIdentifier *acme:error:unsupported* *acme:error:invalidContact")
        .mean(Invalid, "400 [urn:ietf:params:acme:error:rejectedIdentifier] Cannot issue for this name"),
];

/// The OCI distribution specification.
#[rustfmt::skip]
pub(super) const REGISTRY: &[Row] = &[
    codes("BLOB_UNKNOWN MANIFEST_UNKNOWN MANIFEST_BLOB_UNKNOWN NAME_UNKNOWN").mean(Dependency, "400 [MANIFEST_BLOB_UNKNOWN] blob unknown to registry"),
    codes("DENIED").suggest(Auth, "[DENIED] No."),
];

/// The error codes of Kafka's protocol, also as its Java exceptions.
#[rustfmt::skip]
pub(super) const KAFKA: &[Row] = &[
    codes("LEADER_NOT_AVAILABLE* NOT_LEADER* NOT_CONTROLLER* *COORDINATOR* REBALANCE_IN_PROGRESS* NOT_ENOUGH_REPLICAS* BROKER_NOT_AVAILABLE*")
        .mean(Transient, "[NotControllerException] This is not the correct controller for this cluster."),
    codes("UNKNOWN_TOPIC*").mean(Dependency, "[UNKNOWN_TOPIC_OR_PARTITION] No."),
    words("larger than available brokers, does not host this").mean(Dependency, "Replication factor: 3 larger than available brokers: 1."),
];

/// The first word of a Redis error.
#[rustfmt::skip]
pub(super) const REDIS: &[Row] = &[
    codes("LOADING READONLY CLUSTERDOWN MASTERDOWN TRYAGAIN MISCONF NOREPLICAS").mean(Transient, "[READONLY] You can't write against a read only replica."),
    codes("NOAUTH WRONGPASS NOPERM").mean(Auth, "[WRONGPASS] invalid username-password pair"),
    codes("OOM").mean(Quota, "[OOM] command not allowed when used memory > 'maxmemory'"),
];

/// AMQP 0-9-1, as RabbitMQ words it.
#[rustfmt::skip]
pub(super) const AMQP: &[Row] = &[
    words("inequivalent arg").always_mean(Conflict, "[PRECONDITION_FAILED] inequivalent arg 'durable' for queue 'a'"),
    words("unknown exchange type, invalid arg").mean(Invalid, "[PRECONDITION_FAILED] invalid arg 'x-max-length' for queue 'a'"),
    codes("ACCESS_REFUSED").mean(Auth, "[ACCESS_REFUSED] Login was refused"),
    codes("CONNECTION_FORCED").mean(Transient, "[CONNECTION_FORCED] broker forced connection closure"),
];
