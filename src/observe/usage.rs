//! The token counts of one event.

/// What an event's counts cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Covers {
    /// All choices so far.
    #[default]
    Request,
    /// The event's own choice so far.
    Choice,
    /// One whole choice, without saying which.
    FinishedChoice,
    /// This event's output alone.
    Event,
    /// One input of a batch.
    Input,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Output,
    Reasoning,
    Total,
    Input,
    /// Input that `Input` leaves out.
    CacheRead,
    CacheWrite,
    ToolResults,
    /// Input that `Input` should hold. A server that leaves it out still has it in `Total`.
    CachedInput,
    WrittenInput,
    AudioInput,
    /// The part of `Output` that is audio or images.
    MediaOutput,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub covers: Covers,
    pub output: Option<u64>,
    pub reasoning: Option<u64>,
    pub total: Option<u64>,
    pub input: Option<u64>,
    pub cache_read: Option<u64>,
    pub cache_write: Option<u64>,
    pub tool_results: Option<u64>,
    /// How many token ids the event lists as new.
    pub token_ids: u64,
    /// The part of `input` that was read from the cache.
    pub cached_input: Option<u64>,
    /// Whether the API leaves a count of 0 cached tokens out, and would have given any other by now.
    pub omits_cache_miss: bool,
    pub counts_media: bool,
    /// The part of `output` that went into a summary of the conversation.
    pub compaction: u32,
    written_input: u64,
    audio_input: Option<u64>,
}

impl Usage {
    pub fn of(input: Option<u64>, output: Option<u64>) -> Self {
        Self { input, output, ..Self::default() }
    }

    pub fn set(&mut self, count: Count, tokens: Option<u64>) {
        match count {
            Count::Output => self.output = tokens,
            Count::Reasoning => self.reasoning = tokens,
            Count::Total => self.total = tokens,
            Count::Input => self.input = tokens,
            Count::CacheRead => self.cache_read = tokens,
            Count::CacheWrite => self.cache_write = tokens,
            Count::ToolResults => self.tool_results = tokens,
            // These have several spellings, of which a server may leave one at 0.
            Count::CachedInput => self.cached_input = self.cached_input.max(tokens),
            Count::WrittenInput => self.written_input = self.written_input.max(tokens.unwrap_or(0)),
            Count::AudioInput => self.audio_input = tokens,
            Count::MediaOutput => self.counts_media |= tokens > Some(0),
        }
    }

    /// Adds the counts that a pass has. `otherwise` stands in for any that `self` lacks.
    fn add(&mut self, pass: &Self, otherwise: &Self) {
        let add = |count: &mut Option<u64>, otherwise: Option<u64>, more: Option<u64>| {
            let sum = count.or(otherwise).into_iter().chain(more).reduce(|count, more| count + more);
            *count = sum.map(|sum| sum.min(u32::MAX.into()));
        };
        add(&mut self.input, otherwise.input, pass.input);
        add(&mut self.output, otherwise.output, pass.output);
        add(&mut self.cache_read, otherwise.cache_read, pass.cache_read);
        add(&mut self.cache_write, otherwise.cache_write, pass.cache_write);
    }

    /// OpenAI's input includes the cache, and its output the reasoning. Some of its imitators leave one out, and
    /// then their total has a surplus.
    pub fn include_surplus(&mut self) {
        self.include_cache();
        self.include_reasoning();
    }

    /// What the total has beyond input and output. An input of 0 is a placeholder, so nothing follows from it.
    fn surplus(&self) -> Option<u64> {
        let input = self.input.filter(|&input| input > 0)?;
        Some(self.total?.saturating_sub(input + self.output?))
    }

    /// A gateway to Claude may keep Anthropic's count of input, which leaves the cache out.
    fn include_cache(&mut self) {
        let (Some(input), Some(surplus)) = (self.input, self.surplus()) else { return };
        let reasoning = self.reasoning.unwrap_or(0);
        if surplus == reasoning {
            return;
        }
        let read = self.cached_input.unwrap_or(0);
        for cache in [read + self.written_input, self.written_input, read] {
            let explains_surplus = cache == surplus || cache + reasoning == surplus;
            let cannot_be_in_input = input < cache && cache <= surplus;
            if explains_surplus || cannot_be_in_input {
                self.input = Some(input + cache);
                return;
            }
        }
    }

    fn include_reasoning(&mut self) {
        let Some(output) = self.output else { return };
        let reported = self.reasoning.unwrap_or(0);
        let left_out = match self.surplus() {
            // Mistral has audio input only in the total.
            Some(surplus) if reported == 0 && Some(surplus) == self.audio_input => 0,
            // Gemini's imitation of OpenAI has reasoning only in the total.
            Some(surplus) if reported == 0 => surplus,
            // xAI reports it beside the output.
            Some(surplus) if reported <= surplus => reported,
            // With no total to go by, it is beside the output if it can't be a part of it.
            None if reported > output => reported,
            _ => 0,
        };
        if left_out > 0 {
            self.output = Some(output + left_out);
            self.reasoning = Some(left_out);
        }
    }
}

/// Anthropic lists the passes that the model made. Its counts for the whole reply leave out those that compacted the
/// conversation.
#[derive(Debug, Default)]
pub struct Passes {
    /// The type and the counts of the pass that is being read.
    pub kind: Vec<u8>,
    pub latest: Usage,
    compaction: Option<Usage>,
    messages: Usage,
}

impl Passes {
    pub fn end_pass(&mut self) {
        let pass = std::mem::take(&mut self.latest);
        let sum = match &std::mem::take(&mut self.kind)[..] {
            b"compaction" => self.compaction.get_or_insert_default(),
            b"message" => &mut self.messages,
            // An advisor is another model.
            _ => return,
        };
        sum.add(&pass, &Usage::default());
    }

    pub fn include_in(&self, usage: &mut Usage) {
        let Some(compaction) = &self.compaction else { return };
        usage.add(compaction, &self.messages);
        usage.compaction = compaction.output.unwrap_or(0) as u32;
    }
}
