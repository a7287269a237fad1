//! Whether the new run is slower than the baseline, in a sentence.

use super::baseline::{change, value};
use crate::tools::report::baseline::{Change, Difference, Quantity, RunFigure, Setback, SideBySide, Statistic};
use crate::tools::show::Tone;

/// Among so many figures one is often beyond its noise by chance, but seldom by this share too.
const NOTABLE: f64 = 0.05;
const LATENCIES: [Quantity; 3] = [Quantity::Ttft, Quantity::Itl, Quantity::E2el];

pub struct Conclusion {
    pub tone: Tone,
    /// To follow "The new run".
    pub verdict: &'static str,
    pub grounds: String,
}

impl Conclusion {
    pub fn of(runs: &SideBySide) -> Self {
        let worse = latencies(runs, |row| row.change == Change::Worse);
        let better = latencies(runs, |row| row.change == Change::Better);
        let doubtful = latencies(runs, |row| row.change == Change::WithinNoise && row.difference > Some(0.0));
        let is_setback = |row: &&Difference| matches!(row.figure, RunFigure::Share(it) if it != Setback::Unreadable);
        let setbacks: Vec<_> =
            runs.differences.iter().filter(is_setback).filter(|it| it.change == Change::Worse).collect();
        let is_judged = |row: &Difference| is_main(row.figure) && row.change != Change::TooFewSamples;

        let (tone, verdict, grounds) = if !worse.is_empty() && !better.is_empty() {
            (Tone::Bad, "is slower in some ways, and faster in others", describe(&[worse, setbacks, better].concat()))
        } else if !worse.is_empty() {
            (Tone::Bad, "is slower", describe(&[worse, setbacks].concat()))
        } else if !setbacks.is_empty() {
            // What gets no answer leaves the rest faster.
            (Tone::Bad, "leaves more requests unanswered", describe(&setbacks))
        } else if !doubtful.is_empty() {
            (
                Tone::Unsure,
                "may be slower",
                describe(&doubtful) + " That is within the noise, so longer runs would decide.",
            )
        } else if !better.is_empty() {
            (Tone::Good, "is faster", describe(&better))
        } else if runs.differences.iter().any(is_judged) {
            (Tone::Good, "is no slower", "No latency with enough samples rose by 5% in its mean, p50 or p95.".into())
        } else {
            (Tone::Unsure, "can't be compared", "One of the runs has too few requests with a latency.".into())
        };
        Self { tone, verdict, grounds }
    }
}

/// The figures that the conclusion goes by.
pub fn is_main(figure: RunFigure) -> bool {
    matches!(figure, RunFigure::Of(quantity, Statistic::Mean | Statistic::Percentile(50 | 95)) if LATENCIES.contains(&quantity))
}

/// For each latency, the first of its figures that changed notably, and in this way.
fn latencies(runs: &SideBySide, way: fn(&Difference) -> bool) -> Vec<&Difference> {
    let has_changed = |row: &&Difference| {
        let is_notable = row.difference.zip(row.baseline).is_some_and(|(by, from)| by.abs() >= NOTABLE * from);
        is_main(row.figure) && way(row) && is_notable
    };
    let first = |quantity| {
        let mut rows = runs.differences.iter().filter(has_changed);
        rows.find(|row| matches!(row.figure, RunFigure::Of(its, _) if its == quantity))
    };
    LATENCIES.into_iter().filter_map(first).collect()
}

fn describe(rows: &[&Difference]) -> String {
    let clause = |row: &&Difference| {
        let (figure, by) = (row.figure, change(row, true));
        let share = if figure.is_share() { " share" } else { "" };
        format!("{figure}{share} went from {} to {} ({by})", value(figure, row.baseline), value(figure, row.new))
    };
    format!("Its {}.", rows.iter().map(clause).collect::<Vec<_>>().join("; its "))
}
