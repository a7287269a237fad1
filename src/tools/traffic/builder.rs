//! Picks the requests to repeat out of records that come in any order.
//!
//! Only generation is repeated, and not what failed before any output. A request with several prompts or choices becomes
//! one request for each, and a reply that broke off is as long as it got.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use strum::Display;

use super::layout::lay_out;
use super::lengths::{KnownLengths, LengthEstimator};
use super::lineage::{Lineage, Links, LoggedSequence};
use super::shape::{Caller, MAX_TOKENS, RequestShape, Traffic, Wait};
use crate::record::{CacheMiss, Outcome, PromptPart, Record, RequestClass};
use crate::support::text::counted;
use crate::tools::report::TimeRange;

const MAX_PROMPT_BYTES: u64 = 4 * MAX_TOKENS as u64;
const MAX_SEQUENCES: u64 = 4096;
/// Requests from this long before `--since` are not sent, but show what the first ones have in common.
const LEAD_IN: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
enum LeftOut {
    #[strum(to_string = "outside --since and --until")]
    OutOfRange,
    #[strum(to_string = "of pooling or audio")]
    OtherWorkload,
    #[strum(to_string = "of a router's prefill legs")]
    PrefillLeg,
    #[strum(to_string = "that failed before any output")]
    Failed,
    #[strum(to_string = "of an impossible size")]
    TooLarge,
}

#[derive(Debug, thiserror::Error)]
#[error("the logs have no generation request to repeat; left out {0}")]
pub struct NoRequests(String);

#[derive(Default)]
pub(super) struct TrafficBuilder {
    range: TimeRange,
    sequences: Vec<LoggedSequence>,
    callers: HashSet<Arc<Caller>>,
    instances: BTreeSet<String>,
    left_out: BTreeMap<LeftOut, u64>,
    split_records: u64,
}

impl TrafficBuilder {
    pub fn new(range: TimeRange) -> Self {
        Self { range, ..Self::default() }
    }

    pub fn add(&mut self, record: &Record) {
        let left_out = self.reason_to_leave_out(record);
        let is_sent = left_out.is_none();
        if let Some(reason) = left_out {
            *self.left_out.entry(reason).or_default() += 1;
            if !self.may_be_built_on(record) {
                return;
            }
        } else {
            self.instances.extend(record.instance.clone());
        }
        let caller = self.caller(record);

        // A record's counts are sums over its prompts and choices, which the engine runs side by side.
        let prompts = record.prompts.unwrap_or(1).max(1);
        let sequences = record.sequences.unwrap_or(1).max(1);
        let each = |total: Option<u64>, parts: u64| u32::try_from(total?.div_ceil(parts)).ok();
        let known = KnownLengths {
            input_tokens: each(record.input_tokens, prompts).filter(|&tokens| tokens > 0),
            prompt_bytes: each(record.prompt_bytes, 1).filter(|&bytes| bytes > 0),
            request_bytes: each(record.request_bytes, prompts).filter(|&bytes| bytes > 0),
            output_tokens: each(record.output_tokens, sequences),
            output_events: each(record.output_events, sequences),
            ended_early: !matches!(record.outcome, Outcome::Completed | Outcome::Unmeasured),
        };
        // A client may ask again once it has all of the output, before the request has ended.
        let answered_ms = record.e2el_ms.unwrap_or(record.duration_ms);
        self.split_records += u64::from(is_sent && sequences > 1);
        for index in 0..sequences {
            // The choices of one prompt share its prefill.
            let cached_tokens = if index < prompts { each(record.cached_tokens, prompts) } else { known.input_tokens };
            self.sequences.push(LoggedSequence {
                is_sent,
                started_at: record.started_at,
                duration: Duration::try_from_secs_f64(answered_ms / 1e3).unwrap_or_default(),
                known,
                cached_tokens,
                links: Links::of(record, index),
                stream: record.stream,
                caller: caller.clone(),
            });
        }
    }

    /// A request that is not sent may still be the link between two that are, as when it failed and was tried again.
    fn may_be_built_on(&self, record: &Record) -> bool {
        let since = self.range.since.and_then(|since| since.checked_sub(LEAD_IN));
        record.conversation.is_some()
            && !is_too_large(record)
            && TimeRange { since, ..self.range }.contains(record.started_at)
    }

    fn reason_to_leave_out(&self, record: &Record) -> Option<LeftOut> {
        let has_output = record.ttft_ms.is_some() || record.output_tokens > Some(0);
        let has_failed = matches!(
            record.outcome,
            Outcome::HttpError | Outcome::UpstreamError | Outcome::StreamError | Outcome::Malformed
        );
        match RequestClass::of(record) {
            _ if !self.range.contains(record.started_at) => Some(LeftOut::OutOfRange),
            RequestClass::Generation if has_failed && !has_output => Some(LeftOut::Failed),
            RequestClass::Generation if is_too_large(record) => Some(LeftOut::TooLarge),
            RequestClass::Generation => None,
            RequestClass::PrefillLeg => Some(LeftOut::PrefillLeg),
            _ => Some(LeftOut::OtherWorkload),
        }
    }

    fn caller(&mut self, record: &Record) -> Arc<Caller> {
        let caller = Arc::new(Caller { model: record.model.clone(), labels: record.labels.clone() });
        if let Some(known) = self.callers.get(&caller) {
            return known.clone();
        }
        self.callers.insert(caller.clone());
        caller
    }

    pub fn finish(mut self) -> Result<Traffic, NoRequests> {
        self.sequences.sort_by_key(|sequence| sequence.started_at);
        let start = self.sent().next().ok_or_else(|| NoRequests(self.list_left_out()))?.started_at;
        let estimator = LengthEstimator::new(self.sent().map(|sequence| sequence.known));
        let lineage = Lineage::trace(&self.sequences, &estimator);

        let mut requests = Vec::new();
        // For each sequence: the latest turn of its conversation so far that is sent, and that turn's request.
        let mut last_sent: Vec<Option<(&LoggedSequence, usize)>> = Vec::new();
        for (index, sequence) in self.sequences.iter().enumerate() {
            let previous = lineage.previous(index).and_then(|previous| *last_sent.get(previous)?);
            if !sequence.is_sent {
                last_sent.push(previous);
                continue;
            }
            last_sent.push(Some((sequence, requests.len())));
            let prompt = lineage.outline_of(index);
            requests.push(RequestShape {
                arrival: sequence.started_at.duration_since(start).unwrap_or_default(),
                after: previous.map(|(turn, request)| (request, wait_between(turn, sequence))),
                prompt,
                output_tokens: estimator.output_tokens(sequence.known),
                cached_tokens: sequence.cached_tokens.map(|tokens| tokens.min(lineage.outlines[prompt].tokens)),
                stream: sequence.stream,
                caller: sequence.caller.clone(),
            });
        }
        let mut notes = self.notes();
        notes.extend(self.notes_on_conversations(&requests, &lineage));
        Ok(Traffic { requests, prompts: lay_out(&lineage.outlines), notes })
    }

    fn sent(&self) -> impl Iterator<Item = &LoggedSequence> + Clone {
        self.sequences.iter().filter(|sequence| sequence.is_sent)
    }

    fn list_left_out(&self) -> String {
        let counts: Vec<String> = self.left_out.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        counts.join(", ")
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.left_out.is_empty() {
            notes.push(format!("Left out {}.", self.list_left_out()));
        }
        if self.instances.len() > 1 {
            notes.push(format!("This is the load of {} replicas together.", self.instances.len()));
        }
        if self.split_records > 0 {
            let records = counted(self.split_records, "record");
            notes.push(format!("Split {records} with several prompts or choices into a request for each."));
        }
        let lacking =
            |lacks: fn(&KnownLengths) -> bool| self.sent().filter(|sequence| lacks(&sequence.known)).count() as u64;
        let prompts = lacking(|known| known.input_tokens.is_none());
        let replies = lacking(|known| known.output_tokens.is_none());
        if prompts + replies > 0 {
            notes.push(format!(
                "Estimated the length of {} and {}.",
                counted(prompts, "prompt"),
                counted(replies, "answer")
            ));
        }
        notes
    }

    fn notes_on_conversations(&self, requests: &[RequestShape], lineage: &Lineage<'_>) -> Vec<String> {
        let mut notes = Vec::new();
        let links = || self.sent().filter_map(|sequence| sequence.links.as_ref());
        let followed = links().count();
        let later_turns = requests.iter().filter(|request| request.after.is_some()).count();
        if later_turns > 0 {
            let conversations = counted(followed.saturating_sub(later_turns) as u64, "conversation");
            notes.push(format!("Found {conversations}, with {followed} turns in all."));
        }
        if followed > 0 && self.instances.len() > 1 {
            notes.push("No log shows what prompts on different replicas had in common, so those share nothing.".into());
        }
        let is_cold = |(index, sequence): &(usize, &LoggedSequence)| sequence.is_sent && lineage.is_cold(*index);
        let cold = self.sequences.iter().enumerate().filter(is_cold).count() as u64;
        if cold > 0 {
            let prompts = counted(cold, "prompt");
            notes.push(format!(
                "The start of {prompts} came from a request that is left out, so no cache will have it."
            ));
        }
        if links().any(|links| links.miss == Some(CacheMiss::PromptChanged) && links.changed == Some(PromptPart::Tools))
        {
            notes.push("Tools become system text, so a change of tools becomes a change of that.".into());
        }
        let unfollowed = || self.sent().filter(|sequence| sequence.links.is_none());
        if followed < requests.len() {
            let count = counted((requests.len() - followed) as u64, "request");
            let effect = if unfollowed().any(|sequence| sequence.cached_tokens.is_some()) {
                "Shared prefixes are guessed from cached_tokens, which can hide harm to the cache"
            } else {
                "Nor does it have cached_tokens there, so a cache will get no hits"
            };
            notes.push(format!("The log names no conversation for {count}. {effect}."));
        }
        notes
    }
}

fn is_too_large(record: &Record) -> bool {
    record.input_tokens.max(record.output_tokens).max(record.output_events) > Some(MAX_TOKENS.into())
        || (record.input_tokens.is_none() && record.prompt_bytes > Some(MAX_PROMPT_BYTES))
        || record.sequences > Some(MAX_SEQUENCES)
}

fn wait_between(previous: &LoggedSequence, next: &LoggedSequence) -> Wait {
    let gap = next.started_at.duration_since(previous.started_at).unwrap_or_default();
    gap.checked_sub(previous.duration).map_or(Wait::AfterStart(gap), Wait::AfterEnd)
}
