//! Requests that waited while the server loaded their model: for 1 s, or for 400 ms and four times its usual.

use serde::Serialize;

use crate::record::{Period, Record};

/// Ollama reports a load time even for a model that is in memory. That is shorter than this,
const MIN_LOAD_MS: f64 = 400.0;
/// and on a busy machine shorter than this.
const SURE_LOAD_MS: f64 = 1000.0;
/// Between the two, a load must take this many times the usual.
const UNUSUAL: f64 = 4.0;

/// The longest load of one model.
#[derive(Clone, Debug, Serialize)]
pub struct ModelLoad {
    pub model: String,
    #[serde(flatten)]
    pub period: Period,
    pub load_ms: f64,
    pub request_id: Option<String>,
    /// How many requests waited for this load or another.
    pub requests: u64,
}

#[derive(Debug, Default)]
pub struct LoadTally {
    longest: Option<(f64, u64, Option<String>)>,
    sure_loads: u64,
}

impl LoadTally {
    pub fn add(&mut self, record: &Record) {
        let load_ms = record.server.and_then(|server| server.load_ms).unwrap_or(0.0);
        if load_ms < MIN_LOAD_MS {
            return;
        }
        self.sure_loads += u64::from(load_ms >= SURE_LOAD_MS);
        let load = Some((load_ms, record.epoch_micros(0.0), record.id.clone()));
        if load > self.longest {
            self.longest = load;
        }
    }

    pub fn finish(self, model: &str, usual_ms: Option<f64>) -> Option<ModelLoad> {
        let (load_ms, start, request_id) = self.longest?;
        is_a_load(load_ms, usual_ms).then(|| ModelLoad {
            model: model.into(),
            period: Period { start, end: start + (load_ms * 1e3) as u64 },
            load_ms,
            request_id,
            requests: self.sure_loads.max(1),
        })
    }
}

pub fn is_a_load(load_ms: f64, usual_ms: Option<f64>) -> bool {
    load_ms >= usual_ms.map_or(SURE_LOAD_MS, |usual_ms| (UNUSUAL * usual_ms).clamp(MIN_LOAD_MS, SURE_LOAD_MS))
}
