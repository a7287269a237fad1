//! The last five minutes in memory, for the live page and the demo's summary line.
//!
//! A request counts at the moment it finished, which its record gives, so nothing here reads a clock.

mod overview;
mod recent;

pub use overview::{Overview, Percentiles, Point, WorkloadOverview};
pub use recent::{LATEST, Recent, STEP};
