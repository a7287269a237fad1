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
    AudioInput,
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
    cached_input: Option<u64>,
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
            Count::CachedInput => self.cached_input = tokens,
            Count::AudioInput => self.audio_input = tokens,
        }
    }

    /// OpenAI's count of output includes the reasoning. Some of its imitators report that beside the output, or
    /// only in the total.
    pub fn include_reasoning(&mut self) {
        let Some(output) = self.output else { return };
        let surplus = self.total.zip(self.input).map(|(total, input)| total.saturating_sub(input + output));
        let is_input = surplus == self.cached_input || surplus == self.audio_input;
        let left_out = match (self.reasoning, surplus) {
            (None | Some(0), Some(surplus)) if !is_input => surplus,
            (Some(reasoning), Some(surplus)) if reasoning <= surplus => reasoning,
            (Some(reasoning), None) if reasoning > output => reasoning,
            _ => 0,
        };
        if left_out > 0 {
            self.output = Some(output + left_out);
            self.reasoning = Some(left_out);
        }
    }
}
