//! The codes of gRPC.

/// In the order of their numbers.
#[rustfmt::skip]
pub(super) const CODES: &[&str] = &[
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE",
    "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

/// Each failure's code, as the specification and as Go and Rust print it.
pub(super) fn spellings() -> Vec<String> {
    let camel =
        |code: &str| code.split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()).collect();
    CODES[1..].iter().flat_map(|code| [(*code).into(), camel(code)]).chain(["Canceled".into()]).collect()
}

/// With these, the call may have done its work. In any spelling.
pub(super) fn leaves_doubt(code: &str) -> bool {
    let code = code.replace('_', "").to_lowercase();
    ["cancelled", "canceled", "unknown", "deadlineexceeded", "internal", "unavailable", "dataloss"]
        .contains(&&*code)
}
