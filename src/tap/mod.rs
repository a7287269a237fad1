//! Measures requests from their packets. It has no IO and no clock: `capture` brings it the packets and their times.
//!
//! | File | Job |
//! |---|---|
//! | `segment` | Finds the TCP segment in a packet. |
//! | `reassembly` | Puts one connection's segments in order, and tells when some are missing for good. |
//! | `follower` | Reads that connection's HTTP, and drives an `Exchange` for each request. |
//! | `connections` | Keeps all connections within a limit on memory. |
//! | `seen` | Notes what has passed, for the user. |
//!
//! A gap never becomes a number. It ends the requests that are open on its connection as `capture_loss`, and following
//! begins again at the next request.

mod connections;
mod follower;
mod reassembly;
mod seen;
mod segment;

pub use connections::Tap;
pub use seen::Seen;
pub use segment::{Link, Stamp};
