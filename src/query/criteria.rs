//! What a query keeps, and how a long answer is cut into pages.

use std::{fmt::Display, str::FromStr};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize};

use super::typed_time::{self, End};
use crate::{
    failure::Class,
    history::Orphan,
    lifecycle::{Cause, Lifecycle, State},
    plan::{Trigger, Verb},
    store::ResourceId,
};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// What a query keeps. As a query string, these are the parameters of the HTTP routes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Criteria {
    #[serde(deserialize_with = "typed")]
    pub(crate) kind: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(crate) namespace: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(crate) name: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(crate) state: Option<State>,
    #[serde(deserialize_with = "typed")]
    pub(crate) class: Option<Class>,
    #[serde(deserialize_with = "typed")]
    pub(crate) cause: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(crate) problem: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(crate) search: Option<String>,
    #[serde(deserialize_with = "flag")]
    pub(crate) failing: Option<bool>,
    #[serde(deserialize_with = "flag")]
    pub(crate) paused: Option<bool>,
    #[serde(deserialize_with = "flag")]
    pub(crate) deleting: Option<bool>,
    #[serde(deserialize_with = "typed")]
    pub(crate) verb: Option<Verb>,
    #[serde(deserialize_with = "typed")]
    pub(crate) trigger: Option<Trigger>,
    #[serde(deserialize_with = "since")]
    pub(crate) since: Option<Timestamp>,
    #[serde(deserialize_with = "until")]
    pub(crate) until: Option<Timestamp>,
    #[serde(deserialize_with = "flag")]
    pub(crate) deleted: Option<bool>,
    #[serde(deserialize_with = "typed")]
    pub(crate) after: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(crate) limit: Option<usize>,
}

/// As a form sends it: spaces around a value mean nothing, and an empty one is not set.
fn typed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(input)?.unwrap_or_default();
    Some(text.trim())
        .filter(|text| !text.is_empty())
        .map(str::parse)
        .transpose()
        .map_err(serde::de::Error::custom)
}

fn since<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    time(input, End::Since)
}

fn until<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Timestamp>, D::Error> {
    time(input, End::Until)
}

/// A server knows nothing of its reader's zone, so a time with no offset is in UTC.
fn time<'de, D: Deserializer<'de>>(input: D, end: End) -> Result<Option<Timestamp>, D::Error> {
    let read = |text: String| typed_time::parse(&text, end, Timestamp::now(), &TimeZone::UTC);
    typed(input)?.map(read).transpose().map_err(serde::de::Error::custom)
}

fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    typed::<_, String>(input)?
        .map(|text| text.to_lowercase().parse())
        .transpose()
        .map_err(serde::de::Error::custom)
}

impl Criteria {
    /// Everything that is not deleted.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only this kind, in any letter case, singular or a regular plural, perhaps with `.group`.
    pub fn kind(mut self, kind: impl Into<String>) -> Self {
        self.kind = Some(kind.into());
        self
    }

    /// Only this namespace, and cluster-scoped resources.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Only this name. With [`with_deleted`](Self::with_deleted), that is each holder of it.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Only resources in this state, or events that leave one in it.
    pub fn state(mut self, state: State) -> Self {
        self.state = Some(state);
        self
    }

    /// Only resources whose root cause has this class, or failures that have it.
    pub fn class(mut self, class: Class) -> Self {
        self.class = Some(class);
        self
    }

    /// Only the cause whose fingerprint starts with this.
    pub fn cause(mut self, fingerprint: impl Into<String>) -> Self {
        self.cause = Some(fingerprint.into());
        self
    }

    /// Only the resources of the [problem](super::Problem) with this id, or of all whose ids start so.
    pub fn problem(mut self, id: impl Into<String>) -> Self {
        self.problem = Some(id.into());
        self
    }

    /// Only resources with this text in their name, a cause, a request id, an outside id or the name of a
    /// field that was changed, in any letter case. Of actions, those with it in the last two or their object's name.
    pub fn search(mut self, text: impl Into<String>) -> Self {
        self.search = Some(text.into());
        self
    }

    /// Only actions with this verb.
    pub fn verb(mut self, verb: Verb) -> Self {
        self.verb = Some(verb);
        self
    }

    /// Only actions with this trigger.
    pub fn trigger(mut self, trigger: Trigger) -> Self {
        self.trigger = Some(trigger);
        self
    }

    /// Only events at or after this time, resources whose last event is, or episodes and outages that last until then.
    pub fn since(mut self, time: Timestamp) -> Self {
        self.since = Some(time);
        self
    }

    /// Only events at or before this time, resources whose last event is, or episodes and outages that began by then.
    pub fn until(mut self, time: Timestamp) -> Self {
        self.until = Some(time);
        self
    }

    /// Also resources that are deleted, for as long as their history is kept.
    pub fn with_deleted(mut self) -> Self {
        self.deleted = Some(true);
        self
    }

    /// The page after the one whose `next` was this.
    pub fn after(mut self, next: impl Into<String>) -> Self {
        self.after = Some(next.into());
        self
    }

    /// At most this many on a page: 100 by default, and from 1 to 1,000.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = Some(limit);
        self
    }

    /// Whether the orphan meets its kind, namespace, name and span.
    #[must_use]
    pub(crate) fn keeps_orphan(&self, orphan: &Orphan) -> bool {
        self.keeps_id(&orphan.object) && self.keeps_time(orphan.since)
    }

    /// Only its kind and namespace.
    pub(crate) fn place(&self) -> Self {
        Self { kind: self.kind.clone(), namespace: self.namespace.clone(), ..Self::default() }
    }

    pub(crate) fn span(&self) -> (Timestamp, Timestamp) {
        (self.since.unwrap_or(Timestamp::MIN), self.until.unwrap_or(Timestamp::MAX))
    }

    pub(crate) fn keeps_time(&self, at: Timestamp) -> bool {
        let (since, until) = self.span();
        (since..=until).contains(&at)
    }

    pub(crate) fn keeps_cause(&self, cause: Option<&Cause>) -> bool {
        let has_fingerprint =
            |start: &String| cause.is_some_and(|cause| cause.fingerprint.starts_with(start));
        self.keeps_class(cause) && self.cause.as_ref().is_none_or(has_fingerprint)
    }

    pub(crate) fn keeps_class(&self, cause: Option<&Cause>) -> bool {
        self.class.is_none_or(|class| cause.is_some_and(|cause| cause.class == class))
    }

    pub(crate) fn keeps_id(&self, id: &ResourceId) -> bool {
        self.name.as_ref().is_none_or(|name| *name == id.name) && self.keeps_place(id)
    }

    /// By its kind and namespace.
    pub(crate) fn keeps_place(&self, id: &ResourceId) -> bool {
        self.keeps_namespace(id) && self.keeps_kind(id)
    }

    pub(crate) fn keeps_namespace(&self, id: &ResourceId) -> bool {
        // As with kubectl, a namespace does not hide what is cluster-scoped.
        self.namespace.is_none() || id.namespace.is_none() || self.namespace == id.namespace
    }

    pub(crate) fn keeps_kind(&self, id: &ResourceId) -> bool {
        self.kind.as_ref().is_none_or(|kind| names_kind(kind, id))
    }

    /// By all that can be told from the resource alone.
    pub(crate) fn keeps_resource(&self, id: &ResourceId, life: &Lifecycle) -> bool {
        (self.deleted == Some(true) || life.closed.is_none())
            // A log that has ended keeps its last state, which is no longer true of anything.
            && self.state.is_none_or(|state| state == life.state && life.closed.is_none())
            && self.keeps_time(life.updated_at)
            && self.keeps_class(life.root_cause())
            && self.failing.is_none_or(|failing| failing == life.root_cause().is_some())
            && self.paused.is_none_or(|paused| paused == life.paused)
            && self.deleting.is_none_or(|deleting| deleting == life.deleting)
            && self.keeps_id(id)
    }

    pub(crate) fn page_size(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT)
    }

    /// Takes a page, and gives the cursor of its last item if more follow.
    pub(crate) fn page<T>(
        &self,
        mut items: impl Iterator<Item = T>,
        cursor: impl Fn(&T) -> String,
    ) -> (Vec<T>, Option<String>) {
        let page: Vec<_> = items.by_ref().take(self.page_size()).collect();
        let more_follow = items.next().is_some();
        let next = page.last().filter(|_| more_follow).map(cursor);
        (page, next)
    }

    /// A page of a list that has no key but its order.
    pub(crate) fn numbered_page<T>(&self, items: Vec<T>) -> (Vec<T>, Option<String>) {
        let later = (1..).zip(items).filter(|(place, _)| Some(*place) > self.after_number());
        let (page, next) = self.page(later, |(place, _)| place.to_string());
        (page.into_iter().map(|(_, item)| item).collect(), next)
    }

    /// [`after_number`](Self::after_number), as how many items come before the page.
    #[cfg(feature = "server")]
    pub(crate) fn after_place(&self) -> Option<usize> {
        self.after_number()?.try_into().ok()
    }

    pub(crate) fn after_number(&self) -> Option<u64> {
        self.after.as_ref()?.parse().ok()
    }
}

/// Whether `typed` is the kind of `id` as a person would type it. With no cluster at hand, plurals are guessed.
fn names_kind(typed: &str, id: &ResourceId) -> bool {
    let typed = typed.to_lowercase();
    let (name, group) = typed.split_once('.').unwrap_or((&typed, &id.group));
    let kind = id.kind.to_lowercase();
    let is_plural_in_y = kind.strip_suffix('y').is_some_and(|stem| name.strip_suffix("ies") == Some(stem));
    id.group.starts_with(group)
        && (matches!(name.strip_prefix(&kind), Some("" | "s" | "es")) || is_plural_in_y)
}
