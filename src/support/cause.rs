//! Reads a network error: for people, and as one of the record's causes.

use std::error::Error;
use std::io::{self, ErrorKind};

use crate::record::Cause;

/// The resolver's own errors have no kind that tells them from a failure to connect.
#[derive(Debug, thiserror::Error)]
#[error("can't resolve its name")]
pub struct DnsError(#[source] pub io::Error);

/// An error and its sources on one line. HTTP libraries put the useful part last.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut messages: Vec<String> = chain(error).map(ToString::to_string).collect();
    messages.retain(|message| !message.starts_with("client error ("));
    messages.dedup();
    let line = messages.join(": ");
    line.replace("Other(OtherError(CaUsedAsEndEntity))", "it is a CA's own; reissue it with basicConstraints=CA:FALSE")
}

/// Why talking to a server failed. The outermost error that says something definite decides.
pub fn classify(error: &(dyn Error + 'static)) -> Cause {
    chain(error).find_map(definite_cause).unwrap_or(Cause::Unreachable)
}

fn definite_cause(error: &(dyn Error + 'static)) -> Option<Cause> {
    if error.is::<DnsError>() {
        return Some(Cause::Dns);
    }
    if error.is::<rustls::Error>() {
        return Some(Cause::Tls);
    }
    if error.downcast_ref().is_some_and(hyper::Error::is_parse) {
        return Some(Cause::InvalidHttp);
    }
    if error.downcast_ref().is_some_and(hyper::Error::is_incomplete_message) {
        return Some(Cause::Closed);
    }
    let error: &io::Error = error.downcast_ref()?;
    // `source` skips the error that an `io::Error` wraps, so `chain` does not visit it.
    if let Some(cause) = error.get_ref().and_then(|wrapped| definite_cause(wrapped)) {
        return Some(cause);
    }
    match error.kind() {
        ErrorKind::ConnectionRefused => Some(Cause::ConnectionRefused),
        ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted | ErrorKind::BrokenPipe => Some(Cause::Reset),
        ErrorKind::UnexpectedEof => Some(Cause::Closed),
        ErrorKind::InvalidData | ErrorKind::InvalidInput => Some(Cause::InvalidHttp),
        ErrorKind::TimedOut => Some(Cause::ConnectTimeout),
        _ => None,
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
