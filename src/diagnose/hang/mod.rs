//! Whether the engine has stopped, in whole or in part.
//!
//! A hang is a lack of progress on work that the engine owes. `observe` says of each request what it is owed, and when
//! it last showed progress. This module sets the requests side by side, and only within a workload, since embeddings
//! may be answered while generation is dead.
//!
//! - The engine is **hung** when a workload has been owed something for `--hang-after`, with no progress on any request.
//! - A part of it is **stuck** when the same is true of one model alone. So it is when several streams are passed over:
//!   they wait for half that time, while later requests to their model are served. A queue keeps its order, but a dead
//!   rank does not.

mod lane;
mod monitor;

pub use monitor::{HangMonitor, Health};
