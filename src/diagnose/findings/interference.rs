//! Whose prompts cost other streams their time.
//!
//! Every prefill delays the streams beside it a little. So a finding needs one set of labels whose prompts froze other
//! streams for a second, or took a tenth of their time. Those prompts must also be unlike the prompts of the streams that
//! were delayed. Models are not set apart, since those that share an engine interrupt each other.

use serde::Serialize;

use super::sample::{PromptLength, freeze_ms};
use crate::record::names::{ByName, OTHER, shortened};
use crate::record::{Labels, Period, Record};

const MAX_SENDERS: usize = 1000;
/// A pause that a reader notices.
pub const FREEZE_MS: f64 = 1000.0;
/// Many shorter pauses matter too, once they take this share of all streaming time.
const HEAVY_SHARE: f64 = 0.1;
/// How many times larger a prompt or a cost must be to stand out.
const OUTSIZED: f64 = 3.0;

#[derive(Clone, Debug, Serialize)]
pub struct NoisyNeighbour {
    /// Those of the requests that interrupted, or none if the log has no labels.
    pub labels: Labels,
    /// From the worst request's arrival to its first output.
    #[serde(flatten)]
    pub period: Period,
    pub requests: u64,
    pub interrupted_others_ms: f64,
    pub worst: WorstRequest,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorstRequest {
    pub id: Option<String>,
    pub model: Option<String>,
    pub input_tokens: Option<u64>,
    pub interrupted_others_ms: f64,
    #[serde(skip)]
    tokens_to_prefill: Option<f64>,
}

/// The requests with one set of labels. Sums are whole microseconds, so that order can't change them.
#[derive(Debug, Default)]
struct SenderSums {
    suffered: u128,
    caused: u128,
    interrupting_requests: u64,
    longest_freeze_ms: f64,
    worst: Option<(Period, Labels, WorstRequest)>,
}

#[derive(Debug)]
pub struct InterferenceTally {
    senders: ByName<SenderSums>,
    streams: u64,
    streaming: u128,
    /// Over the interrupted streams whose prompts are known: the time lost, and that times the prompt's logarithm.
    lost: u128,
    lost_by_log_prompt: u128,
}

impl Default for InterferenceTally {
    fn default() -> Self {
        Self { senders: ByName::new(MAX_SENDERS), streams: 0, streaming: 0, lost: 0, lost_by_log_prompt: 0 }
    }
}

impl InterferenceTally {
    pub fn add(&mut self, record: &Record) {
        if let Some(ttft_ms) = record.ttft_ms {
            self.streams += 1;
            self.streaming += micros(record.last_output_ms.unwrap_or(record.duration_ms) - ttft_ms);
        }
        let suffered_ms = record.interrupted_ms.unwrap_or(0.0);
        let caused_ms = record.interrupted_others_ms.unwrap_or(0.0);
        if suffered_ms + caused_ms == 0.0 {
            return;
        }
        let tokens_to_prefill = PromptLength::of(record).to_prefill();
        if let Some(tokens) = tokens_to_prefill {
            self.lost += micros(suffered_ms);
            self.lost_by_log_prompt += micros(suffered_ms * tokens.ln());
        }

        let name = format!("{:?}", record.labels);
        // Those who cost little get only half of the names, so that they leave room for those who matter.
        let sender = self.senders.get_or_admit_from_log(&name, freeze_ms(record) >= FREEZE_MS);
        sender.suffered += micros(suffered_ms);
        if caused_ms == 0.0 {
            return;
        }
        sender.caused += micros(caused_ms);
        sender.interrupting_requests += 1;
        sender.longest_freeze_ms = sender.longest_freeze_ms.max(freeze_ms(record));
        let period = Period::between(record, 0.0, record.ttft_ms.unwrap_or(record.duration_ms));
        let worst_so_far = sender.worst.as_ref().map(|(period, _, worst)| (worst.interrupted_others_ms, period.start));
        if Some((caused_ms, period.start)) > worst_so_far {
            let short = |text: &String| shortened(text).into_owned();
            let worst = WorstRequest {
                id: record.id.as_ref().map(short),
                model: record.model.as_ref().map(short),
                input_tokens: record.input_tokens,
                interrupted_others_ms: caused_ms,
                tokens_to_prefill,
            };
            let labels = record.labels.iter().take(16).map(|(name, value)| (short(name), short(value))).collect();
            sender.worst = Some((period, labels, worst));
        }
    }

    /// The costliest come first.
    pub fn finish(self) -> Vec<NoisyNeighbour> {
        let victims_prompt = (self.lost > 0).then(|| (self.lost_by_log_prompt as f64 / self.lost as f64).exp());
        let senders = self.senders.into_map();
        let all_caused_ms = senders.values().map(|sender| sender.caused).sum::<u128>() as f64 / 1e3;
        let mut neighbours = Vec::new();
        for (name, sender) in senders {
            let Some((period, mut labels, worst)) = sender.worst else { continue };
            let caused_ms = sender.caused as f64 / 1e3;
            let is_heavy = caused_ms >= FREEZE_MS.max(HEAVY_SHARE * self.streaming as f64 / 1e3);
            let is_one_sided = sender.caused as f64 >= OUTSIZED * sender.suffered as f64;
            let is_rare = worst.interrupted_others_ms * self.streams as f64 >= OUTSIZED.powi(2) * all_caused_ms;
            let has_long_prompt =
                worst.tokens_to_prefill.zip(victims_prompt).is_some_and(|(own, theirs)| own >= OUTSIZED * theirs);
            let is_noisy = if has_long_prompt {
                sender.longest_freeze_ms >= FREEZE_MS || (is_heavy && is_one_sided)
            } else {
                sender.longest_freeze_ms >= OUTSIZED * FREEZE_MS && (is_one_sided || is_rare)
            };
            if !is_noisy {
                continue;
            }
            if name == OTHER {
                labels.values_mut().for_each(|value| value.clone_from(&name));
            }
            let requests = sender.interrupting_requests;
            neighbours.push(NoisyNeighbour { labels, period, requests, interrupted_others_ms: caused_ms, worst });
        }
        neighbours.sort_by(|a, b| b.interrupted_others_ms.total_cmp(&a.interrupted_others_ms));
        // Beside the costliest, one who cost a tenth as much is not the problem.
        let most_ms = neighbours.first().map_or(0.0, |first| first.interrupted_others_ms);
        neighbours.retain(|neighbour| neighbour.interrupted_others_ms >= most_ms / 10.0);
        neighbours
    }
}

fn micros(ms: f64) -> u128 {
    (ms * 1e3).round() as u128
}
