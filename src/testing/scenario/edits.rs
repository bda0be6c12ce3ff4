//! Which edits from the schema are worth a schedule.
//!
//! A schema allows more than an operator does: a reference to nothing, or a change to a field that is fixed. So each
//! edit is tried with no faults first, and left out if the operator refuses it in good order.

use super::{
    contents::Contents,
    fresh::Fresh,
    probe::Probe,
    schema::{Words, other_specs},
    setup::{Ids, Setup},
};
use crate::{
    Class,
    lifecycle::{Lifecycle, State},
    testing::{Object, objects::Shape},
    text::cut,
};

/// The most edits that are tried for one object.
const MAX_EDITS: usize = 32;

/// The edits from the schemas of the managed objects.
#[derive(Default)]
pub(super) struct SchemaEdits {
    /// Each with what a fresh run makes of it.
    pub kept: Vec<(Object, Fresh)>,
    /// Each of the others, and why, in words.
    pub left_out: Vec<String>,
    /// Those others themselves.
    pub untried: Vec<Object>,
}

impl SchemaEdits {
    /// `unedited` is what the first versions lead to.
    pub fn learn(setup: &Setup, managed: &[Object], unedited: &Contents) -> Self {
        // Only what the operator does not manage, since two edits could otherwise make a circle of references.
        let others = setup.first_versions().filter(|object| !managed.contains(object));
        let names = Vec::from_iter(others.map(|object| object.name().to_owned()));
        let mut edits = Self::default();
        // An object that is not Ready as it stands can show nothing by an edit.
        for first in managed.iter().filter(|first| unedited.ready.contains(&first.target.to_string())) {
            let mut candidates = candidates(setup, first, &names);
            if candidates.len() > MAX_EDITS {
                let more = candidates.len() - MAX_EDITS;
                edits.untried.extend(candidates.split_off(MAX_EDITS));
                edits
                    .left_out
                    .push(format!("{more} more of {}, past the limit of {MAX_EDITS}", first.target));
            }
            for edit in candidates {
                match try_edit(setup, first, &edit, unedited) {
                    Ok(fresh) => edits.kept.push((edit, fresh)),
                    Err(why) => {
                        let change = edit.patch_from(first)["spec"].to_string();
                        edits.left_out.push(format!(
                            "{} {}: {}",
                            first.target,
                            cut(&change, 80),
                            cut(&why, 120)
                        ));
                        edits.untried.push(edit);
                    }
                }
            }
        }
        edits
    }
}

fn candidates(setup: &Setup, first: &Object, names: &[String]) -> Vec<Object> {
    // A built-in kind has hundreds of fields, of which a reconciler reads a few.
    let Some(schema) = setup.schemas.get(&first.target).filter(|_| !Shape::of(&first.target).is_built_in())
    else {
        return Vec::new();
    };
    let specs = other_specs(
        &schema()["properties"]["spec"],
        &first.json["spec"],
        Words { stem: first.name(), names },
    );
    let with_spec = |spec| {
        let mut edit = first.clone();
        edit.json["spec"] = spec;
        // So that it equals what a pasted test makes of its patch.
        first.patched(edit.patch_from(first))
    };
    let is_new = |edit: &Object| setup.objects.iter().all(|known| !known.is_same_as(edit));
    specs.into_iter().map(with_spec).filter(is_new).collect()
}

/// Whether a failure shows a bug, where it could be taken for a refusal.
fn is_bug(life: &Lifecycle) -> bool {
    life.latest_failure().is_some_and(|cause| {
        // The API server refuses the child, in words that tell a user nothing of their own spec.
        cause.code.as_deref() == Some("Panicked")
            || cause.message.contains("Invalid value: field is immutable")
    })
}

fn trouble(life: &Lifecycle) -> String {
    match (life.latest_failure(), &life.waiting_for) {
        (Some(cause), _) => cause.message.clone(),
        (None, Some(awaited)) => format!("it waits for {awaited}"),
        (None, None) => format!("it stays {}", life.state),
    }
}

/// What a fresh run makes of the edit, or why it is left out.
fn try_edit(setup: &Setup, first: &Object, edit: &Object, unedited: &Contents) -> Result<Fresh, String> {
    let probe = Probe::new(setup, Ids::Main, Some(edit));
    let main = probe.contents();
    let unready =
        probe.lifecycles().filter(|(name, _)| unedited.ready.contains(name) && !main.ready.contains(name));
    let unready = Vec::from_iter(unready.map(|(_, life)| life));
    if let Some(life) = unready.first().filter(|_| !unready.iter().any(|life| is_bug(life))) {
        return Err(trouble(life));
    }
    drop(probe);

    let mut probe = Probe::new(setup, Ids::Main, None);
    for version in [edit, first] {
        probe.apply([version]);
        let is_refusal = |life: &Lifecycle| {
            // With no faults, `SecretLost` says that the edit asks for a password to be generated too late.
            let is_for_a_person = life.latest_failure().is_some_and(|cause| {
                cause.class == Class::Invalid || cause.code.as_deref() == Some("SecretLost")
            });
            life.state != State::Ready && is_for_a_person && !is_bug(life)
        };
        let mut refused =
            probe.lifecycles().filter(|(name, life)| unedited.ready.contains(name) && is_refusal(life));
        if let Some((_, life)) = refused.next() {
            return Err(trouble(&life));
        }
    }
    drop(probe);
    Ok(Fresh { main, control: Probe::new(setup, Ids::Control, Some(edit)).contents() })
}
