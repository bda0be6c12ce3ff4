//! Standard output and error, whose reader may leave at any time, as `head` does.

use std::io::{self, Write};

use crate::store::StoreError;

/// A line on standard error. Unlike `eprintln!`, it does not panic if nobody is there to be told.
macro_rules! say {
    ($($text:tt)*) => { $crate::cli::streams::aside(&(format!($($text)*) + "\n")) };
}
pub(crate) use say;

pub fn aside(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

/// Colour is stripped unless it goes to a terminal.
pub fn print(text: &str) -> io::Result<()> {
    anstream::stdout().lock().write_all(text.as_bytes()).map_err(mark)
}

/// Standard output, for bytes that must go out as they are.
pub struct Raw;

impl Write for Raw {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(mark)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(mark)
    }
}

/// A connection can break with the same kind of error, and that is a failure.
#[derive(Debug, thiserror::Error)]
#[error("the output's reader has left")]
struct ReaderLeft;

fn mark(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { io::Error::other(ReaderLeft) } else { error }
}

/// For a command whose exit code is an answer too, which must hold whether or not its output is read.
pub fn unless_reader_has_left(printed: anyhow::Result<()>) -> anyhow::Result<()> {
    printed.or_else(|error| if reader_has_left(&error) { Ok(()) } else { Err(error) })
}

pub fn reader_has_left(error: &anyhow::Error) -> bool {
    let io = match error.downcast_ref() {
        Some(StoreError::Io(error)) => Some(error),
        _ => error.downcast_ref::<io::Error>(),
    };
    io.and_then(io::Error::get_ref).is_some_and(|error| error.is::<ReaderLeft>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_connection_is_not_a_reader_that_has_had_enough() {
        let broken = || io::Error::from(io::ErrorKind::BrokenPipe);
        assert!(reader_has_left(&anyhow::Error::from(mark(broken())).context("cannot print")));
        assert!(!reader_has_left(&broken().into()));
        assert!(!reader_has_left(&mark(io::ErrorKind::StorageFull.into()).into()));
    }
}
