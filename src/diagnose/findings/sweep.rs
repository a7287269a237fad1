//! Tells a sweep from an incident. Its latency rises because someone chose to raise the load.

use super::sample::Sample;

const MIN_LEVELS: usize = 3;

/// Whether a probe set the load, or most requests came while it was held at one of several levels.
pub fn is_sweep(samples: &[&Sample]) -> bool {
    if !samples.is_empty() && samples.iter().all(|one| one.is_probe) {
        return true;
    }
    // Each level is a new record, and is then held. An overload sets a new record with nearly every request.
    let mut levels: Vec<(f64, usize)> = Vec::new();
    for one in samples {
        match levels.last_mut() {
            Some((level, held)) if one.open <= *level => *held += usize::from(one.open >= 0.8 * *level),
            _ => levels.push((one.open, 1)),
        }
    }
    levels.retain(|&(level, held)| held as f64 >= level.max(3.0));
    let held: usize = levels.iter().map(|&(_, held)| held).sum();
    let steps = levels.windows(2).filter(|pair| pair[1].0 >= 1.2 * pair[0].0).count();
    steps + 1 >= MIN_LEVELS && 3 * held >= 2 * samples.len()
}
