//! Running an author's code so that a panic stops nothing else, and leaks no secret.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    cell::RefCell,
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use crate::{failure::Redactor, text};

thread_local! {
    /// The operator's and the attempt's, while an author's code runs on this thread.
    static REDACTORS: RefCell<Option<[Redactor; 2]>> = const { RefCell::new(None) };
}

/// The hook prints a panic before it can be caught. Any panic elsewhere goes to the hook before.
fn install_hook() {
    let before = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let Some([own, more]) = REDACTORS.try_with(|both| both.borrow().clone()).ok().flatten() else {
            return before(info);
        };
        let message = text::clean(&own.redact_with(&more, text::panic_message(info.payload())), 2048);
        let place = info.location().map(ToString::to_string).unwrap_or_default();
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let trace = trace.map(|trace| format!("\n{trace}")).unwrap_or_default();
        // `eprintln!` panics on a full disk or a closed pipe, and a panic in a hook aborts the process.
        writeln!(io::stderr(), "panicked at {place}: {message}{trace}").ok();
    }));
}

/// The error is the panic's text, not yet redacted.
pub(in crate::engine) fn contain<T>(redactors: [Redactor; 2], work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let outer = REDACTORS.replace(Some(redactors));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    REDACTORS.set(outer);
    result.map_err(|panic| text::panic_message(&*panic).to_owned())
}
