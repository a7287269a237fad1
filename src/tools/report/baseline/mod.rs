//! Two runs side by side, and the gate that fails a slower one.
//!
//! `runs` keeps a `sample` of each run, takes a `difference` for each figure, and checks that the `load` was alike.
//! `noise` says how far a difference could be off, and `gate` holds the differences to each `limit` of `--fail-on`.

mod difference;
mod gate;
mod limit;
mod load;
mod noise;
mod runs;
mod sample;

pub use difference::{Change, Difference};
pub use gate::{CheckResult, Gate, GateCheck, GateResult};
pub use limit::{GateRule, Quantity, RunFigure, Tolerance};
pub use load::Load;
pub use runs::{BaselineReport, Runs, Side, SideBySide};
pub use sample::RunTally;
