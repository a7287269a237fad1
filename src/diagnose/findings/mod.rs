//! What went wrong in a log, for whom, and why.
//!
//! `builder` takes records in any order, and `sampler` keeps a bounded `sample` of them. Then there are three steps.
//!
//! | Step | Files |
//! |---|---|
//! | What got worse, and when? | `detector`, which `slowdown` runs over latencies and `spell` over what befalls a request. |
//! | For whom? | `cohort` names the groups in which it is run. `peers` sets one against the others. |
//! | Why? | `account` shares out the added time, and `explanation` words that. `order` puts a cause before its symptoms. |
//!
//! Some causes show in a request's own record, and so need no better time to compare with. Each has a file:
//! `failures`, `abandoned`, `cache_miss`, `buffering`, `interference`, `model_load` and `stall`.

mod abandoned;
mod account;
mod all_clear;
mod buffering;
mod builder;
mod cache_miss;
mod cohort;
mod detector;
mod explanation;
mod failures;
mod finding;
mod interference;
mod model_load;
mod order;
mod peers;
mod prefill;
mod sample;
mod sampler;
mod slowdown;
mod spell;
mod stall;
mod statistics;
mod sweep;
mod wording;

pub use builder::FindingsBuilder;
pub use finding::{Figure, Finding, Findings, Kind};
pub use prefill::{PrefillSpeed, Reread};
pub use statistics::mean;
