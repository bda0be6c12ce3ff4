//! The built-in classification: one small table for each provider, and one for plain English.
//!
//! [`classify`] is given the layers of a failure, each a code and a message, and the first row that matches wins.
//! It tries the firm rows on each layer, from the most specific outwards, and then the weak rows in the same way.
//! Within a layer, rows go by their [strength](row::Strength), and then in the order of [`TABLES`]. The HTTP status comes
//! last because it misleads most.
//!
//! Invalid needs evidence that the request's own form is wrong: an "invalid parameter" often names what is only
//! not there yet.
//!
//! Start with `row`, which says how to read a row, and `words`, which says how a phrase matches.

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

use row::{Row, Sign};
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

/// How many layers of a failure are read.
const MAX_LAYERS: usize = 8;

/// Every row with its phrases, in the order in which they are tried.
static ROWS: LazyLock<Vec<(&Row, Vec<Phrase>)>> = LazyLock::new(|| {
    let mut rows: Vec<_> = TABLES.iter().copied().flatten().map(|row| (row, row.phrases())).collect();
    // The sort is stable, so rows that are alike in this keep the order of the tables.
    rows.sort_by_key(|(row, _)| (row.strength, row.is_vague()));
    rows
});

/// What one layer of a failure says: a code and a message that belong together.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub code: Option<&'a str>,
    pub message: Option<&'a str>,
}

/// [`Evidence`] as the words that phrases are matched against.
struct LayerWords {
    code: Words,
    message: Words,
}

impl LayerWords {
    fn of(Evidence { code, message }: Evidence<'_>) -> Self {
        Self {
            code: Words::of_code(code.unwrap_or_default()),
            message: Words::of(message.unwrap_or_default()),
        }
    }

    /// The first row that matches this layer, among those that are `eligible`.
    fn first_match(&self, eligible: impl Fn(&Row) -> bool) -> Option<&'static Row> {
        let found = ROWS.iter().find(|(row, phrases)| {
            let words = match row.sign {
                Sign::Code(_) => &self.code,
                Sign::Words(_) => &self.message,
            };
            eligible(row) && phrases.iter().any(|phrase| phrase.is_in(words))
        });
        found.map(|(row, _)| *row)
    }
}

/// The class of a failure. `layers` begins with the most specific. With no `status` there was no HTTP reply.
pub(super) fn classify<'a>(status: Option<u16>, layers: impl Iterator<Item = Evidence<'a>>) -> Class {
    match deciding_row(status, layers) {
        Some(row) => row.class,
        None => status.map_or(Unknown, class_of_status),
    }
}

fn class_of_status(status: u16) -> Class {
    match status {
        401 | 403 | 407 => Auth,
        402 | 507 => Quota,
        404 | 424 => Dependency,
        409 | 423 => Conflict,
        429 => Throttled,
        405 | 406 | 411 | 414 | 415 | 501 => Invalid,
        408 | 410 | 412 | 425 | 500..=599 => Transient,
        // 400 and 422 too: they are no evidence that the request's own form is wrong.
        _ => Unknown,
    }
}

fn deciding_row<'a>(status: Option<u16>, layers: impl Iterator<Item = Evidence<'a>>) -> Option<&'static Row> {
    let layers: Vec<_> = layers.take(MAX_LAYERS).map(LayerWords::of).collect();
    let names_referent = layers.first().is_some_and(|layer| Phrase::new(REFERENTS).is_in(&layer.message));
    let applies = |row: &Row| status_allows(status, row) && !(row.is_vague() && names_referent);
    // A firm sign in any layer goes before a weak one in the most specific.
    let firm = layers.iter().find_map(|layer| layer.first_match(|row| !row.is_weak() && applies(row)));
    firm.or_else(|| layers.iter().find_map(|layer| layer.first_match(|row| row.is_weak() && applies(row))))
}

/// Whether a reply with this status can be of the row's class. A status rules out only these few things.
fn status_allows(status: Option<u16>, row: &Row) -> bool {
    match status {
        Some(502..=504) => matches!(row.class, Transient | Throttled | Quota),
        Some(401) => matches!(row.class, Auth | Quota | Throttled),
        Some(404 | 408 | 429) if row.is_weak() => row.class == Quota,
        Some(404 | 408 | 429) => row.class != Invalid,
        Some(402 | 403 | 409 | 412 | 423 | 424 | 500..) if row.is_weak() => row.class != Invalid,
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
            deciding_row(status, [Evidence { code, message: Some(message) }].into_iter())
                .map(|row| row.example)
        };
        let all = TABLES.iter().copied().flatten().map(|row| (row.example, decide(row.example)));
        let wrong: Vec<_> = all.filter(|(example, found)| Some(*example) != *found).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
