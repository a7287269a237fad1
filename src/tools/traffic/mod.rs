//! The shape of some traffic: when each request came, how long its prompt and reply were, and which prompts start alike.
//!
//! | File | Job |
//! |---|---|
//! | `files` | Tells logs from traces, reads them, and writes a trace. |
//! | `builder` | Picks the requests to repeat out of a log's records. |
//! | `lengths` | Stands in for the token counts that records lack. |
//! | `lineage` | Finds the earlier prompts that each one continues and repeats. |
//! | `layout` | Cuts each prompt into messages. |
//! | `trace` | Turns the rows of a trace, from `mooncake` or `azure`, into traffic. |
//! | `shape` | The result, which `probe --replay` sends. |

mod azure;
mod builder;
mod files;
mod layout;
mod lengths;
mod lineage;
mod mooncake;
mod shape;
mod trace;

pub use files::{TraceOptions, TrafficError, read, write_trace};
pub use mooncake::TraceFormat;
pub use shape::{Role, Segment, Text, Traffic, Wait};
