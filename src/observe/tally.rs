//! The server's token counts, gathered from however its events report them.

use std::collections::BTreeMap;

use super::event::MAX_CHOICES;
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
    /// Choices of one prompt each repeat its length; choices of a batch have their own. Each length maps
    /// to its cached tokens.
    prompt_lengths: BTreeMap<u64, Option<u64>>,
    input: Option<u64>,
    /// Read from the cache, by a count for the whole request.
    cached: Option<u64>,
    /// Input that the counts above leave out.
    cache_read: u64,
    cache_write: u64,
    tool_results: u64,
    pub reasoning: Option<u64>,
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
        // An event may restate some parts of the input, and one of them as 0. Zeros alone are placeholders.
        if [usage.input, usage.cache_read, usage.cache_write, usage.tool_results].iter().any(|part| *part > Some(0)) {
            self.cache_read = usage.cache_read.unwrap_or(self.cache_read);
            self.cache_write = usage.cache_write.unwrap_or(self.cache_write);
            self.tool_results = usage.tool_results.unwrap_or(self.tool_results);
            if matches!(usage.covers, Covers::Request | Covers::Event) {
                self.cached = usage.cache_read.or(usage.cached_input).or(self.cached);
            }
            if let Some(input) = usage.input {
                self.report_input(input, &usage, choices);
            }
        }
        if let Some(output) = usage.output {
            self.report_output(output, usage.covers, choice, choices);
        }
    }

    fn report_input(&mut self, input: u64, usage: &Usage, choices: usize) {
        match usage.covers {
            Covers::Choice | Covers::FinishedChoice if input > 0 && self.prompt_lengths.len() < MAX_CHOICES => {
                // One choice has one prompt, so a different length corrects the earlier one.
                if choices <= 1 {
                    self.prompt_lengths.retain(|&length, _| length == input);
                }
                let cached = self.prompt_lengths.entry(input).or_default();
                *cached = match (*cached, usage.cached_input) {
                    // A prompt's later choices find it in the cache only because its first one computed it.
                    (Some(earlier), Some(later)) if choices > 1 => Some(earlier.min(later)),
                    (earlier, later) => later.or(earlier),
                };
            }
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

    pub fn input(&self) -> Option<u64> {
        let prompts = self.input.unwrap_or_else(|| self.prompt_lengths.keys().sum());
        let total = prompts.saturating_add(self.cache_read + self.cache_write + self.tool_results);
        (total > 0).then_some(total)
    }

    /// The part of `input` that the server read from its cache.
    pub fn cached(&self, is_batch: bool) -> Option<u64> {
        let input = self.input()?;
        let cached = match self.cached {
            // vLLM adds up a batch's input, but gives the cached tokens of only one of its prompts.
            Some(_) if is_batch => return None,
            Some(cached) => cached,
            None if self.prompt_lengths.keys().sum::<u64>() != input => return None,
            None => self.prompt_lengths.values().copied().sum::<Option<u64>>()?,
        };
        // Grok on Azure can report more than its input. That is a count of something else, not a full hit.
        (cached <= input).then_some(cached)
    }
}
