//! Two runs side by side, and the gate that fails a worse one.
//!
//! `runs` keeps a `sample` of each run, takes a `difference` for each figure, and checks that the `load` was alike.
//! `noise` says how far a difference could be off, and `stretch` finds one that is in only a part of a run. The `gate`
//! makes a `check` of each `limit` of `--fail-on`, and another of the `slo`. It also looks for `unanswered` requests that
//! no share shows.

mod check;
mod difference;
mod gate;
mod limit;
mod load;
mod noise;
mod runs;
mod sample;
mod slo;
mod stretch;
mod unanswered;

pub use check::{CheckResult, GateCheck};
pub use difference::{Change, Difference};
pub use gate::{Gate, GateResult};
pub use limit::{GateRule, Quantity, RunFigure, Setback, Statistic, Tolerance};
pub use load::Load;
pub use runs::{BaselineReport, Runs, Side, SideBySide};
pub use slo::SloCheck;
pub use unanswered::{Unanswered, UnansweredKind};
