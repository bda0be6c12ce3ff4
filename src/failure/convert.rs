//! From any Rust error to a failure.

use std::{any::Any, error::Error, fmt, sync::Arc};

use parking_lot::RwLock;

use super::{
    Failure,
    chain::{Link, by_its_words, chain, join},
    sdk,
};

type Converter = Arc<dyn Fn(Link<'_>) -> Option<Failure> + Send + Sync>;

/// `From` can be given no context, so there is one list for the process.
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
    /// The last converter goes first, and all go before the built-in ones. None passes it on.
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

fn from_chain(error: Link<'_>) -> Failure {
    let (converters, mut message) = (CONVERTERS.read().clone(), String::new());
    for link in chain(error) {
        let carried = link.downcast_ref().map(|Carried(failure)| failure.clone());
        let known = carried.or_else(|| converters.iter().rev().find_map(|convert| convert(link)));
        if let Some(mut failure) = known.or_else(|| sdk::convert(link)) {
            // Wrappers usually end with its own text, which can be a debug dump.
            let text = link.to_string();
            let context = message.split(&text).next().unwrap_or_default().trim_end_matches([':', ' ']);
            if !context.is_empty() {
                failure.0.message =
                    crate::text::cut(&format!("{context}: {}", failure.0.message), super::MAX_MESSAGE);
            }
            // A client tells of its retries in a wrapper around the last try's error.
            return failure.noting_retries(&join(message, link));
        }
        message = join(message, link);
    }
    by_its_words(error)
}
