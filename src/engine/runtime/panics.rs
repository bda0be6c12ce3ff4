//! Running an author's code so that a panic stops nothing else, and leaks no secret.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    cell::RefCell,
    collections::BTreeSet,
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use parking_lot::Mutex;

use crate::{failure::Redactor, text};

/// The most bytes of a panic's message that are printed.
const MAX_MESSAGE: usize = 2048;

thread_local! {
    /// The operator's redactor and the attempt's, while an author's code runs on this thread.
    static REDACTORS: RefCell<Option<[Redactor; 2]>> = const { RefCell::new(None) };
}

/// Installs a panic hook that redacts. A hook prints the message before the panic can be caught, so
/// catching alone would leak it. A panic outside an author's code goes to the previous hook.
fn install_hook() {
    let previous_hook = panic::take_hook();
    let printed_places = Mutex::new(BTreeSet::new());
    panic::set_hook(Box::new(move |info| {
        // `with` would panic on a thread that is being torn down.
        let redactors = REDACTORS.try_with(|redactors| redactors.borrow().clone());
        let Ok(Some([of_operator, of_attempt])) = redactors else { return previous_hook(info) };
        let place = info.location().map(ToString::to_string).unwrap_or_default();
        // A backtrace for every retry of every object would bury the log.
        let is_first_here = printed_places.lock().insert(place.clone());
        if !is_first_here {
            return;
        }
        let redacted = of_operator.redact_with(&of_attempt, text::panic_message(info.payload()));
        let message = text::clean(&redacted, MAX_MESSAGE);
        let backtrace = Backtrace::capture();
        let trace = match backtrace.status() {
            BacktraceStatus::Captured => format!("\n{backtrace}"),
            _ => String::new(),
        };
        // `eprintln!` panics on a full disk or a closed pipe, and a panic in a hook aborts the process.
        writeln!(io::stderr(), "panicked at {place}: {message}{trace}").ok();
    }));
}

/// Runs an author's `work`, and catches its panic. The error is the panic's text, not yet redacted.
pub(in crate::engine) fn contain<T>(redactors: [Redactor; 2], work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let outer = REDACTORS.replace(Some(redactors));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    REDACTORS.set(outer);
    result.map_err(|panic| text::panic_message(&*panic).to_owned())
}
