//! The last five minutes in memory, for the live page and the demo's summary line.
//!
//! A request counts at the moment it finished, which its record gives, so nothing here reads a clock.

mod breakdown;
mod cache;
mod findings;
mod kept;
mod overview;
mod recent;
mod throughput;
mod window;

pub use breakdown::{Breakdown, GroupOverview, MAX_GROUPS};
pub use cache::{CacheOverview, ShareHistory};
pub use findings::{DIAGNOSED, RecentFindings};
pub use kept::{KeptRecords, NumberedRecord};
pub use overview::{Overview, Percentiles, Point, WorkloadOverview};
pub use recent::{LATEST, Recent};
pub use window::STEP;
