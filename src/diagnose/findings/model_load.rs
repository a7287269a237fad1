//! Requests that waited while the server loaded their model: for 1 s, or for 400 ms and four times its usual.

use serde_json::json;

use super::cohort::{Who, grouped};
use super::finding::{Figure, Finding, Kind};
use super::order::{Draft, Why};
use super::sample::Sample;
use super::statistics::{Samples, only};
use super::wording::count;
use crate::record::Period;
use crate::support::text::{Clock, latency};

/// Ollama reports a load time even for a model that is in memory. That is shorter than this,
const MIN_LOAD_MS: f64 = 400.0;
/// and on a busy machine shorter than this.
const SURE_LOAD_MS: f64 = 1000.0;
/// Between the two, a load must take this many times the usual.
const UNUSUAL: f64 = 4.0;

pub fn find(samples: &[&Sample], clock: Clock) -> Vec<Draft> {
    let timed = only(samples, |one| one.load_ms.is_some());
    grouped(&timed, |one| &one.names.model).into_values().filter_map(|samples| longest(&samples, clock)).collect()
}

fn longest(samples: &[&Sample], clock: Clock) -> Option<Draft> {
    let load_ms = |one: &Sample| one.load_ms.unwrap_or(0.0);
    let least_ms = (UNUSUAL * samples.median(|one| one.load_ms)?).clamp(MIN_LOAD_MS, SURE_LOAD_MS);
    let loads = only(samples, |one| load_ms(one) >= least_ms);
    let worst = loads.iter().max_by(|a, b| load_ms(a).total_cmp(&load_ms(b)))?;
    let load = |one: &Sample| Period {
        start: one.period.start,
        end: one.period.start.saturating_add((load_ms(one) * 1e3) as u64),
    };

    let replica = worst.names.replica.as_deref().map_or(Who::Everyone, Who::Replica);
    let mut text = format!(
        "A model load: at {}, a request{} waited {} for {} to load.",
        clock.time(worst.period.start),
        replica.phrase(),
        latency(load_ms(worst)),
        worst.names.model,
    );
    if loads.len() > 1 {
        text += &format!(" That was the longest of {} such waits.", count(loads.requests(), loads.are_exact()));
    }
    text += " Keep the model in memory, as with OLLAMA_KEEP_ALIVE.";
    let mut finding = Finding::new(Kind::ModelLoad, Figure::Ttft, load(worst), text).with(json!({
        "load_ms": load_ms(worst),
        "request_id": worst.names.id,
        "requests": loads.requests().round() as u64,
    }));
    [replica, Who::Model(&worst.names.model)].into_iter().for_each(|who| who.mark(&mut finding));
    Some(Draft {
        times: loads.iter().map(|one| load(one)).collect(),
        ..Draft::new(finding, Why::ModelLoad, loads.sum(load_ms))
    })
}
