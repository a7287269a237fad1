//! What the hops between a log from further out and the replicas' logs add.
//!
//! `sample` keeps some of the front's requests, and collects the replicas' records with the same ids. `pairing` decides
//! which of those are one request, and `delay` adds up the differences. Each side times a request from its own arrival, so
//! no two clocks are ever compared.

mod delay;
mod pairing;
mod sample;

pub use delay::Front;
pub use sample::FrontSample;
