//! The standard streams. The reader of output and errors may leave at any time, as `head` does.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use anyhow::Context;

use crate::store::StoreError;

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if the stream is closed.
macro_rules! say {
    ($($text:tt)*) => { $crate::cli::streams::aside(&(format!($($text)*) + "\n")) };
}
pub(crate) use say;

/// Opens `file`, or standard input if there is none or it is `-`.
pub fn input(file: Option<&Path>) -> anyhow::Result<Box<dyn Read>> {
    match file {
        Some(file) if file != Path::new("-") => {
            let opened = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
            Ok(Box::new(opened))
        }
        _ => Ok(Box::new(io::stdin())),
    }
}

/// Writes to standard error, and ignores a failure.
pub fn aside(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

/// Writes to standard output. Colour is stripped unless that is a terminal.
pub fn print(text: &str) -> io::Result<()> {
    anstream::stdout().lock().write_all(text.as_bytes()).map_err(mark_broken_pipe)
}

/// Standard output, for bytes that must go out as they are.
pub struct Raw;

impl Write for Raw {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(mark_broken_pipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(mark_broken_pipe)
    }
}

/// A broken pipe on standard output, which is no failure. It has a type of its own because a network
/// connection can break with the same kind of error, and that is one.
#[derive(Debug, thiserror::Error)]
#[error("the output's reader has left")]
struct ReaderLeft;

fn mark_broken_pipe(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { io::Error::other(ReaderLeft) } else { error }
}

/// Ignores a reader that has left. This is for a command whose exit code is an answer too, and so must
/// not depend on whether its output is read.
pub fn unless_reader_has_left(printed: anyhow::Result<()>) -> anyhow::Result<()> {
    match printed {
        Err(error) if reader_has_left(&error) => Ok(()),
        other => other,
    }
}

pub fn reader_has_left(error: &anyhow::Error) -> bool {
    let io = match error.downcast_ref() {
        // `store export` writes its output from within the store.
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
        assert!(reader_has_left(&anyhow::Error::from(mark_broken_pipe(broken())).context("cannot print")));
        assert!(!reader_has_left(&broken().into()));
        assert!(!reader_has_left(&mark_broken_pipe(io::ErrorKind::StorageFull.into()).into()));
    }
}
