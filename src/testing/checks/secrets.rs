//! The rule that no secret is shown.

use serde_json::json;

use crate::testing::{Simulator, Violation, rule::Rule};

/// Searches the Events, the history and the process's log for the values of Secrets. Each object was searched
/// when it was written. The archive has nothing but the history's records.
pub(in crate::testing) fn check_secrets(sim: &Simulator) -> Result<(), Violation> {
    let mut objects = sim.objects.lock();
    objects.inspect_all_for_secrets();
    let Some(secrets) = objects.secrets.as_mut().filter(|secrets| secrets.has_values()) else {
        return Ok(());
    };
    let ledger = sim.world().ledger.lock();
    for event in ledger.cluster_events.values() {
        secrets.search(&event.message, || format!("the Event {} of {}", event.reason, event.about));
    }
    for (id, _) in sim.store.resources() {
        let records = sim.store.records(&id.uid).unwrap_or_default();
        secrets.search_json(&json!(records), || format!("the history of {id}"));
    }
    if let Some(tap) = &ledger.log_tap {
        for line in tap.lines.lock().iter() {
            secrets.search(line, || "a line that an attempt has logged".into());
        }
    }
    secrets.first_shown().map_or(Ok(()), |detail| Err(Violation::new(Rule::NoSecretIsShown, detail)))
}
