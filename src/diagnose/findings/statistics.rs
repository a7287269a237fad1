//! Statistics of a few thousand values at most.

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

/// By what factor positive values grew. It compares geometric means, so that one outlier moves it little.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    log_factor: f64,
    standard_error: f64,
}

impl Growth {
    pub fn between(before: impl Iterator<Item = f64>, after: impl Iterator<Item = f64>) -> Option<Self> {
        let before = LogMoments::of(before)?;
        let after = LogMoments::of(after)?;
        // A few values can be alike by chance, so they are taken to vary at least as much as the earlier ones.
        let variance = before.variance / before.count + after.variance.max(before.variance) / after.count;
        Some(Self { log_factor: after.mean - before.mean, standard_error: variance.sqrt() })
    }

    pub fn factor(self) -> f64 {
        self.log_factor.exp()
    }

    /// The factor, less this many standard errors.
    pub fn at_least(self, errors: f64) -> f64 {
        (self.log_factor - errors * self.standard_error).exp()
    }
}

struct LogMoments {
    count: f64,
    mean: f64,
    variance: f64,
}

impl LogMoments {
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let logs: Vec<f64> = values.map(|value| value.max(1.0).ln()).collect();
        if logs.len() < 3 {
            return None;
        }
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Some(Self { count, mean, variance })
    }
}
