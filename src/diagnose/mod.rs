//! What is concluded from the measurements. It does no IO and reads no clock.
//!
//! `conversations`, `interference` and `hang` follow the open requests, as sinks. `findings` reads finished records.

pub mod conversations;
pub mod findings;
pub mod hang;
pub mod interference;
