//! The built-in classification: one small table for each provider, and one for plain English.
//!
//! The first row that matches wins. Rows go by their [strength](Strength), then in the order of
//! [`TABLES`], and the HTTP status comes last because it misleads most. Invalid needs evidence that
//! the request's own form is wrong: an "invalid parameter" often names what is only not there yet.

mod aws;
mod azure;
mod english;
mod google;
mod kubernetes;
mod network;
mod openstack;
mod protocols;
mod row;
mod services;
mod sql;
mod words;

use std::sync::LazyLock;

use row::{Row, Sign, Strength};
use words::{Phrase, Words};

use super::Class::{self, Auth, Conflict, Dependency, Invalid, Quota, Throttled, Transient, Unknown};

const TABLES: &[&[Row]] = &[
    kubernetes::ROWS,
    aws::ROWS,
    azure::ROWS,
    google::ROWS,
    openstack::ROWS,
    sql::ROWS,
    sql::MYSQL,
    protocols::OAUTH,
    protocols::ACME,
    protocols::REGISTRY,
    protocols::KAFKA,
    protocols::REDIS,
    protocols::AMQP,
    services::CLOUDFLARE,
    services::ELASTICSEARCH,
    services::GITHUB,
    services::GRAFANA,
    services::HETZNER,
    services::ORACLE,
    services::ALIBABA,
    services::STRIPE,
    network::ROWS,
    english::ROWS,
];

/// What a request can name before it exists.
const REFERENTS: &str = "role|roles|principal|profile|kms|subnet|subnets|vpc|certificate|bucket|secret\
    |snapshot|group|image|ami|arn|state|status|exist*|permission*|access|account|token|credential*";

static ROWS: LazyLock<Vec<(&Row, Vec<Phrase>)>> = LazyLock::new(|| {
    let mut rows: Vec<_> = TABLES.iter().copied().flatten().map(|row| (row, row.phrases())).collect();
    rows.sort_by_key(|(row, _)| (row.strength, row.is_vague()));
    rows
});

/// A code and a message that belong together.
pub(super) type Said<'a> = (Option<&'a str>, Option<&'a str>);

/// `layers` begins with the most specific. With no `status` there was no HTTP reply.
pub(super) fn classify<'a>(status: Option<u16>, layers: impl Iterator<Item = Said<'a>>) -> Class {
    deciding_row(status, layers).map(|row| row.class).unwrap_or(match status.unwrap_or_default() {
        401 | 403 | 407 => Auth,
        402 | 507 => Quota,
        404 | 424 => Dependency,
        409 | 423 => Conflict,
        429 => Throttled,
        405 | 406 | 411 | 414 | 415 | 501 => Invalid,
        408 | 410 | 412 | 425 | 500..=599 => Transient,
        _ => Unknown,
    })
}

fn deciding_row<'a>(status: Option<u16>, layers: impl Iterator<Item = Said<'a>>) -> Option<&'static Row> {
    let read = |(code, message): Said<'_>| {
        (Words::of_code(code.unwrap_or_default()), Words::of(message.unwrap_or_default()))
    };
    let layers: Vec<_> = layers.take(8).map(read).collect();
    let names_more = layers.first().is_some_and(|(_, message)| Phrase::new(REFERENTS).is_in(message));
    // A firm sign in any layer goes before a weak one in the most specific.
    [true, false].into_iter().find_map(|is_firm| {
        let fits = |row: &Row| {
            (row.strength < Strength::Suggests) == is_firm
                && can_be(row, status)
                && !(row.is_vague() && names_more)
        };
        layers.iter().find_map(|(code, message)| {
            let matches = |(row, phrases): &&(&Row, Vec<Phrase>)| {
                let words = if matches!(row.sign, Sign::Code(_)) { code } else { message };
                fits(row) && phrases.iter().any(|phrase| phrase.is_in(words))
            };
            ROWS.iter().find(matches).map(|(row, _)| *row)
        })
    })
}

/// The few things that a status does rule out.
fn can_be(row: &Row, status: Option<u16>) -> bool {
    let is_weak = row.strength == Strength::Suggests;
    match status {
        Some(502..=504) => matches!(row.class, Transient | Throttled | Quota),
        Some(401) => matches!(row.class, Auth | Quota | Throttled),
        Some(404 | 408 | 429) => row.class != Invalid && (!is_weak || row.class == Quota),
        Some(402 | 403 | 409 | 412 | 423 | 424 | 500..) => !(is_weak && row.class == Invalid),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rows_example_is_decided_by_that_row() {
        let decide = |example: &'static str| {
            let status = example
                .get(..3)
                .and_then(|digits| digits.parse().ok())
                .filter(|_| example[3..].starts_with(' '));
            let rest = &example[if status.is_some() { 4 } else { 0 }..];
            let said = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
            let (code, message) = said.map_or((None, rest), |(code, message)| (Some(code), message));
            deciding_row(status, [(code, Some(message))].into_iter()).map(|row| row.example)
        };
        let all = TABLES.iter().copied().flatten().map(|row| (row.example, decide(row.example)));
        let wrong: Vec<_> = all.filter(|(example, found)| Some(*example) != *found).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
