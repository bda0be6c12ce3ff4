//! When an object's seed may still change: only while nothing can have been made under it.
//!
//! A new object's seed is its UID, or that of an orphan which its first attempt finds. Two operators can choose
//! differently, since one may look before the orphan is recorded. The seed goes into the annotation with the
//! finalizer, by compare-and-swap, so the one that is written first wins.

use super::{backups, draft::Draft};
use crate::{
    annotations::{IDENTITY, INHERITED, ORPHAN},
    author::Options,
    engine::model::change::Resource,
    lifecycle::Input,
};

/// Makes an orphan's `seed` the resource's, unless that has another for good. True if it now has this one.
pub(super) fn take(draft: &mut Draft, seed: &str) -> bool {
    let resource = &draft.resource;
    // An object that has brought a seed keeps it. So does one that has had the finalizer, since something may
    // have been made under its own.
    let has_default_seed = resource.unwritten_seed() == Some(&*resource.uid);
    let has_no_seed_yet = has_default_seed && !resource.needs_finalizer;
    let may_take = has_no_seed_yet || resource.seed() == Some(seed);
    if may_take {
        draft.give(Input::Remember(IDENTITY.into(), Some(seed.into())));
    }
    may_take
}

/// Forgets the seed in the log, where the object has another and nothing has been made under this one.
/// `was` is the resource before this version of the object, if this engine has seen one.
pub(super) fn drop_if_unused(draft: &mut Draft, was: Option<&Resource>, options: &Options) {
    if draft.resource.wrong_seed().is_none() || !is_unused(draft, was, options) {
        return;
    }
    draft.interrupt();
    // The last two speak of what was made under the seed that goes.
    for key in [IDENTITY, ORPHAN, INHERITED] {
        draft.give(Input::Remember(key.into(), None));
    }
    // Any seed but the UID may be an orphan's, whose record the other operator has removed already.
    if draft.resource.seed() != Some(&*draft.resource.uid) {
        backups::mark_inherited(draft, options);
    }
}

fn is_unused(draft: &Draft, was: Option<&Resource>, options: &Options) -> bool {
    let life = draft.life();
    if let Some(outside) = &life.outside {
        return !outside.may_own_resource() && !life.finalizer;
    }
    // A plain reconciler does not say what it makes, but it runs only once the object has the finalizer. After
    // a restart, the log cannot tell whether an attempt that was cut short had got so far.
    let has_never_run = |was: &Resource| !was.needs_finalizer && was.wrong_seed().is_none();
    !options.manual_finalizer && was.is_some_and(has_never_run)
}
