//! One request and its reply, from arrival to record.
//!
//! A driver, which is the proxy or `probe`, feeds an `Exchange` bytes with their times. Nothing here knows HTTP
//! libraries, sockets or a clock, and nothing here draws conclusions. What is seen goes to each `Sink` of the `Recorder`.

mod background;
mod concurrency;
mod habits;
mod ledger;
mod measurement;
mod open;
mod recorder;
mod request;
mod running_count;
mod sink;

pub use ledger::Ledger;
pub use open::{OpenRequest, OpenSample, Phase};
pub use recorder::{ExchangeSettings, OnCounted, Recorder, ServerCount, TextCount, TokenCounter};
pub use request::{Exchange, RequestStart};
pub use sink::{Finished, OutputSoFar, Passthrough, RequestLine, Sink, Unmeasured, Watcher};

pub use crate::observe::{Ending, HeaderLookup, ProxyDelay, ReadTime, Update};
