//! Student's t distribution.

use std::f64::consts::{FRAC_PI_2, PI};

/// The t that is exceeded with the probability `risk`, which is under a half.
pub fn critical_t(risk: f64, degrees_of_freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..50 {
        let angle = f64::midpoint(low, high);
        if central_probability(angle, degrees_of_freedom) < 1.0 - 2.0 * risk { low = angle } else { high = angle }
    }
    high.tan() * (degrees_of_freedom as f64).sqrt()
}

/// The probability that |t| is under tan(angle) × √degrees: Abramowitz and Stegun, 26.7.3 and 26.7.4.
fn central_probability(angle: f64, degrees: usize) -> f64 {
    let (sin, cos) = angle.sin_cos();
    let is_odd = degrees % 2 == 1;
    let mut term = if is_odd { cos } else { 1.0 };
    let mut sum = 0.0;
    for power in (degrees % 2..degrees - 1).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sin * sum) * 2.0 / PI } else { sin * sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_printed_tables() {
        for (risk, degrees, t) in [(0.025, 1, 12.706), (0.025, 4, 2.776), (0.005, 9, 3.250), (0.0005, 19, 3.883)] {
            assert!((critical_t(risk, degrees) - t).abs() < 0.001, "{degrees} degrees");
        }
    }
}
