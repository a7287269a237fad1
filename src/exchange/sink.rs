//! What an exchange publishes. None of it holds a prompt, output text or a credential.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use smallvec::SmallVec;

use super::open::OpenRequest;
use crate::observe::{NotInference, Update};
use crate::record::Record;

/// A destination for measurements. Its methods are called on the forwarding threads, so none may block.
pub trait Sink: Send + Sync {
    /// An inference request has ended. This is called exactly once for each.
    fn finished(&self, _: &Finished<'_>) {}

    /// A stream whose tokens will be counted has grown by some of them.
    fn output_grew(&self, _: &OutputSoFar) {}

    /// A request that has no record has ended.
    fn passthrough(&self, _: &Passthrough<'_>) {}

    /// An inference request has arrived. A sink that wants its figures before it ends returns a watcher.
    fn watch(&self, _: &Arc<OpenRequest>) -> Option<Box<dyn Watcher>> {
        None
    }

    /// The driver is in no hurry, and would rather wait than have a record dropped. This may block for up to `timeout`.
    fn catch_up(&self, _timeout: Duration) {}

    /// The process is about to exit. This too may block, for up to `timeout`, to send what is queued.
    fn flush(&self, _timeout: Duration) {}
}

/// A sink's own state for one open request.
pub trait Watcher: Send {
    fn update(&mut self, _: Update<'_>, _now: Instant) {}

    /// Adds what this sink has concluded to the record, before any sink is given it.
    fn annotate(&self, _: &mut Record) {}

    /// This is called after every sink's `finished`.
    fn finish(self: Box<Self>, _: &Record) {}
}

pub(super) type Watchers = SmallVec<[Box<dyn Watcher>; 4]>;

pub struct Finished<'a> {
    pub line: &'a RequestLine,
    pub record: &'a Record,
    /// The `Content-Type` or `Content-Encoding` that kept the reply from being read, if one did.
    pub unreadable_header: Option<&'a str>,
}

/// An open stream's output so far.
#[derive(Clone, Copy, Debug)]
pub struct OutputSoFar {
    pub id: u64,
    pub started_at: SystemTime,
    pub age: Duration,
    /// It has at least this many.
    pub output_tokens: u64,
}

pub struct Passthrough<'a> {
    /// `None` if the request's head could not be read.
    pub line: Option<&'a RequestLine>,
    /// `None` if the client left first.
    pub status: Option<u16>,
    pub why: Unmeasured,
}

/// Why a request has no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unmeasured {
    #[error(transparent)]
    NotInference(NotInference),
    #[error("it is gRPC")]
    Grpc,
    #[error("the proxy refused it")]
    Refused,
    #[error("measuring it met an internal error")]
    InternalError,
}

/// A request's method, and as much of its path as is safe to log.
///
/// A key may be in the query, which is left out. A mistyped query puts that key in the path, as with `&key=`. So the
/// path ends at the first character that no API's path has, and a segment as long as a key is left out too.
#[derive(Clone, Debug)]
pub struct RequestLine(String);

impl RequestLine {
    const MAX_BYTES: usize = 256;
    const SHORTEST_KEY: usize = 32;

    pub fn new(method: &str, path: &str) -> Self {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "/-_.:@~*".contains(character);
        let plain = path.split(|character| !is_plain(character)).next().unwrap_or_default();
        let mut line = format!("{method} ");
        for segment in plain.split_inclusive(['/', ':']) {
            let name = segment.trim_end_matches(['/', ':']);
            line += if name.len() < Self::SHORTEST_KEY { name } else { "…" };
            line += &segment[name.len()..];
        }
        if plain.len() < path.len() {
            line += "…";
        }
        line.truncate(line.floor_char_boundary(Self::MAX_BYTES));
        line.shrink_to_fit();
        Self(line)
    }

    pub fn path(&self) -> &str {
        self.0.split_once(' ').map_or("", |(_, path)| path)
    }
}

/// A client chose this text, so it is quoted and escaped.
impl fmt::Display for RequestLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
