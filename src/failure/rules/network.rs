//! Errors below HTTP, as Go, Rust, OpenSSL, curl and ssh word them.

use super::row::{Row, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    words("x509 certificate|cannot, certificate verify|verification failed, invalid peer certificate, self-signed|untrusted certificate, \
           self signed certificate, unable to get local issuer, tls bad|unknown|expired certificate, tls certificate required, pkix path, \
           host key verification failed, knownhosts, unable to authenticate")
        .mean(Auth, "x509: certificate signed by unknown authority"),
    words("temporary failure in name resolution, server misbehaving, eai_again, servfail")
        .mean(Transient, "dial tcp: lookup a.test on 10.96.0.10:53: server misbehaving"),
    words("no such host, name or service not known, nxdomain, enotfound, could not resolve host*, nodename nor servname, \
           no address associated with, *unknownhostexception")
        .mean(Dependency, "dial tcp: lookup db.shop.svc: no such host"),
    words("connection was? refused|reset|closed|aborted|error|lost|terminated, econnrefused|econnreset|etimedout|epipe, broken pipe, \
           no route to host, network|host is? unreachable, eof, hung up, hang up, transport is closing, goaway, closed network connection, \
           error sending request, error reading a body, dispatch failure, dns error, cannot|not connect to, \
           failed|unable to connect, closed the connection, bad connection")
        .mean(Transient, "dial tcp 10.0.0.1:443: connect: connection refused"),
    words("http response to https client, not look like a tls handshake, wrong version number, unsupported protocol scheme")
        .mean(Invalid, "http: server gave HTTP response to HTTPS client"),
];
