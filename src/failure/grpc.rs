//! The codes of gRPC.

/// In the order of their numbers.
#[rustfmt::skip]
pub(super) const CODES: &[&str] = &[
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE",
    "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

/// With these, the call may have done its work. In any spelling.
pub(super) fn leaves_doubt(code: &str) -> bool {
    let code = code.replace('_', "").to_lowercase();
    ["cancelled", "canceled", "unknown", "deadlineexceeded", "internal", "unavailable", "dataloss"]
        .contains(&&*code)
}
