//! History over HTTP: the JSON routes, and the page.
//!
//! Start with `routes`. It checks a request's token or host, reads its parameters, and asks `query` on a
//! thread of its own. `page` renders the same answers as HTML. Nothing here knows of Kubernetes.

mod page;
mod routes;

#[cfg(feature = "operator")]
pub(crate) use routes::router;
