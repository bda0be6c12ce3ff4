//! Tells whoever waits for a long check how far it has come.

use std::{
    io::Write,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub(super) const EVERY: Duration = Duration::from_secs(10);

/// Prints past the test harness's capture, which would show the text only at the end, or never.
pub(super) fn print_uncaptured(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

/// Reports from a thread of its own, so that one slow schedule cannot silence it. It stops when it is dropped.
pub(super) struct Progress {
    doing: Arc<Mutex<String>>,
    _stop: mpsc::Sender<()>,
}

impl Progress {
    /// Gives `report` a line about `subject` after each `interval`.
    pub fn start(subject: String, interval: Duration, report: impl Fn(&str) + Send + 'static) -> Self {
        let doing = Arc::<Mutex<String>>::default();
        let (_stop, stopped) = mpsc::channel();
        let latest = doing.clone();
        let start = Instant::now();
        thread::spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let line = format!("{subject}, after {} s: {}", start.elapsed().as_secs(), latest.lock());
                report(&line);
            }
        });
        Self { doing, _stop }
    }

    pub fn set(&self, doing: String) {
        *self.doing.lock() = doing;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reports_while_the_check_is_busy_and_stops_with_it() {
        let (sender, lines) = mpsc::channel();
        let progress = Progress::start("a check".into(), Duration::from_millis(1), move |line| {
            _ = sender.send(line.to_owned())
        });
        progress.set("schedule 3 of 9".into());
        assert!(
            lines
                .iter()
                .any(|line| line.starts_with("a check, after ") && line.ends_with(" s: schedule 3 of 9"))
        );
        drop(progress);
        // This ends only once the thread has.
        lines.iter().for_each(drop);
    }
}
