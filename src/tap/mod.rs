//! Measures requests from their packets. It has no IO and no clock: `capture` brings it the packets and their times.
//!
//! | File | Job |
//! |---|---|
//! | `segment` | Finds the TCP segment in a packet. |
//! | `reassembly` | Puts one connection's segments in order, and tells when some are missing for good. |
//! | `follower` | Reads that connection's HTTP, and drives an `Exchange` for each request. |
//! | `connections` | Keeps all connections within a limit on memory. |
//!
//! A gap never becomes a number. It ends the requests that are open on its connection as `capture_loss`, and following
//! begins again at the next request.

mod connections;
mod follower;
mod reassembly;
mod segment;

pub use connections::{Seen, Tap};
pub use segment::{Link, Stamp};
