use super::*;
use crate::plan::{FieldChange, REDACTED};

type Row = (&'static str, fn(&mut Situation, &mut Proposal));

const ROWS: [Row; 14] = [
    ("It holds data", |_, _| {}),
    ("It is disposable", |object, _| object.holds_data = false),
    ("`management: observe`", |object, _| object.management = Management::Observe),
    ("`management: approve`", |object, _| object.management = Management::Approve),
    ("…with `deletion-policy: always`", |object, _| {
        object.management = Management::Approve;
        object.deletion_policy = DeletionPolicy::Always;
    }),
    ("Its resource is inherited", |_, proposal| proposal.is_inherited = true),
    ("…and it is disposable", |object, proposal| {
        proposal.is_inherited = true;
        object.holds_data = false;
    }),
    ("A restore of etcd has undone an edit", |object, _| object.rollback = Some(Rollback::Spec)),
    ("…or its deletion", |object, _| object.rollback = Some(Rollback::Deletion)),
    ("…or has kept its spec", |object, _| object.rollback = Some(Rollback::Inputs)),
    ("…and it is disposable", |object, _| {
        object.rollback = Some(Rollback::Deletion);
        object.holds_data = false;
    }),
    ("It is part of a mass deletion", |object, _| object.is_mass_deletion = true),
    ("`deletion-policy: confirm`", |object, _| object.deletion_policy = DeletionPolicy::Confirm),
    ("Other objects have every slot of a release", |object, _| object.lacks_slot = true),
];

fn columns() -> [(&'static str, Proposal); 8] {
    let of = |verb, trigger, purpose| Proposal::new(Action::new(verb, "disk", None, trigger), purpose, "");
    [
        ("Create", of(Verb::Create, Trigger::Edit, Purpose::Resource)),
        ("Create what has gone", of(Verb::Create, Trigger::Drift, Purpose::Replace("a".into()))),
        ("Apply an edit", of(Verb::Update, Trigger::Edit, Purpose::Resource)),
        ("Follow a dependency", of(Verb::Update, Trigger::Dependency, Purpose::Resource)),
        (
            "Follow a release",
            Proposal { is_staged: true, ..of(Verb::Update, Trigger::Release, Purpose::Resource) },
        ),
        ("Correct drift", of(Verb::Update, Trigger::Drift, Purpose::Resource)),
        ("Leave a removed field", of(Verb::Update, Trigger::Edit, Purpose::LeaveFields)),
        ("Delete", of(Verb::Delete, Trigger::Deletion, Purpose::Resource)),
    ]
}

fn cells((_, arrange): Row, is_approved: bool) -> [Option<Hold>; 8] {
    columns().map(|(_, mut proposal)| {
        let mut situation = Situation { holds_data: true, ..Situation::default() };
        arrange(&mut situation, &mut proposal);
        gate(&proposal, &situation, is_approved)
    })
}

#[test]
fn the_docs_show_what_the_gate_holds_back() {
    let names = columns().map(|(name, _)| name);
    let mut table = format!("| The object | {} |\n|{}\n", names.join(" | "), "---|".repeat(9));
    for row in ROWS {
        let words = cells(row, false).map(|hold| hold.map_or("runs".into(), |hold| format!("`{hold}`")));
        table += &format!("| {} | {} |\n", row.0, words.join(" | "));
    }
    let docs = include_str!("../../../docs/approvals.md");
    assert!(docs.contains(&table), "docs/approvals.md should hold:\n{table}");
}

#[test]
fn an_approval_ends_exactly_the_holds_that_say_so() {
    for row in ROWS {
        let lasting = cells(row, false).map(|hold| hold.filter(|hold| !hold.can_be_approved()));
        assert_eq!(cells(row, true), lasting, "{}", row.0);
    }
}

#[test]
fn after_a_restore_a_secret_that_differs_waits_even_if_it_looks_like_drift() {
    let password = FieldChange { path: "password".into(), old: None, new: Some(REDACTED.into()) };
    let action = Action::new(Verb::Update, "role", None, Trigger::Drift).with_fields([password]);
    let situation = Situation { holds_data: true, rollback: Some(Rollback::Inputs), ..Situation::default() };
    assert_eq!(gate(&Proposal::new(action, Purpose::Resource, ""), &situation, false), Some(Hold::Rollback));
}
