//! Which runbook is about a resource's trouble.

use crate::lifecycle::Lifecycle;

/// Each heading under "Reasons" in `docs/runbooks.md`, with the other reasons that it covers.
const RUNBOOKS: &[(&str, &[&str])] = &[
    ("MassDeletion", &["ConfirmDeletion"]),
    ("ResourceMissing", &[]),
    ("Rollback", &[]),
    ("Inherited", &[]),
    ("FieldRemoved", &[]),
    ("ApprovalRequired", &[]),
    ("OutcomeUnknown", &["NeverListed"]),
    ("TwoMatches", &[]),
    ("HeldElsewhere", &[]),
    ("NotOwned", &[]),
    ("AdoptionNotAllowed", &[]),
    ("PlaceChanged", &[]),
    ("Immutable", &[]),
    ("SecretLost", &[]),
    ("InUse", &[]),
    ("StatusRefused", &["FinalizerRefused"]),
    ("Undecodable", &[]),
];

/// None for trouble that the cloud's own message explains.
pub(super) fn of(life: &Lifecycle) -> Option<String> {
    let reason = if let Some(plan) = life.open_plan() {
        plan.reason.to_string()
    } else if let Some(note) = &life.note {
        note.reason.clone()
    } else {
        // A cloud can use one of these words too. Its failures have a request id, and the library's have none.
        life.latest_failure().filter(|cause| cause.request_id.is_none())?.code.clone()?
    };
    let (heading, _) =
        RUNBOOKS.iter().find(|(heading, others)| *heading == reason || others.contains(&&*reason))?;
    Some(format!("docs/runbooks.md#{}", heading.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headings(part: &str) -> Vec<&str> {
        part.lines().filter_map(|line| line.strip_prefix("### ")).collect()
    }

    #[test]
    fn each_alert_and_each_reason_has_its_runbook_and_each_runbook_is_pointed_to() {
        let (alerts, reasons) = include_str!("../../docs/runbooks.md").split_once("\n## Reasons").unwrap();
        assert_eq!(headings(reasons), Vec::from_iter(RUNBOOKS.iter().map(|(heading, _)| *heading)));

        let rules =
            Vec::from_iter(include_str!("../../deploy/monitoring/alerts.yaml").split("- alert: ").skip(1));
        assert_eq!(rules.len(), headings(alerts).len());
        for (rule, heading) in rules.into_iter().zip(headings(alerts)) {
            let link = format!("runbook: docs/runbooks.md#{}\n", heading.to_lowercase());
            assert!(rule.starts_with(heading) && rule.contains(&link), "{rule}");
        }
    }
}
