//! Keeps the lines that attempts log through `tracing`, so that they can be searched for secrets.

use std::{collections::BTreeSet, fmt, sync::Arc};

use parking_lot::Mutex;
use tracing::{
    Dispatch, Event, Level, Metadata, Subscriber,
    field::Field,
    span::{Attributes, Id, Record},
    subscriber::Interest,
};

/// A subscriber for attempts, and what it has kept.
#[derive(Clone)]
pub(super) struct LogTap {
    pub dispatch: Dispatch,
    pub lines: Arc<Mutex<BTreeSet<String>>>,
}

/// It passes everything on to the test's own subscriber, which so goes on working.
struct Tap {
    lines: Arc<Mutex<BTreeSet<String>>>,
    next: Dispatch,
}

impl LogTap {
    pub fn new() -> Self {
        let lines = Arc::<Mutex<BTreeSet<String>>>::default();
        let next = tracing::dispatcher::get_default(Dispatch::clone);
        Self { dispatch: Dispatch::new(Tap { lines: lines.clone(), next }), lines }
    }
}

/// Whether an operator writes this to its log under default settings.
fn is_logged(metadata: &Metadata<'_>) -> bool {
    metadata.is_event() && *metadata.level() <= Level::INFO
}

impl Subscriber for Tap {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        // The answer is cached for all subscribers, so it must leave each free to decide.
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        is_logged(metadata) || self.next.enabled(metadata)
    }

    fn event(&self, event: &Event<'_>) {
        if is_logged(event.metadata()) {
            event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
                let text = format!("{value:?}");
                self.lines.lock().insert(text);
            });
        }
        if self.next.enabled(event.metadata()) {
            self.next.event(event);
        }
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.next.new_span(span)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        self.next.record(span, values);
    }

    fn record_follows_from(&self, span: &Id, follows: &Id) {
        self.next.record_follows_from(span, follows);
    }

    fn enter(&self, span: &Id) {
        self.next.enter(span);
    }

    fn exit(&self, span: &Id) {
        self.next.exit(span);
    }

    fn clone_span(&self, span: &Id) -> Id {
        self.next.clone_span(span)
    }

    fn try_close(&self, span: Id) -> bool {
        self.next.try_close(span)
    }
}
