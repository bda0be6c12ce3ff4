//! History over HTTP: the JSON routes, and the page.
//!
//! Start with `routes`. A request passes `guard`, which checks its token or host. Its handler reads the
//! parameters, and `Server::ask` runs the query on a blocking thread. The answer goes out as JSON, or
//! `page` renders it as HTML. Nothing here knows of Kubernetes.

mod page;
mod routes;

#[cfg(feature = "operator")]
pub(crate) use routes::router;
