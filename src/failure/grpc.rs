//! The codes of gRPC.

/// The name of each code, at the index of its number.
#[rustfmt::skip]
pub(super) const CODES: &[&str] = &[
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
    "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE",
    "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
];

/// Each failure's code, as the specification and as Go and Rust print it.
pub(super) fn spellings() -> Vec<String> {
    let camel_case =
        |code: &str| code.split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()).collect();
    let failures = &CODES[1..];
    // Go spells that one with a single L.
    failures.iter().flat_map(|code| [(*code).into(), camel_case(code)]).chain(["Canceled".into()]).collect()
}

/// Whether a call that got this code, in any spelling, may have done its work.
pub(super) fn leaves_doubt(code: &str) -> bool {
    let code = code.replace('_', "").to_lowercase();
    ["cancelled", "canceled", "unknown", "deadlineexceeded", "internal", "unavailable", "dataloss"]
        .contains(&&*code)
}
