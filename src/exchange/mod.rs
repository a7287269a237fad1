//! One request and its reply, from arrival to record.
//!
//! A driver, which is the proxy or `probe`, feeds an `Exchange` plain events with their times. Nothing here knows
//! HTTP libraries, sockets or a clock. What is measured goes to each `Sink` of the `Recorder`.

mod engine;
mod ledger;
mod measurement;
mod open;
mod recorder;
mod request;
mod sink;
mod token_counter;

pub use ledger::Ledger;
pub use open::{OpenRequest, OpenSample, Phase};
pub use recorder::{ExchangeSettings, Recorder};
pub use request::{Exchange, RequestStart};
pub use sink::{Finished, Passthrough, RequestLine, Sink, Unmeasured, Update, Watcher};
pub use token_counter::{OnCounted, TextCount, TokenCounter};

pub use crate::observe::{Ending, HeaderLookup};
