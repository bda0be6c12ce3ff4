//! Makes a lifecycle that was read from a status safe to use.
//!
//! Anyone who may write a status chooses what it holds. So its text is cleaned and cut as a cloud's reply would
//! be, its lists are kept within `limits`, and no time in it can put an attempt off for ever.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    conditions::reason_from,
    limits::{MAX_EDGES, MAX_ID, MAX_NOTE, MAX_REMEMBERED, MAX_SCOPE, fits_in_edge, is_readable},
};
use crate::{
    lifecycle::{
        Cause, Edge, Episode, Gated, Inputs, LastChange, Lifecycle, MAX_CHANGE, MAX_HINT, MAX_LABEL,
        MAX_MESSAGE, MAX_PAST, MAX_PAST_MESSAGE, MAX_TALLIES, Note, OpenAction, Origin, PastEpisode,
        RecentEpisodes, Tally, Target,
        outside::Outside,
        time::{after, whole},
    },
    plan,
    text::{clean, cut},
};

/// Leaves room to count on.
const MAX_COUNT: u64 = 1 << 52;
/// A retry token, or an operator's version.
const MAX_WORD: usize = 256;
/// A shorter period between checks would hammer the cloud.
const MIN_RECHECK_MS: u64 = 1000;
/// The bytes of the outside resource's record. The longest id, with eight drifted fields and the paths of
/// the fields that are set, takes three quarters.
const MAX_OUTSIDE: usize = 32 * 1024;

/// `outside` is that field as it stands in the status.
pub(super) fn bounded(life: Lifecycle, outside: &Value) -> Lifecycle {
    // Every field is named, so that a new one does not compile until someone has thought of its bounds.
    let updated_at = whole(life.updated_at);
    Lifecycle {
        state: life.state,
        since: life.since,
        updated_at,
        sequence: life.sequence,
        generation: life.generation,
        attempts: life.attempts.min(MAX_COUNT),
        running: life.running,
        next_attempt_at: life.next_attempt_at.map(whole),
        deleting: life.deleting,
        paused: life.paused,
        closed: None,
        episode: episode(life.episode.into_inner(), updated_at).into(),
        inputs: inputs(life.inputs),
        waiting_for: life.waiting_for.filter(|target| is_sound(target, &[])),
        note: life.note.map(|own| Box::new(note(*own))),
        remembered: remembered(life.remembered),
        retry_token: life.retry_token.map(|token| cut(&token, MAX_WORD)),
        recheck_ms: life.recheck_ms.map(|ms| ms.max(MIN_RECHECK_MS)),
        held_until: life.held_until.map(|until| whole(until).min(after(updated_at, MAX_HINT))),
        throttled: life.throttled,
        operator_version: life.operator_version.map(|version| cut(&version, MAX_WORD)),
        status_sequence: life.status_sequence,
        finalizer: life.finalizer,
        restored_from: life
            .restored_from
            .map(|from| Box::new(Origin { store: clean(&from.store, MAX_ID), ..*from })),
        applied_generation: life.applied_generation,
        inputs_changed: life.inputs_changed,
        open_actions: life.open_actions.into_iter().take(MAX_EDGES).map(open_action).collect(),
        outside: (!outside.is_null()).then(|| Box::new(outside_record(outside))),
        unreached_children: targets(life.unreached_children),
        gated: gated(life.gated.into_inner()).into(),
        first_seen: life.first_seen,
        recent: recent(life.recent.into_inner()).into(),
    }
}

fn cause(own: Cause) -> Cause {
    let label = |text: Option<String>| text.map(|text| clean(&text, MAX_LABEL));
    Cause {
        code: label(own.code),
        message: clean(&own.message, MAX_MESSAGE),
        request_id: label(own.request_id),
        fingerprint: clean(&own.fingerprint, MAX_ID),
        step: label(own.step),
        ..own
    }
}

fn episode(own: Episode, updated_at: Timestamp) -> Episode {
    let boxed = |own: Option<Box<Cause>>| own.map(|own| Box::new(cause(*own)));
    // A clock that starts in the future would never run out.
    let past = |time: Option<Timestamp>| time.map(|time| time.min(updated_at));
    let tally = |tally: Tally| Tally { fingerprint: clean(&tally.fingerprint, MAX_ID), ..tally };
    let root = boxed(own.root_cause);
    let latest = boxed(own.latest_failure);
    Episode {
        // An episode has both or neither, so where one was garbled the other stands in.
        root_cause: root.clone().or(latest.clone()),
        latest_failure: latest.or(root),
        unresolved: boxed(own.unresolved),
        earlier: own.earlier.into_iter().take(MAX_TALLIES).map(tally).collect(),
        failing_since: past(own.failing_since),
        backoff_since: past(own.backoff_since),
        progress_since: past(own.progress_since),
        ..own
    }
}

/// Whether an attempt could have made this read.
fn is_sound(target: &Target, fields: &[String]) -> bool {
    fits_in_edge(target, fields) && is_readable(target)
}

fn targets(all: Vec<Target>) -> Vec<Target> {
    all.into_iter().filter(|target| is_sound(target, &[])).take(MAX_EDGES).collect()
}

fn inputs(own: Inputs) -> Inputs {
    let sound = own.edges.into_iter().filter(|edge: &Edge| is_sound(&edge.target, &edge.fields));
    Inputs { edges: sound.take(MAX_EDGES).collect(), scope: cut(&own.scope, MAX_SCOPE), ..own }
}

fn note(own: Note) -> Note {
    let reason = reason_from(&own.reason).unwrap_or_else(|| "InProgress".into());
    Note { reason, message: clean(&own.message, MAX_NOTE), ..own }
}

/// Keeps each value that still fits.
fn remembered(mut values: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let mut room = MAX_REMEMBERED;
    values.retain(|key, value| {
        let size = key.len() + value.len();
        let fits = size <= room;
        if fits {
            room -= size;
        }
        fits
    });
    values
}

fn open_action(open: OpenAction) -> OpenAction {
    OpenAction { is_operation: open.is_operation, ..OpenAction::new(open.number, &open.action.bounded()) }
}

/// A record that is garbled, too large or of a later release may have spoken of a create, so it counts as one in doubt.
fn outside_record(json: &Value) -> Outside {
    let text = json.to_string();
    match Outside::deserialize(json) {
        Ok(outside) if text.len() <= MAX_OUTSIDE => outside,
        _ => Outside::in_doubt(&text, json["id"].as_str().map(|id| cut(id, plan::MAX_ID))),
    }
}

fn gated(own: Gated) -> Gated {
    Gated { plan: own.plan.map(|plan| Box::new(plan.bounded())), ..own }
}

fn recent(mut own: RecentEpisodes) -> RecentEpisodes {
    let newest = own.past.split_off(own.past.len().saturating_sub(MAX_PAST));
    let last_change =
        own.last_change.map(|last| Box::new(LastChange { what: clean(&last.what, MAX_CHANGE), ..*last }));
    RecentEpisodes { past: newest.into_iter().map(past_episode).collect(), last_change, ..own }
}

fn past_episode(own: PastEpisode) -> PastEpisode {
    let mut root_cause = cause(own.root_cause);
    root_cause.message = cut(&root_cause.message, MAX_PAST_MESSAGE);
    PastEpisode {
        root_cause,
        scope: cut(&own.scope, MAX_SCOPE),
        ended_by: clean(&own.ended_by, MAX_LABEL),
        ..own
    }
}
