//! What is concluded from the measurements. It does no IO and reads no clock.

pub mod findings;
