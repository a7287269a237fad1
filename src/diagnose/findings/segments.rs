//! Cuts a series where its level changes, by optimal partitioning: the least squared error, with a penalty for each cut.

use std::ops::Range;

use super::statistics::mean;

const MIN_LENGTH: usize = 6;
/// The work grows with the square of the places where a cut may fall.
const MAX_CANDIDATE_CUTS: usize = 1024;

pub fn segments(values: &[f64]) -> Vec<Range<usize>> {
    // Neighbours mostly share a level, so their differences show the noise alone.
    let Some(variance) = mean(values.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0)) else {
        return Vec::new();
    };
    let penalty = 2.5 * variance.max(1e-3) * (values.len() as f64).ln();
    let mut sums = vec![0.0];
    for value in values {
        sums.push(sums[sums.len() - 1] + value);
    }
    let step = values.len().div_ceil(MAX_CANDIDATE_CUTS);
    let places: Vec<usize> = (0..values.len()).step_by(step).chain([values.len()]).collect();

    // For each place, the least cost of all before it, and the place where the last segment then starts.
    let mut best = vec![(0.0, 0)];
    for &end in &places[1..] {
        let mut least = (f64::INFINITY, 0);
        for (index, &start) in places.iter().enumerate().take_while(|&(_, start)| start + MIN_LENGTH <= end) {
            // The sum of the squares is the same however the series is cut, so the error leaves it out.
            let error = -(sums[end] - sums[start]).powi(2) / (end - start) as f64;
            let cost = best[index].0 + error + penalty;
            if cost < least.0 {
                least = (cost, index);
            }
        }
        best.push(least);
    }

    let mut segments = Vec::new();
    let mut end = places.len() - 1;
    while end > 0 {
        let (_, start) = best[end];
        segments.push(places[start]..places[end]);
        end = start;
    }
    segments.reverse();
    segments
}
