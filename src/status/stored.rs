//! `status.lifecycle` as JSON: a stored format, described in `migrations/README.md`.
//!
//! It is outside input, and may be from a later release. So what is not understood is left out, and
//! the rest is bounded as a reply would be.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{
    chain::{Chain, Link, MAX_CHAIN},
    conditions::reason_from,
    limits::{MAX_EDGES, MAX_ID, MAX_NOTE, MAX_REMEMBERED, MAX_SCOPE, is_readable},
    patch::{Fields, fields},
    published::Published,
};
use crate::{
    failure::{Class, Handling},
    lifecycle::{
        self as live, Episode, Gated, Inputs, Lifecycle, MAX_HINT, MAX_LABEL, MAX_MESSAGE, MAX_PAST,
        MAX_PAST_MESSAGE, MAX_TALLIES, Note, OpenAction, Origin, Reason, RecentEpisodes, Running, State,
        Tally, WaitReason, is_default, is_unset,
        outside::Outside,
        time::{after, whole},
    },
    plan::{self, Plan, Rollback},
    text::{clean, cut},
};

/// With more values than this that are not understood, it is garbled.
const MAX_UNKNOWN: usize = 32;
/// Leaves room to count on.
const MAX_COUNT: u64 = 1 << 52;
/// The bytes of one edge's selector and field paths.
const MAX_EDGE: usize = 8 * 1024;
/// The bytes of the outside resource's record. The longest id, with eight drifted fields and the paths of
/// the fields that are set, takes three quarters.
const MAX_OUTSIDE: usize = 32 * 1024;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Checkpoint {
    store: String,
    sequence: u64,
    uid: Option<String>,
    name_digest: Option<String>,
    state: Option<State>,
    since: Timestamp,
    updated_at: Timestamp,
    generation: i64,
    attempts: u64,
    running: Option<Running>,
    next_attempt_at: Option<Timestamp>,
    deleting: bool,
    paused: bool,
    finalizer: bool,
    root_cause: Option<Cause>,
    latest_failure: Option<Cause>,
    unresolved: Option<Cause>,
    earlier: Vec<Tally>,
    failing_since: Option<Timestamp>,
    backoff_since: Option<Timestamp>,
    progress_since: Option<Timestamp>,
    relapses: u8,
    dependency_changed: bool,
    stalled: bool,
    edges: Vec<Edge>,
    spec_version: u64,
    metadata_version: u64,
    related_version: u64,
    scope: String,
    waiting_for: Option<Edge>,
    note: Option<Note>,
    remembered: BTreeMap<String, String>,
    retry_token: Option<String>,
    recheck_ms: Option<u64>,
    held_until: Option<Timestamp>,
    throttled: bool,
    operator_version: Option<String>,
    status_sequence: u64,
    restored_from: Option<Origin>,
    applied_generation: Option<i64>,
    inputs_changed: bool,
    open_actions: Vec<OpenAction>,
    /// As JSON, since a record that is not understood must not be left out: see [`outside`].
    outside: Option<Value>,
    unreached_children: Vec<Edge>,
    plan: Option<Plan>,
    rollback: Option<Rollback>,
    mass_deletion: bool,
    cleanup_begun: bool,
    first_seen: Option<Timestamp>,
    forgotten_until: Option<Timestamp>,
    past: Vec<PastEpisode>,
    episode_since: Option<Timestamp>,
    waiting_since: Option<Timestamp>,
    paused_since: Option<Timestamp>,
    deleting_since: Option<Timestamp>,
    woken_by: Option<Reason>,
    chain: Vec<String>,
    chain_groups: Vec<String>,
    chain_reason: Option<WaitReason>,
    chain_cause: Option<String>,
    cycle: bool,
    scope_held_until: Option<Timestamp>,
    turn_by: Option<Timestamp>,
    operator: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cause {
    class: Option<Class>,
    code: Option<String>,
    message: String,
    request_id: Option<String>,
    count: u32,
    first_seen: Timestamp,
    last_seen: Timestamp,
    fingerprint: String,
    step: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    unanswered: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    handling: Handling,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PastEpisode {
    root_cause: Cause,
    #[serde(default, skip_serializing_if = "is_default")]
    scope: String,
    began: Timestamp,
    ended: Timestamp,
    ended_by: String,
}

/// With no version, only a target.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Edge {
    api_version: String,
    kind: String,
    plural: String,
    #[serde(skip_serializing_if = "is_default")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    selector: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    fields: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    required: bool,
    version: Option<u64>,
}

/// The checkpoint without the values that do not decode.
fn understood(json: &Value) -> Option<Checkpoint> {
    let mut json = std::borrow::Cow::Borrowed(json);
    for _ in 0..=MAX_UNKNOWN {
        let error = match serde_path_to_error::deserialize(&*json) {
            Ok(checkpoint) => return Some(checkpoint),
            Err(error) => error,
        };
        let mut path = error.path().iter();
        let last = path.next_back()?;
        let parent = path.try_fold(json.to_mut(), |json, segment| match segment {
            Segment::Seq { index } => json.get_mut(index),
            other => json.get_mut(other.to_string()),
        });
        match (parent?, last) {
            (Value::Array(items), Segment::Seq { index }) if *index < items.len() => items.remove(*index),
            (parent, key) => parent.as_object_mut()?.remove(&key.to_string())?,
        };
    }
    None
}

pub(crate) fn of(object: &DynamicObject) -> Option<Published> {
    read(&object.data["status"]["lifecycle"])
}

pub(crate) fn read(json: &Value) -> Option<Published> {
    let mut stored =
        understood(Some(json).filter(|json| json["store"].is_string() && json["sequence"].is_u64())?)?;
    let links: Vec<_> = stored
        .chain
        .iter()
        .take(MAX_CHAIN)
        .enumerate()
        .map_while(|(index, link)| Link::read(link, stored.chain_groups.get(index)))
        .collect();
    let chain = Chain {
        links,
        reason: stored.cycle.then_some(WaitReason::Cycle).or(stored.chain_reason),
        cause: stored.chain_cause.take().map(|cause| clean(&cause, MAX_NOTE)),
    };
    let mut published = Published {
        store: clean(&stored.store, MAX_ID),
        uid: stored.uid.take(),
        name_digest: stored.name_digest.take(),
        chain,
        scope_held_until: stored.scope_held_until,
        turn_by: stored.turn_by,
        operator: stored.operator.take().map(|address| clean(&address, 512)),
        lifecycle: Lifecycle::default(),
    };
    let knows_state = stored.state.is_some();
    published.lifecycle = stored.into_lifecycle();
    let life = &mut published.lifecycle;
    // Episodes that were left out may have been at any time.
    if json["past"].as_array().is_some_and(|all| all.len() > life.recent.past.len()) {
        life.recent.forgotten_until = Some(life.updated_at);
    }
    life.fill_recent();
    let count =
        |json: &Value| json.as_array().map(Vec::len).or(json.as_object().map(Fields::len)).unwrap_or(0);
    // An attempt finds again what was left out.
    if !knows_state
        || count(&json["edges"]) > life.inputs.edges.len()
        || count(&json["remembered"]) > life.remembered.len()
    {
        life.next_attempt_at = Some(life.updated_at);
    }
    life.upgrade_in_place(published.uid.as_deref().unwrap_or_default());
    published.chain.reason =
        published.chain.reason.or(life.wait_reason().filter(|_| published.chain.links.len() == 1));
    Some(published)
}

pub(crate) fn write(published: &Published) -> Fields {
    let Published { lifecycle, store, uid, name_digest, chain, scope_held_until, turn_by, operator } =
        published.clone();
    let Lifecycle { episode, inputs, gated, recent, .. } = lifecycle;
    let cycle = chain.reason == Some(WaitReason::Cycle);
    let target = |target| Edge { version: None, ..Edge::from(live::Edge { target, ..Default::default() }) };
    let mut json = fields(&Checkpoint {
        store,
        sequence: lifecycle.sequence,
        uid,
        name_digest,
        state: Some(lifecycle.state),
        since: lifecycle.since,
        updated_at: lifecycle.updated_at,
        generation: lifecycle.generation,
        attempts: lifecycle.attempts,
        running: lifecycle.running,
        next_attempt_at: lifecycle.next_attempt_at,
        deleting: lifecycle.deleting,
        paused: lifecycle.paused,
        finalizer: lifecycle.finalizer,
        root_cause: episode.root_cause.map(Cause::from),
        latest_failure: episode.latest_failure.map(Cause::from),
        unresolved: episode.unresolved.map(Cause::from),
        earlier: episode.earlier,
        failing_since: episode.failing_since,
        backoff_since: episode.backoff_since,
        progress_since: episode.progress_since,
        relapses: episode.relapses,
        dependency_changed: episode.dependency_changed,
        stalled: episode.stalled,
        edges: inputs.edges.into_iter().map(Edge::from).collect(),
        spec_version: inputs.spec_version,
        metadata_version: inputs.metadata_version,
        related_version: inputs.related_version,
        scope: inputs.scope,
        waiting_for: lifecycle.waiting_for.map(|on| target(*on)),
        note: lifecycle.note.map(|note| *note),
        remembered: lifecycle.remembered,
        retry_token: lifecycle.retry_token,
        recheck_ms: lifecycle.recheck_ms,
        held_until: lifecycle.held_until,
        throttled: lifecycle.throttled,
        operator_version: lifecycle.operator_version,
        status_sequence: lifecycle.status_sequence,
        restored_from: lifecycle.restored_from.map(|origin| *origin),
        applied_generation: lifecycle.applied_generation,
        inputs_changed: lifecycle.inputs_changed,
        open_actions: lifecycle.open_actions,
        outside: lifecycle.outside.map(|outside| fields(&outside).into()),
        unreached_children: lifecycle.unreached_children.into_iter().map(target).collect(),
        plan: gated.plan.map(|plan| *plan),
        rollback: gated.rollback,
        mass_deletion: gated.mass_deletion,
        cleanup_begun: gated.cleanup_begun,
        first_seen: recent.first_seen,
        forgotten_until: recent.forgotten_until,
        past: recent.past.into_iter().map(PastEpisode::from).collect(),
        episode_since: recent.episode_since,
        waiting_since: recent.waiting_since,
        paused_since: recent.paused_since,
        deleting_since: recent.deleting_since,
        woken_by: recent.woken_by,
        chain: chain.names(),
        chain_groups: chain.groups(),
        // With one link, the note has the reason.
        chain_reason: chain.reason.filter(|_| !cycle && chain.links.len() > 1),
        chain_cause: chain.cause,
        cycle,
        scope_held_until,
        turn_by,
        operator,
    });
    json.retain(|key, value| key == "generation" || !is_unset(value));
    json
}

impl Checkpoint {
    fn into_lifecycle(self) -> Lifecycle {
        let updated_at = whole(self.updated_at);
        let past = |time: Option<Timestamp>| time.map(|time| time.min(updated_at));
        let (root, latest) = (self.root_cause.map(Cause::bounded), self.latest_failure.map(Cause::bounded));
        let tally = |tally: Tally| Tally { fingerprint: clean(&tally.fingerprint, MAX_ID), ..tally };
        let episode = Episode {
            root_cause: root.clone().or(latest.clone()),
            latest_failure: latest.or(root),
            unresolved: self.unresolved.map(Cause::bounded),
            earlier: self.earlier.into_iter().take(MAX_TALLIES).map(tally).collect(),
            failing_since: past(self.failing_since),
            backoff_since: past(self.backoff_since),
            progress_since: past(self.progress_since),
            relapses: self.relapses,
            dependency_changed: self.dependency_changed,
            stalled: self.stalled,
        };
        let inputs = Inputs {
            edges: self.edges.into_iter().filter_map(Edge::checked).take(MAX_EDGES).collect(),
            spec_version: self.spec_version,
            metadata_version: self.metadata_version,
            related_version: self.related_version,
            scope: cut(&self.scope, MAX_SCOPE),
        };
        let (mut remembered, mut room) = (self.remembered, MAX_REMEMBERED);
        remembered
            .retain(|key, value| room.checked_sub(key.len() + value.len()).map(|left| room = left).is_some());
        let note = |note: Note| Note {
            reason: reason_from(&note.reason).unwrap_or_else(|| "InProgress".into()),
            message: clean(&note.message, MAX_NOTE),
            held: note.held,
        };
        let recent = RecentEpisodes {
            first_seen: self.first_seen,
            forgotten_until: self.forgotten_until,
            past: self.past.into_iter().rev().take(MAX_PAST).rev().map(PastEpisode::bounded).collect(),
            episode_since: self.episode_since,
            waiting_since: self.waiting_since,
            paused_since: self.paused_since,
            deleting_since: self.deleting_since,
            woken_by: self.woken_by,
        };
        let gated = Gated {
            plan: self.plan.map(Plan::bounded).map(Box::new),
            rollback: self.rollback,
            mass_deletion: self.mass_deletion,
            cleanup_begun: self.cleanup_begun,
        };
        let unreached_children =
            self.unreached_children.into_iter().filter_map(Edge::checked).take(MAX_EDGES);
        Lifecycle {
            state: self.state.unwrap_or_default(),
            since: self.since,
            updated_at,
            sequence: self.sequence,
            generation: self.generation,
            attempts: self.attempts.min(MAX_COUNT),
            running: self.running,
            next_attempt_at: self.next_attempt_at.map(whole),
            deleting: self.deleting,
            paused: self.paused,
            closed: None,
            waiting_for: self.waiting_for.and_then(Edge::checked).map(|edge| Box::new(edge.target)),
            note: self.note.map(note).map(Box::new),
            remembered,
            retry_token: self.retry_token.map(|token| cut(&token, 256)),
            recheck_ms: self.recheck_ms.map(|ms| ms.max(1000)),
            held_until: self.held_until.map(|until| whole(until).min(after(updated_at, MAX_HINT))),
            throttled: self.throttled,
            operator_version: self.operator_version.map(|version| cut(&version, 256)),
            status_sequence: self.status_sequence,
            finalizer: self.finalizer,
            restored_from: self
                .restored_from
                .map(|from| Box::new(Origin { store: clean(&from.store, MAX_ID), ..from })),
            applied_generation: self.applied_generation,
            inputs_changed: self.inputs_changed,
            open_actions: self.open_actions.into_iter().take(MAX_EDGES).map(open_action).collect(),
            outside: self.outside.map(outside).map(Box::new),
            unreached_children: unreached_children.map(|edge| edge.target).collect(),
            episode,
            inputs,
            gated,
            recent,
        }
    }
}

fn open_action(open: OpenAction) -> OpenAction {
    OpenAction { is_operation: open.is_operation, ..OpenAction::new(open.number, &open.action.bounded()) }
}

/// A record that is garbled, too large or of a later release may have spoken of a create.
fn outside(json: Value) -> Outside {
    let text = json.to_string();
    let understood = Outside::deserialize(&json).ok().filter(|_| text.len() <= MAX_OUTSIDE);
    understood
        .unwrap_or_else(|| Outside::in_doubt(&text, json["id"].as_str().map(|id| cut(id, plan::MAX_ID))))
}

impl PastEpisode {
    fn bounded(self) -> live::PastEpisode {
        let Self { root_cause, scope, began, ended, ended_by } = self;
        let mut root_cause = *root_cause.bounded();
        root_cause.message = cut(&root_cause.message, MAX_PAST_MESSAGE);
        live::PastEpisode {
            root_cause,
            scope: cut(&scope, MAX_SCOPE),
            began,
            ended,
            ended_by: clean(&ended_by, MAX_LABEL),
        }
    }
}

impl From<live::PastEpisode> for PastEpisode {
    fn from(live::PastEpisode { root_cause, scope, began, ended, ended_by }: live::PastEpisode) -> Self {
        Self { root_cause: Box::new(root_cause).into(), scope, began, ended, ended_by }
    }
}

impl Cause {
    fn bounded(self) -> Box<live::Cause> {
        let label = |text: Option<String>| text.map(|text| clean(&text, MAX_LABEL));
        Box::new(live::Cause {
            class: self.class.unwrap_or(Class::Unknown),
            code: label(self.code),
            message: clean(&self.message, MAX_MESSAGE),
            request_id: label(self.request_id),
            count: self.count,
            first_seen: self.first_seen,
            last_seen: self.last_seen,
            fingerprint: clean(&self.fingerprint, MAX_ID),
            step: label(self.step),
            unanswered: self.unanswered,
            handling: self.handling,
        })
    }
}

impl From<Box<live::Cause>> for Cause {
    fn from(cause: Box<live::Cause>) -> Self {
        let live::Cause {
            class,
            code,
            message,
            request_id,
            count,
            first_seen,
            last_seen,
            fingerprint,
            step,
            unanswered,
            handling,
        } = *cause;
        Self {
            class: Some(class),
            code,
            message,
            request_id,
            count,
            first_seen,
            last_seen,
            fingerprint,
            step,
            unanswered,
            handling,
        }
    }
}

impl Edge {
    fn checked(self) -> Option<live::Edge> {
        let Self { api_version, kind, plural, namespace, name, selector, fields, required, version } = self;
        let size: usize = fields.iter().chain(&selector).map(|text| text.len() + 1).sum();
        let target = live::Target { api_version, kind, plural, namespace, name, selector };
        (size <= MAX_EDGE && is_readable(&target)).then(|| live::Edge {
            target,
            fields,
            required,
            version: version.unwrap_or(0),
        })
    }
}

impl From<live::Edge> for Edge {
    fn from(live::Edge { target, fields, required, version }: live::Edge) -> Self {
        let live::Target { api_version, kind, plural, namespace, name, selector } = target;
        Self {
            api_version,
            kind,
            plural,
            namespace,
            name,
            selector,
            fields,
            required,
            version: Some(version),
        }
    }
}
