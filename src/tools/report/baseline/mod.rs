//! Two runs side by side, and the gate that fails a slower one.
//!
//! `runs` keeps a `tally` of each group and a `sample` of each run's requests. `side_by_side` turns those into a
//! `difference` for each `figure`, and checks that the `load` was alike. `noise` says how far a difference could
//! be off, and `gate` holds the differences to each `limit` of `--fail-on`.

mod difference;
mod figure;
mod gate;
mod limit;
mod load;
mod noise;
mod runs;
mod sample;
mod side_by_side;
mod student;
mod tally;

pub use difference::{Change, Difference};
pub use figure::{Quantity, RunFigure};
pub use gate::{CheckResult, Gate, GateCheck, GateResult};
pub use limit::{GateRule, Tolerance};
pub use load::Load;
pub use runs::{Runs, Side};
pub use side_by_side::{BaselineReport, SideBySide};
pub use tally::RunTally;
