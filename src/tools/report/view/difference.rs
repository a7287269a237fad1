//! A difference between two runs, in words.

use crate::support::text::{UNKNOWN, number, percent, with_unit};
use crate::tools::report::baseline::{Difference, Quantity, RunFigure};

pub fn value(figure: RunFigure, value: Option<f64>) -> String {
    if figure.is_share() { percent(value) } else { with_unit(value, unit(figure)) }
}

/// As `+12.0%`, or in the figure's own unit unless `is_relative`.
pub fn change(difference: &Difference, is_relative: bool) -> String {
    difference.difference.map_or(UNKNOWN.into(), |amount| signed(difference, amount, is_relative))
}

pub fn interval(difference: &Difference, is_relative: bool) -> String {
    let end = |amount| signed(difference, amount, is_relative);
    difference.low.zip(difference.high).map_or(UNKNOWN.into(), |(low, high)| format!("{} to {}", end(low), end(high)))
}

fn signed(difference: &Difference, amount: f64, is_relative: bool) -> String {
    match difference.baseline {
        _ if difference.figure.is_share() => format!("{:+.1} pt", amount * 100.0),
        Some(baseline) if is_relative && baseline > 0.0 => format!("{:+.1}%", amount / baseline * 100.0),
        _ => format!("{}{} {}", if amount < 0.0 { '-' } else { '+' }, number(amount.abs()), unit(difference.figure)),
    }
}

fn unit(figure: RunFigure) -> &'static str {
    if matches!(figure, RunFigure::Of(Quantity::Tps, _)) { "tok/s" } else { "ms" }
}
