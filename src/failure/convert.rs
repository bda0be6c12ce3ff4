//! From any Rust error to a failure.

use std::{any::Any, error::Error, fmt, sync::Arc};

use parking_lot::RwLock;

use super::{
    Failure,
    chain::{Link, by_its_words, chain, join},
    sdk,
};

type Converter = Arc<dyn Fn(Link<'_>) -> Option<Failure> + Send + Sync>;

/// The converters that authors have registered. `From` can be given no context, so there is one list for the process.
static CONVERTERS: RwLock<Vec<Converter>> = RwLock::new(Vec::new());

/// A failure in the form of an error.
#[derive(Debug)]
struct Carried(Failure);

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Carried {}

impl Failure {
    /// As an error, to be boxed or to be the source of another. `?` gives the failure back whole,
    /// with any context in front of its message. An `anyhow::Error` is made of it with no help.
    ///
    /// ```
    /// use kube_rearm::{Class, Failure};
    ///
    /// let boxed: Box<dyn std::error::Error + Send + Sync> = Failure::invalid("no size").into_error().into();
    /// assert_eq!(Failure::from(boxed).class(), Class::Invalid);
    /// ```
    pub fn into_error(self) -> impl Error + Send + Sync + 'static {
        Carried(self)
    }

    /// Teaches `?` an error type, wherever that stands in a chain of sources, for the whole process.
    /// The last converter goes first, and all go before the built-in ones. One that gives None passes
    /// the error on to the next.
    ///
    /// ```
    /// use kube_rearm::{Class, Failure};
    ///
    /// Failure::register(|error: &std::net::AddrParseError| Some(Failure::invalid(error.to_string())));
    /// let error = "nowhere".parse::<std::net::IpAddr>().unwrap_err();
    /// assert_eq!(Failure::from(error).class(), Class::Invalid);
    /// ```
    pub fn register<E: Error + 'static>(convert: impl Fn(&E) -> Option<Failure> + Send + Sync + 'static) {
        CONVERTERS.write().push(Arc::new(move |link| convert(link.downcast_ref()?)));
    }
}

/// So that `?` passes a failure through a helper that returns `anyhow::Result`.
impl From<Failure> for anyhow::Error {
    fn from(failure: Failure) -> Self {
        Self::new(Carried(failure))
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>> + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        // Boxing an `anyhow::Error` hides its outermost error from `downcast_ref`.
        if let Some(error) = (&error as &dyn Any).downcast_ref::<anyhow::Error>() {
            return from_chain(error.as_ref());
        }
        from_chain(&*error.into())
    }
}

/// The failure for the outermost link whose type is known, with what the links above it say in front.
fn from_chain(error: Link<'_>) -> Failure {
    // A copy, so that no converter runs under the lock.
    let converters = CONVERTERS.read().clone();
    let mut wrappers_text = String::new();
    for link in chain(error) {
        let Some(mut failure) = convert_link(link, &converters) else {
            wrappers_text = join(wrappers_text, link);
            continue;
        };
        // Wrappers usually end with the link's own text, which can be a debug dump. Only what is before it is kept.
        let own_text = link.to_string();
        let context = wrappers_text.split(&own_text).next().unwrap_or_default().trim_end_matches([':', ' ']);
        if !context.is_empty() {
            failure.0.message =
                crate::text::cut(&format!("{context}: {}", failure.0.message), super::MAX_MESSAGE);
        }
        // A client tells of its retries in a wrapper around the last try's error.
        return failure.noting_retries(&join(wrappers_text, link));
    }
    by_its_words(error)
}

/// The failure for one link, if its type is known.
fn convert_link(link: Link<'_>, converters: &[Converter]) -> Option<Failure> {
    if let Some(Carried(failure)) = link.downcast_ref() {
        return Some(failure.clone());
    }
    converters.iter().rev().find_map(|convert| convert(link)).or_else(|| sdk::convert(link))
}
