//! Reads requests and replies: bytes and instants in, one record out. It has no IO, no async and no clock.
//!
//! `Observer` follows one reply. Each read of it passes through these, in order:
//!
//! 1. `reader` cuts it into messages, with `framing`.
//! 2. `message` picks the wanted fields out of each, with `json`. The API's table in `api` makes an `Event` of them.
//! 3. `reply` adds the events up, and `timeline` notes their times.
//!
//! At the end, `observation` makes the record. Every latency is defined there.

mod api;
mod backpressure;
mod banner;
mod batch;
mod cumulative;
mod event;
mod field;
mod fingerprint;
mod form;
pub mod framing;
pub mod json;
mod label;
mod message;
mod names;
mod observation;
mod observer;
mod pattern;
mod progress;
mod prompts;
mod reader;
mod refusal;
mod reply;
mod request;
mod route;
mod server_timings;
mod short_text;
mod tally;
mod think;
mod timeline;
mod trace_context;
mod unseen;
mod update;
mod usage;
mod words;
mod work;

pub use api::{Api, HeaderLookup, Prompt, SampleRequest, UnknownApi};
pub use fingerprint::{Fingerprint, Part, Piece, Prefix, hash_of, mix};
pub use label::{LabelError, LabelRule, LabelSource};
pub use observation::{Arrival, Observation};
pub use observer::{Observer, ProxyDelay, ReadTime};
pub use progress::{Owed, Progress};
pub use request::{Description, LabelRules, RequestScan};
pub use route::{Endpoint, NotInference, Route, RouteError};
pub use trace_context::TraceContext;
pub use update::{Ending, Listener, Loss, Update};
