//! The server's token counts, gathered from however its events report them.

use std::collections::BTreeMap;

use super::event::MAX_CHOICES;
use super::prompts::{ChoicePrompts, Shape};
use super::usage::{Covers, Usage};

#[derive(Debug, Default)]
pub struct Tally {
    /// A count for the whole request, which overrides the two below.
    request: Option<u64>,
    /// Whether `request` is a sum of counts for single events, none of which is a placeholder.
    is_sum: bool,
    /// One count for each finished choice, which overrides the one below.
    finished: Vec<u64>,
    by_choice: BTreeMap<usize, u64>,
    by_choice_sum: u64,
    /// The token ids that were listed. They stand in for a count, unless some output came without them.
    token_ids: u64,
    lacks_token_ids: bool,
    /// Whether output has come since the latest count.
    stale: bool,
    prompts: ChoicePrompts,
    input: Option<u64>,
    /// Read from the cache, by a count for the whole request.
    cached: Option<u64>,
    /// Input that the counts above leave out.
    cache_read: u64,
    cache_write: u64,
    tool_results: u64,
    pub reasoning: Option<u64>,
    /// The output tokens that went into a summary of the conversation.
    pub compaction: u64,
    /// Whether the server says that its count has audio or images in it.
    pub counts_media: bool,
}

impl Tally {
    /// An event brought output. If it also has usage, call this before `report`.
    pub fn output(&mut self, is_first: bool, has_token_ids: bool) {
        self.lacks_token_ids |= !has_token_ids;
        if is_first && !self.is_sum {
            // Whatever came before any output was a placeholder.
            self.request = None;
            self.by_choice_sum = 0;
            self.by_choice.clear();
        }
        self.stale = true;
    }

    /// `choices` is how many the stream has shown so far.
    pub fn report(&mut self, usage: Usage, choice: usize, choices: usize) {
        self.token_ids += usage.token_ids;
        self.reasoning = usage.reasoning.or(self.reasoning);
        self.compaction = self.compaction.max(usage.compaction.into());
        self.counts_media |= usage.counts_media;
        // An event may restate some parts of the input, and one of them as 0. Zeros alone are placeholders.
        if [usage.input, usage.cache_read, usage.cache_write, usage.tool_results].iter().any(|part| *part > Some(0)) {
            self.cache_read = usage.cache_read.unwrap_or(self.cache_read);
            self.cache_write = usage.cache_write.unwrap_or(self.cache_write);
            self.tool_results = usage.tool_results.unwrap_or(self.tool_results);
            if matches!(usage.covers, Covers::Request | Covers::Event) {
                self.cached =
                    usage.cache_read.or(usage.cached_input).or(self.cached).or(usage.omits_cache_miss.then_some(0));
            }
            if let Some(input) = usage.input {
                self.report_input(input, &usage, choice, choices);
            }
        }
        if let Some(output) = usage.output {
            self.report_output(output, usage.covers, choice, choices);
        }
    }

    fn report_input(&mut self, input: u64, usage: &Usage, choice: usize, choices: usize) {
        match usage.covers {
            Covers::Choice if input > 0 => self.prompts.report(choice, input, usage.cached_input),
            Covers::FinishedChoice if input > 0 => self.prompts.report_finished(choices, input, usage.cached_input),
            Covers::Request | Covers::Event => self.input = Some(input),
            Covers::Input => self.input = Some(self.input.unwrap_or(0).saturating_add(input)),
            _ => {}
        }
    }

    fn report_output(&mut self, count: u64, covers: Covers, choice: usize, choices: usize) {
        // Ollama fills its chunks with zeros until the last, so a zero that follows output is no count.
        if count == 0 && self.stale {
            return;
        }
        self.stale = false;
        self.is_sum = covers == Covers::Event;
        match covers {
            Covers::Request => self.request = Some(count),
            Covers::Event | Covers::Input => self.request = Some(self.request.unwrap_or(0).saturating_add(count)),
            Covers::FinishedChoice => {
                self.finished.truncate(choices.saturating_sub(1));
                self.finished.push(count);
            }
            Covers::Choice => {
                let earlier = self.by_choice.insert(choice.min(MAX_CHOICES), count);
                self.by_choice_sum = self.by_choice_sum - earlier.unwrap_or(0) + count;
                // With one choice, this count covers the whole request, and is newer than the request's own.
                if choices <= 1 {
                    self.request = None;
                }
            }
        }
    }

    /// The latest count of output tokens, final or not.
    pub fn count(&self) -> Option<u64> {
        let listed = (self.token_ids > 0 && !self.lacks_token_ids).then_some(self.token_ids);
        self.reported().or(listed)
    }

    fn reported(&self) -> Option<u64> {
        let finished = (!self.finished.is_empty()).then(|| self.finished.iter().sum());
        self.request.or(finished).or((!self.by_choice.is_empty()).then_some(self.by_choice_sum))
    }

    /// Whether `count` covers all the output that was seen.
    pub fn is_current(&self) -> bool {
        !self.stale || self.reported().is_none()
    }

    pub fn input(&self, shape: Option<Shape>) -> Option<u64> {
        let prompts = self.input.unwrap_or_else(|| self.prompts.sum(shape).0);
        let total = prompts.saturating_add(self.cache_read + self.cache_write + self.tool_results);
        (total > 0).then_some(total)
    }

    /// The part of `input` that the server read from its cache.
    pub fn cached(&self, shape: Option<Shape>) -> Option<u64> {
        let input = self.input(shape)?;
        let cached = match self.cached {
            // vLLM adds up a batch's input, but gives the cached tokens of only one of its prompts.
            Some(_) if shape.is_some_and(|shape| shape.prompts > 1) => return None,
            Some(cached) => cached,
            None => {
                let (tokens, cached) = self.prompts.sum(shape);
                cached.filter(|_| tokens == input)?
            }
        };
        // Grok on Azure can report more than its input. That is a count of something else, not a full hit.
        (cached <= input).then_some(cached)
    }
}
