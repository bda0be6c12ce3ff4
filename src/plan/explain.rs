//! A plan in words: why its actions wait, and what a person can do about that.

use super::{Action, Hold};
use crate::{annotations::APPROVE, text::clean};

/// The bytes of a message that may go to its actions. The rest says what to do.
const MAX_SUMMARY: usize = 300;

/// The object that a plan is for.
pub(crate) struct Subject<'a> {
    pub uid: &'a str,
    pub generation: i64,
    /// `network/a -n default`, as the plugin takes it.
    pub argument: &'a str,
    /// Whether its plan is in its status, where the plugin finds it.
    pub has_checkpoint: bool,
}

/// `actions` on one line.
pub(super) fn one_line(actions: &[Action]) -> String {
    Vec::from_iter(actions.iter().map(Action::to_string)).join("; ")
}

/// The message of a plan with this `code`. `lost_id` is that of the resource which has gone, if one has.
pub(super) fn plan_message(
    reason: Hold,
    actions: &[Action],
    lost_id: &str,
    subject: &Subject<'_>,
    code: &str,
) -> String {
    let what = clean(&one_line(actions), MAX_SUMMARY);
    let argument = subject.argument;
    let command = |verb: &str| format!("`kubectl rearm {verb} {argument}`");
    let approve = if subject.has_checkpoint {
        command("approve")
    } else {
        format!("`kubectl annotate --overwrite {argument} {APPROVE}={code}`")
    };
    let or_abandon =
        format!("To delete it: {approve}. To keep it, and let the object go: {}", command("abandon"));
    match reason {
        Hold::Observing => format!("it only observes, and would otherwise {what}"),
        Hold::Inherited => format!(
            "an earlier object made its resource, and may still exist, so this waits: {what}. Confirm that it is this one's with {}, or abandon it",
            command("adopt")
        ),
        Hold::Rollback => format!(
            "the cluster was restored, and this would undo what has been done since: {what}. Edit the object, or go ahead with {approve}"
        ),
        Hold::ResourceMissing => format!(
            "{} has gone, and a new one would be empty. Restore it, name the one that takes its place with {}, or make a new one with {approve}",
            clean(lost_id, MAX_SUMMARY),
            format_args!("`kubectl rearm adopt {argument} --id ID`")
        ),
        Hold::FieldRemoved => {
            let fields = Vec::from_iter(actions.iter().flat_map(|one| &one.fields).map(ToString::to_string));
            format!(
                "a field has left the spec, and the resource keeps its value: {}. Set it again, or leave it with {approve}",
                clean(&fields.join(", "), MAX_SUMMARY)
            )
        }
        Hold::MassDeletion => {
            format!("many objects that hold data were deleted at once, so this waits: {what}. {or_abandon}")
        }
        Hold::ConfirmDeletion => {
            format!("its deletion policy is confirm, so this waits: {what}. {or_abandon}")
        }
        Hold::StagedRelease => format!(
            "a new release of the operator goes to a few objects at a time, so this waits: {what}. `kubectl rearm plan -A` shows how far it has come"
        ),
        Hold::ApprovalRequired => {
            format!("its management is approve, so this waits: {what}. Go ahead with {approve}")
        }
    }
}
