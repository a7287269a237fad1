//! What is concluded from the measurements. It does no IO and reads no clock.
//!
//! `engine` follows the open requests, as a sink. `findings` reads finished records.

pub mod engine;
pub mod findings;
