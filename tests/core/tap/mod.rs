//! Requests that are measured from composed packets.

#[path = "../../support/packets.rs"]
mod packets;

mod disorder;
mod endings;
mod fixtures;
mod play;
