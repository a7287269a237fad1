//! How much of some prompts a cache could have given, why it missed, and what the misses cost.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::diagnose::findings::{PrefillSpeed, Reread};
use crate::record::names::ByName;
use crate::record::{CacheMiss, Record, round_ms, share};

/// Further models in one group share a speed.
const MAX_MODELS: usize = 16;

/// Over the requests whose prompts the proxy followed.
#[derive(Clone, Debug, Serialize)]
pub struct Reuse {
    pub requests: u64,
    pub prompt_bytes: u64,
    pub reusable_share: Option<f64>,
    /// Of all reasons together.
    #[serde(flatten)]
    pub cost: MissCost,
    pub by_reason: BTreeMap<CacheMiss, MissCost>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct MissCost {
    pub misses: u64,
    /// Unknown unless the server counts its input.
    pub reread_tokens: Option<u64>,
    /// Unknown unless the records show how fast the engine reads.
    pub reread_seconds: Option<f64>,
}

impl MissCost {
    const NONE: Self = Self { misses: 0, reread_tokens: Some(0), reread_seconds: Some(0.0) };

    /// A sum with an unknown part is unknown.
    fn plus(self, other: Self) -> Self {
        Self {
            misses: self.misses + other.misses,
            reread_tokens: self.reread_tokens.zip(other.reread_tokens).map(|(a, b)| a.saturating_add(b)),
            reread_seconds: self.reread_seconds.zip(other.reread_seconds).map(|(a, b)| round_ms(a + b)),
        }
    }
}

#[derive(Debug)]
pub struct ReuseSums {
    requests: u64,
    prompt_bytes: u64,
    reusable_bytes: u64,
    /// Each model reads at its own speed.
    models: ByName<ModelSums>,
}

#[derive(Debug, Default)]
struct ModelSums {
    speed: PrefillSpeed,
    reread: BTreeMap<CacheMiss, Reread>,
}

impl Default for ReuseSums {
    fn default() -> Self {
        Self { requests: 0, prompt_bytes: 0, reusable_bytes: 0, models: ByName::new(MAX_MODELS) }
    }
}

impl ReuseSums {
    pub fn add(&mut self, record: &Record) {
        let Some((bytes, reusable)) = record.prompt_bytes.zip(record.reusable_share) else { return };
        self.requests += 1;
        self.prompt_bytes = self.prompt_bytes.saturating_add(bytes);
        self.reusable_bytes = self.reusable_bytes.saturating_add((bytes as f64 * reusable).round() as u64);
        let model = self.models.get_or_admit_from_log(record.model_name(), record.outcome.is_success());
        model.speed.add(record);
        if let Some(reason) = record.cache_miss {
            model.reread.entry(reason).or_default().add(record);
        }
    }

    pub fn report(&self) -> Option<Reuse> {
        let mut by_reason = BTreeMap::new();
        for (_, model) in self.models.iter() {
            for (&reason, &reread) in &model.reread {
                let reread_seconds = model.speed.seconds_for(reread);
                let sum = by_reason.entry(reason).or_insert(MissCost::NONE);
                *sum = sum.plus(MissCost { misses: reread.misses, reread_tokens: reread.tokens(), reread_seconds });
            }
        }
        (self.requests > 0).then(|| Reuse {
            requests: self.requests,
            prompt_bytes: self.prompt_bytes,
            reusable_share: share(self.reusable_bytes as f64, self.prompt_bytes as f64),
            cost: by_reason.values().copied().fold(MissCost::NONE, MissCost::plus),
            by_reason,
        })
    }
}
