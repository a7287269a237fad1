//! What is concluded from the measurements. It does no IO and reads no clock.
//!
//! `interference` and `hang` follow the open requests, as sinks. `findings` reads finished records.

pub mod findings;
pub mod hang;
pub mod interference;
