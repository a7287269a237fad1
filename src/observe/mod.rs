//! Reads requests and replies: bytes and instants in, one record out. It has no IO, no async and no clock.
//!
//! A reply goes through `framing` (where each message ends), `message` and `json` (its wanted fields), `api`
//! (what they mean), `reply` (what the events add up to) and `timeline` (when). `observation` makes the record.

mod api;
mod backpressure;
mod batch;
mod cumulative;
mod event;
mod field;
mod form;
pub mod framing;
pub mod json;
mod label;
mod message;
mod observation;
mod observer;
mod pattern;
mod pause;
mod reader;
mod reasoning;
mod reply;
mod request;
mod route;
mod server_timings;
mod short_text;
mod tally;
mod timeline;
mod trace_context;
mod update;
mod usage;
mod words;

pub use api::{Api, HeaderLookup, Prompt, SampleRequest, UnknownApi};
pub use label::{LabelError, LabelRule};
pub use observation::{Arrival, Observation, format_id};
pub use observer::{Observer, ProxyDelay, ReadTime};
pub use request::{Description, LabelRules, RequestScan};
pub use route::{Endpoint, NotInference, Route, RouteError};
pub use trace_context::TraceContext;
pub use update::{Ending, Listener, Loss, Update};
