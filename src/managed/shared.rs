//! What all attempts on one managed kind share.

use std::time::Duration;

use super::{External, adoption::AdoptionRule, connection::Unpublished, field_names::Warned};
use crate::{
    Attempt,
    lifecycle::outside::{Adoption, Settings},
};

/// The author's verbs, and what the layer keeps in memory beside them.
#[derive(Debug)]
pub(super) struct Layer<E> {
    pub external: E,
    pub warned: Warned,
    pub unpublished: Unpublished,
}

/// What the author has said of the cloud.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cloud {
    pub read_lag: Duration,
    pub call_timeout: Option<Duration>,
    pub token_life: Duration,
    pub has_unique_names: bool,
}

impl Cloud {
    /// What the machine is told of the cloud and the kind.
    pub fn settings<E: External>(&self, attempt: &Attempt, adoption: Option<&AdoptionRule>) -> Settings {
        Settings {
            finds: E::FINDS,
            read_lag: self.read_lag,
            call_timeout: self.call_timeout.unwrap_or(attempt.timeout()),
            token_life: self.token_life,
            has_unique_names: self.has_unique_names,
            adoption: adoption.map_or(Adoption::None, AdoptionRule::setting),
            holds_data: attempt.holds_data(),
        }
    }
}
