//! Tells a sweep from an incident. Its latency rises because someone chose to raise the load.

use super::explanation::Slowdown;
use super::order::Why;
use super::sample::Sample;
use super::statistics::Samples;

const MIN_LEVELS: usize = 3;
/// A level is at least this many times the one before.
const STEP: f64 = 1.2;

/// Whether this rise in a sweep came with a higher load. A probe's load is known, so there another cause can show too.
pub fn follows_load(slowdown: &Slowdown, is_probe: bool) -> bool {
    let is_busier = slowdown.account.slow.load.open >= STEP * slowdown.account.usual.load.open;
    is_busier && (slowdown.why >= Why::Queue || !is_probe)
}

/// Whether most requests came while the load was held at one of several levels.
pub fn is_sweep(samples: &[&Sample]) -> bool {
    // A probe's sweep writes its number of users into each record. At a set rate or in a replay, the number comes and goes.
    if samples.iter().all(|one| one.is_probe) {
        let mut levels = samples.chunk_by(|a, b| a.open == b.open);
        return levels.all(|level| level.requests() > level[0].open / 2.0);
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
    let steps = levels.windows(2).filter(|pair| pair[1].0 >= STEP * pair[0].0).count();
    steps + 1 >= MIN_LEVELS && 3 * held >= 2 * samples.len()
}
