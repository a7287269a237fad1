//! Percentiles and confidence intervals of small samples.

/// The smallest value that at least `fraction` of the values do not exceed.
pub fn percentile(values: &[f64], fraction: f64) -> Option<f64> {
    let rank = (fraction * values.len() as f64).ceil() as usize;
    sorted(values).get(rank.saturating_sub(1)).copied()
}

/// The middle value, or the mean of the middle two.
pub fn median(values: &[f64]) -> Option<f64> {
    let values = sorted(values);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

/// The geometric mean of paired ratios.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub mean: f64,
    /// The 95% confidence interval, from Student's t on the logarithms. One ratio gives none.
    pub interval: Option<(f64, f64)>,
}

impl Ratio {
    pub fn of(ratios: &[f64]) -> Option<Self> {
        let logs: Vec<f64> = ratios.iter().map(|ratio| ratio.ln()).collect();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        if !mean.is_finite() {
            return None;
        }
        let mut interval = None;
        if logs.len() > 1 {
            let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
            let margin = critical_t(logs.len() - 1) * (variance / count).sqrt();
            interval = Some(((mean - margin).exp(), (mean + margin).exp()));
        }
        Some(Self { mean: mean.exp(), interval })
    }
}

/// The 97.5th percentile of Student's t. Past the table, the formula is within 0.01 of it.
fn critical_t(degrees_of_freedom: usize) -> f64 {
    const TABLE: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];
    TABLE.get(degrees_of_freedom - 1).copied().unwrap_or(1.96 + 2.6 / degrees_of_freedom as f64)
}
