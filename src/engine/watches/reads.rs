//! Answers a read from the caches. A read starts no watch: that is for [`Watches::need`].

use kube::api::DynamicObject;

use super::{
    Watches,
    cache::{Entry, Verdict},
    pool::Listing,
    readiness,
};
use crate::{
    author::Packed,
    engine::{
        cluster::Source,
        model::{change::Resource, reading::Reading, uses, version::version_of},
    },
    lifecycle::{Edge, Target, WaitReason},
    text::digest,
};

/// What a reader wants to know of each object that it reads.
#[derive(Clone, Copy)]
struct Question<'a> {
    edge: &'a Edge,
    /// The reader is a user of the object, for which that can stay Ready longer.
    is_user: bool,
}

impl Question<'_> {
    /// The digest of all that a [`Verdict`] depends on, beside the object.
    fn digest(self) -> u64 {
        let fields = self.edge.fields.iter().map(String::as_bytes);
        let flags = [u8::from(self.edge.required), u8::from(self.is_user)];
        digest(fields.chain([flags.as_slice()]))
    }
}

impl Watches {
    /// Reads `edge` as someone who is no user of what it names.
    pub fn read(&self, edge: &Edge) -> Reading {
        self.answer(Question { edge, is_user: false })
    }

    /// Reads `edge` for `reader`. What is being deleted, or awaits approval, may still serve a reader that uses it.
    pub fn read_for(&self, reader: &Resource, edge: &Edge) -> Reading {
        let remembered = &reader.life.remembered;
        // The first test only saves making the key.
        let has_use = !remembered.is_empty() && remembered.contains_key(&uses::key(&edge.target));
        let is_user = has_use || uses::is_untracked_user(&self.config, reader, edge);
        self.answer(Question { edge, is_user })
    }

    /// What reading `edge` gives if nobody has written since `object`, the answer to a write.
    pub fn read_written(&self, edge: &Edge, object: DynamicObject) -> Reading {
        let is_filtered = self.config.filter(&edge.target).labels.is_some();
        match self.read(edge) {
            // The watch's selector may leave the object out, and then no later read would find it.
            Reading::Found { objects, version, .. } if objects.is_empty() && is_filtered => {
                Reading::Found { objects, version, ready: false }
            }
            _ => {
                let entry = Entry::new(Packed::new(&object));
                self.found(Question { edge, is_user: false }, &[&entry])
            }
        }
    }

    fn answer(&self, question: Question<'_>) -> Reading {
        let target = &question.edge.target;
        if let Some(known) = self.long_lists.get(target, question.digest()) {
            return known;
        }
        let sources = self.pool.answering(target);
        if sources.is_empty() && question.edge.required {
            let message = format!(
                "{target} does not exist for this operator: its watch filter leaves that namespace out"
            );
            return Reading::Unavailable(WaitReason::NotFound, message);
        }
        let mut entries = Vec::new();
        for source in sources {
            match self.entries_of(&source, target) {
                Ok(found) => entries.extend(found),
                Err(reading) => return reading,
            }
        }
        let reading = self.found(question, &entries);
        self.long_lists.offer(target, question.digest(), &reading);
        reading
    }

    /// What one watch has of `target`. The error is the reading that says why it cannot tell.
    fn entries_of(&self, source: &Source, target: &Target) -> Result<Vec<&Entry>, Reading> {
        let Some(watch) = self.pool.get(source) else { return Err(Reading::Pending) };
        if !watch.can_answer(target) {
            return Err(Reading::Pending);
        }
        match &watch.listing {
            Listing::Done => watch.cache.matching(target).ok_or(Reading::Pending),
            Listing::Pending => Err(Reading::Pending),
            Listing::Unreachable(failure) => Err(Reading::Unreachable(failure.clone())),
            Listing::Forbidden(failure) => {
                let message = format!("the operator may not read {target}: {}", failure.message());
                Err(Reading::Unavailable(WaitReason::Forbidden, message))
            }
            Listing::NotInstalled => {
                let Target { plural, api_version, .. } = target;
                let message = format!("{target} cannot exist: {plural} of {api_version} is not installed");
                Err(Reading::Unavailable(WaitReason::KindNotInstalled, message))
            }
        }
    }

    /// The reading of `entries`: it is Ready if each is, and has one version for all.
    fn found(&self, question: Question<'_>, entries: &[&Entry]) -> Reading {
        let asked = question.digest();
        let mut ready = true;
        let mut versions = Vec::new();
        for entry in entries {
            let verdict = match entry.verdict.get() {
                Some(known) if known.question == asked => known,
                _ => self.judge(question, &entry.object),
            };
            entry.verdict.set(Some(verdict));
            ready &= verdict.is_ready;
            versions.push(verdict.version.to_be_bytes());
        }
        let objects = entries.iter().map(|entry| entry.object.clone()).collect();
        Reading::Found { ready, version: version_of(versions), objects }
    }

    fn judge(&self, question: Question<'_>, object: &Packed) -> Verdict {
        let edge = question.edge;
        let object = object.whole();
        let still_serves = question.is_user && readiness::still_serves(&self.config, edge, &object);
        Verdict {
            question: question.digest(),
            is_ready: still_serves || readiness::is_ready(&self.config, &edge.target, &object),
            version: readiness::version(&self.config, edge, &object, still_serves),
        }
    }
}
